"""Units, which are the sets of examples that no split may part, and the outer folds."""

import numpy as np

MOST_GROUPS_LEFT_OUT_SINGLY = 12
_MANY_EXAMPLES = 300  # from here five folds lose little to ten, and take half the time


def codes_of(*labels: np.ndarray) -> np.ndarray:
    """Numbers from 0 the distinct values of one array (examples,), or the combinations of several."""
    codes = np.zeros(len(labels[0]), int)
    for values in labels:
        own = np.unique(values, return_inverse=True, axis=0 if values.ndim > 1 else None)[1].ravel()
        codes = np.unique(codes * (own.max() + 1) + own, return_inverse=True)[1]
    return codes


def join_sets(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Numbers from 0 the smallest sets of examples that split no set of either. Both are codes from 0."""
    units = second
    while True:
        joined = _least_within(_least_within(units, first), second)
        if np.array_equal(joined, units):
            return codes_of(units)
        units = joined


def _least_within(values: np.ndarray, sets: np.ndarray) -> np.ndarray:
    least = np.full(sets.max() + 1, values.max())
    np.minimum.at(least, sets, values)
    return least[sets]


def splits_none(units: np.ndarray, sets: np.ndarray) -> bool:
    """Whether each of the `sets` lies within one of the `units`."""
    return bool(codes_of(units, sets).max() == codes_of(sets).max())


def unit_means(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Returns the mean (units, k) of the rows (examples, k) in each unit, numbered from 0 without gaps."""
    sizes = np.bincount(units)
    return np.add.reduceat(values[np.argsort(units, kind="stable")], sizes.cumsum() - sizes) / sizes[:, None]


def within_groups(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Returns the rows (examples, k) about the mean of their own group."""
    _, first, codes = np.unique(groups, return_index=True, return_inverse=True)
    shifted = values - values[first[codes]]  # so that what is constant in a group becomes exactly zero
    return shifted - unit_means(shifted, codes)[codes]


def random_folds(units: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Returns each example's fold, out of at most `count` of similar size."""
    codes = codes_of(units)
    sizes = np.bincount(codes)
    if len(sizes) <= count:
        return codes
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(sizes))
    filled, fold_of = np.zeros(count), np.zeros(len(sizes), int)
    for start in range(0, len(order), count):  # of each few units, the largest goes to the emptiest fold
        some = order[start : start + count]
        some = some[np.argsort(-sizes[some], kind="stable")]
        emptiest = np.lexsort((rng.random(count), filled))[: len(some)]
        fold_of[some] = emptiest
        filled[emptiest] += sizes[some]
    return fold_of[codes]


def outer_folds(units: np.ndarray, seed: int) -> np.ndarray:
    """Returns the folds that give the score. They ignore the labels, which keeps permutation tests exact."""
    if units.max() < MOST_GROUPS_LEFT_OUT_SINGLY:
        return units
    return random_folds(units, 10 if len(units) < _MANY_EXAMPLES else 5, seed)
