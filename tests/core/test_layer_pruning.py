"""One layer's weights and units, against least squares and exhaustive search."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mws import InputError
from mws.core import input_hessian, remove_units
from mws.core.pruning import prune_layer

RNG = np.random.default_rng(0)
X = np.float32(RNG.normal(size=(300, 8)) @ RNG.normal(size=(8, 8)) + 1)
W = np.float32(RNG.normal(size=(16, 8)))


def refit(columns, wanted):
    return np.linalg.lstsq(np.float64(columns), np.float64(wanted))[0]


def residual(columns, wanted):
    return np.sum((columns @ refit(columns, wanted) - wanted) ** 2)


@pytest.mark.parametrize("sparsity", [0.3, "2:4", "1:3"])
def test_kept_weights_are_the_least_squares_fit(sparsity):
    sparse, mask = map(np.asarray, prune_layer(W, X, sparsity, damping=0.0))
    assert not sparse[~mask].any()
    for old, new, kept in zip(W, sparse, mask, strict=True):
        np.testing.assert_allclose(new[kept], refit(X[:, kept], X @ old), atol=1e-2)


def test_two_of_four_is_near_the_best_of_all_masks():
    pairs = list(itertools.combinations(range(4), 2))
    choices = [[*first, *np.add(second, 4)] for first in pairs for second in pairs]
    errors = np.array([[residual(X[:, kept], X @ row) for kept in choices] for row in W])
    sparse, mask = prune_layer(W, X, "2:4")
    assert np.all(mask.reshape(-1, 4).sum(axis=1) == 2)
    assert np.sum((X @ (sparse - W).T) ** 2) < 1.5 * errors.min(axis=1).sum() < errors.mean(axis=1).sum() / 2


@pytest.mark.parametrize(
    ("weights", "inputs"),
    [
        (W, X),
        (np.ones_like(W), np.tile(np.eye(8), (38, 1))[:300]),
        (0 * W, X),
        (W, 0 * X),
        (W, X * (W[0] > 0)),
    ],
    ids=["plain", "ties", "no weights", "no inputs", "dead inputs"],
)
def test_a_traced_fraction_is_met_exactly(weights, inputs):
    fractions = np.float32([0, 0.25, 0.9, 1])
    sparse, mask = jax.jit(jax.vmap(prune_layer, (None, None, 0)))(weights, np.float32(inputs), fractions)
    assert mask.sum(axis=(1, 2)).tolist() == [128, 96, 13, 0]
    np.testing.assert_allclose(sparse[0], weights, atol=1e-5)
    assert np.isfinite(sparse).all()


def test_batches_sum_to_the_whole_hessian_even_far_from_zero():
    far = X + 1000
    hessian = sum(input_hessian(batch) for batch in (far[:10], far[10:200].reshape(19, 10, 8), far[200:]))
    np.testing.assert_allclose(hessian.matrix, np.float64(far).T @ far, rtol=1e-5)
    np.testing.assert_allclose(hessian.scatter, 299 * np.cov(far.T), atol=1)
    batched = input_hessian(X[:100]) + input_hessian(X[100:])
    np.testing.assert_allclose(prune_layer(W, batched, 0.5)[0], prune_layer(W, X, 0.5)[0], atol=1e-3)


def test_layers_vmap_and_keep_their_dtype():
    stack = jnp.asarray([W, W[::-1]], jnp.bfloat16)
    sparse, mask = jax.vmap(lambda weights: prune_layer(weights, X.astype(jnp.bfloat16), "2:4"))(stack)
    assert sparse.dtype == jnp.bfloat16 and np.array_equal(mask[0], mask[1, ::-1])


def test_few_patterns_do_not_make_wild_weights():
    def held_out(sparse):
        return np.mean((X[6:] @ (sparse - W).T) ** 2)

    assert held_out(prune_layer(W, X[:6], 0.5)[0]) < held_out(prune_layer(W, X[:6], 0.5, damping=0.0)[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((W.T, X, 0.5), "transpose"),
        ((W, X, 50), "'50'"),
        ((W, X, "4:2"), "'4:2'"),
        ((W, X, "half"), "'half'"),
        ((W, X[:0], 0.5), "patterns × inputs"),
        ((W, np.where(X > 9, np.nan, X), 0.5), "NaN"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        prune_layer(*arguments)


def test_bad_values_show_under_jit():
    assert np.isnan(jax.jit(prune_layer)(W, np.where(X > 9, np.nan, X), 0.5)[0]).all()
    assert np.isnan(jax.jit(prune_layer)(W, X, 1.5)[0]).all()


@pytest.mark.parametrize("width", [1, 2])
def test_removing_units_is_backward_elimination_with_refits(width):
    """With a width of 2 the units are heads, which feed two inputs each."""
    units, bias = 8 // width, np.float32(RNG.normal(size=16))
    params = {
        "in": {"kernel": np.ones((5, units, width))},
        "out": {"kernel": W.T.reshape(units, width, 16), "bias": bias},
    }
    if width == 1:
        params = jax.tree.map(np.squeeze, params)
    axes = {"in/kernel": np.ones((3, 5)), "out/kernel": X.reshape(300, *params["out"]["kernel"].shape[:-1])}
    small, kept = remove_units(params, axes, "in/kernel", "out/kernel", 0.5, damping=0.0)

    def design(alive):
        return np.column_stack([X.reshape(300, units, width)[:, alive].reshape(300, -1), np.ones(300)])

    alive, wanted = list(range(units)), X @ W.T + bias
    while len(alive) > units // 2:
        options = [[unit for unit in alive if unit != gone] for gone in alive]
        alive = min(options, key=lambda option: residual(design(option), wanted))
    assert kept.tolist() == alive and small["in"]["kernel"].shape[1] == units // 2
    found = np.vstack([small["out"]["kernel"].reshape(4, 16), small["out"]["bias"]])
    np.testing.assert_allclose(found, refit(design(alive), wanted), atol=1e-2)


@pytest.mark.parametrize(
    ("layer", "keep", "message"),
    [
        ("a/kernel", 9, "keep is '9'"),
        ("a/kernel", 1.5, "keep is '1.5'"),
        ("?/kernel", 2, "no entry|next layer"),
        ("c/kernel", 2, "cannot be fed"),
        (["a/kernel", "scale"], 2, "'scale' has shape"),
    ],
)
def test_mistakes_in_removing_units_are_named(layer, keep, message):
    params = {"a": {"kernel": W}, "b": {"kernel": W.T}, "c": {"kernel": W[:, :3]}, "scale": W[:, 0]}
    with pytest.raises(InputError, match=message):
        remove_units(params, {"b/kernel": X}, layer, "b/kernel", keep)
