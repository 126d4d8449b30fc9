"""The report as one offline page."""

import base64
import functools
import io
import math
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2
import numpy as np

from mws.data.summary import format_summary
from mws.report.chart import Chart
from mws.report.labels import encodable, p_text, signed
from mws.report.sections import report_sections
from mws.study.evaluation import INTERVAL_LEVEL
from mws.study.folds import INNER_FOLDS
from mws.study.verdict import METRIC_NAMES

if TYPE_CHECKING:
    from mws.result import Result


def report_html(result: "Result") -> str:
    """Returns a whole page, which loads nothing and runs no script."""
    summary = result.summary()
    page = _template("report.html").render(
        result=result,
        summary=summary,
        metric=METRIC_NAMES[result.metric],
        sections=report_sections(result),
        read=[line.split(maxsplit=1) for line in format_summary(summary | {"notes": []}).split("\n")],
        inner_folds=INNER_FOLDS,
        interval_level=INTERVAL_LEVEL,
    )
    return encodable(page)


def notebook_html(result: "Result") -> str:
    """Returns the verdict, and the page in a frame, so that neither's styles reach the other."""
    return encodable(_template("notebook.html").render(verdict=result.verdict, page=report_html(result)))


def _template(name: str) -> jinja2.Template:
    return _environment().get_template(name)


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
