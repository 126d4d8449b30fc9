"""Local bottlenecks: similar units compete for gain, and the losers fall silent.

A unit's gain is the length of its weight vector, so the rule fits any layer as it is.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from mws.bottleneck.divergence import Progress
from mws.bottleneck.geometry import divide_or_zero, gains_and_cosines
from mws.bottleneck.transform import (
    Selection,
    Strength,
    Transformation,
    checked_start,
    redirect_step,
    strength_at,
)
from mws.core.arrays import matmul
from mws.core.checks import require
from mws.core.layers import Inputs
from mws.core.layouts import Axes
from mws.core.trees import Paths
from mws.errors import InputError

_STALL = 0.01  # an error that does not beat its best by this fraction has stalled
_LEAST_PRESSURE = 2.0**-10


class CompetitionState(NamedTuple):
    """How hard the units compete, and the errors that decide it."""

    progress: Progress
    pressure: jax.Array  # multiplies the rate; at most 1
    window_error: jax.Array  # the current window's mean error, accumulated step by step
    best_error: jax.Array  # the lowest mean of a whole window


def _gains_and_inhibition(weights: jax.Array, metric: jax.Array | None) -> tuple[jax.Array, jax.Array]:
    gains, cosines = gains_and_cosines(weights, metric=metric)
    rivalry = jnp.where(jnp.eye(len(gains), dtype=bool), 0, jax.lax.stop_gradient(cosines) ** 2)
    return gains, matmul(rivalry, gains)


def gain_penalty(weights: jax.Array, *, metric: jax.Array | None = None) -> jax.Array:
    """Returns the sum over pairs of units of cos² × gain × gain. Its gradient moves only the gains.

    Args:
        weights: (units, inputs).
        metric: (inputs, inputs), in place of white inputs: the Gram matrix, if the weights are gammas.

    Returns:
        A scalar.
    """
    gains, inhibition = _gains_and_inhibition(weights, metric)
    return jnp.sum(gains * inhibition) / 2


def compete(weights: jax.Array, rate: jax.Array | float, *, metric: jax.Array | None = None) -> jax.Array:
    """Takes one step down `gain_penalty`, stopping each gain at zero.

    Args:
        weights: (units, inputs).
        rate: the step's size.
        metric: (inputs, inputs), in place of white inputs: the Gram matrix, if the weights are gammas.

    Returns:
        The new weights, (units, inputs).
    """
    gains, inhibition = _gains_and_inhibition(weights, metric)
    return weights * divide_or_zero(jnp.maximum(gains - rate * inhibition, 0), gains)[:, None]


def _respond_to_error(
    state: CompetitionState, error: jax.Array, acceptable_error: jax.Array | float, patience: int
) -> CompetitionState:
    mean = state.window_error + jnp.asarray(error, state.window_error.dtype) / patience
    window_ends = state.progress.count % patience == 0
    # Judged against the previous window, relaxing and tightening would alternate and get nowhere.
    stalled = (mean > (1 - _STALL) * state.best_error) & (mean > acceptable_error)
    pressure = jnp.clip(jnp.where(stalled, state.pressure / 2, state.pressure * 2), _LEAST_PRESSURE, 1)
    return state._replace(
        pressure=jnp.where(window_ends, pressure, state.pressure),
        window_error=jnp.where(window_ends, 0, mean),
        best_error=jnp.where(window_ends, jnp.minimum(mean, state.best_error), state.best_error),
    )


def compete_for_gain(
    rate: Strength,
    layers: Paths,
    *,
    unit_axis: Axes = None,
    stack_axis: Axes = None,
    acceptable_error: jax.Array | float | None = None,
    patience: int = 25,
    metric: jax.Array | None = None,
) -> Transformation:
    """Applies `compete` after every step. Chain it after the optimiser.

    Args:
        rate: a number or a schedule. The optimiser's learning rate does not scale it.
        layers: see `select_layers`.
        unit_axis: see `select_layers`.
        stack_axis: see `select_layers`.
        acceptable_error: if given, pass the training error to `update` as `value=`. Competition halves
            whenever the error stalls above this level, so that silent units can return, and otherwise
            doubles back toward `rate`.
        patience: the number of steps over which the error is averaged and judged.
        metric: (inputs, inputs), the Gram matrix, if the weights are gammas.

    Returns:
        An optax transformation.

    References:
        Kruschke (1989), section 2, which describes the method in words.
    """
    require(patience >= 1, f"patience is '{patience}'. Pass a positive number of steps.")
    chosen = Selection(layers, unit_axis, stack_axis)

    def init(params: Any) -> CompetitionState:
        return CompetitionState(
            checked_start(chosen, params), jnp.float32(1), jnp.float32(0), jnp.float32(jnp.inf)
        )

    def update(
        updates: Any,
        state: Any,
        params: Any = None,
        *,
        value: jax.Array | None = None,
        layer_inputs: Inputs = None,
        **_: Any,
    ) -> tuple[Any, CompetitionState]:
        current_rate = strength_at(rate, state.progress) * state.pressure
        updates, progress = redirect_step(
            lambda weights: compete(weights, current_rate, metric=metric),
            chosen,
            updates,
            state.progress,
            params,
            layer_inputs,
        )
        state = state._replace(progress=progress)
        if acceptable_error is not None:
            if value is None:
                raise InputError("Relaxing the competition needs the error. Pass value=loss to update.")
            state = _respond_to_error(state, value, acceptable_error, patience)
        return updates, state

    return Transformation(init, update)
