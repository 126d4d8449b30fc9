"""Decides how each confound is removed, and turns confounds into regressors. No JAX."""

import re
from typing import Any, Literal, NamedTuple

import numpy as np

from mws.compute.lazy import squares
from mws.data.messages import listing, quoted
from mws.errors import InputError
from mws.study.dependence import Similarities
from mws.study.splits import codes_of, splits_none, unit_means, within_groups

# "ordered" is removed level by level too, but a level that training lacked is corrected by the trend.
Kind = Literal["linear", "levels", "ordered"]

MOST_SHARE = 0.5  # of the training examples, as a count of regressors
_NAMES_OF_CODES = re.compile(
    r"(.*[\W_])?(site|batch|scanner|plate|cent(er|re)|cohort|study|session|run|id|code)([\W_].*)?"
)
_FEW_LEVELS = 12
_SHUFFLES, _MOST_PAIRS = 500, 2000
_TRENDING = 3.0  # how many times more the straight line must explain than each other contrast of the levels


class Regressors(NamedTuple):
    """Each is a numeric confound (level ""), or the indicator of one level. All arrays are (regressors,)."""

    names: np.ndarray
    levels: np.ndarray
    means: np.ndarray
    trends: np.ndarray  # for an ordered level, the indicator's slope on the confound's value; else NaN
    centres: np.ndarray  # the value at which that slope passes through the mean


def confound_kind(
    name: str, values: np.ndarray, groups: np.ndarray | None, units: np.ndarray, similarities: Similarities
) -> Kind:
    """Numbers are levels if they are few, are codes, or if the inputs differ between them unevenly."""
    if values.dtype.kind == "U":
        return "levels"
    levels, codes = np.unique(values, return_inverse=True)
    count, whole = len(levels), bool((levels % 1 == 0).all())
    if count <= 2:
        return "linear"
    few = whole and count <= min(_FEW_LEVELS, len(values) / 3)
    numbered = whole and levels[0] in (0, 1) and levels[-1] - levels[0] == count - 1 < len(values) - 1
    is_groups = groups is not None and np.array_equal(_as_levels(groups), _as_levels(values))
    if is_groups or ((few or numbered) and _NAMES_OF_CODES.fullmatch(name.casefold())):
        return "levels"
    if count > 0.9 * MOST_SHARE * len(values):
        return "linear"
    inputs = similarities.standardised
    # A subject's scans are alike whatever their age does, so such a confound is judged between subjects.
    if splits_none(codes, units):
        inputs, values = unit_means(inputs, units), values[np.unique(units, return_index=True)[1]]
    if count > 0.8 * len(values):  # too few repeats to test
        return "levels" if numbered else "ordered" if few else "linear"
    uneven, trending = _effect_of_levels(values, inputs - inputs.mean(axis=0))
    if uneven:
        return "ordered" if trending else "levels"
    return "ordered" if few else "linear"


def _effect_of_levels(values: np.ndarray, inputs: np.ndarray) -> tuple[bool, bool]:
    """Whether the centred inputs differ between the values beyond a line, and whether the line dominates."""
    codes, line = codes_of(values), values - values.mean(dtype=float)
    along = line @ inputs / (line @ line)
    rest = inputs - np.outer(line, along)
    by_contrast = (squares(rest).sum() - squares(within_groups(rest, codes)).sum()) / (codes.max() - 1)
    # Examples of one level are more alike than shuffled ones, if the levels have effects of their own.
    rng, products = np.random.default_rng(0), rest @ rest.T
    pairs = rng.permutation(np.argwhere(np.triu(codes[:, None] == codes, 1)))[:_MOST_PAIRS].T
    orders = rng.permuted(np.tile(np.arange(len(codes)), (_SHUFFLES, 1)), axis=1)
    null = products[orders[:, pairs[0]], orders[:, pairs[1]]].sum(axis=1)
    return products[*pairs].sum() > null.max(), (line @ line) * (along @ along) > _TRENDING * by_contrast


def fit_regressors(confounds: dict[str, np.ndarray], kinds: dict[str, Kind]) -> Regressors:
    """Makes the regressors from the training examples' confounds."""
    terms: list[tuple[Any, ...]] = []
    for name, values in confounds.items():
        if kinds[name] == "linear":
            terms.append((name, "", values.mean(dtype=float), np.nan, 0.0))
            continue
        text = _as_levels(values)
        line = values - (centre := values.mean(dtype=float)) if kinds[name] == "ordered" else None
        for level in np.unique(text):
            own = text == level
            trend = (np.nan, 0.0) if line is None else (line[own].sum() / (line @ line or 1), centre)
            terms.append((name, level, own.mean(), *trend))
    examples = len(next(iter(confounds.values())))
    if len(terms) > max(2, MOST_SHARE * examples):
        raise InputError(
            f"The confounds {listing(list(confounds))} make {len(terms)} regressors for {examples} "
            "training examples. Use fewer, and check that numeric confounds hold only numbers."
        )
    return Regressors(*map(np.array, zip(*terms, strict=True)))


def regressor_values(regressors: Regressors, confounds: dict[str, np.ndarray]) -> np.ndarray:
    """Returns the confounds (examples, regressors) about their training means."""
    if absent := sorted(set(regressors.names.tolist()) - set(confounds)):
        raise InputError(
            f"This model removes the confounds {listing(absent)}. Give them for the new examples too: as "
            "columns of the table, or with confounds=."
        )
    columns = []
    for name, level, mean, trend, centre in zip(*regressors, strict=True):
        values = confounds[name]
        if values.dtype.kind == "U" and not level:
            raise InputError(f"The confound {quoted(name)} was a number in training, but here it holds text.")
        if not level:
            columns.append(values - mean)
            continue
        text = _as_levels(values)
        unseen = 0 if np.isnan(trend) or values.dtype.kind == "U" else trend * (values - centre)
        columns.append(
            np.where(
                np.isin(text, regressors.levels[regressors.names == name]), (text == level) - mean, unseen
            )
        )
    return np.column_stack(columns)


def uncorrected(regressors: Regressors | None, confounds: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Marks, by confound, the examples whose level training lacked, where no trend stands in for it."""
    found = {}
    for name, values in confounds.items() if regressors else ():
        assert regressors is not None
        nominal = (regressors.levels != "") & (np.isnan(regressors.trends) | (values.dtype.kind == "U"))
        known = regressors.levels[(regressors.names == name) & nominal]
        if known.size and (unseen := ~np.isin(_as_levels(values), known)).any():
            found[name] = unseen
    return found


def _as_levels(values: np.ndarray) -> np.ndarray:
    text = values.astype(str)
    return np.array([cell.removesuffix(".0") for cell in text.tolist()]) if values.dtype.kind == "f" else text
