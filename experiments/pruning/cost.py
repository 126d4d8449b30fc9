"""The time and memory that a function takes."""

import multiprocessing
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import jax


def seconds(function: Callable[[], Any], repeats: int) -> float:
    """Returns the least time of several calls, after one that compiles."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        jax.block_until_ready(function())
        times.append(time.perf_counter() - start)
    return min(times[1:])


def in_new_process(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float | None]:
    """Returns the result, and on Linux the whole process's peak memory in GB, Python and JAX included."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float | None]:
    result, status = function(*arguments), Path("/proc/self/status")
    peak = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return result, 1024 * int(peak[1]) / 1e9 if peak else None
