"""Masks: boolean pytrees with the parameters' structure, True where a parameter is alive."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from mws.core.trees import Parameters, PyTree, is_parameter
from mws.errors import InputError


class Pruned(NamedTuple):
    """Parameters, zero wherever their mask is False.

    Attributes:
        params: the parameters, as an array or any pytree.
        mask: True for those that are alive, in the same structure and shapes.
    """

    params: PyTree
    mask: PyTree


def full_mask(params: PyTree) -> PyTree:
    """Makes the mask that keeps every parameter.

    Args:
        params: any pytree.

    Returns:
        A tree of its shapes: True for floating-point leaves, and False for keys and counters.
    """
    return jax.tree.map(lambda leaf: jnp.full(np.shape(leaf), is_parameter(leaf)), params)


def apply_mask(params: PyTree, mask: PyTree) -> PyTree:
    """Sets pruned parameters to zero.

    Args:
        params: any pytree.
        mask: True for the live parameters, in the shapes of `params`.

    Returns:
        The parameters, zero where the mask is False.
    """
    return jax.tree.map(
        lambda leaf, alive: jnp.where(alive, leaf, 0) if is_parameter(leaf) else leaf, params, mask
    )


def count_alive(mask: PyTree) -> jax.Array:
    """Counts the parameters that a mask keeps.

    Args:
        mask: a tree of boolean arrays.

    Returns:
        An integer scalar.
    """
    return jnp.sum(ravel_pytree(mask)[0], dtype=jnp.int32)


def drop_disconnected(
    predict: Callable[[PyTree, PyTree], jax.Array], inputs: PyTree
) -> Callable[..., Pruned]:
    """Makes a function that prunes the parameters from which no path leads to an output.

    In any architecture those are the weights into a unit that feeds nothing, and the weights out of a unit
    that nothing feeds or an input that is always zero. The model's outputs stay exactly as they were.

    Args:
        predict: maps (params, a batch of inputs) to one array of outputs.
        inputs: a batch, such as the training inputs.

    Returns:
        `tidy(params, mask) -> Pruned`, as `pruning_path` takes it.
    """

    def tidy(params: PyTree, mask: PyTree) -> Pruned:
        params = apply_mask(params, mask)
        space = Parameters(params)
        leaves = [jnp.asarray(leaf) for leaf in space.leaves(params)]
        # A unit that is saturated or switched off has no gradient, though it is connected. So look also at
        # a probe: the same connections, with small positive weights and inputs.
        probe = [_probe_like(leaf) for leaf in leaves]
        calm = jax.tree.map(lambda x: abs(x) / (abs(x).max() + 1e-30) if is_parameter(x) else x, inputs)

        def outputs(point: list[jax.Array], batch: PyTree) -> jax.Array:
            return predict(space.with_leaves(point), batch)

        def has_gradient(point: list[jax.Array], batch: PyTree) -> list[jax.Array]:
            values, pull_back = jax.vjp(lambda at: outputs(at, batch), point)
            # A random mixture of the outputs' gradients vanishes only where all of them do.
            (gradient,) = pull_back(jax.random.normal(jax.random.key(0), values.shape, values.dtype))
            return [slope != 0 for slope in gradient]

        used = list(map(jnp.logical_or, has_gradient(leaves, inputs), has_gradient(probe, calm)))

        # `stop_gradient` and rounding hide a path from every gradient. So each leaf's unused parameters go
        # only if running the model without them changes nothing, even with large weights of either sign.
        # The first attempt removes none.
        wild = [
            100 * leaf * jax.random.rademacher(jax.random.key(0), leaf.shape, leaf.dtype) for leaf in probe
        ]
        trials = (leaves, inputs), (probe, calm), (wild, inputs)

        def attempt(state: tuple[jax.Array, Any], index: jax.Array) -> tuple[tuple[jax.Array, Any], None]:
            cleared, reference = state
            wanted = cleared | (jnp.arange(len(leaves)) == index)
            found = [
                outputs([jnp.where(wanted[i] & ~used[i], 0, leaf) for i, leaf in enumerate(point)], batch)
                for point, batch in trials
            ]
            reference = jnp.where(index < 0, jnp.stack(found), reference)
            same = jnp.all((jnp.stack(found) == reference) | ~jnp.isfinite(reference))
            return (jnp.where(same, wanted, cleared), reference), None

        like = jax.eval_shape(outputs, leaves, inputs)
        start = jnp.zeros(len(leaves), bool), jnp.zeros((len(trials), *like.shape), like.dtype)
        (cleared, _), _ = jax.lax.scan(attempt, start, jnp.arange(-1, len(leaves)))
        connected = jnp.concatenate([(leaf | ~cleared[i]).ravel() for i, leaf in enumerate(used)])
        mask = space.unravel(space.ravel(mask) & connected)
        return Pruned(apply_mask(params, mask), mask)

    return tidy


def _probe_like(leaf: jax.Array) -> jax.Array:
    sizes = jax.random.uniform(jax.random.key(leaf.size), leaf.shape, leaf.dtype, 0.5, 1.5)
    return jnp.where(leaf == 0, 0, sizes / max(leaf.size, 1) ** 0.5)


def _is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _as_numpy(leaf: Any) -> np.ndarray:
    array = np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
    return array.astype(np.float32) if array.dtype == jnp.bfloat16 else array  # NumPy's files lack it


def to_arrays(tree: PyTree) -> dict[str, np.ndarray]:
    """Names each leaf by its path, ready for `np.savez`.

    Args:
        tree: parameters, masks or an optimiser's state. Random keys and bfloat16 are allowed.

    Returns:
        NumPy arrays by name.
    """
    return {jax.tree_util.keystr(path): _as_numpy(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}


def from_arrays(like: PyTree, arrays: Mapping[str, Any]) -> PyTree:
    """Rebuilds a pytree from what `to_arrays` gave.

    Args:
        like: a tree of the same structure and shapes.
        arrays: the arrays by name, such as `np.load` returns.

    Returns:
        The saved tree.
    """

    def restore(path: jax.tree_util.KeyPath, leaf: jax.Array) -> jax.Array:
        name = jax.tree_util.keystr(path)
        shape = jnp.shape(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
        if name not in arrays or arrays[name].shape != shape:
            raise InputError(
                f"No saved array {name} has shape {shape}. Load it into the model that saved it."
            )
        if _is_key(leaf):
            return jax.random.wrap_key_data(arrays[name], impl=jax.random.key_impl(leaf))
        return jnp.asarray(arrays[name], jnp.bfloat16 if jnp.result_type(leaf) == jnp.bfloat16 else None)

    return jax.tree.map_with_path(restore, like)
