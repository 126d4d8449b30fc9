"""Optimal Brain Damage, Optimal Brain Surgeon and magnitude pruning, for any parameter pytree.

Each factory returns a pruner, `prune(params, mask, count) -> Pruned(params, mask)`, which removes `count`
more parameters across all layers, or as many as it may. `count` can be traced. A count that is not a whole
number, or a NaN in the curvature, raises `InputError`; under `jit` it makes the parameters NaN.

The saliencies assume that the parameters are at a minimum of cost = error + decay |u|² / 2. For layers too
large for a curvature over all parameters, use `prune_layer` or `prune_model`.
"""

from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp

from mws.core.checks import nan_unless, require
from mws.core.curvature import Blocks
from mws.core.layer_pruning import prune_layer, prune_model
from mws.core.masks import Pruned, apply_mask
from mws.core.trees import Parameters, PyTree, widened
from mws.errors import InputError

__all__ = [
    "Pruner",
    "damage_saliency",
    "lowest_scores",
    "magnitude_pruning",
    "optimal_brain_damage",
    "optimal_brain_surgeon",
    "prune_layer",
    "prune_model",
    "surgeon_saliency",
]

Pruner: TypeAlias = Callable[[PyTree, PyTree, jax.Array | int], Pruned]
_NOT_FINITE = "The parameters or their {} hold NaN. Check that the inputs and the loss are finite."


def damage_saliency(params: PyTree, diagonal: PyTree, decay: PyTree = 0.0) -> PyTree:
    """Predicts the rise in the error when one parameter alone is set to zero: (decay + H_jj / 2) u_j².

    The decay term is there because the error's gradient at the minimum is -decay u, not zero.

    Args:
        params: any pytree, at a minimum of the cost.
        diagonal: the error's second derivatives, in the shapes of `params`.
        decay: the weight decay of training: a scalar, or a pytree prefix of `params`.

    Returns:
        The saliencies, in the shapes of `params`.
    """
    space = Parameters(params)
    flat = space.vector()
    return space.unravel(((space.ravel(decay) + space.ravel(diagonal) / 2) * flat**2).astype(flat.dtype))


def surgeon_saliency(
    params: PyTree,
    mask: PyTree,
    curvature: jax.Array | Blocks,
    decay: PyTree = 0.0,
    damping: float | None = None,
) -> PyTree:
    """Predicts the rise in the cost when one parameter is removed and the others adapt: u_j² / (2 Q_jj).

    Args:
        params: any pytree, at a minimum of the cost.
        mask: True for the live parameters, in the shapes of `params`.
        curvature: the matrix (n, n) or its blocks. Q inverts it, with the decay, over the live parameters.
        decay: see `optimal_brain_surgeon`.
        damping: see `optimal_brain_surgeon`.

    Returns:
        The saliencies, in the shapes of `params`.
    """
    space = Parameters(apply_mask(params, mask))
    (inverse, members), valid = _inverse_blocks(space, mask, curvature, decay, damping)
    scores = _surgeon_scores(_gather(space.vector(), members), jnp.diagonal(inverse, axis1=1, axis2=2))
    return space.unravel(nan_unless(valid, _scatter(scores, members, space.size)))


def lowest_scores(score: Callable[[PyTree], PyTree], prunable: PyTree = True) -> Pruner:
    """Makes a pruner that removes the parameters with the lowest scores, over all leaves at once.

    Args:
        score: maps the parameters to a tree of their shapes.
        prunable: a bool, or a pytree prefix of the parameters, that is False where nothing may be removed.

    Returns:
        `prune(params, mask, count) -> Pruned`.
    """

    def prune(params: PyTree, mask: PyTree, count: jax.Array | int) -> Pruned:
        params = apply_mask(params, mask)
        space, valid = Parameters(params), _require_count(count)
        alive, scores = space.ravel(mask).astype(bool), space.ravel(score(params))
        candidates = alive & space.ravel(prunable)
        valid &= require(~jnp.any(candidates & jnp.isnan(scores)), _NOT_FINITE.format("scores"))
        order = jnp.lexsort((scores, ~candidates))
        chosen = jnp.zeros_like(alive).at[order].set(jnp.arange(alive.size) < count)
        return _pruned(space, space.vector(), alive & ~(chosen & candidates & valid), valid)

    return prune


def magnitude_pruning(prunable: PyTree = True) -> Pruner:
    """Makes a pruner that removes the smallest parameters.

    Args:
        prunable: see `lowest_scores`.

    Returns:
        `prune(params, mask, count) -> Pruned`.
    """
    return lowest_scores(lambda params: jnp.abs(Parameters(params).vector()), prunable)


def optimal_brain_damage(
    diagonal: Callable[[PyTree], PyTree], decay: PyTree = 0.0, prunable: PyTree = True
) -> Pruner:
    """Makes a pruner that removes the parameters with the lowest `damage_saliency`.

    Args:
        diagonal: from `gauss_newton_diagonal`, or from `hessian_diagonal`, which can be negative away from
            a minimum.
        decay: the weight decay of training: a scalar, or a pytree prefix of the parameters.
        prunable: see `lowest_scores`.

    Returns:
        `prune(params, mask, count) -> Pruned`.

    Examples:
        The larger weight goes, because its input is faint.

        >>> import jax.numpy as jnp
        >>> from mws import core
        >>> x, weights = jnp.diag(jnp.array([1.0, 0.01])), jnp.array([1.0, 5.0])
        >>> objective = core.Objective(lambda w, x: x @ w, x, x @ weights)
        >>> prune = core.optimal_brain_damage(core.gauss_newton_diagonal(objective))
        >>> prune(weights, core.full_mask(weights), 1).params.tolist()
        [1.0, 0.0]

    References:
        Le Cun, Denker and Solla (1990), "Optimal Brain Damage"; Lautrup et al. (1994), section 5.
    """
    return lowest_scores(lambda params: damage_saliency(params, diagonal(params), decay), prunable)


def optimal_brain_surgeon(
    curvature: Callable[[PyTree], jax.Array | Blocks],
    decay: PyTree = 0.0,
    prunable: PyTree = True,
    damping: float | None = None,
) -> Pruner:
    """Makes a pruner that removes parameters one at a time, and moves the others to make up for each.

    Each call evaluates and inverts the curvature once, and updates the inverse exactly after each removal.
    With blocks of size b, memory is n b and a removal costs b² + n / b.

    Args:
        curvature: from `curvature.gauss_newton` or `hessian`. Any function will do that maps the parameters
            to a matrix (n, n), to `Blocks`, or to consecutive blocks (ceil(n / b), b, b).
        decay: the weight decay of training: a scalar, or a pytree prefix of the parameters.
        prunable: see `lowest_scores`.
        damping: this times the mean curvature is added to the diagonal wherever the decay is smaller. The
            default is the root of the dtype's epsilon.

    Returns:
        `prune(params, mask, count) -> Pruned`.

    Examples:
        Two inputs are equal, so one weight takes over from the other.

        >>> import jax.numpy as jnp
        >>> from mws import core
        >>> x, weights = jnp.ones((4, 2)), jnp.array([1.0, 2.0])
        >>> objective = core.Objective(lambda w, x: x @ w, x, x @ weights)
        >>> prune = core.optimal_brain_surgeon(core.curvature.gauss_newton(objective))
        >>> prune(weights, core.full_mask(weights), 1).params.round(1).tolist()
        [0.0, 3.0]

    References:
        Hassibi and Stork (1993), "Second order derivatives for network pruning: Optimal Brain Surgeon".
    """

    def prune(params: PyTree, mask: PyTree, count: jax.Array | int) -> Pruned:
        params = apply_mask(params, mask)
        space, valid = Parameters(params), _require_count(count)
        (inverse, members), finite = _inverse_blocks(space, mask, curvature(params), decay, damping)
        valid &= finite
        alive = space.ravel(mask).astype(bool)
        candidates = alive & space.ravel(prunable)
        count = jnp.where(valid, jnp.minimum(count, candidates.sum()), 0).astype(int)
        values, left = _operate(
            inverse, _gather(space.vector(), members), _gather(candidates, members), count
        )
        alive &= ~candidates | _scatter(left, members, space.size)
        return _pruned(space, _scatter(values, members, space.size), alive, valid)

    return prune


@jax.jit
def _operate(
    inverse: jax.Array, values: jax.Array, candidates: jax.Array, count: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Removes `count` candidates. Returns the values and the candidates that are left, by block."""

    def scores(block: jax.Array) -> jax.Array:
        return jnp.where(block[-1] > 0, _surgeon_scores(block[-2], block[:-2].diagonal()), jnp.inf)

    def remove(_: int, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        blocks, least, which, block = state
        index = jnp.argmin(scores(block))
        row, pivot = block[index], block[index, index]
        step = jnp.where(pivot > 0, row / jnp.where(pivot > 0, pivot, 1), 0)
        moved = block[:-1] - block[:-1, index, None] * step[None]
        block = jnp.concatenate([moved, block[-1:].at[0, index].set(0)])
        blocks, least = blocks.at[which].set(block), least.at[which].set(scores(block).min())
        which = jnp.argmin(least)
        # The next block is carried too: a step that read its slice first would make XLA copy all blocks.
        return blocks, least, which, blocks[which]

    # Each block's rows are its inverse, then its values, then ones for its candidates.
    blocks = jnp.concatenate([inverse, values[:, None], candidates[:, None]], axis=1, dtype=inverse.dtype)
    least = jax.vmap(scores)(blocks).min(axis=1)
    blocks = jax.lax.fori_loop(0, count, remove, (blocks, least, least.argmin(), blocks[least.argmin()]))[0]
    return blocks[:, -2], blocks[:, -1] > 0


def _require_count(count: jax.Array | int) -> jax.Array | bool:
    return require(
        (count >= 0) & (count == count // 1),
        f"count is '{count}'. Pass a whole number of parameters, such as round(0.5 * count_alive(mask)).",
    )


def _pruned(space: Parameters, values: jax.Array, alive: jax.Array, valid: jax.Array | bool) -> Pruned:
    return Pruned(space.with_vector(nan_unless(valid, jnp.where(alive, values, 0))), space.unravel(alive))


def _gather(flat: jax.Array, members: jax.Array) -> jax.Array:
    return jnp.pad(flat, (0, 1))[members]


def _scatter(blocks: jax.Array, members: jax.Array, size: int) -> jax.Array:
    return jnp.zeros(size, blocks.dtype).at[members].set(blocks, mode="drop")


def _surgeon_scores(values: jax.Array, variances: jax.Array) -> jax.Array:
    # Where an exact Hessian is not positive the quadratic model says nothing, so those go last.
    usable, last = variances > 0, jnp.finfo(values.dtype).max
    return jnp.where(usable, jnp.minimum(values**2 / (2 * jnp.where(usable, variances, 1)), last), last)


def _as_blocks(curvature: jax.Array | Blocks, size: int) -> Blocks:
    if isinstance(curvature, Blocks):
        return curvature
    matrices = widened(curvature)
    width = matrices.shape[-1]
    if matrices.shape[-2:] != (width, width) or matrices.size != -(-size // width) * width**2:
        raise InputError(
            f"The curvature has shape '{matrices.shape}', for {size} parameters. Pass a square matrix or its "
            "blocks. A diagonal is for optimal_brain_damage."
        )
    members = jnp.minimum(jnp.arange(matrices.size // width), size).reshape(-1, width)
    return Blocks(matrices.reshape(-1, width, width), members)


def _inverse_blocks(
    space: Parameters, mask: PyTree, curvature: jax.Array | Blocks, decay: PyTree, damping: float | None
) -> tuple[Blocks, jax.Array | bool]:
    """Inverts each block over its live parameters, and says whether all was finite."""
    matrices, members = _as_blocks(curvature, space.size)
    flat = space.vector()
    alive, decay = _gather(space.ravel(mask).astype(bool), members), _gather(space.ravel(decay), members)
    damping = float(jnp.finfo(flat.dtype).eps) ** 0.5 if damping is None else damping
    inverse, finite = _invert(matrices.astype(flat.dtype), alive, decay.astype(flat.dtype), damping)
    return Blocks(inverse, members), require(
        finite & jnp.isfinite(flat).all(), _NOT_FINITE.format("curvature")
    )


@jax.jit
def _invert(matrices: jax.Array, alive: jax.Array, decay: jax.Array, damping: float) -> tuple[jax.Array, ...]:
    diagonal = jnp.where(alive, jnp.diagonal(matrices, axis1=1, axis2=2), 0)
    mean = jnp.abs(diagonal).sum() / jnp.maximum(alive.sum(), 1).astype(matrices.dtype)
    # A pruned parameter keeps a row of the identity.
    added = jnp.where(alive, jnp.maximum(decay, damping * jnp.where(mean > 0, mean, 1)), 1)

    def invert(block: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        matrix, alive, added = block
        matrix = jnp.where(alive[:, None] & alive[None], matrix, 0) + jnp.diag(added)
        inverse = jnp.linalg.inv(matrix)
        return inverse, jnp.isfinite(matrix).all() & jnp.isfinite(inverse).all()

    inverse, finite = jax.lax.map(invert, (matrices, alive, added))
    return inverse, finite.all()
