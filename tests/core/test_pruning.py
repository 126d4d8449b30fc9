import dataclasses
import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

from mws import InputError
from mws.core import curvature, masks, pruning
from mws.core.least_squares import levenberg_marquardt
from mws.core.network import forward, init_network
from mws.core.objective import Objective
from mws.core.path import pruning_path
from mws.core.training import train

pytestmark = pytest.mark.usefixtures("x64")


def two_layers(params, x):
    return jnp.tanh(x @ params["first"]) @ params["second"] + params["bias"]


def random_layers(rng, dtype=float):
    shapes = {"first": (4, 3), "second": (3, 2), "bias": (2,)}
    return {name: rng.normal(size=shape).astype(dtype) for name, shape in shapes.items()}


def linear_problem(decay):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 8)) @ rng.normal(size=(8, 8))
    y = x @ rng.normal(size=8) + rng.normal(size=30)

    def refit(alive):
        weights = np.zeros(8)
        weights[alive] = np.linalg.solve(
            x[:, alive].T @ x[:, alive] + decay * np.eye(alive.sum()), x[:, alive].T @ y
        )
        return weights

    return Objective(lambda weights, inputs: inputs @ weights, x, y, decay=decay), refit


def test_curvatures_match_dense_formulas():
    rng = np.random.default_rng(0)
    params, x, labels, weights = (
        random_layers(rng),
        rng.normal(size=(11, 4)),
        rng.integers(2, size=11),
        rng.random(11),
    )
    objective = Objective(two_layers, x, labels, optax.softmax_cross_entropy_with_integer_labels, weights)
    flat, unravel = ravel_pytree(params)
    jacobian = np.asarray(jax.jit(jax.jacfwd(lambda point: two_layers(unravel(point), x)))(flat))
    chances = np.asarray(jax.nn.softmax(two_layers(params, x)))
    expected = sum(
        w * j.T @ (np.diag(q) - np.outer(q, q)) @ j
        for w, j, q in zip(weights, jacobian, chances, strict=True)
    )
    np.testing.assert_allclose(
        jax.jit(curvature.gauss_newton(objective, chunk=4))(params), expected, atol=1e-12
    )
    np.testing.assert_allclose(
        ravel_pytree(jax.jit(curvature.gauss_newton_diagonal(objective))(params))[0], np.diag(expected)
    )
    matrices, members = map(np.asarray, jax.jit(curvature.gauss_newton(objective, block=7))(params))
    assert sorted(members[members < 20]) == list(range(20))
    padded = np.pad(expected, (0, 1))
    np.testing.assert_allclose(matrices, [padded[np.ix_(rows, rows)] for rows in members], atol=1e-12)

    gradient = jax.jit(jax.grad(lambda point: objective.error(unravel(point))))
    exact = np.array([(gradient(flat + step) - gradient(flat - step)) / 2e-6 for step in 1e-6 * np.eye(20)])
    np.testing.assert_allclose(jax.jit(curvature.hessian(objective.error))(params), exact, atol=1e-7)
    diagonal = jax.jit(curvature.hessian_diagonal(objective.error, chunk=6))(params)
    np.testing.assert_allclose(ravel_pytree(diagonal)[0], np.diag(exact), atol=1e-7)


def test_the_chunked_diagonal_needs_no_square_matrix():
    diagonal = jax.jit(curvature.hessian_diagonal(lambda w: jnp.sum(jnp.cumsum(w) ** 4), chunk=10))
    assert (
        diagonal.lower(jnp.ones(20_000)).compile().memory_analysis().temp_size_in_bytes < 20_000**2 * 8 / 100
    )


def test_damage_is_exact_for_a_linear_model_only_with_the_decay_term():
    objective, refit = linear_problem(decay=5.0)
    weights = refit(np.ones(8, bool))
    actual = np.array([objective.error(weights * keep) - objective.error(weights) for keep in 1 - np.eye(8)])
    diagonal = curvature.gauss_newton_diagonal(objective)
    np.testing.assert_allclose(pruning.damage_saliency(weights, diagonal(weights), 5.0), actual)
    assert not np.allclose(pruning.damage_saliency(weights, diagonal(weights)), actual, rtol=0.01)
    pruned = pruning.optimal_brain_damage(diagonal, 5.0)(weights, np.ones(8, bool), 3)
    assert set(np.flatnonzero(~pruned.mask)) == set(np.argsort(actual)[:3])


@pytest.mark.parametrize("decay", [0.0, 2.0])
def test_surgeon_is_backward_elimination_with_refits(decay):
    objective, refit = linear_problem(decay)
    start = np.arange(8) != 2
    prune = jax.jit(pruning.optimal_brain_surgeon(curvature.gauss_newton(objective), decay, damping=0.0))
    alive = start
    for count in range(1, 6):
        options = [alive & (np.arange(8) != gone) for gone in np.flatnonzero(alive)]
        alive = min(options, key=lambda option: objective.cost(refit(option)))
        found = prune(refit(start), start, count)
        np.testing.assert_array_equal(found.mask, alive)
        np.testing.assert_allclose(found.params, refit(alive), atol=1e-9)


def test_surgeon_in_blocks_equals_the_full_one_on_a_block_diagonal_matrix():
    objective, refit = linear_problem(1.0)
    same_block = np.arange(8)[:, None] // 3 == np.arange(8) // 3
    curvatures = (
        curvature.gauss_newton(objective, block=3),
        lambda w: curvature.gauss_newton(objective)(w) * same_block,
        lambda w: curvature.gauss_newton(objective, block=3)(w).matrices,
    )
    alive = np.ones(8, bool)
    in_blocks, whole, plain = (
        jax.jit(pruning.optimal_brain_surgeon(matrix, 1.0))(refit(alive), alive, 5) for matrix in curvatures
    )
    np.testing.assert_allclose(in_blocks.params, whole.params)
    np.testing.assert_allclose(plain.params, whole.params)
    assert in_blocks.mask.sum() == 3


def test_predicted_and_actual_changes_agree_on_the_small_weights_of_a_net():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 8)) * np.repeat([1, 0.003], [5, 3])  # faint inputs get small weights
    objective = Objective(
        forward, x, np.sin(2 * x[:, 0]) + x[:, 1] ** 2 + 0.1 * rng.normal(size=60), decay=0.1
    )
    net = jax.jit(lambda: levenberg_marquardt(objective, init_network(jax.random.key(0), x), steps=500))()
    (flat, unravel), mask = ravel_pytree(net), masks.full_mask(net)
    small = jnp.eye(flat.size, dtype=bool)[np.argsort(np.abs(flat))[:8]]

    @jax.jit
    def changes(gone):
        matrix, diagonal = curvature.hessian(objective.error), curvature.hessian_diagonal(objective.error)
        operated = pruning.optimal_brain_surgeon(matrix, 0.1, ravel_pytree(mask)[1](gone))(
            net, mask, 1
        ).params
        saliencies = (
            pruning.damage_saliency(net, diagonal(net), 0.1),
            pruning.surgeon_saliency(net, mask, matrix(net), 0.1),
        )
        actual = (
            objective.error(unravel(flat * ~gone)) - objective.error(net),
            objective.cost(operated) - objective.cost(net),
        )
        return [ravel_pytree(saliency)[0] @ gone for saliency in saliencies], actual

    for gone in small:
        np.testing.assert_allclose(*changes(gone), rtol=0.05)


@pytest.mark.parametrize("method", ["magnitude", "damage", "surgeon"])
def test_pruners_respect_count_protection_and_dtype(method):
    rng = np.random.default_rng(0)
    params, x = random_layers(rng, np.float32), rng.normal(size=(3, 4)).astype(np.float32)
    objective, prunable = Objective(two_layers, x, x[:, :2]), {"first": True, "second": True, "bias": False}
    prune = {
        "magnitude": pruning.magnitude_pruning(prunable),
        "damage": pruning.optimal_brain_damage(curvature.gauss_newton_diagonal(objective), 0.0, prunable),
        "surgeon": pruning.optimal_brain_surgeon(
            curvature.gauss_newton(objective), 0.0, prunable
        ),  # singular
    }[method]
    found = jax.jit(jax.vmap(prune, (None, None, 0)))(params, masks.full_mask(params), np.array([0, 5, 99]))
    np.testing.assert_array_equal(jax.vmap(masks.count_alive)(found.mask), [20, 15, 2])
    assert found.mask["bias"].all()
    for name, leaf in found.params.items():
        assert leaf.dtype == np.float32 and np.isfinite(leaf).all()
        np.testing.assert_array_equal(leaf != 0, found.mask[name])
        np.testing.assert_array_equal(leaf[0], params[name])


def test_disconnected_weights_are_dropped_in_any_net():
    rng = np.random.default_rng(0)
    params, x = random_layers(rng), rng.normal(size=(9, 4)) * [1, 1, 1, 0]
    params["second"][0], params["first"][:, 1] = 0, 0
    tidied = masks.drop_disconnected(two_layers, x)(params, jax.tree.map(lambda leaf: leaf != 0, params))
    np.testing.assert_array_equal(tidied.mask["first"], np.outer([1, 1, 1, 0], [0, 0, 1]))
    np.testing.assert_array_equal(tidied.mask["second"], np.outer([0, 0, 1], [1, 1]))
    np.testing.assert_allclose(two_layers(tidied.params, x), two_layers(params, x))


def test_path_matches_a_python_loop():
    objective, refit = linear_problem(1.0)
    held_out = np.random.default_rng(1).normal(size=(20, 8))
    alive = np.ones(8, bool)
    largest = np.abs(refit(alive)) >= np.sort(np.abs(refit(alive)))[-4]
    validation = Objective(objective.predict, held_out, held_out @ refit(largest))
    retrain = lambda weights, mask: levenberg_marquardt(objective, weights, mask)  # noqa: E731
    path = pruning_path(
        refit(alive), pruning.magnitude_pruning(), retrain, objective.error, validation.error, smallest=2
    )
    nets = [refit(alive)]
    while alive.sum() > 2:
        alive[np.argmin(np.where(alive, np.abs(nets[-1]), np.inf))] = False
        nets.append(refit(alive))
    errors = [validation.error(net) for net in nets]
    np.testing.assert_array_equal(path.curve.parameters, range(8, 1, -1))
    np.testing.assert_allclose(path.curve.validation_error, errors, atol=1e-4)
    assert 0 < path.curve.selected == np.argmin(errors)
    np.testing.assert_allclose(path.params, nets[path.curve.selected], atol=1e-6)
    with pytest.raises(InputError, match="fraction"):
        pruning_path(
            nets[0], pruning.magnitude_pruning(), retrain, objective.error, validation.error, fraction=5
        )


def test_surgeon_beats_magnitude_on_a_flax_net_for_digits():
    linen = pytest.importorskip("flax.linen")
    images, labels = pytest.importorskip("sklearn.datasets").load_digits(return_X_y=True)
    images = (images / 16).astype(np.float32)
    model = linen.Sequential([linen.Dense(8), jnp.tanh, linen.Dense(8), jnp.tanh, linen.Dense(10)])
    objective = Objective(
        model.apply, images[:400], labels[:400], optax.softmax_cross_entropy_with_integer_labels, decay=0.1
    )
    params = train(
        objective.cost, jax.jit(model.init)(jax.random.key(0), images), optax.adam(0.02), 600
    ).params
    test = dataclasses.replace(objective, inputs=images[400:], targets=labels[400:])
    surgeon, magnitude = (
        test.error(jax.jit(prune)(params, masks.full_mask(params), 400).params)
        for prune in (
            pruning.optimal_brain_surgeon(curvature.gauss_newton(objective), 0.1),
            pruning.magnitude_pruning(),
        )
    )
    assert surgeon < magnitude


def test_blocks_follow_each_units_inputs_however_the_weights_are_stored():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 4)) @ rng.normal(size=(4, 16)) + 0.05 * rng.normal(size=(200, 16))
    weights, bias = rng.normal(size=(16, 16)), rng.normal(size=16)
    errors = []
    for stored, apply in ((weights, lambda w, x: x @ w), (weights.T, lambda w, x: x @ w.T)):
        params = {"a": bias[:3], "bias": bias, "w": stored}  # the odd leaf must not shift the blocks
        objective = Objective(lambda p, x, apply=apply: apply(p["w"], x) + p["bias"], x, x @ weights + bias)
        for block in (16, None):
            prunable = {"a": False, "bias": False, "w": True}
            prune = pruning.optimal_brain_surgeon(curvature.gauss_newton(objective, block), prunable=prunable)
            errors.append(objective.error(jax.jit(prune)(params, masks.full_mask(params), 128).params))
    np.testing.assert_allclose(errors, errors[1], rtol=0.03)  # the full matrix also moves the bias
    assert errors[0] < 1e-3 * objective.error(params | {"w": 0 * weights})


def test_blocks_follow_a_flax_kernel_that_tracing_cannot():
    def predict(params, x):
        return x @ jnp.concatenate([params["kernel"]] * 2, axis=1)

    objective = Objective(predict, np.ones((5, 3)), np.zeros((5, 4)))
    blocks = curvature.gauss_newton(objective, block=3)({"kernel": np.ones((3, 2))})
    assert blocks.members.tolist() == [[0, 2, 4], [1, 3, 5]]


def test_a_removal_does_not_copy_every_block():
    blocks = jnp.broadcast_to(jnp.eye(8), (50, 8, 8))
    prune = jax.jit(pruning.optimal_brain_surgeon(lambda _: blocks))
    program = prune.lower(jnp.arange(400.0), jnp.ones(400, bool), 300).compile().as_text()
    loops = [body for body in program.split("\n\n") if not body.startswith("ENTRY")]
    assert any("f64[50,10,8]" in body for body in loops)  # each block, with two rows for its bookkeeping
    assert not any(re.search(r"f64\[50,10,8\]\S* copy\(", body) for body in loops)


@pytest.mark.parametrize(
    ("pruner", "count", "message"),
    [
        (pruning.optimal_brain_surgeon(lambda w: jnp.eye(4).at[1, 2].set(jnp.nan)), 2, "NaN"),
        (pruning.optimal_brain_damage(lambda w: jnp.array([1, jnp.nan, 1, 1])), 2, "NaN"),
        (pruning.optimal_brain_surgeon(lambda w: jnp.eye(4)), 0.5, "count is '0.5'"),
        (pruning.magnitude_pruning(), 0.5, "count is '0.5'"),
        (pruning.magnitude_pruning(), -1, "count is '-1'"),
    ],
)
def test_bad_values_raise_or_show_as_nan(pruner, count, message):
    weights, mask = jnp.arange(1.0, 5), jnp.ones(4, bool)
    with pytest.raises(InputError, match=message):
        pruner(weights, mask, count)
    traced = jax.jit(pruner)(weights, mask, count)
    assert np.isnan(traced.params).all() and traced.mask.all()


@pytest.mark.parametrize(
    "hidden",
    [
        lambda w, x: jnp.tanh(50 + x @ w),
        lambda w, x: jnp.tanh(x @ jax.lax.stop_gradient(w)),
        lambda w, x: jnp.round(x @ w),
        lambda w, x: jnp.tanh(x @ (1e3 * w)),
        lambda w, x: jax.nn.relu(abs(x) @ w),
    ],
    ids=["saturated", "stop_gradient", "rounded", "steep", "switched off"],
)
def test_dropping_disconnected_weights_never_changes_the_function(hidden):
    rng = np.random.default_rng(0)
    params, x = random_layers(rng), 1 + rng.random((9, 4))
    params["first"][:, 0] = -1

    def predict(params, x):
        return hidden(params["first"], x) @ params["second"] + params["bias"]

    tidied = jax.jit(masks.drop_disconnected(predict, x))(params, masks.full_mask(params))
    np.testing.assert_allclose(predict(tidied.params, x), predict(params, x), rtol=1e-12)
    assert masks.count_alive(tidied.mask) == 20
