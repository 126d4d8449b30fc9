import pickle
import subprocess
import sys

import nibabel
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import mws
from mws.sklearn import MWSClassifier, MWSRegressor, SignalSpace

RNG = np.random.default_rng(0)
SOURCES = RNG.normal(size=(24, 3))
X = SOURCES @ RNG.normal(size=(3, 30)) + 0.2 * RNG.normal(size=(24, 30))
Y, GROUPS = SOURCES[:, 0], np.repeat(list("abcd"), 6)
LABELS = np.where(Y > 0, "high", "low")
QUICK = [SignalSpace(), MWSRegressor("linear"), MWSClassifier("linear")]


@estimator_checks.parametrize_with_checks(QUICK)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", QUICK, ids=repr)
def test_feature_names_are_checked(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize(
    ("estimator", "y"), [(MWSRegressor(), Y), (MWSClassifier(), LABELS)], ids=["values", "classes"]
)
def test_the_defaults_are_mws_fit_and_survive_pickling(estimator, y):
    fitted, model = clone(estimator).fit(X, y, groups=GROUPS), mws.fit(X, y, groups=GROUPS)
    assert_array_equal(fitted.predict(X + 0.1), model.predict(X + 0.1))
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(X + 0.1), model.predict(X + 0.1))
    assert_array_equal(fitted.screen(X + 0.1), model.screen(X + 0.1))


def test_intervals_are_shaped_like_the_target():
    estimator = MWSRegressor("linear", screening=False, random_state=np.random.RandomState(0)).fit(
        X, Y[:, None]
    )
    low, high = estimator.predict_interval(X, 0.8)
    assert low.shape == (24, 1) and (low < estimator.predict(X)).all() and (estimator.predict(X) < high).all()


def test_routed_groups_reach_the_inner_splits():
    pipeline = make_pipeline(SignalSpace(), MWSRegressor("linear"))
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(pipeline, {"signalspace__n_components": [1, 3]}, cv=GroupKFold(4))
        search.fit(X, Y, groups=GROUPS)
        held_out = cross_val_predict(
            MWSRegressor("linear"), X, Y, cv=GroupKFold(4), params={"groups": GROUPS}
        )
    assert search.best_params_ == {"signalspace__n_components": 3}
    assert_array_equal(search.best_estimator_[-1].model_.training.groups, GROUPS)
    ours = mws.evaluate(X, Y, groups=GROUPS, method="linear", permutations=0)
    assert_allclose(held_out, ours.predictions, atol=1e-6)


def test_the_model_keeps_the_column_names():
    frame = pd.DataFrame(X).add_prefix("gene")
    estimator = MWSRegressor("linear").fit(frame, Y)
    assert_allclose(estimator.model_.predict(frame.iloc[:, ::-1]), estimator.predict(frame))
    assert list(SignalSpace(2).set_output(transform="pandas").fit_transform(frame)) == [
        "signalspace0",
        "signalspace1",
    ]


def test_signal_space_is_pca():
    ours, theirs = SignalSpace(3).fit(X), PCA(3).fit(X)
    assert_allclose(np.abs(ours.components_ @ theirs.components_.T), np.eye(3), atol=1e-9)
    assert_allclose(ours.eigenvalues_, theirs.singular_values_**2)
    assert_allclose(*(each.inverse_transform(each.transform(X + 1)) for each in (ours, theirs)))
    assert SignalSpace(100).fit(X).n_components_ == 23
    with pytest.raises(mws.InputError, match="n_components"):
        SignalSpace(0.9).fit(X)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_after_a_nifti_masker():
    from nilearn.maskers import NiftiMasker

    images = [nibabel.Nifti1Image(row.reshape(2, 3, 5), np.eye(4)) for row in X]
    masker = NiftiMasker(nibabel.Nifti1Image(np.ones((2, 3, 5), np.uint8), np.eye(4)), reports=False)
    pipeline = make_pipeline(masker, MWSClassifier("linear")).fit(
        images, LABELS, mwsclassifier__groups=GROUPS
    )
    expected = mws.fit(X, LABELS, groups=GROUPS, method="linear").predict_proba(X)
    assert_allclose(pipeline.predict_proba(images), expected, atol=1e-3)
    assert masker.inverse_transform(pipeline[-1].model_.sensitivity()).shape[:3] == (2, 3, 5)


def test_no_global_jax_setting_changes():
    script = """
import os, jax, numpy as np
before = dict(jax.config.values), dict(os.environ)
import mws, mws.bottleneck, mws.sweep
from mws.sklearn import MWSRegressor, SignalSpace
x = np.random.default_rng(0).normal(size=(24, 30))
MWSRegressor("linear").fit(SignalSpace().fit_transform(x), x[:, 0])
assert all(jax.config.values[name] == value for name, value in before[0].items())
assert {k: v for k, v in os.environ.items() if k.startswith(("JAX", "XLA"))}.items() <= before[1].items()
assert jax.numpy.zeros(1).dtype == np.float32
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=200)
