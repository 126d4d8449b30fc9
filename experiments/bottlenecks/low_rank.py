"""Asks whether training under Kruschke's penalty makes a net easier to compress to low rank.

python -m experiments.bottlenecks.low_rank --out DIR

A small net with convolutions and attention learns scikit-learn's digits under weight decay, the nuclear norm
or the covariance penalty. `factor_model` then cuts its layers to a rank, with no retraining.
"""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from absl import app, flags, logging
from sklearn.datasets import load_digits

from experiments.bottlenecks.protocol import paired
from experiments.markdown import markdown_table
from mws import bottleneck, core

STRENGTHS = {
    "weight decay": (1e-3, 3e-3, 1e-2, 3e-2),
    "nuclear norm": (1e-3, 3e-3, 1e-2, 3e-2),
    "covariance": (3e-4, 1e-3, 5e-3, 3e-2),
    "covariance with decay": (3e-4, 1e-3, 5e-3, 3e-2),
}
RANKS = (32, 8, 6, 4)  # the first leaves every layer whole
_LAYERS = ("*/Conv_1/kernel", "*Attention*/kernel", "*/Dense_0/kernel")
_BASE_DECAY = 1e-4  # the covariance penalty ignores scale, so every method gets a little decay
_ADDED_DECAY = 1e-2  # beside the covariance penalty, in the last method
_BATCH = 64


class Net(nn.Module):
    """Two convolutions, attention over the 16 patches that they leave, and a dense layer."""

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        x = nn.relu(nn.Conv(16, (3, 3), strides=2)(images))
        x = nn.relu(nn.Conv(32, (2, 2))(x)).reshape(len(x), 16, 32)
        x += self.param("places", nn.initializers.normal(0.1), (16, 32))
        x += nn.MultiHeadDotProductAttention(4)(nn.LayerNorm()(x))
        return nn.Dense(10, name="readout")(nn.relu(nn.Dense(32)(x)).mean(axis=1))


def _penalty(method: str, params: Any, images: jax.Array) -> jax.Array:
    inputs = core.capture_inputs(Net().apply, params, images, layers=_LAYERS)

    def of_layer(weights: jax.Array, patterns: jax.Array) -> jax.Array:
        if "covariance" in method:  # centred, or the mean activation would pass for the one direction
            return bottleneck.covariance_penalty(
                weights, jax.lax.stop_gradient(patterns - patterns.mean(axis=0))
            )
        return bottleneck.nuclear_norm(weights) if method == "nuclear norm" else jnp.sum(weights**2) / 2

    return bottleneck.total_penalty(of_layer, params, _LAYERS, layer_inputs=inputs)


@functools.partial(jax.jit, static_argnames=("method", "steps"))
def _errors(
    method: str, steps: int, strength: float, seed: int, images: jax.Array, labels: jax.Array
) -> jax.Array:
    """Returns the percentage misread, shape (ranks, 2): on the validation and on the test digits."""
    split_key, start_key, batch_key = jax.random.split(jax.random.key(seed), 3)
    known, *held_out = jnp.split(jax.random.permutation(split_key, len(labels)), (1000, 1400))
    pressure = bottleneck.ramp(strength, steps)
    optimiser = optax.chain(
        optax.add_decayed_weights(_BASE_DECAY), optax.adam(optax.cosine_decay_schedule(0.01, steps))
    )

    def cost(params: Any, step: jax.Array) -> jax.Array:
        rows = jax.random.choice(jax.random.fold_in(batch_key, step), known, (_BATCH,))
        losses = optax.softmax_cross_entropy_with_integer_labels(
            Net().apply(params, images[rows]), labels[rows]
        )
        total = losses.mean() + pressure(step) * _penalty(method, params, images[rows])
        if method == "covariance with decay":
            total += bottleneck.ramp(_ADDED_DECAY, steps)(step) * _penalty(
                "weight decay", params, images[rows]
            )
        return total

    def advance(step: jax.Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        updates, state = optimiser.update(jax.grad(cost)(carry[0], step), carry[1], carry[0])
        return optax.apply_updates(carry[0], updates), state

    params = Net().init(start_key, images[:1])
    params, _ = jax.lax.fori_loop(0, steps, advance, (params, optimiser.init(params)))
    inputs = core.capture_inputs(Net().apply, params, images[known], layers=_LAYERS)
    wrong = [
        jnp.argmax(
            jnp.asarray(Net().apply(bottleneck.factor_model(params, inputs, rank).params, images)), axis=1
        )
        != labels
        for rank in RANKS
    ]
    return 100 * jnp.array([[each[rows].mean() for rows in held_out] for each in wrong])


def measure(seeds: int, steps: int, methods: Sequence[str] = tuple(STRENGTHS)) -> list[dict[str, Any]]:
    """Returns test errors, and their rise over weight decay's with a 95% interval.

    Each seed's validation digits choose each method's strength at each rank.
    """
    images, labels = load_digits(return_X_y=True)
    images = np.float32(images / 16).reshape(-1, 8, 8, 1)
    test, chosen = {}, {}
    for method in methods:
        logging.info("Training under %s", method)
        errors = np.array(
            [
                [_errors(method, steps, s, seed, images, labels) for seed in range(seeds)]
                for s in STRENGTHS[method]
            ]
        )
        best = errors[..., 0].argmin(axis=0)  # (seeds, ranks)
        test[method], chosen[method] = (
            np.take_along_axis(errors[..., 1], best[None], 0)[0],
            np.take(STRENGTHS[method], best),
        )
    rows = []
    for (index, rank), method in itertools.product(enumerate(RANKS), methods):
        ours, baseline = test[method][:, index], test["weight decay"][:, index]
        rows.append(
            {
                "rank": rank,
                "method": method,
                "median strength": float(np.median(chosen[method][:, index])),
                "misread %": float(ours.mean()),
                **{name: float(value) for name, value in paired("rise", np.subtract, ours, baseline).items()},
            }
        )
    return rows


def main(_: list[str]) -> None:
    given = flags.FLAGS
    table = markdown_table(measure(given.seeds, given.steps), ".3g")
    Path(given.out).mkdir(parents=True, exist_ok=True)
    (Path(given.out) / "low_rank.md").write_text(table, "utf-8")
    print(table)


if __name__ == "__main__":
    flags.DEFINE_string("out", None, "The folder for the table.", required=True)
    flags.DEFINE_integer("seeds", 8, "Splits and initial nets.", lower_bound=2)
    flags.DEFINE_integer("steps", 800, "Minibatch steps of each run.", lower_bound=1)
    app.run(main)
