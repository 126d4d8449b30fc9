"""CSV output that is safe to open in a spreadsheet."""

import csv
import itertools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def as_text(text: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


def write_table(path: str | Path, columns: Mapping[str, Any]) -> None:
    """Writes equally long 1-D columns as UTF-8 CSV. Numbers read back exactly; NaN and None are empty."""
    write_rows(path, list(columns), zip(*(np.asarray(one).tolist() for one in columns.values()), strict=True))


def write_rows(path: str | Path, header: Iterable[Any], rows: Iterable[Iterable[Any]]) -> None:
    with Path(path).open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        csv.writer(file).writerows(
            [as_text(cell) if isinstance(cell, str) else None if cell != cell else cell for cell in row]
            for row in itertools.chain([map(str, header)], rows)
        )
