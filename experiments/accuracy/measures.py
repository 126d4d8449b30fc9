"""What is measured on one task: of the default model, and of its peers."""

import time
from collections.abc import Sequence

import joblib
import numpy as np

import mws
from experiments.accuracy.peers import log_losses, peer_outputs
from experiments.accuracy.tasks import Task
from mws.compute.devices import devices_for, divide

Measures = dict[str, dict[str, float]]  # by model, then by measure
Columns = dict[str, np.ndarray]
OURS, WHOLE = "mws", "whole committee"


def pooled(folds: Sequence[Columns]) -> Columns:
    """Joins the splits' rows, under the names that all of them have."""
    shared = [name for name in folds[0] if all(name in fold for fold in folds)]
    return {name: np.concatenate([fold[name] for fold in folds]) for name in shared}


def score(task: Task, outputs: np.ndarray, are_chances: bool = False) -> dict[str, float]:
    """The error is the share of wrong labels, or the RMSE over the target's standard deviation."""
    y = task.study.y
    truth = np.concatenate([y[test] for test in task.tests])
    if task.kind != "classification":
        rmse = float(np.sqrt(np.mean((outputs[:, 0] - truth) ** 2)))
        return {"error": rmse / float(y.std()), "rmse": rmse}
    classes = np.unique(y)
    scores = {"error": float(np.mean(classes[outputs.argmax(axis=1)] != truth))}
    if are_chances:
        scores["log_loss"] = float(log_losses(outputs, truth[:, None] == classes).mean())
    return scores


def measure_peers(task: Task, jobs: int) -> Measures:
    folds = joblib.Parallel(jobs)(joblib.delayed(peer_outputs)(task.study, test) for test in task.tests)
    return {name: score(task, outputs, name == "logistic") for name, outputs in pooled(folds).items()}


def measure_default(task: Task) -> Measures:
    x, y, groups = task.study

    def run(test: np.ndarray) -> Columns:
        start = time.perf_counter()
        model = mws.fit(x[~test], y[~test], groups=None if groups is None else groups[~test])
        found = {
            "seconds": np.array([time.perf_counter() - start]),
            "rejected": ~model.screen(x[test]).accepted,
            "rejected_shuffled": ~model.screen(np.random.default_rng(0).permuted(x[test], axis=1)).accepted,
        }
        if model.classes is not None:
            return found | {
                "outputs": model.predict_proba(x[test]) @ (model.classes[:, None] == np.unique(y))
            }
        low, high = model.predict_interval(x[test], 0.9)
        return found | {
            "outputs": model.predict(x[test])[:, None],
            "coverage": (low <= y[test]) & (y[test] <= high),
            "mean": np.full((test.sum(), 1), y[~test].mean()),
        }

    found = pooled(divide(run, task.tests, devices_for(len(y))))
    scores = score(task, found.pop("outputs"), are_chances=True)
    scores["seconds"] = float(np.median(found.pop("seconds")))  # the first fits also compile
    if "mean" in found:
        scores["against_mean"] = scores["error"] / score(task, found.pop("mean"))["error"]
    return {OURS: scores | {name: float(values.mean()) for name, values in found.items()}}
