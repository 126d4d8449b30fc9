"""CSV output that is safe to open in a spreadsheet."""

import contextlib
import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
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
    cells = [_cells(np.asarray(values)) for values in columns.values()]
    with csv_rows(path) as write:
        write(as_text(str(name)) for name in columns)
        for row in zip(*cells, strict=True):
            write(row)


@contextlib.contextmanager
def csv_rows(path: str | Path) -> Iterator[Callable[[Iterable[Any]], object]]:
    """Yields a function that writes one row. Its text must have been through `as_text`."""
    with Path(path).open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        yield csv.writer(file).writerow


def _cells(values: np.ndarray) -> list[Any]:
    return [
        as_text(value) if isinstance(value, str) else None if value != value else value
        for value in values.tolist()
    ]
