"""How to read a study. The command-line flags are made from these fields."""

import dataclasses
import math
import numbers
import os
from collections.abc import Iterable
from typing import Any

from mws.errors import InputError

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def _option(default: Any, text: str) -> Any:
    return dataclasses.field(default=default, metadata={"help": text})


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """A tuple field also takes one string, where commas separate names unless a column has that name."""

    target: tuple[str, ...] = _option((), "The column to predict, or several numeric columns.")
    groups: str | None = _option(None, "The column of subjects or batches that stay whole in every split.")
    images: str | None = _option(None, "A column of image paths, one 4-D image, or a quoted glob.")
    spectra: str | None = _option(None, "A column of paths to spectra, or their folder or quoted glob.")
    mask: str | None = _option(None, "An image whose non-zero voxels are the inputs.")
    labels: str | None = _option(None, "A second table that holds the target, joined by ID or by row order.")
    id: str | None = _option(None, "The column that names the examples.")
    inputs: tuple[str, ...] = _option(
        (),
        "The input columns: names, ranges (900:1700) or patterns (gene_*). For .mat and .npz, the variable.",
    )
    ignore: tuple[str, ...] = _option((), "Columns that are not inputs: names, ranges or patterns.")
    sheet: str | None = _option(None, "The workbook sheet, by name or by number from 1.")
    transpose: bool = _option(False, "The examples are the columns of the table, not its rows.")
    where: tuple[str, ...] = _option((), "Keep the rows that meet a condition, such as 'target!=rest'.")
    smooth: float | None = _option(None, "Smooth each volume with a Gaussian of this FWHM, in mm.")
    left_right: str | None = _option(
        None, "Which side is which in volumes whose header does not say: 'as-stored' or 'mirrored'."
    )
    impute: bool = _option(False, "Estimate missing inputs, and put a low value in cells below detection.")
    confounds: tuple[str, ...] = _option((), "Columns whose effect is removed inside each fold.")
    decimal: str | None = _option(None, "The decimal mark, 'point' or 'comma', where 1,234 could be either.")
    separator: str | None = _option(None, "What parts a text table's cells: a character, 'tab' or 'space'.")
    encoding: str | None = _option(None, "The encoding of text that is not Unicode or cp1252, such as gbk.")

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.type == tuple[str, ...]:
                several = isinstance(value, Iterable) and not isinstance(value, str)
                items = value if several else [value]
                value = tuple(str(item) for item in items if item is not None and item != "")
            elif field.type == (str | None) and isinstance(value, str | int | os.PathLike):
                value = str(value) or None  # Python callers' images and frames pass through
            object.__setattr__(self, field.name, value)
        if not (isinstance(self.smooth or 0, numbers.Real) and 0 <= (self.smooth or 0) < math.inf):
            raise InputError(f"--smooth is a width in mm, zero or more, not {self.smooth!r}.")
        if self.left_right not in (None, "as-stored", "mirrored"):
            raise InputError(f"--left-right is 'as-stored' or 'mirrored', not {self.left_right!r}.")
        if self.decimal not in (None, "point", "comma"):
            raise InputError(f"--decimal is 'point' or 'comma', not {self.decimal!r}.")
        object.__setattr__(self, "separator", _SEPARATORS.get(str(self.separator), self.separator))
        if self.separator is not None and not (len(self.separator) == 1 and self.separator.isascii()):
            raise InputError(f"--separator is one character, 'tab' or 'space', not {self.separator!r}.")
        if self.images is not None and self.spectra is not None:
            raise InputError("A study's inputs are of one kind. Drop --images or --spectra.")


def read_options(given: dict[str, Any]) -> ReadOptions:
    """Builds the options from a Python caller's keywords."""
    known = [field.name for field in dataclasses.fields(ReadOptions)]
    if unknown := sorted(set(given) - set(known)):
        raise InputError(f"Unknown reading option {unknown[0]!r}. The options are {', '.join(known)}.")
    return ReadOptions(**given)
