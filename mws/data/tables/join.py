"""Finds the columns that name the examples, and each example's row in a table of labels."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from mws.data.messages import counted, listing, quoted
from mws.data.options import ReadOptions
from mws.data.tables.columns import names_an_id
from mws.data.tables.ids import look_up
from mws.data.tables.labels import Column, positions
from mws.data.tables.names import key, words
from mws.data.tables.table import Table
from mws.errors import InputError

SEARCHED_COLUMNS = 60
# How surely a column names the examples. Two sure ones must match; a possible one counts if it mostly does.
_COUNTER, _POSSIBLE, _SURE = range(3)


class _Naming(NamedTuple):
    ids: list[str]
    certainty: int
    column: Column | None = None  # None for the examples' own files


def id_columns(table: Table, taken: Collection[int] = ()) -> list[int]:
    """Returns the columns that could name the examples, likeliest first."""
    order, ranks = range(len(table.names)), {}
    for column in sorted({*order[:SEARCHED_COLUMNS], *order[-5:]} - {*taken}):
        name, text = table.names[column], table.is_text[column]
        named = (table.has_ids and column == 0) or (bool(name or column == 0) and names_an_id(name))
        dotted = column == 0 and {"id", "sample", "specimen"} & {*words(name)}  # as in 1.1, 1.2, 2.1
        if text or (named and (dotted or table.is_whole(column))):
            distinct = len(set(table.text(column).tolist()) - {""})
            if distinct > len(table) / 2 or (named and distinct > 1):
                ranks[column] = (_is_row_index(table, column), distinct < len(table), not named, not text)
    return sorted(ranks, key=ranks.__getitem__)


def _is_row_index(table: Table, column: int) -> bool:
    """Whether a column is the counter that pandas or R writes, which says nothing about identity."""
    return key(table.names[column]) in ("", "unnamed: 0", "index") and table.counts_rows(column)


def namings(table: Table, options: ReadOptions, shared: Any = (), unique: bool = True) -> list[_Naming]:
    """Returns the ways to name a table's rows. `shared` columns have a namesake in the other table.

    With `unique`, IDs that mostly repeat cannot be sure ones: a table of labels has one row for each.
    """
    if options.id and (chosen := table.find(options.id)) is not None:
        return [_Naming(table.text(chosen).tolist(), _SURE, Column(table, chosen))]
    taken = positions(table, options.target)
    likely, found = id_columns(table, taken), []
    first = int(len(table.names) > 1 and _is_row_index(table, 0))
    for column in dict.fromkeys([*likely[:5], *shared, first] if table.names else []):
        ids = table.text(column).tolist()
        distinct = len(set(ids)) > len(table) / 2
        numbered = column not in taken and table.is_whole(column) and (distinct or column in shared)
        if column in likely or numbered:
            sure = (distinct or not unique) if column in likely else (distinct and column in shared)
            certainty = _COUNTER if _is_row_index(table, column) else _SURE if sure else _POSSIBLE
            found.append(_Naming(ids, certainty, Column(table, column)))
    return found


def join(
    tables: list[Table], paths: Any, count: int, labels: Table, options: ReadOptions, notes: list[str]
) -> tuple[np.ndarray, list[Column]]:
    """Returns the row in `labels` of each of `count` examples, and the columns of `tables` that found it."""
    shared = [_namesakes(table, labels, positions(labels, options.target)) for table in tables]
    for pairs in [] if options.id and labels.find(options.id) is not None else shared:
        if (rows := _join_by_several(pairs, notes)) is not None:
            return rows, [ours for ours, _ in pairs]
    ours = [] if paths is None else [_Naming(paths.tolist(), _SURE)]
    for table, pairs in zip(tables[::-1], shared[::-1], strict=True):
        ours = namings(table, options, [one.position for one, _ in pairs], unique=False) + ours
    ours = [one for one in ours if one.column and key(one.column.name) == key(options.id)] or ours
    theirs = namings(labels, options, [other.position for pairs in shared for _, other in pairs])
    sure = [[one for one in side if one.certainty == _SURE] for side in (ours, theirs)]
    trials = []
    for other in theirs:
        for one in ours:
            found = look_up(one.ids, other.ids, within=one.column is None or one.column.table.transposed)
            single, certainty = sum(len(rows) == 1 for rows in found), min(one.certainty, other.certainty)
            if (single == count and not all(sure), single >= 0.8 * count, any(found))[certainty]:
                alike = bool(one.column and other.column and key(one.column.name) == key(other.column.name))
                trials.append(((certainty > _COUNTER, single, alike), one, other, found))
    if trials:
        merit, one, other, found = max(trials, key=lambda trial: trial[0])
        named = merit[0]
        assert other.column is not None
        if not options.id:
            rivals = [(each.column, rows) for own, _, each, rows in trials if own == merit and named]
            _require_clear(other.column, found, rivals, one.ids)
        rows = _checked(one.ids, found, labels, other.ids, other.column.name, notes)
        links = [one.column] if one.column else []
    elif all(sure):
        raise InputError(
            f"No IDs match: the examples are {listing(sure[0][0].ids, 3)}, but {labels.source} has "
            f"{listing(sure[1][0].ids, 3)}. Spell them alike, name the right column with --id, or pass "
            "--transpose if the examples are a table's columns."
        )
    elif count != len(labels):
        raise InputError(
            f"There are {counted(count, 'example' if tables else 'image')} but {counted(len(labels), 'row')} "
            f"of labels in {labels.source}, and no IDs to join them by. Give one row for each, in order, or "
            "pass --transpose if a table's examples are its columns."
        )
    else:
        order = "" if paths is None or tables else f" The files are in the order {listing(paths, 3)}."
        notes.append(f"Matched the rows of {labels.source} to the examples by order.{order}")
        rows, links, named = np.arange(count), [], False
    for pair in () if named else (pair for pairs in shared for pair in pairs):
        _require_same_order(*pair, rows)
    return rows, links


def _require_clear(column: Column, found: list[list[int]], rivals: list[Any], ids: list[str]) -> None:
    """Asks where two columns join equally well, or where a few bare numbers match by coincidence."""
    labels, used = column.table, {row for rows in found for row in rows}
    for rival, rows in rivals:
        if rows != found and rival != column and all(found):
            raise InputError(
                f"Both {quoted(column.name)} and {quoted(rival.name)} of {labels.source} match the examples, "
                "and give them different rows. Name the right one with --id."
            )
    by_part = not labels.is_text[column.position] and not set(map(key, ids)) <= set(map(key, column.text))
    if by_part and all(found) and 2 * len(used) <= min(len(found), len(labels)):
        raise InputError(
            f"The numbers in {quoted(column.name)} occur in names such as {listing(ids, 2)}, but all "
            f"{len(found):,} examples would share {len(used):,} of the {len(labels):,} rows of "
            f"{labels.source}. Write the IDs as the names have them; or if that is right, pass --id "
            f"{column.name!r}."
        )


def _namesakes(table: Table, labels: Table, taken: Collection[int]) -> list[tuple[Column, Column]]:
    """Returns the pairs of columns that have one name in both tables, but for `taken` labels and counters."""
    theirs = {key(name): c for c, name in enumerate(labels.names[:SEARCHED_COLUMNS]) if c not in taken}
    return [
        (Column(table, column), Column(labels, theirs[name]))
        for column, name in enumerate(map(key, table.names[:SEARCHED_COLUMNS]))
        if table.headed and labels.headed and name and name in theirs and not _is_row_index(table, column)
    ]


def _join_by_several(pairs: list[tuple[Column, Column]], notes: list[str]) -> np.ndarray | None:
    """Returns each example's row where only several columns together name it, as subject and visit do."""
    if len(pairs) < 2 or any(len(set(theirs.text)) == len(theirs.table) for _, theirs in pairs):
        return None
    ids, cells = (
        [" / ".join(map(key, row)) for row in zip(*(column.text for column in side), strict=True)]
        for side in zip(*pairs, strict=True)
    )
    if len(set(cells)) < len(cells):
        return None
    name = " / ".join(theirs.name for _, theirs in pairs)
    return _checked(ids, look_up(ids, cells), pairs[0][1].table, cells, name, notes)


def _require_same_order(ours: Column, theirs: Column, rows: np.ndarray) -> None:
    """Rows cannot pair up by order where a column that both tables have says otherwise."""
    for row, (one, other) in enumerate(zip(ours.text, theirs.text[rows], strict=True)):
        if key(one) != key(other):
            raise InputError(
                f"The tables have no IDs, and are not in one order: {ours.table.cell(row, ours.position)}, "
                f"but {theirs.table.cell(rows[row], theirs.position)}. Give both a column of IDs."
            )


def _checked(
    ids: list[str], found: list[list[int]], labels: Table, cells: list[str], name: str, notes: list[str]
) -> np.ndarray:
    spare = np.delete(cells, [row for rows in found for row in rows])
    if lost := [example for example, rows in zip(ids, found, strict=True) if not rows]:
        unused = f" Its IDs {listing(spare)} match no example." if spare.size else ""
        raise InputError(
            f"There are {counted(len(ids), 'example')} and {counted(len(labels), 'row')} in "
            f"{labels.source}, which has no {quoted(name)} for {listing(lost)}.{unused} Correct the IDs, or "
            "add rows with an empty label to leave those examples out."
        )
    for example, rows in zip(ids, found, strict=True):
        if len(rows) > 1 and len({tuple(labels.row_text(row)) for row in rows}) > 1:
            raise InputError(
                f"{quoted(example)} has {len(rows)} different rows in {labels.source} "
                f"({', '.join(labels.places[rows[:4]])}). Keep one, name another column with --id, or "
                "write the IDs in full, as the examples' names have them."
            )
    notes.append(f"Joined {labels.source} by {quoted(name)}.")
    if spare.size:
        notes.append(f"No example has these IDs of {labels.source}: {listing(spare)}.")
    return np.array([rows[0] for rows in found])
