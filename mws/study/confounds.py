"""Decides how each confound is removed, and turns confounds into regressors. No JAX."""

import re
from typing import Any, Literal, NamedTuple

import numpy as np

from mws.compute.lazy import squares
from mws.data.messages import listing, quoted
from mws.errors import InputError
from mws.study.dependence import Similarities, chi_squared_z
from mws.study.splits import codes_of, within_groups

# "ordered" is removed level by level too, but a level that training lacked is corrected by the trend.
Kind = Literal["linear", "levels", "ordered"]

MOST_SHARE = 0.5  # of the training examples, as a count of regressors
_NAMES_OF_CODES = re.compile(
    r"(.*[\W_])?(site|batch|scanner|plate|cent(er|re)|cohort|study|session|run|id|code)([\W_].*)?"
)
_FEW_LEVELS = 12
_TRENDING = 3.0  # how many times more the straight line must explain than each other contrast of the levels


class Regressors(NamedTuple):
    """Each is a numeric confound (level ""), or the indicator of one level. All arrays are (regressors,)."""

    names: np.ndarray
    levels: np.ndarray
    means: np.ndarray
    trends: np.ndarray  # for an ordered level, the indicator's slope on the confound's value; else NaN
    centres: np.ndarray  # the value at which that slope passes through the mean


def confound_kind(name: str, values: np.ndarray, similarities: Similarities) -> Kind:
    """Numbers may be codes. If few, or if the inputs differ between them beyond a line, they are levels."""
    if values.dtype.kind == "U":
        return "levels"
    codes = codes_of(values)
    count, examples = codes.max() + 1, len(values)
    if count <= 2 or count > 0.8 * MOST_SHARE * examples:
        return "linear"
    inputs, line = similarities.standardised, values - values.mean(dtype=float)
    rest = within_groups(inputs, codes)
    by_line = np.sum((line @ inputs) ** 2) / (line @ line)
    by_contrast = (squares(inputs).sum() - squares(rest).sum() - by_line) / (count - 2)
    # Correlated inputs are worth fewer independent ones (Box, 1954).
    products = rest @ rest.T
    noise, freedom = np.trace(products) / (examples - count), examples - count
    excess = max(np.sum(products**2) / freedom - noise**2, noise**2 * freedom / max(inputs.shape[1], 1))
    independent = (count - 2) * noise**2 * freedom / excess if noise > 0 else 0
    uneven = not independent or chi_squared_z(independent * max(by_contrast, 0) / noise, independent) > 3
    whole = bool((values % 1 == 0).all())
    named = whole and _NAMES_OF_CODES.fullmatch(name.casefold())
    if not (uneven or named or (whole and count <= min(_FEW_LEVELS, examples / 3))):
        return "linear"
    return "ordered" if by_line > _TRENDING * by_contrast or not (uneven or named) else "levels"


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
