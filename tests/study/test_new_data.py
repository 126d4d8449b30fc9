"""Validating a model, moving it to a new instrument, and estimating absent inputs."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import metrics

import mws

P = 48
RNG, AXIS = np.random.default_rng(1), np.linspace(0, 1, 80)
HEIGHTS = RNG.uniform(1, 2, (P + 120, 4))
CLEAN = HEIGHTS @ np.exp(-(((AXIS - np.array([[0.2], [0.4], [0.6], [0.8]])) / 0.15) ** 2))
X, Y = CLEAN + RNG.normal(0, 0.01, CLEAN.shape), 10 * HEIGHTS[:, 0] + RNG.normal(0, 0.1, P + 120)
SECOND = CLEAN + 0.3 * np.sin(7 * AXIS) + 0.2 + RNG.normal(0, 0.01, CLEAN.shape)
KINDS, SITES = np.array([*"abc"])[HEIGHTS[:, :3].argmax(axis=1)], np.arange(P + 120) // 12


@pytest.fixture(scope="module")
def model():
    return mws.fit(X[:P], Y[:P], method="linear")


def rmse(model, x):
    return metrics.root_mean_squared_error(Y[P:], model.predict(x[P:]))


def coverage(model, x):
    low, high = model.predict_interval(x[P:])
    return np.mean((low <= Y[P:]) & (Y[P:] <= high))


def test_a_validation_of_values_agrees_with_scikit_learn_and_scipy(model, tmp_path):
    x = np.vstack([X[P:-6], SECOND[-6:]])
    checked, predicted, accepted = (
        model.validate(x, Y[P:], permutations=99),
        model.predict(x),
        model.screen(x).accepted,
    )
    assert checked.score == pytest.approx(metrics.r2_score(Y[P:], predicted)) and checked.p_value == 0.01
    assert checked.interval[0] < checked.score < checked.interval[1]
    assert checked.metrics["bias_p"] == pytest.approx(stats.ttest_rel(predicted, Y[P:]).pvalue)
    assert checked.metrics["coverage_90"] == pytest.approx(coverage(model, np.vstack([X[:P], x])))
    assert checked.subsets["accepted"]["score"] == pytest.approx(
        metrics.r2_score(Y[P:][accepted], predicted[accepted])
    )
    checked.save(tmp_path)
    assert json.loads((tmp_path / "summary.json").read_text())["score"] == checked.score
    assert_allclose(pd.read_csv(tmp_path / "predictions.csv")["prediction"], predicted)
    assert not model.validate(X[P:], Y[P:][::-1]).has_skill


def test_a_validation_of_classes_draws_its_confusion_roc_and_calibration(tmp_path):
    model = mws.fit(X[:P], KINDS[:P], method="linear")
    checked = model.validate(X[P:], KINDS[P:])
    assert_array_equal(checked.confusion, metrics.confusion_matrix(KINDS[P:], model.predict(X[P:])))
    expected = metrics.roc_auc_score(KINDS[P:], model.predict_proba(X[P:]), multi_class="ovr")
    assert checked.metrics["auc"] == pytest.approx(expected)
    checked.save(tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(f'id="{name}"' in page for name in ("confusion", "roc", "calibration", "methods"))
    only = P + np.flatnonzero(KINDS[P:] == "a")
    assert "all of one class" in model.validate(X[only], KINDS[only]).verdict[0]
    with pytest.raises(mws.InputError, match="and not 'z'"):
        model.validate(X[P:], np.append(KINDS[P:-1], "z"))


def test_copies_are_named_and_left_out_and_known_groups_are_reported_apart():
    model = mws.fit(X[:P], Y[:P], groups=SITES[:P], method="linear")
    x = pd.DataFrame(X[P - 2 :].round(6), index=[f"new{k}" for k in range(122)])
    checked = model.validate(x, Y[P - 2 :], groups=SITES[P - 2 :] - 1)
    assert checked.copies.tolist() == ["new0", "new1"] and "'new0'" in checked.findings[0]
    assert checked.score == pytest.approx(metrics.r2_score(Y[P:], model.predict(X[P:])), abs=1e-5)
    assert [checked.subsets[name]["examples"] for name in ("known_groups", "new_groups")] == [12, 108]
    assert [row["examples"] for row in checked.by_group] == [12] * 10
    with pytest.raises(mws.InputError, match="has not seen"):
        model.validate(X[:P], Y[:P])


def test_replicates_in_a_new_set_count_once(model):
    rows = P + np.arange(24) // 4
    checked = model.validate(X[rows] + np.random.default_rng(1).normal(0, 1e-3, (24, 80)), Y[rows])
    assert checked.units.max() + 1 == 6 and "not independent" in checked.findings[0]


@pytest.mark.parametrize("known", [{"x_old": X[:10]}, {"y": Y[:10]}], ids=["paired", "labelled"])
def test_ten_standards_move_a_model(model, known, tmp_path):
    model.transfer(SECOND[:10], **known).save(tmp_path / "moved.npz")
    moved = mws.load(tmp_path / "moved.npz")
    assert rmse(model, SECOND) > 5 * rmse(model, X) and not model.screen(SECOND[P:]).accepted.any()
    assert rmse(moved, SECOND) < 1.3 * rmse(model, X) and coverage(moved, SECOND) >= 0.8
    assert moved.screen(SECOND[P:]).accepted.mean() >= 0.8
    assert not moved.screen(SECOND[P:] + np.cos(40 * AXIS) / 5).accepted.any()
    assert moved.correction.error_after < moved.correction.error_before / 3
    assert_allclose(moved.as_jax()(SECOND[P:]), moved.outputs(SECOND[P:]), rtol=1e-4)
    assert rmse(moved.update(SECOND[10:14], Y[10:14]), SECOND) < 1.5 * rmse(model, X)


def test_the_same_instrument_needs_no_correction(model):
    assert model.transfer(X[P : P + 10], y=Y[P : P + 10]).correction.name == "none"


def test_a_change_of_gain_gets_a_slope(model):
    moved = model.transfer(1.5 * X[:10], y=Y[:10])
    assert moved.correction.name == "slope and bias" and rmse(moved, 1.5 * X) < 1.5 * rmse(model, X)


def test_a_classifier_moves_too():
    moved = mws.fit(X[:P], KINDS[:P], method="linear").transfer(SECOND[:10], x_old=X[:10])
    assert np.mean(moved.predict(SECOND[P:]) == KINDS[P:]) > 0.8


def test_standards_pair_by_their_ids(model):
    new, old = (pd.DataFrame(x[:5], index=[*"abcde"]) for x in (SECOND, X))
    assert_allclose(model.transfer(new, old[::-1]).predict(X), model.transfer(SECOND[:5], X[:5]).predict(X))
    with pytest.raises(mws.InputError, match="'e' are unmatched"):
        model.transfer(new, old.rename({"e": "f"}))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((SECOND[:5],), "--old or --target"),
        ((SECOND[:2], X[:2]), "Too few standards"),
        ((SECOND[:5], X[:6]), "unmatched: 5"),
        ((SECOND[:5, 1:], X[:5]), "79"),
    ],
)
def test_bad_standards_are_refused(model, arguments, message):
    with pytest.raises(mws.InputError, match=message):
        model.transfer(*arguments)


def test_a_few_examples_of_a_new_kind_leave_intervals_that_hold(model):
    noisy = SECOND + np.random.default_rng(2).normal(0, 0.1, SECOND.shape)
    assert coverage(model.update(noisy[:5], Y[:5]), noisy) >= 0.8


def test_absent_inputs_are_estimated_and_widen_the_interval(model):
    absent = (AXIS > 0.1) & (AXIS < 0.3)
    x, whole = np.where(absent, np.nan, X[P:]), model.predict(X[P:])
    by_mean = model.predict(np.where(absent, X[:P].mean(axis=0), X[P:]))
    assert np.linalg.norm(model.predict(x, impute=True) - whole) < 0.2 * np.linalg.norm(by_mean - whole)
    widths = [np.ptp(model.predict_interval(each, impute=True), axis=0) for each in (x, X[P:])]
    assert (widths[0] > widths[1]).all()
    assert model.screen(x, impute=True).accepted.mean() > 0.8
    with pytest.raises(mws.InputError, match="impute"):
        model.predict(x)
    with pytest.raises(mws.InputError, match="Too few inputs remain"):
        model.predict(np.where(AXIS < 0.7, np.nan, X[P:]), impute=True)


def test_gaps_in_training_are_estimated_where_that_beats_the_mean():
    rng = np.random.default_rng(3)
    gaps = rng.random((P, 80)) < 0.1
    x = np.where(gaps, np.nan, X[:P])
    by_mean = mws.fit(np.where(gaps, np.nanmean(x, axis=0), x), Y[:P], method="linear")
    assert rmse(mws.fit(x, Y[:P], impute=True, method="linear"), X) < 0.7 * rmse(by_mean, X)
    noise = np.where(gaps, np.nan, rng.normal(size=(P, 80)))
    assert not mws.fit(noise, Y[:P], impute=True, method="linear").cleaning.estimates.values.size
