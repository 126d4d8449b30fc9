"""Splits in which groups and exact copies stay whole."""

import numpy as np

MOST_GROUPS_LEFT_OUT_SINGLY = 12
INNER_FOLDS = 10


def find_units(copies: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Numbers from 0 the smallest sets of examples that split no group and no set of copies."""
    if groups is None:
        return copies
    codes = np.unique(groups, return_inverse=True)[1]
    units = codes
    while True:
        joined = _least_within(_least_within(units, copies), codes)
        if np.array_equal(joined, units):
            return np.unique(units, return_inverse=True)[1]
        units = joined


def _least_within(values: np.ndarray, sets: np.ndarray) -> np.ndarray:
    least = np.full(sets.max() + 1, values.max())
    np.minimum.at(least, sets, values)
    return least[sets]


def unit_means(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Returns the mean (units, k) of the rows (examples, k) in each unit, numbered from 0 without gaps."""
    sizes = np.bincount(units)
    return np.add.reduceat(values[np.argsort(units, kind="stable")], sizes.cumsum() - sizes) / sizes[:, None]


def within_groups(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Returns the rows (examples, k) about the mean of their own group."""
    _, first, codes = np.unique(groups, return_index=True, return_inverse=True)
    shifted = values - values[first[codes]]  # so that what is constant in a group becomes exactly zero
    return shifted - unit_means(shifted, codes)[codes]


def deal(units: np.ndarray, count: int, seed: int, strata: np.ndarray | None = None) -> np.ndarray:
    """Returns each example's fold, out of at most `count` of similar size and spread of `strata`."""
    codes = np.unique(units, return_inverse=True)[1]
    sizes = np.bincount(codes)
    if len(sizes) <= count:
        return codes
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(sizes))
    if strata is not None:
        order = order[np.argsort(unit_means(strata[:, None], codes)[order, 0], kind="stable")]
    filled, fold_of = np.zeros(count), np.zeros(len(sizes), int)
    for start in range(0, len(order), count):
        hand = order[start : start + count]
        hand = hand[np.argsort(-sizes[hand], kind="stable")]
        emptiest = np.lexsort((rng.random(count), filled))[: len(hand)]
        fold_of[hand] = emptiest
        filled[emptiest] += sizes[hand]
    return fold_of[codes]


def outer_folds(units: np.ndarray, seed: int) -> np.ndarray:
    """Returns the folds that give the score. They ignore the labels, which keeps permutation tests exact."""
    if units.max() < MOST_GROUPS_LEFT_OUT_SINGLY:
        return units
    return deal(units, 10 if len(units) <= 1000 else 5, seed)
