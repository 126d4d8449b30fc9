"""The untuned recipe, on a one-direction teacher with padded columns."""

import jax
import numpy as np
import pytest
from sklearn.linear_model import RidgeCV

from mws.bottleneck import fit_bottleneck, virtual_basis

RNG = np.random.default_rng(0)
X = np.pad(RNG.normal(size=(200, 10)), ((0, 0), (0, 2))).astype(np.float32)
Y = np.float32(np.tanh(3 * X[:, :1]) + 0.1 * RNG.normal(size=(200, 1)))
MASK = np.arange(200) < 80
_fit = jax.jit(fit_bottleneck)


def fit(x=X, y=Y):
    with jax.enable_x64(True):  # float32 must stay float32 even so
        return jax.tree.map(np.asarray, _fit(jax.random.key(0), x, y, MASK))


def predict(network, x=X):
    return np.tanh(x @ network.hidden_weights.T + network.hidden_bias) @ network.output_weights.T + network[3]


def test_finds_the_direction_and_beats_ridge():
    network = fit()
    ridge = RidgeCV(np.logspace(-3, 3)).fit(X[MASK], Y[MASK, 0]).predict(X)
    assert np.mean((predict(network) - Y)[~MASK] ** 2) < 0.5 * np.mean((ridge - Y[:, 0])[~MASK] ** 2)
    (direction,) = virtual_basis(network.hidden_weights).basis
    assert abs(direction[0]) > 0.98
    assert network.hidden_weights.dtype == np.float32 and not network.hidden_weights[:, 10:].any()


def test_held_out_rows_have_no_influence():
    spoiled = fit(*(np.where(MASK[:, None], array, np.nan) for array in (X, Y)))
    jax.tree.map(np.testing.assert_array_equal, spoiled, fit())


def test_the_inputs_scale_does_not_matter():
    np.testing.assert_allclose(predict(fit(X * 1024), X * 1024), predict(fit()), atol=1e-3)


@pytest.mark.parametrize(("x", "y"), [(0 * X, Y), (X, 0 * Y + 2)])
def test_nothing_to_learn_gives_the_mean(x, y):
    np.testing.assert_allclose(predict(fit(x, y), x), y[MASK].mean(), atol=0.01)


def test_an_exact_fit_cannot_fake_low_rank_with_a_direction_that_the_data_lack():
    rng, y = np.random.default_rng(1), np.eye(4)[np.arange(24) % 4]
    wide = y @ rng.normal(size=(4, 500)) + rng.normal(size=(24, 500))
    left, singular, _ = np.linalg.svd(wide - wide.mean(axis=0), full_matrices=False)
    with jax.enable_x64(True):
        network = _fit(jax.random.key(0), left * singular, (y - 0.25) / y.std(), np.ones(24, bool))
        weights = np.asarray(network.hidden_weights)
    assert np.linalg.norm(weights[:, -1]) < 0.01 * np.linalg.norm(weights)  # centring empties the last axis
    assert len(virtual_basis(np.float32(weights)).basis) == 3
