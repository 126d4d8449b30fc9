"""Fills gaps, centres groups and removes confounds, with all numbers learned from training rows."""

from typing import NamedTuple

import numpy as np

from mws.compute.blocks import Columns
from mws.compute.lazy import Index, held_if_small, per_column, some_rows, transformed
from mws.data.dataset import Dataset
from mws.data.messages import listing, quoted
from mws.data.names import holds_levels
from mws.errors import InputError
from mws.study.folds import within_groups

_MOST_CONFOUND_SHARE = 0.5  # of the training examples, as a count of regressors


class Cleaning(NamedTuple):
    """A regressor is a numeric confound (level ""), or the indicator of one level of a categorical one."""

    center_groups: bool = False
    fill: np.ndarray | None = None  # (inputs,)
    confounds: np.ndarray | None = None  # (regressors,) names
    levels: np.ndarray | None = None  # (regressors,)
    means: np.ndarray | None = None  # (regressors,)
    slopes: np.ndarray | None = None  # (regressors, inputs)


def fit_cleaning(data: Dataset, train: np.ndarray, center_groups: bool) -> Cleaning:
    """Learns the cleaning from the rows `train`."""
    cleaning = Cleaning(center_groups)
    if data.impute:
        cleaning = cleaning._replace(fill=per_column(_known_means, some_rows(data.x, train)))
    if not data.confounds:
        return cleaning
    terms = [
        (name, level)
        for name, values in data.confounds.items()
        for level in (np.unique(_as_levels(values[train])) if holds_levels(name, values[train]) else [""])
    ]
    if len(terms) > max(2, _MOST_CONFOUND_SHARE * len(train)):
        raise InputError(
            f"The confounds {listing(list(data.confounds))} make {len(terms)} regressors for {len(train)} "
            "training examples. Use fewer, and check that numeric confounds hold only numbers."
        )
    without_confounds = some_rows(clean(cleaning, data.x, data.groups, {}), train)
    names, levels = np.array(terms, str).T
    cleaning = cleaning._replace(confounds=names, levels=levels, means=np.zeros(len(terms)))
    known = regressors(cleaning, data.confounds)[train]
    means = known.mean(axis=0)
    if center_groups and data.groups is not None:
        known = within_groups(known, data.groups[train])
    spread = np.where(np.ptp(known, axis=0) > 1e-12 * np.abs(means), known.std(axis=0), np.inf)
    solver = np.linalg.pinv((known - known.mean(axis=0)) / spread, rcond=1e-8) / spread[:, None]
    return cleaning._replace(
        means=means, slopes=per_column(solver.__matmul__, without_confounds, center=True)
    )


def regressors(cleaning: Cleaning, confounds: dict[str, np.ndarray]) -> np.ndarray:
    """Returns the confounds (examples, regressors) about their training means. An unseen level gets zeros."""
    assert cleaning.confounds is not None and cleaning.levels is not None
    if absent := sorted(set(cleaning.confounds.tolist()) - set(confounds)):
        raise InputError(
            f"This model removes the confounds {listing(absent)}. Give them for the new examples too: as "
            "columns of the table, or with confounds=."
        )
    columns = []
    for name, level in zip(cleaning.confounds, cleaning.levels, strict=True):
        values = confounds[name]
        if level:
            labels = _as_levels(values)
            seen = np.isin(labels, cleaning.levels[cleaning.confounds == name])
            columns.append(np.where(seen, labels == level, np.nan))
        elif values.dtype.kind == "U":
            raise InputError(f"The confound {quoted(name)} was a number in training, but here it holds text.")
        else:
            columns.append(values.astype(float))
    return np.nan_to_num(np.column_stack(columns) - cleaning.means)


def unseen_levels(cleaning: Cleaning, confounds: dict[str, np.ndarray]) -> list[str]:
    """Returns a sentence for each confound with a level that training lacked: a new batch, or a slip."""
    if cleaning.confounds is None or cleaning.levels is None:
        return []
    sentences = []
    for name, values in confounds.items():
        known = cleaning.levels[(cleaning.confounds == name) & (cleaning.levels != "")]
        if known.size and (unseen := np.setdiff1d(_as_levels(values), known)).size:
            sentences.append(
                f"Training had no {quoted(name)} of {listing(unseen)}, so its effect stays in those examples."
            )
    return sentences


def clean(
    cleaning: Cleaning, x: Columns, groups: np.ndarray | None, confounds: dict[str, np.ndarray]
) -> Columns:
    """Returns the cleaned examples, or `x` itself when there is nothing to do."""
    if cleaning.fill is None and cleaning.slopes is None and not cleaning.center_groups:
        return x
    if cleaning.center_groups and (groups is None or np.unique(groups, return_counts=True)[1].min() < 2):
        raise InputError(
            "With --center-groups, each example is compared with the others of its group. Give the groups, "
            "each with two or more examples."
        )
    known = None if cleaning.slopes is None else regressors(cleaning, confounds)

    def cleaned(block: np.ndarray, columns: Index) -> np.ndarray:
        if cleaning.fill is not None:
            block = np.where(np.isnan(block), cleaning.fill[columns], block)
            block[:, np.isnan(cleaning.fill[columns])] = 0  # no training example had these inputs
        if known is not None and cleaning.slopes is not None:
            block -= known @ np.nan_to_num(cleaning.slopes[:, columns])
        return within_groups(block, groups) if cleaning.center_groups and groups is not None else block

    return held_if_small(transformed(x, cleaned))


def _as_levels(values: np.ndarray) -> np.ndarray:
    text = values.astype(str)
    return np.array([cell.removesuffix(".0") for cell in text.tolist()]) if values.dtype.kind == "f" else text


def _known_means(block: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.nansum(block, axis=0) / np.isfinite(block).sum(axis=0)
