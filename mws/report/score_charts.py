"""How well the model predicts, and whether that could be chance."""

from typing import TYPE_CHECKING

import numpy as np

from mws.report.axes import beside, name_axis, number_axis
from mws.report.chart import Boxes, Chart, Dots, Lines, Panels, Table, Text
from mws.report.colours import BLUE, GREY, INK, ORANGE, PALE
from mws.report.labels import p_text, signed
from mws.report.summary import score_rows
from mws.study.verdict import METRIC_NAMES

if TYPE_CHECKING:
    from mws.result import Result

MOST_OUTPUTS = 4  # targets or classes with figures of their own
_MOST_NAMED_CLASSES = 12
_MOST_INTERVALS = 300


def output_key(name: str, index: int) -> str:
    """Names a figure of one target or class: `pattern`, `pattern_2`, ..."""
    return f"{name}_{index + 1}" if index else name


def score_panels(result: "Result") -> Panels:
    panels: Panels = {}
    names = result.model.output_names
    if result.model.classes is None:
        for index, name in enumerate(names[:MOST_OUTPUTS]):
            panels[output_key("predictions", index)] = _predictions(result, index, name)
    else:
        panels |= _confusion(result, result.model.classes)
    panels["baselines"] = _baselines(result)
    if result.permutation:
        panels["null"] = _null(result)
    return panels | {"metrics": _metrics(result)}


def _predictions(result: "Result", index: int, name: str) -> Chart:
    truth = result.design.targets[:, index]
    predicted, low, high = (
        np.reshape(np.asarray(part), (len(truth), -1))[:, index]
        for part in (result.predictions, result.low, result.high)
    )
    caption = "Each example is predicted by a model that was tuned and trained without its fold."
    marks: list[Dots | Lines] = []
    if len(truth) <= _MOST_INTERVALS:
        marks.append(Lines(truth[:, None], np.column_stack([low, high]), PALE, "90% interval", 1))
    ends = [truth.min(), truth.max()]
    marks += [
        Lines(ends, ends, GREY, "perfect", dashed=True),
        Dots(truth, predicted, names=result.data.ids, size=7 if len(truth) < 300 else 4, opacity=0.75),
    ]
    y = number_axis("predicted", *(mark.y for mark in marks))
    return Chart(f"Held-out predictions of {name}", caption, number_axis(name, truth), y, marks)


def _confusion(result: "Result", classes: np.ndarray) -> Panels:
    codes = {label: code for code, label in enumerate(classes.tolist())}
    counts = np.zeros((len(classes),) * 2, int)
    pairs = np.asarray(result.data.y), result.predictions
    np.add.at(counts, tuple([codes[label] for label in labels.tolist()] for labels in pairs), 1)
    rows, columns = np.nonzero(counts)
    shares = (counts / counts.sum(axis=1, keepdims=True))[rows, columns]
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
    caption = "Held-out examples by true and predicted class. Darker cells hold more of their row."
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


def _baselines(result: "Result") -> Chart:
    names, *columns = zip(*score_rows(result), strict=True)
    scores, low, high = np.array(columns)
    rows = np.arange(len(names))
    # With few groups an interval of R² can reach far below zero, and would squeeze out the rest.
    shown = np.maximum(low, min(-1, scores.min() - 0.5))
    x = number_axis(f"held-out {METRIC_NAMES[result.metric]}", shown, high, margin=0.1)
    spans = np.column_stack([np.maximum(low, x.start), high])
    marks: list[Dots | Lines] = []
    for chosen, colour in ((rows[:1], BLUE), (rows[1:], GREY)):
        marks += [Lines(spans[chosen], chosen[:, None], colour, width=2.5)]
        marks += [Dots(scores[chosen], chosen, colour, size=11)]
    texts = [Text(score, row - 0.3, signed(score, ".3f")) for row, score in enumerate(scores)]
    caption = "Scores on the same folds, with 95% intervals. Ridge and PLS are tuned inside each fold."
    return Chart("Against the baselines", caption, x, name_axis("", names), marks, texts)


def _null(result: "Result") -> Chart:
    test = result.permutation
    assert test is not None
    of = "" if result.model.classes is None else " of the class indicators"
    # A few permutations fit disastrously, and would squeeze the rest into one bar.
    null = np.maximum(test.null, min(test.observed, np.quantile(test.null, 0.01, method="lower")))
    x = number_axis(f"held-out R²{of}", null, test.observed)
    counts, edges = np.histogram(null, 70, (x.start, x.end))
    top = 1.15 * counts.max()
    marks: list[Boxes | Lines] = [
        Boxes(edges[:-1], edges[1:], 0, counts, GREY, "permuted labels"),
        Lines(test.observed, [0, top], ORANGE, "true labels", 2.5),
    ]
    caption = (
        f"The score of {test.model}, tuned again for each of {len(test.null):,} permutations {test.scheme}."
    )
    caption += " The first bar includes all lower scores." * bool((null > test.null).any())
    y = number_axis("permutations", 0, top, margin=0, whole=True)
    label = beside(x, test.observed, 0.93 * top, f"p = {p_text(test.p_value)}")
    return Chart("Could it be chance?", caption, x, y, marks, [label], height=200)


def _metrics(result: "Result") -> Table:
    metrics = result.metrics
    if result.model.classes is not None:
        named = {"accuracy": result.score} | metrics
        rows = [[name.replace("_", " ").capitalize(), f"{value:.3f}"] for name, value in named.items()]
        caption = "Balanced accuracy is the mean recall of the classes. Log loss scores the probabilities."
        return Table("Held-out scores", caption, ["Measure", "Value"], rows)
    columns = (np.ravel(metrics[name]) for name in ("r2", "rmse", "coverage_90"))
    rows = [
        [name, signed(r2, ".3f"), f"{error:.4g}", f"{coverage:.0%}"]
        for name, r2, error, coverage in zip(result.model.output_names, *columns, strict=True)
    ]
    caption = "RMSE is in the target's units. Coverage is the share of targets inside their 90% intervals."
    header = ["Target", "R²", "RMSE", "Coverage"]
    if len(rows) == 1:
        header, rows = (
            ["Measure", "Value"],
            [list(pair) for pair in zip(header[1:], rows[0][1:], strict=True)],
        )
    return Table("Held-out scores", caption, header, rows)
