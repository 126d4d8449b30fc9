"""Second derivatives for any parameter pytree.

Like `jax.grad`, each factory returns a function of the parameters. Matrices follow the order of
`jax.flatten_util.ravel_pytree`; diagonals have the parameters' structure. None includes the decay.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from mws.core.objective import Objective, PyTree, squared_error


def hessian(error: Callable[[PyTree], jax.Array]) -> Callable[[PyTree], jax.Array]:
    """The exact Hessian (n, n) of any scalar function of the parameters."""

    def matrix(params: PyTree) -> jax.Array:
        flat, unravel = ravel_pytree(params)
        with jax.default_matmul_precision("highest"):
            return jax.hessian(lambda point: error(unravel(point)))(flat)

    return matrix


def hessian_diagonal(error: Callable[[PyTree], jax.Array], chunk: int = 64) -> Callable[[PyTree], PyTree]:
    """The exact diagonal, `chunk` entries at a time, so that memory grows as chunk × n and not as n²."""

    def diagonal(params: PyTree) -> PyTree:
        flat, unravel = ravel_pytree(params)

        def entry(index: jax.Array) -> jax.Array:
            direction = jax.nn.one_hot(index, flat.size, dtype=flat.dtype)

            def slope(point: jax.Array) -> jax.Array:
                return jax.jvp(lambda at: error(unravel(at)), (point,), (direction,))[1]

            return jax.jvp(slope, (flat,), (direction,))[1]

        with jax.default_matmul_precision("highest"):
            return unravel(jax.lax.map(entry, jnp.arange(flat.size), batch_size=chunk).astype(flat.dtype))

    return diagonal


def gauss_newton(
    objective: Objective, block: int | None = None, chunk: int = 256
) -> Callable[[PyTree], jax.Array]:
    """The Gauss-Newton matrix J' H J, where H is the Hessian of the loss in the outputs.

    It has no negative eigenvalue if the loss is convex in the outputs. The shape is (n, n), or with
    `block`, only the diagonal blocks (ceil(n / block), block, block), padded with zeros. The Jacobian
    J is formed for `chunk` examples at a time.
    """

    def matrix(params: PyTree) -> jax.Array:
        flat, _ = ravel_pytree(params)
        size = block or flat.size
        examples = len(jax.tree.leaves(objective.inputs)[0])
        weights = jnp.broadcast_to(objective.weights, examples).astype(flat.dtype)
        pieces = -(-examples // chunk)
        length = -(-examples // pieces)

        def add(total: jax.Array, rows: jax.Array) -> tuple[jax.Array, None]:
            inputs, targets, weight = jax.tree.map(
                lambda leaf: jnp.take(leaf, rows, axis=0, mode="clip"),
                (objective.inputs, objective.targets, weights),
            )
            jacobian = output_jacobian(objective.predict, params, inputs)
            jacobian = jnp.pad(jacobian, ((0, 0), (0, 0), (0, -flat.size % size)))
            curved = jacobian * jnp.where(rows < examples, weight, 0)[:, None, None]
            if objective.loss is not squared_error:
                curved = _loss_hessian(objective, objective.predict(params, inputs), targets) @ curved
            left, right = (side.reshape(-1, len(total), size) for side in (jacobian, curved))
            part = (
                jnp.sum(left * right, axis=0)[..., None]
                if size == 1
                else jnp.einsum("rbi,rbj->bij", left, right)
            )
            return total + part.astype(total.dtype), None

        zeros = jnp.zeros((-(-flat.size // size), size, size), flat.dtype)
        with jax.default_matmul_precision("highest"):
            blocks, _ = jax.lax.scan(add, zeros, jnp.arange(pieces * length).reshape(pieces, length))
        return blocks if block else blocks[0]

    return matrix


def gauss_newton_diagonal(objective: Objective, chunk: int = 256) -> Callable[[PyTree], PyTree]:
    """The diagonal of `gauss_newton`, without the matrix."""
    blocks = gauss_newton(objective, block=1, chunk=chunk)
    return lambda params: ravel_pytree(params)[1](blocks(params).ravel())


def output_jacobian(
    predict: Callable[[PyTree, PyTree], jax.Array], params: PyTree, inputs: PyTree
) -> jax.Array:
    """Returns the derivative of every output by every parameter, shape (examples, outputs, n)."""
    flat, unravel = ravel_pytree(params)

    def outputs(point: jax.Array, example: PyTree) -> jax.Array:
        return predict(unravel(point), _batch_of_one(example)).ravel()

    return jax.vmap(jax.jacrev(outputs), in_axes=(None, 0))(flat, inputs)


def _loss_hessian(objective: Objective, outputs: jax.Array, targets: PyTree) -> jax.Array:
    def loss(output: jax.Array, target: PyTree) -> jax.Array:
        return objective.loss(output.reshape(1, *outputs.shape[1:]), _batch_of_one(target)).sum()

    return jax.vmap(jax.hessian(loss))(outputs.reshape(len(outputs), -1), targets)


def _batch_of_one(example: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: leaf[None], example)
