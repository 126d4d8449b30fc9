"""Takes out depth, fills gaps, removes confounds and centres groups, by what the training rows show."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mws.compute.blocks import Columns, read_block
from mws.compute.lazy import Cells, Index, held_if_small, per_column, some_rows, transformed, with_cells
from mws.core.arrays import Array, matmul, namespace
from mws.data.dataset import Dataset
from mws.errors import InputError
from mws.study import depth
from mws.study.confounds import Kind, Regressors, fit_regressors, regressor_values
from mws.study.imputation import estimate_new, estimate_training
from mws.study.splits import within_groups


class Cleaning(NamedTuple):
    """The steps, in their order. `measure` takes the first four, which treat each example alone."""

    thinned_to: float | None = None  # the depth to which counts are thinned
    shares: bool = False  # each example is divided by its total
    fill: np.ndarray | None = None  # (inputs,) for gaps; NaN where no training example had the input
    # Better values than `fill` for gaps in the study's own examples. If None, new examples get `fill` too.
    estimates: Cells | None = None
    regressors: Regressors | None = None
    slopes: np.ndarray | None = None  # (regressors, inputs)
    center_groups: bool = False

    @property
    def is_learned(self) -> bool:
        """Whether it depends on which rows are for training."""
        return self.fill is not None or self.slopes is not None


def fit_means(data: Dataset, train: np.ndarray, fixed: Cleaning) -> Cleaning:
    """Learns to fill gaps with the means of the rows `train`."""
    if not data.impute:
        return fixed
    return fixed._replace(fill=per_column(_known_means, some_rows(measure(fixed, data.x), train)))


def fit_estimates(
    data: Dataset, train: np.ndarray, cleaning: Cleaning, units: np.ndarray, targets: np.ndarray
) -> Cleaning:
    """Estimates every gap from the rows `train`, whose `units` and `targets` are given."""
    x, test = (
        read_block(measure(cleaning._replace(fill=None), data.x), slice(None)),
        np.delete(np.arange(len(data.ids)), train),
    )
    own = estimate_training(x[train], units)
    known = read_block(with_cells(_filled(cleaning, x[train], slice(None)), own), slice(None))
    cells = [(train[own.rows], own.columns, own.values)]
    for rows, columns, values, _ in estimate_new(x[test], known, targets):
        cells.append((np.repeat(test[rows], len(columns)), np.tile(columns, len(rows)), values.ravel()))
    return cleaning._replace(estimates=Cells(*map(np.concatenate, zip(*cells, strict=True))))


def fit_removal(data: Dataset, train: np.ndarray, cleaning: Cleaning, kinds: dict[str, Kind]) -> Cleaning:
    """Learns the confounds' effect from the rows `train`."""
    if not data.confounds:
        return cleaning
    regressors = fit_regressors({name: values[train] for name, values in data.confounds.items()}, kinds)
    known = regressor_values(regressors, data.confounds)[train]
    if cleaning.center_groups and data.groups is not None:
        known = within_groups(known, data.groups[train])
    spread = np.where(np.ptp(known, axis=0) > 1e-12 * np.abs(regressors.means), known.std(axis=0), np.inf)
    solver = np.linalg.pinv((known - known.mean(axis=0)) / spread, rcond=1e-8) / spread[:, None]
    slopes = per_column(solver.__matmul__, some_rows(clean(cleaning, data), train), center=True)
    return cleaning._replace(regressors=regressors, slopes=slopes)


def clean(cleaning: Cleaning, data: Dataset) -> Columns:
    """Returns the study's own examples after all the steps, or `data.x` itself if there are none."""
    return remove(cleaning, measure(cleaning, data.x), data.groups, data.confounds)


def measure(cleaning: Cleaning, x: Columns) -> Columns:
    """Returns the study's own examples as measured: with only their depth taken out and gaps filled."""
    x = x if cleaning.thinned_to is None else depth.thinned(x, cleaning.thinned_to)
    if cleaning.shares:
        totals = depth.totals(x)
        x = transformed(x, lambda block, _: np.divide(block, totals, block))
    if cleaning.fill is not None:
        x = transformed(
            with_cells(x, cleaning.estimates), lambda block, columns: _filled(cleaning, block, columns)
        )
    return held_if_small(x)


def remove(cleaning: Cleaning, measured: Columns, groups: Any, confounds: dict[str, np.ndarray]) -> Columns:
    """Takes the confounds and the groups' means out of measured examples."""
    if cleaning.slopes is None and not cleaning.center_groups:
        return measured
    _require_groups(cleaning, groups)
    known = cleaning.regressors and regressor_values(cleaning.regressors, confounds)

    def removed(block: np.ndarray, columns: Index) -> np.ndarray:
        if cleaning.slopes is not None:
            block -= known @ cleaning.slopes[:, columns]
        return within_groups(block, groups) if cleaning.center_groups else block

    return held_if_small(transformed(measured, removed))


def cleaning_function(
    cleaning: Cleaning, offset: np.ndarray | None, groups: Any, confounds: dict[str, np.ndarray]
) -> Callable[[Array], Array]:
    """Returns the steps as a function that JAX can trace, for examples with these groups and confounds."""
    if cleaning.thinned_to is not None:
        raise InputError(
            "This model thins counts at random, which JAX cannot trace. Fit it with the default members."
        )
    _require_groups(cleaning, groups)
    shift = np.zeros((1, 1)) if offset is None else offset[None]
    if cleaning.regressors:
        shift = shift + regressor_values(cleaning.regressors, confounds) @ cleaning.slopes

    def cleaned(x: Array) -> Array:
        x = x / x.sum(axis=1, keepdims=True) if cleaning.shares else x
        x = (x if cleaning.fill is None else _filled(cleaning, x, slice(None))) - shift
        return matmul(within_groups(np.eye(len(groups)), groups), x) if cleaning.center_groups else x

    return cleaned


def _filled(cleaning: Cleaning, block: Array, columns: Index) -> Array:
    assert cleaning.fill is not None
    xp, fill = namespace(block), cleaning.fill[None, columns]
    return xp.where(np.isnan(fill), 0, xp.where(xp.isnan(block), fill, block))


def _require_groups(cleaning: Cleaning, groups: Any) -> None:
    if cleaning.center_groups and (groups is None or np.unique(groups, return_counts=True)[1].min() < 2):
        raise InputError(
            "With --center-groups, each example is compared with the others of its group. Give the groups, "
            "each with two or more examples."
        )


def _known_means(block: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.nansum(block, axis=0) / np.isfinite(block).sum(axis=0)
