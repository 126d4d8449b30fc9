"""The Gram metric of Lautrup et al.: all that training needs to know of the inputs."""

import chex
import jax
import jax.numpy as jnp

from mws.core.arrays import center_metric
from mws.core.trees import widened

__all__ = ["center_columns", "center_metric", "gram_metric"]


def center_columns(block: jax.Array) -> jax.Array:
    """Removes each column's mean. It subtracts a row first, so that a large baseline costs no digits.

    Args:
        block: (examples, inputs).

    Returns:
        The centred array, of the same shape.
    """
    shifted = block - block[:1]
    return shifted - shifted.mean(axis=0, keepdims=True)


def gram_metric(x: jax.Array, center: bool = True, block: int = 4096) -> jax.Array:
    """Forms the Gram matrix, the products of every pair of examples.

    Args:
        x: (examples, inputs).
        center: whether to remove the mean example before the product. Static under `jit`.
        block: the columns summed at a time, which bounds the working memory. Static under `jit`.

    Returns:
        (examples, examples).

    Examples:
        >>> import jax.numpy as jnp
        >>> from mws.core import gram_metric
        >>> gram_metric(jnp.array([[0.0, 0], [2, 4]])).tolist()
        [[5.0, -5.0], [-5.0, 5.0]]

    References:
        Lautrup et al. (1994), section 2.
    """
    chex.assert_rank(x, 2)
    x = widened(x)

    def product(columns: jax.Array) -> jax.Array:
        columns = center_columns(columns) if center else columns
        return jnp.matmul(columns, columns.T, precision="highest")

    def add_block(index: jax.Array, total: jax.Array) -> jax.Array:
        return total + product(jax.lax.dynamic_slice_in_dim(x, index * block, block, axis=1))

    whole_blocks = x.shape[1] // block
    tail = product(x[:, whole_blocks * block :])
    return jax.lax.fori_loop(0, whole_blocks, add_block, tail) if whole_blocks else tail
