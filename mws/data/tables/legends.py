"""The names of an atlas's regions or of a matrix's nodes, from the kinds of table that people have."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mws.data.frames import frame_columns, is_frame
from mws.data.messages import counted, listing
from mws.data.tables.cells import Notation, to_number
from mws.data.tables.grids import find_separator, read_lines, split_lines
from mws.data.tables.names import key, words
from mws.data.tables.paths import is_path
from mws.errors import InputError

_HEADINGS = ("name", "names", "label", "labels", "region", "regions", "roi", "parcel", "node")  # best first
_BACKGROUNDS = ("background", "unknown", "none", "???", "clear label", "unclassified")


def read_legend(given: Any, numbers: np.ndarray, noun: str, notes: list[str]) -> dict[int, str]:
    """Returns the names that a file, a frame, a dict or a list gives to any of the ascending `numbers`."""
    source = str(given) if is_path(given) else "The list of names"
    keys, names = _columns(given, numbers, notes)
    if not names:
        raise InputError(f"{source} holds no names. Give a number and a name on each line, or a name alone.")
    background = key(names[0]) in _BACKGROUNDS
    if keys is None:
        if len(names) != len(numbers) and (background or len(names) == numbers[-1] + 1):
            names = names[1:]
        if len(names) != len(numbers) and not (numbers[0] > 0 and len(names) == numbers[-1]):
            raise InputError(
                f"{source} has {counted(len(names), 'name')} and no numbers, but there are "
                f"{counted(len(numbers), noun)}. Give one name for each, or put its number before each name."
            )
        keys = numbers.tolist() if len(names) == len(numbers) else list(range(1, len(names) + 1))
    elif not background and np.array_equal(np.sort(keys) + 1, numbers):
        notes.append(f"{source} counts from 0, so its first name was given to {noun} {numbers[0]}.")
        keys = [number + 1 for number in keys]
    legend = dict(zip(keys, names, strict=True))
    lacking = [number for number in numbers.tolist() if not legend.get(number)]
    if len(lacking) == len(numbers):
        raise InputError(
            f"{source} names the numbers {listing(keys, 4)}, but the {noun}s are {listing(lacking, 4)}. Give "
            "the table that belongs to them."
        )
    if lacking:
        notes.append(f"{source} has no name for {counted(len(lacking), noun)}: {listing(lacking)}.")
    return legend


def _columns(given: Any, numbers: np.ndarray, notes: list[str]) -> tuple[list[int] | None, list[str]]:
    """Returns the column that best matches the `numbers`, if there is one, and the column of names."""
    if isinstance(given, Mapping):
        rows = [["number", "name"], *([str(number), str(name)] for number, name in given.items())]
    elif is_frame(given):
        columns = ([name, *map(str, values)] for name, values in frame_columns(given))
        rows = list(map(list, zip(*columns, strict=True)))
    elif is_path(given):
        rows = _rows(Path(given).expanduser(), notes)
    else:
        return None, list(map(str, given))
    if len(rows) > 1 and len(rows[0]) == len(rows[1]) - 1:  # R writes no name over its row names
        rows[0].insert(0, "")
    table = [list(column) for column in itertools.zip_longest(*rows, fillvalue="")]
    headed = any(
        not _is_number(head) and (key(head) in _HEADINGS or (cells and all(map(_is_number, cells))))
        for head, *cells in table
    )
    heads, table = [words(cells[0]) * headed for cells in table], [cells[headed:] for cells in table]

    def merit(column: int) -> tuple[int, int, int]:
        ranks = [_HEADINGS.index(word) for word in heads[column] if word in _HEADINGS]
        return -min(ranks, default=len(_HEADINGS)), len(set(table[column])), len("".join(table[column]))

    worded = [column for column, cells in enumerate(table) if not all(map(_is_number, filter(None, cells)))]
    whole = (
        [int(float(cell)) for cell in cells]
        for cells in table
        if all(cell.removesuffix(".0").isdecimal() for cell in cells) and len(set(cells)) == len(cells)
    )
    keys = max(whole, key=lambda keys: np.isin(numbers, keys).sum(), default=None)
    return keys, table[max(worded, key=merit)] if worded else []


def _is_number(cell: str) -> bool:
    return any(map(str.isdigit, cell)) and to_number(cell, Notation()) is not None


def _rows(path: Path, notes: list[str]) -> list[list[str]]:
    lines = [line for line in read_lines(path, None, notes) if line.strip() and line.lstrip()[0] != "#"]

    def split(separator: str) -> list[list[str]]:
        grid = split_lines(str(path), list(lines), separator)
        return [[cell.strip() for cell in line.split("\t")] for line in grid.lines]

    if not lines:
        return []
    numbered = all(line.split()[0].isdecimal() for line in lines[1:] or lines)
    if not numbered or any("\t" in line.strip() for line in lines):
        rows = split(separator := find_separator(lines))
        # Names alone may all hold a comma, as in "Cingulate gyrus, anterior division".
        parted = separator != "," or any(_is_number(c) or key(c) in _HEADINGS for c in rows[0] + rows[-1])
        if separator != " " and parted and len({len(row) for row in rows[1:]}) == 1:
            return rows
        if not numbered:
            return split("\t")
    # A number, a name that may hold spaces, and perhaps a colour, as in FreeSurfer's tables.
    rows = split(" ")
    end = min(len(list(itertools.takewhile(_is_number, row[:1:-1]))) for row in rows[1:] or rows)
    end *= len({tuple(row[1 : len(row) - end]) for row in rows}) > len(rows) / 2  # not so in "7 Network 7"
    return [[row[0], " ".join(row[1 : len(row) - end]), *row[len(row) - end :]] for row in rows]
