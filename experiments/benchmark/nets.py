"""Batches of 3-unit nets against scikit-learn's L-BFGS, on the same coordinates and by its objective."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

from experiments.benchmark.case import Case
from experiments.benchmark.studies import scan_shape
from mws.core.gauss_newton import DualNet, Prior, gauss_newton
from mws.core.least_squares import levenberg_marquardt
from mws.core.network import Network, forward, init_network
from mws.core.objective import Objective
from mws.data.phantom import pet_phantom

Trainer = Callable[[jax.Array, Objective, int], Network]
EXAMPLES, UNITS, DECAY = 48, 3, 0.1
_STEPS = (2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 60, 100)


def _by_levenberg_marquardt(key: jax.Array, objective: Objective, steps: int) -> Network:
    return levenberg_marquardt(objective, init_network(key, objective.inputs, UNITS), steps=steps)


def _by_gauss_newton(key: jax.Array, objective: Objective, steps: int) -> Network:
    """The linear path is shut. This trainer also decays the hidden biases, which can only cost it here."""
    x, y = objective.inputs, objective.targets
    metric, noise = x @ x.T, jax.random.normal(key, (len(x) + 1, UNITS))
    gammas = 0.3 * noise[1:] / jnp.std(metric @ noise[1:], axis=0)
    start = DualNet(jnp.zeros(len(x)), gammas, jnp.zeros(UNITS), 0.5 * noise[0], jnp.zeros(()))
    net = gauss_newton(start, metric, y, jnp.ones(len(x)), Prior(*jnp.array([DECAY, 1e-12, 1])), steps)
    return Network(net.gammas.T @ x, net.hidden_bias, net.output_weights[None], net.output_bias[None])


def cases(folder: Path, quick: bool) -> Iterator[Case]:
    phantom = pet_phantom(shape=scan_shape(quick))
    x = PCA(EXAMPLES - 1, svd_solver="full").fit_transform(phantom.x[:EXAMPLES].astype(float))
    y = phantom.frequency[:EXAMPLES]
    decay = Network(DECAY, 0.0, DECAY, 0.0)  # type: ignore[arg-type]
    objective = Objective(forward, x / x.std(), (y - y.mean()) / y.std(), decay=decay)
    yield _case("Gauss-Newton", _by_gauss_newton, objective, quick)
    yield _case("Levenberg-Marquardt", _by_levenberg_marquardt, objective, quick)


def _case(name: str, trainer: Trainer, objective: Objective, quick: bool) -> Case:
    """Our trainer gets the fewest steps at which its median cost over the starts is the peer's or less."""
    nets, peer_nets = (16, 3) if quick else (256, 32)

    @jax.jit
    def train(seeds: jax.Array, objective: Objective, steps: int) -> jax.Array:
        return jax.lax.map(
            lambda seed: objective.cost(trainer(jax.random.key(seed), objective, steps)), seeds
        )

    def ours(steps: int) -> float:
        with jax.enable_x64(True):
            return float(np.median(np.asarray(train(np.arange(nets), objective, steps))))

    def fit_peer(seed: int) -> MLPRegressor:
        net = MLPRegressor(
            hidden_layer_sizes=(UNITS,), activation="tanh", solver="lbfgs", alpha=DECAY, random_state=seed
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return net.fit(objective.inputs, objective.targets)

    def cost_of(net: MLPRegressor) -> float:
        (hidden, output), (hidden_bias, bias) = net.coefs_, net.intercepts_
        with jax.enable_x64(True):
            return float(objective.cost(Network(hidden.T, hidden_bias, output.T, bias)))

    def peer() -> list[MLPRegressor]:
        with threadpool_limits(1):  # BLAS's threads only slow it; each side fits its nets one after another
            return [fit_peer(seed) for seed in range(peer_nets)]

    goal = float(np.median([cost_of(net) for net in peer()]))
    steps = next((count for count in _STEPS if ours(count) <= goal), _STEPS[-1])
    return Case(
        f"One {UNITS}-unit net on {EXAMPLES} examples, in a batch of {nets}, by {name}",
        lambda: ours(steps),
        peer,
        "scikit-learn's L-BFGS net, in a loop",
        target=25,
        ours_units=nets,
        peer_units=peer_nets,
        note=lambda: f"median cost {ours(steps):.5f} after {steps} steps, and {goal:.5f}",
        condition=("cost no higher", lambda: ours(steps) <= goal),
    )
