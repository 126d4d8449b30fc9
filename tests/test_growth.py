import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mws
from mws.study.examples import joined, surprises

RNG = np.random.default_rng(0)
SOURCES = RNG.normal(size=(24, 3))
X = SOURCES @ RNG.normal(size=(3, 30)) + 0.2 * RNG.normal(size=(24, 30))
Y, GROUPS = SOURCES[:, 0], np.repeat(list("abcd"), 6)


def linear(x, y, **options):
    return mws.fit(x, y, method="linear", **options)


@pytest.mark.parametrize("method", ["linear", "committee"])
def test_a_loaded_model_grows_into_the_refit(method, tmp_path):
    mws.fit(X[:18], Y[:18], groups=GROUPS[:18], method=method, seed=3).save(tmp_path / "model.npz")
    model = mws.load(tmp_path / "model.npz")
    before = model.predict(X)
    grown = model.update(X[18:], Y[18:], groups=GROUPS[18:])
    refit = mws.fit(X, Y, groups=GROUPS, method=method, seed=3)
    assert_allclose(grown.predict_interval(X + 0.1), refit.predict_interval(X + 0.1), atol=1e-9)
    assert_allclose(grown.screen(X + 0.1)[:-1], refit.screen(X + 0.1)[:-1], atol=1e-9)
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("y", [Y, SOURCES[:, :2], np.where(Y > 0, "high", "low")])
def test_one_example_at_a_time(y):
    grown = linear(X[:23], y[:23], groups=GROUPS[:23]).update(X[23], y[23], groups="d")
    assert_allclose(grown.outputs(X), linear(X, y, groups=GROUPS).outputs(X), atol=1e-9)
    assert grown.training.ids[-1] == "24"


def test_gaps_and_confounds_are_learned_again():
    x, age = X.copy(), SOURCES[:, 1]
    x[[0, 20], [3, 4]] = np.nan
    grown = linear(x[:18], Y[:18], confounds=age[:18], impute=True).update(x[18:], Y[18:], confounds=age[18:])
    refit = linear(x, Y, confounds=age, impute=True)
    assert_allclose(grown.predict(x, confounds=age), refit.predict(x, confounds=age), atol=1e-9)


def test_frames_align_by_name():
    x, y = pd.DataFrame(X).add_prefix("gene"), pd.DataFrame(SOURCES[:, :2], columns=["fat", "water"])
    model = linear(x[:18], y[:18])
    data = joined(model, x.iloc[18:, ::-1], y.iloc[18:, ::-1])
    assert_array_equal(data.x, X)
    assert_array_equal(data.y, y)
    assert_array_equal(joined(model, x.iloc[18], y.iloc[18, ::-1]).y, y[:19])
    with pytest.raises(mws.InputError, match="different orders"):
        model.update(x[18:], y[18:][::-1])


def test_a_new_class_is_learned_and_pointed_out():
    y = np.append(np.where(Y[:18] > 0, "1", "2b"), ["3"] * 6)
    model = linear(X[:18], y[:18])
    grown = model.update(X[18:], y[18:])
    assert grown.classes.tolist() == ["1", "2b", "3"] and surprises(model, grown) == ["New classes: '3'."]
    assert joined(model, X[18], 1).y[-1] == "1"


def test_measurements_do_not_become_classes():
    model = linear(X[:18], Y[:18] > 0)
    assert joined(model, X[18], 1).y.dtype == bool
    with pytest.raises(mws.InputError, match="fractions"):
        model.update(X[18:], Y[18:])


def test_the_task_stays_as_it_was():
    model = linear(X[:18], np.sign(Y[:18]), task="regression")
    assert model.update(X[18:], np.sign(Y[18:])).task == "regression"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": None}, "no target"),
        ({"y": Y[19:]}, "6 examples but 5"),
        ({"y": ["high"] * 6}, "same form"),
        ({"y": SOURCES[18:]}, "same targets"),
        ({"x": X[18:, 1:]}, "29"),
        ({"x": X[18:] * np.nan}, "missing"),
        ({"groups": None}, "fitted with groups"),
        ({"confounds": Y[18:]}, "confounds"),
    ],
)
def test_examples_unlike_the_models_are_refused(changes, message):
    model = linear(X[:18], Y[:18], groups=GROUPS[:18])
    with pytest.raises(mws.InputError, match=message):
        model.update(**{"x": X[18:], "y": Y[18:], "groups": GROUPS[18:]} | changes)
