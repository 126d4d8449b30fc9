"""Turns a function of one weight matrix into an optax transformation on chosen layers.

Transformations named `add_...` add to the gradient, so they go before the optimiser in a chain.
The others correct the finished step, so they go after it.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax

from mws.bottleneck.divergence import Progress, advance, start_progress
from mws.bottleneck.geometry import centred
from mws.bottleneck.layers import Penalty
from mws.core.checks import nan_unless
from mws.core.layers import Inputs, Layer, find_layers, map_layers, replace_layers
from mws.core.layouts import Axes
from mws.core.trees import Paths, PyTree, is_parameter, leaves_by_path, match_paths, widened
from mws.errors import InputError

Strength: TypeAlias = jax.Array | float | optax.Schedule
Transformation: TypeAlias = optax.GradientTransformationExtraArgs
Found: TypeAlias = dict[str, Layer]


class Selection(NamedTuple):
    """The layers on which a transformation acts; see `select_layers`."""

    layers: Paths
    unit_axis: Axes
    stack_axis: Axes

    def run(self, function: Callable[[Found], Any], params: PyTree, inputs: Inputs = None) -> Any:
        """Returns `function` of the layers, whose weights are at least float32."""
        if params is None:
            raise InputError("A bottleneck needs the weights. Call update(grads, state, params).")

        def find(unit_axis: Axes, stack_axis: Axes) -> Found:
            found = find_layers(params, self.layers, inputs, unit_axis, stack_axis)
            return {path: layer._replace(weights=widened(layer.weights)) for path, layer in found.items()}

        if not any(isinstance(axis, jax.core.Tracer) for axis in self[1:]):
            return function(find(*self[1:]))
        leaves = leaves_by_path(params)
        rank = max(jnp.ndim(leaves[path]) for path in match_paths(leaves, self.layers))
        return _switch_on_axes(function, find, self[1:], rank)


def _switch_on_axes(
    function: Callable[[Found], Any], find: Callable[..., Found], axes: tuple[Any, ...], rank: int
) -> Any:
    """Compiles `function` for every layout that the axes could mean, and picks one when it runs.

    `optax.inject_hyperparams` traces all integer arguments, and so the axes too.
    """
    traced = [isinstance(axis, jax.core.Tracer) for axis in axes]
    options = [
        range(-rank, rank) if is_traced else [axis] for axis, is_traced in zip(axes, traced, strict=True)
    ]
    branches: dict[Any, Callable[[], Any]] = {}
    index, shapes = jnp.int32(-1), []
    for guess in itertools.product(*options):
        with contextlib.suppress(TypeError, ValueError):  # a guess that does not fit the arrays
            found = find(*guess)
            layouts, branch = (
                tuple(layer.layout for layer in found.values()),
                functools.partial(function, found),
            )
            if layouts not in branches:
                shapes.append([leaf.shape for leaf in jax.tree.leaves(jax.eval_shape(branch))])
                branches[layouts] = branch
            same = [
                axis == value for axis, value, is_traced in zip(axes, guess, traced, strict=True) if is_traced
            ]
            index = jnp.where(jnp.all(jnp.stack(same)), list(branches).index(layouts), index)
    if not shapes or any(shape != shapes[0] for shape in shapes):
        raise InputError(
            "The layer's axes are traced, and its arrays do not settle them. Write each as a tuple, such as "
            "unit_axis=(-1,), which optax.inject_hyperparams leaves alone."
        )
    result = jax.lax.switch(index, list(branches.values()))
    return jax.tree.map(lambda leaf: nan_unless(index >= 0, leaf) if is_parameter(leaf) else leaf, result)


def strength_at(strength: Strength, progress: Progress) -> Any:
    """Returns the value of a constant or a schedule at the current step."""
    return strength(progress.count) if callable(strength) else strength


def ramp(strength: jax.Array | float, steps: int, start: float = 0.1, end: float = 0.35) -> optax.Schedule:
    """Makes a schedule that rises from zero to `strength` between two fractions of training.

    Compressing from the first step flattens the layer before it has found the useful directions.

    Args:
        strength: the final value.
        steps: the length of training.
        start: the fraction of training at which the rise begins.
        end: the fraction at which it ends.

    Returns:
        An optax schedule.
    """
    rise = optax.linear_schedule(0.0, 1.0, max(1, round((end - start) * steps)), round(start * steps))
    return lambda count: strength * rise(count)


def _matrices(tree: PyTree, found: Found) -> dict[str, jax.Array]:
    leaves = leaves_by_path(tree)
    return {path: layer.layout.matrices(widened(leaves[path])) for path, layer in found.items()}


def add_to_gradient(
    updates: PyTree, progress: Progress, found: Found, terms: Mapping[str, jax.Array], strength: Strength
) -> tuple[PyTree, Progress]:
    """Adds `strength` times each layer's term (layers, units, inputs) to the updates, and counts the step."""
    current = _matrices(updates, found)
    summed = {path: current[path] + strength_at(strength, progress) * terms[path] for path in found}
    weights = {path: layer.weights for path, layer in found.items()}
    return replace_layers(updates, found, summed), advance(progress, weights)


def add_gradient(gradient: Callable[..., jax.Array], strength: Strength, chosen: Selection) -> Transformation:
    """Adds `strength * gradient(weights[, inputs])` to the gradient of each chosen layer."""

    def update(
        updates: Any, state: Any, params: Any = None, *, layer_inputs: Inputs = None, **_: Any
    ) -> tuple[Any, Progress]:
        def step(found: Found) -> tuple[Any, Progress]:
            terms = {path: map_layers(gradient, *layer.arguments) for path, layer in found.items()}
            return add_to_gradient(updates, state, found, terms, strength)

        return chosen.run(step, params, layer_inputs)

    return Transformation(functools.partial(checked_start, chosen), update)


def checked_start(chosen: Selection, params: PyTree) -> Progress:
    """Returns the progress before the first update. A wrong path fails here, before training."""
    match_paths(leaves_by_path(params), chosen.layers)
    return start_progress()


def add_penalty(
    penalty: Penalty, strength: Strength, layers: Paths, *, unit_axis: Axes = None, stack_axis: Axes = None
) -> Transformation:
    """Adds the gradient of any scalar penalty to the chosen layers. Chain it before the optimiser.

    Args:
        penalty: called as `penalty(weights)`, or as `penalty(weights, inputs)` for a layer whose inputs are
            passed to `update` as `layer_inputs=`. The shapes are (units, inputs) and (patterns, inputs).
        strength: a number, which may be traced, or an optax schedule.
        layers: see `select_layers`, which also describes `layer_inputs`.
        unit_axis: see `select_layers`.
        stack_axis: see `select_layers`.

    Returns:
        An optax transformation.
    """
    return add_gradient(jax.grad(penalty), strength, Selection(layers, unit_axis, stack_axis))


def redirect_step(
    projection: Callable[[jax.Array], jax.Array],
    chosen: Selection,
    updates: Any,
    progress: Progress,
    params: Any,
    layer_inputs: Inputs,
) -> tuple[Any, Progress]:
    """Changes `updates` so that each chosen layer lands on the projection of where it was heading."""

    def step(found: Found) -> tuple[Any, Progress]:
        heading = {path: found[path].weights + change for path, change in _matrices(updates, found).items()}
        steps = {path: map_layers(projection, heading[path]) - found[path].weights for path in found}
        return replace_layers(updates, found, steps), advance(progress, heading)

    # Inputs only show the layout here, and a lone array may be meant for another layer in the chain.
    return chosen.run(step, params, layer_inputs if isinstance(layer_inputs, Mapping) else None)


def project(projection: Callable[[jax.Array], jax.Array], chosen: Selection) -> Transformation:
    """Corrects each step so that the weights land on `projection(weights)`. Chain it after the optimiser."""

    def update(
        updates: Any, state: Any, params: Any = None, *, layer_inputs: Inputs = None, **_: Any
    ) -> tuple[Any, Progress]:
        return redirect_step(projection, chosen, updates, state, params, layer_inputs)

    return Transformation(functools.partial(checked_start, chosen), update)


def recentre(layers: Paths, *, unit_axis: Axes = None, stack_axis: Axes = None) -> Transformation:
    """Keeps the mean weight vector at zero: the one-step descent of eq. 7. Chain it after the optimiser.

    Args:
        layers: see `select_layers`.
        unit_axis: see `select_layers`.
        stack_axis: see `select_layers`.

    Returns:
        An optax transformation.
    """
    return project(centred, Selection(layers, unit_axis, stack_axis))
