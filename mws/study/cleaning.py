"""Takes out depth, fills gaps, removes confounds and centres groups, by what the training rows show."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mws.compute.blocks import Columns
from mws.compute.lazy import Index, held_if_small, per_column, some_rows, transformed
from mws.core.arrays import Array, matmul, namespace
from mws.data.dataset import Dataset
from mws.errors import InputError
from mws.study import depth
from mws.study.confounds import Kind, Regressors, fit_regressors, regressor_values
from mws.study.splits import within_groups


class Cleaning(NamedTuple):
    """The steps, in their order. Those up to `fill` leave each example as it was measured."""

    thinned_to: float | None = None  # the depth to which counts are thinned
    shares: bool = False  # each example is divided by its total
    fill: np.ndarray | None = None  # (inputs,) for gaps; NaN where no training example had the input
    regressors: Regressors | None = None
    slopes: np.ndarray | None = None  # (regressors, inputs)
    center_groups: bool = False

    @property
    def as_measured(self) -> "Cleaning":
        """Without the steps that tie examples together, after which none could be left out."""
        return Cleaning(self.thinned_to, self.shares, self.fill)

    @property
    def is_learned(self) -> bool:
        """Whether it depends on which rows are for training."""
        return self.fill is not None or self.slopes is not None


def fit_cleaning(data: Dataset, train: np.ndarray, fixed: Cleaning, kinds: dict[str, Kind]) -> Cleaning:
    """Adds what is learned from the rows `train` to the steps that the plan has `fixed`."""
    cleaning = fixed
    if data.impute:
        with_gaps = clean(fixed.as_measured, data.x, None, {})
        cleaning = cleaning._replace(fill=per_column(_known_means, some_rows(with_gaps, train)))
    if not data.confounds:
        return cleaning
    regressors = fit_regressors({name: values[train] for name, values in data.confounds.items()}, kinds)
    known = regressor_values(regressors, data.confounds)[train]
    if cleaning.center_groups and data.groups is not None:
        known = within_groups(known, data.groups[train])
    spread = np.where(np.ptp(known, axis=0) > 1e-12 * np.abs(regressors.means), known.std(axis=0), np.inf)
    solver = np.linalg.pinv((known - known.mean(axis=0)) / spread, rcond=1e-8) / spread[:, None]
    with_confounds = some_rows(clean(cleaning, data.x, data.groups, {}), train)
    slopes = per_column(solver.__matmul__, with_confounds, center=True)
    return cleaning._replace(regressors=regressors, slopes=slopes)


def clean(cleaning: Cleaning, x: Columns, groups: Any, confounds: dict[str, np.ndarray]) -> Columns:
    """Returns the cleaned examples, or `x` itself when there is nothing to do."""
    if not (cleaning.is_learned or cleaning.shares or cleaning.center_groups):
        return x
    _require_groups(cleaning, groups)
    x = x if cleaning.thinned_to is None else depth.thinned(x, cleaning.thinned_to)
    totals = depth.totals(x) if cleaning.shares else None
    known = cleaning.regressors and regressor_values(cleaning.regressors, confounds)

    def cleaned(block: np.ndarray, columns: Index) -> np.ndarray:
        block = _steps(cleaning, block, columns, totals, known)
        return within_groups(block, groups) if cleaning.center_groups else block

    return held_if_small(transformed(x, cleaned))


def _known_means(block: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.nansum(block, axis=0) / np.isfinite(block).sum(axis=0)


def cleaning_function(
    cleaning: Cleaning, groups: Any, confounds: dict[str, np.ndarray]
) -> Callable[[Array], Array]:
    """Returns `clean` as a function that JAX can trace, for examples with these groups and confounds."""
    if cleaning.thinned_to is not None:
        raise InputError(
            "This model thins counts at random, which JAX cannot trace. Fit it with the default members."
        )
    _require_groups(cleaning, groups)
    known = cleaning.regressors and regressor_values(cleaning.regressors, confounds)

    def cleaned(x: Array) -> Array:
        sums = namespace(x).nansum(x, axis=1, keepdims=True)
        x = _steps(cleaning, x, slice(None), namespace(x).where(sums > 0, sums, 1), known)
        return matmul(within_groups(np.eye(len(groups)), groups), x) if cleaning.center_groups else x

    return cleaned


def _steps(cleaning: Cleaning, block: Array, columns: Index, totals: Array, known: Any) -> Array:
    """Cleans some columns of each example by itself. `known` holds the regressors."""
    xp = namespace(block)
    if cleaning.shares:
        block = block / totals
    if cleaning.fill is not None:
        fill = cleaning.fill[None, columns]
        block = xp.where(np.isnan(fill), 0, xp.where(xp.isnan(block), fill, block))
    if cleaning.slopes is not None:
        block = block - known @ np.nan_to_num(cleaning.slopes[:, columns])
    return block


def _require_groups(cleaning: Cleaning, groups: Any) -> None:
    if cleaning.center_groups and (groups is None or np.unique(groups, return_counts=True)[1].min() < 2):
        raise InputError(
            "With --center-groups, each example is compared with the others of its group. Give the groups, "
            "each with two or more examples."
        )
