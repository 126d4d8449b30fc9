"""Training and pruning in signal space, against the same work on the voxels."""

import warnings
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
import optax
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from experiments.benchmark.case import Case
from experiments.benchmark.studies import scan_shape
from experiments.pet.protocol import paper_split, prepare
from mws.compute.products import gram
from mws.core.network import init_network
from mws.core.recipe import train_and_prune
from mws.core.training import train_weights
from mws.data.phantom import pet_phantom

SIGNAL_STEPS, VOXEL_STEPS = 20_000, 20


def cases(folder: Path, quick: bool) -> list[Case]:
    """Returns the cases on the phantom at the paper's size: 48 scans of 141,375 voxels, 3 units, float32."""
    phantom, seeds = pet_phantom(shape=scan_shape(quick)), 2 if quick else 32
    split = paper_split(len(phantom.x), seed=0, keep=phantom.outlier)
    with jax.enable_x64(True):
        problem = jax.tree.map(np.asarray, prepare(gram(phantom.x), phantom.frequency, split))
    coordinates, targets = (
        jax.numpy.asarray(part, np.float32) for part in (problem.coordinates, problem.targets)
    )
    rows = split.training
    voxels = ((phantom.x[rows] - phantom.x[rows].mean(axis=0)) / problem.scale).astype(np.float32)
    losses: dict[str, float] = {}

    def descent(name: str, inputs: jax.Array, steps: int) -> Callable[[], None]:
        run = jax.jit(lambda net, x, y: train_weights(net, x, y, optax.sgd(1e-3), steps, decay=1.0).costs)
        arguments = init_network(jax.random.key(0), inputs), inputs, targets[rows]

        def descend() -> None:
            losses[name] = float(np.asarray(run(*arguments))[VOXEL_STEPS - 1])

        return descend

    paths = jax.jit(
        jax.vmap(lambda key: train_and_prune(key, coordinates, targets, ~split.test, split.validation))
    )
    keys = jax.random.split(jax.random.key(0), seeds)

    def prune() -> None:
        losses["pruned"] = float(np.median(np.asarray(paths(keys).curve.training_error)[:, 0]))

    def fit_peer() -> None:
        peer = MLPRegressor(
            hidden_layer_sizes=(3,), activation="tanh", solver="lbfgs", alpha=1.0, random_state=0
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            peer.fit(voxels, problem.targets[rows, 0].astype(np.float32))
        losses["peer"] = float(np.mean((peer.predict(voxels) - problem.targets[rows, 0]) ** 2))

    return [
        Case(
            f"One descent step, 48 × {voxels.shape[1]:,}",
            descent("signal", coordinates[rows], SIGNAL_STEPS),
            descent("voxels", jax.numpy.asarray(voxels), VOXEL_STEPS),
            "the same compiled step in input space",
            target=500,
            ours_units=SIGNAL_STEPS,
            peer_units=VOXEL_STEPS,
            note=lambda: f"cost at step {VOXEL_STEPS}: {losses['signal']:.4f} and {losses['voxels']:.4f}",
        ),
        Case(
            f"One whole pruning path, in a batch of {seeds}",
            prune,
            fit_peer,
            "one unpruned scikit-learn L-BFGS net on the voxels",
            target=20,
            ours_units=seeds,
            repeats=1,
            note=lambda: f"unpruned training MSE: {losses['pruned']:.4f} and {losses['peer']:.4f}",
        ),
    ]
