"""The parameters of any pytree: as one vector, and by their paths.

A parameter is a floating-point leaf. The random keys, counters and functions that Flax nnx and Equinox
keep in the same tree pass through untouched.
"""

import fnmatch
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from mws.errors import InputError

PyTree: TypeAlias = Any
Paths: TypeAlias = str | Sequence[str] | Callable[[str], bool]
_BOX = "/value"  # Flax wraps an array in a box in some trees, and strips the box in others


def is_parameter(leaf: Any) -> bool:
    """Whether a leaf holds floating-point numbers."""
    return isinstance(leaf, float) or (hasattr(leaf, "shape") and jnp.issubdtype(leaf.dtype, jnp.floating))


def widened(values: Any) -> jax.Array:
    """Returns at least float32: sums of squares overflow in half precision and in integers."""
    array = jnp.asarray(values)
    if not jnp.issubdtype(array.dtype, jnp.floating):
        return array.astype(float)
    return array.astype(jnp.float32) if array.itemsize < 4 else array


class Parameters:
    """Converts between trees shaped like `params` and vectors with one entry for each parameter."""

    def __init__(self, params: PyTree) -> None:
        self._tree = params
        self._leaves, self._structure = jax.tree.flatten(params)
        self._shapes = {i: np.shape(leaf) for i, leaf in enumerate(self._leaves) if is_parameter(leaf)}
        if not self._shapes:
            raise InputError("The parameters hold no floating-point array. Convert the weights to floats.")
        self._starts = [0, *itertools.accumulate(map(math.prod, self._shapes.values()))]
        self.size = self._starts[-1]

    def vector(self) -> jax.Array:
        """Returns the parameters themselves, in at least float32."""
        return jnp.concatenate([widened(leaf).ravel() for leaf in self.leaves(self._tree)])

    def leaves(self, tree: PyTree) -> list[Any]:
        """Returns the leaves of `tree` that stand where `params` has parameters."""
        leaves = jax.tree.leaves(jax.tree.broadcast(tree, self._tree))
        return [leaves[index] for index in self._shapes]

    def ravel(self, tree: PyTree) -> jax.Array:
        """Flattens a scalar, a prefix of `params` or a whole tree. A finished vector stays as it is."""
        if getattr(tree, "shape", None) == (self.size,):
            return jnp.asarray(tree)
        parts = zip(self.leaves(tree), self._shapes.values(), strict=True)
        return jnp.concatenate([jnp.broadcast_to(part, shape).ravel() for part, shape in parts])

    def with_vector(self, vector: jax.Array) -> PyTree:
        """Returns `params` with new values, each leaf in its own dtype."""
        parts = self._split(vector)
        return self.with_leaves(parts[i].astype(jnp.result_type(self._leaves[i])) for i in parts)

    def with_leaves(self, leaves: Iterable[Any]) -> PyTree:
        """Returns `params` with new parameter leaves."""
        new = dict(zip(self._shapes, leaves, strict=True))
        return jax.tree.unflatten(self._structure, [new.get(i, leaf) for i, leaf in enumerate(self._leaves)])

    def unravel(self, vector: jax.Array) -> PyTree:
        """Returns a tree of the vector's dtype, such as a mask, with zeros where there is no parameter."""
        parts = self._split(vector)
        leaves = [
            parts[i] if i in parts else jnp.zeros(np.shape(leaf), vector.dtype)
            for i, leaf in enumerate(self._leaves)
        ]
        return jax.tree.unflatten(self._structure, leaves)

    def _split(self, vector: jax.Array) -> dict[int, jax.Array]:
        parts = zip(self._shapes.items(), jnp.split(vector, self._starts[1:-1]), strict=True)
        return {index: part.reshape(shape) for (index, shape), part in parts}


def leaf_paths(tree: PyTree) -> list[str]:
    """Names each leaf as in "params/Dense_0/kernel". A Flax box around an array adds nothing to its name."""
    paths = [path for path, _ in jax.tree.leaves_with_path(tree)]
    children = Counter(path[:depth] for path in paths for depth in range(len(path)))
    box = (jax.tree_util.GetAttrKey(_BOX[1:]),)
    unboxed = (path[:-1] if path[-1:] == box and children[path[:-1]] == 1 else path for path in paths)
    return [jax.tree_util.keystr(path, simple=True, separator="/") for path in unboxed]


def leaves_by_path(tree: PyTree) -> dict[str, Any]:
    """Returns the leaves under the names that `leaf_paths` gives."""
    return dict(zip(leaf_paths(tree), jax.tree.leaves(tree), strict=True))


def replace_leaves(tree: PyTree, new: Mapping[str, Any]) -> PyTree:
    """Returns the tree with other leaves at some paths."""
    leaves, structure = jax.tree.flatten(tree)
    return jax.tree.unflatten(structure, map(new.get, leaf_paths(tree), leaves))


def match_paths(paths: Iterable[str], wanted: Paths) -> dict[str, str]:
    """Returns the paths that match, each with its spelling in `wanted`: with or without Flax's box."""
    paths = list(paths)
    if not callable(wanted) and not isinstance(wanted, str) and wanted:
        return {path: name for pattern in wanted for path, name in match_paths(paths, pattern).items()}

    def matches(name: str) -> bool:
        if isinstance(wanted, str):
            return name == wanted or fnmatch.fnmatchcase(name, wanted)
        return callable(wanted) and wanted(name)

    for suffix in ("", _BOX):
        if found := {path: path + suffix for path in paths if matches(path + suffix)}:
            return found
    raise InputError(f"No parameter matches {wanted!r}. Choose from: {', '.join(paths)}.")


def by_path(paths: Iterable[str], named: Mapping[str, Any]) -> dict[str, Any]:
    """Re-keys a user's dict by the names that `leaf_paths` gives."""
    paths = list(paths)
    spellings = {path + suffix: path for suffix in (_BOX, "") for path in paths}
    for name in named:
        if name not in spellings:
            raise InputError(
                f"No parameter has the path '{name}'. Use the weights' own paths: {', '.join(paths)}."
            )
    return {spellings[name]: value for name, value in named.items()}
