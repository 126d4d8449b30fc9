"""Optimal Brain Damage, Optimal Brain Surgeon and magnitude pruning, for any parameter pytree.

Each factory returns `prune(params, mask, count) -> Pruned(params, mask)`, which removes `count` more
parameters, or as many as it may. `count` can be traced. `prunable` is a bool, or a prefix of the
parameters (or a whole tree of them) that is False where nothing may be removed.

The saliencies assume that the parameters are at a minimum of cost = error + decay |u|² / 2.
"""

from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from mws.core.masks import Pruned, apply_mask
from mws.core.objective import PyTree, per_parameter

Pruner: TypeAlias = Callable[[PyTree, PyTree, jax.Array | int], Pruned]


def damage_saliency(params: PyTree, diagonal: PyTree, decay: PyTree = 0.0) -> PyTree:
    """Predicts the rise in the error when one parameter alone is set to zero: (decay + H_jj / 2) u_j².

    The decay term is there because the error's gradient at the minimum is -decay u, not zero.
    """
    flat, unravel = ravel_pytree(params)
    saliency = (per_parameter(decay, params) + ravel_pytree(diagonal)[0] / 2) * flat**2
    return unravel(saliency.astype(flat.dtype))


def surgeon_saliency(
    params: PyTree, mask: PyTree, curvature: jax.Array, decay: PyTree = 0.0, damping: float | None = None
) -> PyTree:
    """Predicts the rise in the cost when one parameter is removed and the others adapt: u_j² / (2 Q_jj).

    Q inverts curvature + decay over the live parameters; see `optimal_brain_surgeon`.
    """
    flat, unravel = ravel_pytree(apply_mask(params, mask))
    inverse = _inverse_blocks(params, mask, curvature, decay, damping)
    variances = jnp.diagonal(inverse, axis1=1, axis2=2).ravel()[: flat.size]
    return unravel(_surgeon_scores(flat.astype(inverse.dtype), variances).astype(flat.dtype))


def lowest_scores(score: Callable[[PyTree], PyTree], prunable: PyTree = True) -> Pruner:
    """Removes the parameters with the lowest `score(params)`, over all leaves at once."""

    def prune(params: PyTree, mask: PyTree, count: jax.Array | int) -> Pruned:
        alive, unravel = ravel_pytree(mask)
        candidates = alive & per_parameter(prunable, params)
        order = jnp.lexsort((ravel_pytree(score(apply_mask(params, mask)))[0], ~candidates))
        chosen = jnp.zeros_like(alive).at[order].set(jnp.arange(alive.size) < count)
        mask = unravel(alive & ~(chosen & candidates))
        return Pruned(apply_mask(params, mask), mask)

    return prune


def magnitude_pruning(prunable: PyTree = True) -> Pruner:
    """Removes the smallest parameters."""
    return lowest_scores(lambda params: jax.tree.map(jnp.abs, params), prunable)


def optimal_brain_damage(
    diagonal: Callable[[PyTree], PyTree], decay: PyTree = 0.0, prunable: PyTree = True
) -> Pruner:
    """Removes the parameters with the lowest `damage_saliency` (Le Cun, Denker and Solla 1990).

    `diagonal` comes from `gauss_newton_diagonal`, or from `hessian_diagonal`, which can be negative away
    from a minimum.
    """
    return lowest_scores(lambda params: damage_saliency(params, diagonal(params), decay), prunable)


def optimal_brain_surgeon(
    curvature: Callable[[PyTree], jax.Array],
    decay: PyTree = 0.0,
    prunable: PyTree = True,
    damping: float | None = None,
) -> Pruner:
    """Removes parameters one at a time, moving the others to make up for each (Hassibi and Stork 1993).

    `curvature` comes from `gauss_newton` or `hessian`, and is evaluated and inverted once for each call.
    After each removal the inverse is updated exactly. With diagonal blocks of size b, memory is n b and a
    removal costs b² + n. `damping` times the mean curvature is added to the diagonal where the decay is
    smaller than that; the default is the root of the dtype's epsilon.
    """

    def prune(params: PyTree, mask: PyTree, count: jax.Array | int) -> Pruned:
        params = apply_mask(params, mask)
        flat, unravel = ravel_pytree(params)
        alive, unravel_mask = ravel_pytree(mask)
        inverse = _inverse_blocks(params, mask, curvature(params), decay, damping)
        size = inverse.shape[-1]
        allowed = _in_blocks(alive & per_parameter(prunable, params), size)

        def remove(_: int, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
            values, live, variances, inverse = state
            scores = jnp.where(live & allowed, _surgeon_scores(values, variances), jnp.inf)
            block, index = jnp.divmod(jnp.argmin(scores), size)
            own = inverse[block]
            column, pivot = own[index], own[index, index]
            step = jnp.where(pivot > 0, column / jnp.where(pivot > 0, pivot, 1), 0)
            return (
                values.at[block].add(-values[block, index] * step),
                live.at[block, index].set(False),
                variances.at[block].add(-column * step),
                inverse.at[block].set(own - step[:, None] * column[None, :]),
            )

        start = (
            _in_blocks(flat, size).astype(inverse.dtype),
            _in_blocks(alive, size),
            jnp.diagonal(inverse, axis1=1, axis2=2),
            inverse,
        )
        values, live, *_ = jax.lax.fori_loop(0, jnp.minimum(count, allowed.sum()), remove, start)
        mask = unravel_mask(live.ravel()[: flat.size])
        return Pruned(apply_mask(unravel(values.ravel()[: flat.size].astype(flat.dtype)), mask), mask)

    return prune


def _in_blocks(flat: jax.Array, size: int) -> jax.Array:
    return jnp.pad(flat, (0, -flat.size % size)).reshape(-1, size)


def _surgeon_scores(values: jax.Array, variances: jax.Array) -> jax.Array:
    # Where an exact Hessian is not positive the quadratic model says nothing, so those go last.
    usable = variances > 0
    return jnp.where(usable, values**2 / (2 * jnp.where(usable, variances, 1)), jnp.finfo(values.dtype).max)


def _inverse_blocks(
    params: PyTree, mask: PyTree, curvature: jax.Array, decay: PyTree, damping: float | None
) -> jax.Array:
    """Inverts each block over its live parameters; a pruned one keeps a row of the identity."""
    size, dtype = curvature.shape[-1], ravel_pytree(params)[0].dtype
    dtype = dtype if dtype.itemsize >= 4 else jnp.float32  # nothing inverts in half precision
    alive = _in_blocks(ravel_pytree(mask)[0], size)
    blocks = jnp.where(alive[:, :, None] & alive[:, None, :], curvature.reshape(-1, size, size), 0).astype(
        dtype
    )
    mean = jnp.abs(jnp.diagonal(blocks, axis1=1, axis2=2)).sum() / jnp.maximum(alive.sum(), 1).astype(dtype)
    floor = (float(jnp.finfo(dtype).eps) ** 0.5 if damping is None else damping) * jnp.where(
        mean > 0, mean, 1
    )
    added = jnp.where(
        alive, jnp.maximum(_in_blocks(per_parameter(decay, params).astype(dtype), size), floor), 1
    )
    return jnp.linalg.inv(blocks + added[:, :, None] * jnp.eye(size, dtype=dtype)[None])
