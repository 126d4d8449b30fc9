"""Reads chosen layers out of any pytree, for a measurement or a term in the loss."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from mws.core.layers import Inputs, find_layers, map_layers
from mws.core.layouts import Axes
from mws.core.trees import Paths, PyTree

Penalty = Callable[..., jax.Array]  # (weights) or (weights, inputs) -> scalar


def select_layers(
    params: PyTree,
    layers: Paths,
    *,
    unit_axis: Axes = None,
    stack_axis: Axes = None,
    layer_inputs: Inputs = None,
) -> dict[str, jax.Array]:
    """Returns chosen weight arrays as matrices of units × inputs.

    Which axes are which is read from the layer's inputs, the bias beside it and its library's convention.
    If those leave a doubt, an error asks for the axes.

    Args:
        params: any pytree.
        layers: a path such as "params/Dense_0/kernel", a shell pattern such as "*/kernel", a list of
            those, or a predicate on paths. In Flax nnx, "kernel" and "kernel/value" name the same array.
        unit_axis: the axis that counts units: -1 for Flax and Haiku, 0 for Equinox and `Network`. It may be
            several, such as (1, 2) for an attention kernel (inputs, heads, features). The remaining axes
            are flattened into the inputs, so a convolution's filters are its units.
        stack_axis: the axis that counts stacked layers, as under `scan`, or `()` for none.
        layer_inputs: what `mws.core.capture_inputs` returns, which settles all axes. Or what a layer
            received, as one array or a dict of them by path.

    Returns:
        By path, each matrix (units, inputs), or a stack of them (layers, units, inputs).

    Examples:
        >>> import jax.numpy as jnp
        >>> from mws.bottleneck import select_layers
        >>> params = {"query": jnp.ones((32, 4, 8)), "blocks": jnp.ones((6, 32, 64))}
        >>> select_layers(params, "query", unit_axis=(1, 2))["query"].shape
        (32, 32)
        >>> select_layers(params, "blocks", unit_axis=-1, stack_axis=0)["blocks"].shape
        (6, 64, 32)
    """
    found = find_layers(params, layers, layer_inputs, unit_axis, stack_axis)
    return {layer.name: layer.unstacked(layer.weights) for layer in found.values()}


def total_penalty(
    penalty: Penalty,
    params: PyTree,
    layers: Paths,
    *,
    unit_axis: Axes = None,
    stack_axis: Axes = None,
    layer_inputs: Inputs = None,
) -> jax.Array:
    """Sums a penalty over the chosen layers, as a term for your own loss.

    Args:
        penalty: called on each layer as `penalty(weights)`, or as `penalty(weights, inputs)` if the layer
            has inputs. The shapes are (units, inputs) and (patterns, inputs).
        params: any pytree.
        layers: see `select_layers`.
        unit_axis: see `select_layers`.
        stack_axis: see `select_layers`.
        layer_inputs: see `select_layers`.

    Returns:
        A scalar.
    """
    found = find_layers(params, layers, layer_inputs, unit_axis, stack_axis)
    return jnp.sum(jnp.concatenate([map_layers(penalty, *layer.arguments) for layer in found.values()]))
