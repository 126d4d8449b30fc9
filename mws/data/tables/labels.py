"""Targets, groups, confounds and row conditions, from the columns that hold them."""

import collections
import difflib
import operator
import re
import string
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mws.data.messages import listing, quoted
from mws.data.tables.cells import NO_LABEL, UNKNOWN, Notation, almost_number, to_number
from mws.data.tables.names import key
from mws.data.tables.table import Table
from mws.errors import InputError

_CONDITION = re.compile(r"(.+?)\s*(==|!=|<=|>=|=|<|>)\s*(.*)", re.S)
# Each is also a class somewhere: ND is a normal diet, and a dash a negative test.
_PERHAPS_UNKNOWN = ("nd", "n.d", "n.d.", "n/d", "-", "undetermined", "indeterminate")
_PLINK_CODES = {"-9", "0", "1", "2"}  # of which 0 and -9 are unknown
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Column(NamedTuple):
    table: Table
    position: int

    @property
    def name(self) -> str:
        return self.table.names[self.position]

    @property
    def text(self) -> np.ndarray:
        return self.table.text(self.position)

    def absent(self) -> np.ndarray:
        """(rows,) where the column holds no label."""
        cells = np.char.lower(self.text)
        if self.table.is_text[self.position] or np.isin(cells, ("true", "false")).any():
            return np.isin(cells, list(NO_LABEL))
        empty = np.isnan(self.table.numbers[:, self.position]) & ~self.table.words[:, self.position]
        return empty | np.isin(cells, ("nd", "n.d."))

    def unknown(self, rows: np.ndarray, conditions: Sequence[str], *, ask: bool = False) -> np.ndarray:
        """(rows,) where a mark for unknown, such as -9, stands among the labels of the chosen `rows`.

        A mark that a --where condition spells out is a real value. With `ask`, a doubtful one is an error.
        """
        labels = self.text[rows & ~self.absent()].tolist()
        numbers = {label: to_number(label, self.table.notation) for label in dict.fromkeys(labels)}
        worded = None in numbers.values()
        marks = _marks_among_words(list(numbers)) if worded else _marks_among_numbers(numbers, labels)
        if (
            self.name == "PHENOTYPE"
            and self.table.names[:2] == ["FID", "IID"]
            and set(numbers) <= _PLINK_CODES
        ):
            marks |= {"0": True} if {"1", "2"} <= set(numbers) else {}
        stated = [values for name, _, values in map(_parsed, conditions) if key(name) == key(self.name)]
        real = set(map(key, ",".join(stated).replace("|", ",").split(",")))
        marks = {mark: sure for mark, sure in marks.items() if key(mark) not in real}
        for mark in (mark for mark, sure in marks.items() if ask and not sure):
            keep = f"={','.join(numbers)}" if worded else f"{'<>'[mark[0] == '-']}={mark}"
            raise InputError(
                f"{self.table.cell(self.text.tolist().index(mark), self.position)}, which may be a mark for "
                f"unknown. If so, pass --where {f'{self.name}!={mark}'!r}; if it is a real value, pass "
                f"--where {self.name + keep!r}."
            )
        return np.isin(self.text, [mark for mark, sure in marks.items() if sure])

    def values(self, rows: np.ndarray, notes: list[str], *, nominal: bool = False) -> np.ndarray:
        """Returns the rows as bool, int, float or text. `nominal` values are names, however they look."""
        table, column = self
        text, numbers = table.text(column)[rows], table.numbers[rows, column]
        original = table.originals.get(column)
        finite = np.isfinite(numbers)
        if original is not None and original.dtype.kind in "biuf" and finite.all():
            return original[rows]
        if set(np.char.lower(text).tolist()) <= {"true", "false"}:
            return np.char.lower(text) == "true"
        if finite.all():
            coded = any(cell.isdigit() and (len(cell) > 15 or cell[:-1][:1] == "0") for cell in text.tolist())
            coded |= (numbers % 1 != 0).any() and len(set(text)) > len(set(numbers))  # 1.1 and 1.10
            typed_text = original is not None and isinstance(original[rows[0]], str)
            if (nominal and coded) or (typed_text and len(set(text)) <= len(text) / 2):
                return text
            whole = (numbers % 1 == 0).all() and np.abs(numbers).max() < 2**53
            return numbers.astype(int) if whole and not text[0].rstrip("0").endswith((".", ",")) else numbers
        if not nominal:
            self._check_no_stray_text(rows, text, finite)
        return self._one_spelling(text, notes, nominal)

    def _check_no_stray_text(self, rows: np.ndarray, text: np.ndarray, finite: np.ndarray) -> None:
        """One '<0.1' among measurements must not turn each of them into a class."""
        undetected = np.isneginf(self.table.numbers[rows, self.position])
        units = [cell.rstrip(string.ascii_letters + "µμ/ ") for cell in text.tolist()]
        measured = finite | undetected | list(map(almost_number, units))
        varied = len(set(text[measured].tolist())) > min(10, measured.sum() / 2)
        lone = finite.mean() > 0.8 and len(set(text[~finite].tolist())) == np.sum(~finite)
        censored = undetected.any() and finite.any() and measured.all()
        if (measured.mean() > 0.5 and varied) or lone or censored:
            raise InputError(
                f"{self.table.not_a_number(rows[np.argmax(~finite)], self.position)} Write numbers alone, or "
                "empty the cell to leave the example out."
            )

    def _one_spelling(self, text: np.ndarray, notes: list[str], nominal: bool) -> np.ndarray:
        usual: dict[str, str] = {}
        spelled = {}
        for label, _ in collections.Counter(text.tolist()).most_common():
            plain = " ".join(unicodedata.normalize("NFKC", label).split()).removesuffix(".")
            # Genotypes such as AA, Aa and aa differ in case alone.
            folded = plain.casefold()
            foldable = nominal or len(set(folded)) > max(2, len(plain) / 2) or folded == "no"
            spelled[label] = usual.setdefault(folded if foldable else plain, label)
            if spelled[label] != label:
                notes.append(f"In {quoted(self.name)}, took {quoted(label)} for {quoted(spelled[label])}.")
        return np.array([spelled[label] for label in text.tolist()], str)


def _marks_among_words(labels: list[str]) -> dict[str, bool]:
    """Returns the labels that may mean unknown, and whether they surely do."""
    plain = {label: key(label).strip("[]()'") for label in labels}
    marks = [label for label in labels if plain[label] in UNKNOWN | NO_LABEL | {"-9", "-99", "-999"}]
    doubtful = [label for label in labels if plain[label] in _PERHAPS_UNKNOWN and "+" not in labels]
    others = [label for label in labels if label not in marks]
    denials = [label for label in others if plain[label].startswith(("not ", "missing", "unassigned"))]
    denials += [label for label in others if plain[label] == "-1" or set(plain[label]) == {"9"}]
    worded = sum(label not in denials and to_number(label, Notation()) is None for label in others)
    doubtful += denials if worded > 1 else []
    # With one class beside it, as in known and unknown faces, it may be the other class.
    return dict.fromkeys(marks, len(labels) - len(marks) > 1) | dict.fromkeys(doubtful, False)


def _marks_among_numbers(numbers: dict[str, Any], labels: list[str]) -> dict[str, bool]:
    """Returns the nines, and -1, that stand apart from the other values, and whether each is a sure mark."""
    nines = {mark: value for mark, value in numbers.items() if value == -1 or not f"{value:g}".strip("-9.")}
    rest = [value for mark, value in numbers.items() if mark not in nines and np.isfinite(value)]
    marks = {}
    for mark, value in nines.items() if len(rest) > 1 else ():
        far = abs(value) >= 9 and min(abs(value - other) for other in rest) > 2 * np.ptp(rest)
        lone_negative = value < 0 and value % 1 == 0 and (min(rest) > 0 or (min(rest) == 0 and value < -1))
        beyond = max(value - max(rest), min(rest) - value) > 0.1 * np.ptp(rest)
        repeats = labels.count(mark) > 1 and len(rest) > len(labels) / 2
        if far or lone_negative or (beyond and abs(value) >= (99 if repeats else 999)):
            marks[mark] = bool(far and not 0 < value < 999)
    return marks


def positions(table: Table, names: Sequence[str]) -> list[int]:
    """Returns the table's columns that have these names, which commas may separate."""
    parts = dict.fromkeys(part for name in names for part in (name, *name.split(",")))
    return [column for part in parts if part and (column := table.find(part)) is not None]


def look_for(tables: Sequence[Table], name: str) -> list[Column]:
    """Returns the column of this name in each table that has one."""
    return [Column(table, column) for table in tables if (column := table.find(name)) is not None]


def find_columns(tables: Sequence[Table], names: Sequence[str], flag: str) -> list[Column]:
    """Returns each named column, from the first table that has it."""
    columns = []
    for name in names:
        if found := look_for(tables, name) or look_for(tables, name.removesuffix(":")):  # GEO's "strain:"
            columns.append(found[0])
        elif parts := [
            Column(t, c) for t in tables for c, n in enumerate(t.names) if n.startswith(f"{name}[")
        ]:
            columns += parts  # the columns of a matrix in a .mat or .npz file
        elif "," in name:
            columns += find_columns(tables, [part.strip() for part in name.split(",") if part.strip()], flag)
        else:
            raise InputError(_no_such_column(tables, name, flag))
    return list(dict.fromkeys(columns))


def _no_such_column(tables: Sequence[Table], name: str, flag: str) -> str:
    names = [other for table in tables for other in table.names if other]
    if not names:
        return f"The column {quoted(name)}, for {flag}, needs a table of labels. Give one with --labels."
    worded = [other for other in names if not other[-1].isdigit()][:2000] or names[:2000]
    close = difflib.get_close_matches(name, worded, 1)
    remedy = f"Did you mean {quoted(close[0])}?" if close else "Name one, or add a table with --labels."
    remedy += " If the names look garbled, pass --encoding." * (not "".join(names[:200]).isascii())
    sources = " or ".join(table.source for table in tables)
    return f"{flag}: there is no column {quoted(name)} in {sources}, only {listing(names, 8)}. {remedy}"


def _parsed(condition: str) -> list[str]:
    if not (parts := _CONDITION.fullmatch(condition.strip())):
        raise InputError(f"--where {quoted(condition)} is not a condition. Write one like y!=rest or age>=8.")
    return [part.strip("'\"") for part in parts.groups()]


def meeting(tables: Sequence[Table], condition: str) -> tuple[Column, np.ndarray]:
    """Returns the column that a --where condition tests, and which rows meet it."""
    name, sign, value = _parsed(condition)
    found = find_columns(tables, [name], "--where")[0]
    table, column = found
    text, numbers = table.text(column), table.numbers[:, column]
    if sign in _ORDERINGS:
        bound = to_number(value, table.notation._replace(mark="."))
        if bound is None or np.isnan(bound):
            raise InputError(f"--where {quoted(condition)} needs a number. For text, use = or !=.")
        for row in np.flatnonzero(table.words[:, column]).tolist():
            raise InputError(f"{table.not_a_number(row, column)} Use = or !=.")
        return found, _ORDERINGS[sign](numbers, bound) & np.isfinite(numbers)
    keys = np.array([key(cell) for cell in text.tolist()], str)
    equal = np.zeros(len(table), bool)
    for item in [value] if key(value) in keys else map(str.strip, value.replace("|", ",").split(",")):
        hits = text == item if item in text and len(item) < 3 and table.is_text[column] else keys == key(item)
        if not hits.any() and table.is_text[column]:  # a misspelt != would silently keep every row
            held = listing(np.unique(text), 12)
            raise InputError(f"--where: {quoted(found.name)} is never {quoted(item)}. Name one of {held}.")
        equal |= hits
    return found, ~equal if sign == "!=" else equal
