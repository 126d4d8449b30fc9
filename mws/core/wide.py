"""Infinitely wide layers, which are kernels on squared distance. They take NumPy or JAX arrays alike."""

from mws.core.arrays import Array, matmul, namespace, safe_sqrt


def distances_from(cross: Array, row_norms: Array, column_norms: Array) -> Array:
    """Returns squared distances (m, p) from products (m, p) and the squared norms of both sides."""
    return (row_norms[:, None] + column_norms[None] - 2 * cross).clip(min=0)


def distances_between(rows: Array, columns: Array) -> Array:
    """Returns squared distances (m, p) between points (m, k) and points (p, k)."""
    return distances_from(matmul(rows, columns.T), (rows**2).sum(axis=1), (columns**2).sum(axis=1))


def wide_metric(distances: Array, sharpness: Array, rough: Array = False) -> Array:
    """The Gaussian or Matérn 3/2 kernel, less its value at zero.

    Both are scaled to tend to -distances / 2, the linear net, so one grid of decays serves them all.

    Args:
        distances: squared distances, of any shape.
        sharpness: above zero. The Gaussian kernel is exp(-sharpness × distances) before scaling.
        rough: true for Matérn's kernel. It can be traced.

    Returns:
        The kernel, shaped like `distances`.
    """
    xp = namespace(distances, sharpness)
    radius = safe_sqrt(6 * sharpness * distances)
    decay = xp.expm1(xp.where(rough, -radius, -sharpness * distances))
    return xp.where(rough, (decay + radius * (1 + decay)) / 3, decay) / (2 * sharpness)
