"""New examples as a model takes them in: aligned with its inputs, with depth taken out and gaps estimated."""

import contextlib
import dataclasses
import functools
import warnings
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
        """Returns `read(layout, impute)` for the layout that fits."""
        if len(self.layouts) == 1:
            return read(self.layouts[0], impute)
        whole, short = self.layouts
        for layout, gaps in ((whole, False), (short, False), (short, True), (whole, True))[: 2 + 2 * impute]:
            with contextlib.suppress(InputError), warnings.catch_warnings(action="ignore"):
                found: Any = read(layout, gaps)
                present = np.isfinite(np.asarray(found.x if isinstance(found, Dataset) else found))
                # The total can be worked out from most of the inputs, but never from the signature's few.
                if present[:, -1].all() if layout is short else present.mean() >= _FEWEST_PRESENT:
                    break
        else:
            try:
                return read(whole, False)
            except InputError as error:
                advice = "" if impute else f"{error} "
                raise InputError(
                    f"{advice}This signature works on shares of the total count. Give most of the "
                    f"{whole.size:,} inputs, or its own {short.size - 1} and last their example's whole "
                    f"count, named {TOTAL!r}."
                ) from None
        return read(layout, gaps) if gaps else found

    def take(self, x: Any, groups: Any = None, confounds: Any = None, impute: bool = False) -> NewExamples:
        steps = self.cleaning._replace(estimates=None)
        rows, given = self._aligned(x, impute or steps.fill is not None)
        labels = labels_for(x, len(rows), groups=groups, confounds=confounds)
        if not ((impute or steps.fill is not None) and np.isnan(rows).any()):
            return NewExamples(measure(steps, rows), labels.groups, labels.confounds)
        measured = read_block(measure(steps._replace(fill=None), rows), slice(None))
        if steps.shares and given is None and self.training:
            measured *= self._present_share(measured)
        estimates = self._estimate(measured, given) if impute or self.cleaning.estimates is not None else ()
        filled = measure(Cleaning(fill=steps.fill), measured)
        return NewExamples(filled, labels.groups, labels.confounds, estimates)

    def _aligned(self, x: Any, impute: bool) -> tuple[np.ndarray, np.ndarray | None]:
        """Returns the examples on all the inputs, and which of those were read. None is all."""
        if self.kept is None:
            return align(x, self.layout, impute=impute), None
        if isinstance(x, np.ndarray) and x.shape[-1:] == (self.layout.size,) and not self.cleaning.shares:
            x = x[..., self.kept]
        rows = self.in_any_layout(lambda layout, gaps: align(x, layout, impute=gaps), impute)
        if rows.shape[1] == self.layout.size:
            return rows, None
        whole = spread(rows[:, : len(self.kept)], self.kept, self.layout.size)
        if self.cleaning.shares:  # any other input can hold the rest of the total, since the model reads none
            other = np.setdiff1d(np.arange(len(self.kept) + 1), self.kept)[0]
            whole[:, other] = rows[:, -1] - np.nansum(rows[:, :-1], 1)
        return whole, self.kept

    def _present_share(self, measured: np.ndarray) -> np.ndarray:
        """Returns how much (new, 1) of the total the present inputs usually hold.

        Gaps such as the training examples had count for nothing, since they were left so in the folds.
        """
        assert self.training is not None
        means = column_means(self.known)
        least = (np.isfinite(self.training.x[:, :]) @ means).min() if self.training.impute else 1
        return np.minimum(1, np.isfinite(measured) @ means / least)[:, None]

    def _estimate(self, measured: np.ndarray, given: np.ndarray | None) -> tuple[Estimate, ...]:
        """Fills the gaps among the `given` inputs, in place."""
        if self.training is None or self.targets is None:
            raise InputError(
                "This model holds weights alone, so it cannot estimate inputs. Fit it without --screen=false."
            )
        inputs = np.arange(self.layout.size) if given is None else given
        known, new = some_columns(self.known, given), measured[:, inputs]
        self.require_enough(np.isfinite(new))
        offset = np.zeros(self.layout.size) if self.offset is None else self.offset
        estimates = []
        for estimate in estimate_new(new - offset[inputs], known, self.targets, _TRIAL_ERRORS):
            estimates.append(estimate := estimate._replace(columns=inputs[estimate.columns]))
            measured[np.ix_(estimate.rows, estimate.columns)] = estimate.values + offset[estimate.columns]
        return tuple(estimates)

    def require_enough(self, present: np.ndarray) -> None:
        """Refuses examples that have too few of the inputs. `present` is (new, inputs)."""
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
