"""Turns a map's values into colours, by a scale that the figure then states."""

from typing import NamedTuple

import numpy as np

from mws.report.chart import Scale
from mws.report.colours import DIVERGING_SCALE, SCORE_SCALE, SIGNED_SCALE
from mws.report.labels import signed

_SHOWN_SHARE, _FEWEST_SHOWN = 0.05, 30
_STEPS = 129  # of a colour bar
_GAP = 16.0  # percent of a bar, on each side of its middle, for what lies below the threshold
_UNSHOWN = 140  # the grey that a bar has below the threshold


class Shading(NamedTuple):
    """Values from `low` to `high` take the `colours`. NaN, and sizes below the `threshold`, take none."""

    label: str
    colours: list[str]
    low: float
    high: float
    threshold: float = 0.0

    @classmethod
    def above(cls, label: str, values: np.ndarray, threshold: float) -> "Shading":
        """Warm above zero and cool below, from the threshold outwards."""
        limit = float(np.abs(values).max()) or 1.0
        return cls(label, SIGNED_SCALE, -limit, limit, max(threshold, np.finfo(float).tiny))

    @classmethod
    def strongest(cls, label: str, values: np.ndarray) -> "Shading":
        """Shows the largest few values, and none under a tenth of the peak, from a round threshold."""
        sizes = np.abs(values[values != 0])
        if not sizes.size:
            return cls.above(label, values, 0)
        hidden = max(0, len(sizes) - max(int(_SHOWN_SHARE * len(sizes)), _FEWEST_SHOWN))
        least = max(np.partition(sizes, hidden)[hidden], sizes.max() / 10)
        step = 10 ** (np.floor(np.log10(least)) - 1)
        return cls.above(label, values, min(least, float(np.floor(least / step) * step)))

    @classmethod
    def on_white(cls, label: str, values: np.ndarray) -> "Shading":
        limit = float(np.nanmax(np.abs(values))) or 1.0
        return cls(label, DIVERGING_SCALE, -limit, limit)

    @classmethod
    def scores(cls, label: str, values: np.ndarray) -> "Shading":
        """A few very poor scores must not use up the scale."""
        known = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
        low, high = float(np.quantile(known, 0.02)), float(known.max())
        return cls(label, SCORE_SCALE, low if low < high else high - 1, high)

    def paint(self, values: np.ndarray, greys: np.ndarray | float) -> np.ndarray:
        """Returns (..., 3) bytes, with the `greys` wherever a value is not shown."""
        shown = np.abs(values) >= self.threshold
        picture = np.empty((*values.shape, 3), np.uint8)
        picture[...] = np.asarray(greys)[..., None]
        places = (values[shown] - self.low) / (self.high - self.low)
        if self.threshold:  # each half of the colours runs from the threshold to its end
            beyond = (np.abs(values[shown]) - self.threshold) / max(self.high - self.threshold, 1e-300)
            gap = 1 / (len(self.colours) - 1)
            places = 0.5 + np.sign(values[shown]) * (gap + (0.5 - gap) * np.minimum(beyond, 1))
        stops = np.array([list(bytes.fromhex(colour[1:])) for colour in self.colours])
        along = np.linspace(0, 1, len(stops))
        picture[shown] = np.stack([np.interp(places, along, part) for part in stops.T], -1).round()
        return picture

    @property
    def scale(self) -> Scale:
        """A bar with a threshold is broken in the middle, so that its colours keep their room."""
        both_ways, along = self.low == -self.high, np.linspace(0, 100, _STEPS)
        ends = signed(self.low), "+" * both_ways + signed(self.high)
        values, ticks = np.linspace(self.low, self.high, _STEPS), [(50.0, "0")] * both_ways
        if self.threshold:
            sizes = np.interp(np.abs(along - 50), [_GAP, 50], [self.threshold, self.high], left=0)
            values, text = np.sign(along - 50) * sizes, signed(round(self.threshold, 300))
            ticks = [(50 - _GAP, f"−{text}"), (50 + _GAP, f"+{text}")]
        colours = [f"#{colour.tobytes().hex()}" for colour in self.paint(values, _UNSHOWN)]
        return Scale(colours, ends, ticks, self.label)


def at_inputs(values: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Returns a map's values in a picture of `inputs`, with NaN where that has -1."""
    return np.where(inputs >= 0, values[inputs], np.nan)


def apart(sizes: np.ndarray, places: np.ndarray, distance: float, count: int) -> list[int]:
    """Returns the largest few of `sizes` whose `places` lie apart, so that no blob fills the list."""
    candidates, found = np.argsort(-sizes, kind="stable"), list[int]()
    while len(candidates) and len(found) < count:
        found.append(int(candidates[0]))
        near = np.sum((places[candidates[1:]] - places[candidates[0]]) ** 2, axis=1) <= distance**2
        candidates = candidates[1:][~near]
    return found
