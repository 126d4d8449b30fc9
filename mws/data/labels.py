"""Targets, groups, confounds and row conditions, from the columns that hold them."""

import collections
import difflib
import operator
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mws.data.cells import NO_LABEL, almost_number, to_number
from mws.data.columns import not_a_number
from mws.data.messages import listing, quoted
from mws.data.names import key
from mws.data.table import Table
from mws.errors import InputError

_CONDITION = re.compile(r"(.+?)\s*(==|!=|<=|>=|=|<|>)\s*(.*)", re.S)
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Column(NamedTuple):
    table: Table
    position: int

    @property
    def name(self) -> str:
        return self.table.names[self.position]

    def absent(self) -> np.ndarray:
        """(rows,) where the column holds no label."""
        table, column = self
        if not table.is_text[column]:
            gaps = np.isnan(table.numbers[:, column]) & ~table.words[:, column]
            return gaps
        return np.array([cell.casefold() in NO_LABEL for cell in table.text(column).tolist()], bool)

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
            coded = any(re.fullmatch(r"0\d+|\d{16,}", cell) for cell in text.tolist())
            coded |= (numbers % 1 != 0).any() and len(set(text)) > len(set(numbers))  # 1.1 and 1.10
            typed_text = original is not None and isinstance(original[rows[0]], str)
            if (nominal and coded) or (typed_text and len(set(text)) <= len(text) / 2):
                return text
            whole = (numbers % 1 == 0).all() and np.abs(numbers).max() < 2**53
            return numbers.astype(int) if whole and not re.search(r"[.,]0*$", text[0]) else numbers
        if not nominal:
            self._check_no_stray_text(rows, text, finite)
        return self._one_spelling(text, notes, nominal)

    def _check_no_stray_text(self, rows: np.ndarray, text: np.ndarray, finite: np.ndarray) -> None:
        """One '<0.1' among measurements must not turn each of them into a class."""
        measured = finite | [
            almost_number(re.sub(r"(?<=\d) ?[^\W\d][\w/]*$", "", cell)) for cell in text.tolist()
        ]
        varied = len(set(text[measured].tolist())) > min(10, measured.sum() / 2)
        lone = finite.mean() > 0.8 and len(set(text[~finite].tolist())) == np.sum(~finite)
        if (measured.mean() > 0.5 and varied) or lone:
            row = rows[np.argmax(~finite)]
            raise InputError(
                f"{not_a_number(self.table, row, self.position)} Write numbers alone, or empty the cell to "
                "leave the example out."
            )

    def _one_spelling(self, text: np.ndarray, notes: list[str], nominal: bool) -> np.ndarray:
        usual: dict[str, str] = {}
        spelled = {}
        for label, _ in collections.Counter(text.tolist()).most_common():
            plain = " ".join(unicodedata.normalize("NFKC", label).split()).removesuffix(".")
            # Genotypes such as AA, Aa and aa differ in case alone.
            foldable = (
                nominal or len(set(plain.casefold())) > max(2, len(plain) / 2) or plain.casefold() == "no"
            )
            spelled[label] = usual.setdefault(plain.casefold() if foldable else plain, label)
            if spelled[label] != label:
                notes.append(
                    f"In {quoted(self.name)}, took {quoted(label)} to mean {quoted(spelled[label])}."
                )
        return np.array([spelled[label] for label in text.tolist()], str)


def look_for(tables: Sequence[Table], name: str) -> list[Column]:
    """Returns the column of this name in each table that has one."""
    return [Column(table, column) for table in tables if (column := table.find(name)) is not None]


def find_columns(tables: Sequence[Table], names: Sequence[str], flag: str) -> list[Column]:
    """Returns each named column, from the first table that has it."""
    columns = []
    for name in names:
        if found := look_for(tables, name) or look_for(
            tables, name.removesuffix(":")
        ):  # GEO writes "strain:"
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
        return f"{flag} {quoted(name)} needs a table of labels. Give one with --labels."
    worded = [other for other in names if not other[-1].isdigit()][:2000] or names[:2000]
    close = difflib.get_close_matches(name, worded, 1)
    remedy = (
        f"Did you mean {quoted(close[0])}?" if close else "Name one of them, or add a table with --labels."
    )
    sources = " or ".join(table.source for table in tables)
    return f"{flag}: there is no column {quoted(name)} in {sources}, only {listing(names, 8)}. {remedy}"


def meeting(tables: Sequence[Table], condition: str) -> tuple[Column, np.ndarray]:
    """Returns the column that a --where condition tests, and which rows meet it."""
    if not (parts := _CONDITION.fullmatch(condition.strip())):
        raise InputError(
            f"--where {quoted(condition)} is not a condition. Write one like target!=rest or age>=18."
        )
    name, sign, value = (part.strip("'\"") for part in parts.groups())
    found = find_columns(tables, [name], "--where")[0]
    table, column = found
    text, numbers = table.text(column), table.numbers[:, column]
    if sign in _ORDERINGS:
        bound = to_number(value, table.notation._replace(mark="."))
        if bound is None or np.isnan(bound):
            raise InputError(
                f"--where {quoted(condition)} must compare with a number. For text, use = or !=."
            )
        if table.words[:, column].any():
            raise InputError(
                not_a_number(table, int(np.argmax(table.words[:, column])), column) + " Use = or !=."
            )
        return found, _ORDERINGS[sign](numbers, bound)
    keys = np.array([key(cell) for cell in text.tolist()], str)
    equal = np.zeros(len(table), bool)
    for item in [value] if key(value) in keys else re.split(r"\s*[,|]\s*", value):
        hits = text == item if item in text and len(item) < 3 and table.is_text[column] else keys == key(item)
        if not hits.any() and table.is_text[column]:  # a misspelt != would silently keep every row
            raise InputError(
                f"--where: {quoted(found.name)} is never {quoted(item)}. It has "
                f"{listing(np.unique(text), 12)}."
            )
        equal |= hits
    return found, ~equal if sign == "!=" else equal
