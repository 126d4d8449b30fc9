"""The linear net on any Gram matrix, for all decays at the price of one diagonalisation.

A `mask` (p,) of ones and zeros marks the training rows, so all folds share one compiled program. The
intercept is free: it is removed by centring, which unlike a wide prior is safe in float32.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_factor, cho_solve, solve_triangular

from mws.core.arrays import Array, center_metric, center_rows, matmul, namespace
from mws.core.batching import map_each, safe_under_vmap, solve_each
from mws.core.eigen import eigenpairs
from mws.errors import InputError

DECAYS = np.logspace(-8, 3, 23)  # for a Gram matrix whose mean diagonal is one
_FINE_GRID_EXAMPLES, _COARSE_DECAYS = 256, 10  # beyond that many, trying decays costs more than diagonalising


class Basis(NamedTuple):
    """The eigensystem of a Gram matrix among the training rows, about their mean."""

    values: jax.Array  # (p,), ascending
    vectors: jax.Array  # (p, p): centred, and zero outside the mask
    decays: jax.Array  # those worth trying, raised to what the precision can resolve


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


def diagonalise(metric: Array, mask: Array) -> Basis:
    """Diagonalises a Gram matrix among the training rows. NumPy arrays are diagonalised by NumPy.

    Args:
        metric: (p, p), best with a mean diagonal near one, for which the decays are chosen.
        mask: (p,) ones for the training rows.

    Returns:
        The eigensystem, from which ridge regression follows for any targets and decay.
    """
    xp = namespace(metric, mask)
    values, vectors = eigenpairs(training_metric(metric, mask))
    decays = xp.asarray(DECAYS, values.dtype)
    if len(values) > _FINE_GRID_EXAMPLES:
        # Decays far below the weakest direction all give one model, and so do those far above the strongest.
        weakest = xp.where(values > 0, values, values[0]).min()
        low, high = (xp.log(xp.maximum(end, decays[0])) for end in (weakest / 3, 30 * values[0]))
        decays = xp.exp(low + (high - low) * xp.linspace(0, 1, _COARSE_DECAYS, dtype=values.dtype))
    decays = xp.maximum(decays, 8 * xp.finfo(values.dtype).eps * values[0])
    return Basis(values[::-1], center_rows(vectors[:, ::-1], mask), decays)


def ridge_coefficients(basis: Basis, targets: Array, decay: Array) -> Array:
    """Solves ridge regression.

    Args:
        basis: from `diagonalise`.
        targets: (p, k).
        decay: a scalar, or one for each column (k,).

    Returns:
        Coefficients (p, k). Predictions are `metric @ coefficients` plus a constant.
    """
    projected = matmul(basis.vectors.T, targets)
    return matmul(
        basis.vectors, projected / (basis.values[:, None] + namespace(decay).atleast_1d(decay)[None])
    )


def ridge_path(basis: Basis, targets: jax.Array) -> jax.Array:
    """Returns the coefficients (p, decays, k) for all of the basis's decays."""
    shrunk = (
        matmul(basis.vectors.T, targets)[:, None] / (basis.values[:, None] + basis.decays[None])[:, :, None]
    )
    return matmul(basis.vectors, shrunk.reshape(len(shrunk), -1)).reshape(shrunk.shape)


def _fold_blocks(basis: Basis, folds: jax.Array, decay: jax.Array) -> tuple[jax.Array, jax.Array]:
    """With Q the inverse of the regularised metric, returns Q[S, S] and (Q vectors)[S] for each fold S."""
    vectors = jnp.asarray(basis.vectors).at[folds].get(mode="fill", fill_value=0)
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


def left_out_operator(basis: Basis, folds: jax.Array, decay: jax.Array) -> jax.Array:
    """Returns the matrix (folds × rows, p) from `basis.vectors.T @ targets` to the left-out residuals.

    The residuals are linear in the targets, so a thousand permutations of them cost one product.
    """
    blocks, weighted = _fold_blocks(basis, folds, decay)
    return matmul(_inverses(blocks), weighted).reshape(folds.size, -1)


def negative_log_evidence(basis: Basis, targets: jax.Array, pooled: jax.Array | bool) -> jax.Array:
    """Returns minus the log marginal likelihood (decays, outputs), with the signal's scale at its optimum."""
    variances = basis.values[None] + basis.decays[:, None]
    dimensions = (basis.vectors**2).sum(axis=0)  # zero for the padding and for the intercept
    misfit = matmul(1 / variances, matmul(basis.vectors.T, targets) ** 2)
    volume = matmul(namespace(variances).log(variances), dimensions)
    return (dimensions.sum() * _log(misfit, pooled) + volume[:, None]) / 2


def likeliest_decay(basis: Basis, targets: Array) -> jax.Array:
    """Returns the one decay with the greatest evidence for all the targets (p, k)."""
    return basis.decays[negative_log_evidence(basis, targets, pooled=True)[:, 0].argmin()]


def _log(errors: jax.Array, pooled: jax.Array | bool) -> jax.Array:
    xp = namespace(errors, pooled)
    errors = xp.where(pooled, errors.mean(axis=1, keepdims=True), errors)
    return xp.log(xp.maximum(errors, xp.finfo(errors.dtype).tiny))


def tune_ridge(basis: Basis, targets: jax.Array, folds: jax.Array, pooled: jax.Array | bool) -> TunedRidge:
    """Averages over the decays, weighted by their left-out error and their evidence together.

    Either alone is noisy on a few dozen examples.

    Args:
        basis: from `diagonalise`.
        targets: (p, outputs).
        folds: (folds, rows) lists each fold's rows, padded with p.
        pooled: gives all outputs one decay, as classes need.

    Returns:
        The coefficients, the left-out residuals, and the mean decay of each output.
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


def held_out_ridge(grams: jax.Array, targets: jax.Array, folds: jax.Array, decays: jax.Array) -> jax.Array:
    """Cross-validates ridge regression on each of a stack of Gram matrices, in closed form.

    The Gram matrix of a set of inputs is the sum of its parts', so this scores regions, gene sets, bands and
    the spheres of a searchlight alike. It works under `jit` and `vmap`.

    Args:
        grams: (parts, p, p).
        targets: (p, sets, outputs). The sets, such as permuted labels, are fitted apart.
        folds: (folds, rows) lists each fold's rows, padded with p.
        decays: (decays,) as multiples of each centred matrix's mean diagonal. Of several, each fold takes
            the one with the greatest evidence on its own training rows.

    Returns:
        Predictions (parts, folds, rows, sets, outputs), each by a fit without its fold. The padding's are
        zero. They are NaN where the data are, or where rounding has swamped a matrix.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from mws.core.ridge import held_out_ridge
        >>> x = jax.random.normal(jax.random.key(0), (2, 30, 4))  # two parts of four inputs
        >>> y, folds = x[0, :, 0], jnp.arange(30).reshape(5, 6)
        >>> outputs = held_out_ridge(x @ x.mT, y[:, None, None], folds, jnp.array([0.1]))
        >>> [bool(error < 0.1) for error in jnp.mean((outputs.reshape(2, 30) - y) ** 2, axis=1)]
        [True, False]
    """

    def stack(grams: jax.Array, *shared: jax.Array) -> jax.Array:
        return map_each(lambda gram: _held_out(gram, *shared), grams)

    shapes = [np.shape(each) for each in (grams, targets, folds, decays)]
    if [len(shape) for shape in shapes] != [3, 3, 2, 1] or shapes[0][1:] != shapes[1][:1] * 2:
        raise InputError(
            f"grams, targets, folds and decays have shapes {', '.join(map(str, shapes))}. Give (parts, p, "
            "p), (p, sets, outputs), (folds, rows) and (decays,)."
        )
    grams = jnp.asarray(grams, jnp.result_type(grams, jnp.float32))
    return safe_under_vmap(stack)(grams, *map(jnp.asarray, (targets, folds, decays)))


def _held_out(gram: jax.Array, targets: jax.Array, folds: jax.Array, decays: jax.Array) -> jax.Array:
    size, sets, outputs = targets.shape
    ones, identity = jnp.ones(size, gram.dtype), jnp.eye(size, dtype=gram.dtype)
    gram, columns = center_metric(gram, ones), targets.reshape(size, -1).astype(gram.dtype)
    gram *= size / jnp.where(jnp.trace(gram) > 0, jnp.trace(gram), jnp.inf)
    decays = jnp.maximum(decays.astype(gram.dtype), 8 * size * jnp.finfo(gram.dtype).eps)
    padding = jax.vmap(jnp.diag)((folds == size).astype(gram.dtype))

    def rows_of(values: jax.Array) -> jax.Array:
        return values.at[folds].get(mode="fill", fill_value=0)

    def fit(decay: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns the residuals (folds, rows, columns), and -2 × each fold's log evidence (folds, sets)."""
        # The constant vector is lifted and then taken out, which leaves the intercept free.
        factor = jnp.linalg.cholesky(gram + decay * identity + 1 / size, symmetrize_input=False)
        root = solve_triangular(factor, identity, lower=True)
        root -= root.mean(axis=1, keepdims=True)
        own = rows_of(root.T)
        blocks, whitened = matmul(own, own.mT) + padding, matmul(root, columns)
        coefficients = matmul(own, whitened)
        residuals = solve_each(blocks, coefficients)
        if len(decays) == 1:
            return residuals, jnp.zeros((len(folds), sets), gram.dtype)
        # By Schur's complement, these are the misfit and the volume of the rows outside each fold.
        misfit = jnp.sum(whitened**2, axis=0)[None] - jnp.sum(coefficients * residuals, axis=1)
        volume = 2 * jnp.log(factor.diagonal()).sum() - jnp.log1p(decay)
        volume += map_each(lambda block: jnp.linalg.slogdet(block)[1], blocks)
        misfit = jnp.maximum(misfit.reshape(-1, sets, outputs).sum(axis=2), jnp.finfo(gram.dtype).tiny)
        return residuals, (size - 1 - jnp.sum(folds < size, axis=1))[:, None] * jnp.log(misfit) + volume[
            :, None
        ]

    def better(
        best: tuple[jax.Array, jax.Array], decay: jax.Array
    ) -> tuple[tuple[jax.Array, jax.Array], None]:
        residuals, loss = fit(decay)
        wins = jnp.repeat(loss < best[1], outputs, axis=1)[:, None]
        return (jnp.where(wins, residuals, best[0]), jnp.fmin(loss, best[1])), None

    if len(decays) == 1:
        residuals = fit(decays[0])[0]
    else:
        failed = jnp.where(rows_of(ones)[..., None] > 0, jnp.nan, jnp.zeros_like(rows_of(columns)))
        start = failed, jnp.full((len(folds), sets), jnp.inf, gram.dtype)
        (residuals, _), _ = jax.lax.scan(better, start, decays)
    return (rows_of(columns) - residuals).reshape(*folds.shape, sets, outputs)
