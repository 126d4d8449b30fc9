"""The protocol of Lautrup et al., sections 5 and 6, as functions that vmap over random splits."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mws.core import curvature, pruning, recipe
from mws.core.inflation import clipped_scale
from mws.core.metric import center_metric
from mws.core.network import Network
from mws.core.objective import Objective
from mws.core.path import PruningPath
from mws.core.pruning import Pruner
from mws.core.spectrum import decompose, project

MOST_COMPONENTS = 64


def exact_surgeon(objective: Objective) -> Pruner:
    """Optimal Brain Surgeon on `jax.hessian`."""
    return pruning.optimal_brain_surgeon(curvature.hessian(objective.error), objective.decay, recipe.PRUNABLE)


METHODS = {
    "obd": recipe.exact_damage,
    "obs": exact_surgeon,
    "obd_gauss_newton": recipe.damage,
    "obs_gauss_newton": recipe.surgeon,
    "magnitude": recipe.magnitude,
}


class Split(NamedTuple):
    """Boolean masks over the examples."""

    training: np.ndarray
    validation: np.ndarray
    test: np.ndarray


class Problem(NamedTuple):
    """All examples, in the terms of the training examples alone."""

    coordinates: jax.Array  # (examples, components), divided by `scale`
    targets: jax.Array  # (examples, 1), standardised
    scale: jax.Array  # the RMS of the training coordinates
    cure: jax.Array  # (components,), the factors against variance inflation


class Record(NamedTuple):
    """What is kept of each round of pruning."""

    test_error: jax.Array
    network: Network


def paper_split(examples: int, seed: int, keep: int | None = None) -> Split:
    """Draws an eighth of the examples to validate and an eighth to test; row `keep` stays in training."""
    order = np.random.default_rng(seed).permutation(examples)
    validation, test = (
        np.isin(np.arange(examples), rows)
        for rows in order[order != keep][: examples // 8 * 2].reshape(2, -1)
    )
    return Split(~validation & ~test, validation, test)


def prepare(gram: jax.typing.ArrayLike, y: jax.typing.ArrayLike, split: Split) -> Problem:
    """Projects every example onto the eigen-images of the training examples."""
    gram, y = jnp.asarray(gram), jnp.asarray(y)
    examples = len(y) - len(y) // 8 * 2
    rows = jnp.flatnonzero(split.training, size=examples)
    cross = center_metric(gram, jnp.asarray(split.training, gram.dtype))[:, rows]
    spectrum = decompose(cross[rows])
    components = min(examples - 1, MOST_COMPONENTS)
    values = spectrum.eigenvalues[:components]
    scale = jnp.sqrt(values.sum() / (examples * jnp.count_nonzero(values)))
    targets = (y - y[rows].mean()) / y[rows].std()
    coordinates = project(spectrum, cross)[:, :components] / scale
    return Problem(coordinates, targets[:, None], scale, clipped_scale(spectrum)[:components])


def prune(
    key: jax.Array, problem: Problem, split: Split, method: str = "obd", decay: float = 1.0, units: int = 3
) -> PruningPath:
    """Trains a net and prunes it. Each round's `Record` is kept, and decides nothing."""

    def record(network: Network, mask: Network) -> Record:
        rows = jnp.asarray(split.test)
        return Record(recipe.mean_squared_error(network, problem.coordinates, problem.targets, rows), network)

    used, validation = jnp.logical_not(split.test), jnp.asarray(split.validation)
    return recipe.train_and_prune(
        key,
        problem.coordinates,
        problem.targets,
        used,
        validation,
        units=units,
        decays=(decay,),
        method=METHODS[method],
        record=record,
    )


def first_within(path: PruningPath, size: int) -> np.ndarray:
    """Returns the first round whose net has at most `size` parameters. A dead unit takes several at once."""
    return np.argmax(np.asarray(path.curve.parameters) <= size, axis=-1)


def cured(problem: Problem, split: Split) -> Problem:
    """Shrinks the training examples' coordinates to the spread that new examples have."""
    factors = jnp.where(split.training[:, None], problem.cure[None], 1)
    return problem._replace(coordinates=problem.coordinates * factors)


def at_selected(values: np.ndarray | jax.Array, path: PruningPath) -> np.ndarray:
    """Picks from each seed's curve (seeds, rounds) the entry of the selected net."""
    return np.asarray(values)[np.arange(len(values)), path.curve.selected]


def mean_and_error(values: np.ndarray) -> dict[str, float]:
    """Summarises one value for each seed."""
    error = np.std(values, ddof=1) / np.sqrt(len(values))
    return {
        "mean": float(np.mean(values)),
        "standard_error": float(error),
        "median": float(np.median(values)),
    }
