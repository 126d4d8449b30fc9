"""The whole prune-and-retrain path, as one `lax.scan` that can be jitted and vmapped."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from mws.core.masks import Pruned, apply_mask, count_alive, full_mask
from mws.core.pruning import Pruner
from mws.core.trees import Parameters, PyTree
from mws.errors import InputError


class PruningCurve(NamedTuple):
    """One entry for the net as given and one for each round. Entries repeat once nothing more can go.

    Attributes:
        parameters: (rounds + 1,), how many are alive.
        training_error: (rounds + 1,).
        validation_error: (rounds + 1,).
        selected: the index of the least validation error; of the smaller net in a tie.
    """

    parameters: jax.Array
    training_error: jax.Array
    validation_error: jax.Array
    selected: jax.Array


class PruningPath(NamedTuple):
    """The selected net, and how it was reached.

    Attributes:
        params: the net with the least validation error.
        mask: its mask.
        curve: the errors of every round.
        records: what `record` returned, stacked like the curve.
    """

    params: PyTree
    mask: PyTree
    curve: PruningCurve
    records: PyTree


def pruning_path(
    params: PyTree,
    prune: Pruner,
    retrain: Callable[[PyTree, PyTree], PyTree],
    training_error: Callable[[PyTree], jax.Array],
    validation_error: Callable[[PyTree], jax.Array],
    *,
    mask: PyTree = None,
    fraction: float = 0.05,
    smallest: int = 1,
    tidy: Callable[[PyTree, PyTree], Pruned] = Pruned,
    record: Callable[[PyTree, PyTree], PyTree] = lambda params, mask: None,
) -> PruningPath:
    """Prunes and retrains round after round, and keeps the net that validates best.

    It is one `lax.scan`, so it can be jitted and vmapped. Only the best net so far is held in memory.

    Args:
        params: any pytree, already trained.
        prune: a pruner, such as `optimal_brain_surgeon` makes.
        retrain: maps (params, mask) to new parameters.
        training_error: maps the parameters to a scalar, for the curve.
        validation_error: likewise. It chooses the net.
        mask: the parameters that are alive at the start. The default is all.
        fraction: the share of the live parameters that a round removes; at least one goes.
        smallest: the number of parameters at which to stop.
        tidy: maps (params, mask) to `Pruned` after each removal, as `drop_disconnected` makes.
        record: maps (params, mask) to anything else to keep of each round, such as a test error.

    Returns:
        A `PruningPath`.

    References:
        Lautrup et al. (1994), section 5.
    """
    if not 0 < fraction < 1 or smallest < 0:
        raise InputError(
            f"fraction is {fraction} and smallest is {smallest}. Give 0 < fraction < 1, smallest >= 0."
        )
    mask = full_mask(params) if mask is None else mask
    sizes = [Parameters(params).size]
    while sizes[-1] > smallest:
        sizes.append(max(smallest, min(sizes[-1] - 1, math.ceil(sizes[-1] * (1 - fraction)))))
    ascending = jnp.array(sizes[::-1], jnp.int32)

    def measure(net: Pruned) -> tuple[PyTree, ...]:
        return count_alive(net.mask), training_error(net.params), validation_error(net.params), record(*net)

    def advance(state: tuple[PyTree, ...], index: jax.Array) -> tuple[tuple[PyTree, ...], tuple[PyTree, ...]]:
        net, *best = state
        alive = count_alive(net.mask)
        # Aim for the next size below the present one, which `tidy` or the first mask may have lowered.
        count = jnp.maximum(alive - ascending[jnp.maximum(jnp.sum(ascending < alive) - 1, 0)], 0)
        params, mask = tidy(*prune(net.params, net.mask, count))
        net = Pruned(apply_mask(retrain(params, mask), mask), mask)
        entry = measure(net)
        better = (entry[2] <= best[1]) | jnp.isnan(best[1])
        best = jax.tree.map(lambda new, old: jnp.where(better, new, old), [net, entry[2], index], best)
        return (net, *best), entry

    start = Pruned(apply_mask(params, mask), mask)
    first = measure(start)
    rounds = jnp.arange(1, len(sizes), dtype=jnp.int32)
    (_, best, _, selected), rest = jax.lax.scan(advance, (start, start, first[2], jnp.int32(0)), rounds)
    alive, training, validation, records = jax.tree.map(
        lambda head, tail: jnp.concatenate([jnp.asarray(head)[None], tail]), first, rest
    )
    return PruningPath(best.params, best.mask, PruningCurve(alive, training, validation, selected), records)
