"""What a figure shows, apart from how it is drawn.

The page draws these descriptions as SVG and `Result.figures` with matplotlib, so each is defined once and
the command line never waits for matplotlib.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

BLUE, ORANGE, GREEN, RED, GREY, PALE, INK = (
    "#2b6cb0",
    "#dd7a1f",
    "#2f8f6b",
    "#c0392b",
    "#8793a1",
    "#c9d2dc",
    "#1d2733",
)
_LONGEST_NAME = 32


class Axis(NamedTuple):
    label: str
    start: float  # at the left or the bottom
    end: float
    ticks: Sequence[tuple[float, str]] = ()
    grid: bool = False

    def percent(self, values: Any) -> np.ndarray:
        """Returns how far along the axis the values lie."""
        return np.round(100 * (np.asarray(values, float) - self.start) / (self.end - self.start), 2)


class Dots(NamedTuple):
    x: Any  # (dots,)
    y: Any
    colour: str = BLUE
    label: str = ""
    names: Any = None  # (dots,), shown under the pointer
    size: float = 7  # in pixels
    opacity: float = 1


class Lines(NamedTuple):
    x: Any  # (points,) or (lines, points); x and y broadcast
    y: Any
    colour: str = BLUE
    label: str = ""
    width: float = 1.5
    dashed: bool = False

    @property
    def points(self) -> np.ndarray:
        """(lines, points, 2)"""
        return np.stack(np.broadcast_arrays(np.atleast_2d(self.x), np.atleast_2d(self.y)), axis=-1)


class Boxes(NamedTuple):
    left: Any  # (boxes,); the four edges and the opacity broadcast
    right: Any
    bottom: Any
    top: Any
    colour: str = BLUE
    label: str = ""
    opacity: Any = 1

    @property
    def rows(self) -> np.ndarray:
        """(boxes, 5): the edges and the opacity."""
        parts = map(np.atleast_1d, (self.left, self.right, self.bottom, self.top, self.opacity))
        return np.column_stack(np.broadcast_arrays(*parts))


class Text(NamedTuple):
    x: float
    y: float
    text: str
    side: str = "center"  # the side of the text that touches the point; or "left" or "right"
    colour: str = INK


class Chart(NamedTuple):
    title: str
    caption: str
    x: Axis
    y: Axis
    marks: Sequence[Dots | Lines | Boxes]
    texts: Sequence[Text] = ()
    height: int = 250  # of the plotted area, in pixels
    wide: bool = False

    @property
    def legend(self) -> list[Dots | Lines | Boxes]:
        return [mark for mark in self.marks if mark.label]


class Slices(NamedTuple):
    """Pictures of one size, with one colour scale."""

    title: str
    caption: str
    pictures: list[tuple[str, np.ndarray]]  # a label and (rows, columns, 3) bytes
    aspect: float  # a picture's width over its height
    colours: list[str]  # of the scale, evenly spaced
    ends: tuple[str, str]

    @property
    def wide(self) -> bool:
        return len(self.pictures) > 1


class Table(NamedTuple):
    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    numeric: bool = True  # all columns but the first hold numbers
    wide: bool = False


Panels = dict[str, Chart | Slices | Table]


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
    ticks = step * np.arange(np.ceil(start / step - 1e-9), np.floor(end / step + 1e-9) + 1) + 0.0
    return Axis(label, start, end, [(tick, f"{tick:,.10g}".replace("-", "−")) for tick in ticks], grid=True)


def name_axis(label: str, names: Sequence[str], downwards: bool = True) -> Axis:
    """Returns an axis with the names at 0, 1, ..."""
    ends = (-0.5, len(names) - 0.5)[:: -1 if downwards else 1]
    return Axis(label, *ends, list(enumerate(map(clipped, names))))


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


def clipped(name: str) -> str:
    name = " ".join(str(name).split())
    return name if len(name) <= _LONGEST_NAME else f"{name[:15]}…{name[15 + 1 - _LONGEST_NAME :]}"


def p_text(p: float) -> str:
    """Formats a p-value, so that 1 / 1001 reads 0.001."""
    return f"{p:.3f}" if p > 0.0009 else f"{p:.2g}"


def signed(value: float, style: str = ".3g") -> str:
    """Formats a number with a true minus sign."""
    return format(value + 0.0, style).replace("-", "−")
