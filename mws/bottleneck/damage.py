"""The error of a network whose hidden layer is damaged.

`error_of` runs the rest of your network: it maps activations (patterns, units) to a scalar error.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

ErrorOf = Callable[[jax.Array], jax.Array]


def deletion_errors(
    error_of: ErrorOf, activations: jax.Array, resting: jax.Array | float | None = None
) -> jax.Array:
    """Measures the error after the loss of each single unit.

    Args:
        error_of: runs the rest of your network: it maps the layer's activations to a scalar error.
        activations: (patterns, units), with any further leading axes.
        resting: what a lost unit emits, a scalar or (units,). The default is its mean over these patterns; on
            held-out patterns, pass its mean over the training set.

    Returns:
        (units,).
    """
    units = jnp.arange(activations.shape[-1])
    resting = jnp.broadcast_to(
        jnp.mean(activations.reshape(-1, len(units)), axis=0) if resting is None else resting, units.shape
    )
    leading = (None,) * (activations.ndim - 1)
    return jax.lax.map(
        lambda lost: error_of(jnp.where((units == lost)[leading], resting[leading], activations)), units
    )


def noise_error(
    key: jax.Array, error_of: ErrorOf, activations: jax.Array, scale: jax.Array | float = 0.2, draws: int = 8
) -> jax.Array:
    """Measures the error with Gaussian noise on every activation.

    Args:
        key: a JAX random key.
        error_of: see `deletion_errors`.
        activations: (patterns, units).
        scale: the noise's standard deviation.
        draws: how many draws of the noise to average.

    Returns:
        A scalar.
    """

    def noisy_error(draw: jax.Array) -> jax.Array:
        return error_of(activations + scale * jax.random.normal(draw, activations.shape, activations.dtype))

    return jnp.mean(jax.lax.map(noisy_error, jax.random.split(key, draws)))
