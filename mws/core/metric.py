"""The Gram metric of Lautrup et al.: all that training needs to know of the inputs."""

import chex
import jax
import jax.numpy as jnp

from mws.core.arrays import center_metric

__all__ = ["center_columns", "center_metric", "gram_metric"]


def center_columns(block: jax.Array) -> jax.Array:
    """Removes each column's mean. Subtracting a row first is exact, so a large baseline costs no digits."""
    shifted = block - block[:1]
    return shifted - shifted.mean(axis=0, keepdims=True)


def gram_metric(x: jax.Array, center: bool = True, block: int = 4096) -> jax.Array:
    """Returns the Gram matrix, shape (examples, examples), summed over blocks of columns.

    Args:
        x: examples × inputs.
        center: whether to remove the mean example before the product. Static under `jit`.
        block: columns per block, which bounds the working memory. Static under `jit`.
    """
    chex.assert_rank(x, 2)
    x = jnp.asarray(x, jnp.result_type(x, float))

    def product(columns: jax.Array) -> jax.Array:
        columns = center_columns(columns) if center else columns
        return jnp.matmul(columns, columns.T, precision="highest")

    def add_block(index: jax.Array, total: jax.Array) -> jax.Array:
        return total + product(jax.lax.dynamic_slice_in_dim(x, index * block, block, axis=1))

    whole_blocks = x.shape[1] // block
    tail = product(x[:, whole_blocks * block :])
    return jax.lax.fori_loop(0, whole_blocks, add_block, tail) if whole_blocks else tail
