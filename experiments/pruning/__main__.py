"""Compares Optimal Brain Damage, Optimal Brain Surgeon and magnitude pruning at equal sparsity.

The nets are ours on the PET phantom, and scikit-learn's MLPClassifier on its digits.

python -m experiments.pruning --out DIR
"""

import dataclasses
import functools
import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from absl import app, flags
from jax.flatten_util import ravel_pytree
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from experiments.pet.protocol import first_within, mean_and_error, prepare, prune
from experiments.pet.studies import phantom_study
from mws.compute.workers import blas_threads_for
from mws.core import pruning
from mws.core.curvature import gauss_newton, gauss_newton_diagonal, hessian, hessian_diagonal
from mws.core.least_squares import levenberg_marquardt
from mws.core.masks import full_mask
from mws.core.network import forward, init_network
from mws.core.objective import Objective
from mws.core.path import pruning_path
from mws.core.training import train
from mws.core.trees import PyTree
from mws.data.phantom import PAPER_SHAPE

PHANTOM_METHODS = {
    "Magnitude": "magnitude",
    "OBD": "obd_gauss_newton",
    "OBD, exact": "obd",
    "OBS": "obs_gauss_newton",
}
PHANTOM_SIZES = (148, 100, 60, 35, 20, 10, 5)
WEIGHTS_ONLY = {"weights": True, "biases": False}
DECAY = {"weights": 0.3, "biases": 0.0}
DIGIT_METHODS: dict[str, Callable[[Objective], pruning.Pruner]] = {
    "Magnitude": lambda _: pruning.magnitude_pruning(WEIGHTS_ONLY),
    "OBD": lambda task: pruning.optimal_brain_damage(gauss_newton_diagonal(task), DECAY, WEIGHTS_ONLY),
    "OBD, exact": lambda task: pruning.optimal_brain_damage(
        hessian_diagonal(task.error), DECAY, WEIGHTS_ONLY
    ),
    "OBS": lambda task: pruning.optimal_brain_surgeon(gauss_newton(task), DECAY, WEIGHTS_ONLY),
    "OBS, blocks of 128": lambda task: pruning.optimal_brain_surgeon(
        gauss_newton(task, 128), DECAY, WEIGHTS_ONLY
    ),
}


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Errors of shape (seeds, sizes) for each method."""

    label: str
    sizes: list[int]
    errors: dict[str, np.ndarray]

    def summary(self) -> dict[str, Any]:
        table = {
            name: {size: mean_and_error(column) for size, column in zip(self.sizes, errors.T, strict=True)}
            for name, errors in self.errors.items()
        }
        return {"measure": self.label, **table}

    def figure(self) -> Figure:
        figure = Figure((6.5, 4.2), layout="constrained")
        axes = figure.subplots()
        for name, errors in self.errors.items():
            bars = errors.std(axis=0, ddof=1) / np.sqrt(len(errors))
            axes.errorbar(self.sizes, errors.mean(axis=0), bars, marker=".", capsize=2, label=name)
        axes.set(xscale="log", xlabel="Parameters left", ylabel=self.label, ylim=(0, None))
        axes.set_xticks(self.sizes, map(str, self.sizes))
        axes.minorticks_off()
        axes.legend()
        return figure


def on_phantom(
    shape: tuple[int, int, int], seeds: int
) -> tuple[dict[str, Comparison], dict[str, np.ndarray]]:
    """Returns the errors along each method's path, and the saliencies of the first seed's net."""
    study = phantom_study(seeds, shape)
    splits = study.splits
    problems = jax.jit(jax.vmap(prepare, (0, None, 0)))(study.centred, study.y, splits)
    keys = jax.random.split(jax.random.key(0), seeds)
    training, test = {}, {}
    for name, method in PHANTOM_METHODS.items():
        paths = jax.device_get(
            jax.jit(jax.vmap(functools.partial(prune, method=method)))(keys, problems, splits)
        )
        rounds = np.column_stack([first_within(paths, size) for size in PHANTOM_SIZES])
        training[name] = np.take_along_axis(paths.curve.training_error, rounds, axis=1)
        test[name] = np.take_along_axis(paths.records.test_error, rounds, axis=1)
    rows = splits.training[0]
    objective = Objective(forward, problems.coordinates[0][rows], problems.targets[0][rows], decay=1.0)
    comparisons = {
        "phantom_training": Comparison("Training MSE / variance", list(PHANTOM_SIZES), training),
        "phantom_test": Comparison("Test MSE / variance", list(PHANTOM_SIZES), test),
    }
    return comparisons, jax.device_get(jax.jit(predicted_and_actual)(keys[0], objective))


def predicted_and_actual(key: jax.Array, objective: Objective) -> dict[str, jax.Array]:
    """Removes each parameter of a trained net alone. Returns (predicted, actual) changes, shape (2, n)."""
    net = levenberg_marquardt(objective, init_network(key, objective.inputs), steps=300)
    flat, unravel = ravel_pytree(net)
    mask, unravel_mask = full_mask(net), ravel_pytree(full_mask(net))[1]
    each = jnp.eye(flat.size, dtype=bool)
    rise = jax.vmap(lambda gone: objective.error(unravel(jnp.where(gone, 0, flat))))(each) - objective.error(
        net
    )
    approximate, exact = gauss_newton_diagonal(objective)(net), hessian_diagonal(objective.error)(net)
    pairs = {
        "OBD, decay term left out": (pruning.damage_saliency(net, approximate), rise),
        "OBD": (pruning.damage_saliency(net, approximate, objective.decay), rise),
        "OBD, exact": (pruning.damage_saliency(net, exact, objective.decay), rise),
    }
    for name, curvature in (("OBS", gauss_newton(objective)), ("OBS, exact", hessian(objective.error))):

        def cost_without(gone: jax.Array, curvature: Callable[[PyTree], jax.Array] = curvature) -> jax.Array:
            surgeon = pruning.optimal_brain_surgeon(curvature, objective.decay, unravel_mask(gone))
            return objective.cost(surgeon(net, mask, 1).params)

        predicted = pruning.surgeon_saliency(net, mask, curvature(net), objective.decay)
        pairs[name] = (predicted, jax.lax.map(cost_without, each) - objective.cost(net))
    return {
        name: jnp.stack([ravel_pytree(predicted)[0], actual]) for name, (predicted, actual) in pairs.items()
    }


def classify(params: PyTree, images: jax.Array) -> jax.Array:
    """Returns the logits of a tanh MLPClassifier, from its `coefs_` and `intercepts_`."""
    *hidden, (weights, biases) = zip(params["weights"], params["biases"], strict=True)
    for layer, bias in hidden:
        images = jnp.tanh(images @ layer + bias)
    return images @ weights + biases


def on_digits(seeds: int, hidden: tuple[int, ...], fraction: float) -> dict[str, Comparison]:
    """Prunes nets that scikit-learn trained on 60% of the digits, and scores them on the rest."""
    images, labels = load_digits(return_X_y=True)
    tasks = []
    for seed in range(seeds):
        known, new = np.split(np.random.default_rng(seed).permutation(len(labels)), [int(0.6 * len(labels))])
        peer = MLPClassifier(
            hidden,
            activation="tanh",
            solver="lbfgs",
            alpha=DECAY["weights"],
            max_iter=1000,
            random_state=seed,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            peer.fit(images[known] / 16, labels[known])
        loss = optax.softmax_cross_entropy_with_integer_labels
        training, test = (
            Objective(classify, images[rows] / 16, labels[rows], loss, decay=DECAY) for rows in (known, new)
        )
        tasks.append(({"weights": peer.coefs_, "biases": peer.intercepts_}, training, test))

    @functools.partial(jax.jit, static_argnums=0)
    def path(
        method: str, params: PyTree, training: Objective, test: Objective, rate: float
    ) -> tuple[jax.Array, ...]:
        def misread(params: PyTree, mask: PyTree) -> jax.Array:
            return 100 * jnp.mean(classify(params, test.inputs).argmax(axis=1) != test.targets)

        def retrain(params: PyTree, mask: PyTree) -> PyTree:
            return train(training.cost, params, optax.adam(rate), 200, mask).params

        smallest = ravel_pytree(params)[0].size // 8
        found = pruning_path(
            params, DIGIT_METHODS[method](training), retrain, training.error, training.cost,
            fraction=fraction, smallest=smallest, record=misread,
        )  # fmt: skip
        return found.curve.parameters, found.records

    comparisons = {}
    for name, rate in (("digits_not_retrained", 0.0), ("digits_retrained", 0.01)):
        runs = {method: np.array([path(method, *task, rate) for task in tasks]) for method in DIGIT_METHODS}
        sizes = runs["Magnitude"][0, 0].astype(int).tolist()
        comparisons[name] = Comparison(
            "Test digits misread (%)", sizes, {method: run[:, 1] for method, run in runs.items()}
        )
    return comparisons


def saliency_figure(saliencies: dict[str, np.ndarray]) -> Figure:
    """Plots predicted against actual changes."""
    figure = Figure((3 * len(saliencies), 3.3), layout="constrained")
    panels = figure.subplots(1, len(saliencies), sharex=True, sharey=True)
    for axes, (name, (predicted, actual)) in zip(panels, saliencies.items(), strict=True):
        axes.loglog(actual, predicted, ".")
        axes.plot([1e-7, 30], [1e-7, 30], color="0.6", linewidth=0.8)
        rise = "cost" if name.startswith("OBS") else "error"
        axes.set(title=name, xlabel=f"Actual rise in the {rise}", xlim=(1e-7, 30), ylim=(1e-7, 30))
    panels[0].set_ylabel("Predicted rise")
    return figure


def relative_error(predicted: np.ndarray, actual: np.ndarray) -> float:
    """Returns the median over the less salient half, leaving out changes that are lost in rounding."""
    measurable = np.abs(actual) > 1e-10
    small = measurable & (actual <= np.median(actual[measurable]))
    return float(np.median(np.abs(predicted[small] / actual[small] - 1)))


def run(
    out: Path,
    seeds: int = 32,
    digit_seeds: int = 5,
    shape: tuple[int, int, int] = PAPER_SHAPE,
    hidden: tuple[int, ...] = (20, 12),
    fraction: float = 0.25,
) -> dict[str, Any]:
    """Writes one figure for each comparison, and summary.json."""
    with blas_threads_for(64):
        with jax.enable_x64(True):
            comparisons, saliencies = on_phantom(shape, seeds)
        comparisons |= on_digits(digit_seeds, hidden, fraction)
    out.mkdir(parents=True, exist_ok=True)
    saliency_figure(saliencies).savefig(out / "saliency.png", dpi=130)
    summary: dict[str, Any] = {
        "saliency_error": {name: relative_error(*pair) for name, pair in saliencies.items()}
    }
    for name, comparison in comparisons.items():
        comparison.figure().savefig(out / f"{name}.png", dpi=130)
        summary[name] = comparison.summary()
    (out / "summary.json").write_text(json.dumps(summary, indent=2), "utf-8")
    return summary


def main(_: list[str]) -> None:
    run(Path(flags.FLAGS.out), flags.FLAGS.seeds, flags.FLAGS.digit_seeds)
    print(f"Wrote the figures and summary.json to {flags.FLAGS.out}")


if __name__ == "__main__":
    flags.DEFINE_string("out", None, "The folder for the figures and summary.json.", required=True)
    flags.DEFINE_integer("seeds", 32, "Splits and initial nets on the phantom.", lower_bound=2)
    flags.DEFINE_integer("digit_seeds", 5, "Splits and initial nets on the digits.", lower_bound=2)
    app.run(main)
