"""Averages the volumes of each event in a run, in one pass, so that no run is ever held in memory."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

_CONSTANT = 1e-10  # of a voxel's squares: what the trend leaves below this is rounding


def event_means(volumes: Iterator[np.ndarray], windows: Sequence[np.ndarray]) -> tuple[list[Any], Any]:
    """Returns each event's mean, less its run's line and over the spread about that, and the runs' sum.

    The runs follow each other in `volumes`, and the `windows` of each, (events, volumes), choose among them.
    """
    means, levels = zip(*(_one_run(volumes, own) for own in windows), strict=True)
    next(volumes, None)  # the file is checked at its end
    return [mean for some in means for mean in some], sum(levels)


def _one_run(volumes: Iterator[np.ndarray], windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    weights = windows / windows.sum(axis=1, keepdims=True)
    count = windows.shape[1]
    times = np.arange(count) - (count - 1) / 2
    first = next(volumes).astype(float)  # about this, float32 keeps the digits that change
    means = np.zeros((len(windows), len(first)), np.float32)
    total, moment, squares = np.zeros((3, len(first)))
    for index in range(1, count):
        values = next(volumes) - first
        total += values
        moment += times[index] * values
        squares += values * values
        for event in np.flatnonzero(windows[:, index]):
            means[event] += weights[event, index] * values
    level, slope = total / count, moment / (times @ times)
    left = squares - level * total - slope * moment
    spread = np.sqrt(np.where(left <= _CONSTANT * squares, np.inf, left) / count)
    for mean, time in zip(means, weights @ times, strict=True):
        mean[:] = (mean - level - slope * time) / spread
    return means, first + level
