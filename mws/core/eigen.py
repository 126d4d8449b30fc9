"""The one eigendecomposition of a Gram matrix, for NumPy or JAX arrays."""

import functools
from collections.abc import Callable

import numpy as np

from mws.core.arrays import Array, matmul, namespace


def rank_threshold(eigenvalues: Array) -> Array:
    """Returns the size below which an eigenvalue of a Gram matrix may be rounding error."""
    eps = namespace(eigenvalues).finfo(eigenvalues.dtype).eps
    return 4 * len(eigenvalues) ** 0.5 * eps * eigenvalues.max()


def eigenpairs(gram: Array, floor: Array = 0.0) -> tuple[Array, Array]:
    """Returns the eigenvalues (p,), descending, and all the eigenvectors (p, p), in columns.

    An eigenvalue that may be rounding error, or is below `floor` times the largest, is exactly zero.
    """
    xp = namespace(gram)
    values, vectors = np.linalg.eigh(gram) if xp is np else _differentiable_eigh()(gram)
    values, vectors = values[::-1], vectors[:, ::-1]
    resolved = values > xp.maximum(rank_threshold(values), floor * values[0])
    return xp.where(resolved, values, 0), vectors * column_signs(vectors)[None]


def column_signs(vectors: Array) -> Array:
    """Returns the sign of each column's largest entry, to make a basis the same on every machine."""
    xp = namespace(vectors)
    return xp.where(vectors.max(axis=0) >= -vectors.min(axis=0), 1, -1).astype(vectors.dtype)


@functools.cache
def _differentiable_eigh() -> Callable[[Array], tuple[Array, Array]]:
    """Returns JAX's `eigh`, with finite derivatives where eigenvalues repeat, as those of padded rows do."""
    import jax
    import jax.numpy as jnp

    @jax.custom_jvp
    def eigh(gram: Array) -> tuple[Array, Array]:
        return tuple(jnp.linalg.eigh(gram))

    @eigh.defjvp
    def derivative(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        values, vectors = eigh(*primals)
        change = matmul(matmul(vectors.T, (tangents[0] + tangents[0].T) / 2), vectors)
        gaps = values[None] - values[:, None]
        # Among equal eigenvalues any basis will do, so leave out the turns within it, which are infinite.
        distinct = abs(gaps) > rank_threshold(values)
        turns = change * jnp.where(distinct, 1 / jnp.where(distinct, gaps, 1), 0)
        return (values, vectors), (change.diagonal(), matmul(vectors, turns))

    return eigh
