"""Infinitely wide layers, as functions of squared distance. They take NumPy or JAX arrays alike."""

from typing import Any


def distances_from(cross: Any, row_norms: Any, column_norms: Any) -> Any:
    """Returns squared distances (m, p) from products (m, p) and the squared norms of both sides."""
    return (row_norms[:, None] + column_norms[None] - 2 * cross).clip(min=0)


def distances_between(rows: Any, columns: Any) -> Any:
    """Returns squared distances (m, p) between points (m, k) and points (p, k)."""
    cross = rows.__array_namespace__().matmul(rows, columns.T)
    return distances_from(cross, (rows**2).sum(axis=1), (columns**2).sum(axis=1))


def wide_metric(distances: Any, sharpness: float, rough: bool = False) -> Any:
    """Returns the Gaussian kernel, or Matérn's 3/2 if `rough`, less its value at zero.

    Both are scaled to tend to -distances / 2, the linear net, so one grid of decays serves them all.
    """
    xp = distances.__array_namespace__()
    if not rough:
        return xp.expm1(-sharpness * distances) / (2 * sharpness)
    radius = xp.sqrt(6 * sharpness * distances)
    return (xp.expm1(-radius) + radius * xp.exp(-radius)) / (6 * sharpness)


def wide_slope(distances: Any, sharpness: float, rough: bool = False) -> Any:
    """Returns the derivative of `wide_metric` by the squared distance."""
    xp = distances.__array_namespace__()
    return -xp.exp(-xp.sqrt(6 * sharpness * distances) if rough else -sharpness * distances) / 2
