"""The optax transformations: layer choice, schedules, constraints, divergence, Hebb and gain."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.spatial.distance import cdist

from mws import InputError
from mws import bottleneck as bn

RNG = np.random.default_rng(0)
W, A = np.float32(RNG.normal(size=(5, 4))), np.float32(RNG.normal(size=(6, 4)))
TREE = {"block": [{"kernel": W.T, "bias": W[:, 0]}], "conv": {"kernel": W.T.reshape(2, 2, 5)}}
WHERE = {"layers": "w", "unit_axis": 0}
close = functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5)


def first_update(transformation, params, **extra):
    ones = jax.tree.map(np.ones_like, params)
    return jax.jit(transformation.update)(ones, transformation.init(params), params, **extra)[0]


def descend(optimiser, steps, loss=lambda weights: 0.0, **extra):
    def step(_, carry):
        params, state = carry
        value, grads = jax.value_and_grad(lambda p: loss(p["w"]))(params)
        updates, state = optimiser.update(grads, state, params, value=value, **extra)
        return optax.apply_updates(params, updates), state

    params, state = jax.lax.fori_loop(0, steps, step, ({"w": W}, optimiser.init({"w": W})))
    return params["w"], state


@pytest.mark.parametrize(
    ("add", "cost"),
    [
        (bn.add_covariance_penalty, bn.covariance_penalty),
        (bn.add_literal_covariance, bn.covariance_cost),
        (bn.add_shepard_penalty, lambda w, _: bn.shepard_penalty(w)),
        (bn.add_literal_shepard, lambda w, _: bn.shepard_cost(w)),
    ],
)
def test_each_adds_its_costs_gradient_to_the_chosen_layer_only(add, cost):
    updates = first_update(add(0.5, "block/0/kernel", unit_axis=-1), TREE, layer_inputs=A)
    close(updates["block"][0]["kernel"], 1 + 0.5 * jax.jit(jax.grad(cost))(W, A).T)
    assert np.all(updates["block"][0]["bias"] == 1) and np.all(updates["conv"]["kernel"] == 1)


def test_total_penalty_is_the_loss_term_of_the_transformation():
    where = {"layers": "*/kernel", "unit_axis": -1}
    inputs = {"block/0/kernel": A}
    total = functools.partial(bn.total_penalty, bn.covariance_penalty, layer_inputs=inputs, **where)
    value, grads = jax.jit(jax.value_and_grad(total))(TREE)
    close(value, bn.covariance_penalty(W, A) + bn.covariance_penalty(W))
    updates = first_update(bn.add_covariance_penalty(1.0, **where), TREE, layer_inputs=inputs)
    jax.tree.map(lambda update, grad: close(update, 1 + grad), updates, grads)


@pytest.mark.parametrize("layers", ["conv/*", ["conv/kernel"], lambda path: "conv" in path])
def test_a_convolutions_filters_are_its_units(layers):
    chosen = bn.select_layers(TREE, layers, unit_axis=-1)
    assert list(chosen) == ["conv/kernel"]
    close(chosen["conv/kernel"], W)


def test_strength_follows_its_schedule():
    pull = bn.add_penalty(jnp.sum, bn.ramp(2.0, steps=10, start=0.2, end=0.6), **WHERE)
    weights, _ = descend(optax.chain(pull, optax.sgd(1.0)), 8)
    close(W - weights, np.full(W.shape, 0 + 0 + 0 + 0.5 + 1 + 1.5 + 2 + 2))


def test_shepards_rule_flattens_while_centred_and_rescaled():
    descent = optax.sgd(optax.linear_schedule(0.05, 0, 300))  # merged units chatter at a fixed step
    rule = [bn.add_literal_shepard(1.0, **WHERE), descent, bn.recentre_and_rescale(3.0, **WHERE)]
    weights = np.asarray(descend(optax.chain(*rule), 300)[0])
    close(weights.mean(axis=0), 0)
    close(cdist(weights, weights).mean(), 3, rtol=1e-3)
    assert np.linalg.matrix_rank(weights, tol=0.05) == 1


def test_stable_default_collapses_rank_with_adam_at_any_strength():
    def run(strength):
        optimiser = optax.chain(bn.add_covariance_penalty(strength, **WHERE), optax.adam(0.02))
        weights, state = descend(optimiser, 300)
        return bn.effective_rank(weights), bn.has_diverged(state)

    ranks, diverged = jax.jit(jax.vmap(run))(jnp.array([1e-3, 1.0, 1e6]))
    assert np.all(ranks < 1.01) and not diverged.any()


def test_literal_rule_diverges_just_above_the_predicted_threshold_and_says_so():
    def run(strength):
        rule = bn.add_literal_covariance(strength, **WHERE)
        chain = [bn.recentre(**WHERE), optax.sgd(0.01), optax.add_decayed_weights(1.0), rule]
        return descend(optax.chain(*reversed(chain)), 1500)

    threshold = 1 / np.linalg.norm(W - W.mean(axis=0), 2) ** 2
    weights, states = jax.jit(jax.vmap(run))(np.float32([0.95, 1.05]) * threshold)
    assert bn.has_diverged(states).tolist() == [False, True]
    assert np.abs(weights[0]).max() < 1e-3
    bn.raise_if_diverged(jax.tree.map(lambda leaf: leaf[0], states))
    with pytest.raises(bn.DivergenceError, match=r"diverged at step \d+.*add_covariance_penalty"):
        bn.raise_if_diverged(states)


@pytest.mark.parametrize(
    ("literal", "cost", "scale"), [(True, bn.covariance_cost, 1), (False, bn.covariance_penalty, 3)]
)
def test_hebbian_minibatches_add_up_to_the_full_gradient(literal, cost, scale):
    params = {"w": W - W.mean(axis=0)}
    rule = bn.add_hebbian_rule(1.0, **WHERE, steps_per_epoch=3, literal=literal)

    def step(state, batch):
        updates, state = rule.update({"w": 0 * W}, state, params, layer_inputs=batch)
        return state, updates["w"]

    state, updates = jax.lax.scan(step, rule.init(params), np.tile(A.reshape(3, 2, 4), (3, 1, 1)))
    epochs = np.reshape(updates, (3, 3, 5, 4)).sum(axis=1)
    close(state.lateral["w"], params["w"] @ A.T @ A @ params["w"].T, atol=1e-4)
    assert not epochs[0].any()
    close(epochs[1:], [scale * jax.grad(cost)(params["w"], A)] * 2, rtol=1e-3)


def test_hebbian_rule_collapses_rank_although_its_lateral_weights_lag():
    rule = bn.add_hebbian_rule(1.0, **WHERE, steps_per_epoch=4)
    weights, _ = descend(optax.chain(rule, optax.sgd(0.1)), 2000, layer_inputs=A)
    assert bn.effective_rank(weights, A) < 1.01 < bn.effective_rank(W, A)


def test_competition_is_the_gain_rule_and_descends_its_penalty():
    gains = np.linalg.norm(W, axis=1)
    unit = W / gains[:, None]
    inhibition = ((unit @ unit.T) ** 2 - np.eye(5)) @ gains
    expected = np.maximum(gains - 0.8 * inhibition, 0)
    assert 0 < np.count_nonzero(expected) < 5
    close(bn.compete(W, 0.8), expected[:, None] * unit)
    close(jax.jit(jax.grad(bn.gain_penalty))(W), inhibition[:, None] * unit)


def test_only_the_strongest_of_parallel_units_survives():
    params = {"w": np.float32([[2, 0], [-1, 0], [0.5, 0], [0, 0.1]])}
    rule = bn.compete_for_gain(0.1, **WHERE)
    state, update = rule.init(params), jax.jit(rule.update)
    for _ in range(12):
        updates, state = update({"w": np.zeros((4, 2), np.float32)}, state, params)
        params = optax.apply_updates(params, updates)
    assert np.any(params["w"] != 0, axis=1).tolist() == [True, False, False, True]


def test_a_stalled_error_relaxes_competition_and_recruits_units():
    def run(acceptable_error):
        rule = bn.compete_for_gain(0.5, **WHERE, acceptable_error=acceptable_error, patience=10)
        weights, state = descend(optax.chain(optax.sgd(0.05), rule), 600, lambda w: jnp.sum((w - W) ** 2))
        return jnp.sum(bn.active_units(weights)), jnp.sum((weights - W) ** 2), state[1].pressure

    units, errors, pressures = jax.jit(jax.vmap(run))(jnp.array([np.inf, 0.5]))
    assert pressures[0] == 1 > pressures[1]
    assert units[0] < units[1] == 5
    assert errors[1] < 2 < errors[0]


@pytest.mark.parametrize(
    ("transformation", "extra", "message"),
    [
        (bn.recentre(["conv/*", "dense"], unit_axis=-1), {}, "matches 'dense'.*block/0/kernel"),
        (bn.recentre("block/*", unit_axis=-1), {}, "no biases"),
        (bn.add_covariance_penalty(1, "*kernel", unit_axis=-1), {"layer_inputs": A}, "dict by path"),
        (bn.add_covariance_penalty(1, "conv/*", unit_axis=-1), {"layer_inputs": {"conv": A}}, "own paths"),
        (bn.add_hebbian_rule(1, "conv/*", unit_axis=-1, steps_per_epoch=2), {}, "Pass layer_inputs"),
        (bn.compete_for_gain(1, "conv/*", unit_axis=-1, acceptable_error=0), {}, "value=loss"),
    ],
)
def test_mistakes_are_named(transformation, extra, message):
    with pytest.raises(InputError, match=message):
        first_update(transformation, TREE, **extra)


def test_attention_kernels_and_stacks_are_read_by_their_axes_or_their_bias():
    query, stack = (
        RNG.normal(size=(32, 4, 8)).astype("float32"),
        RNG.normal(size=(6, 32, 64)).astype("float32"),
    )
    close(bn.select_layers({"q": query}, "q", unit_axis=(1, 2))["q"], query.reshape(32, 32).T)
    close(bn.select_layers({"s": stack}, "s", unit_axis=-1, stack_axis=0)["s"], stack.swapaxes(1, 2))
    params = {"q": {"kernel": query, "bias": query[0]}, "s": {"kernel": stack, "bias": stack[:, 0]}}
    for options in ({}, {"unit_axis": -1}):
        found = bn.select_layers(params, "*/kernel", **options)
        assert {path: w.shape for path, w in found.items()} == {"q/kernel": (32, 32), "s/kernel": (6, 64, 32)}


def test_each_layer_of_a_stack_has_its_own_penalty():
    stack, inputs = np.stack([W.T, W.T[::-1]]), np.stack([A, A**2])
    updates = first_update(
        bn.add_covariance_penalty(1.0, "w", unit_axis=-1), {"w": stack}, layer_inputs=inputs
    )
    for update, kernel, patterns in zip(updates["w"], stack, inputs, strict=True):
        close(update, 1 + jax.grad(bn.covariance_penalty)(kernel.T, patterns).T)


def test_sequences_and_images_are_accepted_as_a_layers_inputs():
    close(bn.covariance_penalty(W, A.reshape(2, 3, 4)), bn.covariance_penalty(W, A))
    close(bn.covariance_gradient(W, A.reshape(2, 3, 4)), bn.covariance_gradient(W, A))
    kernel, images = (np.float32(RNG.normal(size=shape)) for shape in ((3, 3, 3, 5), (2, 6, 6, 3)))
    outputs = jax.lax.conv_general_dilated(
        images, kernel, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC")
    )
    energies = np.linalg.svd(np.reshape(outputs, (-1, 5)))[1] ** 2
    found = bn.total_penalty(bn.covariance_penalty, {"w": kernel}, "w", unit_axis=-1, layer_inputs=images)
    close(found, np.log(energies.sum() ** 2 / np.sum(energies**2)))


@pytest.mark.parametrize(
    ("factory", "options"),
    [
        (bn.add_covariance_penalty, {"strength": 0.5}),
        (bn.add_shepard_penalty, {"strength": optax.constant_schedule(0.5)}),
        (bn.add_hebbian_rule, {"strength": 0.5, "steps_per_epoch": 1}),
        (bn.compete_for_gain, {"rate": 0.1, "acceptable_error": 0.1}),
        (bn.recentre_and_rescale, {"separation": 2.0}),
    ],
)
def test_injected_hyperparameters_may_be_traced(factory, options):
    def second_update(transformation):
        params, update = {"w": W.T}, jax.jit(transformation.update)
        state = update(params, transformation.init(params), params, layer_inputs=A, value=1.0)[1]
        return update(params, state, params, layer_inputs=A, value=1.0)[0]["w"]

    options = options | {"layers": "w", "unit_axis": -1}
    close(second_update(optax.inject_hyperparams(factory)(**options)), second_update(factory(**options)))


def test_injection_works_when_the_whole_run_is_traced():
    def run(strength, make):
        return descend(optax.chain(make(strength, **WHERE), optax.sgd(0.1)), 3)[0]

    injected = jax.jit(run, static_argnums=1)(0.5, optax.inject_hyperparams(bn.add_covariance_penalty))
    close(injected, run(0.5, bn.add_covariance_penalty))
