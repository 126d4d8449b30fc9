"""Opens each kind of input as a `Source`: examples that can be named and chosen before they are loaded."""

import dataclasses
import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mws.data import geo
from mws.data.frames import is_frame
from mws.data.grids import WORKBOOKS, read_lines, read_sheets, split_lines
from mws.data.header import table_from_grid
from mws.data.layout import Layout
from mws.data.messages import listing, quoted
from mws.data.names import key
from mws.data.options import ReadOptions
from mws.data.table import Table, table_from_columns, table_from_frame
from mws.data.variables import ARRAY_FILES, read_variables
from mws.errors import InputError

_OTHER_FORMATS = (
    ".zip",
    ".parquet",
    ".feather",
    ".h5",
    ".h5ad",
    ".rds",
    ".rdata",
    ".rda",
    ".pkl",
    ".json",
    ".spc",
    ".dcm",
)


class Request(NamedTuple):
    """What the labels have settled, by the time the inputs are loaded."""

    rows: np.ndarray
    ids: np.ndarray  # of those rows
    taken: Collection[int]  # the columns of the source's table that have another role
    y: np.ndarray | None


@dataclasses.dataclass(frozen=True)
class Source:
    count: int
    load: Callable[[Request], tuple[Any, Layout, Collection[int]]]  # x, its layout, the table's columns used
    table: Table | None = None  # columns beside the inputs, one row for each example
    extra: Table | None = None  # labels from the same file, in the same order
    names: np.ndarray | None = None  # IDs to use when no column has them
    paths: np.ndarray | None = None  # one image file for each example
    defaults: dict[str, Any] = dataclasses.field(default_factory=dict)  # options that the format implies
    files: list[str] = dataclasses.field(default_factory=list)  # the image files, complete once loaded


def open_table(given: Any, options: ReadOptions, notes: list[str]) -> tuple[Table | None, Table | None]:
    """Returns a file's table as it is laid out and, for a GEO series matrix, its samples' labels."""
    if is_frame(given):
        return table_from_frame(given), None
    if not isinstance(given, str | os.PathLike):
        raise InputError(
            f"Expected a path or a data frame, not {type(given).__name__}. Pass arrays to mws.fit."
        )
    path = Path(given).expanduser()
    asked = [*options.target, *options.confounds, options.groups, options.id, options.images]
    wanted = [part for name in asked if isinstance(name, str) for part in {name, *name.split(",")}]
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(
            f"{path}: {suffix} files are not read. Export the data as CSV, .xlsx, .npz or NIfTI."
        )
    if suffix in ARRAY_FILES:
        variables = read_variables(path, options.target[0] if options.target else "y")
        count = max((len(values) for values in map(np.squeeze, variables.values()) if values.ndim), default=0)
        return table_from_columns(str(path), label_columns(variables, count), count), None
    if suffix in WORKBOOKS:
        return _open_sheet(path, options, wanted, notes), None
    lines = read_lines(path, options.encoding)
    if geo.is_series_matrix(lines):
        return geo.read_series_matrix(str(path), lines)
    grid = split_lines(str(path), lines, "\t" if _is_one_column(lines, wanted) else None)
    return table_from_grid(grid, wanted, options.decimal, notes), None


def _is_one_column(lines: list[str], wanted: list[str]) -> bool:
    """Under a header that is one wanted name, spaces and commas belong to the cells."""
    first, *rest = [line[:300] for line in lines[:20] if line] or [""]
    name = key(first.strip('"'))
    return name in map(key, wanted) and not any(
        name in map(key, re.split(r'[,;\t|"]', line)) or re.match(r'"[^"]*"[,; ]\S', line)  # R's row names
        for line in rest
    )


def label_columns(variables: dict[str, np.ndarray], count: int) -> list[tuple[str, np.ndarray]]:
    """Returns the variables that have one value for each of `count` examples; Y[1], Y[2] for a matrix."""
    columns = []
    for name, values in variables.items():
        if values.dtype.names and values.shape == (count,):
            columns += [(field, values[field]) for field in values.dtype.names]
        elif values.size == count and count in values.shape:
            columns.append((name, np.array(values).ravel()))
        elif values.ndim == 2 and len(values) == count and values.shape[1] <= 100:
            columns += [(f"{name}[{number}]", np.array(column)) for number, column in enumerate(values.T, 1)]
    return columns


def _open_sheet(path: Path, options: ReadOptions, wanted: list[str], notes: list[str]) -> Table:
    """Of several sheets, takes the one that holds a table. A cover sheet or a few notes do not count."""
    sheets = read_sheets(path, options)
    sizes = [
        sum(len(line.split("\t")) - line.split("\t").count("") for line in grid.lines) for _, grid in sheets
    ]
    digits = [sum(any(map(str.isdigit, line)) for line in grid.lines) for _, grid in sheets]
    tables = [
        sheet
        for sheet, size, rows in zip(sheets, sizes, digits, strict=True)
        if size == max(sizes) or (size > max(sizes) / 5 and rows > 2)
    ]
    if len(tables) > 1:
        raise InputError(
            f"{path} has tables in {listing([name for name, _ in tables])}. Choose one with --sheet."
        )
    name, grid = tables[0]
    if len(sheets) > 1:
        others = [other for other, _ in sheets if other != name]
        notes.append(
            f"Read sheet {quoted(name)} of {path}, and not {listing(others)}; --sheet chooses another."
        )
    return table_from_grid(grid, wanted, options.decimal, notes)
