"""Chooses layers by path in any pytree, and presents each as matrices of units × inputs."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from mws.core.batching import map_each
from mws.core.layouts import Axes, LayerInputs, Layout, infer_layout
from mws.core.trees import Paths, PyTree, by_path, leaf_paths, leaves_by_path, match_paths, replace_leaves
from mws.errors import InputError

Inputs: TypeAlias = Mapping[str, Any] | jax.Array | np.ndarray | LayerInputs | None


class Layer(NamedTuple):
    """One weight array of a model."""

    name: str  # its path as the user spelled it
    layout: Layout
    weights: jax.Array  # (layers, units, inputs)
    patterns: jax.Array | None  # (layers, patterns, inputs)

    @property
    def arguments(self) -> tuple[jax.Array, ...]:
        """The weights, and the patterns if there are any."""
        return (self.weights,) if self.patterns is None else (self.weights, self.patterns)

    def unstacked(self, values: jax.Array) -> jax.Array:
        """Drops the leading axis of values (layers, ...) if the array holds a single layer."""
        return values if self.layout.stack or self.layout.groups > 1 else values[0]


def find_layers(
    params: PyTree,
    layers: Paths | None,
    inputs: Inputs,
    unit_axis: Axes,
    stack_axis: Axes,
    units_last: bool | None = None,
) -> dict[str, Layer]:
    """Returns the chosen layers by path. With `layers=None` they are those that have inputs.

    `units_last` says on which side the units are, should nothing else show it.
    """
    leaves = leaves_by_path(params)
    chosen = None if layers is None else match_paths(leaves, layers)
    if inputs is None or isinstance(inputs, Mapping):
        given = by_path(leaves, inputs or {})
        chosen = chosen or by_path(leaves, {name: name for name in inputs or {}})
    elif chosen is not None and len(chosen) == 1:
        given = dict.fromkeys(chosen, inputs)
    else:
        raise InputError(
            f"One array of inputs was given for {', '.join(chosen or leaves)}. Pass a dict by path."
        )
    # Flax calls a weight array "kernel". Equinox keeps it in the attribute `weight`.
    attribute = (jax.tree_util.GetAttrKey("weight"),)
    keys = dict(zip(leaf_paths(params), (key for key, _ in jax.tree.leaves_with_path(params)), strict=True))

    found = {}
    for path, name in chosen.items():
        shape, seen = np.shape(leaves[path]), given.get(path)
        if len(shape) < 2:
            raise InputError(f"'{name}' has shape {shape}. Choose only weight matrices, no biases.")
        if not isinstance(seen, LayerInputs):
            flax, equinox = path.rpartition("/")[2] == "kernel", keys[path][-1:] == attribute
            layout, patterns = infer_layout(
                name,
                shape,
                unit_axis=unit_axis,
                stack_axis=stack_axis,
                inputs=seen,
                bias=_bias_beside(path, leaves),
                units_last=flax if flax or equinox else units_last,
            )
        elif seen.layout.shape == shape:
            layout, patterns = seen.layout, seen.patterns
        else:
            raise InputError(
                f"'{name}' has shape {shape}, but had {seen.layout.shape} when its inputs were captured. "
                "Call capture_inputs again with these parameters."
            )
        found[path] = Layer(name, layout, layout.matrices(jnp.asarray(leaves[path])), patterns)
    return found


def _bias_beside(path: str, leaves: Mapping[str, Any]) -> tuple[str, tuple[int, ...]] | None:
    """Finds the bias of a module that holds one weight array and one bias."""
    parent = path[: path.rfind("/") + 1]
    beside = [other for other in leaves if other != path and other[: other.rfind("/") + 1] == parent]
    if len(beside) == 1 and beside[0].removeprefix(parent) in ("bias", "b"):
        return beside[0], np.shape(leaves[beside[0]])
    return None


def map_layers(function: Callable[..., Any], *stacks: Any) -> Any:
    """Applies a function of single layers along the first axis of its arguments."""
    if len(jax.tree.leaves(stacks)[0]) > 1:
        return map_each(lambda arguments: function(*arguments), stacks)
    return jax.tree.map(lambda leaf: leaf[None], function(*jax.tree.map(lambda leaf: leaf[0], stacks)))


def replace_layers(tree: PyTree, layers: Mapping[str, Layer], matrices: Mapping[str, jax.Array]) -> PyTree:
    """Puts (layers, units, inputs) matrices in place of the leaves at their paths, in their dtype."""
    leaves = leaves_by_path(tree)
    new = {
        path: layers[path].layout.array(matrices[path]).astype(jnp.result_type(leaves[path]))
        for path in matrices
    }
    return replace_leaves(tree, new)
