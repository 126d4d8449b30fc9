"""Tuned ridge and PLS in one fold. Each picks raw or standardised inputs by its inner folds."""

import jax
import jax.numpy as jnp
import numpy as np

from mws.compute.compilation import compiled
from mws.core import ridge
from mws.core.pls import pls_path
from mws.study.cleaning import Cleaning, regressors
from mws.study.design import class_scores
from mws.study.problem import Problem
from mws.study.views import Fold

VIEWS = ("standardised", "raw")
_MOST_COMPONENTS = 60
_FINE_GRID_EXAMPLES = 512  # beyond this, permutations dominate the run, and one decay a decade must do


@compiled
def _pls_paths(metric: jax.Array, targets: jax.Array, masks: jax.Array) -> jax.Array:
    components = min(20 + 5 * (targets.shape[1] - 1), _MOST_COMPONENTS)
    return jax.lax.map(lambda mask: pls_path(metric, targets, mask, components), masks)


@compiled
def _left_out_errors(basis: ridge.Basis, columns: jax.Array, folds: jax.Array) -> tuple:
    if len(columns) > _FINE_GRID_EXAMPLES:
        basis = basis._replace(decays=basis.decays[::2])
    return basis.decays, ridge.left_out_errors(basis, columns, folds)


_ridge_coefficients = compiled(ridge.ridge_coefficients)


def ridge_predictions(problem: Problem, labels: np.ndarray) -> np.ndarray:
    """Returns (test, sets, outputs), tuning ridge anew for each set of labels (train, sets, outputs)."""
    mean = labels.mean(axis=0)
    columns = problem.pad((labels - mean).reshape(len(labels), -1))
    errors, predictions = [], []
    for view in VIEWS:
        # The choice is made in NumPy: fused with the errors, it made XLA compile for ever at some shapes.
        decays, trials = _left_out_errors(problem.basis(view), columns, problem.rows_by_fold)
        if problem.is_classification:
            trials = trials.reshape(-1, *mean.shape).sum(axis=2).repeat(mean.shape[1], axis=1)
        coefficients = _ridge_coefficients(problem.basis(view), columns, decays[trials.argmin(axis=0)])
        errors.append(trials.min(axis=0))
        predictions.append(
            problem.fold.metric(view).rows.cross[problem.fold.test] @ problem.unpad(coefficients)
        )
    return mean + np.choose(np.argmin(errors, axis=0), predictions).reshape(-1, *mean.shape)


@compiled
def _left_out_path(basis: ridge.Basis, targets: jax.Array, folds: jax.Array) -> jax.Array:
    residuals = jax.lax.map(
        lambda decay: ridge.left_out_residuals(basis, targets, folds, decay), basis.decays
    )
    return jnp.tile(targets, (len(residuals), 1, 1)).at[:, folds].add(-residuals, mode="drop")


def ridge_classifier_predictions(problem: Problem) -> np.ndarray:
    """Returns (test, outputs) from the decay with the fewest wrong labels, which squared error overshoots."""
    held_out: list[np.ndarray] = []
    predictions: list[np.ndarray] = []
    for view in VIEWS:
        basis = problem.basis(view)
        path = _left_out_path(basis, problem.pad(problem.targets), problem.rows_by_fold)
        held_out.extend(path[:, : len(problem.targets)])
        predictions.extend(
            problem.fold.metric(view).rows.cross[problem.fold.test] @ problem.ridge_path(basis)
        )
    return _best(problem, np.array(held_out), predictions)


def pls_predictions(problem: Problem) -> np.ndarray:
    """Returns (test, outputs)."""
    held_out: list[np.ndarray] = []
    predictions: list[np.ndarray] = []
    count, masks = len(problem.targets), problem.refit_masks
    shares = (masks / masks.sum(axis=1, keepdims=True))[:, None, None, :count]
    for view in VIEWS:
        metric = problem.fold.metric(view)
        paths = _pls_paths(problem.pad(metric.gram, 2), problem.pad(problem.targets), masks)[:, :, :count]
        outputs = np.moveaxis(
            np.tensordot(metric.gram, paths, (1, 2)), 0, 2
        )  # (refits, components, train, k)
        outputs += shares @ (problem.targets - outputs)
        held_out.extend(problem.held_out(outputs.swapaxes(1, 2)).swapaxes(0, 1))
        predictions.extend(metric.rows.cross[problem.fold.test] @ paths[-1])
    return _best(problem, np.array(held_out), predictions)


def _best(problem: Problem, held_out: np.ndarray, predictions: list[np.ndarray]) -> np.ndarray:
    """Chooses by `held_out` (settings, train, outputs): the fewest wrong labels, then the least squares."""

    def unscaled(outputs: np.ndarray) -> np.ndarray:
        return problem.target_mean + problem.target_scale * outputs

    errors = np.nan_to_num(np.sum((held_out - problem.targets) ** 2, axis=(1, 2)), nan=np.inf)
    labels = (class_scores(unscaled(outputs)).argmax(axis=-1) for outputs in (held_out, problem.targets))
    mistakes = np.not_equal(*labels).sum(axis=1) * problem.is_classification
    return unscaled(predictions[np.lexsort((errors, mistakes))[0]])


def confound_fold(cleaning: Cleaning, confounds: dict[str, np.ndarray], train: np.ndarray) -> Fold | None:
    """Returns a fold whose inputs are the confounds alone, if they vary in training."""
    inputs = regressors(cleaning, confounds)
    return Fold(inputs, train) if np.ptp(inputs[train], axis=0).any() else None
