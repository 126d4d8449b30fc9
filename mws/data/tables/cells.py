"""Turns the text of cells into numbers. A line here is one row's cells joined by tabs."""

import contextlib
import itertools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mws.data.tables.lines import edge_cells, first_cells, swapped
from mws.errors import InputError


def _marks(text: str) -> frozenset[str]:
    return frozenset(text.split(", "))


NO_LABEL = _marks(
    ", na, n/a, n.a., nan, null, <na>, ?, #n/a, #na, #div/0!, #value!, #ref!, #num!, #name?, #null!"
)
UNKNOWN = _marks(
    "unknown, unk, missing, not available, not applicable, not reported, not known, not determined, "
    "not measured, not done, no data, unspecified, unlabeled, unlabelled, pending, tbd, --, ---, –, —, ., ??"
)
# "none" and "-" are gaps among numbers, but ordinary labels among words.
_NO_NUMBER = NO_LABEL | UNKNOWN | {"none", "-"}
_LIMITS = _marks("lod, loq, lloq, llod, dl, mdl, rl, min, detection, limit")
_UNDETECTED = _marks("nd, n.d., n.d, bdl, bld, blq, bql, blod, bloq, lod, loq, not detected, undetected")
_CHUNK_CELLS = 2**20
_SAMPLE_SIDE = 50  # rows and columns looked at for the decimal mark
_RUN = 64  # cells tried together as plain numbers
_SPACED_THOUSANDS = re.compile(r"[+-]?\d{1,3}([ '’\xa0\u202f]\d{3})+([.,]\d+)?")
_THOUSANDS = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([.,]\d*)?") for mark in ".,"}
_MARKED_NUMBER = re.compile(r"[+\-−]?[\d.,'’ \xa0\u202f]*[.,]\d+([eE][+-]?\d+)?")
_EITHER_WAY = re.compile(r"[+\-−]?[1-9]\d{0,2}[.,]\d{3}")
_ALMOST_NUMBER = re.compile(r"[(<>~$€£]? ?[+\-−]?(\d[\d,]*\.?\d*|\d[\d.]*,\d+) ?[-)%*€]?")


class Notation(NamedTuple):
    mark: str = "."  # the decimal mark
    grouped: bool = False  # whether the other mark is known to separate thousands, as in 1,234


def find_notation(source: str, lines: Sequence[str], separator: str, decimal: str | None) -> Notation:
    """Takes the decimal mark from the cells that can be read in only one way."""
    if decimal:
        return Notation("," if decimal == "comma" else ".", True)
    sampled = [edge_cells(line, _SAMPLE_SIDE // 2) for line in lines[:: max(1, len(lines) // _SAMPLE_SIDE)]]
    rows = [[cell.strip() for cell in row] for row in sampled]
    votes, grouped, unclear = {".": 0, ",": 0}, False, set()
    for cell in filter(_MARKED_NUMBER.fullmatch, itertools.chain(*rows)):
        marks = [mark for mark in cell if mark in ".,"]
        if _EITHER_WAY.fullmatch(cell):
            unclear.add(marks[0])
        elif len(marks) == 1:
            votes[marks[0]] += 1
        elif _THOUSANDS[marks[0]].fullmatch(cell):
            votes[_other(marks[0])] += 1
            grouped = True
    if not any(votes.values()) and (count := _among_counts(rows[len(rows) // 3 :])):
        if separator == "," and "," in count:
            return Notation(".", True)
        raise InputError(
            f"{source} has {count} among whole numbers, so its mark may be decimal or may separate "
            "thousands. Say which mark is decimal, with --decimal point or --decimal comma."
        )
    if votes[","] > votes["."] or (not votes["."] and separator == ";" and unclear == {","}):
        return Notation(",", grouped)
    return Notation(".", grouped or (separator == "," and votes["."] > 0))


def _among_counts(rows: list[list[str]]) -> str | None:
    """Returns a cell such as 1.234 whose column also holds one such as 567."""
    for column in itertools.zip_longest(*rows, fillvalue=""):
        if sum(len(cell) == 3 and cell.isdigit() for cell in column) > 1:
            for cell in filter(_EITHER_WAY.fullmatch, column):
                return cell
    return None


def _other(mark: str) -> str:
    return "," if mark == "." else "."


def to_number(cell: str, notation: Notation) -> float | None:
    """Returns the cell's value, NaN for a gap, minus infinity for below detection, or None for text."""
    if notation.mark == "." and cell[-1:].isdigit() and "_" not in cell:
        try:
            return float(cell)
        except ValueError:
            pass
    text = cell.strip().replace("−", "-").replace("．", ".").replace("－", "-")
    if text.casefold() in _NO_NUMBER:
        return math.nan
    if detection_limit(text, notation) is not None:
        return -math.inf
    if "_" in text:  # float() would read the name 1_2 as twelve
        return None
    other = _other(notation.mark)
    if other in text and _THOUSANDS[other].fullmatch(text):
        if _EITHER_WAY.fullmatch(text) and not notation.grouped:
            return None
        text = text.replace(other, "")
    elif _SPACED_THOUSANDS.fullmatch(text):
        text = "".join(letter for letter in text if letter.isdigit() or letter in ".,+-")
    try:
        return float(text.replace(notation.mark, "."))
    except ValueError:
        return None


def detection_limit(cell: str, notation: Notation) -> float | None:
    """Returns the limit in a mark such as '<0.1', NaN for one such as '<LOD', or None for any other cell."""
    text = cell.strip().casefold()
    if not text.startswith(("<", "≤", "below ")):
        return math.nan if text in _UNDETECTED else None
    limit = text.removeprefix("below").lstrip("<≤= ").partition(" ")[0]  # a unit may follow
    if limit in _LIMITS:
        return math.nan
    value = to_number(limit, notation)
    return value if value is not None and math.isfinite(value) else None


def almost_number(cell: str) -> bool:
    """Whether text such as (1.5), >10, 12% or an ambiguous 1,234 was meant as a number."""
    return bool(_ALMOST_NUMBER.fullmatch(cell.strip()))


def parse_cells(cells: Sequence[str], notation: Notation) -> tuple[np.ndarray, np.ndarray]:
    """Returns the cells' values, with NaN where there is none, and which of them are words."""
    numbers, words = np.empty(len(cells)), np.zeros(len(cells), bool)
    for start in range(0, len(cells), _RUN):
        run, place = cells[start : start + _RUN], slice(start, start + _RUN)
        if notation.mark == "." and "_" not in "".join(run):
            with contextlib.suppress(ValueError):
                numbers[place] = list(map(float, run))
                continue
        values = [to_number(cell, notation) for cell in run]
        numbers[place], words[place] = np.array(values, float), [value is None for value in values]
    return numbers, words


def parse_lines(lines: Sequence[str], width: int, notation: Notation) -> tuple[np.ndarray, np.ndarray]:
    """`parse_cells` for lines of `width` cells, with the columns that are plain numbers parsed in C."""
    numbers, words = np.empty((len(lines), width)), np.zeros((len(lines), width), bool)
    if not lines:
        return numbers, words
    slow = np.flatnonzero(~np.isfinite(parse_cells(lines[len(lines) // 2].split("\t"), notation)[0]))
    fast = np.delete(np.arange(width), slow)
    contiguous = fast.size and fast[-1] - fast[0] == fast.size - 1
    place = slice(fast[0], fast[-1] + 1) if contiguous else fast
    used = fast.tolist() if slow.size else None
    step = max(1, _CHUNK_CELLS // width)
    for start in range(0, len(lines), step):
        rows, chunk = slice(start, start + step), lines[start : start + step]
        # Among decimal commas a point needs a closer look, so it is made to fail here.
        plain = (
            chunk if notation.mark == "." else [swapped(line.replace(".", "?"), ",", ".") for line in chunk]
        )
        try:
            numbers[rows, place] = np.loadtxt(plain, delimiter="\t", comments=None, usecols=used, ndmin=2)
            left = slow.tolist()
        except ValueError:
            left = list(range(width))
        if left:
            split = (first_cells(line, left[-1] + 1) for line in chunk)
            values, wordy = parse_cells([cells[column] for cells in split for column in left], notation)
            numbers[rows, left], words[rows, left] = (
                values.reshape(len(chunk), -1),
                wordy.reshape(len(chunk), -1),
            )
    return numbers, words
