"""Times NumPy with both threading strategies, and keeps the faster."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from common import THREADS, Array, measure_min_time
from threadpoolctl import threadpool_limits

T = TypeVar("T")


def measure_parallel_map(work: Callable[[T], Array], parts: Sequence[T]) -> tuple[list[Array], float]:
    """Time `work` on every part with BLAS threads, then with a thread pool over the parts."""
    with threadpool_limits(THREADS):
        blas_threads = measure_min_time(lambda: [work(part) for part in parts])
    # BLAS threads do not speed up a batch of small eigenproblems, but NumPy releases the GIL.
    with threadpool_limits(1), ThreadPoolExecutor(THREADS) as pool:
        pool_threads = measure_min_time(lambda: list(pool.map(work, parts)))
    return min(blas_threads, pool_threads, key=lambda timed: timed[1])
