"""Three published ways to prune one layer, in NumPy and float64.

Weights are (units, inputs) and inputs are (patterns, inputs). A sparsity is a fraction, or "N:M".
"""

import numpy as np
from scipy.linalg import cholesky, inv


def _lowest(scores: np.ndarray, sparsity: float | str, group: int) -> np.ndarray:
    """Marks what to remove among each `group` consecutive scores, or among each M for "N:M"."""
    if isinstance(sparsity, str):
        kept, group = map(int, sparsity.split(":"))
        count = group - kept
    else:
        count = round(sparsity * group)
    removed = np.zeros((scores.size // group, group), bool)
    np.put_along_axis(removed, np.argsort(scores.reshape(-1, group), axis=1)[:, :count], True, axis=1)
    return removed.reshape(scores.shape)


def magnitude(weights: np.ndarray, sparsity: float | str) -> np.ndarray:
    """Removes the layer's smallest weights (Han et al. 2015)."""
    return np.where(_lowest(np.abs(weights), sparsity, weights.size), 0, weights)


def wanda(weights: np.ndarray, inputs: np.ndarray, sparsity: float | str) -> np.ndarray:
    """Removes each unit's lowest |weight| × the norm of its input (Sun et al. 2023)."""
    scores = np.abs(weights) * np.linalg.norm(inputs, axis=0)
    return np.where(_lowest(scores, sparsity, weights.shape[1]), 0, weights)


def sparse_gpt(
    weights: np.ndarray, hessian: np.ndarray, sparsity: float | str, damping: float = 0.01, block: int = 128
) -> np.ndarray:
    """Algorithm 1 of Frantar and Alistarh (2023): prunes column by column, and later columns make up for it.

    `hessian` is inputs' inputs, and `damping` is a share of its mean diagonal. The mask is chosen for
    `block` columns at a time, or for M of them.
    """
    columns = np.array(weights.T, float, order="C")
    root = cholesky(inv(hessian + damping * hessian.diagonal().mean() * np.eye(len(hessian))))
    chosen_together = int(sparsity.split(":")[1]) if isinstance(sparsity, str) else block
    removed = np.zeros(columns.shape, bool)
    for start in range(0, len(columns), block):
        stop = min(start + block, len(columns))
        errors = np.zeros_like(columns[start:stop])
        for column in range(start, stop):
            if column % chosen_together == 0:
                ahead = slice(column, column + chosen_together)
                scores = (columns[ahead].T / root.diagonal()[ahead]) ** 2
                removed[ahead] = _lowest(scores, sparsity, scores.size).T
            errors[column - start] = removed[column] * columns[column] / root[column, column]
            columns[column:stop] -= np.outer(root[column, column:stop], errors[column - start])
        columns[stop:] -= root[start:stop, stop:].T @ errors
    return np.where(removed, 0, columns).T
