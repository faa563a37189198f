"""Threads, signals, forks and memory."""

import _thread
import multiprocessing
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import generate_bases, generate_sets

from subspace_methods import HSNetClassifier, SetClassifier, pairwise_similarity

X, Y = generate_sets(20, 3)


def broadcast_sample(sample, count):
    """A batch of `count` samples that share one buffer."""
    return np.broadcast_to(sample, (count, *sample.shape))


LONG_JOBS = {
    "fit sets": lambda: SetClassifier("msm", calibrate=False).fit(
        broadcast_sample(np.random.default_rng(0).random((500, 500)), 500_000), np.arange(500_000)
    ),
    "predict": lambda: (
        SetClassifier("msm").fit(X, Y).predict(broadcast_sample(np.tile(X[0], (4000, 1)), 500_000))
    ),
    "fit images": lambda: HSNetClassifier("HS-Net-best").fit(
        broadcast_sample(np.random.default_rng(0).random((128, 128)), 2000), np.arange(2000) % 2
    ),
    "pairwise": lambda: pairwise_similarity(*[broadcast_sample(generate_bases(1, 40, 2000)[0], 4000)] * 2),
}


@pytest.mark.parametrize("job", LONG_JOBS)
def test_ctrl_c_stops_a_long_job(job):
    """The timer's thread can only run if the job has released the GIL."""
    # A process that was started in the background ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.7, _thread.interrupt_main)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            LONG_JOBS[job]()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)
    assert SetClassifier("msm").fit(X, Y).score(X, Y) == 1


def test_threads_share_a_model():
    model = SetClassifier("msm").fit(X, Y)
    with ThreadPoolExecutor(4) as threads:
        assert [found[0] for found in threads.map(model.predict, X[:, None])] == Y.tolist()


def run_long_and_short_calls():
    model = SetClassifier("msm").fit(X, Y)
    return model.score(X, Y), round(float(model.verify(X[:1], X[:1])[0]), 3)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
def test_a_forked_child_gets_its_own_threads():
    assert run_long_and_short_calls() == (1, 1)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(run_long_and_short_calls).get(timeout=60) == (1, 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_numpy_makes_no_copy_of_a_strided_batch(dtype):
    model, queries = SetClassifier("msm").fit(X, Y), np.tile(X.astype(dtype), (20, 4, 1))[:, ::2]
    tracemalloc.start()
    model.predict(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < queries.nbytes / 20
