"""Tasks, folds, permutations and scores."""

import numpy as np
import pytest
from mws.study.design import make_design
from mws.study.fitted import softmax
from scipy import stats
from scipy.optimize import minimize
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import balanced_accuracy_score, log_loss, r2_score

import mws
from mws.data import from_arrays
from mws.study import blending, folds, permutation, scores

X = np.random.default_rng(0).normal(size=(24, 5))


def design_of(y, groups=None, x=X, **settings):
    return make_design(from_arrays(x, y, groups=groups), mws.Settings(**settings))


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
    assert design_of(np.resize(values, 24), task=task).task == expected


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
        (X, X[:, 0], {"sead": 1}, "Unknown setting 'sead'"),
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
    units = folds.find_units(copies, groups)
    _, expected = connected_components((groups[:, None] == groups) | (copies[:, None] == copies))
    np.testing.assert_array_equal(units[:, None] == units, expected[:, None] == expected)
    dealt = folds.deal(units, 5, seed, rng.normal(size=60))
    assert set(dealt) == set(range(5))
    assert (dealt[:, None] == dealt)[units[:, None] == units].all()


def test_up_to_twelve_groups_are_left_out_singly():
    assert len(set(folds.outer_folds(np.arange(36) % 12, 0))) == 12
    assert len(set(folds.outer_folds(np.arange(39) % 13, 0))) == 10


def test_permutations_respect_the_design():
    groups = np.array([0, 1, 2, 3, 4, 5] * 3 + [0] * 6)
    within = permutation.permuted_orders(design_of(X[:, 0], groups), 50, 0)
    assert (groups[within] == groups).all() and (np.sort(within) == np.arange(24)).all()
    between = permutation.permuted_orders(design_of(groups * 1.5, groups), 50, 0)
    for order in between:
        assert len(set(zip(groups, groups[order], strict=True))) == len(set(groups[order])) == 6
    assert len({tuple(order) for order in within}) == 51 and len({tuple(order) for order in between}) > 40


def test_p_values_count_ties():
    np.testing.assert_allclose(
        permutation.p_values(np.array([0, 2 + 1e-13, 9]), np.arange(1.0, 5)), [1, 0.8, 0.2]
    )


def test_scores_match_scikit_learn_and_scipy():
    y, predicted = X[:, 0], X[:, :1] + X[:, 1:2] / 2
    design = design_of(y)
    assert scores.score(design, scores.losses(design, predicted)).value == pytest.approx(
        r2_score(y, predicted)
    )
    np.testing.assert_allclose(
        scores.mean_of(y, np.arange(24))[1:], stats.ttest_1samp(y, 0).confidence_interval()
    )
    labels, chances = np.arange(24) % 5 % 3, softmax(X[:, :3])
    metrics = scores.other_metrics(design_of(labels, task="classification"), chances, None)
    assert metrics["log_loss"] == pytest.approx(log_loss(labels, chances))
    assert metrics["balanced_accuracy"] == pytest.approx(
        balanced_accuracy_score(labels, chances.argmax(axis=1))
    )


def test_intervals_cover_the_truth_when_subjects_differ():
    rng, groups = np.random.default_rng(1), np.arange(120) // 10
    x, hits = rng.normal(size=(120, 2)), []
    for _ in range(300):
        y = rng.normal(size=120)
        errors = 0.5 * rng.normal(size=12)[groups] + 0.5 * rng.normal(size=120)
        values, classes = design_of(y, groups, x), design_of(y > 0, groups, x)
        r2 = scores.score(values, errors**2 / y.var())
        accuracy = scores.score(classes, 1.0 * (rng.random(120) < rng.uniform(0, 0.6, 12)[groups]))
        hits.append([r2.low < 0.5 < r2.high, accuracy.low < 0.7 < accuracy.high])
    assert (np.abs(np.mean(hits, axis=0) - 0.95) < 0.04).all()


def test_blend_weights_solve_their_problem_on_the_simplex():
    residuals = X.T * np.array([1, 1.1, 1.3, 3, 1.2])[:, None] + X[:, 0]
    products = residuals @ residuals.T
    products = products / products.diagonal().min() + blending._EVENNESS * np.eye(5)
    expected = minimize(
        lambda w: w @ products @ w,
        np.full(5, 0.2),
        bounds=[(0, 1)] * 5,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    ).x
    np.testing.assert_allclose(
        blending.blend_weights(residuals[:, :, None], True, False)[:, 0], expected, atol=1e-5
    )


def test_calibration_recovers_a_known_temperature():
    rng = np.random.default_rng(2)
    outputs = rng.normal(size=(5000, 3))
    labels = (outputs / 0.5 + rng.gumbel(size=outputs.shape)).argmax(axis=1)
    temperature, offsets = blending.calibrate_classes(outputs, np.eye(3)[labels])
    assert temperature == pytest.approx(0.5, rel=0.06) and np.abs(offsets).max() < 0.05
