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
    """Examples with their labels, in the order of the file. `mws.read` makes one, and `mws.fit` takes it.

    Attributes:
        x: (examples, inputs) float32 or float64. A large one stays on disk; `np.asarray` loads it.
        y: (examples,) text, booleans or numbers; (examples, targets) with NaN in gaps; or None.
        groups: (examples,) the subjects or batches that stay whole in every split, or None.
        ids: (examples,) the examples' names, as text.
        layout: what the inputs are: their names, or their grid and mask.
        confounds: (examples,) values by name, whose effect is removed inside each fold.
        target_names: the columns that `y` came from.
        group_name: the column that `groups` came from.
        notes: sentences on all that was left out, ignored or guessed.
        impute: whether `x` may hold NaN, to be estimated inside each fold.
        ignored: the columns that are neither inputs nor labels.
        descriptors: (examples,) text by name: columns with no role whose values repeat, which may be groups.
        label_rows: (examples,), equal where examples were joined to one row of labels, or None.
        files: every file that was read, which no output may replace.
        findings: sentences on what could make the score false.
    """

    x: Any
    y: np.ndarray | None
    groups: np.ndarray | None
    ids: np.ndarray
    layout: Layout
    confounds: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    target_names: tuple[str, ...] = ()
    group_name: str | None = None
    notes: tuple[str, ...] = ()
    impute: bool = False
    ignored: tuple[str, ...] = ()
    descriptors: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    label_rows: np.ndarray | None = None
    files: tuple[str, ...] = ()
    findings: tuple[str, ...] = ()

    def __repr__(self) -> str:
        examples, inputs = self.x.shape
        return (
            f"Dataset({examples} examples x {inputs} inputs, {self.layout.kind}, target={self.target_names})"
        )
