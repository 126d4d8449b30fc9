"""The one eigendecomposition of a Gram matrix, for NumPy or JAX arrays."""

from mws.core.arrays import Array, namespace


def rank_threshold(eigenvalues: Array) -> Array:
    """Returns the size below which an eigenvalue of a Gram matrix may be rounding error."""
    eps = namespace(eigenvalues).finfo(eigenvalues.dtype).eps
    return 4 * len(eigenvalues) ** 0.5 * eps * eigenvalues.max()


def eigenpairs(gram: Array, floor: Array = 0.0) -> tuple[Array, Array]:
    """Returns the eigenvalues (p,), descending, and all the eigenvectors (p, p), in columns.

    An eigenvalue that may be rounding error, or is below `floor` times the largest, is exactly zero.
    """
    xp = namespace(gram)
    values, vectors = xp.linalg.eigh(gram)
    values, vectors = values[::-1], vectors[:, ::-1]
    resolved = values > xp.maximum(rank_threshold(values), floor * values[0])
    return xp.where(resolved, values, 0), vectors * column_signs(vectors)[None]


def column_signs(vectors: Array) -> Array:
    """Returns the sign of each column's largest entry, to make a basis the same on every machine."""
    xp = namespace(vectors)
    return xp.where(vectors.max(axis=0) >= -vectors.min(axis=0), 1, -1).astype(vectors.dtype)
