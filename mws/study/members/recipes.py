"""The two papers' own recipes on eigen-coordinates: a pruned net, and a wide net with a bottleneck."""

import jax
import numpy as np

from mws.compute.compilation import compiled
from mws.core.arrays import matmul
from mws.core.network import Network, forward
from mws.core.recipe import fit_pruned
from mws.study.fitted import Hidden, Member, Pruning
from mws.study.folds import deal
from mws.study.members.candidate import Candidate, Components, leading_components
from mws.study.problem import Problem

COMPONENTS = 64
_SPARE_DIRECTIONS = 4  # what a bottleneck keeps beyond one for each output


@compiled
def _prune(
    seed: jax.Array, coordinates: jax.Array, targets: jax.Array, masks: jax.Array, chosen: jax.Array
) -> tuple:
    def fit(rows: tuple[jax.Array, jax.Array]) -> tuple:
        network, curve = fit_pruned(jax.random.key(seed), coordinates, targets, *rows)
        return network, forward(network, coordinates), curve

    return jax.lax.map(fit, (masks, chosen))


@compiled
def _compress(seed: jax.Array, coordinates: jax.Array, targets: jax.Array, masks: jax.Array) -> tuple:
    # These import optax, which the other methods do without.
    from mws.bottleneck.basis import virtual_basis
    from mws.bottleneck.recipe import fit_bottleneck

    def fit(mask: jax.Array) -> tuple:
        network = fit_bottleneck(jax.random.key(seed), coordinates, targets, mask)
        rank = min(targets.shape[1] + _SPARE_DIRECTIONS, len(network.hidden_bias))
        mixing, basis, _ = virtual_basis(network.hidden_weights, coordinates * mask[:, None], rank=rank)
        network = network._replace(hidden_weights=matmul(mixing, basis))
        return network, forward(network, coordinates)

    return jax.lax.map(fit, masks)


def pruned(problem: Problem, view: str) -> list[Candidate]:
    components, arguments = _arguments(problem, view)
    validation = np.zeros_like(problem.refit_masks)
    for chosen, mask in zip(validation, problem.refit_masks, strict=True):
        rows = np.flatnonzero(mask)
        folds = deal(problem.units[rows], 5, problem.seed, problem.targets[rows, 0])
        chosen[rows] = folds == 1  # no rows, where one unit is all there is
    networks, outputs, curves = _prune(*arguments, validation)
    *curve, selected = (np.asarray(leaf[-1]) for leaf in curves)
    record = Pruning(*curve, int(selected), networks.hidden_weights[-1], components.coordinates.std(axis=0))  # type: ignore[call-arg, arg-type]
    member = _member("pruned", view, components, networks)._replace(pruning=record)
    return [Candidate(member, problem.held_out(outputs))]


def bottleneck(problem: Problem, view: str) -> list[Candidate]:
    components, arguments = _arguments(problem, view)
    networks, outputs = _compress(*arguments)
    return [Candidate(_member("bottleneck", view, components, networks), problem.held_out(outputs))]


def _arguments(problem: Problem, view: str) -> tuple[Components, tuple]:
    values, projection, coordinates = leading_components(problem, view, COMPONENTS)
    rms = np.sqrt(np.sum(coordinates**2) / (len(coordinates) * max(1, int(np.count_nonzero(values))))) or 1
    padded = problem.pad(coordinates / rms), problem.pad(problem.targets), problem.refit_masks
    return Components(values, projection / rms, coordinates / rms), (np.uint32(problem.seed % 2**32), *padded)


def _member(kind: str, view: str, components: Components, networks: Network) -> Member:
    weights, hidden_bias, output_weights, bias = (np.asarray(leaf[-1], float) for leaf in networks)
    return Member(
        kind, view, bias, hidden=Hidden(components.projection @ weights.T, hidden_bias, output_weights.T)
    )
