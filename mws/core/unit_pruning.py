"""Structured pruning: removes whole units, channels or attention heads, and returns smaller arrays."""

import functools
import numbers
from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mws.core.arrays import matmul
from mws.core.layer_hessian import (
    Batches,
    LayerHessian,
    damped,
    each_batch,
    layers_and_hessians,
    positive_inverse,
)
from mws.core.layers import Inputs, Layer, find_layers, map_layers
from mws.core.layouts import Axes, Layout, Wiring
from mws.core.trees import Paths, PyTree, by_path, leaves_by_path, match_paths, replace_leaves
from mws.errors import InputError


class Narrowed(NamedTuple):
    """A model with fewer units.

    Attributes:
        params: the parameters, with smaller arrays in the two layers.
        kept: (units kept,), their ascending indices in the original layer; (layers, units kept) for a stack.
    """

    params: PyTree
    kept: jax.Array


def remove_units(
    params: PyTree,
    inputs: Batches,
    layer: Paths,
    next_layer: str,
    keep: int | float,
    *,
    unit_axis: Axes = None,
    stack_axis: Axes = None,
    damping: jax.Array | float | None = None,
) -> Narrowed:
    """Removes the units that the next layer can best do without, and lets that layer make up for them.

    Units go one at a time, by the saliency of Optimal Brain Surgeon for all of a unit's outgoing weights.
    The next layer's weights and bias are then refitted to give its old outputs. No labels are needed. The
    units must feed that layer alone, so a residual stream cannot be narrowed.

    Args:
        params: any pytree.
        inputs: what `capture_inputs` returns, or a dict that holds the next layer's inputs under its path.
            A list or generator of such dicts is summed batch by batch.
        layer: the path of the weights whose units, channels or heads go. Their bias goes with them. A list
            or pattern may add whatever else has an entry for each unit: a gate, attention's keys and
            values, or a batch norm's scales and statistics.
        next_layer: the path of the weights that the units feed, perhaps after pooling or flattening.
        keep: how many units to keep, as an int, or which fraction of them, as a float.
        unit_axis: see `prune_model`.
        stack_axis: see `prune_model`. Each layer of a stack chooses its own units.
        damping: see `prune_layer`.

    Returns:
        `(params, kept)`. Dense and convolution layers of nnx and Equinox run the parameters as they are.
        Build a linen module, or attention, again with the new width.

    Examples:
        Units 0 and 2 are twins, so one can go at almost no cost.

        >>> import jax, jax.numpy as jnp
        >>> from mws.core import capture_inputs, remove_units
        >>> params = {"first": jnp.array([[1.0, 0, 1], [0, 1, 0]]), "second": jnp.array([[2.0], [1], [1]])}
        >>> def predict(params, x):
        ...     return jnp.tanh(x @ params["first"]) @ params["second"]
        >>> inputs = capture_inputs(predict, params, jax.random.normal(jax.random.key(0), (1000, 2)))
        >>> small, kept = remove_units(params, inputs, "first", "second", keep=2)
        >>> kept.tolist(), small["second"].round(1).tolist()
        ([0, 1], [[3.0], [1.0]])

    References:
        Hassibi and Stork (1993), "Second order derivatives for network pruning: Optimal Brain Surgeon".
    """
    leaves = leaves_by_path(params)
    if len(following := match_paths(leaves, next_layer)) != 1:
        raise InputError(f"next_layer '{next_layer}' matches {', '.join(following)}. Name one weight array.")
    batches = each_batch(inputs)
    first = next(batches, None)
    found, hessians = layers_and_hessians(params, chain([first], batches), next_layer, unit_axis, stack_axis)
    ((next_path, consumer),) = found.items()
    unit_axes, producer = _axes_of_units(params, layer, first, unit_axis, consumer)
    if next_path in unit_axes:
        raise InputError(f"layer '{layer}' also matches the next layer, '{next_layer}'. Leave that one out.")
    units = producer.shape[producer.units[0]]

    captured = by_path(leaves, first) if isinstance(first, Mapping) else {}
    wirings = {path: getattr(captured.get(path), "wiring", Wiring()) for path in (*unit_axes, next_path)}
    if parted := [path for path in unit_axes if wirings[path].parted]:
        raise InputError(
            f"The model reshapes the units of '{parted[0]}' into sets, such as attention's heads, and would "
            "cut fewer units in the wrong places. Give the heads an axis of their own in the weights, as "
            "Flax does, or use prune_model."
        )
    columns = np.arange(consumer.weights.shape[-1])
    sized = [axis for axis in consumer.layout.inputs if consumer.layout.shape[axis] > 1]
    interleaved = wirings[next_path].interleaved
    if interleaved is None or len(sized) > 1:
        # Where channels are the last axis they also vary fastest in a filter, and usually in a flattened
        # image.
        interleaved = producer.units[0] == len(producer.shape) - 1
    if not sized or consumer.layout.shape[sized[-interleaved]] % units:
        raise InputError(
            f"'{consumer.name}', of shape {consumer.layout.shape}, cannot be fed by the {units} units of "
            f"'{layer}'. Name the layer that comes next."
        )
    by_unit = columns.reshape(-1, units).T if interleaved else columns.reshape(units, -1)
    count, bias = _count(keep, units), None if wirings[next_path].scaled else consumer.layout.bias
    narrow = functools.partial(_narrow, by_unit=by_unit, damping=damping, keep=count, centre=bias is not None)
    kept, weights, shift = map_layers(narrow, consumer.weights, hessians[next_path])

    new = {path: _take(leaves[path], kept, *axes) for path, axes in unit_axes.items()}
    shape = list(consumer.layout.shape)
    shape[sized[-interleaved]] = shape[sized[-interleaved]] // units * count
    smaller = Layout(tuple(shape), consumer.layout.units, consumer.layout.stack)
    new[next_path] = smaller.array(weights.swapaxes(2, 3) if interleaved else weights)
    if bias is not None:
        new[bias] = leaves[bias] + shift.reshape(leaves[bias].shape)
    new = {path: array.astype(jnp.result_type(leaves[path])) for path, array in new.items()}
    return Narrowed(replace_leaves(params, new), kept if consumer.layout.stack else kept[0])


def _count(keep: int | float, units: int) -> int:
    count = int(keep) if isinstance(keep, numbers.Integral) else max(1, round(float(keep) * units))
    if not 0 < keep <= (units if isinstance(keep, numbers.Integral) else 1):
        raise InputError(f"keep is '{keep}'. Pass an int from 1 to {units}, or a fraction such as 0.5.")
    return count


def _axes_of_units(
    params: PyTree, layer: Paths, inputs: Inputs, unit_axis: Axes, consumer: Layer
) -> tuple[dict[str, tuple[int, tuple[int, ...]]], Layout]:
    """Returns the unit axis and stack axes of every array that loses units, and one layer's layout."""
    leaves, stack = leaves_by_path(params), consumer.layout.stack
    paths = list(match_paths(leaves, layer))
    weights = [path for path in paths if max(np.shape(leaves[path])[len(stack) + 1 :], default=1) > 1]
    if not weights:
        raise InputError(f"layer '{layer}' matches no weight matrix. Name the weights that feed the units.")
    given = inputs if isinstance(inputs, Mapping) else None
    # Two layers of one model store their units alike, which settles it for a layer given without inputs.
    found = find_layers(params, weights, given, unit_axis, stack, consumer.layout.units_last)
    biases = [each.layout.bias for each in found.values() if each.layout.bias is not None]
    layouts = {path: each.layout for path, each in found.items() if path not in biases}  # attention's are 2-D
    axes = {path: (layout.units[0], layout.stack) for path, layout in layouts.items() if layout.units}
    axes |= dict.fromkeys(
        [path for path in paths if path not in layouts] + biases, (len(stack), tuple(range(len(stack))))
    )
    producer = next(iter(layouts.values()))
    if not producer.units or any(layout.groups > 1 for layout in (*layouts.values(), consumer.layout)):
        raise InputError(f"'{layer}' or the next layer has one unit, or groups. Choose ordinary layers.")
    wanted = (*consumer.layout.sizes(stack), producer.shape[producer.units[0]])
    for path, (axis, stacked) in axes.items():
        shape = np.shape(leaves[path])
        if len(shape) <= axis or tuple(shape[index] for index in (*stacked, axis)) != wanted:
            raise InputError(
                f"'{path}' has shape {shape}, so it has no entry for each of {wanted} units. Leave it out."
            )
    return axes, producer


def _take(array: Any, kept: jax.Array, axis: int, stack: tuple[int, ...]) -> jax.Array:
    """Keeps the units `kept` (layers, units kept) of each layer."""
    front = tuple(range(len(stack) + 1))
    moved = jnp.moveaxis(array, (*stack, axis), front)
    taken = jax.vmap(lambda layer, rows: layer[rows])(
        moved.reshape(len(kept), *moved.shape[len(stack) :]), kept
    )
    return jnp.moveaxis(taken.reshape(*moved.shape[: len(stack)], *taken.shape[1:]), front, (*stack, axis))


@functools.partial(jax.jit, static_argnames=("keep", "centre"))
def _narrow(
    weights: jax.Array,
    hessian: LayerHessian,
    by_unit: jax.Array,
    damping: jax.Array | None,
    keep: int,
    centre: bool,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Returns the kept units, the new weights (outputs, kept, inputs of each) and the bias's change.

    `by_unit` (units, inputs of each) lists the columns of `weights` that each unit feeds.
    """
    units, width = by_unit.shape
    order = by_unit.ravel()
    matrix = damped(hessian.scatter if centre else hessian.matrix, hessian.count, damping)[order][:, order]
    weights, mean = weights[:, order].astype(matrix.dtype), hessian.mean[order]
    kept = _survivors(weights.T, positive_inverse(matrix), units, keep)

    columns = (width * kept[:, None] + jnp.arange(width)[None]).ravel()
    lost = weights.at[:, columns].set(0)
    gained = matmul(matmul(lost, matrix[:, columns]), positive_inverse(matrix[columns][:, columns]))
    refitted = (weights[:, columns] + gained).reshape(len(weights), keep, width)
    return kept, refitted, matmul(lost, mean) - matmul(gained, mean[columns])


def _survivors(outgoing: jax.Array, inverse: jax.Array, units: int, keep: int) -> jax.Array:
    """Backward elimination of equal groups of rows, with the inverse Hessian updated after each."""
    width, each = len(outgoing) // units, jnp.arange(units)

    def remove(_: int, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        outgoing, inverse, alive = state
        own = inverse.reshape(units, width, units, width)[each, :, each]
        own = jnp.where(alive[:, None, None], own, jnp.eye(width, dtype=own.dtype)[None])
        stiffness = 1 / own if width == 1 else jax.lax.map(jnp.linalg.inv, own)
        groups = outgoing.reshape(units, width, -1)
        saliency = jnp.sum(groups * matmul(stiffness, groups), axis=(1, 2))
        # Rounding can leave a saliency negative or NaN. Such a unit stays while others can go.
        last = jnp.finfo(saliency.dtype).max
        unit = jnp.argmin(jnp.where(alive, jnp.where(saliency >= 0, saliency, last), jnp.inf))
        rows = inverse.reshape(units, width, -1)[unit]
        step = matmul(rows.T, stiffness[unit])
        return outgoing - matmul(step, groups[unit]), inverse - matmul(step, rows), alive.at[unit].set(False)

    alive = jax.lax.fori_loop(0, units - keep, remove, (outgoing, inverse, jnp.ones(units, bool)))[2]
    return jnp.flatnonzero(alive, size=keep)
