"""Examples that can be named and chosen before they are loaded, and those whose inputs are in a table."""

import dataclasses
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from mws.data import limits
from mws.data.dataset import Reading
from mws.data.layout import Layout, table_layout
from mws.data.matrix import narrowed, settle_gaps
from mws.data.messages import counted, listing, quoted
from mws.data.tables.cells import detection_limit
from mws.data.tables.columns import choose_inputs, named_inputs
from mws.data.tables.matching import find_inputs
from mws.data.tables.table import Table
from mws.errors import InputError

_FEWEST_NAMED_INPUTS = 4


class Request(NamedTuple):
    """What the labels have settled, by the time the inputs are loaded."""

    rows: np.ndarray
    ids: np.ndarray  # of those rows
    taken: Collection[int]  # the columns of the source's table that have another role


@dataclasses.dataclass(frozen=True)
class Source:
    count: int
    load: Callable[[Request], tuple[Any, Layout, Collection[int]]]  # x, its layout, the table's columns used
    table: Table | None = None  # columns beside the inputs, one row for each example
    extra: Table | None = None  # labels from the same file, in the same order
    names: np.ndarray | None = None  # IDs to use when no column has them
    paths: np.ndarray | None = None  # the file of each example
    defaults: dict[str, Any] = dataclasses.field(default_factory=dict)  # options that the format implies
    files: list[str] = dataclasses.field(default_factory=list)  # the examples' files, complete once loaded
    guessed: bool = False  # the inputs are columns of `table` that the user did not name


def table_source(table: Table, extra: Table | None, job: Reading) -> Source:
    model = job.model

    def load(request: Request) -> tuple[Any, Layout, np.ndarray]:
        rows = table.take(request.rows)
        if model is not None and model.kind != "table":
            kind = "matrices" if model.kind == "matrix" else "images"
            raise InputError(f"The model takes {kind}, but {table.source} names none. Pass --{kind} COLUMN.")
        if model is not None and model.names is not None and table.headed:
            lookup = find_inputs(table.names, table.source, job)
            x, layout = lookup.inputs(_numbers(rows, columns := lookup.columns, job), columns), model
        else:
            columns = _input_columns(table, request.taken, job, whole=extra is not None)
            limits.check_shape(len(rows), len(columns))
            columns = columns[find_inputs(len(columns), table.source, job).lower] if model else columns
            x, names = _numbers(rows, columns, job), [table.names[column] for column in columns.tolist()]
            layout = model or table_layout(len(columns), names, transposed=table.transposed)

        def place(row: int) -> str:
            return f"{rows.places[row]} of {table.source} (example {quoted(request.ids[row])})"

        return *settle_gaps(narrowed(x), layout, place, job), columns

    return Source(len(table), load, table, extra, guessed=not job.options.inputs)


def _input_columns(table: Table, taken: Collection[int], job: Reading, *, whole: bool) -> np.ndarray:
    options, _, notes = job
    # In a transposed table, --ignore may have named examples instead.
    columns = named_inputs(table.names, options, table.source, strict=not table.transposed)
    columns = np.setdiff1d(columns, [*taken], assume_unique=True)
    if options.inputs or whole:  # a range may pass over text
        columns = columns[~(table.is_text & np.isnan(table.numbers).all(axis=0) | table.is_padding)[columns]]
    else:
        columns = choose_inputs(table, columns, notes)
        names = [table.names[column] for column in columns[:_FEWEST_NAMED_INPUTS]]
        worded = all(len(name) > 1 and not any(map(str.isdigit, name)) for name in names)
        if 0 < len(names) < _FEWEST_NAMED_INPUTS and worded:
            raise InputError(
                f"{table.source} looks like a table of labels, with no block of inputs: its only other "
                f"numbers are {listing(names)}. Pass it as --labels beside the data, or name its column of "
                "files with --images, --spectra or --matrices; if these are the inputs, name them with "
                "--inputs."
            )
    if not columns.size:
        raise InputError(
            f"{table.source} has no columns of numbers to use as inputs, among {listing(table.names)}. If it "
            "holds labels, pass it as --labels beside the data, or name its column of files with --images, "
            "--spectra or --matrices. If its columns were split wrongly, pass --separator."
        )
    return columns


def _numbers(table: Table, columns: np.ndarray, job: Reading) -> np.ndarray:
    """Returns the columns' values. Words are refused, and so are marks for below detection unless imputed."""
    place = slice(columns[0], columns[-1] + 1) if (np.diff(columns) == 1).all() else columns
    x, wordy = table.numbers[:, place], table.words[:, place]
    if wordy.any():
        column, row = np.argwhere(wordy.T)[0]
        raise InputError(f"{table.not_a_number(row, columns[column])} Correct it, or --ignore that input.")
    if np.fmin.reduce(x, axis=None) != -np.inf:
        return x
    x, marked = x.copy(), np.isneginf(x)
    detected = np.where(marked, np.nan, x)
    lowest = np.fmin.reduce(detected)
    lowest[np.isnan(lowest)] = np.fmin.reduce(lowest)
    for row in np.flatnonzero(marked.any(axis=1)).tolist():
        texts = table.row_text(row)
        for index in np.flatnonzero(marked[row]).tolist():
            if (limit := detection_limit(texts[columns[index]], table.notation)) is None:
                continue  # a true infinity, which is refused with the gaps
            # Neither value depends on other examples, so held-out ones cannot reach a model through it.
            x[row, index] = limit - abs(limit) / 2 if abs(limit) > 0 else 0
            if not job.options.impute or (not abs(limit) > 0 and lowest[index] < 0):
                remedy = "Pass --impute to put half the stated limit there, or zero where none is stated"
                if job.options.impute:
                    remedy = "Zero is not below that input's values, so write the limit, as in '<-2'"
                cell = table.cell(row, columns[index])
                raise InputError(f"{cell}, a mark for below detection. {remedy}; or --ignore that input.")
    names = listing([table.names[column] for column in columns[marked.any(axis=0)]])
    cells = counted(marked.sum(), "cell")
    job.notes.append(f"Put half the stated limit, or else zero, in {cells} below detection, of {names}.")
    return x
