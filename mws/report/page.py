"""The report as one offline page."""

import html
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mws.result import Result


def report_html(result: "Result") -> str:
    return f"<!doctype html><meta charset=utf-8>{notebook_html(result)}"


def notebook_html(result: "Result") -> str:
    return f"<pre>{html.escape(repr(result))}</pre>"
