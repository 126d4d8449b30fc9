"""Checks on values that may be traced. They raise where they can, and give NaN under `jit` or `vmap`."""

import contextlib

import jax
import jax.numpy as jnp

from mws.errors import InputError


def require(condition: jax.Array | bool, message: str) -> jax.Array | bool:
    """Raises `InputError` if the condition is known to be false. Returns it, for `nan_unless`."""
    with contextlib.suppress(jax.errors.ConcretizationTypeError):
        if not condition:
            raise InputError(message)
    return condition


def nan_unless(condition: jax.Array | bool, values: jax.Array) -> jax.Array:
    """Makes a failed check show in the result."""
    return jnp.where(condition, values, jnp.nan)
