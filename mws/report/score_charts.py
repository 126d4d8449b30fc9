"""How well the model predicts, and whether that could be chance."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mws.report.axes import beside, name_axis, number_axis
from mws.report.chart import Boxes, Chart, Dots, Lines, Panels, Table, Text
from mws.report.colours import BLUE, GREY, INK, ORANGE, PALE, SERIES
from mws.report.labels import clipped, p_text, signed
from mws.study import scores
from mws.study.permutation import PermutationTest
from mws.study.predictions import Scored
from mws.study.verdict import METRIC_NAMES

MOST_OUTPUTS = 4  # targets or classes with figures of their own
_MOST_NAMED_CLASSES = 12
_MOST_INTERVALS = 300
_MOST_GROUPS = 30
_MEASURES = {
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
    "r": "Correlation r",
    "sep": "SEP",
    "rpd": "RPD",
    "coverage_90": "Inside the 90% intervals",
    "auc": "AUC",
    "bias_p": "p of a bias of 0",
    "slope_p": "p of a slope of 1",
}


def output_key(name: str, index: int) -> str:
    """Names a figure of one target or class: `pattern`, `pattern_2`, ..."""
    return f"{name}_{index + 1}" if index else name


def score_panels(
    scored: Scored, names: Sequence[str], test: PermutationTest | None, others: Panels
) -> Panels:
    """`names` are the outputs', and the `others` follow the figures of the predictions."""
    panels: Panels = {}
    if scored.labels.classes is None:
        for index, name in enumerate(names[:MOST_OUTPUTS]):
            panels[output_key("predictions", index)] = _predictions(scored, index, name)
    else:
        panels |= _confusion(scored, scored.labels.classes)
        panels |= {"roc": _roc(scored, names), "calibration": _calibration(scored)}
    panels |= others | ({"null": _null(test)} if test else {})
    return panels | {"metrics": _metrics(scored, names)} | _by_group(scored)


def _predictions(scored: Scored, index: int, name: str) -> Chart:
    known = scored.labels.known[:, index]
    truth, predicted, radii = (
        np.asarray(part)[known, index] for part in (scored.labels.targets, *scored.held_out[:2])
    )
    low, high = predicted - radii, predicted + radii
    caption = "Each example is predicted by a model that was tuned and trained without it."
    marks: list[Dots | Lines] = []
    if len(truth) <= _MOST_INTERVALS:
        marks.append(Lines(truth[:, None], np.column_stack([low, high]), PALE, "90% interval", 1))
    ends = [truth.min(), truth.max()]
    marks += [
        Lines(ends, ends, GREY, "perfect", dashed=True),
        Dots(truth, predicted, size=7 if len(truth) < 300 else 4, opacity=0.75),
    ]
    y = number_axis("predicted", *(mark.y for mark in marks))
    return Chart(f"Predictions of {name}", caption, number_axis(name, truth), y, marks)


def _roc(scored: Scored, names: Sequence[str]) -> Chart:
    targets, marks = scored.labels.targets, [Lines([0, 1], [0, 1], PALE, dashed=True)]
    chances = scored.held_out.values[:, -len(names) :]
    present = np.flatnonzero(np.ptp(targets, axis=0))
    for index, colour in zip(present.tolist(), SERIES, strict=False):
        area = scores.auc(targets[:, index], chances[:, index])
        curve = scores.roc_curve(targets[:, index] > 0, chances[:, index])
        marks.append(Lines(*curve, colour, f"{clipped(names[index])} ({area:.2f})", 2))
    caption = "Each class against the rest, with the area under its curve."
    caption += f" These are the first {len(SERIES)} classes." * (len(present) > len(SERIES))
    dots = []
    if len(names) == 1:
        point = [1 - scored.metrics["specificity"]], [scored.metrics["sensitivity"]]
        dots = [Dots(*point, ORANGE, "balanced threshold", size=11)]
    x, y = (number_axis(label, 0, 1, margin=0.02) for label in ("1 − specificity", "sensitivity"))
    return Chart("ROC curve", caption, x, y, [*marks, *dots])


def _calibration(scored: Scored) -> Chart:
    stated, happened, counts = scores.calibration_curve(scored.labels, scored.held_out.values)
    errors = 2 * np.sqrt(stated * (1 - stated) / counts)
    marks: list[Lines | Dots] = [
        Lines(
            stated[:, None], np.clip(np.column_stack([stated - errors, stated + errors]), 0, 1), PALE, width=5
        ),
        Lines([0, 1], [0, 1], GREY, "perfect", dashed=True),
        Dots(stated, happened, size=9),
    ]
    caption = (
        "How often a class was right, by its stated probability. Bars show the scatter that luck allows."
    )
    x, y = (number_axis(label, 0, 1, margin=0.02) for label in ("stated probability", "share that was right"))
    return Chart("Calibration", caption, x, y, marks)


def _confusion(scored: Scored, classes: np.ndarray) -> Panels:
    counts = scores.confusion_matrix(scored.labels, scored.held_out.values)
    rows, columns = np.nonzero(counts)
    shares = counts[rows, columns] / counts.sum(axis=1)[rows]
    boxes = Boxes(columns - 0.48, columns + 0.48, rows - 0.48, rows + 0.48, opacity=0.08 + 0.92 * shares)

    names = [str(label) for label in classes]
    numbers = [str(code + 1) for code in range(len(names))]
    fits = max(map(len, names)) * len(names) <= 28
    x = name_axis("predicted class", names if fits else numbers, downwards=False)
    y = name_axis("true class", names if fits else [f"{name} ({k + 1})" for k, name in enumerate(names)])
    texts = [
        Text(column, row, str(counts[row, column]), colour="#ffffff" if share > 0.6 else INK)
        for row, column, share in zip(rows.tolist(), columns.tolist(), shares, strict=True)
    ]
    every = -(-len(names) // _MOST_NAMED_CLASSES)
    x, y = (axis._replace(ticks=axis.ticks[::every]) for axis in (x, y))
    caption = "Examples by their true and their likeliest class. Darker cells hold more of their row."
    height = int(np.clip(26 * len(names), 200, 340))
    panels: Panels = {
        "confusion": Chart("Confusion matrix", caption, x, y, [boxes], texts * (every == 1), height)
    }
    mistakes = [(row, column) for row, column in zip(rows, columns, strict=True) if row != column]
    if every > 1 and mistakes:  # the matrix has no room for names and counts
        commonest = sorted(mistakes, key=lambda cell: -counts[cell])[:_MOST_NAMED_CLASSES]
        cells = [[f"{names[row]} → {names[column]}", str(counts[row, column])] for row, column in commonest]
        panels["mistakes"] = Table("The commonest mistakes", "", ["True → predicted", "Examples"], cells)
    return panels


def interval_chart(
    title: str, caption: str, label: str, estimates: Sequence[tuple[str, float, float, float]]
) -> Chart:
    """Shows named scores with their intervals, the first in colour."""
    names, *columns = zip(*estimates, strict=True)
    values, low, high = np.array(columns)
    rows = np.arange(len(names))
    # With few groups an interval of R² can reach far below zero, and would squeeze out the rest.
    shown = np.maximum(low, min(-1, values.min() - 0.5))
    x = number_axis(label, shown, high, margin=0.1)
    spans = np.column_stack([np.maximum(low, x.start), high])
    marks: list[Dots | Lines] = []
    for chosen, colour in ((rows[:1], BLUE), (rows[1:], GREY)):
        marks += [Lines(spans[chosen], chosen[:, None], colour, width=2.5)]
        marks += [Dots(values[chosen], chosen, colour, size=11)]
    texts = [Text(value, row - 0.35, signed(value, ".3f")) for row, value in enumerate(values)]
    return Chart(title, caption, x, name_axis("", names), marks, texts, max(250, 36 * len(names)))


def _null(test: PermutationTest) -> Chart:
    # A few permutations fit disastrously, and would squeeze the rest into one bar.
    null = np.maximum(test.null, min(test.observed, np.quantile(test.null, 0.01, method="lower")))
    x = number_axis(METRIC_NAMES[test.statistic], null, test.observed)
    counts, edges = np.histogram(null, 70, (x.start, x.end))
    top = 1.15 * counts.max()
    marks: list[Boxes | Lines] = [
        Boxes(edges[:-1], edges[1:], 0, counts, GREY, "permuted labels"),
        Lines(test.observed, [0, top], ORANGE, "true labels", 2.5),
    ]
    caption = (
        f"The {METRIC_NAMES[test.statistic]} of {test.model} under {len(test.null):,} permutations "
        f"{test.scheme}."
    )
    caption += " The first bar includes all lower scores." * bool((null > test.null).any())
    y = number_axis("permutations", 0, top, margin=0, whole=True)
    label = beside(x, test.observed, 0.93 * top, f"p = {p_text(test.p_value)}")
    return Chart("Could it be chance?", caption, x, y, marks, [label], height=200)


def _metrics(scored: Scored, names: Sequence[str]) -> Table:
    metrics, header = scored.metrics, ["Measure", "Value"]
    if scored.labels.classes is None:
        header = header if len(names) == 1 else ["Measure", *map(clipped, names)]
        caption = (
            "Bias is the mean of prediction less reference, and SEP the spread about it. The slope is that "
            "of the references on the predictions. RPD is the references' spread over the SEP."
        )
    else:
        metrics = {"accuracy": scored.score} | metrics
        caption = (
            "Accuracy and balanced accuracy, the mean recall of the classes, are for the likeliest class. "
            "Sensitivity and specificity are at the threshold that balances the classes."
        )
    rows = [[measure_name(name), *map(cell, np.ravel(values))] for name, values in metrics.items()]
    return Table("Scores", caption, header, rows, wide=len(header) > 5)


def _by_group(scored: Scored) -> Panels:
    groups = scored.by_group
    if not 1 < len(groups) <= _MOST_GROUPS or max(row["examples"] for row in groups) < 5:
        return {}
    caption = "Each group's examples, scored by themselves."
    caption += " R² is about the group's own mean." * (scored.labels.classes is None)
    return {
        "groups": summary_table(
            "By group",
            caption,
            scored.metric,
            {row["group"]: {key: row[key] for key in row if key != "group"} for row in groups},
        )
    }


def summary_table(title: str, caption: str, metric: str, summaries: dict[str, dict[str, Any]]) -> Table:
    """Shows what `Scored.summary_of` gives for some named sets of examples.

    Several targets are averaged, so measures in the targets' own units are then left out.
    """
    first = next(iter(summaries.values()))
    keys = [key for key, value in first.items() if key not in ("rmse", "bias") or np.size(value) == 1]
    header = ["", *(measure_name(metric if key == "score" else key) for key in keys)]
    rows = [[clipped(name), *(cell(np.mean(row[key])) for key in keys)] for name, row in summaries.items()]
    return Table(title, caption, header, rows)


def measure_name(key: str) -> str:
    return _MEASURES.get(key, key.replace("_", " ").capitalize())


def cell(value: float) -> str:
    if not np.isfinite(value):
        return "–"
    return signed(value, ",.0f" if abs(value) >= 1000 else ".3f" if 0.1 <= abs(value) < 1 else ".3g")
