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
    """Returns the error after the loss of each single unit, shape (units,).

    Args:
      error_of: the error as a function of the layer's activations.
      activations: (patterns, units).
      resting: what a lost unit emits, a scalar or (units,). The default is its mean over these patterns;
        on held-out patterns, pass its mean over the training set.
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
    """Returns the mean error with Gaussian noise of standard deviation `scale` on every activation."""

    def noisy_error(draw: jax.Array) -> jax.Array:
        return error_of(activations + scale * jax.random.normal(draw, activations.shape, activations.dtype))

    return jnp.mean(jax.lax.map(noisy_error, jax.random.split(key, draws)))
