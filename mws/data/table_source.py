"""Examples whose inputs are columns of a table."""

import re
from typing import Any

import numpy as np

from mws.data import limits
from mws.data.arrays import table_layout
from mws.data.columns import check_numbers, choose_inputs, select_columns
from mws.data.layout import Layout
from mws.data.matching import columns_by_name, columns_by_position
from mws.data.matrix import narrowed, settle_gaps
from mws.data.messages import listing, quoted
from mws.data.options import ReadOptions
from mws.data.sources import Request, Source
from mws.data.table import Table
from mws.errors import InputError

_FEWEST_NAMED_INPUTS = 4


def table_source(
    table: Table, extra: Table | None, options: ReadOptions, model: Layout | None, notes: list[str]
) -> Source:
    def load(request: Request) -> tuple[Any, Layout, np.ndarray]:
        rows = table.take(request.rows)
        if model is not None and model.kind != "table":
            raise InputError(
                f"The model was fitted on images, but {table.source} names none. Pass --images COLUMN."
            )
        if model is not None and model.names is not None and table.headed:
            columns = columns_by_name(model, table.names, table.source)
        else:
            columns = _input_columns(rows, request, options, notes, whole=extra is not None)
        if model is not None and len(columns) != model.size:
            columns = columns[columns_by_position(model, len(columns), table.source)]
        check_numbers(rows, columns)
        layout = model or table_layout(
            len(columns), [table.names[c] for c in columns.tolist()], transposed=table.transposed
        )
        contiguous = (np.diff(columns) == 1).all()
        x = rows.numbers[:, columns[0] : columns[-1] + 1] if contiguous else rows.numbers[:, columns]

        def place(row: int) -> str:
            return f"{rows.places[row]} of {table.source} (example {quoted(request.ids[row])})"

        x, layout = settle_gaps(
            narrowed(x), layout, place, notes, impute=options.impute, fixed=model is not None
        )
        return x, layout, columns

    return Source(len(table), load, table, extra)


def _input_columns(
    table: Table, request: Request, options: ReadOptions, notes: list[str], *, whole: bool
) -> np.ndarray:
    # In a transposed table, --ignore may have named examples instead.
    ignored = select_columns(table, options.ignore, None if table.transposed else "--ignore")
    taken = [*request.taken, *ignored]
    if options.inputs:
        columns = np.setdiff1d(select_columns(table, options.inputs, "--inputs"), taken)
    elif whole:  # the format itself says that everything but the IDs is an input
        columns = np.setdiff1d(np.arange(1, len(table.names)), taken)
    else:
        columns = choose_inputs(table, taken, request.y, notes)
        names = [table.names[column] for column in columns[:_FEWEST_NAMED_INPUTS]]
        if 0 < len(names) < _FEWEST_NAMED_INPUTS and all(
            len(n) > 1 and not re.search(r"\d", n) for n in names
        ):
            raise InputError(
                f"{table.source} looks like a table of labels, with no block of inputs: its only other "
                f"numbers are {listing(names)}. Pass it as --labels beside the data, or pass --images; if "
                "these are the inputs, name them with --inputs."
            )
    if not columns.size:
        raise InputError(
            f"{table.source} has no columns of numbers to use as inputs, among {listing(table.names)}. If "
            "it holds labels, pass it as --labels beside the data, or pass --images; else name the inputs "
            "with --inputs."
        )
    limits.check_shape(len(table), len(columns))
    return columns
