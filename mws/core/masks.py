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


def to_arrays(tree: PyTree) -> dict[str, np.ndarray]:
    """Names each leaf of parameters, masks or optimiser state by its path, ready for `np.savez`."""
    return {jax.tree_util.keystr(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}


def from_arrays(like: PyTree, arrays: Mapping[str, Any]) -> PyTree:
    """Rebuilds a pytree with the structure of `like` from what `to_arrays` gave."""

    def restore(path: jax.tree_util.KeyPath, leaf: jax.Array) -> jax.Array:
        name = jax.tree_util.keystr(path)
        if name not in arrays or arrays[name].shape != jnp.shape(leaf):
            raise InputError(
                f"No saved array {name} has shape {jnp.shape(leaf)}. Load it into the model that saved it."
            )
        return jnp.asarray(arrays[name])

    return jax.tree.map_with_path(restore, like)
