"""Times the cases of one group."""

import importlib
import json
import multiprocessing
import os
import statistics
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from experiments.benchmark.case import Case
from experiments.benchmark.processes import Finished, sampled_memory

_BYTES_IN_MB = 1e6
_SETTLING_SECONDS = 0.3  # BLAS's threads spin for a while after a call, at the next side's expense


def _once(job: Callable[[], object], pause: float) -> tuple[float, int | None]:
    time.sleep(pause)
    with sampled_memory(os.getpid()) as samples:
        start = time.perf_counter()
        result = job()
        seconds = time.perf_counter() - start
    return seconds, result.peak_bytes if isinstance(result, Finished) else max(samples, default=None)


def _typical(runs: list[tuple[float, int | None]], units: float) -> tuple[float, float | None]:
    """Returns the median seconds for one unit, and the peak in MB."""
    peak = max((size / _BYTES_IN_MB for _, size in runs if size), default=None)
    return statistics.median(seconds for seconds, _ in runs) / units, peak


def time_case(case: Case, repeats: int) -> dict[str, Any]:
    """The two sides take turns, so that a change in the machine's load falls on both."""
    sides = [case.ours, *([case.peer] if case.peer else [])]
    for side in sides * case.warm_up:
        side()
    turns = [[_once(side, _SETTLING_SECONDS * (repeats > 1)) for side in sides] for _ in range(repeats)]
    ours, memory = _typical([turn[0] for turn in turns], case.ours_units)
    peer, peer_memory = _typical([turn[1] for turn in turns], case.peer_units) if case.peer else (None, None)
    targets = {}
    if case.target and peer:
        targets[f"ratio ≥ {case.target:.3g}"] = peer / ours >= case.target
    if case.most_bytes and memory:
        targets[f"under {case.most_bytes / _BYTES_IN_MB:,.0f} MB"] = memory * _BYTES_IN_MB < case.most_bytes
    if case.condition:
        targets[case.condition[0]] = case.condition[1]()
    return {
        "job": case.name,
        "seconds": ours,
        "peer": case.peer_name,
        "peer_seconds": peer,
        "ratio": peer and peer / ours,
        "target": ", ".join(targets) or None,
        "outcome": ("met" if all(targets.values()) else "missed") if targets else None,
        "peak_mb": memory and round(memory),
        "peer_peak_mb": peer_memory and round(peer_memory),
        "note": case.note and case.note(),
    }


def time_group(group: str, folder: Path, quick: bool, log: Path) -> None:
    """Appends a line of JSON to `log` as each case ends. A case that fails does not stop the others."""
    for case in importlib.import_module(f"experiments.benchmark.{group}").cases(folder, quick):
        try:
            row = time_case(case, 1 if quick else case.repeats)
        except Exception as error:
            traceback.print_exc()
            row = {"job": case.name, "outcome": "failed", "note": str(error).strip().rpartition("\n")[2]}
        with log.open("a") as file:
            print(json.dumps(row), file=file)
        print(f"{group}: {case.name}: {row.get('seconds', 0):.3g} s {row['outcome'] or ''}", flush=True)
    for worker in multiprocessing.active_children():
        worker.terminate()  # a peer's idle joblib workers would hold this process for five minutes
