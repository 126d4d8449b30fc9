"""A study's target as numbers."""

import dataclasses
import functools

import numpy as np

from mws.committee.probabilities import class_scores
from mws.data.messages import listing, quoted
from mws.errors import InputError
from mws.study.splits import codes_of

MOST_CLASSES = 100
_MOST_DESIGNED_LEVELS = 12
_ROUNDED_STEP = 0.9  # equal steps differ by this much once they are rounded, as 0.33, 0.67 and 1 do


@dataclasses.dataclass(frozen=True, eq=False)
class Labels:
    """Values, or class indicators."""

    targets: (
        np.ndarray
    )  # (examples, outputs), NaN where one of several is unknown; two classes share a column
    classes: np.ndarray | None  # of two, the second is the positive one
    positive: int | None = None  # the class that sensitivity refers to; None averages over the classes

    @property
    def task(self) -> str:
        return "regression" if self.classes is None else "classification"

    @functools.cached_property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.targets)

    @functools.cached_property
    def filled(self) -> np.ndarray:
        """The targets, with the mean in each gap."""
        return np.where(self.known, self.targets, np.nanmean(self.targets, axis=0))

    @functools.cached_property
    def patterns(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Which examples (a mask) have which outputs (indices). Without gaps there is one such pair."""
        kinds = codes_of(self.known.T)
        outputs = sorted((np.flatnonzero(kinds == kind) for kind in range(kinds.max() + 1)), key=min)
        return [(self.known[:, some[0]], some) for some in outputs]

    @functools.cached_property
    def codes(self) -> np.ndarray:
        """(examples,): the class, or a number that equal targets share."""
        return codes_of(self.filled) if self.classes is None else class_scores(self.targets).argmax(axis=1)

    @functools.cached_property
    def has_levels(self) -> bool:
        """Whether the target is classes, or a few values that someone chose, such as doses or class codes."""
        if self.classes is not None:
            return True
        count = self.codes.max() + 1
        if count > max(_MOST_DESIGNED_LEVELS, np.sqrt(len(self.codes))):
            return False
        return count < 6 or all(_looks_designed(np.unique(column)) for column in self.filled.T)

    def of(self, rows: np.ndarray) -> "Labels":
        return dataclasses.replace(self, targets=self.targets[rows])


def _looks_designed(levels: np.ndarray) -> bool:
    """Designed levels are round numbers, have steps that never shrink, or fill most of a grid."""
    sizes = np.abs(levels[levels != 0])
    leading = sizes / 10 ** np.floor(np.log10(sizes) + 1e-6)
    if len(levels) < 4 or np.allclose(2 * leading, np.round(2 * leading), atol=1e-4):
        return True
    gaps = np.diff(levels)
    if (gaps[1:] >= _ROUNDED_STEP * gaps[:-1]).all():
        return True
    # Measurements lie on the grid of their last digit too, but they do not start at its first step.
    step = gaps.min()
    last_digit = (
        np.isclose(np.log10(step), np.round(np.log10(step)), atol=1e-3) and abs(levels[0]) > 1.01 * step
    )
    return bool(np.allclose(gaps / step, np.round(gaps / step).clip(max=3), atol=0.05) and not last_digit)


def encode(y: np.ndarray, task: str, positive: str | None = None) -> Labels:
    """Decides whether the target is classes, and raises an InputError if nothing can be learned of it."""
    columns = y.reshape(len(y), -1)
    if y.ndim == 2 and task == "classification":
        raise InputError(f"Classification takes one target, not {y.shape[1]}. Fit them one at a time.")
    if any(len(np.unique(column[column == column])) < 2 for column in columns.T):
        raise InputError(
            "The target has only one class or value, so nothing can be learned. Check --target and --where."
        )
    classes = np.unique(columns[:, 0])
    looks_labelled = y.ndim == 1 and (y.dtype.kind in "Ub" or len(classes) == 2)
    if task == "regression" or (task == "auto" and not looks_labelled):
        if positive is not None:
            raise InputError("--positive names a class, but the target is a value. Drop it, or set --task.")
        try:
            return Labels(columns.astype(float), None)
        except ValueError as error:
            raise InputError(
                f"Regression needs numbers ({error}). Correct the target, or drop --task."
            ) from error
    if len(classes) > min(MOST_CLASSES, 0.75 * len(y)):
        raise InputError(
            f"The target has {len(classes)} classes in {len(y)} examples, such as {quoted(classes[0])} and "
            f"{quoted(classes[-1])}: too many to learn. If it is a measurement, make every value a number."
        )
    if len(classes) == 2 and positive is not None and find_class(classes, positive) == 0:
        classes = classes[::-1]
    return labels_like(y, classes, positive)


def labels_like(y: np.ndarray, classes: np.ndarray | None, positive: str | None) -> Labels:
    """Returns labels as the outputs of a model with these classes, which can score no others."""
    if classes is None:
        return Labels(y.reshape(len(y), -1).astype(float), None)
    if (unknown := np.unique(y[~np.isin(y, classes)])).size:
        raise InputError(
            f"The model knows the classes {listing(classes, 12)}, and not {listing(unknown)}. Correct the "
            "labels, or leave those examples out with --where."
        )
    indicators = 1.0 * (y[:, None] == classes)
    if len(classes) == 2:
        return Labels(indicators[:, 1:], classes, 1)
    return Labels(indicators, classes, None if positive is None else find_class(classes, positive))


def find_class(classes: np.ndarray, name: str, flag: str = "--positive") -> int:
    """Returns the index of the class that a user named, in any letter case or number format."""
    names = [str(label) for label in classes.tolist()]
    for spelling in (str, lambda text: text.strip().casefold().removesuffix(".0")):
        if spelling(name) in (spelled := [spelling(label) for label in names]):
            return spelled.index(spelling(name))
    raise InputError(f"{flag} is {quoted(name)}, but the classes are {listing(names, 12)}. Name one of them.")
