"""One training run under one method, and its measurements: the function that the study sweeps."""

import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import optax

from experiments.bottlenecks.tasks import Sample
from mws import bottleneck

_LEARNING_RATES = {"squared": 0.2, "softmax": 0.3}
_SECOND_WIDTH = 8
_SNAPSHOTS = 20
_HIDDEN = "hidden/*/weights"

Layer = dict[str, jax.Array]


def _initial_params(key: jax.Array, sizes: Sequence[int], input_power: jax.Array) -> dict[str, Any]:
    noise = jax.random.normal(key, (len(sizes) - 1, max(sizes), max(sizes)))
    layers = []
    for index, (fan_in, units) in enumerate(itertools.pairwise(sizes)):
        scale = 0.5 / jnp.sqrt(fan_in if index else input_power)
        layers.append({"weights": scale * noise[index, :units, :fan_in], "bias": jnp.zeros(units)})
    return {"hidden": layers[:-1], "output": layers[-1]}


def _affine(layer: Layer, inputs: jax.Array) -> jax.Array:
    return jnp.matmul(inputs, layer["weights"].T, precision="highest") + layer["bias"][None, :]


def forward(hidden: Sequence[Layer], output: Layer, inputs: jax.Array) -> tuple[jax.Array, list[jax.Array]]:
    """Returns the outputs, and the inputs of every layer."""
    layer_inputs = [inputs]
    for layer in hidden:
        layer_inputs.append(jnp.tanh(_affine(layer, layer_inputs[-1])))
    return _affine(output, layer_inputs[-1]), layer_inputs


def _optimiser(penalty: str, strength: Any, learning_rate: optax.Schedule, steps: int, patterns: Any) -> Any:
    where: dict[str, Any] = {"layers": _HIDDEN, "unit_axis": 0}
    descent, ramp = optax.sgd(learning_rate, momentum=0.9), bottleneck.ramp(strength, steps)
    chains = {
        "none": [descent],
        "nuclear": [bottleneck.add_penalty(lambda w, _: bottleneck.nuclear_norm(w), ramp, **where), descent],
        "covariance": [bottleneck.add_covariance_penalty(ramp, **where), descent],
        "shepard": [bottleneck.add_shepard_penalty(ramp, **where), descent],
        "gain": [
            descent,
            bottleneck.compete_for_gain(
                lambda step: ramp(step) * learning_rate(step) / learning_rate(0),
                acceptable_error=0.05,
                **where,
            ),
        ],
        # Eq. 4 sums over the patterns, which multiplies D by their number squared.
        "literal_covariance": [
            bottleneck.add_literal_covariance(lambda step: ramp(step) / patterns**2, **where),
            descent,
            bottleneck.recentre(**where),
        ],
        "literal_shepard": [
            bottleneck.add_literal_shepard(ramp, **where),
            descent,
            bottleneck.recentre_and_rescale(1.0, **where),
        ],
    }
    return optax.chain(*chains[penalty])


def train(
    sample: Sample,
    *,
    penalty: str,
    width: int,
    depth: int,
    loss: str,
    steps: int,
    seed: Any,
    strength: Any,
    hidden_decay: Any,
    output_decay: Any,
) -> tuple[dict[str, Any], Any, jax.Array]:
    """Returns the parameters, the optimiser's state, and the first layer over time: (time, width, inputs)."""
    x, y, share = (jnp.asarray(array) for array in sample[:3])
    present = (share > 0)[:, None]
    learning_rate = optax.cosine_decay_schedule(_LEARNING_RATES[loss], steps, alpha=0.1)
    optimiser = _optimiser(penalty, strength, learning_rate, steps, jnp.sum(present))

    def cost(params: dict[str, Any]) -> tuple[jax.Array, tuple[jax.Array, list[jax.Array]]]:
        outputs, layer_inputs = forward(params["hidden"], params["output"], x)
        errors = (
            optax.l2_loss(outputs, y)[:, 0] if loss == "squared" else optax.softmax_cross_entropy(outputs, y)
        )
        error = jnp.sum(share * errors)
        decay = hidden_decay * sum(jnp.sum(layer["weights"] ** 2) for layer in params["hidden"])
        decay += output_decay * jnp.sum(params["output"]["weights"] ** 2)
        return error + decay / 2, (error, layer_inputs)

    def step(_: jax.Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        params, state = carry
        grads, (error, inputs) = jax.grad(cost, has_aux=True)(params)
        by_path = {f"hidden/{index}/weights": inputs[index] * present for index in range(depth)}
        updates, state = optimiser.update(grads, state, params, layer_inputs=by_path, value=error)
        return optax.apply_updates(params, updates), state

    def stage(carry: tuple[Any, Any], bounds: jax.Array) -> tuple[tuple[Any, Any], jax.Array]:
        carry = jax.lax.fori_loop(bounds[0], bounds[1], step, carry)
        return carry, carry[0]["hidden"][0]["weights"]

    sizes = [x.shape[1], width, *[_SECOND_WIDTH] * (depth - 1), y.shape[1]]
    params = _initial_params(jax.random.key(seed), sizes, jnp.sum(share[:, None] * x**2))
    ends = jnp.arange(_SNAPSHOTS + 1) * steps // _SNAPSHOTS
    stages = jnp.stack([jnp.concatenate([ends[:1], ends[:-1]]), ends], axis=1)  # the first one is empty
    (params, state), snapshots = jax.lax.scan(stage, (params, optimiser.init(params)), stages)
    return params, state, snapshots


def measure(**settings: Any) -> dict[str, jax.Array]:
    """Trains one net and measures its first hidden layer. Takes `Sample`'s fields and `train`'s settings."""
    sample = Sample(*(settings.pop(name) for name in Sample._fields))
    params, state, _ = train(sample, **settings)
    first, *later = params["hidden"]
    targets, share = jnp.asarray(sample.test_y), jnp.asarray(sample.test_share)

    def error_of(activations: jax.Array) -> jax.Array:
        outputs, _ = forward(later, params["output"], activations)
        if settings["loss"] == "softmax":
            return jnp.sum(share * (jnp.argmax(outputs, axis=1) != jnp.argmax(targets, axis=1)))
        variance = jnp.sum(share * (targets[:, 0] - jnp.sum(share * targets[:, 0])) ** 2)
        return jnp.sum(share * (outputs - targets)[:, 0] ** 2) / variance

    activations = jnp.tanh(_affine(first, jnp.asarray(sample.test_x)))
    resting = jnp.sum(sample.share[:, None] * jnp.tanh(_affine(first, jnp.asarray(sample.x))), axis=0)
    noise_key = jax.random.fold_in(jax.random.key(settings["seed"]), 1)
    return {
        "diverged": bottleneck.has_diverged(state) | ~jnp.all(jnp.isfinite(first["weights"])),
        "test_error": error_of(activations),
        "deletion_error": jnp.max(bottleneck.deletion_errors(error_of, activations, resting)),
        "noise_error": bottleneck.noise_error(noise_key, error_of, activations, draws=2),
        "input_noise_error": bottleneck.noise_error(
            noise_key, lambda x: error_of(jnp.tanh(_affine(first, x))), jnp.asarray(sample.test_x), draws=2
        ),
        **bottleneck.diagnose(first["weights"])._asdict(),
        "last_layer_rank": bottleneck.effective_rank(params["hidden"][-1]["weights"]),
    }
