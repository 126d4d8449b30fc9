"""Maps, drawn as suits the inputs: slices of a volume, curves along a spectrum, or the strongest by name."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from mws.report.axes import bar_chart, beside, name_axis, number_axis
from mws.report.chart import Axis, Boxes, Chart, Dots, Lines, Panels, Slices, Table
from mws.report.colours import BLUE, GREY, ORANGE, PALE
from mws.report.labels import p_text, signed
from mws.report.score_charts import MOST_OUTPUTS, output_key
from mws.study.analysis import Analysis
from mws.study.permutation import SIGNIFICANCE

if TYPE_CHECKING:
    from mws.report.slices import Volume

_BARS, _PEAKS, _GALLERY = 15, 8, 6
_CURVE_BINS = 700  # about one for each pixel
_NOUNS = {"volume": "voxel", "surface": "surface location", "table": "input"}
_SENSITIVITY = (
    "How the prediction changes with each input, at the mean example. A model may weigh an input only to "
    "cancel noise, so this does not locate the effect."
)

_two_decimals = functools.partial(signed, style=".2f")


class MapCharts:
    """Draws any of one result's maps in the one way that suits its inputs."""

    def __init__(self, result: Analysis) -> None:
        self.result, self.layout = result, result.data.layout
        self.noun = _NOUNS[self.layout.kind]
        self.is_curve = self.layout.kind == "table" and (
            self.layout.axis is not None or result.plan.traits.curve
        )
        kept = self.layout.kept
        self.numbers = np.arange(self.layout.size) if kept is None else np.flatnonzero(kept)
        self.places = self.numbers if self.layout.axis is None else self.layout.axis

    @functools.cached_property
    def volume(self) -> "Volume | None":
        if self.layout.kind != "volume":
            return None
        from mws.report.slices import Volume  # it imports nibabel, which tables do without

        # With centred groups, the mean is rounding error.
        return Volume(self.layout, self.result.model.mean_example * (not self.result.settings.center_groups))

    def panels(self) -> Panels:
        """Returns the maps of the first few targets or classes."""
        result, panels = self.result, Panels()
        if self.is_curve and not result.settings.center_groups:
            line = Lines(*self._curve(result.model.mean_example), GREY)
            y = number_axis("input", line.y)
            panels["mean"] = Chart("The mean example", "", self._x, y, [line], height=110, wide=True)
        for index, name in enumerate(result.model.output_names[:MOST_OUTPUTS]):
            panels |= {output_key(key, index): panel for key, panel in self._output(index, name).items()}
        return panels

    def remarks(self) -> list[str]:
        no_mesh = "The inputs carry no mesh. Open the files in maps/ in a surface viewer."
        return [no_mesh] * (self.layout.kind == "surface")

    def gallery(self, key: str, title: str, caption: str, shown: np.ndarray | None = None) -> Panels:
        """Returns the first few `shown` images of one of the result's maps, if it has any."""
        if key not in self.result.maps or (shown is not None and not shown.any()):
            return {}
        found = self.result.maps[key]
        chosen = (np.arange(len(found.names)) if shown is None else np.flatnonzero(shown))[:_GALLERY]
        images, names = found.values[chosen], [found.names[index] for index in chosen]
        if self.volume:
            return {key: self.volume.gallery(title, caption, images, names)}
        rows, x = np.arange(len(names)), self._x
        marks, texts = [Lines([x.start, x.end], rows[:, None], PALE, width=1)], []
        for row, values in enumerate(images):
            peak = np.abs(values).argmax()
            heights = row - 0.42 * values / (abs(values[peak]) or 1)
            marks.append(Lines(*self._curve(heights), width=1.5 if self.is_curve else 0.6))
            if self.layout.names is not None and not self.is_curve:
                texts.append(beside(x, self.places[peak], heights[peak], self.layout.names[peak]))
        caption += " Each has its own scale."
        return {key: Chart(title, caption, x, name_axis("", names), marks, texts, 54 * len(names), True)}

    def _output(self, index: int, name: str) -> Panels:
        result, test = self.result, self.result.significance
        pattern = result.maps["pattern"].values[index]
        significant = test.corrected_p[index] <= SIGNIFICANCE if test else np.zeros(len(pattern), bool)
        change = f"per unit of predicted {name}" if result.task == "regression" else f"towards class {name}"
        halves, units = result.split_half, result.seen.transform
        units = f"after the {units} transform" if units != "raw" else "in the inputs' units"
        caption = (
            f"How each {self.noun} changes {change}, {units}. Independent halves of the study give maps that "
            f"correlate at {signed(halves.correlation[index], '.2f')}, where 5% of permuted labels exceed "
            f"{signed(halves.chance[index], '.2f')} (p = {p_text(halves.p_value[index])})."
        )
        found = ""
        if test:
            found = (
                f"Correlation with the target is significant for {significant.sum():,} of {len(pattern):,} "
                f"{self.noun}s (|r| > {test.threshold:.2f}, the 5% threshold corrected over all of them)."
            )
        title = f"Activation pattern: {name}"
        if self.volume and significant.any():
            panels: Panels = {
                "pattern": self._map(title, caption, pattern),
                "significant": self.volume.montage(
                    f"Above the corrected threshold: {name}", found, pattern * significant, pattern, True
                ),
            }
        else:
            panels = {"pattern": self._map(title, f"{caption} {found}", pattern, significant)}
        sensitivity = result.maps["sensitivity"].values[index]
        panels["sensitivity"] = self._map(f"Sensitivity: {name}", _SENSITIVITY, sensitivity)
        return panels | {"peaks": self._peaks(index, name)}

    def _map(
        self, title: str, caption: str, values: np.ndarray, significant: np.ndarray | None = None
    ) -> Chart | Slices:
        if self.volume:
            return self.volume.montage(title, caption, values, values)
        marked = np.zeros(len(values), bool) if significant is None else significant
        if self.is_curve or self.layout.kind == "surface":
            x, y = self._x, number_axis("", values, 0)
            marks: list[Boxes | Lines | Dots] = [
                Lines([x.start, x.end], 0, GREY, width=1),
                Lines(*self._curve(values), BLUE, width=1.8 if self.is_curve else 0.7),
            ]
            if marked.any():
                places = self.places[marked]
                places = places[np.unique(x.percent(places).round(1), return_index=True)[1]]
                height = np.full(len(places), y.start + 0.015 * (y.end - y.start))
                marks.append(Dots(places, height, ORANGE, "significant", size=5))
            return Chart(title, caption, x, y, marks, height=190, wide=True)
        strongest = np.argsort(-np.abs(values))[:_BARS]
        names = [self._name(column) + " *" * int(marked[column]) for column in strongest]
        caption += " Stars mark significant inputs." * bool(marked[strongest].any())
        return bar_chart(title, caption, f"the {len(names)} largest values", names, values[strongest])

    def _peaks(self, index: int, name: str) -> Table:
        maps, test = self.result.maps, self.result.significance
        ranked = (test.correlation if test else maps["pattern"].values)[index]
        sizes = np.abs(ranked)
        if self.is_curve:
            padded = np.pad(sizes, 1)
            sizes = sizes * (sizes >= np.maximum(padded[:-2], padded[2:]))
        order = np.argsort(-sizes)[: min(_PEAKS, max(1, np.count_nonzero(sizes)))]
        columns: dict[str, tuple[str, Callable[[float], str]]] = {
            "Pattern": ("pattern", signed),
            "Split-half z": ("reproducible_z", _two_decimals),
        }
        if test:
            columns |= {"r": ("correlation", _two_decimals), "Corrected p": ("corrected_p", p_text)}
        rows = [
            [
                self._name(peak) + " (present or not)" * bool(test and test.by_presence[index, peak]),
                *(style(maps[key].values[index, peak]) for key, style in columns.values()),
            ]
            for peak in (self.volume.peaks(ranked, _PEAKS) if self.volume else order)
        ]
        caption = (
            "Ranked by correlation with the target, r." if test else "Ranked by the size of the pattern."
        )
        first = "x, y, z (mm)" if self.volume else self.noun.capitalize()
        return Table(f"Strongest {self.noun}s: {name}", caption, [first, *columns], rows, wide=True)

    def _name(self, column: int) -> str:
        if self.volume:
            return ", ".join(signed(part, ".0f") for part in self.volume.position(column).round())
        return str((self.numbers if self.layout.names is None else self.layout.names)[column])

    @functools.cached_property
    def _x(self) -> Axis:
        label = f"{self.noun} number" if self.layout.axis is None else "position in the spectrum"
        return number_axis(label, self.places, margin=0, whole=self.layout.axis is None)

    def _curve(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        kept = thinned(values)
        return self.places[kept], values[kept]


def thinned(values: np.ndarray) -> np.ndarray:
    """Returns the index of the lowest and highest value in each bin, so that a long curve loses no peak."""
    width = -(-len(values) // _CURVE_BINS)
    bins = np.minimum(np.arange(width * _CURVE_BINS), len(values) - 1).reshape(-1, width)
    extremes = np.column_stack([values[bins].argmin(axis=1), values[bins].argmax(axis=1)])
    return np.unique(np.take_along_axis(bins, extremes, axis=1))
