import jax
import numpy as np
import pytest
from scipy.signal import savgol_filter
from scipy.stats import zscore

from mws.compute import lazy
from mws.data import from_arrays
from mws.study.cleaning import Cleaning, clean, fit_means, fit_removal
from mws.study.fold import Fold
from mws.views.traits import find_traits
from mws.views.transforms import TRANSFORMS, transform
from mws.views.view import VIEWS

RNG = np.random.default_rng(0)
CURVES = 30 + RNG.normal(size=(20, 120)).cumsum(axis=1).cumsum(axis=1) / 100
TRAIN = np.arange(15)


def by_hand(name, x):
    logs = np.log(x)
    return {
        "raw": x,
        "standardised": x / x[TRAIN].std(axis=0),
        "snv": zscore(x, axis=1),
        "arcsinh": np.arcsinh(4 * x / x.mean(axis=1, keepdims=True)),
        "ssm": logs - logs.mean(axis=1, keepdims=True) - logs.mean(axis=0) + logs.mean(),
        "slope": savgol_filter(x, 7, 2, deriv=1)[:, 3:-3],
        "curvature": zscore(savgol_filter(x, 7, 2, deriv=2)[:, 3:-3], axis=1),
    }[name]


@pytest.mark.parametrize("held", [0, 1 << 22])
@pytest.mark.parametrize("name", ["standardised", *TRANSFORMS])
def test_a_view_is_its_preprocessing_about_the_training_mean(name, held, monkeypatch):
    monkeypatch.setattr(lazy, "KEPT_VALUES", held)
    rows = by_hand(name, CURVES)
    rows = rows - rows[TRAIN].mean(axis=0)
    rows /= np.sqrt(np.sum(rows[TRAIN] ** 2) / len(TRAIN))
    metric = Fold(CURVES, TRAIN).metric(VIEWS[name])
    np.testing.assert_allclose(
        np.vstack([metric.gram, metric.held_out.cross]), rows @ rows[TRAIN].T, atol=1e-9
    )
    np.testing.assert_allclose(metric.held_out.squared_norms, np.sum(rows[15:] ** 2, axis=1), atol=1e-9)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_jax_transforms_as_the_host_does(name):
    with jax.enable_x64(True):
        traced = jax.jit(lambda x: transform(name, x))(CURVES)
    np.testing.assert_allclose(traced, transform(name, CURVES)[:, :], atol=1e-9)


def test_views_suit_the_data():
    def suitable(x, ordered):
        return [name for name, view in VIEWS.items() if view.is_default(find_traits(x, ordered))]

    noise = np.random.default_rng(2).normal(size=(20, 120))
    assert "slope" in suitable(CURVES, True) and "slope" not in suitable(CURVES, False)
    assert suitable(noise, True) == ["standardised", "raw", "snv"]
    assert "arcsinh" in suitable(np.exp(1.5 * noise), True)


def test_noisy_inputs_get_less_weight():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(20, 2)) @ rng.normal(size=(2, 200)) + rng.normal(size=(20, 200)) * np.repeat(
        [0.01, 0.1], 100
    )
    scale = Fold(x, TRAIN).metric(VIEWS["snv_noise"]).view.scale
    assert np.median(scale[:100]) > 2 * np.median(scale[100:])


def test_cleaning_is_least_squares_on_the_training_rows():
    rng = np.random.default_rng(4)
    x, age, site = rng.normal(size=(20, 6)), rng.normal(50, 9, 20), np.resize(["a", "b", "c"], 20)
    x[2, 1] = x[17, 1] = np.nan
    data = from_arrays(x, age, confounds={"age": age, "site": site}, impute=True)
    filled = np.where(np.isnan(x), np.nanmean(x[TRAIN], axis=0), x)
    known = np.column_stack([age, site == "b", site == "c"])
    known -= known[TRAIN].mean(axis=0)
    expected = filled - known @ np.linalg.lstsq(known[TRAIN], filled[TRAIN])[0]
    cleaning = fit_removal(
        data, TRAIN, fit_means(data, TRAIN, Cleaning()), {"age": "linear", "site": "levels"}
    )
    np.testing.assert_allclose(clean(cleaning, data), expected, atol=1e-10)
