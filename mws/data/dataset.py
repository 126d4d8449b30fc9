"""What every reader is given, and what it returns."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from mws.data.layout import Layout
from mws.data.options import ReadOptions


class Reading(NamedTuple):
    options: ReadOptions
    model: Layout | None  # the fitted model's inputs, where the examples are new ones
    notes: list[str]  # the readers add to these


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Examples with their labels, in the order of the file."""

    x: Any  # (examples, inputs) float32 or float64: an array, a memmap or a `LazyMatrix`
    y: np.ndarray | None  # (examples,) text, bool, int or float; or (examples, targets) with NaN in gaps
    groups: np.ndarray | None  # (examples,)
    ids: np.ndarray  # (examples,) text
    layout: Layout
    confounds: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    target_names: tuple[str, ...] = ()
    group_name: str | None = None
    notes: tuple[str, ...] = ()  # sentences on what was left out, ignored or guessed
    impute: bool = False  # x may hold NaN, to be filled inside each fold
    ignored: tuple[str, ...] = ()  # columns that are neither inputs nor labels
    # (examples,) text by column name: the columns with no role whose values repeat, such as a subject's name
    descriptors: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    label_rows: np.ndarray | None = None  # (examples,), equal where examples were joined to one row of labels
    files: tuple[str, ...] = ()  # every file that was read, which no output may replace
    findings: tuple[str, ...] = ()  # sentences on what could make the score false

    def __repr__(self) -> str:
        examples, inputs = self.x.shape
        return (
            f"Dataset({examples} examples x {inputs} inputs, {self.layout.kind}, target={self.target_names})"
        )
