"""Matrices that are computed a block at a time, so that preprocessing needs no copy of large data."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mws.compute.blocks import Columns, map_blocks, read_block

Index = slice | np.ndarray
KEPT_VALUES = 1 << 22  # a smaller result is computed once and held in memory


@dataclasses.dataclass(frozen=True)
class Lazy:
    """A matrix whose `read(columns)` returns a new array of those columns."""

    shape: tuple[int, ...]
    read: Callable[[Index], np.ndarray]
    makes_new_blocks = True

    def __getitem__(self, index: tuple[Any, Index]) -> np.ndarray:
        rows, columns = index
        return self.read(columns)[rows]


def transformed(x: Columns, function: Callable[[np.ndarray, Index], np.ndarray]) -> Lazy:
    """Returns `function(block, columns)` of each float64 block, which the function may overwrite."""
    return Lazy(x.shape, lambda columns: function(read_block(x, columns), columns))


def some_rows(x: Columns, rows: np.ndarray) -> Lazy:
    return Lazy((len(rows), x.shape[1]), lambda columns: x[:, columns][rows])


def some_columns(x: Columns, kept: np.ndarray | None) -> Columns:
    """Returns the columns with the indices `kept`, or all for None."""
    if kept is None:
        return x
    if isinstance(x, np.ndarray):
        return Lazy((len(x), len(kept)), lambda columns: np.take(x, kept[columns], axis=1))
    return Lazy((x.shape[0], len(kept)), lambda columns: x[:, kept[columns]])


def spread(values: np.ndarray, kept: np.ndarray | None, size: int) -> np.ndarray:
    """Undoes `some_columns`, with zeros in the other columns."""
    if kept is None:
        return values
    whole = np.zeros((len(values), size))
    whole[:, kept] = values
    return whole


def held_if_small(x: Columns) -> Columns:
    return x[:, :] if isinstance(x, Lazy) and x.shape[0] * x.shape[1] <= KEPT_VALUES else x


def per_column(function: Callable[[np.ndarray], np.ndarray], x: Columns, center: bool = False) -> np.ndarray:
    """Joins `function(block)`, whose last axis runs over the block's columns."""
    return np.concatenate(list(map_blocks(lambda columns: function(read_block(x, columns, center)), x)), -1)


def column_means(x: Columns) -> np.ndarray:
    return per_column(lambda block: block.mean(axis=0), x)


def row_means(function: Callable[[np.ndarray], np.ndarray], x: Columns) -> np.ndarray:
    """Returns each example's mean of `function(block)`, shape (examples, 1)."""
    sums = map_blocks(lambda columns: function(read_block(x, columns)).sum(axis=1, keepdims=True), x)
    return sum(sums, np.zeros((x.shape[0], 1))) / x.shape[1]


def squares(block: np.ndarray) -> np.ndarray:
    """Returns each column's sum of squares."""
    return np.einsum("ij,ij->j", block, block)


class Cells(NamedTuple):
    """Values for a few cells of a matrix."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray


def with_cells(x: Columns, cells: Cells | None) -> Columns:
    """Returns `x` with the cells replaced."""
    if cells is None:
        return x

    def replaced(block: np.ndarray, columns: Index) -> np.ndarray:
        wanted = np.arange(*columns.indices(x.shape[1])) if isinstance(columns, slice) else columns
        inside, order = np.isin(cells.columns, wanted), np.argsort(wanted)
        places = order[np.searchsorted(wanted, cells.columns[inside], sorter=order)]
        block[cells.rows[inside], places] = cells.values[inside]
        return block

    return held_if_small(transformed(x, replaced))


def scaled(x: Columns, scale: np.ndarray) -> Columns:
    """Returns x with each column times its `scale`."""
    return transformed(x, lambda block, columns: np.multiply(block, scale[columns], block))
