"""The paper's costs against brute force, and its gradients against jax.grad."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mws import InputError
from mws import bottleneck as bn

RNG = np.random.default_rng(0)
W, A = RNG.normal(size=(5, 4)) + 0.5, RNG.normal(size=(6, 4))
SCALE_FREE = [bn.shepard_penalty, bn.covariance_penalty]
close = functools.partial(np.testing.assert_allclose, rtol=1e-9, atol=1e-11)


@pytest.fixture(autouse=True)
def _float64():
    with jax.enable_x64(True):
        yield


def gradient(cost, *arguments):
    return np.asarray(jax.jit(jax.grad(cost))(*arguments))


def distances(weights):
    return np.array([[np.linalg.norm(a - b) for b in weights] for a in weights])


def test_shepard_cost_is_eq_2():
    close(bn.shepard_cost(W), -((distances(W) - distances(W).mean()) ** 2).sum() / 4)


def test_shepard_gradient_is_eqs_1_and_3():
    d = distances(W)
    shift = [
        sum((d[i, j] - d.mean()) * (W[i] - W[j]) / d[i, j] for j in range(5) if j != i) for i in range(5)
    ]
    close(-bn.shepard_gradient(W), shift)
    close(-gradient(bn.shepard_cost, W), shift)


def test_coincident_units_keep_the_cost_exact_and_the_gradients_equal():
    weights = W[[0, 0, 1, 2, 2]]
    close(bn.shepard_cost(weights), -distances(weights).var() * 25 / 4)
    close(gradient(bn.shepard_cost, weights), bn.shepard_gradient(weights), equal_nan=False)


def test_covariance_cost_is_eq_2_on_eq_4():
    d = np.array([[sum((u @ a) * (v @ a) for a in A) for v in W] for u in W])
    close(bn.covariance_cost(W, A), -((d - d.mean()) ** 2).sum() / 4)


def test_covariance_gradient_is_eq_5():
    close(bn.covariance_gradient(W, A), gradient(bn.covariance_cost, W, A))
    close(bn.covariance_gradient(W), gradient(bn.covariance_cost, W, np.eye(4)))


@pytest.mark.parametrize(("weights", "exact"), [(W - W.mean(axis=0), True), (W, False)])
def test_eq_8_is_the_gradient_only_for_centred_weights(weights, exact):
    shift = bn.lateral_shift(weights @ A.T @ A @ weights.T, weights, A)
    assert np.allclose(shift, -gradient(bn.covariance_cost, weights, A)) == exact


def test_mean_term_is_eqs_6_and_7():
    close(bn.mean_cost(W), (W.mean(axis=0) ** 2).sum())
    close(bn.mean_gradient(W), gradient(bn.mean_cost, W))


def test_variance_term_is_eqs_9_and_10():
    close(bn.variance_cost(W) + bn.mean_cost(W), (W**2).sum() / 5)
    close(bn.variance_gradient(W), gradient(bn.variance_cost, W))


def test_stable_penalties_match_their_definitions():
    singular = np.linalg.svd(A @ W.T, compute_uv=False)
    close(bn.covariance_penalty(W, A), np.log((singular**2).sum() ** 2 / (singular**4).sum()))
    close(bn.nuclear_norm(W, A), singular.sum())
    offset = (W.mean(axis=0) ** 2).sum() / ((W**2).sum() / 5)
    close(bn.shepard_penalty(W), offset - distances(W).var() / distances(W).mean() ** 2)


def test_stable_covariance_is_eq_8_plus_a_decay():
    d = W @ A.T @ A @ W.T
    descent = 4 * (d / (d**2).sum() - np.eye(5) / np.trace(d)) @ W @ A.T @ A
    close(-gradient(bn.covariance_penalty, W, A), descent)


@pytest.mark.parametrize("penalty", SCALE_FREE)
def test_scale_free_in_float32_from_tiny_to_huge_weights(penalty):
    value_and_grad = jax.jit(jax.value_and_grad(penalty))
    value, slope = value_and_grad(np.float32(W))
    assert value.dtype == np.float32
    assert abs(np.sum(slope * W)) < 1e-5
    for scale in (1e-25, 1e25):
        scaled_value, scaled_slope = value_and_grad(np.float32(scale * W))
        close(scaled_value, value, rtol=1e-5)
        close(np.float64(scaled_slope) * scale, slope, atol=1e-5)


@pytest.mark.parametrize("penalty", [*SCALE_FREE, bn.shepard_cost, bn.gain_penalty])
def test_degenerate_layers_are_finite_but_nan_is_not_hidden(penalty):
    layers = np.stack([0 * W, W[[0] * 5], W * np.eye(5)[:, :1], W * np.nan])
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(penalty)))(layers)
    assert np.isfinite(values[:3]).all() and np.isfinite(slopes[:3]).all()
    assert np.isnan(values[3])


@pytest.mark.parametrize(
    "cost",
    [
        *SCALE_FREE,
        bn.shepard_cost,
        bn.covariance_cost,
        bn.mean_cost,
        bn.variance_cost,
        bn.gain_penalty,
        bn.nuclear_norm,
    ],
)
def test_gram_metric_gives_the_cost_of_the_voxel_weights(cost):
    images = np.random.default_rng(1).normal(size=(4, 300))
    cost = jax.jit(cost)
    close(cost(W, metric=images @ images.T), cost(W @ images))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bn.covariance_cost(W.T, A), "which axis"),
        (lambda: bn.covariance_cost(W, A, metric=np.eye(4)), "Pass one"),
        (lambda: bn.shepard_cost(W, metric=np.eye(5)), "square Gram"),
        (lambda: bn.shepard_cost(jnp.ones(3)), "units × inputs"),
    ],
)
def test_wrong_shapes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
