"""Whole models in Flax linen, Flax nnx, Equinox and plain JAX. The oracle is each model's own code."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from mws import InputError, bottleneck, core

nn, nnx, eqx = (pytest.importorskip(name) for name in ("flax.linen", "flax.nnx", "equinox"))
KEYS = jax.random.split(jax.random.key(0), 6)


def normal(*shape):
    return np.float32(np.random.default_rng(shape).normal(size=shape))


def filled(make, *arguments):
    """The tree that `make` returns, with random numbers: quicker than running its initialisers."""
    rng = np.random.default_rng(0)
    return jax.tree.map(
        lambda leaf: (
            np.float32(0.4 * rng.normal(size=leaf.shape)) if isinstance(leaf, jax.ShapeDtypeStruct) else leaf
        ),
        eqx.filter_eval_shape(make, *arguments),
    )


class Case(NamedTuple):
    predict: Any
    params: Any
    x: Any


def from_linen(model, x):
    return Case(model.apply, filled(lambda: model.init(KEYS[0], x)), x)


def from_equinox(make, x):
    arrays, rest = eqx.partition(filled(make), eqx.is_array)
    return Case(lambda arrays, x: jax.vmap(eqx.combine(arrays, rest))(x), arrays, x)


def from_nnx(make, x):
    graph, state = nnx.split(nnx.eval_shape(make))
    return Case(lambda state, x: nnx.merge(graph, state)(x), filled(lambda state: state, state), x)


class Scanned(nn.Module):
    hidden: int = 6

    @nn.compact
    def __call__(self, x):
        def block(module, x, _):
            hidden = nn.relu(nn.Dense(self.hidden, name="up")(x))
            return x + nn.Dense(4, name="down")(hidden), None

        return nn.scan(nn.remat(block), variable_axes={"params": 0}, split_rngs={"params": True}, length=3)(
            self, x, None
        )[0]


class ConvNet(nn.Module):
    widths: tuple = (6, 4)

    @nn.compact
    def __call__(self, x):
        x = nn.Conv(self.widths[0], (3, 3), use_bias=False)(x)
        x = nn.Conv(self.widths[1], (2, 2), strides=2)(nn.relu(nn.BatchNorm(True, epsilon=2.0)(x)))
        return nn.Dense(3)(nn.relu(x).reshape(len(x), -1))


def equinox_conv_net():
    first, second = eqx.nn.Conv2d(2, 6, 3, padding=1, key=KEYS[0]), eqx.nn.Conv2d(6, 4, 2, 2, key=KEYS[1])
    relu, flatten = eqx.nn.Lambda(jax.nn.relu), eqx.nn.Lambda(jnp.ravel)
    return eqx.nn.Sequential([first, relu, second, relu, flatten, eqx.nn.Linear(16, 3, key=KEYS[2])])


def looped(params, x):
    for index in (1, 0):
        x = jnp.tanh(x @ params["w"][index] + params["c"][index])
    return x


def recurrent(params, x):
    def step(state, token):
        return jnp.tanh(token @ params["in"] + state @ params["again"].T), None

    return jax.lax.scan(step, x[:, 0], x.swapaxes(0, 1))[0]


TOKENS, IMAGES = normal(20, 5, 4), normal(60, 4, 4, 2)
CASES = {
    "linen attention": lambda: from_linen(nn.MultiHeadDotProductAttention(4, qkv_features=8), TOKENS),
    "linen scan": lambda: from_linen(Scanned(), TOKENS),
    "linen conv": lambda: from_linen(ConvNet(), IMAGES),
    "equinox conv": lambda: from_equinox(equinox_conv_net, IMAGES.transpose(0, 3, 1, 2)),
    "nnx": lambda: from_nnx(
        lambda: nnx.Sequential(
            nnx.Linear(4, 6, rngs=nnx.Rngs(0)), nnx.gelu, nnx.Linear(6, 4, rngs=nnx.Rngs(0))
        ),
        TOKENS,
    ),
    "loop": lambda: Case(looped, {"w": normal(2, 4, 4), "c": normal(2, 4)}, TOKENS),
    "recurrent": lambda: Case(recurrent, {"in": normal(4, 4), "again": normal(4, 4)[::-1]}, TOKENS),
}


@functools.cache
def captured(name):
    predict, params, x = case = CASES[name]()
    return case, jax.jit(lambda params: core.capture_inputs(predict, params, x))(params)


def shapes(inputs):
    return {path.removeprefix("params/"): found.patterns.shape for path, found in inputs.items()}


@pytest.mark.parametrize(
    "make",
    [
        lambda: from_linen(nn.DenseGeneral((3, 2), (-1, -2), use_bias=False), normal(7, 5, 4)),
        lambda: from_linen(
            nn.Conv(6, (2, 3), (2, 1), "CIRCULAR", feature_group_count=2, use_bias=False), IMAGES
        ),
        lambda: from_linen(nn.Conv(1, (2,), kernel_dilation=2, use_bias=False), TOKENS),
        lambda: from_linen(nn.ConvTranspose(3, (2, 2), (2, 2), use_bias=False), IMAGES),
        lambda: from_equinox(
            lambda: eqx.nn.Conv2d(4, 6, (1, 2), use_bias=False, groups=2, key=KEYS[0]), IMAGES
        ),
        lambda: from_equinox(lambda: eqx.nn.Linear(4, 4, use_bias=False, key=KEYS[0]), TOKENS[0]),
        lambda: Case(lambda w, x: jnp.einsum("bei,eio->beo", x, w), normal(5, 4, 3), TOKENS),
    ],
    ids=["two axes each", "grouped", "dilated", "transposed", "equinox conv", "equinox square", "experts"],
)
def test_captured_patterns_times_the_weights_are_the_layers_outputs(make):
    predict, params, x = make()
    inputs = jax.jit(functools.partial(core.capture_inputs, predict))(params, x)
    ((path, found),) = inputs.items()
    weights = bottleneck.select_layers(params, path, layer_inputs=inputs)[path]
    rebuilt = np.asarray(found.patterns) @ np.asarray(weights).swapaxes(-1, -2)
    np.testing.assert_allclose(np.sort(rebuilt, None), np.sort(jax.jit(predict)(params, x), None), atol=1e-5)


def test_stacked_and_shared_layers_get_their_own_inputs():
    assert shapes(captured("linen scan")[1]) == {"up/kernel": (3, 100, 4), "down/kernel": (3, 100, 6)}
    assert shapes(captured("recurrent")[1]) == {"in": (1, 100, 4), "again": (1, 100, 4)}
    (_, params, x), inputs = captured("loop")
    second = np.tanh(x @ params["w"][1] + params["c"][1])
    np.testing.assert_allclose(inputs["w"].patterns, np.reshape([second, x], (2, 100, 4)), atol=1e-5)
    assert inputs["w"].layout.bias == "c"


def test_an_embedding_that_is_also_the_readout_is_left_alone_unless_named():
    def predict(params, tokens):
        return params["table"][tokens] @ params["w"] @ params["table"].T

    arguments = predict, {"table": normal(9, 4), "w": normal(4, 4)}, np.arange(5)
    assert list(core.capture_inputs(*arguments)) == ["w"]
    assert list(core.capture_inputs(*arguments, layers="table")) == ["table"]


@pytest.mark.parametrize("name", ["linen attention", "linen scan", "equinox conv", "nnx"])
def test_a_pruned_model_runs_and_beats_zeroing_the_same_weights(name):
    (predict, params, x), inputs = captured(name)
    sparse, mask = core.prune_model(params, [inputs, inputs], "2:4")
    for kept in bottleneck.select_layers(mask, list(inputs), layer_inputs=inputs).values():
        assert np.all(np.asarray(kept)[..., :4].sum(axis=-1) == 2)
    jax.tree.map(lambda leaf, kept: np.testing.assert_array_equal(leaf != 0, kept), sparse, mask)
    before, after, zeroed = (jax.jit(predict)(p, x) for p in (params, sparse, core.apply_mask(params, mask)))
    assert np.mean((after - before) ** 2) < np.mean((zeroed - before) ** 2)


@pytest.mark.parametrize("name", ["linen attention", "linen scan", "equinox conv"])
def test_each_factored_layer_is_the_best_of_its_rank(name):
    (predict, params, x), inputs = captured(name)
    low, factors = bottleneck.factor_model(params, inputs, 2)
    old, new = (bottleneck.select_layers(p, list(inputs), layer_inputs=inputs) for p in (params, low))
    for path, found in inputs.items():
        np.testing.assert_allclose(factors[path].mixing @ factors[path].basis, new[path], atol=1e-5)
        before, after = (
            np.asarray(found.patterns) @ np.asarray(w[path]).swapaxes(-1, -2) for w in (old, new)
        )
        least = np.sum(np.linalg.svd(before, compute_uv=False)[:, 2:] ** 2)
        assert np.sum((after - before) ** 2) == pytest.approx(least, rel=1e-3)
    whole = bottleneck.factor_model(params, inputs, 99).params
    np.testing.assert_allclose(jax.jit(predict)(whole, x), jax.jit(predict)(params, x), atol=1e-3)


def test_a_large_mean_input_does_not_pass_for_low_rank():
    params, x = {"kernel": normal(6, 8)}, normal(200, 6) + 30
    low, _ = bottleneck.factor_model(params, {"kernel": x}, energy=0.95)
    assert (
        0
        < np.sum((x @ (low["kernel"] - params["kernel"])) ** 2)
        < 0.05 * 200 * (x @ params["kernel"]).var(0).sum()
    )


@pytest.mark.parametrize(
    ("name", "layer", "next_layer", "axis", "narrow"),
    [
        ("nnx", "layers/0/kernel", "layers/2/kernel", 1, None),
        ("equinox conv", "layers/0/weight", "layers/2/weight", 0, None),
        ("equinox conv", "layers/2/weight", "layers/5/weight", 0, None),
        ("linen conv", ["*Conv_0/kernel", "*BatchNorm_0*"], "*Conv_1/kernel", 3, ConvNet((5, 4))),
        ("linen conv", "*Conv_1/kernel", "*Dense_0/kernel", 3, ConvNet((6, 3))),
        ("linen scan", "*up/kernel", "*down/kernel", 2, Scanned(5)),
        (
            "linen attention",
            ["*query/*", "*key/*", "*value/*"],
            "*out/kernel",
            1,
            nn.MultiHeadDotProductAttention(3, qkv_features=6),
        ),
    ],
)
def test_removing_a_twin_unit_leaves_a_smaller_model_with_the_same_outputs(
    name, layer, next_layer, axis, narrow
):
    (predict, params, x), _ = captured(name)
    leaves = core.trees.leaves_by_path(params)
    modules = [path.rpartition("/")[0] for path in core.trees.match_paths(leaves, layer)]
    twins = {}
    for path, leaf in leaves.items():
        if path.rpartition("/")[0] in modules:
            along = axis if path.endswith(("kernel", "weight")) else int(name == "linen scan")
            units = leaf.shape[along]
            twins[path] = np.take(leaf, [0, 2, *range(2, units)], along)
    params = core.trees.replace_leaves(params, twins)
    inputs = jax.jit(functools.partial(core.capture_inputs, predict))(params, x)
    small, kept = core.remove_units(params, inputs, layer, next_layer, units - 1, damping=0.0)
    assert kept.shape[-1] == units - 1
    after = jax.jit(narrow.apply if narrow else predict)(small, x)
    np.testing.assert_allclose(after, jax.jit(predict)(params, x), atol=1e-2)


@pytest.mark.parametrize("name", ["linen attention", "linen scan", "linen conv"])
def test_plain_arrays_of_inputs_give_the_layouts_that_tracing_finds(name):
    (_, params, _), inputs = captured(name)
    received = {
        "linen attention": {"query": TOKENS, "out": normal(20, 5, 4, 2)},
        "linen scan": {"up": normal(3, 20, 5, 4), "down": normal(3, 100, 6)},
        "linen conv": {"Conv_0": IMAGES},
    }[name]
    plain = {f"params/{module}/kernel": array for module, array in received.items()}
    for path, layer in core.layers.find_layers(params, None, plain, None, None).items():
        assert (layer.layout, layer.patterns.shape) == (inputs[path].layout, inputs[path].patterns.shape)
        if name == "linen conv":
            np.testing.assert_allclose(layer.patterns, inputs[path].patterns)


def test_equinox_convolutions_take_plain_channel_first_inputs():
    (_, params, x), inputs = captured("equinox conv")
    (layer,) = core.layers.find_layers(params, "layers/0/weight", x, None, None).values()
    np.testing.assert_allclose(layer.patterns, inputs["layers/0/weight"].patterns)


def test_a_square_matrix_of_unknown_convention_is_asked_about():
    with pytest.raises(InputError, match=r"unit_axis=\(1,\).* or unit_axis=\(0,\)"):
        core.prune_model({"w": normal(4, 4)}, {"w": TOKENS}, 0.5)
    assert (
        core.prune_model({"w": normal(4, 4)}, {"w": TOKENS}, 0.5, unit_axis=(1,), stack_axis=())
        .mask["w"]
        .sum()
        == 8
    )


class WithDropout(nnx.Module):
    def __init__(self, dtype):
        rngs = nnx.Rngs(0)
        self.first, self.last = (
            nnx.Linear(*sizes, param_dtype=dtype, rngs=rngs) for sizes in ((4, 6), (6, 2))
        )
        self.dropout = nnx.Dropout(0.1, rngs=rngs)

    def __call__(self, x):
        return self.last(self.dropout(nnx.relu(self.first(x))))


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_a_state_that_holds_dropouts_key_is_pruned_and_trained(dtype):
    graph, state = nnx.split(WithDropout(dtype))
    x, labels = jnp.asarray(TOKENS[:, 0], dtype), np.int32(TOKENS[:, 0, 0] > 0)
    loss = optax.softmax_cross_entropy_with_integer_labels
    objective = core.Objective(lambda state, x: nnx.merge(graph, state)(x), x, labels, loss, decay=0.1)

    @jax.jit
    def run(state):
        pruned = core.optimal_brain_surgeon(core.curvature.gauss_newton(objective, 8))(
            state, core.full_mask(state), 10
        )
        pruned = core.optimal_brain_damage(core.gauss_newton_diagonal(objective))(*pruned, 4)
        return core.train(objective.cost, pruned.params, optax.sgd(0.01), 5, pruned.mask), pruned.mask

    (trained, costs), mask = run(state)
    assert core.count_alive(mask) == 44 - 14 and costs[-1] < costs[0]
    assert nnx.merge(graph, trained)(x).dtype == dtype
    assert trained["dropout"]["rngs"]["key"][...] == state["dropout"]["rngs"]["key"][...]
    inputs = core.capture_inputs(lambda state, x: nnx.merge(graph, state)(x), state, x)
    assert core.count_alive(core.prune_model(state, inputs, 0.5).mask) == 44 - 18


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
@pytest.mark.parametrize("path", ["first/kernel", "first/kernel/value"])
def test_nnx_optimizer_takes_either_spelling_of_a_path(path, dtype):
    model = WithDropout(dtype)
    mask = core.full_mask(nnx.state(model, nnx.Param))
    mask["last"]["kernel"][...] = jnp.arange(12).reshape(6, 2) > 2
    rules = (
        bottleneck.add_covariance_penalty(1.0, path),
        bottleneck.add_hebbian_rule(0.1, path, steps_per_epoch=1),
    )
    chain = optax.chain(*rules, optax.sgd(0.1), bottleneck.compete_for_gain(1e-3, path))
    optimizer = nnx.Optimizer(model, core.keep_pruned(chain, mask), wrt=nnx.Param)

    @nnx.jit
    def step(model, optimizer):
        optimizer.update(
            model, nnx.grad(lambda model: 0 * model(TOKENS).sum())(model), layer_inputs={path: TOKENS}
        )

    def rank():
        return bottleneck.effective_rank(bottleneck.select_layers(nnx.state(model), path)[path])

    assert rank() > 2
    for _ in range(50):
        step(model, optimizer)
    assert rank() < 1.1 and model.first.kernel[...].dtype == dtype
    assert np.count_nonzero(model.last.kernel[...]) == 9
