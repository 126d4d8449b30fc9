"""Models on the Gram matrix, against the same models on the inputs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import multivariate_normal
from sklearn.cross_decomposition import PLSRegression
from sklearn.gaussian_process.kernels import RBF, Matern
from sklearn.linear_model import Ridge

from mws.core import gauss_newton, ridge, wide
from mws.core.adaptive import fit_adaptive_net
from mws.core.pls import pls_path

P, USED = 24, 20
MASK = 1.0 * (np.arange(P) < USED)
FOLDS = np.pad(np.arange(USED).reshape(5, 4), ((0, 1), (0, 1)), constant_values=P)


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def study(inputs, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(1, 1, (P, inputs)) / inputs**0.5
    return x, np.tanh(3 * (x - x.mean(axis=0)) @ rng.normal(size=(inputs, 2))) + rng.normal(2, 0.1, (P, 2))


@pytest.mark.parametrize("inputs", [4, 60])
def test_ridge_and_its_left_out_residuals_match_refits(inputs):
    x, y = study(inputs)
    basis = ridge.diagonalise(x @ x.T, MASK)
    expected = Ridge(0.03).fit(x[:USED], y[:USED]).coef_
    np.testing.assert_allclose(ridge.ridge_coefficients(basis, y, 0.03).T @ x, expected, atol=1e-9)
    np.testing.assert_allclose(ridge.ridge_solver(x @ x.T, MASK, 0.03)(y).T @ x, expected, atol=1e-9)
    residuals = ridge.left_out_residuals(basis, y, FOLDS, 0.03)
    for index, rows in enumerate(FOLDS[:5, :4]):
        others = np.setdiff1d(np.arange(USED), rows)
        refit = Ridge(0.03).fit(x[others], y[others])
        np.testing.assert_allclose(residuals[index, :4], y[rows] - refit.predict(x[rows]), atol=1e-9)
    assert not residuals[5].any() and not residuals[:, 4].any()


def test_evidence_is_the_gaussian_likelihood_of_the_contrasts():
    x, y = study(60)
    contrasts = np.linalg.svd(np.ones((1, USED)))[2][1:]
    inputs, values = contrasts @ x[:USED], contrasts @ y[:USED, 0]
    expected = []
    for decay in ridge.DECAYS:
        covariance = inputs @ inputs.T + decay * np.eye(USED - 1)
        scale = values @ np.linalg.solve(covariance, values) / len(values)
        expected.append(-multivariate_normal(cov=scale * covariance).logpdf(values))
    ours = ridge.negative_log_evidence(ridge.diagonalise(x @ x.T, MASK), y, False)[:, 0]
    np.testing.assert_allclose(np.diff(ours), np.diff(expected), atol=1e-6)


def test_tuning_gives_noise_a_larger_decay_than_signal():
    x, _ = study(4)
    y = np.column_stack([x[:, 0], np.random.default_rng(1).normal(size=P)])
    tuned = ridge.tune_ridge(ridge.diagonalise(x @ x.T, MASK), y, FOLDS, False)
    assert tuned.decay[0] < 1e-6 and tuned.decay[1] > 1
    np.testing.assert_allclose(tuned.residuals[:, 0], 0, atol=1e-6)


@pytest.mark.parametrize("outputs", [1, 2])
def test_pls_matches_scikit_learn(outputs):
    x, y = study(60)
    path = pls_path(x @ x.T, y[:, :outputs], MASK, 5)
    for count in (1, 3, 5):
        peer = PLSRegression(count, scale=False, tol=1e-22, max_iter=50_000).fit(x[:USED], y[:USED, :outputs])
        np.testing.assert_allclose(path[count - 1].T @ x, peer.coef_, atol=1e-7)


def test_pls_stops_at_the_rank():
    x, y = study(4)
    path = pls_path(x @ x.T, y, MASK, 9)
    np.testing.assert_allclose(path[-1].T @ x, Ridge(0).fit(x[:USED], y[:USED]).coef_, atol=1e-7)


def test_gauss_newton_ends_at_a_minimum_of_the_cost_in_input_space():
    x, y = study(30)
    x, y, rng = x - x[:USED].mean(axis=0), y[:, 0], np.random.default_rng(2)
    prior = gauss_newton.Prior(noise=0.05, linear=0.1, hidden=2.0)
    start = gauss_newton.DualNet(
        np.zeros(P), rng.normal(size=(P, 2)) * MASK[:, None], np.zeros(2), np.ones(2), 0.0
    )
    net = gauss_newton.gauss_newton(jax.tree.map(jnp.asarray, start), x @ x.T, y, MASK, prior, 400)

    def cost(flat):
        u, w, b, v, d = np.split(flat, [30, 90, 92, 94])
        errors = (x @ u + np.tanh(x @ w.reshape(30, 2) + b) @ v + d - y)[:USED]
        return errors @ errors / 0.05 + u @ u / 0.1 + w @ w / 2 + b @ b + v @ v

    parts = (x.T @ net.linear, x.T @ net.gammas, net.hidden_bias, net.output_weights, net.output_bias)
    ours = np.concatenate([np.ravel(part) for part in parts])
    assert np.abs(net.output_weights).max() > 0.1
    assert gauss_newton.dual_cost(net, x @ x.T, y, MASK, prior) == pytest.approx(cost(ours))
    assert minimize(cost, ours).fun == pytest.approx(cost(ours), rel=1e-5)


def test_masked_rows_do_not_reach_a_dual_net():
    x, y = study(30)
    noise = np.random.default_rng(3).normal(size=(P + 2, 3))
    style = gauss_newton.Style(0.3, 0.01, 0.3, 0.5, 0.5, False, 6)
    fit = jax.jit(lambda x, y: gauss_newton.fit_dual_net(noise, x @ x.T, y, MASK, 0.1, 5.0, style))
    changed = fit(np.vstack([x[:USED], 9 * x[USED:]]), np.where(MASK, y[:, 0], -50))
    net = fit(x, y[:, 0])
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-8), net, changed)
    assert np.mean((gauss_newton.dual_forward(net, x @ x.T) - y[:, 0])[:USED] ** 2) < y[:, 0].var() / 4


@pytest.mark.parametrize(("rough", "kernel"), [(False, RBF(0.6**-0.5)), (True, Matern(0.6**-0.5, nu=1.5))])
def test_wide_layers_are_the_textbook_kernels(rough, kernel):
    x, _ = study(5)
    distances = wide.distances_between(x, x)
    np.testing.assert_allclose(
        wide.wide_metric(distances, 0.3, rough) * (1.8 if rough else 0.6), kernel(x) - 1, atol=1e-9
    )


def test_the_adaptive_net_finds_the_one_direction_that_matters():
    rng = np.random.default_rng(4)
    x = rng.normal(size=(80, 6))
    y, mask = np.sin(1.5 * x[:, 2:3]), 1.0 * (np.arange(80) < 60)
    net = jax.jit(fit_adaptive_net)(x, y, mask)
    stretch = np.linalg.norm(net.projection, axis=1)
    assert stretch[2] > 3 * np.delete(stretch, 2).max()
    assert np.mean((net.outputs - y)[60:] ** 2) < 0.05 * y.var()
