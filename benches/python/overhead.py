"""Times each call from Python and from Rust, interleaved, and prints a table of the medians.

Usage: python benches/python/overhead.py target/release/examples/baseline
"""

import csv
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.base import clone

from subspace_methods import HSNet, HSNetClassifier, SetClassifier, pairwise_similarity

FASHION_MNIST = Path(__file__).parents[2] / "fixtures" / "fashion-mnist"
#: The minimum duration and number of the interleaved rounds.
MIN_SECONDS, MIN_ROUNDS = 0.8, 21
#: Worker threads go idle between rounds on both sides, as they do between an application's queries.
PAUSE_SECONDS = 0.001
#: A small query is timed alone, and also in a loop of this many, which keeps the caches warm.
LOOP_COUNT = 100

rng = np.random.default_rng(0)
sets, set_labels = rng.standard_normal((8000, 20, 128), np.float32), np.arange(8000) % 200
bases = np.ascontiguousarray(np.linalg.qr(sets[:2000, :5].transpose(0, 2, 1))[0].transpose(0, 2, 1))
images = np.load(FASHION_MNIST / "train.npy")
with open(FASHION_MNIST / "train.csv") as file:
    image_labels = np.unique([row["label"] for row in csv.DictReader(file)], return_inverse=True)[1]
set_model = SetClassifier("wmsm", calibrate=False).fit(sets, set_labels)
image_model = HSNetClassifier("PCANet").fit(images, image_labels)
network = HSNet("PCANet").fit(images)

CALLS: dict[tuple[str, str], tuple[Callable[[int], object], list[int]]] = {
    ("fit", "sets"): (lambda n: clone(set_model).fit(sets[:n], set_labels[:n]), [8000]),
    ("predict", "sets"): (lambda n: set_model.predict(sets[:n]), [1, 8000]),
    ("class_scores", "sets"): (lambda n: set_model.class_scores(sets[:n]), [1, 8000]),
    ("verify", "sets"): (lambda n: set_model.verify(sets[: n // 2], sets[n // 2 : n]), [2, 8000]),
    ("pairwise_similarity", "sets"): (lambda n: pairwise_similarity(bases[:n], bases[:n]), [1, 2000]),
    ("fit", "images"): (lambda n: clone(image_model).fit(images[:n], image_labels[:n]), [1500]),
    ("predict", "images"): (lambda n: image_model.predict(images[:n]), [1, 1500]),
    ("transform", "images"): (lambda n: network.transform(images[:n]), [1, 1500]),
}


def measure_medians(
    call: Callable[[], object], repeats: int, rust: "subprocess.Popen[str]", line: str
) -> tuple[float, float]:
    """The median seconds of a call from Rust and through Python."""
    assert rust.stdin
    assert rust.stdout
    from_rust: list[float] = []
    from_python: list[float] = []
    first_start = time.perf_counter()
    while len(from_rust) < MIN_ROUNDS or time.perf_counter() - first_start < MIN_SECONDS:
        time.sleep(PAUSE_SECONDS)
        print(line, repeats, file=rust.stdin, flush=True)
        from_rust.append(float(rust.stdout.readline()))
        time.sleep(PAUSE_SECONDS)
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        from_python.append((time.perf_counter() - start) / repeats)
    return statistics.median(from_rust), statistics.median(from_python)


with tempfile.TemporaryDirectory() as directory:
    arrays = {"sets": sets, "bases": bases, "images": images}
    for name, array in {**arrays, "sets-labels": set_labels, "images-labels": image_labels}.items():
        np.save(Path(directory, name), array)
    set_model.save(Path(directory, "sets.model"))
    image_model.save(Path(directory, "images.model"))
    program, pipe = Path(sys.argv[1]).absolute(), subprocess.PIPE
    with subprocess.Popen([program], cwd=directory, stdin=pipe, stdout=pipe, text=True) as rust:
        print("| call | input | Rust | Python | added | after a pause |\n|---|---|--:|--:|--:|--:|")
        for (name, data), (call, counts) in CALLS.items():
            for count in counts:
                measure = partial(
                    measure_medians, partial(call, count), rust=rust, line=f"{name} {data} {count}"
                )
                a, b = measure(1)
                cells = f"{a * 1e3:.0f} ms | {b * 1e3:.0f} ms | {b / a - 1:+.0%} |"
                if count < 3:
                    paused, (a, b) = b - a, measure(LOOP_COUNT)
                    cells = f"{a * 1e6:.0f} µs | {b * 1e6:.0f} µs | {(b - a) * 1e6:+.0f} µs | {paused * 1e6:+.0f} µs"
                print(f"| `{name}` | {count} {data} | {cells} |", flush=True)
