"""Shepard's method (eqs 1 to 3): stretch the long distances between units and shrink the short ones.

Weights are (units, inputs) and a metric is (inputs, inputs) throughout.
"""

import jax
import jax.numpy as jnp

from mws.bottleneck.decay import mean_cost, variance_cost
from mws.bottleneck.geometry import centred, divide_or_zero, separation_cost, unit_distances, unit_scale
from mws.bottleneck.transform import Selection, Strength, Transformation, add_gradient, add_penalty, project
from mws.core.arrays import matmul
from mws.core.layouts import Axes
from mws.core.trees import Paths


def shepard_cost(weights: jax.Array, *, metric: jax.Array | None = None) -> jax.Array:
    """Returns D of eq. 2 on the distances between weight vectors. It is unbounded below.

    Args:
        weights: (units, inputs).
        metric: (inputs, inputs), in place of white inputs: the Gram matrix, if the weights are gammas.

    Returns:
        A scalar.

    References:
        Kruschke (1989), eq. 2.
    """
    return separation_cost(unit_distances(weights, metric=metric))


def shepard_gradient(weights: jax.Array) -> jax.Array:
    """Returns the gradient of `shepard_cost`, which is minus the shift of eqs 1 and 3.

    Args:
        weights: (units, inputs).

    Returns:
        (units, inputs).
    """
    distances = unit_distances(weights)
    stretch = divide_or_zero(distances - jnp.mean(distances), distances)
    return matmul(stretch - jnp.diag(jnp.sum(stretch, axis=1)), centred(weights))


def shepard_penalty(weights: jax.Array, *, metric: jax.Array | None = None) -> jax.Array:
    """Returns the scale-free, bounded form: -var(distance) / mean(distance)² + M / (M + V).

    The first ratio does the work of Shepard's re-scaling, and the second that of his re-centring.

    Args:
        weights: (units, inputs).
        metric: (inputs, inputs), in place of white inputs: the Gram matrix, if the weights are gammas.

    Returns:
        A scalar.

    References:
        Kruschke (1989), section 4.
    """
    weights = unit_scale(weights)
    distances = unit_distances(weights, metric=metric)
    offset, spread = mean_cost(weights, metric=metric), variance_cost(weights, metric=metric)
    contrast = divide_or_zero(jnp.var(distances), jnp.mean(distances) ** 2)
    return divide_or_zero(offset, offset + spread) - contrast


def add_shepard_penalty(
    strength: Strength,
    layers: Paths,
    *,
    unit_axis: Axes = None,
    stack_axis: Axes = None,
    metric: jax.Array | None = None,
) -> Transformation:
    """Descends `shepard_penalty`. Chain it before the optimiser.

    Args:
        strength: a number, which may be traced, or an optax schedule such as `ramp`.
        layers: see `select_layers`.
        unit_axis: see `select_layers`.
        stack_axis: see `select_layers`.
        metric: (inputs, inputs), the Gram matrix, if the weights are gammas.

    Returns:
        An optax transformation.
    """
    return add_penalty(
        lambda weights, *_: shepard_penalty(weights, metric=metric),
        strength,
        layers,
        unit_axis=unit_axis,
        stack_axis=stack_axis,
    )


def add_literal_shepard(
    strength: Strength, layers: Paths, *, unit_axis: Axes = None, stack_axis: Axes = None
) -> Transformation:
    """Applies eq. 3 as printed. Chain it before the optimiser, and `recentre_and_rescale` after.

    Args:
        strength: a number, which may be traced, or an optax schedule such as `ramp`.
        layers: see `select_layers`.
        unit_axis: see `select_layers`.
        stack_axis: see `select_layers`.

    Returns:
        An optax transformation.
    """
    return add_gradient(
        lambda weights, *_: shepard_gradient(weights), strength, Selection(layers, unit_axis, stack_axis)
    )


def recentre_and_rescale(
    separation: jax.Array | float,
    layers: Paths,
    *,
    unit_axis: Axes = None,
    stack_axis: Axes = None,
    metric: jax.Array | None = None,
) -> Transformation:
    """Keeps the units' centroid at zero and their mean distance fixed. Chain it after the optimiser.

    Args:
        separation: that distance.
        layers: see `select_layers`.
        unit_axis: see `select_layers`.
        stack_axis: see `select_layers`.
        metric: (inputs, inputs), the Gram matrix, if the weights are gammas.

    Returns:
        An optax transformation.
    """

    def normalised(weights: jax.Array) -> jax.Array:
        mean_distance = jnp.mean(unit_distances(weights, metric=metric))
        return separation * divide_or_zero(centred(weights), mean_distance)

    return project(normalised, Selection(layers, unit_axis, stack_axis))
