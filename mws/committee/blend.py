"""Weights for the members, from their residuals on the inner folds."""

import jax
import jax.numpy as jnp

from mws.committee.splits import INNER_FOLDS

EVENNESS = 0.15  # the ridge on the weights, in units of the best member's squared error
_TYPICAL = 1.2  # an example missed by more than this many median errors counts linearly, not squared
_STEPS = 400  # of accelerated descent: the ridge bounds the condition number near a few hundred


def blend(
    residuals: jax.Array, usable: jax.Array, folds: jax.Array, classes: bool, single: bool
) -> tuple[jax.Array, jax.Array]:
    """Returns weights (members, outputs), and the blend's residuals (p, outputs).

    The weights are not negative and sum to one; classes share theirs. Each row's residual is under weights
    that were chosen without its fold. If `single`, the best member has all the weight. `residuals` is
    (members, p, outputs), and members that are not `usable` (members,) get none.
    """
    outputs = residuals.shape[2]
    rows = (folds >= 0)[None] & (folds[None] != jnp.arange(INNER_FOLDS + 1)[:, None])
    judged = residuals if classes or single else _tempered(residuals, folds >= 0)
    products = jnp.einsum("fp,apk,bpk->fkab", rows.astype(judged.dtype), judged, judged, precision="highest")
    if classes or single:
        products = products.sum(axis=1, keepdims=True)
    choose = _best_alone if single else simplex_weights
    weights = jax.vmap(jax.vmap(choose, (0, None)), (0, None))(products, usable)
    weights = jnp.broadcast_to(weights, (len(rows), outputs, len(residuals))).mT
    return weights[-1], jnp.sum(weights[folds].swapaxes(0, 1) * residuals, axis=0)


def simplex_weights(products: jax.Array, usable: jax.Array) -> jax.Array:
    """Minimises w'(products / least error + EVENNESS)w over the weights w ≥ 0 that sum to one."""
    errors = products.diagonal()
    least = jnp.min(jnp.where(usable, errors, jnp.inf))
    unit = jnp.maximum(least, 1e-12 * errors.max()) + jnp.finfo(errors.dtype).tiny
    matrix = products / unit + EVENNESS * jnp.eye(len(errors), dtype=errors.dtype)
    # The least of w'Aw - 2 sum(w) over w ≥ 0 is, up to scale, the least of w'Aw on the simplex.
    roots = jnp.sqrt(matrix.diagonal())
    rates = usable / (roots * jnp.sum(jnp.abs(matrix) / roots[None], axis=1))  # safe, by Gershgorin's bound

    def step(_: int, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        weights, ahead = state
        moved = jnp.maximum(ahead + rates * (1 - jnp.sum(matrix * ahead[None], axis=1)), 0)
        return moved, moved + 0.88 * (moved - weights)

    weights, _ = jax.lax.fori_loop(0, _STEPS, step, (jnp.zeros_like(errors),) * 2)
    return weights / weights.sum()


def _best_alone(products: jax.Array, usable: jax.Array) -> jax.Array:
    best = jnp.argmin(jnp.where(usable, products.diagonal(), jnp.inf))
    return jax.nn.one_hot(best, len(usable), dtype=products.dtype)


def _tempered(residuals: jax.Array, used: jax.Array) -> jax.Array:
    """Shrinks the examples that every member misses, which would otherwise choose the weights alone."""
    sizes = jnp.sqrt(jnp.mean(residuals**2, axis=0))
    typical = _TYPICAL * masked_median(sizes, used) + 1e-12
    return residuals / jnp.sqrt(jnp.maximum(1, sizes / typical[None]))[None]


def masked_median(values: jax.Array, used: jax.Array) -> jax.Array:
    """Returns the median (k,) of the rows of (p, k) that are `used` (p,)."""
    ordered, count = jnp.sort(jnp.where(used[:, None], values, jnp.inf), axis=0), used.sum()
    return (ordered[(count - 1) // 2] + ordered[count // 2]) / 2
