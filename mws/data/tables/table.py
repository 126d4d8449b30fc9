"""A table of named columns, whatever it was read from."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mws.data.frames import frame_columns, index_of, is_absent
from mws.data.messages import quoted
from mws.data.tables.cells import Notation, parse_cells
from mws.data.tables.names import key
from mws.errors import InputError


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Every cell is held as a number. Its text is fetched only for the few columns that need it."""

    source: str
    names: list[str]
    numbers: np.ndarray  # (rows, columns), NaN at gaps and words, minus infinity below detection
    words: np.ndarray  # (rows, columns) bool: neither a number nor a gap
    places: np.ndarray  # (rows,) where each row is, such as "line 7"
    text: Callable[[int], np.ndarray]  # a column's cells, stripped, shape (rows,)
    row_text: Callable[[int], list[str]]
    notation: Notation = dataclasses.field(default_factory=Notation)
    headed: bool = True  # false if the names were made up
    transposed: bool = False
    has_ids: bool = False  # the first column is known to name the rows
    originals: dict[int, np.ndarray] = dataclasses.field(default_factory=dict)  # columns that had a type

    def __len__(self) -> int:
        return len(self.numbers)

    @functools.cached_property
    def is_text(self) -> np.ndarray:
        """(columns,) whether words outnumber numbers."""
        wordy = np.flatnonzero(self.words.any(axis=0))
        is_text = np.zeros(len(self.names), bool)
        is_text[wordy] = self.words[:, wordy].sum(axis=0) > np.isfinite(self.numbers[:, wordy]).sum(axis=0)
        return is_text

    @functools.cached_property
    def is_padding(self) -> np.ndarray:
        """(columns,) whether a column has neither a name nor any cell."""
        empty = np.array([not name for name in self.names], bool)
        empty[empty] = (np.isnan(self.numbers[:, empty]) & ~self.words[:, empty]).all(axis=0)
        return empty

    @functools.cached_property
    def _keys(self) -> list[str]:
        return [key(name) for name in self.names]

    def find(self, name: str) -> int | None:
        """Returns the column with this name, or else with this name in another spelling."""
        names, wanted = (self.names, name) if name in self.names else (self._keys, key(name))
        if (count := names.count(wanted)) > 1:
            raise InputError(f"{self.source} has {count} columns called {quoted(name)}. Rename all but one.")
        return names.index(wanted) if count else None

    def title(self, column: int) -> str:
        return self.names[column] or f"column {column + 1}"

    def cell(self, row: int, column: int) -> str:
        """Says what a cell holds and where it is, for a message."""
        held = f"{quoted(self.title(column))} holds {quoted(self.text(column)[row])}"
        return f"{held} in {self.places[row]} of {self.source}"

    def not_a_number(self, row: int, column: int) -> str:
        whole, _, fraction = self.text(column)[row].replace(",", ".").lstrip("+-").partition(".")
        unclear = whole.isdigit() and fraction.isdigit()
        fault = "clearly one number: pass --decimal point or --decimal comma" if unclear else "a plain number"
        return f"{self.cell(row, column)}, which is not {fault}."

    def is_whole(self, column: int) -> bool:
        return not (self.numbers[:, column] % 1 > 0).any()

    def counts_rows(self, column: int) -> bool:
        values = self.numbers[:, column]
        return len(values) > 2 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())

    def take(self, rows: np.ndarray) -> "Table":
        if np.array_equal(rows, np.arange(len(self))):
            return self
        return dataclasses.replace(
            self,
            numbers=self.numbers[rows],
            words=self.words[rows],
            places=self.places[rows],
            text=lambda column: self.text(column)[rows],
            row_text=lambda row: self.row_text(rows[row]),
            originals={column: values[rows] for column, values in self.originals.items()},
        )

    def turned(self, name_column: int | None, examples: np.ndarray) -> "Table":
        """Returns the table with the columns `examples` as rows. The old header becomes its first column."""
        header = [self.names[column] for column in examples]
        names = made_up_names(len(self)) if name_column is None else self.text(name_column).tolist()
        numbers, words = self.numbers.T[examples], self.words.T[examples]
        if extra := int(self.headed):
            names = ["" if name_column is None else self.names[name_column], *names]
            first = parse_cells(header, self.notation)
            numbers, words = np.column_stack([first[0], numbers]), np.column_stack([first[1], words])

        def text(column: int) -> np.ndarray:
            return np.array(header) if column < extra else np.array(self.row_text(column - extra))[examples]

        def row_text(row: int) -> list[str]:
            return [header[row]] * extra + self.text(examples[row]).tolist()

        places = np.array([f"column {column + 1}" for column in examples])
        table = Table(self.source, names, numbers, words, places, text, row_text, self.notation)
        return dataclasses.replace(
            table, headed=name_column is not None, transposed=True, has_ids=self.headed
        )


def made_up_names(count: int) -> list[str]:
    return [f"column{number}" for number in range(1, count + 1)]


def table_from_columns(source: str, columns: Sequence[tuple[str, Any]], rows: int) -> Table:
    """Builds a table from (name, values) pairs, each of `rows` numbers or texts."""
    arrays = [np.asarray(values) for _, values in columns]
    numbers, words = np.empty((rows, len(arrays)), order="F"), np.zeros((rows, len(arrays)), bool, order="F")

    def text(column: int) -> np.ndarray:
        values = arrays[column].astype(str) if arrays[column].dtype.kind in "SM" else arrays[column]
        cells = np.array([str(value).strip() for value in values.tolist()], str)
        return np.where(is_absent(arrays[column]), "", cells)

    for column, values in enumerate(arrays):
        if values.dtype.kind in "biuf":
            numbers[:, column] = values
        else:
            numbers[:, column], words[:, column] = parse_cells(text(column).tolist(), Notation())

    def row_text(row: int) -> list[str]:
        return [str(values[row]).strip() for values in arrays]

    names = [name.strip() for name, _ in columns]
    places = np.array([f"row {row} (from 0)" for row in range(rows)], str)
    return Table(source, names, numbers, words, places, text, row_text, originals=dict(enumerate(arrays)))


def table_from_frame(frame: Any, source: str = "the data frame") -> Table:
    columns = frame_columns(frame)
    if (index := index_of(frame)) is not None and str(frame.index.name) not in dict(columns):
        columns.insert(0, (str(frame.index.name or ""), index))
    return table_from_columns(source, columns, len(frame))
