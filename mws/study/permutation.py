"""Permutations of the labels that respect the design, and the test that they give."""

from typing import NamedTuple

import numpy as np

from mws.study.design import Design
from mws.study.folds import within_groups

WITHIN_GROUPS = "within groups"


class PermutationTest(NamedTuple):
    """The statistic is the held-out R² of the targets, or of the class indicators."""

    p_value: float
    observed: float
    null: np.ndarray  # (permutations,)
    model: str  # "tuned ridge" or "the full model"
    scheme: str


def permutation_scheme(design: Design) -> str:
    if not within_groups(design.targets, design.units).any():
        return "between whole groups" if design.grouped else "between examples"
    return WITHIN_GROUPS if design.grouped else "between all rows"


def permuted_orders(design: Design, count: int, seed: int) -> np.ndarray:
    """Returns (1 + count, examples): the row whose label each example gets. The first is the true order."""
    rng, rows = np.random.default_rng([seed, 1]), np.arange(len(design.units))
    scheme = permutation_scheme(design)
    if scheme in (WITHIN_GROUPS, "between all rows"):
        blocks = design.units if design.grouped else np.zeros_like(rows)
        orders = np.empty((count, len(rows)), int)
        orders[:, np.argsort(blocks, kind="stable")] = np.argsort(
            blocks + rng.random(orders.shape) / 2, axis=1
        )
    else:
        representatives = np.unique(design.units, return_index=True)[1]
        orders = rng.permuted(np.tile(representatives, (count, 1)), axis=1)[:, design.units]
    return np.vstack([rows, orders])


def p_values(observed: np.ndarray, null: np.ndarray) -> np.ndarray:
    """Returns (1 + how many of `null` reach each value) / (1 + permutations). Near ties count."""
    reached = len(null) - np.searchsorted(np.sort(null), observed - 1e-9 * (1 + np.abs(observed)))
    return (1 + reached) / (1 + len(null))
