"""The protocol of Lautrup et al., sections 5 and 6, as functions that vmap over random splits."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mws.core import recipe
from mws.core.inflation import clipped_scale
from mws.core.metric import center_metric
from mws.core.network import Network
from mws.core.objective import Objective
from mws.core.path import PruningPath
from mws.core.pruning import Pruner
from mws.core.spectrum import decompose, project

MOST_COMPONENTS = 64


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


def paper_split(examples: int, seed: int, keep: int | None = None) -> Split:
    """Draws an eighth of the examples to validate and an eighth to test; row `keep` stays in training."""
    order = np.random.default_rng(seed).permutation(examples)
    validation, test = (
        np.isin(np.arange(examples), rows)
        for rows in order[order != keep][: examples // 8 * 2].reshape(2, -1)
    )
    return Split(~validation & ~test, validation, test)


def paper_splits(examples: int, seeds: int, keep: int | None = None) -> Split:
    """Stacks one split for each seed."""
    return Split(*np.stack([paper_split(examples, seed, keep) for seed in range(seeds)], axis=1))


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
    key: jax.Array, problem: Problem, split: Split, method: Callable[[Objective], Pruner] = recipe.damage
) -> PruningPath:
    """Trains 3 hidden units with decay 1 and prunes them. Test errors are recorded and decide nothing."""

    def test_error(network: Network, mask: Network) -> jax.Array:
        return recipe.mean_squared_error(
            network, problem.coordinates, problem.targets, jnp.asarray(split.test)
        )

    used, validation = jnp.logical_not(split.test), jnp.asarray(split.validation)
    return recipe.train_and_prune(
        key, problem.coordinates, problem.targets, used, validation, method=method, record=test_error
    )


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
