"""What a figure shows, apart from how it is drawn.

The page draws these descriptions as SVG and `Result.figures` with matplotlib, so each is defined once and
the command line never waits for matplotlib.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mws.report.colours import BLUE, INK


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


class Scale(NamedTuple):
    """A colour bar."""

    colours: list[str]  # evenly spaced
    ends: tuple[str, str]
    ticks: Sequence[tuple[float, str]] = ()  # between the ends, in percent
    label: str = ""


class Chart(NamedTuple):
    title: str
    caption: str
    x: Axis
    y: Axis
    marks: Sequence[Dots | Lines | Boxes]
    texts: Sequence[Text] = ()
    height: int = 250  # of the plotted area, in pixels
    wide: bool = False
    picture: np.ndarray | None = (
        None  # (rows, columns, 3) bytes that fill the plotted area, which is then square
    )
    scale: Scale | None = None  # of the picture

    @property
    def legend(self) -> list[Dots | Lines | Boxes]:
        return [mark for mark in self.marks if mark.label]


class Frame(NamedTuple):
    """What is drawn over one picture."""

    sides: tuple[str, str] = ("", "")  # letters at its left and right
    cross: tuple[float, float] | None = None  # in percent from its left and from its top


class Slices(NamedTuple):
    """Pictures of one size, with one colour scale."""

    title: str
    caption: str
    pictures: list[tuple[str, np.ndarray]]  # a label and (rows, columns, 3) bytes
    aspect: float  # a picture's width over its height
    colours: list[str]  # of the scale, evenly spaced
    ends: tuple[str, str]
    ticks: Sequence[tuple[float, str]] = ()
    label: str = ""
    frames: Sequence[Frame] = ()  # one for each picture, or none
    columns: int = 6
    dark: bool = True

    @property
    def scale(self) -> Scale:
        return Scale(self.colours, self.ends, self.ticks, self.label)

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


class Section(NamedTuple):
    title: str
    panels: Panels
    remark: str = ""
