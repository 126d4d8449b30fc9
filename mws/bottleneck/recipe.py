"""A wide tanh net under a distributed bottleneck, with settings read from the training rows.

Ridge regression, whose leave-one-out error has a closed form, sets the scale of everything: the
weight decay, the bottleneck's strength, the preconditioning and the starting weights.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from mws.bottleneck.covariance import covariance_penalty
from mws.bottleneck.geometry import divide_or_zero
from mws.bottleneck.transform import ramp
from mws.core.arrays import matmul
from mws.core.network import Network, forward

_LEARNING_RATE = 0.03
_NET_INPUT = 0.3  # the typical size of a unit's net input: large enough to bend, too small to saturate
_RIDGE_DECAYS = (-8.0, 0.0, 33)  # as powers of ten, for inputs of unit total variance


class _Ridge(NamedTuple):
    """Ridge regression in the training rows' own principal axes, scaled so that its curvature is one."""

    axes: jax.Array  # (coordinates, axes): maps centred coordinates to `inputs`
    inputs: jax.Array  # (examples, axes); zero outside the mask
    weights: jax.Array  # (outputs, axes)
    decay: jax.Array  # (axes,): the ridge decay in these axes, from 0 for a strong axis to 1 for a null one
    error: jax.Array  # leave-one-out squared error, summed over outputs


def _masked_mean(values: jax.Array, mask: jax.Array) -> jax.Array:
    return jnp.mean(values, axis=0, where=mask[:, None])


def _fit_ridge(inputs: jax.Array, targets: jax.Array, mask: jax.Array) -> _Ridge:
    """Takes inputs and targets that are centred, and zero outside the mask."""
    count = jnp.sum(mask, dtype=inputs.dtype)
    left, singular, right = jnp.linalg.svd(inputs, full_matrices=False)
    norm = jnp.linalg.norm(singular)
    variances = divide_or_zero(singular, norm) ** 2
    projected = matmul(left.T, targets)

    def leave_one_out_error(decay: jax.Array) -> jax.Array:
        kept = variances / (variances + decay)
        residuals = targets - matmul(left, kept[:, None] * projected)
        freedom = jnp.maximum(1 - 1 / count - matmul(left**2, kept), 1e3 * jnp.finfo(inputs.dtype).eps)
        return jnp.sum(_masked_mean((residuals / freedom[:, None]) ** 2, mask))

    decays = jnp.logspace(*_RIDGE_DECAYS, dtype=inputs.dtype)
    errors = jax.vmap(leave_one_out_error)(decays)
    # Wide data often fit equally well at every small decay: take the largest of those.
    decay = jnp.max(jnp.where(errors <= 1.005 * jnp.min(errors), decays, decays[0]))
    curvature = variances + decay
    axes = right.T * divide_or_zero(jnp.sqrt(count / curvature), norm)[None, :]
    scaled = matmul(inputs, axes)
    shares = jnp.minimum(decay / curvature, 1)  # an accelerator's division can round above one
    return _Ridge(axes, scaled, matmul(targets.T, scaled) / count, shares, jnp.min(errors))


def _start(key: jax.Array, ridge: _Ridge, width: int) -> Network:
    """Starts each unit on a mixture of the ridge solutions plus a little noise in the strong axes."""
    dtype, outputs = ridge.inputs.dtype, len(ridge.weights)
    mixing_key, noise_key, bias_key = jax.random.split(key, 3)
    mixing = jax.random.normal(mixing_key, (width, outputs), dtype) * _NET_INPUT / outputs**0.5
    spread = 1 - ridge.decay
    noise = jax.random.normal(noise_key, (width, len(spread)), dtype) * spread[None, :]
    noise = 0.3 * _NET_INPUT * divide_or_zero(noise, jnp.linalg.norm(spread))
    return Network(
        hidden_weights=matmul(mixing, ridge.weights) + noise,
        hidden_bias=_NET_INPUT * jax.random.normal(bias_key, (width,), dtype),
        output_weights=mixing.T * outputs / (width * _NET_INPUT**2),
        output_bias=jnp.zeros(outputs, dtype),
    )


def fit_bottleneck(
    key: jax.Array,
    coordinates: jax.Array,
    targets: jax.Array,
    mask: jax.Array,
    *,
    width: int = 24,
    strength: jax.Array | float = 1.0,
    steps: int = 400,
) -> Network:
    """Trains a wide net by squared error under `covariance_penalty`. Pure, so it can be jitted and mapped.

    Args:
      key: seeds the starting weights.
      coordinates: (examples, k) eigen-coordinates on any one scale. Columns of zeros get no weight.
      targets: (examples, outputs), standardised.
      mask: (examples,), true or 1 on the training rows. The other rows have no influence.
      width: the number of hidden units.
      strength: the bottleneck's strength, relative to the error of ridge regression.
      steps: full-batch Adam steps.

    Returns:
      A network that takes `coordinates` as they were given. The directions that it uses are
      `virtual_basis(network.hidden_weights, centred_coordinates)`.
    """
    mask = jnp.asarray(mask, bool)
    targets = jnp.asarray(targets, coordinates.dtype)
    centre, target_centre = _masked_mean(coordinates, mask), _masked_mean(targets, mask)
    targets = jnp.where(mask[:, None], targets - target_centre[None, :], 0)
    ridge = _fit_ridge(jnp.where(mask[:, None], coordinates - centre[None, :], 0), targets, mask)

    # These two decays match ridge's on a linear target, with the load spread evenly over the units.
    outputs = targets.shape[1]
    load = width * _NET_INPUT**2 / outputs
    ridge_cost = jnp.sum(ridge.decay[None, :] * ridge.weights**2)
    hidden_decay, output_decay = ridge.decay[None, :] / load, ridge_cost / outputs * load
    pressure = ramp(strength * ridge.error / outputs, steps)
    # Both the net inputs (eq. 4) and the weights on the original inputs should have low rank. Axes that
    # the data lack count in neither, or one large weight there would pass for a collapse.
    views = jnp.sqrt(jnp.stack([1 - ridge.decay, (1 - ridge.decay) * ridge.decay]))

    def cost(network: Network, step: jax.Array) -> jax.Array:
        error = jnp.sum(_masked_mean((forward(network, ridge.inputs) - targets) ** 2, mask))
        decay = jnp.sum(hidden_decay * network.hidden_weights**2)
        decay += output_decay * jnp.sum(network.output_weights**2)
        ranks = jax.vmap(covariance_penalty)(network.hidden_weights[None] * views[:, None, :])
        return error + decay + pressure(step) * jnp.mean(ranks)

    optimiser = optax.adam(optax.cosine_decay_schedule(_LEARNING_RATE, steps), b2=0.99)

    def train_step(step: jax.Array, carry: tuple[Network, Any]) -> tuple[Network, Any]:
        network, state = carry
        updates, state = optimiser.update(jax.grad(cost)(network, step), state)
        return optax.apply_updates(network, updates), state

    network = _start(key, ridge, width)
    network, _ = jax.lax.fori_loop(0, steps, train_step, (network, optimiser.init(network)))
    weights = matmul(network.hidden_weights, ridge.axes.T)
    return network._replace(
        hidden_weights=weights,
        hidden_bias=network.hidden_bias - matmul(weights, centre),
        output_bias=network.output_bias + target_centre,
    )
