"""How to read a study. The command-line flags are made from these fields."""

import dataclasses
import math
import numbers
import os
from collections.abc import Iterable
from typing import Any

from mws.errors import InputError

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_AMOUNTS = {"smooth": "a width in mm", "tr": "a time in seconds", "lag": "a time in seconds"}
_CHOICES = {
    "left_right": ("as-stored", "mirrored"),
    "decimal": ("point", "comma"),
    "space": ("mni", "native"),
}


def _option(default: Any, text: str) -> Any:
    return dataclasses.field(default=default, metadata={"help": text})


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """A tuple field also takes one string, where commas separate names unless a column has that name."""

    target: tuple[str, ...] = _option((), "The column to predict, or several numeric columns.")
    groups: str | None = _option(None, "The column of subjects or batches that stay whole in every split.")
    images: str | None = _option(None, "A column of image paths, one 4-D image, or a quoted glob.")
    spectra: str | None = _option(None, "A column of paths to spectra, or their folder or quoted glob.")
    matrices: str | None = _option(
        None, "A column of paths to square matrices, their folder or quoted glob, or one stack of them."
    )
    nodes: str | None = _option(None, "A table of the names of the matrices' nodes.")
    events: str | None = _option(
        None, "For 4-D runs, their BIDS events.tsv: a column of paths, a file, a folder or a quoted glob."
    )
    tr: float | None = _option(None, "The runs' repetition time in seconds, in place of their files' own.")
    lag: float | None = _option(None, "The seconds by which the response follows an event; 5 by default.")
    mask: str | None = _option(None, "An image whose non-zero voxels are the inputs, on any grid.")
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
    global_scaling: bool = _option(
        False, "Global normalisation, as for PET: scale each image to a global mean of 100."
    )
    anatomy: str | None = _option(None, "A volume to draw the maps over, registered to the images.")
    space: str | None = _option(None, "The volumes' space, 'mni' or 'native'. By default, it is inferred.")
    mesh: tuple[str, ...] = _option(
        (), "The surfaces to draw the maps on; or 'left' or 'right', for that side of fsaverage."
    )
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
        for name, amount in _AMOUNTS.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, numbers.Real) and 0 <= float(value) < math.inf):
                raise InputError(f"--{name} is {amount}, zero or more, not {value!r}.")
        object.__setattr__(self, "space", self.space and str(self.space).lower())
        for name, (one, other) in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, one, other):
                raise InputError(f"{flag(name)} is {one!r} or {other!r}, not {value!r}.")
        object.__setattr__(self, "separator", _SEPARATORS.get(str(self.separator), self.separator))
        if self.separator is not None and not (len(self.separator) == 1 and self.separator.isascii()):
            raise InputError(f"--separator is one character, 'tab' or 'space', not {self.separator!r}.")
        if len(kinds := self.given("images", "spectra", "matrices")) > 1:
            raise InputError(f"A study's inputs are of one kind. Drop {' or '.join(map(flag, kinds))}.")
        if self.events is None and (timing := self.given("tr", "lag")):
            raise InputError(f"{flag(timing[0])} applies to runs with events. Pass --events, or drop it.")

    def given(self, *names: str) -> list[str]:
        """Returns those of the named options that are set."""
        values = {name: getattr(self, name) for name in names}
        plain = numbers.Real | tuple  # an array or a frame has no truth value
        return [name for name, one in values.items() if (one if isinstance(one, plain) else one is not None)]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
