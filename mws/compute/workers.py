"""Threads for independent pieces of work. The outermost map gets them, and inner maps run in line."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 8  # each holds a column block or a fold, so this bounds the memory
_thread = threading.local()
_limits_lock = threading.Lock()
_limits: dict[ThreadpoolController, Any] = {}
_limiting = 0


@functools.cache
def _blas(scipy_is_loaded: bool) -> ThreadpoolController:
    return ThreadpoolController()  # it finds only the libraries loaded so far, and SciPy brings its own


@contextlib.contextmanager
def _one_blas_thread() -> Iterator[None]:
    """BLAS has one setting for the whole process, so the last caller to leave restores it."""
    global _limiting
    with _limits_lock:
        _limiting += 1
        controller = _blas("scipy.linalg" in sys.modules)
        if controller not in _limits:
            _limits[controller] = controller.limit(limits=1, user_api="blas")
    try:
        yield
    finally:
        with _limits_lock:
            _limiting -= 1
            while _limits and not _limiting:
                _limits.popitem()[1].restore_original_limits()


def blas_threads_for(examples: int) -> contextlib.AbstractContextManager[object]:
    """Keeps small factorisations on one thread: on a busy machine, BLAS's threads make them far slower."""
    return _one_blas_thread() if examples < 1500 else contextlib.nullcontext()


def with_progress(items: Iterable[Item], title: str | None, total: int) -> Iterable[Item]:
    """With a `title`, a bar appears on a terminal once the work has taken a second."""
    if not title or not sys.stderr.isatty():
        return items
    from tqdm import tqdm

    return tqdm(items, title, total, leave=False, delay=1, disable=None)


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
    with _one_blas_thread() if threads > 1 else contextlib.nullcontext():
        try:
            yield from pool.map(function, items)
        finally:
            pool.shutdown(cancel_futures=True)
