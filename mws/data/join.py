"""Finds each example's row in a table of labels."""

import collections
from collections.abc import Callable, Collection, Sequence
from pathlib import PureWindowsPath

import numpy as np

from mws.data.ids import ID_SHARE, first_column, id_columns, is_row_index
from mws.data.messages import counted, listing, quoted
from mws.data.names import bare, key
from mws.data.scans import IMAGE_SUFFIX
from mws.data.table import Table
from mws.errors import InputError


def _stem(name: str) -> str:
    return key(IMAGE_SUFFIX.sub("", PureWindowsPath(name).name)) if IMAGE_SUFFIX.search(name) else key(name)


def _look_up(ids: Sequence[str], cells: Sequence[str], in_paths: bool) -> list[list[int]]:
    """Returns, for each ID, the rows of `cells` that spell it most closely."""
    found: list[list[int]] = [[] for _ in ids]
    spellings: list[Callable[[str], str]] = [str, key, _stem, bare]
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
                parts = bare("/".join(PureWindowsPath(name).parts[-depth:])).split(".")
                runs = {bare(".".join(parts[a:b])) for b in range(len(parts) + 1) for a in range(b)}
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
    if chosen is None:
        alike = [c for name, _, _ in names if name and (c := labels.find(name)) is not None]
        unique += [c for c in alike if c not in (*unique, *taken) and not labels.is_text[c]]
        columns = [c for c in dict.fromkeys([*unique, *alike, 0, first_column(labels)]) if c not in taken]
    ours_real = any(not counter for _, _, counter in names)
    both_named = ours_real and any(not is_row_index(labels, column) for column in unique)
    trials: list[tuple[bool, int, bool, int, int, int, list[list[int]]]] = []
    for column in columns:
        for way, (name, ids, counter) in enumerate(names):
            weak = counter or is_row_index(labels, column)
            if weak and both_named:
                continue
            found = _look_up(ids.tolist(), labels.text(column).tolist(), files)
            single = sum(len(rows) == 1 for rows in found)
            sure = (column in unique or column == chosen) and not weak
            if single >= (count if weak else ID_SHARE * count) or (sure and any(found)):
                trials.append(
                    (
                        not weak,
                        single,
                        key(name) == key(labels.names[column]),
                        -way,
                        -len(trials),
                        column,
                        found,
                    )
                )
    if trials:
        *_, way, _, column, found = max(trials)
        return _checked(names[-way][1], found, labels, labels.text(column), labels.names[column], notes), -way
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


def join_by_several(
    table: Table, labels: Table, pairs: list[tuple[int, int]], notes: list[str]
) -> np.ndarray | None:
    """Returns each example's row where only several columns together name it, as subject and visit do."""
    if len(pairs) < 2 or any(len(set(labels.text(theirs))) == len(labels) for _, theirs in pairs):
        return None
    ids, cells = (
        np.array(
            [
                " / ".join(map(key, row))
                for row in zip(*(side.text(column).tolist() for column in columns), strict=True)
            ]
        )
        for side, columns in zip((table, labels), zip(*pairs, strict=True), strict=True)
    )
    if len(set(cells)) < len(labels):
        return None
    name = " / ".join(labels.names[theirs] for _, theirs in pairs)
    return _checked(ids, _look_up(ids.tolist(), cells.tolist(), False), labels, cells, name, notes)


def require_same_order(table: Table, labels: Table, pairs: list[tuple[int, int]]) -> None:
    """Rows cannot pair up by order where a column that both tables have says otherwise."""
    for ours, theirs in pairs:
        for row, cells in enumerate(zip(table.text(ours), labels.text(theirs), strict=True)):
            if key(cells[0]) != key(cells[1]):
                raise InputError(
                    f"No IDs join {table.source} to {labels.source}, and their rows are not in one order: "
                    f"{quoted(table.names[ours])} is {quoted(cells[0])} in {table.places[row]} of the first, "
                    f"but {quoted(cells[1])} in {labels.places[row]} of the second. Give both a column of "
                    "IDs, and name it with --id."
                )


def _checked(
    ids: np.ndarray, found: list[list[int]], labels: Table, cells: np.ndarray, name: str, notes: list[str]
) -> np.ndarray:
    name = quoted(name)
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
