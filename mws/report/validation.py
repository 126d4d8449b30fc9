"""What a validation leaves: its summary, its predictions and its page."""

import textwrap
from pathlib import Path
from typing import Any

import numpy as np

from mws.data.messages import counted
from mws.data.writing import write_table
from mws.outputs import PRIVATE
from mws.report.chart import Section
from mws.report.columns import scored_columns
from mws.report.folder import VALIDATION_ENTRIES, staging, write_summary
from mws.report.labels import format_findings, listed_targets
from mws.report.page import Page, Tile, score_tiles
from mws.report.score_charts import score_panels, summary_table
from mws.report.score_summary import format_scores, summarise_scores
from mws.study.validation import Checked
from mws.study.verdict import METRIC_NAMES

_SHOWN = ("examples", "score", "rmse", "bias", "coverage_90", "auc", "sensitivity", "specificity")


def summarise(checked: Checked) -> dict[str, Any]:
    model, confusion = checked.model, checked.confusion
    return {
        "examples": len(checked.units),
        "targets": list(model.target_names),
        "classes": None if model.classes is None else model.classes.tolist(),
        **summarise_scores(checked, checked.permutation),
        "confusion": None if confusion is None else confusion.tolist(),
        "accepted": checked.screening and float(checked.screening.accepted.mean()),
        "subsets": checked.subsets,
        "copies": checked.copies.tolist(),
        "findings": list(checked.findings),
        "has_skill": checked.has_skill,
        "verdict": checked.verdict,
        "notes": list(checked.data.notes),
    }


def format_validation(checked: Checked) -> str:
    """Returns lines for a terminal."""
    subsets = [
        f"{name.replace('_', ' ').capitalize()}: {counted(row['examples'], 'example')}, "
        f"{METRIC_NAMES[checked.metric]} {row['score']:z.3f}"
        for name, row in checked.subsets.items()
    ]
    scores = format_scores(checked, "New examples", [("mws", checked.score, *checked.interval)])
    verdict = (textwrap.fill(sentence, 100) for sentence in checked.verdict)
    return "\n".join([*format_findings(checked.findings), *scores, "; ".join(subsets), "", *verdict])


def page_of(checked: Checked) -> Page:
    summary, model = summarise(checked), checked.model
    tiles = score_tiles(checked, checked.permutation, "Validation")
    if checked.screening:
        tiles.append(Tile("Accepted", f"{summary['accepted']:.0%}", "of the examples, by screening"))
    if model.classes is None:
        coverage = np.mean(checked.metrics["coverage_90"])
        tiles.append(Tile("Inside the 90% intervals", f"{coverage:.0%}", "of the reference values"))
    rows = {
        name.replace("_", " ").capitalize(): {key: row[key] for key in _SHOWN if key in row}
        for name, row in summary["subsets"].items()
    }
    caption = "Accepted examples passed screening. Known groups have the name of a group in training."
    subsets = summary_table("By kind of example", caption, checked.metric, rows)._replace(wide=True)
    panels = score_panels(checked, model.output_names, checked.permutation, {}) | {"subsets": subsets}
    trained_on = counted(len(model.training.ids), "example") if model.training else "not kept in the model"
    return Page(
        title=f"Validating a model of {listed_targets(model.target_names)}",
        byline=f"{counted(summary['examples'], 'new example')} · {checked.task}",
        summary=summary,
        tiles=tiles,
        sections=[Section("How well it predicts", panels)],
        read=[
            ["Model", f"{model.settings.method.capitalize()}, on {counted(model.layout.size, 'input')}"],
            ["Training", trained_on],
            ["Scored", counted(summary["examples"], "example")],
        ],
        methods="validation_methods.html",
        context={"checked": checked},
    )


def write_validation(checked: Checked, folder: Path, overwrite: bool, inputs: tuple[str, ...] = ()) -> None:
    with staging(folder, overwrite, (*checked.data.files, *inputs), VALIDATION_ENTRIES) as new:
        page = page_of(checked)
        (new / "report.html").write_text(page.html(), "utf-8")
        columns = scored_columns(checked, checked.model, checked.data)
        if checked.known.any():
            columns["known_group"] = checked.known
        write_table(
            new / "predictions.csv", columns | (checked.screening._asdict() if checked.screening else {})
        )
        (new / "predictions.csv").chmod(PRIVATE)
        write_summary(new, page.summary)
