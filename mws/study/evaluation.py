"""Nested cross-validation: every choice is made again inside each outer fold."""

import dataclasses
from typing import NamedTuple

import numpy as np

from mws.compute.devices import divide
from mws.data.dataset import Dataset
from mws.settings import Settings
from mws.study import baselines, scores
from mws.study.committee import fit_committee
from mws.study.design import Design
from mws.study.fitted import interval_radius, probabilities
from mws.study.permutation import PermutationTest, p_values, permutation_scheme, permuted_orders
from mws.study.problem import Problem, make_problem
from mws.study.views import Fold, make_fold

INTERVAL_LEVEL = 0.9
_LABEL_COLUMNS = 4096  # permuted labels that are tuned at once


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Held-out results, in the order of the examples."""

    task: str  # "regression" or "classification"
    metric: str  # "r2" or "accuracy"
    score: float
    interval: tuple[float, float]  # 95%
    baselines: dict[str, float]  # "chance", "ridge", "pls", and "confounds" if there are any
    baseline_intervals: dict[str, tuple[float, float]]
    gain_over_chance: scores.Estimate  # paired differences of the score
    gain_over_ridge: scores.Estimate
    metrics: dict[str, float | list[float]]  # a list has one value for each target
    predictions: np.ndarray  # values (examples,) or (examples, targets), or the original labels
    probabilities: np.ndarray | None  # (examples, classes)
    low: np.ndarray | None  # 90% prediction intervals, shaped like the predictions
    high: np.ndarray | None
    folds: np.ndarray  # (examples,)
    permutation: PermutationTest | None

    @property
    def p_value(self) -> float | None:
        return self.permutation.p_value if self.permutation else None


class _HeldOut(NamedTuple):
    outputs: dict[str, np.ndarray]  # (test, columns) by name
    permuted_errors: np.ndarray  # (1 + permutations, outputs), summed over the test rows


def cross_validate(
    data: Dataset, design: Design, settings: Settings, folds: np.ndarray, whole: Fold, progress: bool = False
) -> Evaluation:
    """`whole` is the fold of all examples, which lends the Gram matrices that depend on no training set."""
    orders = permuted_orders(design, settings.permutations, settings.seed)

    def test(index: int) -> _HeldOut:
        return _test_fold(data, design, settings, np.flatnonzero(folds != index), whole, orders)

    results = divide(test, range(folds.max() + 1), "Outer folds" if progress else None)
    positions = np.argsort(np.argsort(folds, kind="stable"))
    outputs = {
        name: np.concatenate([r.outputs[name] for r in results])[positions] for name in results[0].outputs
    }
    permutation = None
    if settings.permutations:
        totals = np.array([design.targets[order].var(axis=0) for order in orders]) * len(folds)
        totals = totals if design.classes is None else totals.mean(axis=1, keepdims=True)
        fits = 1 - np.mean(sum(result.permuted_errors for result in results) / totals, axis=1)
        model = "the full model" if settings.permute_full_model else "tuned ridge"
        p_value = float(p_values(fits[0], fits[1:]))
        permutation = PermutationTest(p_value, float(fits[0]), fits[1:], model, permutation_scheme(design))
    return _summarise(data, design, folds, outputs, permutation)


def _test_fold(
    data: Dataset, design: Design, settings: Settings, train: np.ndarray, whole: Fold, orders: np.ndarray
) -> _HeldOut:
    fold, cleaning = make_fold(data, train, settings.center_groups, whole)
    committee, fitted = fit_committee(fold, design, settings)
    # Inner folds that ignore the labels treat the true order like any other.
    problem = make_problem(fold, design, settings.seed, stratify=False)
    ridge = _permuted_ridge(problem, design, orders[:1] if settings.permute_full_model else orders)
    outputs = {
        "model": fitted[fold.test],
        "ridge": ridge[:, 0] if design.classes is None else baselines.ridge_classifier_predictions(problem),
        "pls": baselines.pls_predictions(problem),
    }
    if data.confounds:
        outputs["confounds"] = np.tile(problem.target_mean, (len(fold.test), 1))
        if alone := baselines.confound_fold(cleaning, data.confounds, train):
            outputs["confounds"] = _permuted_ridge(
                dataclasses.replace(problem, fold=alone), design, orders[:1]
            )[:, 0]
    if design.classes is None:
        outputs["radius"] = np.tile(interval_radius(committee, INTERVAL_LEVEL), (len(fold.test), 1))
    else:
        outputs["model"] = probabilities(committee, outputs["model"])

    permuted = ridge
    if settings.permute_full_model:
        relabelled = (dataclasses.replace(design, targets=design.targets[order]) for order in orders[1:])
        refits = [fit_committee(fold, other, settings)[1][fold.test] for other in relabelled]
        permuted = np.stack([fitted[fold.test], *refits], axis=1)
    return _HeldOut(outputs, np.sum((permuted - design.targets[orders.T[fold.test]]) ** 2, axis=0))


def _permuted_ridge(problem: Problem, design: Design, orders: np.ndarray) -> np.ndarray:
    """Returns (test, orders, outputs), in equal batches so that all share one compiled program."""
    batches = -(-len(orders) * design.targets.shape[1] // _LABEL_COLUMNS)
    padded = np.resize(np.arange(len(orders)), (batches, -(-len(orders) // batches)))
    rows = orders.T[problem.fold.train]
    predictions = [baselines.ridge_predictions(problem, design.targets[rows[:, batch]]) for batch in padded]
    return np.concatenate(predictions, axis=1)[:, : len(orders)]


def _summarise(
    data: Dataset,
    design: Design,
    folds: np.ndarray,
    outputs: dict[str, np.ndarray],
    test: PermutationTest | None,
) -> Evaluation:
    radius, model = outputs.pop("radius", None), outputs["model"]
    # A fold's own mean or majority leans against the rows that it lacks, which would flatter any model.
    outputs = {"chance": np.tile(design.targets.mean(axis=0), (len(folds), 1)), **outputs}
    widening = scores.overlap_widening(folds.max() + 1)
    losses = {name: scores.losses(design, values) for name, values in outputs.items()}
    estimates = {name: scores.score(design, loss, widening) for name, loss in losses.items()}
    ours = estimates.pop("model")
    estimates["chance"] = scores.Estimate(
        *[estimates["chance"].value] * 3
    )  # a fact of the labels, not an estimate
    shape = np.shape(data.y)  # type: ignore[arg-type]
    return Evaluation(
        task=design.task,
        metric="r2" if design.classes is None else "accuracy",
        score=ours.value,
        interval=(ours.low, ours.high),
        baselines={name: estimate.value for name, estimate in estimates.items()},
        baseline_intervals={name: (estimate.low, estimate.high) for name, estimate in estimates.items()},
        gain_over_chance=scores.mean_of(losses["chance"] - losses["model"], design.units, widening),
        gain_over_ridge=scores.mean_of(losses["ridge"] - losses["model"], design.units, widening),
        metrics=scores.other_metrics(design, model, radius),
        predictions=model.reshape(shape) if design.classes is None else design.classes[model.argmax(axis=1)],
        probabilities=None if design.classes is None else model,
        low=None if radius is None else (model - radius).reshape(shape),
        high=None if radius is None else (model + radius).reshape(shape),
        folds=folds,
        permutation=test,
    )
