"""The units × units matrices on which every cost and diagnostic is built.

Each sees the weights only through inner products. So coefficients on the examples, with the
examples' Gram matrix as `metric`, give the same result as the weights on the voxels.
"""

import jax
import jax.numpy as jnp

from mws.core.arrays import matmul, safe_sqrt
from mws.core.trees import widened
from mws.errors import InputError


def divide_or_zero(numerator: jax.Array, denominator: jax.Array) -> jax.Array:
    """Divides by a non-negative array. The value and its gradient are zero where that is zero."""
    empty = denominator == 0
    return jnp.where(empty, 0, numerator / jnp.where(empty, 1, denominator))


def sqrt_or_zero(squares: jax.Array, floor: jax.Array | float = 0.0) -> jax.Array:
    """Takes square roots. The value and its gradient are zero at and below `floor`."""
    return safe_sqrt(jnp.where(squares <= floor, 0, squares))


def unit_scale(array: jax.Array) -> jax.Array:
    """Divides by the largest entry, so that a scale-free cost can neither overflow nor underflow."""
    array = widened(array)
    return divide_or_zero(array, jax.lax.stop_gradient(jnp.max(jnp.abs(array))))


def centred(weights: jax.Array) -> jax.Array:
    """Moves the centroid of the weight vectors to zero: eq. 7 with a step of one."""
    weights = widened(weights)
    return weights - jnp.mean(weights, axis=0, keepdims=True)


def as_patterns(weights: jax.Array, inputs: jax.Array) -> jax.Array:
    """Returns a layer's inputs (..., inputs), such as a batch of sequences, as (patterns, inputs)."""
    inputs = widened(inputs)
    if inputs.ndim < 2 or inputs.shape[-1] != weights.shape[-1]:
        raise InputError(
            f"The layer's inputs have shape {jnp.shape(inputs)}, but its weights, as units × inputs, have "
            f"shape {weights.shape}. Pass patterns × inputs, and check which axis holds the units."
        )
    return inputs.reshape(-1, inputs.shape[-1])


def net_inputs(weights: jax.Array, inputs: jax.Array) -> jax.Array:
    """Returns each unit's net input without its bias, shape (patterns, units)."""
    return matmul(as_patterns(weights, inputs), weights.T)


def unit_products(
    weights: jax.Array, inputs: jax.Array | None = None, *, metric: jax.Array | None = None
) -> jax.Array:
    """Returns the inner products between units, shape (units, units).

    Args:
      weights: (units, inputs).
      inputs: (patterns, inputs). If given, the products are those of the net inputs: eq. 4.
      metric: (inputs, inputs), symmetric and positive semidefinite. If given, they are W metric W'.
    """
    weights = widened(weights)
    if weights.ndim != 2:
        raise InputError(f"The weights have shape {jnp.shape(weights)}. Pass a matrix of units × inputs.")
    if inputs is not None and metric is not None:
        raise InputError(
            "Both inputs and a metric were given. Pass one: for coefficients on the examples, the "
            "layer's inputs are the rows of the Gram matrix."
        )
    if inputs is not None:
        net = net_inputs(weights, inputs)
        return matmul(net.T, net)
    if metric is None:
        return matmul(weights, weights.T)
    if jnp.shape(metric) != (weights.shape[1],) * 2:
        raise InputError(
            f"The metric has shape {jnp.shape(metric)}, but each unit has {weights.shape[1]} weights. "
            "Pass a square Gram matrix of that size."
        )
    return matmul(matmul(weights, metric), weights.T)


def unit_distances(weights: jax.Array, *, metric: jax.Array | None = None) -> jax.Array:
    """Returns the distances between weight vectors, with finite gradients where they coincide."""
    products = unit_products(centred(weights), metric=metric)
    lengths = jnp.diag(products)[:, None] + jnp.diag(products)[None, :]
    rounding = 4 * jnp.finfo(products.dtype).eps * jnp.abs(lengths)
    return sqrt_or_zero(lengths - 2 * products, rounding)


def gains_and_cosines(weights: jax.Array, *, metric: jax.Array | None = None) -> tuple[jax.Array, jax.Array]:
    """Returns the weight vectors' lengths (units,) and cosines (units, units); a zero vector's are zero."""
    products = unit_products(weights, metric=metric)
    gains = sqrt_or_zero(jnp.diag(products))
    return gains, divide_or_zero(products, jnp.outer(gains, gains))


def separation_cost(separations: jax.Array) -> jax.Array:
    """Returns D of eq. 2 for any (units, units) measure of separation."""
    return -jnp.sum((separations - jnp.mean(separations)) ** 2) / 4
