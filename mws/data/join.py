"""Finds the column that names the examples, and each example's row in a table of labels."""

import collections
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import PureWindowsPath

import numpy as np

from mws.data.messages import counted, listing, quoted
from mws.data.names import key
from mws.data.scans import IMAGE_SUFFIX
from mws.data.table import Table
from mws.errors import InputError

_ID_NAME = re.compile(
    r"(sample|subject|patient|specimen|scan|example|participant|animal|mouse|file|geo|case|spectrum)?s?"
    r"[ .-]?(id|name|no\.?|nr\.?|number|code|accession|barcode|identifier)?s?|unnamed: 0|index"
)
_SEARCHED_COLUMNS = 60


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
        if not text and not (named and (np.nan_to_num(table.numbers[:, column]) % 1 == 0).all()):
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
            listed = column == 0 and len(values) == len(table) and {key(value) for value in values} <= known
            if listed or key(table.names[column]) in theirs:
                columns.append(column)
    return columns


def label_keys(labels: Table) -> set[str]:
    return {key(cell) for column in {0, *id_columns(labels)} for cell in labels.text(column).tolist()} - {""}


def _stem(name: str) -> str:
    return key(IMAGE_SUFFIX.sub("", PureWindowsPath(name).name)) if IMAGE_SUFFIX.search(name) else key(name)


def _bare(name: str) -> str:
    """R turns TCGA-01 into TCGA.01, and 1A into X1A."""
    return re.sub(r"^x(?=\d)", "", re.sub(r"[\W_]+", ".", key(name)))


def _look_up(ids: Sequence[str], cells: Sequence[str], in_paths: bool) -> list[list[int]]:
    """Returns, for each ID, the rows of `cells` that spell it most closely."""
    found: list[list[int]] = [[] for _ in ids]
    spellings: list[Callable[[str], str]] = [str, key, _stem, _bare]
    for spelling in spellings:
        rows = collections.defaultdict(list)
        for row, cell in enumerate(cells):
            if cell:
                rows[spelling(cell)].append(row)
        claimed = {row for hits in found for row in hits}  # "s1" has its own row, so "S1" is someone else
        found = [
            hits or [row for row in rows.get(spelling(name), ()) if row not in claimed]
            for hits, name in zip(found, ids, strict=True)
        ]
        if all(found):
            return found
    if in_paths:  # sub-01 names both sub-01_pet.nii and sub-01/pet.nii
        for index, name in enumerate(ids):
            for depth in (1, 2, 3):
                parts = _bare("/".join(PureWindowsPath(name).parts[-depth:])).split(".")
                runs = {_bare(".".join(parts[a:b])) for b in range(len(parts) + 1) for a in range(b)}
                found[index] = found[index] or [row for run in runs for row in rows.get(run, ())]
    return found


def join_rows(
    names: Sequence[tuple[str, np.ndarray, bool]],
    count: int,
    labels: Table,
    id_name: str | None,
    taken: Collection[int],
    notes: list[str],
    *,
    files: bool = False,
) -> tuple[np.ndarray, int | None]:
    """Returns each example's row in `labels`, and which of `names` found it; None means row order.

    `names` holds (column name, IDs, whether they merely count the rows) for each way to name the examples.
    """
    chosen = labels.find(id_name) if id_name else None
    columns = id_columns(labels, taken) if chosen is None else [chosen]
    unique = [column for column in columns if len(set(labels.text(column))) > len(labels) / 2]
    ours_real = any(not counter for _, _, counter in names)
    both_named = ours_real and any(not is_row_index(labels, column) for column in unique)
    namesakes = [labels.find(name) for name, _, _ in names if name]
    if chosen is None:
        unique += [
            c for c in namesakes if c is not None and c not in (*unique, *taken) and not labels.is_text[c]
        ]
        columns = [*unique, *(c for c in (*namesakes, 0) if c is not None and c not in (*unique, *taken))]
    trials: list[tuple[int, bool, int, int, int, list[list[int]]]] = []
    for column in columns:
        for way, (name, ids, counter) in enumerate(names):
            weak = counter or is_row_index(labels, column)
            if weak and both_named:
                continue
            found = _look_up(
                ids.tolist(), labels.text(column).tolist(), files and column in (*unique, chosen)
            )
            single = sum(len(rows) == 1 for rows in found)
            sure = (column in unique or column == chosen) and not weak
            if single == count or (sure and any(found)):
                trials.append(
                    (single, key(name) == key(labels.names[column]), -way, -len(trials), column, found)
                )
    if trials:
        _, _, way, _, column, found = max(trials)
        return _checked(names[-way][1], found, labels, column, notes), -way
    if both_named:
        raise InputError(
            f"No IDs match: the examples are {listing(names[0][1], 3)}, but {labels.source} has "
            f"{listing(labels.text(unique[0]), 3)}. Name the right column with --id, or "
            + (
                "list the files in a column."
                if files
                else "pass --transpose if the examples are the columns."
            )
        )
    if count != len(labels):
        raise InputError(
            f"There are {counted(count, 'image' if files else 'example')} but {counted(len(labels), 'row')} "
            f"of labels in {labels.source}, and no IDs to join them by. Give one row for each, in order, or "
            "pass --transpose if a table's examples are its columns."
        )
    order = f" The files are in the order {listing(names[0][1], 3)}." if files and names else ""
    notes.append(f"Matched the rows of {labels.source} to the examples by order.{order}")
    return np.arange(count), None


def _checked(
    ids: np.ndarray, found: list[list[int]], labels: Table, column: int, notes: list[str]
) -> np.ndarray:
    cells, name = labels.text(column), quoted(labels.names[column])
    spare = np.delete(cells, [row for rows in found for row in rows])
    if lost := [ids[index] for index, rows in enumerate(found) if not rows]:
        unused = f" Its IDs {listing(spare)} match no example." if spare.size else ""
        raise InputError(
            f"There are {counted(len(ids), 'example')} and {counted(len(labels), 'row')} in "
            f"{labels.source}, which has no {name} for {listing(lost)}.{unused} Correct the IDs, or add "
            "rows with an empty label to leave those examples out."
        )
    for example, rows in zip(ids, found, strict=True):
        if len(rows) > 1 and len({tuple(labels.row_text(row)) for row in rows}) > 1:
            raise InputError(
                f"{quoted(example)} has {len(rows)} different rows in {labels.source} "
                f"({', '.join(labels.places[rows[:4]])}). Keep one, or name another column with --id."
            )
    notes.append(f"Joined {labels.source} by {name}.")
    if spare.size:
        notes.append(f"No example has these IDs of {labels.source}: {listing(spare)}.")
    return np.array([rows[0] for rows in found])
