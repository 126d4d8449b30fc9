"""Class probabilities from a committee's outputs. Applying them takes NumPy or JAX arrays."""

import functools
from typing import NamedTuple

from mws.core.arrays import Array, namespace

# The offsets' prior, in units of the outputs. A wider one lets a weak model name the commonest class every
# time.
_OFFSET_SPREAD = 0.1
_GAINS = (0.135, 150.0)  # a gain above zero keeps the order of the outputs, even where they show no skill
_NEWTON_STEPS = 15


class Softmax(NamedTuple):
    """Probabilities are softmax((class scores + offsets) / temperature).

    Attributes:
        temperature: a scalar.
        offsets: (classes,).
        usual: (classes,) each class's mean probability over the inner folds.
    """

    temperature: Array
    offsets: Array
    usual: Array


def class_scores(outputs: Array) -> Array:
    """Returns one column for each class, where two classes had shared one."""
    return (
        namespace(outputs).concatenate([1 - outputs, outputs], axis=-1) if outputs.shape[-1] == 1 else outputs
    )


def probabilities(softmax: Softmax, outputs: Array) -> Array:
    """Returns calibrated probabilities (new, classes)."""
    logits = (class_scores(outputs) + softmax.offsets[None]) / softmax.temperature
    odds = namespace(logits).exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def calibrate(held_out: Array, targets: Array, mask: Array) -> Softmax:
    """Fits the softmax to the inner folds' outputs (p, outputs), by Newton's method."""
    import jax
    import jax.numpy as jnp

    scores, indicators = class_scores(held_out), class_scores(targets)
    classes = indicators.shape[1]
    # One imagined mistake, shared by all examples, keeps a perfect separation from giving certainty.
    soft = mask[:, None] * (indicators + (1 / classes - indicators) / (mask.sum() + 1))
    lengths = jnp.asarray([0, 1, 0.5, 0.2, 0.05], scores.dtype)

    def loss(parameters: Array, gain: Array) -> Array:
        logits = parameters[0] * scores + parameters[None, 1:]
        prior = jnp.sum((parameters[1:] / (gain * _OFFSET_SPREAD)) ** 2) + (parameters[0] / _GAINS[1]) ** 2
        return prior / 2 - jnp.sum(soft * jax.nn.log_softmax(logits))

    def step(_: int, parameters: Array) -> Array:
        convex = functools.partial(loss, gain=parameters[0])  # the prior's width follows the gain a step late
        slope, curvature = jax.grad(convex)(parameters), jax.hessian(convex)(parameters)
        # At its lower bound the gain is held, so that the offsets can still move.
        free = jnp.ones_like(slope).at[0].set((parameters[0] > _GAINS[0]) | (slope[0] < 0))
        direction = jnp.linalg.solve(curvature * jnp.outer(free, free) + jnp.diag(1 - free), slope * free)
        trials = parameters[None] - lengths[:, None] * direction[None]
        trials = trials.at[:, 0].set(jnp.clip(trials[:, 0], *_GAINS))
        return trials[jnp.nanargmin(jax.vmap(convex)(trials))]

    with jax.default_matmul_precision("highest"):
        best = jax.lax.fori_loop(0, _NEWTON_STEPS, step, jnp.zeros(classes + 1, scores.dtype).at[0].set(1))
    softmax = Softmax(1 / best[0], best[1:] / best[0], None)
    return softmax._replace(
        usual=jnp.sum(mask[:, None] * probabilities(softmax, held_out), axis=0) / mask.sum()
    )
