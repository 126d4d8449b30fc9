"""Notices a run whose weights explode, as the paper's literal rules can make them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

EXPLODED = 1e8  # a weight this large counts as diverged before it overflows


class DivergenceError(FloatingPointError):
    """The weights of a bottleneck layer exploded during training."""


class Progress(NamedTuple):
    """The part of its state that every bottleneck transformation keeps."""

    count: jax.Array  # type: ignore[assignment]  # updates made
    diverged_at: jax.Array  # the count at which exploded weights were first seen, or -1


def start_progress() -> Progress:
    """Returns the progress before the first update."""
    return Progress(jnp.zeros((), jnp.int32), jnp.full((), -1, jnp.int32))


def advance(progress: Progress, matrices: Mapping[str, jax.Array]) -> Progress:
    """Counts one update, and records whether the layers' weights have exploded."""
    bounded = jnp.stack([jnp.all(jnp.abs(weights) < EXPLODED) for weights in matrices.values()]).all()
    first = ~bounded & (progress.diverged_at < 0)
    return Progress(progress.count + 1, jnp.where(first, progress.count, progress.diverged_at))


def _divergence_steps(optimiser_state: Any) -> list[jax.Array]:
    nodes = jax.tree.leaves(optimiser_state, is_leaf=lambda node: isinstance(node, Progress))
    return [node.diverged_at for node in nodes if isinstance(node, Progress)]


def has_diverged(optimiser_state: Any) -> jax.Array:
    """Says whether any bottleneck saw its weights explode. It works under `jit` and `vmap`.

    Args:
        optimiser_state: any optax state that holds bottleneck transformations.

    Returns:
        A boolean, or one for each run of a vmapped batch.
    """
    return jnp.any(jnp.array(_divergence_steps(optimiser_state)) >= 0, axis=0)


def raise_if_diverged(optimiser_state: Any) -> None:
    """Stops if the run, or any run of a vmapped batch, has diverged. Not for `jit`.

    Args:
        optimiser_state: any optax state that holds bottleneck transformations.

    Raises:
        DivergenceError: with the step at which the weights exploded.
    """
    steps = np.array(_divergence_steps(optimiser_state))
    if np.any(steps >= 0):
        raise DivergenceError(
            f"The bottleneck's weights diverged at step {steps[steps >= 0].min()}. The literal costs are "
            "unbounded: use add_covariance_penalty or add_shepard_penalty, or lower the strength or the "
            "learning rate."
        )
