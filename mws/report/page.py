"""The report as one offline page."""

import base64
import functools
import io
import math
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from mws.report.chart import Chart, Section
from mws.report.labels import encodable, listed_targets, p_text, signed
from mws.study.permutation import PermutationTest
from mws.study.predictions import Scored
from mws.study.verdict import METRIC_NAMES


class Tile(NamedTuple):
    """A headline figure."""

    label: str
    value: str
    remark: str


class Page(NamedTuple):
    """A run's or a validation's report."""

    title: str
    byline: str
    summary: dict[str, Any]  # with the `verdict`, `has_skill`, `findings`, `notes` and `versions`
    tiles: list[Tile]
    sections: list[Section]
    read: list[list[str]]  # what was read, as a label and a text
    methods: str  # the template of the methods paragraph
    context: dict[str, Any]  # what that needs beside the summary

    def html(self) -> str:
        """Returns a whole page, which loads nothing and runs no script."""
        return render("report.html", **self._asdict(), **self.context, metric_names=METRIC_NAMES)

    def in_notebook(self) -> str:
        """Returns the verdict, and the page in a frame, so that neither's styles reach the other."""
        return render("notebook.html", verdict=self.summary["verdict"], page=self.html())


def score_tiles(scored: Scored, test: PermutationTest | None, adjective: str) -> list[Tile]:
    """Returns tiles for any AUC, for the score, and last for the permutation test."""
    estimates = {"auc": scored.auc, scored.metric: (scored.score, *scored.interval)}
    tiles = [
        Tile(
            f"{adjective} {METRIC_NAMES[name]}",
            signed(estimate[0], ".3f"),
            f"95% interval {signed(estimate[1], '.2f')} to {signed(estimate[2], '.2f')}",
        )
        for name, estimate in estimates.items()
        if estimate
    ]
    if not test:
        return [*tiles, Tile("Permutation p", "–", "not tested")]
    tested = f"for {test.model}'s {METRIC_NAMES[test.statistic]} of {signed(test.observed, '.2f')}"
    return [*tiles, Tile("Permutation p", p_text(test.p_value), tested)]


def render(template: str, /, **context: Any) -> str:
    return encodable(_environment().get_template(template).render(**context))


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "kind": lambda value: type(value).__name__,
        "listed_targets": listed_targets,
        "p_text": p_text,
        "path": _path,
        "png": _png,
        "signed": signed,
        "thousands": "{:,}".format,
    }
    return environment


def _path(lines: np.ndarray, chart: Chart) -> str:
    """Returns SVG path data, in percent of the chart, for (lines, points, 2) values."""
    xs, ys = chart.x.percent(lines[..., 0]).tolist(), chart.y.percent(lines[..., 1]).tolist()
    return "".join(
        "M" + " ".join(f"{x:g},{y:g}" for x, y in zip(*line, strict=True) if math.isfinite(y))
        for line in zip(xs, ys, strict=True)
    )


def _png(picture: np.ndarray) -> str:
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(picture).save(file, "png", compress_level=3)
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
