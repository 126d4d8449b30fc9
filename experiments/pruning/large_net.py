"""Prunes a Flax nnx net of 100,000 parameters on scikit-learn's digits, by weights and by whole units.

python -m experiments.pruning.large_net --out DIR
"""

import functools
import itertools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from absl import app, flags
from flax import nnx
from sklearn.datasets import load_digits

from experiments.markdown import markdown_table
from experiments.pruning import cost
from mws import core
from mws.core.trees import PyTree, leaves_by_path, replace_leaves

WIDTH = 288
_DECAY = 0.05
_SPARSITIES = (0.7, 0.85, 0.9)  # the surgeon measures the curvature again for each
_LAYERS = ("layers/0", "layers/2", "layers/4")


def trained(seed: int, width: int) -> tuple[PyTree, core.Objective, core.Objective]:
    """Returns a 64-width-width-10 ReLU net trained on 60% of the digits, with that task and the test's."""
    images, labels = load_digits(return_X_y=True)
    known, new = np.split(np.random.default_rng(seed).permutation(len(labels)), [int(0.6 * len(labels))])
    rngs = nnx.Rngs(seed)
    first, second, last = (
        nnx.Linear(*sizes, rngs=rngs) for sizes in itertools.pairwise((64, width, width, 10))
    )
    graph, state = nnx.split(nnx.Sequential(first, nnx.relu, second, nnx.relu, last))

    def predict(state: PyTree, x: jax.Array) -> jax.Array:
        return nnx.merge(graph, state)(x)

    loss = optax.softmax_cross_entropy_with_integer_labels
    training, test = (
        core.Objective(predict, jnp.float32(images[rows] / 16), labels[rows], loss, decay=_DECAY)
        for rows in (known, new)
    )
    return (
        core.train(training.cost, state, optax.adam(optax.cosine_decay_schedule(3e-3, 300)), 300).params,
        training,
        test,
    )


def scores(test: core.Objective, state: PyTree) -> dict[str, float]:
    """Returns the test's mean cross-entropy, and the percentage of its digits that are misread."""
    misread = jnp.mean(test.predict(state, test.inputs).argmax(axis=1) != test.targets)
    return {"cross-entropy": float(test.error(state)) / len(test.targets), "misread %": 100 * float(misread)}


def by_weights(width: int) -> list[dict[str, Any]]:
    """Removes 90% of the parameters, with no retraining. The time includes compilation."""
    state, training, test = trained(0, width)
    size = int(core.count_alive(core.full_mask(state)))
    weights_only = jax.tree.map(lambda leaf: leaf.ndim > 1, state)
    pruners = {
        "OBS, blocks of 128": core.optimal_brain_surgeon(
            core.curvature.gauss_newton(training, 128), _DECAY, weights_only
        ),
        "magnitude": core.magnitude_pruning(weights_only),
    }
    rows = [{"method": "unpruned", "parameters": size, **scores(test, state)}]
    for name, prune in pruners.items():
        start, net, prune = time.perf_counter(), core.Pruned(state, core.full_mask(state)), jax.jit(prune)
        for sparsity in _SPARSITIES:
            net = prune(*net, core.count_alive(net.mask) - int((1 - sparsity) * size))
        alive = int(core.count_alive(net.mask))
        elapsed = time.perf_counter() - start
        rows.append({"method": name, "parameters": alive, **scores(test, net.params), "seconds": elapsed})
    return rows


def halved_by_saliency(state: PyTree, training: core.Objective) -> PyTree:
    """Removes half of each hidden layer with `remove_units`."""
    for layer, following in itertools.pairwise(_LAYERS):
        inputs = core.capture_inputs(training.predict, state, training.inputs)
        state, _ = core.remove_units(state, inputs, f"{layer}/kernel", f"{following}/kernel", keep=0.5)
    return state


def halved_by_magnitude(state: PyTree, training: core.Objective) -> PyTree:
    """Keeps the half of each hidden layer with the largest |incoming weights| × |outgoing weights|."""
    for layer, following in itertools.pairwise(_LAYERS):
        names = f"{layer}/kernel", f"{layer}/bias", f"{following}/kernel"
        incoming, bias, outgoing = map(leaves_by_path(state).__getitem__, names)
        sizes = jnp.linalg.norm(incoming, axis=0) * jnp.linalg.norm(outgoing, axis=1)
        kept = jnp.argsort(sizes)[len(sizes) // 2 :]
        state = replace_leaves(
            state, dict(zip(names, (incoming[:, kept], bias[kept], outgoing[kept]), strict=True))
        )
    return state


def by_units(width: int, seeds: int) -> list[dict[str, Any]]:
    """Halves both hidden layers, with no retraining. Returns means over the seeds."""
    methods: dict[str, Callable[[PyTree, core.Objective], PyTree]] = {
        "whole": lambda state, _: state,
        "remove_units": halved_by_saliency,
        "magnitude": halved_by_magnitude,
    }
    measured: dict[str, list[dict[str, float]]] = {name: [] for name in methods}
    for seed in range(seeds):
        state, training, test = trained(seed, width)
        for name, method in methods.items():
            net = method(state, training)
            elapsed = cost.seconds(functools.partial(jax.jit(test.predict), net, test.inputs), 200)
            measured[name].append(scores(test, net) | {"ms for the test set": 1000 * elapsed})
    return [
        {"method": name, **{key: float(np.mean([run[key] for run in runs])) for key in runs[0]}}
        for name, runs in measured.items()
    ]


def main(_: list[str]) -> None:
    rows, peak = cost.in_new_process(by_weights, WIDTH)
    rows[1]["peak GB"] = peak
    out = Path(flags.FLAGS.out)
    out.mkdir(parents=True, exist_ok=True)
    for name, table in {"weights": rows, "units": by_units(WIDTH, flags.FLAGS.seeds)}.items():
        (out / f"{name}.md").write_text(markdown_table(table), "utf-8")
        print(markdown_table(table))


if __name__ == "__main__":
    flags.DEFINE_string("out", None, "The folder for the tables.", required=True)
    flags.DEFINE_integer("seeds", 5, "Splits and initial nets for the removal of units.", lower_bound=1)
    app.run(main)
