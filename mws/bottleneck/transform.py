"""Turns a function of one weight matrix into an optax transformation on chosen layers.

Transformations named `add_...` add to the gradient, so they go before the optimiser in a chain.
The others correct the finished step, so they go after it.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import optax

from mws.bottleneck.divergence import Progress, advance, start_progress
from mws.bottleneck.geometry import centred
from mws.bottleneck.layers import (
    LayerInputs,
    Layers,
    Penalty,
    add_to_layers,
    layer_arguments,
    replace_layers,
    select_layers,
)

Strength: TypeAlias = jax.Array | float | optax.Schedule
Transformation: TypeAlias = optax.GradientTransformationExtraArgs


def strength_at(strength: Strength, progress: Progress) -> Any:
    """Returns the value of a constant or a schedule at the current step."""
    return strength(progress.count) if callable(strength) else strength


def ramp(strength: jax.Array | float, steps: int, start: float = 0.1, end: float = 0.35) -> optax.Schedule:
    """Returns a schedule that rises from zero to `strength` between two fractions of training.

    Compressing from the first step flattens the layer before it has found the useful directions.
    """
    rise = optax.linear_schedule(0.0, 1.0, max(1, round((end - start) * steps)), round(start * steps))
    return lambda count: strength * rise(count)


def _progress_init(layers: Layers, unit_axis: int) -> Callable[[Any], Progress]:
    def init(params: Any) -> Progress:
        select_layers(params, layers, unit_axis=unit_axis)  # a wrong path fails here, before training
        return start_progress()

    return init


def add_gradient(
    gradient: Callable[..., jax.Array], strength: Strength, layers: Layers, *, unit_axis: int
) -> Transformation:
    """Adds `strength * gradient(weights[, inputs])` to the gradient of each chosen layer."""

    def update(
        updates: Any, state: Any, params: Any = None, *, layer_inputs: LayerInputs = None, **_: Any
    ) -> tuple[Any, Progress]:
        arguments = layer_arguments(params, layers, layer_inputs, unit_axis=unit_axis)
        terms = {path: strength_at(strength, state) * gradient(*layer) for path, layer in arguments.items()}
        weights = {path: layer[0] for path, layer in arguments.items()}
        return add_to_layers(updates, terms, unit_axis=unit_axis), advance(state, weights)

    return Transformation(_progress_init(layers, unit_axis), update)


def add_penalty(penalty: Penalty, strength: Strength, layers: Layers, *, unit_axis: int) -> Transformation:
    """Adds the gradient of any scalar penalty to the chosen layers. Chain it before the optimiser.

    Args:
      penalty: called as `penalty(weights)`, or as `penalty(weights, inputs)` for a layer whose inputs
        are passed to `update` as `layer_inputs=`: one array, or a dict by path.
      strength: a number, which may be traced, or an optax schedule.
      layers: paths or patterns, as in `select_layers`.
      unit_axis: -1 for Flax and Haiku, 0 for Equinox and `Network`.
    """
    return add_gradient(jax.grad(penalty), strength, layers, unit_axis=unit_axis)


def redirect_step(
    projection: Callable[[jax.Array], jax.Array],
    updates: Any,
    progress: Progress,
    params: Any,
    layers: Layers,
    unit_axis: int,
) -> tuple[Any, Progress]:
    """Changes `updates` so that each chosen layer lands on the projection of where it was heading."""
    before = select_layers(params, layers, unit_axis=unit_axis)
    steps = select_layers(updates, layers, unit_axis=unit_axis)
    heading = {path: before[path] + steps[path] for path in before}
    steps = {path: projection(heading[path]) - before[path] for path in before}
    return replace_layers(updates, steps, unit_axis=unit_axis), advance(progress, heading)


def project(
    projection: Callable[[jax.Array], jax.Array], layers: Layers, *, unit_axis: int
) -> Transformation:
    """Corrects each step so that the weights land on `projection(weights)`. Chain it after the optimiser."""

    def update(updates: Any, state: Any, params: Any = None, **_: Any) -> tuple[Any, Progress]:
        return redirect_step(projection, updates, state, params, layers, unit_axis)

    return Transformation(_progress_init(layers, unit_axis), update)


def recentre(layers: Layers, *, unit_axis: int) -> Transformation:
    """Keeps the mean weight vector at zero: the one-step descent of eq. 7. Chain it after the optimiser."""
    return project(centred, layers, unit_axis=unit_axis)
