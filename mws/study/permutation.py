"""Permutations of the labels that respect the design, and the test that they give."""

from typing import NamedTuple

import numpy as np

from mws.study.design import Design
from mws.study.folds import within_groups

WITHIN_GROUPS = "within groups"
_WITHIN_SHARE = 0.2  # of the labels' variance: with less, permuting within groups would barely move them


class PermutationTest(NamedTuple):
    """The statistic is the held-out R² of the targets, or of the class indicators."""

    p_value: float
    observed: float
    null: np.ndarray  # (permutations,)
    model: str  # "tuned ridge" or "the full model"
    scheme: str


def permutation_scheme(design: Design) -> str:
    within = within_groups(design.targets, design.units)
    if not design.grouped:
        return "between all rows" if within.any() else "between examples"
    share = np.mean(within.var(axis=0) / design.targets.var(axis=0))
    return WITHIN_GROUPS if share > (0 if design.centred else _WITHIN_SHARE) else "between whole groups"


def permuted_orders(design: Design, count: int, seed: int) -> np.ndarray:
    """Returns (1 + count, examples): the row whose label each example gets. The first is the true order."""
    rng, rows = np.random.default_rng([seed, 1]), np.arange(len(design.units))
    scheme = permutation_scheme(design)
    blocks = np.zeros_like(rows) if scheme == "between all rows" else design.units
    sizes = np.bincount(blocks)
    starts = sizes.cumsum() - sizes
    places = np.argsort(np.argsort(blocks, kind="stable")) - starts[blocks]  # of each row in its block
    shuffled = np.argsort(blocks + rng.random((count, len(rows))) / 2, axis=1)
    donors = np.tile(np.arange(len(sizes)), (count, 1))
    donors = (donors if scheme == WITHIN_GROUPS else rng.permuted(donors, axis=1))[:, blocks]
    # A smaller donor's labels are dealt round again.
    return np.vstack([rows, np.take_along_axis(shuffled, starts[donors] + places % sizes[donors], axis=1)])


def p_values(observed: np.ndarray, null: np.ndarray) -> np.ndarray:
    """Returns (1 + how many of `null` reach each value) / (1 + permutations). Near ties count."""
    reached = len(null) - np.searchsorted(np.sort(null), observed - 1e-9 * (1 + np.abs(observed)))
    return (1 + reached) / (1 + len(null))
