"""The input matrix: its precision, its gaps, and views of one that stays on disk."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mws.data.dataset import Reading
from mws.data.layout import Layout
from mws.data.messages import counted, listing, quoted
from mws.errors import InputError

BLOCK_CELLS = 2**21
IN_MEMORY_BYTES = 2**28  # a larger matrix is never copied


class LazyMatrix:
    """Some rows and columns of a large array, read and converted only when indexed."""

    ndim = 2

    def __init__(self, source: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        self.source, self.rows, self.columns = source, rows, columns
        self.shape = (len(rows), len(columns))
        self.dtype = float_type(source.dtype)
        self.size = len(rows) * len(columns)
        self.nbytes = self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, key: Any) -> Any:
        """`x[rows]` stays lazy while it is large; `x[rows, columns]` is always an array."""
        if isinstance(key, tuple):
            rows, columns = self.rows[key[0]], self.columns[key[1]]
        else:
            rows, columns = self.rows[key], self.columns
            if rows.ndim == 1:
                return select(self.source, rows, columns)
        if columns.ndim == 1 and columns.size and (np.diff(columns) == 1).all():
            block = self.source[rows, columns[0] : columns[-1] + 1]  # a slice is several times faster
        else:
            block = self.source[rows[:, None] if rows.ndim and columns.ndim else rows, columns]
        return np.asarray(block, self.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:, :], dtype)


def float_type(dtype: Any) -> np.dtype:
    """Returns float32 if it holds every value of `dtype`, else float64."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def narrowed(x: np.ndarray) -> np.ndarray:
    """Returns float64 values as float32 if none of them changes."""
    with np.errstate(over="ignore"):
        exact = all(np.array_equal(part, part.astype(np.float32), equal_nan=True) for part in (x[:1], x))
    return x.astype(np.float32) if exact else x


def select(x: Any, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Any:
    """Returns the given rows and columns as floats, without copying a large matrix."""
    rows = np.arange(x.shape[0]) if rows is None else rows
    columns = np.arange(x.shape[1]) if columns is None else columns
    whole = all(
        np.array_equal(index, np.arange(n)) for index, n in zip((rows, columns), x.shape, strict=True)
    )
    if whole and x.dtype == float_type(x.dtype):
        return x
    if isinstance(x, LazyMatrix):
        x, rows, columns = x.source, x.rows[rows], x.columns[columns]
    lazy = LazyMatrix(x, rows, columns)
    return lazy if lazy.nbytes > IN_MEMORY_BYTES else np.asarray(lazy)


def column_blocks(x: Any, cells: int = BLOCK_CELLS) -> Iterator[tuple[slice, np.ndarray]]:
    width = max(1, cells // max(1, x.shape[0]))
    for start in range(0, x.shape[1], width):
        columns = slice(start, start + width)
        yield columns, np.asarray(x[:, columns])


def count_gaps(x: Any) -> np.ndarray:
    """Returns how many examples have no finite value for each input, shape (inputs,)."""
    gaps = np.zeros(x.shape[1], np.int32)
    for columns, block in column_blocks(x):
        finite = np.isfinite(block)
        if not finite.all():
            gaps[columns] = len(block) - finite.sum(axis=0)
    return gaps


def settle_gaps(x: Any, layout: Layout, place: Callable[[int], str], job: Reading) -> tuple[Any, Layout]:
    """Leaves out inputs that no training example has, and refuses other gaps. `place` describes a row."""
    gaps = count_gaps(x)
    if not gaps.any():
        return x, layout
    faulty = np.flatnonzero(gaps)
    for columns, block in column_blocks(select(x, columns=faulty)):
        if np.isinf(block).any():
            row, column = np.argwhere(np.isinf(block))[0]
            name = input_name(layout, faulty[columns][column])
            raise InputError(f"{name} is infinite in {place(row)}. Correct the value, or leave it empty.")
    absent = (gaps == x.shape[0]) & (job.model is None)
    if absent.all():
        raise InputError("Every input is missing (NaN) in every example. Check the file, and any mask.")
    gaps[absent] = 0
    if gaps.any():
        total = counted(gaps.sum(), "missing value")
        if not job.options.impute:
            column = int(np.argmax(gaps > 0))
            row = int(np.argmax(np.isnan(x[:, column])))
            raise InputError(
                f"{input_name(layout, column)} is missing (empty or NaN) in {place(row)}, which lacks "
                f"{counted(np.isnan(x[row]).sum(), 'input')} ({total} in all). Fill the gaps, leave that "
                "example out, or pass --impute to have them estimated."
            )
        job.notes.append(f"{total} in {counted(np.count_nonzero(gaps), 'input')} will be estimated.")
    if absent.any():
        which = "" if layout.names is None else f": {listing(layout.names[absent])}"
        job.notes.append(f"Left out {counted(absent.sum(), 'input')} missing in every example{which}.")
        x, layout = select(x, columns=np.flatnonzero(~absent)), layout.keeping(~absent)
    return x, layout


def input_name(layout: Layout, column: int) -> str:
    if layout.kind == "volume":
        return f"Voxel {tuple(layout.cells(column).tolist())}"
    title = layout.titles_of(column)
    if layout.names is not None or layout.kind == "matrix":
        return f"{'Edge' if layout.kind == 'matrix' else 'Input'} {quoted(title)}"
    return f"Vertex {title}" if layout.kind == "surface" else f"Column {title} (from 0)"
