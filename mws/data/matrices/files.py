"""The square matrices in one file or array, and the names of their nodes where it has them."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mws.data.arrays.variables import ARRAY_FILES, read_variables, vectors_of
from mws.data.dataset import Reading
from mws.data.frames import is_frame
from mws.data.messages import counted, decoding, quoted
from mws.data.options import ReadOptions
from mws.data.tables.cells import find_notation, parse_lines
from mws.data.tables.grids import Grid, find_separator, read_lines, split_lines
from mws.data.tables.lines import cell_count, first_cells
from mws.data.tables.listed import listed_path
from mws.data.tables.names import match
from mws.data.tables.paths import is_path
from mws.data.tables.table import Table
from mws.errors import InputError

_WORKBOOKS = (".xlsx", ".xls", ".ods")


class Stack(NamedTuple):
    source: str
    matrices: np.ndarray  # (examples, nodes, nodes)
    headers: list[str] | None = None
    table: Table | None = None  # the file's vectors that have a value for each matrix


def read_stack(given: Any, default_name: str, options: ReadOptions, notes: list[str]) -> Stack:
    """`given` is a path, a frame, or an array of one matrix or of several."""
    if not is_path(given):
        with decoding(default_name, "a matrix", "Give square arrays of numbers."):
            values = np.asarray(given)
            matrices = _stacked(default_name, values if values.dtype.kind in "biuf" else values.astype(float))
        if not (is_frame(given) and all(isinstance(name, str) for name in given.columns)):
            return Stack(default_name, matrices)
        return _named(
            default_name, matrices, list(given.columns), list(map(str, getattr(given, "index", ())))
        )
    path = Path(given).expanduser()
    if path.suffix.lower() in ARRAY_FILES:
        return _variable(path, options)
    if path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path} is a workbook, and matrices are not read from those. Save it as CSV.")
    return _parcels(path) if path.name.lower().endswith(".pconn.nii") else _text(path, options, notes)


def holds_matrices(path: Any, job: Reading) -> bool:
    """Whether a file is meant as matrices. A table that lists them has a file's name in its last row."""
    if (suffix := Path(path).suffix.lower()) in (*ARRAY_FILES, ".nii", *_WORKBOOKS):
        return suffix in (*ARRAY_FILES, ".nii")
    lines = read_lines(Path(path), job.options.encoding, [])
    cells = split_lines(str(path), lines, find_separator(lines, job.options.separator)).lines[-1].split("\t")
    return not any(len(cell) < 255 and listed_path(cell, Path(path).parent).is_file() for cell in cells)


def _is_square(shape: tuple[int, ...]) -> bool:
    return len(shape) in (2, 3) and shape[1] > 1 and shape[1] in (shape[0], shape[-1] * (len(shape) == 3))


def _stacked(source: str, values: np.ndarray) -> np.ndarray:
    """NumPy's users stack matrices along the first axis, and MATLAB's along the last."""
    if not _is_square(values.shape):
        raise InputError(
            f"{source} has shape '{values.shape}', but a matrix must be square, with a row and a column for "
            "each node. Give such matrices, not time series or lists of edges."
        )
    if values.ndim == 2:
        return values[None]
    last = values.shape[1] != values.shape[2]
    if len(set(values.shape)) == 1:
        first, last = (np.allclose(one, one.T, equal_nan=True) for one in (values[0], values[..., 0]))
        if first == last:
            raise InputError(
                f"{source} has as many examples as nodes, and nothing shows which axis holds the examples. "
                "Give each matrix by itself."
            )
        last = last and not first
    return np.moveaxis(values, -1, 0) if last else values


def _variable(path: Path, options: ReadOptions) -> Stack:
    variables = read_variables(path, "x")
    square = [name for name, one in variables.items() if one.dtype.kind in "biuf" and _is_square(one.shape)]
    chosen = [name for name in square if name in options.inputs or not options.inputs]
    if len(chosen) != 1:
        held = ", ".join(f"{quoted(name)} {values.shape}" for name, values in list(variables.items())[:12])
        remedy = "Name one with --inputs." if square else "Save a matrix, or a stack of them."
        raise InputError(f"{path} must hold one square matrix or stack, but has {held or 'none'}. {remedy}")
    matrices = _stacked(str(path), variables[chosen[0]])
    count, nodes, _ = matrices.shape
    texts = [one for one in variables.values() if one.dtype.kind == "U" and one.size == nodes != count]
    headers = np.char.strip(texts[0].ravel()).tolist() if len(texts) == 1 else None
    table = vectors_of(path, variables, count) if 1 < count != nodes else None
    return Stack(str(path), matrices, headers, table if table and table.names else None)


def _parcels(path: Path) -> Stack:
    import nibabel

    with decoding(path, "a CIFTI matrix"):
        image: Any = nibabel.load(path)
        return Stack(
            str(path), _stacked(str(path), image.get_fdata()), image.header.get_axis(0).name.tolist()
        )


def _text(path: Path, options: ReadOptions, notes: list[str]) -> Stack:
    grid = _square_grid(path, options, notes)
    rows, width = grid.lines, cell_count(grid.lines[0])
    values, words = parse_lines(rows, width, find_notation(str(path), rows, grid.separator, options.decimal))
    across, down = rows[0].split("\t"), [first_cells(row, 1)[0] for row in rows]
    top = len(rows) == width + 1 and _could_name(values[0], words[0])
    left = width == len(rows) + 1 and _could_name(values[:, 0], words[:, 0])
    if len(rows) == width > 2:  # with names on both sides, or on neither
        numbered = across[1:] == down[1:] and _could_name(values[0, 1:], words[0, 1:])
        steps = np.diff(values[0, 1:])
        counts = (width > 4 and (steps == 1).all()) or (width > 8 and (steps > 0).all())
        blank_corner = not np.isfinite(values[0, 0]) and np.isfinite(values.diagonal()[1:]).any()
        top = left = bool(words[0, 1:].mean() > 0.5 or (numbered and (counts or blank_corner)))
    matrices = _stacked(str(path), values[top:, left:])
    for row, column in np.argwhere(words[top:, left:]) + np.array([top, left], int):
        cell = quoted(rows[row].split("\t")[column])
        raise InputError(f"Line {grid.numbers[row]} of {path} holds {cell}. Write a plain number there.")
    names, others = ([name.strip() for name in side] for side in (across[left:] * top, down[top:] * left))
    return _named(str(path), matrices, names, others)


def _named(source: str, matrices: np.ndarray, across: list[str], down: list[str]) -> Stack:
    """Puts the rows in the order of the columns, where both have the same names."""
    if across != down and sorted(across) == sorted(down):
        matrices = matrices[:, match(across, down)]
    return Stack(source, matrices, across or down or None)


def _could_name(values: np.ndarray, words: np.ndarray) -> bool:
    """Whether a row or a column is words, or whole numbers that all differ."""
    return bool(words.any() or ((values % 1 == 0).all() and len(set(values)) == len(values)))


def _square_grid(path: Path, options: ReadOptions, notes: list[str]) -> Grid:
    """Returns a file's rows, all of one width."""
    lines = ["" if line.startswith("#") else line for line in read_lines(path, options.encoding, notes)]
    grid = split_lines(str(path), lines, find_separator(lines, options.separator))
    rows = grid.lines or [""]
    if all(row.endswith("\t") for row in rows):
        rows = [row[:-1] for row in rows]
    width = cell_count(rows[-1])
    if cell_count(rows[0]) == width - 1 == len(rows) - 1:  # R writes nothing over its row names
        rows[0] = "\t" + rows[0]
    for number, row in zip(grid.numbers, rows, strict=False):
        if cell_count(row) != width:
            raise InputError(
                f"Line {number} of {path} has {counted(cell_count(row), 'cell')}, but its last line has "
                f"{width:,}. Give a whole square matrix."
            )
    return grid._replace(lines=rows)
