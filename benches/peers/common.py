"""Shared by the peer scripts: the exchange directory, the thread count and the timing method."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
T = TypeVar("T")

DIRECTORY = Path(os.environ["PEER_DIRECTORY"])
THREADS = int(os.environ["PEER_THREADS"])


def read_array(name: str) -> Array:
    """Read an array that the Rust side wrote."""
    array: Array = np.load(DIRECTORY / f"{name}.npy")
    return array


def write_array(name: str, array: Array) -> None:
    """Write an array for the Rust side."""
    np.save(DIRECTORY / f"{name}.npy", np.ascontiguousarray(array))


def measure_min_time(job: Callable[[], T]) -> tuple[T, float]:
    """Repeat `job` for 0.4 s (at least once), and return its last result and minimum time in seconds."""
    first_start = time.perf_counter()
    min_seconds = float("inf")
    while True:
        start = time.perf_counter()
        result = job()
        min_seconds = min(min_seconds, time.perf_counter() - start)
        if time.perf_counter() - first_start > 0.4:
            return result, min_seconds
