"""Chooses layers by path in any pytree, and presents each as a matrix of units × inputs."""

import fnmatch
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from mws.errors import InputError

Layers = str | Sequence[str] | Callable[[str], bool]
LayerInputs = jax.Array | Mapping[str, jax.Array] | None
Penalty = Callable[..., jax.Array]  # (weights) or (weights, inputs) -> scalar


def _path_name(path: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _leaves_by_path(params: Any) -> dict[str, jax.Array]:
    if params is None:
        raise InputError("A bottleneck needs the weights. Call update(grads, state, params).")
    return {_path_name(path): leaf for path, leaf in jax.tree.leaves_with_path(params)}


def _matching_paths(paths: Sequence[str], layers: Layers) -> list[str]:
    if callable(layers):
        found = [path for path in paths if layers(path)]
    elif isinstance(layers, str):
        found = [path for path in paths if path == layers or fnmatch.fnmatchcase(path, layers)]
    else:
        found = [path for pattern in layers for path in _matching_paths(paths, pattern)]
    if not found:
        raise InputError(f"No parameter matches {layers!r}. Choose from: {', '.join(paths)}.")
    return found


def select_layers(params: Any, layers: Layers, *, unit_axis: int) -> dict[str, jax.Array]:
    """Returns the chosen weights by path, each as (units, inputs).

    Args:
      params: any pytree.
      layers: a path such as "params/Dense_0/kernel", a shell pattern such as "*/kernel", a list of
        those, or a predicate on paths.
      unit_axis: the axis that counts the units: -1 for Flax and Haiku, 0 for Equinox and `Network`.
        All other axes are flattened, so a convolution's filters are its units.
    """
    leaves = _leaves_by_path(params)
    matrices = {}
    for path in _matching_paths(list(leaves), layers):
        leaf = leaves[path]
        if jnp.ndim(leaf) < 2:
            raise InputError(f"{path} has shape {jnp.shape(leaf)}. Choose only weight matrices, no biases.")
        matrices[path] = jnp.moveaxis(leaf, unit_axis, 0).reshape(leaf.shape[unit_axis], -1)
    return matrices


def replace_layers(tree: Any, matrices: Mapping[str, jax.Array], *, unit_axis: int) -> Any:
    """Puts (units, inputs) matrices in place of the leaves at their paths, in their layout and dtype."""

    def replace(path: jax.tree_util.KeyPath, leaf: jax.Array) -> jax.Array:
        matrix = matrices.get(_path_name(path))
        if matrix is None:
            return leaf
        units_first = matrix.reshape(jnp.moveaxis(leaf, unit_axis, 0).shape)
        return jnp.moveaxis(units_first, 0, unit_axis).astype(leaf.dtype)

    return jax.tree.map_with_path(replace, tree)


def add_to_layers(tree: Any, matrices: Mapping[str, jax.Array], *, unit_axis: int) -> Any:
    """Adds (units, inputs) matrices to the leaves at their paths."""
    current = select_layers(tree, matrices.__contains__, unit_axis=unit_axis)
    return replace_layers(
        tree, {path: current[path] + matrices[path] for path in current}, unit_axis=unit_axis
    )


def layer_arguments(
    params: Any, layers: Layers, layer_inputs: LayerInputs, *, unit_axis: int
) -> dict[str, tuple[jax.Array, ...]]:
    """Returns, by path, (weights, inputs) for each chosen layer, or (weights,) where it has no inputs."""
    matrices = select_layers(params, layers, unit_axis=unit_axis)
    if layer_inputs is None:
        layer_inputs = {}
    elif not isinstance(layer_inputs, Mapping):
        if len(matrices) > 1:
            raise InputError(
                f"One array of layer_inputs was given for {', '.join(matrices)}. Pass a dict by path."
            )
        layer_inputs = dict.fromkeys(matrices, layer_inputs)
    if unknown := sorted(set(layer_inputs) - set(_leaves_by_path(params))):
        raise InputError(f"layer_inputs names {unknown}. Use the weights' own paths: {', '.join(matrices)}.")
    return {
        path: (weights, layer_inputs[path]) if path in layer_inputs else (weights,)
        for path, weights in matrices.items()
    }


def total_penalty(
    penalty: Penalty, params: Any, layers: Layers, *, unit_axis: int, layer_inputs: LayerInputs = None
) -> jax.Array:
    """Sums a penalty over the chosen layers, as a term for your own loss."""
    arguments = layer_arguments(params, layers, layer_inputs, unit_axis=unit_axis)
    return jnp.sum(jnp.stack([penalty(*layer) for layer in arguments.values()]))
