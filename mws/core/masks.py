"""Masks: boolean pytrees with the parameters' structure, True where a parameter is alive."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from mws.core.objective import PyTree
from mws.errors import InputError


class Pruned(NamedTuple):
    """Parameters, zero wherever their mask is False."""

    params: PyTree
    mask: PyTree


def full_mask(params: PyTree) -> PyTree:
    """Returns the mask that keeps everything."""
    return jax.tree.map(lambda leaf: jnp.ones(jnp.shape(leaf), bool), params)


def apply_mask(params: PyTree, mask: PyTree) -> PyTree:
    """Sets pruned parameters to zero."""
    return jax.tree.map(lambda leaf, alive: jnp.where(alive, leaf, 0), params, mask)


def count_alive(mask: PyTree) -> jax.Array:
    """Returns the number of parameters that the mask keeps."""
    return jnp.sum(ravel_pytree(mask)[0], dtype=jnp.int32)


def drop_disconnected(
    predict: Callable[[PyTree, PyTree], jax.Array], inputs: PyTree
) -> Callable[..., Pruned]:
    """Returns `tidy(params, mask)`, which prunes the parameters that reach no output on `inputs`.

    In any architecture those are the weights into a unit that feeds nothing, and the weights out of a
    unit or input that is always zero.
    """

    def tidy(params: PyTree, mask: PyTree) -> Pruned:
        outputs, pull_back = jax.vjp(lambda point: predict(point, inputs), params)
        # A random mixture of the outputs' gradients vanishes only where all of them do.
        (gradient,) = pull_back(jax.random.normal(jax.random.key(0), outputs.shape, outputs.dtype))
        mask = jax.tree.map(lambda alive, slope: alive & (slope != 0), mask, gradient)
        return Pruned(apply_mask(params, mask), mask)

    return tidy


def _is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _as_numpy(leaf: Any) -> np.ndarray:
    array = np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
    return array.astype(np.float32) if array.dtype == jnp.bfloat16 else array  # NumPy's files lack it


def to_arrays(tree: PyTree) -> dict[str, np.ndarray]:
    """Names each leaf of parameters, masks or optimiser state by its path, ready for `np.savez`."""
    return {jax.tree_util.keystr(path): _as_numpy(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}


def from_arrays(like: PyTree, arrays: Mapping[str, Any]) -> PyTree:
    """Rebuilds a pytree with the structure of `like` from what `to_arrays` gave."""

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
