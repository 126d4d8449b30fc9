"""The linear net on any Gram matrix, for all decays at the price of one diagonalisation.

A `mask` (p,) of ones and zeros marks the training rows, so all folds share one compiled program. The
intercept is free: it is removed by centring, which unlike a wide prior is safe in float32.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_factor, cho_solve

from mws.core.arrays import center_metric, center_rows, matmul
from mws.core.batching import map_each, solve_each
from mws.core.eigen import eigenpairs

DECAYS = np.logspace(-8, 3, 23)  # for a Gram matrix whose mean diagonal is one


class Basis(NamedTuple):
    """The eigensystem of a Gram matrix among the training rows, about their mean."""

    values: jax.Array  # (p,), ascending
    vectors: jax.Array  # (p, p): centred, and zero outside the mask
    decays: jax.Array  # DECAYS, raised to what the precision can resolve


class TunedRidge(NamedTuple):
    """Predictions are `gram @ coefficients` plus a constant."""

    coefficients: jax.Array  # (p, outputs)
    residuals: jax.Array  # (p, outputs), each with its own fold left out
    decay: jax.Array  # (outputs,)


def training_metric(metric: jax.Array, mask: jax.Array) -> jax.Array:
    """Returns the Gram matrix about the training mean, with zeros for all other rows."""
    return center_metric(metric, mask) * mask[:, None] * mask[None]


def ridge_solver(metric: jax.Array, mask: jax.Array, decay: jax.Array) -> jax.tree_util.Partial:
    """Factors once. Returns the function from targets (p, k) to ridge coefficients (p, k)."""
    metric = training_metric(metric, mask)
    resolved = jnp.maximum(decay, 8 * jnp.finfo(metric.dtype).eps * jnp.trace(metric))
    factor, _ = cho_factor(metric + resolved * jnp.eye(len(mask), dtype=metric.dtype), lower=True)
    return jax.tree_util.Partial(_solve, factor, mask)


def _solve(factor: jax.Array, mask: jax.Array, targets: jax.Array) -> jax.Array:
    return center_rows(cho_solve((factor, True), center_rows(targets, mask)), mask)


def diagonalise(metric: jax.Array, mask: jax.Array) -> Basis:
    """Returns the `Basis` of a Gram matrix (p, p)."""
    values, vectors = eigenpairs(training_metric(jnp.asarray(metric), mask))
    floor = 8 * jnp.finfo(values.dtype).eps * values[0]
    decays = jnp.maximum(jnp.asarray(DECAYS, values.dtype), floor)
    return Basis(values[::-1], center_rows(vectors[:, ::-1], mask), decays)


def ridge_coefficients(basis: Basis, targets: jax.Array, decay: jax.Array) -> jax.Array:
    """Returns the coefficients (p, k) for one decay, or for one decay per column of `targets`."""
    projected = matmul(basis.vectors.T, targets)
    return matmul(basis.vectors, projected / (basis.values[:, None] + jnp.atleast_1d(decay)[None]))


def _fold_blocks(basis: Basis, folds: jax.Array, decay: jax.Array) -> tuple[jax.Array, jax.Array]:
    """With Q the inverse of the regularised metric, returns Q[S, S] and (Q vectors)[S] for each fold S."""
    vectors = basis.vectors.at[folds].get(mode="fill", fill_value=0)
    weighted = vectors / (basis.values + decay)[None, None]
    padding = jax.vmap(jnp.diag)((folds == len(basis.values)).astype(vectors.dtype))
    return matmul(weighted, vectors.mT) + padding, weighted


def _inverses(blocks: jax.Array) -> jax.Array:
    return solve_each(blocks, jnp.broadcast_to(jnp.eye(blocks.shape[1], dtype=blocks.dtype), blocks.shape))


def left_out_residuals(basis: Basis, targets: jax.Array, folds: jax.Array, decay: jax.Array) -> jax.Array:
    """Returns the residuals (folds, rows, k) that a refit without each fold leaves on that fold.

    `folds` (folds, rows) lists each fold's rows, padded with p. The padding's residuals are zero.
    """
    blocks, weighted = _fold_blocks(basis, folds, decay)
    return solve_each(blocks, matmul(weighted, matmul(basis.vectors.T, targets)))


def left_out_variances(basis: Basis, folds: jax.Array, decay: jax.Array) -> jax.Array:
    """Returns ridge's posterior variance (p,) at each example, when the example's fold is left out."""
    with_noise = jnp.diagonal(_inverses(_fold_blocks(basis, folds, decay)[0]), axis1=1, axis2=2)
    return jnp.zeros_like(basis.values).at[folds].set(jnp.maximum(with_noise - decay, 0), mode="drop")


def left_out_errors(basis: Basis, targets: jax.Array, folds: jax.Array) -> jax.Array:
    """Returns the summed squared left-out residuals (decays, k). The columns may be permuted labels.

    The residuals are linear in the targets, so a decay costs one product for any number of columns. That
    product is well scaled and only ranks the decays, so it is taken in float32.
    """
    projected = matmul(basis.vectors.T, targets)
    scales = jnp.abs(projected).max(axis=0) + jnp.finfo(targets.dtype).tiny
    scaled = (projected / scales[None]).astype(jnp.float32)

    def errors(decay: jax.Array) -> jax.Array:
        blocks, weighted = _fold_blocks(basis, folds, decay)
        operator = matmul(_inverses(blocks), weighted).reshape(folds.size, -1)
        return jnp.sum(matmul(operator.astype(jnp.float32), scaled) ** 2, axis=0).astype(targets.dtype)

    return jnp.nan_to_num(jax.lax.map(errors, basis.decays) * scales[None] ** 2, nan=jnp.inf)


def negative_log_evidence(basis: Basis, targets: jax.Array, pooled: jax.Array | bool) -> jax.Array:
    """Returns minus the log marginal likelihood (decays, outputs), with the signal's scale at its optimum."""
    variances = basis.values[None] + basis.decays[:, None]
    dimensions = jnp.sum(basis.vectors**2, axis=0)  # zero for the padding and for the intercept
    misfit = matmul(1 / variances, matmul(basis.vectors.T, targets) ** 2)
    return (dimensions.sum() * _log(misfit, pooled) + matmul(jnp.log(variances), dimensions)[:, None]) / 2


def _log(errors: jax.Array, pooled: jax.Array | bool) -> jax.Array:
    errors = jnp.where(pooled, errors.mean(axis=1, keepdims=True), errors)
    return jnp.log(jnp.maximum(errors, jnp.finfo(errors.dtype).tiny))


def tune_ridge(basis: Basis, targets: jax.Array, folds: jax.Array, pooled: jax.Array | bool) -> TunedRidge:
    """Averages over the decays, weighted by their left-out error and their evidence together.

    Either alone is noisy on a few dozen examples. `pooled` gives all outputs one decay, as classes need.
    """
    residuals = map_each(lambda decay: left_out_residuals(basis, targets, folds, decay), basis.decays)
    examples = jnp.sum(folds < len(targets)).astype(targets.dtype)
    error = examples / 2 * _log(jnp.sum(residuals**2, axis=(1, 2)), pooled)
    loss = jnp.nan_to_num((error + negative_log_evidence(basis, targets, pooled)) / 2, nan=jnp.inf)
    weights = jax.nn.softmax(-loss, axis=0)
    gains = matmul(1 / (basis.values[:, None] + basis.decays[None]), weights)
    averaged = jnp.sum(jnp.where(weights[:, None, None] > 0, weights[:, None, None] * residuals, 0), axis=0)
    return TunedRidge(
        coefficients=matmul(basis.vectors, gains * matmul(basis.vectors.T, targets)),
        residuals=jnp.zeros_like(targets).at[folds].set(averaged, mode="drop"),
        decay=jnp.exp(matmul(jnp.log(basis.decays), weights)),
    )
