"""Weight decay split into its mean and variance terms (eqs 6, 7, 9 and 10), and the nuclear norm.

Weights are (units, inputs) and a metric is (inputs, inputs) throughout.
"""

import jax
import jax.numpy as jnp

from mws.bottleneck.geometry import centred, sqrt_or_zero, unit_products
from mws.core.trees import widened


def mean_cost(weights: jax.Array, *, metric: jax.Array | None = None) -> jax.Array:
    """Returns M of eq. 6, the squared length of the mean weight vector.

    Args:
        weights: (units, inputs).
        metric: (inputs, inputs), in place of white inputs: the Gram matrix, if the weights are gammas.

    Returns:
        A scalar.
    """
    return unit_products(jnp.mean(weights, axis=0, keepdims=True), metric=metric)[0, 0]


def mean_gradient(weights: jax.Array) -> jax.Array:
    """Returns the gradient of `mean_cost`: eq. 7.

    Args:
        weights: (units, inputs).

    Returns:
        (units, inputs).
    """
    return 2 * (weights - centred(weights)) / len(weights)


def variance_cost(weights: jax.Array, *, metric: jax.Array | None = None) -> jax.Array:
    """Returns V of eq. 9, the mean squared distance of the weight vectors from their mean.

    Args:
        weights: (units, inputs).
        metric: (inputs, inputs), in place of white inputs: the Gram matrix, if the weights are gammas.

    Returns:
        A scalar.
    """
    return jnp.trace(unit_products(centred(weights), metric=metric)) / len(weights)


def variance_gradient(weights: jax.Array) -> jax.Array:
    """Returns the gradient of `variance_cost`: eq. 10.

    Args:
        weights: (units, inputs).

    Returns:
        (units, inputs).
    """
    return 2 * centred(weights) / len(weights)


def nuclear_norm(
    weights: jax.Array, inputs: jax.Array | None = None, *, metric: jax.Array | None = None
) -> jax.Array:
    """Returns the sum of the singular values, the usual convex stand-in for rank.

    Args:
        weights: (units, inputs).
        inputs: (patterns, inputs), with any further leading axes. Without them the inputs count as white.
        metric: (inputs, inputs), in place of white inputs: the Gram matrix, if the weights are gammas.

    Returns:
        A scalar.
    """
    if inputs is None and metric is None:
        return jnp.linalg.norm(widened(weights), "nuc")
    energies = jnp.linalg.eigvalsh(unit_products(weights, inputs, metric=metric))
    return jnp.sum(sqrt_or_zero(energies, len(weights) * jnp.finfo(energies.dtype).eps * energies[-1]))
