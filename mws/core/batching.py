"""Many small factorisations: batched on an accelerator, and one after another on a CPU.

jaxlib splits a batched LAPACK call over its CPU thread pool and waits there, so two such calls at once can
deadlock on few cores. On an accelerator a loop would run the tiny kernels one at a time.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

_LARGEST_ELIMINATION = 24  # rows: for smaller systems a LAPACK call costs more than its arithmetic


def runs_on_cpu() -> bool:
    """Whether what is being traced is for a CPU, by JAX's default device."""
    device = jax.config.values["jax_default_device"] or jax.default_backend()
    return getattr(device, "platform", device) == "cpu"


def map_each(function: Callable[[Any], Any], stacked: Any) -> Any:
    """Applies `function`, which may factorise matrices, along the first axis of a pytree."""
    return jax.lax.map(function, stacked) if runs_on_cpu() else jax.vmap(function)(stacked)


def safe_under_vmap(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns `function`, such that a caller's `vmap` becomes a loop on a CPU."""
    return jax.custom_batching.sequential_vmap(function) if runs_on_cpu() else function


def solve_each(matrices: jax.Array, right: jax.Array) -> jax.Array:
    """Solves positive definite systems (systems, s, s) for right-hand sides (systems, s, k)."""
    size = matrices.shape[-1]
    if size > _LARGEST_ELIMINATION:
        return map_each(lambda system: jnp.linalg.solve(*system), (matrices, right))

    def eliminate(index: jax.Array, rows: jax.Array) -> jax.Array:
        pivot = rows[:, index] / rows[:, index, index, None]
        cleared = rows - rows[:, :, index, None] * pivot[:, None]
        return jnp.where((jnp.arange(size) == index)[None, :, None], pivot[:, None], cleared)

    # Gauss-Jordan, which needs no pivoting on a positive definite matrix.
    return jax.lax.fori_loop(0, size, eliminate, jnp.concatenate([matrices, right], axis=2))[:, :, size:]
