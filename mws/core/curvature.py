"""Second derivatives for any parameter pytree.

Like `jax.grad`, each factory returns a function of the parameters. A matrix has a row for each of the n
floating-point parameters, in the order of `jax.flatten_util.ravel_pytree`. A diagonal has the parameters'
structure. None includes the decay, and all are at least float32.
"""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mws.core.capture import find_layouts
from mws.core.layers import find_layers
from mws.core.objective import Objective, squared_error
from mws.core.trees import Parameters, PyTree, is_parameter, leaves_by_path, widened
from mws.errors import InputError

__all__ = ["Blocks", "gauss_newton", "gauss_newton_diagonal", "hessian", "hessian_diagonal"]

_JACOBIAN_ENTRIES = 2**22  # held at a time by default: 16 MB in float32


class Blocks(NamedTuple):
    """The diagonal blocks of a curvature matrix.

    Attributes:
        matrices: (blocks, size, size).
        members: (blocks, size), the index of the parameter in each row. Padding has the index n.
    """

    matrices: jax.Array
    members: jax.Array


def hessian(error: Callable[[PyTree], jax.Array]) -> Callable[[PyTree], jax.Array]:
    """Makes the exact Hessian, by `jax.hessian`.

    Args:
        error: any scalar function of the parameters.

    Returns:
        A function from the parameters to the matrix (n, n).
    """

    def matrix(params: PyTree) -> jax.Array:
        space = Parameters(params)
        with jax.default_matmul_precision("highest"):
            return jax.hessian(lambda point: error(space.with_vector(point)))(space.vector())

    return matrix


def hessian_diagonal(error: Callable[[PyTree], jax.Array], chunk: int = 64) -> Callable[[PyTree], PyTree]:
    """Makes the diagonal of the exact Hessian, at one pass through the model for each parameter.

    Args:
        error: any scalar function of the parameters.
        chunk: the entries computed together. Memory grows as chunk × n.

    Returns:
        A function from the parameters to a tree of their shapes.
    """

    def diagonal(params: PyTree) -> PyTree:
        space = Parameters(params)
        flat = space.vector()

        def entry(index: jax.Array) -> jax.Array:
            direction = jax.nn.one_hot(index, flat.size, dtype=flat.dtype)

            def slope(point: jax.Array) -> jax.Array:
                return jax.jvp(lambda at: error(space.with_vector(at)), (point,), (direction,))[1]

            return jax.jvp(slope, (flat,), (direction,))[1]

        with jax.default_matmul_precision("highest"):
            entries = jax.lax.map(entry, jnp.arange(flat.size), batch_size=chunk)
        return space.unravel(entries.astype(flat.dtype))

    return diagonal


def gauss_newton(
    objective: Objective, block: int | None = None, chunk: int | None = None
) -> Callable[[PyTree], Any]:
    """Makes the Gauss-Newton matrix J' H J, where H is the Hessian of the loss in the model's outputs.

    It has no negative eigenvalue if the loss is convex in the outputs.

    Args:
        objective: the model, its data and its loss.
        block: if given, keep only diagonal blocks of at most this size. A block holds weights that feed
            the same unit, or several whole units, whichever way round the model stores them.
        chunk: the examples whose Jacobian J is held at a time, as chunk × outputs × n numbers. The default
            keeps that near 16 MB.

    Returns:
        A function from the parameters to the matrix (n, n), or to `Blocks`.

    Examples:
        >>> import jax.numpy as jnp
        >>> from mws.core import Objective, curvature
        >>> objective = Objective(lambda w, x: x @ w, jnp.ones((5, 3)), jnp.zeros((5, 2)))
        >>> curvature.gauss_newton(objective, block=3)(jnp.ones((3, 2))).members.tolist()
        [[0, 2, 4], [1, 3, 5]]
    """
    if any(size is not None and size < 1 for size in (block, chunk)):
        raise InputError(f"block is '{block}' and chunk is '{chunk}'. Pass positive sizes.")

    def matrix(params: PyTree) -> jax.Array | Blocks:
        if block is None:
            return _summed_products(objective, params, chunk, lambda left, right: left.T @ right)
        members = jnp.asarray(_unit_blocks(objective, params, block))

        def in_blocks(left: jax.Array, right: jax.Array) -> jax.Array:
            left, right = (side.T.at[members].get(mode="fill", fill_value=0) for side in (left, right))
            return jnp.einsum("bir,bjr->bij", left, right)

        return Blocks(_summed_products(objective, params, chunk, in_blocks), members)

    return matrix


def gauss_newton_diagonal(objective: Objective, chunk: int | None = None) -> Callable[[PyTree], PyTree]:
    """Makes the diagonal of `gauss_newton`, without the matrix.

    Args:
        objective: the model, its data and its loss.
        chunk: see `gauss_newton`.

    Returns:
        A function from the parameters to a tree of their shapes.
    """
    return lambda params: Parameters(params).unravel(
        _summed_products(objective, params, chunk, lambda left, right: jnp.sum(left * right, axis=0))
    )


def output_jacobian(
    predict: Callable[[PyTree, PyTree], jax.Array], params: PyTree, inputs: PyTree
) -> jax.Array:
    """Returns the derivative of every output by every parameter, shape (examples, outputs, n)."""
    space = Parameters(params)

    def outputs(point: jax.Array, example: PyTree) -> jax.Array:
        return predict(space.with_vector(point), _batch_of_one(example)).ravel()

    return jax.vmap(jax.jacrev(outputs), in_axes=(None, 0))(space.vector(), inputs)


def _summed_products(
    objective: Objective,
    params: PyTree,
    chunk: int | None,
    product: Callable[[jax.Array, jax.Array], jax.Array],
) -> jax.Array:
    """Sums `product(J, H J)`, both (rows, n), over chunks of the examples."""
    space, examples = Parameters(params), len(jax.tree.leaves(objective.inputs)[0])
    dtype = jax.eval_shape(space.vector).dtype
    weights = jnp.broadcast_to(objective.weights, examples).astype(dtype)

    def part(rows: jax.Array) -> jax.Array:
        inputs, targets, weight = jax.tree.map(
            lambda leaf: jnp.take(leaf, rows, axis=0, mode="clip"),
            (objective.inputs, objective.targets, weights),
        )
        jacobian = output_jacobian(objective.predict, params, inputs)
        curved = jacobian
        if objective.loss is not squared_error:
            # Rebuilding the tree gives a model with state, such as nnx's, a copy that it may change.
            outputs = objective.predict(jax.tree.map(lambda leaf: leaf, params), inputs)
            curved = _loss_hessian(objective, widened(outputs), targets) @ jacobian
        curved *= jnp.where(rows < examples, weight, 0)[:, None, None]
        return product(jacobian.reshape(-1, space.size), curved.reshape(-1, space.size)).astype(dtype)

    if chunk is None:
        one = jax.eval_shape(lambda: output_jacobian(objective.predict, params, _first(objective.inputs)))
        chunk = max(1, min(256, _JACOBIAN_ENTRIES // one.size))
    pieces = -(-examples // chunk)
    rows = jnp.arange(pieces * -(-examples // pieces)).reshape(pieces, -1)
    with jax.default_matmul_precision("highest"):
        part = jax.jit(part)
        zeros = jnp.zeros(jax.eval_shape(part, rows[0]).shape, dtype)
        return jax.lax.scan(lambda total, rows: (total + part(rows), None), zeros, rows)[0]


def _unit_blocks(objective: Objective, params: PyTree, size: int) -> np.ndarray:
    """Packs each unit's weights into blocks, where they can make up for one another. See `Blocks.members`."""
    layouts = find_layouts(lambda point: objective.predict(point, _first(objective.inputs)), params)
    blocks: list[list[int]] = [[]]
    count = 0
    for path, leaf in leaves_by_path(params).items():
        if not is_parameter(leaf) or not np.size(leaf):
            continue
        if path not in layouts:  # used in a way that tracing cannot follow, so go by its bias and its name
            with contextlib.suppress(InputError):
                layouts[path] = find_layers(params, path.__eq__, None, None, None)[path].layout
        indices = count + np.arange(np.size(leaf)).reshape(np.shape(leaf))
        count += indices.size
        units = layouts[path].matrices(indices) if path in layouts else indices.ravel()
        units = units.reshape(-1, units.shape[-1])
        for start in range(0, units.shape[1], size):
            for piece in units[:, start : start + size].tolist():
                if len(blocks[-1]) + len(piece) > size:
                    blocks.append([])
                blocks[-1] += piece
    widest = max(map(len, blocks))
    return np.array([block + [count] * (widest - len(block)) for block in blocks], np.int32)


def _loss_hessian(objective: Objective, outputs: jax.Array, targets: PyTree) -> jax.Array:
    def loss(output: jax.Array, target: PyTree) -> jax.Array:
        return objective.loss(output.reshape(1, *outputs.shape[1:]), _batch_of_one(target)).sum()

    return jax.vmap(jax.hessian(loss))(outputs.reshape(len(outputs), -1), targets)


def _batch_of_one(example: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: leaf[None], example)


def _first(examples: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: jnp.asarray(leaf[:1]), examples)
