"""What is measured on one task: of the default model, of its peers, and of committees with a part changed."""

import time
from collections.abc import Sequence

import joblib
import numpy as np
from mws.study.blending import blend_weights
from mws.study.committee import train_candidates
from mws.study.design import class_scores, make_design
from mws.study.fitted import member_outputs
from mws.study.members.candidate import Candidate
from mws.study.problem import make_problem
from mws.study.views import make_fold

import mws
from experiments.accuracy_study.tasks import Task
from experiments.peers import log_losses, peer_outputs
from mws.compute.devices import divide
from mws.data.arrays import from_arrays
from mws.settings import MEMBERS, VIEWS, Settings
from mws.study.lineup import KINDS

Measures = dict[str, dict[str, float]]  # by model, then by measure
Columns = dict[str, np.ndarray]
OURS, WHOLE = "mws", "whole committee"


def _pooled(folds: Sequence[Columns]) -> Columns:
    """Joins the splits' rows, under the names that all of them have."""
    shared = [name for name in folds[0] if all(name in fold for fold in folds)]
    return {name: np.concatenate([fold[name] for fold in folds]) for name in shared}


def _score(task: Task, outputs: np.ndarray, are_chances: bool = False) -> dict[str, float]:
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
    return {name: _score(task, outputs, name == "logistic") for name, outputs in _pooled(folds).items()}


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

    found = _pooled(divide(run, task.tests))
    scores = _score(task, found.pop("outputs"), are_chances=True)
    scores["seconds"] = float(np.median(found.pop("seconds")))  # the first fits also compile
    if "mean" in found:
        scores["against_mean"] = scores["error"] / _score(task, found.pop("mean"))["error"]
    return {OURS: scores | {name: float(values.mean()) for name, values in found.items()}}


def _base_view(candidate: Candidate) -> str:
    """A member that learns a view of its own names it after the one that it began with."""
    return candidate.member.view.partition(",")[0]


def _kind(candidate: Candidate) -> str:
    """The members that learn a view yield linear and wide nets, and only its name tells them apart."""
    learned = candidate.member.view.partition(", ")[2]
    return {"selected": "selective", "": candidate.member.kind}.get(learned, learned)


def measure_ablation(task: Task) -> Measures:
    """Trains each split's members once and blends subsets, so no member is retrained on another view."""
    data, settings = from_arrays(task.study.x, task.study.y, groups=task.study.groups), Settings()
    design = make_design(data, settings)
    extras = [kind for kind in MEMBERS if not any(KINDS[kind].views)]

    def run(test: np.ndarray) -> Columns:
        fold, _ = make_fold(data, np.flatnonzero(~test), center_groups=False)
        problem = make_problem(fold, design, settings.seed)
        default = train_candidates(problem, settings)
        best = _base_view(min(default, key=lambda each: np.mean((each.held_out - problem.targets) ** 2)))
        added = [each for kind in extras for each in KINDS[kind].train(problem, best)]
        candidates = default + [each for each in added if np.isfinite(each.held_out).all()]
        residuals = np.array([each.held_out for each in candidates]) - problem.targets
        metrics = [each.own_metric or fold.metric(each.member.view) for each in candidates]
        outputs = np.array(
            [
                member_outputs(each.member, metric.view, metric.rows)[test]
                for each, metric in zip(candidates, metrics, strict=True)
            ]
        )

        def blend(used: np.ndarray) -> np.ndarray:
            weights = blend_weights(residuals[used], problem.is_classification, single=False)
            values = problem.target_mean + problem.target_scale * np.sum(weights[:, None] * outputs[used], 0)
            return class_scores(values) if problem.is_classification else values

        kinds, views = np.array([(_kind(each), _base_view(each)) for each in candidates]).T
        whole = np.arange(len(candidates)) < len(default)
        subsets = {WHOLE: whole}
        subsets |= {f"without member {k}": whole & (kinds != k) for k in MEMBERS if k not in extras}
        subsets |= {f"without view {view}": whole & (views != view) for view in VIEWS}
        subsets |= {f"with member {kind}": whole | (kinds == kind) for kind in extras}
        return {name: blend(used) for name, used in subsets.items() if used.any()}

    blends = _pooled(divide(run, task.tests))
    changed = [name for name in blends if not np.array_equal(blends[name], blends[WHOLE])]
    return {name: _score(task, blends[name]) for name in (WHOLE, *changed)}
