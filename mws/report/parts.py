"""Which inputs matter: the tables and figures of a signature, of parts and of a searchlight."""

from pathlib import Path
from typing import Any

import numpy as np

from mws.data.writing import write_table
from mws.report.axes import number_axis
from mws.report.chart import Axis, Chart, Dots, Lines, Panels, Section, Table
from mws.report.colours import BLUE, GREY, ORANGE, PALE
from mws.report.labels import clipped, p_text, signed
from mws.report.map_charts import MapCharts
from mws.report.score_charts import interval_chart
from mws.study.analysis import Analysis
from mws.study.equation import equation
from mws.study.permutation import SIGNIFICANCE
from mws.study.verdict import METRIC_NAMES

_MOST_SHOWN = 12


def write_tables(result: Analysis, folder: Path) -> None:
    """Writes equation.csv, signature.csv and parts.csv, where the run has them."""
    if found := equation(result.model, result.maps["sensitivity"].values):
        heading = "term" + "_" * ("term" in found.columns)
        write_table(
            folder / "equation.csv",
            {heading: found.terms, **dict(zip(found.columns, found.coefficients.T, strict=True))},
        )
    if result.model.kept_inputs is not None:
        write_table(folder / "signature.csv", signature_columns(result))
    if result.part_scores:
        write_table(folder / "parts.csv", part_columns(result))


def signature_columns(result: Analysis) -> dict[str, Any]:
    """With several outputs, `weight` is the first one's, and each has a column of its own."""
    model, kept = result.model, result.model.kept_inputs
    assert kept is not None and result.signatures is not None
    weights, share = result.maps["sensitivity"].values[:, kept], result.signatures.share_kept(kept)
    order = np.argsort(-share, kind="stable")
    each = dict(zip((f"weight_{name}" for name in model.output_names), weights, strict=True))
    columns = {"input": model.layout.titles[kept], "weight": weights[0], "kept_share": share}
    if model.layout.kind == "volume":
        columns |= dict(zip("xyz", model.layout.positions(kept).T, strict=True))
    return {name: values[order] for name, values in (columns | (each if len(each) > 1 else {})).items()}


def part_columns(result: Analysis) -> dict[str, Any]:
    found = result.part_scores
    assert found is not None
    parts, p_values = found.parts, found.corrected_p
    columns: dict[str, Any] = {
        "part": parts.numbers,
        "name": parts.names,
        "inputs": list(map(len, parts.columns)),
    }
    columns |= dict(zip(("score", "low", "high"), np.transpose(found.alone), strict=True))
    if result.auc:
        columns["auc"] = found.statistic
    columns["corrected_p"] = np.full(len(parts.names), np.nan) if p_values is None else p_values
    for name, estimates in {"behind_best": found.behind_best, "loss_without": found.loss_without}.items():
        columns |= dict(zip((name, f"{name}_low", f"{name}_high"), np.transpose(estimates), strict=True))
    return columns


def part_sections(result: Analysis, maps: MapCharts) -> list[Section]:
    return [
        Section("The signature", _signature(result)),
        Section("Each part by itself", _parts(result, maps)),
        Section("Searchlight", _searchlight(result, maps)),
    ]


def _signature(result: Analysis) -> Panels:
    if not (curve := result.scores_by_size):
        return {}
    places, (scores, low, high) = np.log(list(curve)), np.transpose(list(curve.values()))
    whole, chosen = result.baselines["ridge"], [list(curve).index(len(signature_columns(result)["input"]))]
    low = np.maximum(low, min(-0.5, scores.min()))
    x = Axis("inputs", places[0] - 0.25, places[-1] + 0.25, [(np.log(size), f"{size:,}") for size in curve])
    marks: list[Lines | Dots] = [
        Lines(places[:, None], np.column_stack([low, high]), PALE, "95% interval", 2),
        Lines([x.start, x.end], whole, GREY, f"all {result.data.layout.size:,} inputs", dashed=True),
        Lines(places, scores, BLUE, width=2),
        Dots(places[chosen], scores[chosen], ORANGE, "this model", size=11),
    ]
    caption = (
        "The inputs are chosen again inside each fold, and the full model is ridge regression on all of "
        "them. Picking the best size from this curve would make its score too high."
    )
    y = number_axis(f"held-out {METRIC_NAMES[result.metric]}", low, high, whole)
    columns = signature_columns(result)
    rows = [
        [clipped(name), signed(weight), f"{share:.0%}"]
        for name, weight, share in zip(
            columns["input"], columns["weight"], columns["kept_share"], strict=True
        )
    ]
    stability = (
        "An input that few folds kept has stand-ins that do about as well. signature.csv has them all."
    )
    return {
        "sizes": Chart("Score by the number of inputs", caption, x, y, marks),
        "signature": Table(
            "The kept inputs", stability, ["Input", "Weight", "Folds that kept it"], rows[: 2 * _MOST_SHOWN]
        ),
    }


def _parts(result: Analysis, maps: MapCharts) -> Panels:
    if not (found := result.part_scores):
        return {}
    metric, names, p_values = METRIC_NAMES[result.metric], found.parts.names, found.corrected_p
    best = np.argsort([-estimate.value for estimate in found.alone], kind="stable")[:_MOST_SHOWN]
    caption = (
        f"The best {len(best)} of {len(names):,} parts, by ridge regression on the study's folds, with 95% "
        "intervals."
    )
    estimates = [("all inputs", *found.whole), *((names[part], *found.alone[part]) for part in best)]
    panels: Panels = {
        "parts": interval_chart("Parts by themselves", caption, f"held-out {metric}", estimates)
    }

    def spelled(estimate: Any) -> str:
        return (
            f"{signed(estimate.value, '.2f')} ({signed(estimate.low, '.2f')} to "
            f"{signed(estimate.high, '.2f')})"
        )

    rows = [
        [
            *(
                clipped(names[part]),
                f"{len(found.parts.columns[part]):,}",
                signed(found.statistic[part], ".3f"),
            ),
            "–" if p_values is None else p_text(p_values[part]),
            *(spelled(found.behind_best[part]), spelled(found.loss_without[part])),
        ]
        for part in best
    ]
    header = [
        "Part",
        "Inputs",
        "AUC" if result.auc else "R²",
        "Corrected p",
        "Behind the best",
        "Loss without it",
    ]
    caption = (
        f"The last two are paired differences of {metric}, with 95% intervals. A part can predict well and "
        "cost nothing to lose, if others carry the same signal. The best was picked afterwards, so its "
        "lead is overstated."
    )
    panels["part_table"] = Table("The best parts", caption, header, rows, wide=True)
    if "parts" in result.maps:
        panels["part_map"] = maps.map_panel(
            "Each part's score", f"Held-out {metric}.", result.part_values(np.nan)
        )
    return panels


def _searchlight(result: Analysis, maps: MapCharts) -> Panels:
    if not (found := result.searchlight):
        return {}
    (chance, metric), values = (0.5, "AUC") if result.auc else (0, "R²"), found.statistic
    caption = (
        f"Held-out {metric} of ridge regression on the voxels within {result.settings.searchlight:g} mm of "
        f"each, where it is above chance ({signed(chance, '.2f')}). The best is "
        f"{signed(values.max(), '.2f')}."
    )
    panels: Panels = {
        "searchlight": maps.map_panel("Spheres", caption, np.where(values > chance, values, np.nan))
    }
    if found.corrected_p is not None:
        significant = found.corrected_p <= SIGNIFICANCE
        count = f"{significant.sum():,} spheres have p ≤ 0.05, corrected over all of them."
        if not significant.any():
            return {"searchlight": panels["searchlight"]._replace(caption=f"{caption} {count}")}
        shown = np.where(significant, values, np.nan)
        panels["searchlight_significant"] = maps.map_panel("Significant spheres", count, shown)
    return panels
