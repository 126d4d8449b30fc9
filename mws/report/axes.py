"""Axes that suit their values, and the pieces of charts that are built on them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mws.report.chart import Axis, Boxes, Chart, Text
from mws.report.colours import BLUE, INK, RED
from mws.report.labels import clipped, signed


def number_axis(label: str, *values: Any, margin: float = 0.05, whole: bool = False) -> Axis:
    """Returns an axis that holds all the values, with round ticks."""
    known = np.concatenate([np.ravel(part) for part in values]).astype(float)
    known = known[np.isfinite(known)]
    low, high = float(known.min()), float(known.max())
    if high - low <= 1e-12 * abs(high):
        low, high = low - (abs(low) or 1), high + (abs(high) or 1)
    start, end = low - margin * (high - low), high + margin * (high - low)
    steps = 10 ** np.floor(np.log10((end - start) / 6)) * np.array([1, 2, 5, 10])
    step = max(steps[np.argmax(steps >= (end - start) / 6)], whole)
    ticks = step * np.arange(np.ceil(start / step - 1e-9), np.floor(end / step + 1e-9) + 1)
    return Axis(label, start, end, [(tick, signed(tick, ",.10g")) for tick in ticks], grid=True)


def name_axis(label: str, names: Sequence[str], downwards: bool = True) -> Axis:
    """Returns an axis with the names at 0, 1, ..."""
    start, end = (-0.5, len(names) - 0.5)[:: -1 if downwards else 1]
    return Axis(label, start, end, list(enumerate(map(clipped, names))))


def bar_chart(
    title: str, caption: str, label: str, names: Sequence[str], values: np.ndarray, colour: str = RED
) -> Chart:
    """Returns a bar for each name: in `colour` above zero, and blue below it."""
    rows, x = np.arange(len(values)), number_axis(label, values, 0, margin=0.02)
    marks = [
        Boxes(0, values[chosen], rows[chosen] - 0.34, rows[chosen] + 0.34, fill)
        for chosen, fill in ((values > 0, colour), (values < 0, BLUE))
    ]
    return Chart(title, caption, x, name_axis("", names), marks, height=24 * len(values))


def beside(axis: Axis, x: float, y: float, text: str, colour: str = INK) -> Text:
    """Returns a point's label, on the side that has more room."""
    return Text(x, y, clipped(text), "right" if axis.percent(x) > 50 else "left", colour)
