"""Builds, saves, loads and searches a million references through Python, and checks the results.

Usage: python benches/python/gallery.py. It needs 10 GB of memory, 3 GB of temporary disk, and Linux.
"""

import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

import dask.array
import numpy as np
from distributed import Client, LocalCluster
from numpy.typing import NDArray

from subspace_methods import SetClassifier, load
from subspace_methods.distributed import ShardedGallery

T = TypeVar("T")
REFERENCES, CLUSTERS, QUERIES, RANK, DIMENSION, TOP = 1_000_000, 10_000, 64, 5, 128, 5
SHARDS = 100

rng = np.random.default_rng(0)
# All centres share a common component, as features of one object category do.
centres = rng.standard_normal((CLUSTERS, RANK, DIMENSION), np.float32)
centres += 0.8 * rng.standard_normal((RANK, DIMENSION), np.float32)


def make_clustered_sets(count: int) -> NDArray[np.float32]:
    """Sets of `RANK` frames around the centres, assigned round-robin."""
    sets = np.empty((count, RANK, DIMENSION), np.float32)
    for start in range(0, count, CLUSTERS):
        chunk = sets[start : start + CLUSTERS]
        chunk[:] = 0.5 * rng.standard_normal(chunk.shape, np.float32) + centres[: len(chunk)]
    return sets


def read_memory_gigabytes(field: str) -> float:
    """Read a memory field of /proc/self/status, in GB."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9


def measure_call(label: str, call: Callable[[], T]) -> T:
    """Run `call`, and print its time and its increase in peak memory."""
    Path("/proc/self/clear_refs").write_text("5")
    before, start = read_memory_gigabytes("VmRSS"), time.perf_counter()
    result = call()
    seconds, peak = time.perf_counter() - start, read_memory_gigabytes("VmHWM") - before
    print(f"| {label} | {seconds:.3f} s | {peak:.2f} GB |", flush=True)
    return result


def build_gallery(path: Path) -> None:
    """Enroll a class for each reference, and save the model."""
    model, sets = (
        SetClassifier("msm").fit(make_clustered_sets(100), range(100)),
        make_clustered_sets(REFERENCES),
    )
    gallery = measure_call("enroll", lambda: model.gallery(sets, np.arange(REFERENCES)))
    measure_call("save", lambda: gallery.save(path))


def search_gallery(path: Path, queries: NDArray[np.float32]) -> None:
    """Search the file, and compare with the score of every class."""
    gallery = measure_call("load", lambda: load(path))
    assert isinstance(gallery, SetClassifier)
    measure_call(f"first search, {QUERIES} queries", lambda: gallery.search(queries, TOP))
    labels, scores = measure_call(f"search, {QUERIES} queries", lambda: gallery.search(queries, TOP))
    measure_call("search, 1 query", lambda: gallery.search(queries[:1], TOP))
    many_queries = make_clustered_sets(1024)
    measure_call(f"search, {len(many_queries)} queries", lambda: gallery.search(many_queries, TOP))
    all_scores = measure_call(f"every score, {QUERIES} queries", lambda: gallery.class_scores(queries))
    best = -np.sort(np.partition(-all_scores, TOP)[:, :TOP])
    # Compared by score, since rounding may order two nearly equal references either way.
    np.testing.assert_allclose(np.take_along_axis(all_scores, labels, 1), best, rtol=0, atol=1e-6)
    np.testing.assert_allclose(scores, best, rtol=0, atol=1e-5)
    print(
        f"\nThe file has {path.stat().st_size / 1e9:.2f} GB. The top {TOP} are those of exhaustive scoring."
    )


def check_corruption(path: Path, queries: NDArray[np.float32]) -> None:
    """Flip one bit of a reference, which a search must detect."""
    data = np.memmap(path, np.uint8, "r+")
    data[len(data) // 2] ^= 1
    gallery = load(path)
    assert isinstance(gallery, SetClassifier)
    try:
        gallery.search(queries, TOP)
    except ValueError as error:
        print(f"With one bit flipped: {error}")
    else:
        raise AssertionError("the corruption was not detected")


def search_shards(queries: NDArray[np.float32]) -> None:
    """Search very small shards, so that Dask's overhead and the merge dominate the time."""
    model, sets = (
        SetClassifier("msm").fit(make_clustered_sets(100), range(100)),
        make_clustered_sets(10 * SHARDS),
    )
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster):
        gallery = ShardedGallery.enroll(model, dask.array.from_array(sets, (10, -1, -1)), range(len(sets)))
        gallery.search(queries, TOP)
        measure_call(
            f"search, {QUERIES} queries, {SHARDS} shards of 10", lambda: gallery.search(queries, TOP)
        )


if __name__ == "__main__":
    print("| step | time | peak memory added |\n|---|--:|--:|", flush=True)
    search_shards(make_clustered_sets(QUERIES))
    with tempfile.TemporaryDirectory() as directory:
        # Build in a subprocess, so that reuse of its freed memory does not hide the search's memory use.
        with ProcessPoolExecutor(1) as builder:
            builder.submit(build_gallery, Path(directory, "gallery.model")).result()
        search_gallery(Path(directory, "gallery.model"), make_clustered_sets(QUERIES))
        check_corruption(Path(directory, "gallery.model"), make_clustered_sets(QUERIES))
