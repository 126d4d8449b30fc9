"""Tasks, folds and permutations."""

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

import mws
from mws.data import from_arrays
from mws.study import permutation, splits
from mws.study.plan import make_plan

X = np.random.default_rng(0).normal(size=(24, 5))


def plan_of(y, groups=None, **settings):
    return make_plan(from_arrays(X, y, groups=groups), mws.Settings(**settings))


@pytest.mark.parametrize(
    ("values", "task", "expected"),
    [
        (["a", "b", "c"], "auto", "classification"),
        ([True, False], "auto", "classification"),
        ([0.5, 2.5], "auto", "classification"),
        ([1, 2, 3], "auto", "regression"),
        ([1, 2, 3], "classification", "classification"),
        ([0, 1], "regression", "regression"),
    ],
)
def test_the_task_follows_the_target(values, task, expected):
    assert plan_of(np.resize(values, 24), task=task).labels.task == expected


@pytest.mark.parametrize(
    ("x", "y", "options", "cause"),
    [
        (np.where(np.eye(24, 5), np.nan, X), X[:, 0], {}, "NaN"),
        (X, X[:23, 0], {}, "24 examples but 23"),
        (X, ["a"] * 24, {}, "one class"),
        (X, X[:, 0], {"groups": [7] * 24}, "one group"),
        (X[:3], X[:3, 0], {}, "Too few examples"),
        (np.ones((24, 5)), X[:, 0], {}, "1 differ"),
        (X, None, {}, "no target"),
        (X, [f"id{k}" for k in range(24)], {}, "24 classes"),
        (X, ["a", "b"] * 12, {"task": "regression"}, "needs numbers"),
        (X, X[:, 0], {"method": "forest"}, "cannot be 'forest'"),
        (X, X[:, 0], {"members": "forest"}, "cannot be 'forest'"),
        (X, ["a", "b"] * 12, {"positive": "c"}, "classes are 'a'"),
        (X, X[:, 0], {"positive": "a"}, "names a class"),
        (X, X[:, 0], {"permutations": -1}, "zero or more"),
        (X, X[:, 0], {"center_groups": True}, "needs groups"),
        (X, X[:, 0], {"views": "ssm"}, "logarithms"),
        (X[np.arange(24) % 12], X[:, 0], {"groups": np.arange(24) // 12}, "Exact copies"),
    ],
)
def test_bad_studies_are_refused_by_cause(x, y, options, cause):
    with pytest.raises(mws.InputError, match=cause):
        mws.fit(x, y, **options)


def test_two_groups_cannot_be_both_tuned_and_tested():
    with pytest.raises(mws.InputError, match="only 2 groups"):
        mws.evaluate(X, X[:, 0], groups=np.arange(24) % 2)


@pytest.mark.parametrize("seed", range(20))
def test_units_are_connected_and_no_fold_splits_one(seed):
    rng = np.random.default_rng(seed)
    groups, copies = rng.integers(40, size=60), np.unique(rng.integers(200, size=60), return_inverse=True)[1]
    units = splits.join_sets(copies, splits.codes_of(groups))
    _, expected = connected_components((groups[:, None] == groups) | (copies[:, None] == copies))
    np.testing.assert_array_equal(units[:, None] == units, expected[:, None] == expected)
    dealt = splits.random_folds(units, 5, seed)
    assert set(dealt) == set(range(5))
    assert (dealt[:, None] == dealt)[units[:, None] == units].all()


def test_up_to_twelve_groups_are_left_out_singly():
    assert len(set(splits.outer_folds(np.arange(36) % 12, 0))) == 12
    assert len(set(splits.outer_folds(np.arange(39) % 13, 0))) == 10


def test_permutations_respect_the_design():
    groups = np.array([0, 1, 2, 3, 4, 5] * 3 + [0] * 6)
    within = permutation.permuted_orders(plan_of(X[:, 0], groups).exchange, 50, 0)
    assert (groups[within] == groups).all() and (np.sort(within) == np.arange(24)).all()
    between = permutation.permuted_orders(plan_of(groups * 1.5, groups).exchange, 50, 0)
    for order in between:
        assert len(set(zip(groups, groups[order], strict=True))) == len(set(groups[order])) == 6
    assert len({tuple(order) for order in within}) == 51 and len({tuple(order) for order in between}) > 40


def test_p_values_count_ties():
    np.testing.assert_allclose(
        permutation.p_values(np.array([0, 2 + 1e-13, 9]), np.arange(1.0, 5)), [1, 0.8, 0.2]
    )
