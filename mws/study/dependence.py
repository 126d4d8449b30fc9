"""Tests whether the examples in some sets resemble each other more than their labels explain. No JAX."""

import functools
from typing import NamedTuple

import numpy as np

from mws.compute.blocks import Columns
from mws.compute.lazy import squares
from mws.core.eigen import eigenpairs
from mws.study.labels import Labels
from mws.study.splits import codes_of
from mws.views.traits import sampled_columns

_SAMPLED_COLUMNS = 4096
_MOST_TESTED_SETS, _MOST_TESTED_ROWS = 150, 6  # rows of each set
_UNIFORM_SPREAD = 12**-0.5


class Resemblance(NamedTuple):
    """Independent examples have a share near one half."""

    share: (
        float  # of the outsiders with the nearest labels, how many are less like an example than its fellows
    )
    z: float


class Similarities:
    """How alike a study's examples are, once the labels' effect is taken out. Computed on first use."""

    def __init__(self, x: Columns, labels: Labels) -> None:
        self.x, self.labels = x, labels

    @functools.cached_property
    def standardised(self) -> np.ndarray:
        """Some of the inputs, each with a mean of zero and a sum of squares of one."""
        sample = sampled_columns(self.x, _SAMPLED_COLUMNS)
        sample = sample[:, np.ptp(sample, axis=0) > 0]
        sample -= sample.mean(axis=0)
        return sample / np.sqrt(squares(sample))

    @functools.cached_property
    def _matrix(self) -> np.ndarray:
        explained = orthonormal(_label_regressors(self.labels))
        rest = self.standardised - explained @ (explained.T @ self.standardised)
        values, vectors = eigenpairs(rest @ rest.T, floor=1e-10)
        # A soft whitening, so that a few strong components do not hide what marks each subject.
        rank = max(1, int(np.count_nonzero(values)))
        kept = values / (values + values[min(len(values) // 8, rank // 2)] + np.finfo(float).tiny)
        # Taking out the labels' effect leaves examples with like labels a little unlike, which is put back.
        matrix = (vectors * kept) @ vectors.T + kept.sum() / (
            len(kept) - explained.shape[1]
        ) * explained @ explained.T
        lengths = np.sqrt(matrix.diagonal()) + np.finfo(float).tiny
        return matrix / lengths / lengths[:, None]

    def within(self, sets: np.ndarray, scopes: np.ndarray, known: np.ndarray) -> Resemblance:
        """Compares rows in one set with others of the same scope, ignoring pairs in one `known` set."""
        sizes, shares, variances = np.bincount(sets), [], []
        several = np.flatnonzero(sizes > 1)
        ranks = codes_of(self.labels.filled[:, 0]) if self.labels.classes is None else None
        for code in several[:: -(-len(several) // _MOST_TESTED_SETS) or 1]:
            inside, found = sets == code, []
            rows = np.flatnonzero(inside)
            for row in rows[:: -(-len(rows) // _MOST_TESTED_ROWS)]:
                fellows = rows[known[rows] != known[row]]
                outsiders = np.flatnonzero(~inside & (scopes == scopes[row]))
                if fellows.size and outsiders.size:
                    codes = self.labels.codes
                    gaps = (
                        codes[outsiders] != codes[row]
                        if ranks is None
                        else abs(ranks[outsiders] - ranks[row])
                    )
                    nearest = outsiders[gaps <= np.sort(gaps)[min(len(gaps) - 1, max(5, len(gaps) // 8))]]
                    found.append(np.mean(self._matrix[row, nearest] < self._matrix[row, fellows, None]))
            if found:
                shares.append(np.mean(found))
                variances.append(_UNIFORM_SPREAD**2 / (len(np.unique(known[rows])) - 1))
        if not shares:
            return Resemblance(0.5, 0.0)
        share = float(np.mean(shares))
        return Resemblance(share, float((share - 0.5) * len(shares) / np.sqrt(np.sum(variances))))


def _label_regressors(labels: Labels) -> np.ndarray:
    """Returns columns for a constant and for the labels' effect: each level's, or a smooth curve's."""
    if labels.has_levels:
        return np.eye(labels.codes.max() + 1)[labels.codes]
    room = max(1, (labels.codes.max() + 1) // 3)  # the sets must keep most of their freedom
    scaled = (labels.filled - labels.filled.mean(axis=0)) / labels.filled.std(axis=0)
    powers = np.hstack([scaled, scaled**2, scaled**3])
    return np.column_stack([np.ones(len(scaled)), powers[:, :room]])


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """Returns an orthonormal basis of the space that the columns span."""
    basis, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return basis[:, sizes > 1e-8 * sizes[0]]


def association(regressors: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
    """Returns the share of the targets' variance that the regressors explain, and its z against chance."""
    left, right = (orthonormal(each - each.mean(axis=0)) for each in (regressors, targets))
    if not (freedom := left.shape[1] * right.shape[1]):
        return 0.0, 0.0
    trace = float(np.sum((left.T @ right) ** 2))  # Pillai's, which times the examples is about chi-squared
    return trace / right.shape[1], chi_squared_z((len(targets) - 1) * trace, freedom)


def chi_squared_z(statistic: float, freedom: float) -> float:
    """Returns the normal deviate with the same tail, after Wilson and Hilferty (1931)."""
    spread = 2 / (9 * freedom)
    return float(((statistic / freedom) ** (1 / 3) - 1 + spread) / np.sqrt(spread))
