"""The two papers' own recipes on eigen-coordinates: a pruned net, and a wide net with a bottleneck."""

from typing import TYPE_CHECKING

from mws.committee.member import Candidate, Member
from mws.committee.net import Net, Pruning
from mws.committee.splits import REFITS
from mws.core.arrays import Array, matmul, namespace
from mws.core.network import Network

if TYPE_CHECKING:
    from mws.committee.problem import Problem

_COMPONENTS = 64
_SPARE_DIRECTIONS = 4  # what a bottleneck keeps beyond one for each output


def _train_pruned(problem: "Problem", _: None) -> Candidate:
    import jax.numpy as jnp

    from mws.core.recipe import fit_pruned

    projection, coordinates = _scaled_components(problem)
    parts, spread = (
        problem.folds % REFITS,
        jnp.sqrt(matmul(problem.mask, coordinates**2) / problem.mask.sum()),
    )

    def fit(mask: Array) -> Net:
        # A fifth of the rows validates. Where the rows are all of one part, none is left to.
        present = jnp.where(mask > 0, parts, -1)
        validation = (present == present.max()) & jnp.any((present >= 0) & (present < present.max()))
        network, curve = fit_pruned(problem.key, coordinates, problem.targets, mask, validation)
        record = Pruning(*curve, network.hidden_weights, spread)
        return _on_gram(network, projection)._replace(pruning=record)

    return problem.refit(fit)


def _train_bottleneck(problem: "Problem", _: None) -> Candidate:
    from mws.bottleneck.basis import virtual_basis
    from mws.bottleneck.recipe import fit_bottleneck

    projection, coordinates = _scaled_components(problem)

    def fit(mask: Array) -> Net:
        network = fit_bottleneck(problem.key, coordinates, problem.targets, mask)
        rank = min(problem.targets.shape[1] + _SPARE_DIRECTIONS, len(network.hidden_bias))
        mixing, basis, _ = virtual_basis(network.hidden_weights, coordinates * mask[:, None], rank=rank)
        return _on_gram(network._replace(hidden_weights=matmul(mixing, basis)), projection)

    return problem.refit(fit)


def _scaled_components(problem: "Problem") -> tuple[Array, Array]:
    """Returns the projection and the coordinates, divided by one overall root mean square."""
    values, projection, coordinates = problem.components(_COMPONENTS)
    xp = namespace(values)
    rms = xp.sqrt(values.sum() / (problem.mask.sum() * xp.maximum(xp.sum(values > 0), 1)))
    rms = xp.where(rms > 0, rms, 1)
    return projection / rms, coordinates / rms


def _on_gram(network: Network, projection: Array) -> Net:
    gammas = matmul(network.hidden_weights, projection.T)
    return Net(0 * network.output_bias, hidden=network._replace(hidden_weights=gammas))


PRUNED = Member(
    "pruned",
    "A small tanh net on the leading principal components, pruned by Optimal Brain Damage.",
    _train_pruned,
)
BOTTLENECK = Member(
    "bottleneck",
    "A wide tanh net on the leading principal components, with a distributed bottleneck (Kruschke, 1989).",
    _train_bottleneck,
)
