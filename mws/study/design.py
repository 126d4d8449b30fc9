"""Checks that a study can be learned from, and fixes its task, units and folds. No JAX."""

import dataclasses
from typing import Any

import numpy as np

from mws.data.dataset import Dataset
from mws.data.duplicates import copy_labels
from mws.data.messages import counted, quoted
from mws.errors import InputError
from mws.settings import Settings
from mws.study.folds import find_units, outer_folds

FEWEST_EXAMPLES = 6
MOST_CLASSES = 100


@dataclasses.dataclass(frozen=True, eq=False)
class Design:
    """A study's labels as numbers, and the sets of examples that no split may part."""

    targets: np.ndarray  # (examples, outputs): values, or class indicators; two classes take one column
    classes: np.ndarray | None
    units: np.ndarray  # (examples,), from 0
    copies: np.ndarray  # (examples,), from 0; equal for exact copies
    grouped: bool
    centred: bool = False  # each group's mean is taken from its inputs
    confounded: bool = False  # confounds are regressed out of the inputs

    @property
    def task(self) -> str:
        return "regression" if self.classes is None else "classification"


def class_scores(outputs: np.ndarray) -> np.ndarray:
    """Returns one column for each class, where two classes had shared one."""
    return np.concatenate([1 - outputs, outputs], axis=-1) if outputs.shape[-1] == 1 else outputs


def make_design(data: Dataset, settings: Settings) -> Design:
    """Raises an InputError for a study from which no model can be fitted."""
    if data.y is None:
        raise InputError("There is no target to learn. Name its column with --target, or pass y.")
    copies = copy_labels(data.x)
    if (distinct := copies.max() + 1) < FEWEST_EXAMPLES:
        raise InputError(
            f"Too few examples: {counted(len(copies), 'example')}, of which {distinct} differ. "
            f"Tuning and testing a model takes at least {FEWEST_EXAMPLES}."
        )
    if settings.center_groups and data.groups is None:
        raise InputError("--center-groups needs groups. Name their column with --groups.")
    design = Design(
        *_encode(data.y, settings.task),
        units=find_units(copies, data.groups),
        copies=copies,
        grouped=data.groups is not None,
        centred=settings.center_groups,
        confounded=bool(data.confounds),
    )
    _require_units(design, data, 2, "Tuning a model")
    return design


def plan_folds(design: Design, data: Dataset, settings: Settings) -> np.ndarray:
    """Returns each example's outer fold."""
    _require_units(design, data, 3, "Testing on one group while tuning between others")
    return outer_folds(design.units, settings.seed)


def describe_plan(design: Design, folds: np.ndarray) -> dict[str, Any]:
    """Returns the task and the folds as plain JSON values."""
    unit = "group" if design.grouped else "example"
    count = int(folds.max() + 1)
    scheme = f"each leaves out one {unit}" if count == design.units.max() + 1 else f"{unit}s dealt at random"
    if design.copies.max() + 1 < len(folds):
        scheme += "; exact copies share a fold"
    return {"task": design.task, "folds": count, "fold_scheme": scheme}


def _require_units(design: Design, data: Dataset, fewest: int, purpose: str) -> None:
    if (units := design.units.max() + 1) >= fewest:
        return
    groups = 0 if data.groups is None else len(np.unique(data.groups))
    if groups > units:
        raise InputError(
            f"Exact copies of examples tie the {groups} groups into {units}, and a copy must not be tested "
            "on its twin. Remove the copies."
        )
    raise InputError(
        f"There {'is only one group' if groups == 1 else f'are only {groups} groups'}. {purpose} takes at "
        f"least {fewest}. Add groups, or drop --groups for a score that holds within these groups only."
    )


def _encode(y: np.ndarray, task: str) -> tuple[np.ndarray, np.ndarray | None]:
    columns = y.reshape(len(y), -1)
    if y.ndim == 2 and task == "classification":
        raise InputError(f"Classification takes one target, not {y.shape[1]}. Fit them one at a time.")
    if any((column == column[0]).all() for column in columns.T):
        raise InputError(
            "The target has only one class or value, so nothing can be learned. Check --target and --where."
        )
    classes, codes = np.unique(columns[:, 0], return_inverse=True)
    looks_labelled = y.ndim == 1 and (y.dtype.kind in "Ub" or len(classes) == 2)
    if task == "regression" or (task == "auto" and not looks_labelled):
        try:
            return columns.astype(float), None
        except ValueError as error:
            raise InputError(
                f"Regression needs numbers ({error}). Correct the target, or drop --task."
            ) from error
    if len(classes) > min(MOST_CLASSES, 0.75 * len(y)):
        raise InputError(
            f"The target has {len(classes)} classes in {len(y)} examples, such as {quoted(classes[0])} and "
            f"{quoted(classes[-1])}: too many to learn. If it is a measurement, make every value a number."
        )
    indicators = np.eye(len(classes))[codes]
    return indicators[:, 1:] if len(classes) == 2 else indicators, classes
