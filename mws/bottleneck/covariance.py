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
    """Returns D of eq. 2 on the summed products of eq. 4. It is unbounded below.

    Args:
        weights: (units, inputs).
        inputs: (patterns, inputs), with any further leading axes. Without them the inputs count as white.
        metric: (inputs, inputs), in place of white inputs: the Gram matrix, if the weights are gammas.

    Returns:
        A scalar.

    References:
        Kruschke (1989), eqs 2 and 4.
    """
    return separation_cost(unit_products(weights, inputs, metric=metric))


def lateral_shift(lateral: jax.Array, weights: jax.Array, inputs: jax.Array | None = None) -> jax.Array:
    """Returns the net inputs, passed through lateral weights, times the inputs.

    Args:
        lateral: (units, units).
        weights: (units, inputs).
        inputs: (patterns, inputs), with any further leading axes. Without them the inputs count as white.

    Returns:
        (units, inputs).

    References:
        Kruschke (1989), eq. 8.
    """
    if inputs is None:
        return matmul(lateral, widened(weights))
    return matmul(matmul(lateral, net_inputs(weights, inputs).T), as_patterns(weights, inputs))


def covariance_gradient(weights: jax.Array, inputs: jax.Array | None = None) -> jax.Array:
    """Returns the gradient of `covariance_cost`. For centred weights it is minus `lateral_shift`.

    Args:
        weights: (units, inputs).
        inputs: (patterns, inputs), with any further leading axes. Without them the inputs count as white.

    Returns:
        (units, inputs).

    References:
        Kruschke (1989), eq. 5.
    """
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

    Args:
        weights: (units, inputs).
        inputs: (patterns, inputs), with any further leading axes. Without them the inputs count as white.
        metric: (inputs, inputs), in place of white inputs: the Gram matrix, if the weights are gammas.

    Returns:
        A scalar.

    Examples:
        >>> import jax.numpy as jnp
        >>> from mws.bottleneck import covariance_penalty
        >>> round(float(jnp.exp(covariance_penalty(jnp.eye(3)))), 3)
        3.0

    References:
        Kruschke (1989), section 5.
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
    """Descends `covariance_penalty`. Chain it before the optimiser.

    Pass the layers' inputs to `update` as `layer_inputs=`. Without them it acts on the weights alone.

    Args:
        strength: a number, which may be traced, or an optax schedule such as `ramp`.
        layers: see `select_layers`.
        unit_axis: see `select_layers`.
        stack_axis: see `select_layers`.
        metric: (inputs, inputs), the Gram matrix, if the weights are gammas.

    Returns:
        An optax transformation.

    Examples:
        >>> import jax.numpy as jnp, optax
        >>> from mws import bottleneck, core
        >>> params = {"kernel": jnp.diag(jnp.array([1.0, 0.9, 0.8]))}
        >>> optimiser = optax.chain(bottleneck.add_covariance_penalty(1.0, "kernel"), optax.sgd(0.1))
        >>> trained = core.train(lambda params: 0.0, params, optimiser, steps=100).params
        >>> int(bottleneck.energy_rank(trained["kernel"].T))
        1

    References:
        Kruschke (1989), section 5.
    """
    penalty = functools.partial(covariance_penalty, metric=metric)
    return add_penalty(penalty, strength, layers, unit_axis=unit_axis, stack_axis=stack_axis)


def add_literal_covariance(
    strength: Strength, layers: Paths, *, unit_axis: Axes = None, stack_axis: Axes = None
) -> Transformation:
    """Applies eq. 5 as printed, which is eq. 8 once `recentre` follows the optimiser.

    It explodes whenever it outweighs the weight decay: call `raise_if_diverged` after training.

    Args:
        strength: a number, which may be traced, or an optax schedule such as `ramp`.
        layers: see `select_layers`.
        unit_axis: see `select_layers`.
        stack_axis: see `select_layers`.

    Returns:
        An optax transformation.
    """
    return add_gradient(covariance_gradient, strength, Selection(layers, unit_axis, stack_axis))
