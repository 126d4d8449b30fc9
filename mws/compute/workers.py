"""Threads for independent pieces of work. The outermost map gets them, and inner maps run in line."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 8  # each holds a column block or a fold, so this bounds the memory
_thread = threading.local()


def inside_worker() -> bool:
    """Returns whether this thread is running one item of a map."""
    return getattr(_thread, "is_worker", False)


def thread_map(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yields the results in order, so that sums do not depend on the number of threads."""
    if inside_worker() or not items:
        yield from map(function, items)
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(cores, len(items), MOST_THREADS)
    pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_thread, "is_worker", True))
    # BLAS threads on top of ours would fight for the same cores.
    with threadpool_limits(max(1, cores // threads), user_api="blas"):
        try:
            yield from pool.map(function, items)
        finally:
            pool.shutdown(cancel_futures=True)
