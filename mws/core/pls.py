"""Partial least squares on the Gram matrix: the baseline that chemometrics expects."""

import jax
import jax.numpy as jnp

from mws.core.arrays import center_rows, matmul
from mws.core.ridge import training_metric


def pls_path(metric: jax.Array, targets: jax.Array, mask: jax.Array, components: int) -> jax.Array:
    """Fits partial least squares with 1, 2, ... components, on the Gram matrix.

    Args:
        metric: (p, p).
        targets: (p, outputs).
        mask: (p,) ones for the training rows.
        components: the most to use. Those beyond the rank add nothing.

    Returns:
        Coefficients (components, p, outputs). Predictions are `metric @ coefficients` plus a constant.
    """
    metric, targets = training_metric(metric, mask), center_rows(targets, mask)
    resolution = 100 * jnp.finfo(metric.dtype).eps * jnp.trace(metric)

    def add_component(index: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        scores, rotations = state  # metric @ rotations = scores, which are orthonormal
        residuals = targets - matmul(scores, matmul(scores.T, targets))
        spread = matmul(metric, residuals)
        mix = jnp.linalg.eigh(matmul(residuals.T, spread))[1][:, -1]
        rotation, score = matmul(residuals, mix), matmul(spread, mix)
        for _ in range(2):  # one pass of Gram-Schmidt loses orthogonality on spectra
            overlap = matmul(score, scores)
            rotation, score = rotation - matmul(rotations, overlap), score - matmul(scores, overlap)
        length = jnp.linalg.norm(score)
        scale = jnp.where(length > resolution * jnp.linalg.norm(targets), 1 / length, 0)
        return scores.at[:, index].set(scale * score), rotations.at[:, index].set(scale * rotation)

    empty = jnp.zeros((len(mask), components), metric.dtype)
    scores, rotations = jax.lax.fori_loop(0, components, add_component, (empty, empty))
    steps = center_rows(rotations, mask).T[:, :, None] * matmul(scores.T, targets)[:, None]
    return jnp.cumsum(steps, axis=0)
