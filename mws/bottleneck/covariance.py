"""The covariance method (eqs 4, 5 and 8): pull together the units whose net inputs covary.

Weights are (units, inputs) and inputs are (patterns, inputs). Without inputs, the layer's inputs are
taken to be white, or to have `metric` as their matrix of summed products.
"""

import functools

import jax
import jax.numpy as jnp

from mws.bottleneck.geometry import (
    as_patterns,
    divide_or_zero,
    net_inputs,
    separation_cost,
    unit_products,
    unit_scale,
)
from mws.bottleneck.transform import Selection, Strength, Transformation, add_gradient, add_penalty
from mws.core.arrays import matmul
from mws.core.layouts import Axes
from mws.core.trees import Paths, widened


def covariance_cost(
    weights: jax.Array, inputs: jax.Array | None = None, *, metric: jax.Array | None = None
) -> jax.Array:
    """Returns D of eq. 2 on the summed products of eq. 4. It is unbounded below."""
    return separation_cost(unit_products(weights, inputs, metric=metric))


def lateral_shift(lateral: jax.Array, weights: jax.Array, inputs: jax.Array | None = None) -> jax.Array:
    """Returns eq. 8: the net inputs, passed through (units, units) lateral weights, times the inputs."""
    if inputs is None:
        return matmul(lateral, widened(weights))
    return matmul(matmul(lateral, net_inputs(weights, inputs).T), as_patterns(weights, inputs))


def covariance_gradient(weights: jax.Array, inputs: jax.Array | None = None) -> jax.Array:
    """Returns the gradient of `covariance_cost` (eq. 5). For centred weights it is minus eq. 8."""
    products = unit_products(weights, inputs)
    return -lateral_shift(products - jnp.mean(products), weights, inputs)


def concentration(products: jax.Array) -> jax.Array:
    """Returns |d|² / trace(d)², which is one over the effective rank, or zero for a silent layer."""
    return jnp.sum(divide_or_zero(products, jnp.trace(products)) ** 2)


def covariance_penalty(
    weights: jax.Array, inputs: jax.Array | None = None, *, metric: jax.Array | None = None
) -> jax.Array:
    """Returns the scale-free, bounded form: the log of the effective rank, from 0 to log(units).

    Its descent direction is eq. 8 plus a decay of the net inputs that exactly cancels their growth.
    """
    share = concentration(unit_products(unit_scale(weights), inputs, metric=metric))
    return -jnp.log(jnp.where(share == 0, 1, share))


def add_covariance_penalty(
    strength: Strength,
    layers: Paths,
    *,
    unit_axis: Axes = None,
    stack_axis: Axes = None,
    metric: jax.Array | None = None,
) -> Transformation:
    """Descends `covariance_penalty`. Chain it before the optimiser; the arguments are `add_penalty`'s."""
    penalty = functools.partial(covariance_penalty, metric=metric)
    return add_penalty(penalty, strength, layers, unit_axis=unit_axis, stack_axis=stack_axis)


def add_literal_covariance(
    strength: Strength, layers: Paths, *, unit_axis: Axes = None, stack_axis: Axes = None
) -> Transformation:
    """Applies eq. 5 as printed, which is eq. 8 once `recentre` follows the optimiser.

    It explodes whenever it outweighs the weight decay: call `raise_if_diverged` after training.
    """
    return add_gradient(covariance_gradient, strength, Selection(layers, unit_axis, stack_axis))
