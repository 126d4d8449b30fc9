"""Maps, drawn as suits the inputs: planes, the cortex, a heat map, a curve, or the strongest by name."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from mws.compute.lazy import column_means
from mws.data.images.surfaces import location_names
from mws.report import edges
from mws.report.axes import bar_chart, beside, name_axis, number_axis
from mws.report.chart import Axis, Boxes, Chart, Dots, Lines, Panels, Slices, Table
from mws.report.cluster_charts import cluster_panels
from mws.report.colours import BLUE, GREY, ORANGE, PALE
from mws.report.labels import p_text, signed
from mws.report.painting import Shading
from mws.report.score_charts import MOST_OUTPUTS, output_key
from mws.study.analysis import Analysis
from mws.study.permutation import SIGNIFICANCE

if TYPE_CHECKING:
    from mws.report.cortex import Cortex
    from mws.report.slices import Volume

_BARS, _PEAKS, _GALLERY = 15, 8, 6
_CURVE_BINS = 700  # about one for each pixel
_NOUNS = {"volume": "voxel", "surface": "surface location", "matrix": "edge", "table": "input"}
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
        self.places = self.layout.indices if self.layout.axis is None else self.layout.axis

    @functools.cached_property
    def volume(self) -> "Volume | None":
        if self.layout.kind != "volume":
            return None
        from mws.report.slices import Volume  # it imports nibabel, which tables do without

        centred = self.result.settings.center_groups  # the model's mean is then rounding error
        mean = np.nan_to_num(column_means(self.result.data.x)) if centred else self.result.model.mean_example
        return Volume(self.layout, mean if self.layout.backdrop.anatomy is None else np.ones(len(mean)))

    @functools.cached_property
    def cortex(self) -> "Cortex | None":
        if not self.layout.backdrop.meshes:
            return None
        from mws.report.cortex import Cortex

        return Cortex(self.layout)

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
        return [self.layout.backdrop.remark] * bool(self.layout.backdrop.remark)

    def map_panel(self, title: str, caption: str, values: np.ndarray, label: str = "score") -> Chart | Slices:
        """Draws one map (inputs,) of scores, which has NaN where there is none. `label` names its scale."""
        values = np.where(np.isfinite(values), values, np.nan)
        shading, known = Shading.scores(label, values), np.flatnonzero(~np.isnan(values))
        if self.volume or self.cortex or self.layout.kind == "matrix":
            caption += " The rest is grey." if len(known) < len(values) else " No threshold is applied."
            if (values < shading.low).any():
                caption += f" Scores below {signed(shading.low)} share the darkest colour."
        if self.volume:
            caption += " The planes cross at the best score."
            return self.volume.figure(title, caption, values, shading, [self.volume.best(values)])
        if self.cortex:
            return self.cortex.figure(title, caption, values, shading)
        if self.layout.kind == "matrix":
            return edges.heat_map(title, caption, values, shading, self.layout)
        if self.is_curve:
            y = number_axis(label, values, 0)
            pieces = np.split(known, np.flatnonzero(np.diff(known) > 1) + 1) if known.size else []
            marks = [
                Lines(self.places[own := piece[thinned(values[piece])]], values[own]) for piece in pieces
            ]
            return Chart(title, caption, self._x, y, marks, height=190, wide=True)
        best = known[np.argsort(-values[known], kind="stable")[:_BARS]]
        return bar_chart(
            title, caption, f"{label}, for the best {len(best)}", self._names(best), values[best]
        )

    def gallery(self, key: str, title: str, caption: str, shown: np.ndarray | None = None) -> Panels:
        """Returns the first few `shown` images of one of the result's maps, if it has any."""
        if key not in self.result.maps or (shown is not None and not shown.any()):
            return {}
        found = self.result.maps[key]
        chosen = (np.arange(len(found.names)) if shown is None else np.flatnonzero(shown))[:_GALLERY]
        images, names = found.values[chosen], [found.names[index] for index in chosen]
        if brain := self.volume or self.cortex:
            return {key: brain.gallery(title, caption, images, names)}
        if self.layout.kind == "matrix":
            return {key: edges.gallery(title, caption, images, names, self.layout)}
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
        halves = result.split_half
        caption = (
            f"How each {self.noun} changes {change}, {self._units}. Independent halves of the study give "
            f"maps that correlate at {signed(halves.correlation[index], '.2f')}, where 5% of permuted labels "
            f"exceed {signed(halves.chance[index], '.2f')} (p = {p_text(halves.p_value[index])})."
        )
        found = ""
        if test:
            found = (
                f"Correlation with the target is significant for {significant.sum():,} of {len(pattern):,} "
                f"{self.noun}s (|r| > {test.threshold:.3f}, the 5% threshold corrected over all of them)."
            )
        panels = self._significant(index, name, found) if test and self.layout.kind != "table" else Panels()
        caption = caption if "significant" in panels else f"{caption} {found}".strip()
        panels["pattern"] = self._map(f"Activation pattern: {name}", caption, "pattern", pattern, significant)
        sensitivity = result.maps["sensitivity"].values[index]
        panels["sensitivity"] = self._map(f"Sensitivity: {name}", _SENSITIVITY, "sensitivity", sensitivity)
        if self.layout.kind == "matrix":
            ranked = (test.correlation[index], "r") if test else (pattern, "pattern")
            panels["nodes"] = edges.strongest_nodes(
                f"Strongest nodes: {name}", *ranked, significant, self.layout
            )
        return panels | {"peaks": self._peaks(index, name)}

    @property
    def _units(self) -> str:
        if (transform := self.result.seen.transform) != "raw":
            return f"after the {transform} transform"
        if self.layout.lag is not None:
            return "in standard deviations of the detrended run"
        return "in percent of the global mean" if self.layout.global_scaling else "in the inputs' units"

    def _significant(self, index: int, name: str, found: str) -> Panels:
        """Returns the map of what passes the corrected tests, if anything does, and any table of clusters."""
        test, title = self.result.significance, f"Above the corrected threshold: {name}"
        assert test is not None
        rising = f"rise with {name}" if self.result.task == "regression" else f"are higher in class {name}"
        caption = f"Warm colours {rising}, and cool ones do the opposite. {found}"
        if self.volume:
            return cluster_panels(self.result, self.volume, index, title, caption)
        values, threshold = test.surviving(index)
        if self.cortex and values.any():
            shading = Shading.above("r", values, threshold)
            return {
                "significant": self.cortex.figure(title, f"{caption} Only those are shown.", values, shading)
            }
        if self.layout.kind == "matrix" and values.any():
            values, caption = np.where(values != 0, values, np.nan), f"{caption} The rest are grey."
            return {
                "significant": edges.heat_map(
                    title, caption, values, Shading.on_white("r", values), self.layout
                )
            }
        return {}

    def _map(
        self, title: str, caption: str, label: str, values: np.ndarray, significant: np.ndarray | None = None
    ) -> Chart | Slices:
        if self.volume or self.cortex:
            shading = Shading.strongest(label, values)
            caption += (
                f" Only sizes of {signed(shading.threshold)} or more are shown, which is a display threshold "
                "and not a test."
            )
            if self.volume:
                peaks = self.volume.peaks(values * (np.abs(values) >= shading.threshold), 2)
                return self.volume.figure(
                    title, f"{caption} The planes cross at peaks.", values, shading, peaks
                )
            if self.cortex:
                return self.cortex.figure(title, caption, values, shading)
        if self.layout.kind == "matrix":
            caption += " No threshold is applied."
            return edges.heat_map(title, caption, values, Shading.on_white(label, values), self.layout)
        marked = np.zeros(len(values), bool) if significant is None else significant
        if self.is_curve:
            x, y = self._x, number_axis("", values, 0)
            marks: list[Boxes | Lines | Dots] = [
                Lines([x.start, x.end], 0, GREY, width=1),
                Lines(*self._curve(values), BLUE, width=1.8),
            ]
            if marked.any():
                places = self.places[marked]
                places = places[np.unique(x.percent(places).round(1), return_index=True)[1]]
                height = np.full(len(places), y.start + 0.015 * (y.end - y.start))
                marks.append(Dots(places, height, ORANGE, "significant", size=5))
            return Chart(title, caption, x, y, marks, height=190, wide=True)
        strongest = np.argsort(-np.abs(values))[:_BARS]
        names = [
            name + " *" * int(marked[k]) for name, k in zip(self._names(strongest), strongest, strict=True)
        ]
        caption += " Stars mark significant inputs." * bool(marked[strongest].any())
        return bar_chart(title, caption, f"the {len(names)} largest values", names, values[strongest])

    def _peaks(self, index: int, name: str) -> Table:
        maps, test = self.result.maps, self.result.significance
        ranked = (test.correlation if test else maps["pattern"].values)[index]
        sizes = np.abs(ranked)
        if self.is_curve:
            padded = np.pad(sizes, 1)
            sizes = sizes * (sizes >= np.maximum(padded[:-2], padded[2:]))
        brain, count = self.volume or self.cortex, min(_PEAKS, max(1, int(np.count_nonzero(sizes))))
        peaks = brain.peaks(ranked, count) if brain else np.argsort(-sizes)[:count].tolist()
        columns: dict[str, tuple[str, Callable[[float], str]]] = {
            "Pattern": ("pattern", signed),
            "Split-half z": ("reproducible_z", _two_decimals),
        }
        if test:
            columns |= {"r": ("correlation", _two_decimals), "Corrected p": ("corrected_p", p_text)}
        rows = [
            [
                title + " (present or not)" * bool(test and test.by_presence[index, peak]),
                *(style(maps[key].values[index, peak]) for key, style in columns.values()),
            ]
            for title, peak in zip(self._names(peaks), peaks, strict=True)
        ]
        caption = (
            "Ranked by correlation with the target, r." if test else "Ranked by the size of the pattern."
        )
        first = self.volume.coordinates if self.volume else self.noun.capitalize()
        return Table(f"Strongest {self.noun}s: {name}", caption, [first, *columns], rows, wide=True)

    def _names(self, columns: Sequence[int] | np.ndarray) -> list[str]:
        if self.volume:
            return [self.volume.name(column) for column in columns]
        if self.layout.kind == "surface":
            return location_names(self.layout, self.layout.indices[columns])
        return list(map(str, self.layout.titles_of(columns)))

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
