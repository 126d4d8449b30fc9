"""Finds the columns that could name the examples."""

import re
from collections.abc import Collection

import numpy as np

from mws.data.names import bare, key
from mws.data.table import Table

_ID_NAME = re.compile(
    r"(.*[ .-])?(r|e|pt|p|s|u)?id"
    r"|(sample|sub|subj|subject|patient|specimen|scan|example|participant|animal|mouse|file|geo|case"
    r"|spectrum)?s?[ .-]?(id|name|no\.?|nr\.?|number|code|accession|barcode|identifier)?s?|unnamed: 0|index"
)
_DOTTED = ("id", "sample", "sample id", "specimen")  # as a first column, these may run 1.1, 1.2, 2.1
_SEARCHED_COLUMNS = 60
ID_SHARE = 0.8  # a column that finds this share of the examples is their ID, and the rest are mistakes


def id_columns(table: Table, taken: Collection[int] = ()) -> list[int]:
    """Returns the columns that could name the examples, likeliest first."""
    width = len(table.names)
    ranks = {}
    for column in sorted(
        {*range(min(width, _SEARCHED_COLUMNS)), *range(max(0, width - 5), width)} - {*taken}
    ):
        name = key(table.names[column])
        named = (bool(name) or column == 0) and bool(
            _ID_NAME.fullmatch(name) or (table.has_ids and column == 0)
        )
        text = table.is_text[column]
        whole = (np.nan_to_num(table.numbers[:, column]) % 1 == 0).all()
        if not text and not (named and (whole or (column == 0 and name in _DOTTED))):
            continue
        distinct = len(set(table.text(column).tolist()) - {""})
        if distinct > len(table) / 2 or (named and distinct > 1):
            ranks[column] = (is_row_index(table, column), distinct < len(table), not named, not text)
    return sorted(ranks, key=ranks.__getitem__)


def is_row_index(table: Table, column: int) -> bool:
    """Whether a column is the counter that pandas or R writes, which says nothing about identity."""
    return key(table.names[column]) in ("", "unnamed: 0", "index") and table.counts_rows(column)


def shared_columns(table: Table, labels: Table, taken: Collection[int]) -> list[int]:
    """Returns columns that can join the table to its labels though they do not look like IDs.

    They hold whole numbers, and either have a namesake among the labels or stand first and never repeat.
    """
    theirs = {key(name) for name in labels.names[:_SEARCHED_COLUMNS] if labels.headed}
    known = label_keys(labels)
    columns = []
    for column in sorted(set(range(min(len(table.names), _SEARCHED_COLUMNS))) - set(taken)):
        if (table.numbers[:, column] % 1 == 0).all() and len(values := set(table.text(column))) > len(
            table
        ) / 2:
            share = len({bare(value) for value in values} & known) / len(table)
            listed = column == first_column(table) and share >= ID_SHARE
            if listed or key(table.names[column]) in theirs:
                columns.append(column)
    return columns


def label_keys(labels: Table) -> set[str]:
    """Returns every possible ID of the labels, both as its `key` and `bare`."""
    columns = {0, first_column(labels), *id_columns(labels)}
    cells = {cell for column in columns for cell in labels.text(column).tolist()}
    return {*map(key, cells), *map(bare, cells)} - {""}


def first_column(table: Table) -> int:
    """Returns the first column after any row counter."""
    return int(len(table.names) > 1 and is_row_index(table, 0))


def namesakes(table: Table, labels: Table, taken: Collection[int]) -> list[tuple[int, int]]:
    """Returns the pairs of columns that have one name in both tables, but for `taken` labels and counters."""
    if not (table.headed and labels.headed):
        return []
    theirs = {key(name): column for column, name in enumerate(labels.names[:_SEARCHED_COLUMNS]) if name}
    names = map(key, table.names[:_SEARCHED_COLUMNS])
    pairs = [(column, theirs[name]) for column, name in enumerate(names) if name in theirs]
    return [(ours, other) for ours, other in pairs if other not in taken and not is_row_index(table, ours)]
