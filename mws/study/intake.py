"""New examples as a model takes them in: aligned with its inputs, with depth taken out and gaps estimated."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mws.compute.blocks import Columns, read_block
from mws.compute.lazy import column_means, some_columns, spread
from mws.data.arrays import labels_for
from mws.data.dataset import Dataset
from mws.data.layout import Layout
from mws.data.new_examples import align
from mws.errors import InputError
from mws.study.cleaning import Cleaning, measure
from mws.study.ensemble import Answers
from mws.study.imputation import Estimate, estimate_new

Read = TypeVar("Read")

TOTAL = "total"  # the column that a signature of counts needs beside its inputs
_FEWEST_PRESENT = 0.5  # of the inputs
_TRIAL_ERRORS, _TRIAL_VALUES = 12, 1 << 19


class NewExamples(NamedTuple):
    """Examples as measured, on all of a model's inputs. Those that a signature does not need are zero."""

    x: Columns
    groups: np.ndarray | None
    confounds: dict[str, np.ndarray]
    estimates: tuple[Estimate, ...] = ()

    @property
    def estimated(self) -> np.ndarray:
        """(new,) how many inputs of each example were estimated."""
        counts = np.zeros(self.x.shape[0], int)
        for estimate in self.estimates:
            counts[estimate.rows] = len(estimate.columns)
        return counts


@dataclasses.dataclass(frozen=True, eq=False)
class Intake:
    """What a model knows of its inputs."""

    layout: Layout
    cleaning: Cleaning
    training: Dataset | None
    targets: np.ndarray | None  # of the training examples, (examples, outputs)
    kept: np.ndarray | None  # the inputs of a signature
    offset: np.ndarray | None  # (inputs,) by which a new instrument differs from the training examples'

    @functools.cached_property
    def known(self) -> Columns:
        """The training examples as measured."""
        assert self.training is not None
        return measure(self.cleaning, self.training.x)

    @functools.cached_property
    def layouts(self) -> tuple[Layout, ...]:
        """The forms that new examples may take. A signature of counts needs their total, or all of them."""
        if self.kept is None:
            return (self.layout,)
        short = self.layout.keeping(np.isin(np.arange(self.layout.size), self.kept))
        if not self.cleaning.shares:
            return (short,)
        names = None if short.names is None else np.append(short.names, TOTAL)
        return self.layout, Layout("table", short.size + 1, names, transposed=short.transposed)

    def in_any_layout(self, read: Callable[[Layout, bool], Read], impute: bool) -> Read:
        """Returns `read(layout, impute)` for the first layout that fits."""
        try:
            # A table of the signature alone must not pass for a whole one with gaps.
            return read(self.layouts[0], impute and len(self.layouts) == 1)
        except InputError as error:
            if len(self.layouts) == 1:
                raise
            try:
                return read(self.layouts[1], impute)
            except InputError:
                remedy = (
                    f"Or give the signature's {self.layouts[1].size - 1} inputs, and last a column {TOTAL!r}."
                )
                raise InputError(f"{error} {remedy}") from None

    def take(self, x: Any, groups: Any = None, confounds: Any = None, impute: bool = False) -> NewExamples:
        rows = self._aligned(x, impute or self.cleaning.fill is not None)
        labels, steps = (
            labels_for(x, len(rows), groups=groups, confounds=confounds),
            self.cleaning._replace(estimates=None),
        )
        gappy = (impute or steps.fill is not None) and np.isnan(rows).any()
        if not gappy or not (impute or self.cleaning.estimates is not None):
            return NewExamples(measure(steps, rows), labels.groups, labels.confounds)
        measured = read_block(measure(steps._replace(fill=None), rows), slice(None))
        estimates = self._estimate(measured)
        return NewExamples(
            measure(Cleaning(fill=steps.fill), measured), labels.groups, labels.confounds, estimates
        )

    def _aligned(self, x: Any, impute: bool) -> np.ndarray:
        if self.kept is None:
            return align(x, self.layout, impute=impute)
        if isinstance(x, np.ndarray) and x.shape[-1:] == (self.layout.size,) and not self.cleaning.shares:
            x = x[..., self.kept]
        rows = self.in_any_layout(lambda layout, gaps: align(x, layout, impute=gaps), impute)
        if rows.shape[1] == self.layout.size:
            return rows
        whole = spread(rows[:, : len(self.kept)], self.kept, self.layout.size)
        if self.cleaning.shares:  # any other input can hold the rest of the total, since the model reads none
            whole[:, np.setdiff1d(np.arange(len(self.kept) + 1), self.kept)[0]] = rows[:, -1] - np.nansum(
                rows[:, :-1], 1
            )
        return whole

    def _estimate(self, measured: np.ndarray) -> tuple[Estimate, ...]:
        """Fills the gaps in place."""
        if self.training is None or self.targets is None:
            raise InputError(
                "This model holds weights alone, so it cannot estimate inputs. Fit it without --screen=false."
            )
        inputs = np.arange(self.layout.size) if self.kept is None else self.kept
        known, new = some_columns(self.known, self.kept), measured[:, inputs]
        present = np.isfinite(new)
        self._require_enough(present)
        if self.cleaning.shares and self.kept is None and not self.training.impute:
            # The total lacks the absent inputs, which in training held this much of it.
            new *= present @ column_means(known)[:, None]
            measured[:] = new
        offset = np.zeros(self.layout.size) if self.offset is None else self.offset
        estimates = []
        for estimate in estimate_new(new - offset[inputs], known, self.targets, _TRIAL_ERRORS):
            estimates.append(estimate := estimate._replace(columns=inputs[estimate.columns]))
            measured[np.ix_(estimate.rows, estimate.columns)] = estimate.values + offset[estimate.columns]
        return tuple(estimates)

    def _require_enough(self, present: np.ndarray) -> None:
        assert self.training is not None
        fewest, shares = _FEWEST_PRESENT, present.mean(axis=1)
        if shares.min() < fewest and self.training.impute:  # a study may have sparser examples than that
            fewest = min(fewest, 0.8 * np.isfinite(self.training.x[:, :]).mean(axis=1).min())
        if shares.min() < fewest:
            row = shares.argmin()
            raise InputError(
                f"Too few inputs remain to estimate the rest: new example {row + 1} has "
                f"{present[row].sum():,} of {present.shape[1]:,}, and needs {fewest:.0%}. Check the inputs' "
                "names, or leave it out."
            )


def allowing_for_gaps(
    found: Answers,
    cleaned: np.ndarray,
    estimates: tuple[Estimate, ...],
    answer: Callable[[np.ndarray], Answers],
) -> Answers:
    """Sees how the answers change when the estimates are off as they were for training examples.

    The outputs scatter. The members also disagree more, since estimates look more familiar than real inputs.
    """
    uncertainty, variance, width = found.uncertainty.copy(), np.zeros_like(found.outputs), cleaned.shape[1]
    step = max(1, _TRIAL_VALUES // width)
    for start in range(0, len(estimates), step):
        some = estimates[start : start + step]
        trials = answer(np.vstack([cleaned[e.rows[0]] + spread(e.errors, e.columns, width) for e in some]))
        for one, own in zip(some, np.arange(len(trials.outputs)).reshape(len(some), -1), strict=True):
            first = one.rows[0]
            variance[one.rows] = np.mean((trials.outputs[own] - found.outputs[first]) ** 2, axis=0)
            uncertainty[one.rows] += (trials.uncertainty[own].mean(axis=0) - found.uncertainty[first]).clip(0)
    return Answers(found.outputs, uncertainty, variance)
