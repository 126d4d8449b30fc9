"""The recipe of Lautrup et al., section 5: train on eigen-coordinates, prune, and validate."""

import dataclasses
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp

from mws.core.curvature import gauss_newton, gauss_newton_diagonal, hessian
from mws.core.least_squares import levenberg_marquardt
from mws.core.masks import Pruned, full_mask
from mws.core.network import Network, drop_dead_units, forward, init_network
from mws.core.objective import Objective
from mws.core.path import PruningCurve, PruningPath, pruning_path
from mws.core.pruning import Pruner, magnitude_pruning, optimal_brain_damage, optimal_brain_surgeon
from mws.core.trees import Parameters, PyTree

PRUNABLE = Network(hidden_weights=True, hidden_bias=True, output_weights=True, output_bias=False)  # type: ignore[arg-type]


def damage(objective: Objective) -> Pruner:
    """Optimal Brain Damage on the Gauss-Newton diagonal, which is never negative."""
    return optimal_brain_damage(gauss_newton_diagonal(objective), objective.decay, PRUNABLE)


def exact_damage(objective: Objective) -> Pruner:
    """Optimal Brain Damage on the diagonal of `jax.hessian`."""
    matrix = hessian(objective.error)
    return optimal_brain_damage(
        lambda net: Parameters(net).unravel(matrix(net).diagonal()), objective.decay, PRUNABLE
    )


def surgeon(objective: Objective) -> Pruner:
    """Optimal Brain Surgeon on the Gauss-Newton matrix."""
    return optimal_brain_surgeon(gauss_newton(objective), objective.decay, PRUNABLE)


def magnitude(objective: Objective) -> Pruner:
    """Magnitude pruning, which needs nothing of the objective."""
    return magnitude_pruning(PRUNABLE)


def mean_squared_error(
    network: Network, coordinates: jax.Array, targets: jax.Array, rows: jax.Array
) -> jax.Array:
    """Returns the mean over all outputs and the examples that `rows` (examples,) marks."""
    errors = jnp.mean((forward(network, coordinates) - targets) ** 2, axis=1)
    return jnp.sum(jnp.where(rows, errors, 0)) / jnp.maximum(jnp.sum(rows), 1).astype(errors.dtype)


def train_and_prune(
    key: jax.Array,
    coordinates: jax.Array,
    targets: jax.Array,
    mask: jax.typing.ArrayLike,
    validation: jax.typing.ArrayLike,
    *,
    units: int = 3,
    decays: Sequence[float] | jax.Array = (1.0,),
    method: Callable[[Objective], Pruner] = damage,
    record: Callable[[Network, Network], PyTree] = lambda network, mask: None,
) -> PruningPath:
    """Trains a net for each of `decays`, and prunes the one that validates best.

    Args:
        key: seeds the initial weights.
        coordinates: (examples, k) eigen-coordinates, divided by one overall RMS. Columns of zeros are
            padding and count as no parameters.
        targets: (examples, outputs), standardised.
        mask: (examples,), true for the rows that may be used at all.
        validation: (examples,), true for those among them that choose the net and do not train it.
        units: the number of hidden units to start from.
        decays: strengths of weight decay on all parameters, beside half the summed squared error.
        method: `damage`, `exact_damage`, `surgeon` or `magnitude`.
        record: see `pruning_path`. The curve's errors are mean squared errors.

    Returns:
        A `PruningPath`, whose parameters are a `Network`.

    References:
        Lautrup et al. (1994), section 5.
    """
    mask, validation = jnp.asarray(mask, bool), jnp.asarray(validation, bool)
    training, validation = mask & ~validation, mask & validation
    coordinates = jnp.where(mask[:, None], coordinates, 0)
    targets = jnp.where(mask[:, None], targets, 0).astype(coordinates.dtype)
    seen = jnp.where(training[:, None], coordinates, 0)
    start = init_network(key, seen, units, targets.shape[1])
    alive = full_mask(start)._replace(hidden_weights=jnp.tile(jnp.any(seen != 0, axis=0), (units, 1)))
    objective = Objective(forward, coordinates, targets, weights=training.astype(coordinates.dtype))

    def error_on(rows: jax.Array) -> Callable[[Network], jax.Array]:
        return lambda network: mean_squared_error(network, coordinates, targets, rows)

    def train(decay: jax.Array) -> tuple[Network, jax.Array]:
        network = levenberg_marquardt(dataclasses.replace(objective, decay=decay), start, alive, steps=60)
        return network, error_on(validation)(network)

    strengths = jnp.asarray(decays, coordinates.dtype)
    networks, errors = jax.lax.map(train, strengths)
    best = jnp.argmin(errors)
    chosen = dataclasses.replace(objective, decay=strengths[best])
    return pruning_path(
        jax.tree.map(lambda leaf: leaf[best], networks),
        method(chosen),
        lambda network, mask: levenberg_marquardt(chosen, network, mask, steps=5),
        error_on(training),
        error_on(validation),
        mask=alive,
        smallest=targets.shape[1] + 2,
        tidy=lambda network, mask: Pruned(*drop_dead_units(network, mask)),
        record=record,
    )


def fit_pruned(
    key: jax.Array, coordinates: jax.Array, targets: jax.Array, mask: jax.Array, validation: jax.Array
) -> tuple[Network, PruningCurve]:
    """Runs `train_and_prune` with settings that need no tuning. Pruned weights are exactly zero.

    The validation rows choose the decay too, and there are as many units as outputs, but at least three.

    Args:
        key: seeds the initial weights.
        coordinates: (examples, k), as for `train_and_prune`.
        targets: (examples, outputs), standardised.
        mask: (examples,), true for the rows that may be used at all.
        validation: (examples,), true for those among them that choose the net and do not train it.

    Returns:
        The selected `Network`, and the `PruningCurve`.
    """
    units = max(3, targets.shape[1])
    path = train_and_prune(
        key, coordinates, targets, mask, validation, units=units, decays=(1.0, 0.1, 0.01, 0.001)
    )
    return path.params, path.curve
