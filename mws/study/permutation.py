"""Permutations of the labels that respect the design, and the p-values that they give. No JAX."""

from typing import NamedTuple

import numpy as np

from mws.study.labels import Labels
from mws.study.splits import codes_of, within_groups
from mws.study.units import Structure

SIGNIFICANCE = 0.05
_WITHIN_SHARE = 0.2  # of the labels' variance: with less, permuting within groups would barely move them


class Exchange(NamedTuple):
    """A permutation swaps the labels of whole `blocks`, each with another of the same stratum."""

    scheme: str  # completes "permutations ..."
    blocks: np.ndarray  # (examples,), from 0
    strata: np.ndarray  # (examples,), from 0
    within: np.ndarray | None = None  # the groups, where labels never leave theirs
    shifts: bool = False  # labels keep their order within a group, and only move along it


class PermutationTest(NamedTuple):
    """A held-out statistic against its values under permuted labels."""

    p_value: float
    observed: float
    null: np.ndarray  # (permutations,)
    model: str  # "tuned ridge" or "the full model"
    scheme: str
    statistic: str  # "r2" or "auc"

    @classmethod
    def of(cls, statistics: np.ndarray, model: str, exchange: Exchange, labels: Labels) -> "PermutationTest":
        """`statistics` (1 + permutations,) starts with that of the true labels."""
        p_value, name = (
            float(p_values(statistics[0], statistics[1:])),
            "r2" if labels.classes is None else "auc",
        )
        return cls(p_value, float(statistics[0]), statistics[1:], model, exchange.scheme, name)


def choose_exchange(labels: Labels, structure: Structure, grouped: bool, centred: bool) -> Exchange:
    """Labels that vary within the groups are permuted there, and others between whole groups."""
    units, rows = structure.units, np.arange(len(structure.units))
    varying = within_groups(labels.filled, units)
    share = np.mean(varying.var(axis=0) / labels.filled.var(axis=0))
    gaps = codes_of(labels.known)  # swapping only among equals leaves each target with its own examples
    if structure.series is not None and not structure.series.any():
        return Exchange("by shifts along the series", rows, gaps, shifts=True)
    if not grouped and varying.any():
        return Exchange("between all rows", rows, gaps)
    if not grouped or share <= (0 if centred else _WITHIN_SHARE):
        first = np.unique(units, return_index=True)[1][units]
        return Exchange("between whole groups" if grouped else "between examples", units, gaps[first])
    if structure.series is not None:
        return Exchange("by shifts within groups", rows, codes_of(units, gaps), units, shifts=True)
    scheme = "within groups" if structure.blocks.max() == rows[-1] else "of whole blocks within groups"
    return Exchange(scheme, structure.blocks, codes_of(units, gaps), units)


def permuted_orders(exchange: Exchange, count: int, seed: int) -> np.ndarray:
    """Returns (1 + count, examples): the row whose label each example gets. The first is the true order."""
    rng, blocks = np.random.default_rng([seed, 1]), exchange.blocks
    rows, sizes = np.arange(len(blocks)), np.bincount(blocks)
    strata = exchange.strata[np.unique(blocks, return_index=True)[1]]
    keys = rng.random((count, len(sizes)))
    if exchange.shifts:
        keys = (_places(strata) / np.bincount(strata)[strata] + keys[:, strata]) % 1
    donors = np.argsort(strata + keys / 2, axis=1)[:, np.argsort(np.argsort(strata, kind="stable"))][
        :, blocks
    ]
    shuffled = np.argsort(blocks + rng.random((count, len(rows))) / 2, axis=1)
    # Where a block is larger than the one whose labels it takes, it uses some of them twice.
    taken = (sizes.cumsum() - sizes)[donors] + _places(blocks) % sizes[donors]
    return np.vstack([rows, np.take_along_axis(shuffled, taken, axis=1)])


def _places(sets: np.ndarray) -> np.ndarray:
    """Returns each item's place in its own set, from 0."""
    sizes = np.bincount(sets)
    return np.argsort(np.argsort(sets, kind="stable")) - (sizes.cumsum() - sizes)[sets]


def p_values(observed: np.ndarray, null: np.ndarray) -> np.ndarray:
    """Returns (1 + how many of `null` reach each value) / (1 + permutations). Near ties count."""
    reached = len(null) - np.searchsorted(np.sort(null), observed - 1e-9 * (1 + np.abs(observed)))
    return (1 + reached) / (1 + len(null))
