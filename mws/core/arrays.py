"""Operations that take NumPy or JAX arrays alike, so that a saved model predicts without importing JAX."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any


def namespace(*arrays: Array) -> Any:
    """Returns `jax.numpy` if any of the arrays is JAX's, and otherwise `numpy`."""
    for array in arrays:
        if hasattr(array, "__array_namespace__") and not isinstance(array, np.ndarray | np.generic):
            return array.__array_namespace__()
    return np


def matmul(left: Array, right: Array) -> Array:
    """Multiplies at full precision. Accelerators would otherwise round the factors to 10 bits or fewer."""
    xp = namespace(left, right)
    return np.matmul(left, right) if xp is np else xp.matmul(left, right, precision="highest")


def safe_sqrt(squares: Array) -> Array:
    """Returns roots with a finite gradient at zero. Squares that rounding left negative give zero."""
    xp = namespace(squares)
    return xp.where(squares <= 0, 0, xp.sqrt(xp.where(squares <= 0, 1, squares)))


def center_rows(values: Array, mask: Array) -> Array:
    """Returns (p, k) values about the mean of the rows in `mask` (p,), and zero in the others."""
    return mask[:, None] * (values - matmul(mask, values)[None] / mask.sum())


def center_metric(metric: Array, mask: Array) -> Array:
    """Centres a Gram matrix on some of its examples.

    Args:
        metric: (p, p) products of the examples.
        mask: (p,) ones for the examples whose mean is taken, and zeros for the others.

    Returns:
        The (p, p) products of all the examples about that mean.
    """
    weights = mask / mask.sum()
    row_means = (metric * weights[None]).sum(axis=1)
    return metric - row_means[:, None] - row_means[None] + (row_means * weights).sum()


def taken(x: Array, columns: np.ndarray | None) -> Array:
    """Returns some columns of a traced array, or all. JAX would keep int64 indices from an earlier trace."""
    return x if columns is None else x[:, columns.astype(np.int32)]
