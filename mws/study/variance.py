"""The partition of each component's variation by group and by stimulus level (Lautrup et al., eq. 3)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mws.errors import InputError
from mws.study.splits import within_groups


class VariancePartition(NamedTuple):
    """Sums of squares, shape (components,): `total = group + level + shared + residual`."""

    total: np.ndarray
    group: np.ndarray  # explained by the groups (subjects) and not by the levels
    level: np.ndarray  # explained by the levels (frequencies) and not by the groups
    shared: np.ndarray  # zero in a balanced design; otherwise of either sign
    residual: np.ndarray
    group_chance: float  # the share of `total` that pure noise gives to `group`
    level_chance: float


def variance_partition(
    coordinates: ArrayLike, groups: ArrayLike | None, levels: ArrayLike
) -> VariancePartition:
    """Partitions each column of `coordinates` (examples, components), in any design.

    `groups` and `levels` hold one label per example, and each distinct value is a category, so bin a
    continuous target first. Each factor gets what it adds to a least-squares fit of the other. In a
    balanced design that is the paper's eq. 3, with the multiplicities that it leaves out.
    """
    values = np.asarray(coordinates, np.float64)
    if values.ndim != 2 or len(values) < 2 or not np.isfinite(values).all():
        raise InputError(
            f"The coordinates, of shape {values.shape}, must be a finite examples × components matrix."
        )
    values = values - values.mean(axis=0)
    group_codes = _codes(np.zeros(len(values)) if groups is None else groups, len(values), "groups")
    level_codes = _codes(levels, len(values), "levels")
    group_count, level_count = group_codes.max() + 1, level_codes.max() + 1

    # Removing the means of the factor with more categories leaves a small least-squares problem.
    few, many = sorted((group_codes, level_codes), key=np.max)
    basis, singular, _ = np.linalg.svd(within_groups(np.eye(few.max() + 1)[few], many), full_matrices=False)
    basis = basis[:, singular > 1e-8]
    remainder = within_groups(values, many)
    residual = _squares(remainder - basis @ (basis.T @ remainder))
    rank = many.max() + 1 + basis.shape[1]

    total = _squares(values)
    group = np.maximum(_squares(within_groups(values, level_codes)) - residual, 0)
    level = np.maximum(_squares(within_groups(values, group_codes)) - residual, 0)
    chances = (float((rank - count) / (len(values) - 1)) for count in (level_count, group_count))
    return VariancePartition(total, group, level, total - group - level - residual, residual, *chances)


def _codes(labels: ArrayLike, examples: int, name: str) -> np.ndarray:
    if np.shape(labels) != (examples,):
        raise InputError(
            f"There are {examples} examples but {name} of shape {np.shape(labels)}. Give one each."
        )
    return np.unique(np.asarray(labels), return_inverse=True)[1]


def _squares(values: np.ndarray) -> np.ndarray:
    return np.sum(values**2, axis=0)
