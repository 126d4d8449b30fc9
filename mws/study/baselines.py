"""Tuned ridge and PLS in one fold. Each picks raw or standardised inputs by its inner folds."""

import jax
import jax.numpy as jnp
import numpy as np

from mws.core import ridge
from mws.core.pls import pls_path
from mws.study.cleaning import Cleaning, regressors
from mws.study.problem import Problem, compiled
from mws.study.views import Fold

VIEWS = ("standardised", "raw")
MOST_COMPONENTS = 20

_pls_paths = compiled(
    lambda metric, targets, masks: jax.lax.map(
        lambda mask: pls_path(metric, targets, mask, MOST_COMPONENTS), masks
    )
)


@compiled
def _best_ridge(basis: ridge.Basis, labels: jax.Array, folds: jax.Array, pooled: jax.Array) -> tuple:
    columns = labels.reshape(len(labels), -1)
    errors = ridge.left_out_errors(basis, columns, folds).reshape(-1, *labels.shape[1:])
    errors = jnp.where(pooled, errors.sum(axis=2, keepdims=True), errors).reshape(len(errors), -1)
    return errors.min(axis=0), ridge.ridge_coefficients(basis, columns, basis.decays[errors.argmin(axis=0)])


def ridge_predictions(problem: Problem, labels: np.ndarray) -> np.ndarray:
    """Tunes ridge anew for each set of training labels (train, sets, outputs). Returns (test, sets, outputs)."""
    mean = labels.mean(axis=0)
    errors, predictions = [], []
    for view in VIEWS:
        arguments = problem.pad(labels - mean), problem.rows_by_fold, problem.is_classification
        error, coefficients = _best_ridge(problem.basis(view), *arguments)
        errors.append(error)
        predictions.append(
            problem.fold.metric(view).rows.cross[problem.fold.test] @ problem.unpad(coefficients)
        )
    return mean + np.choose(np.argmin(errors, axis=0), predictions).reshape(-1, *mean.shape)


def pls_predictions(problem: Problem) -> np.ndarray:
    """Returns (test, outputs)."""
    errors, predictions = [], []
    count, masks = len(problem.targets), problem.refit_masks
    shares = (masks / masks.sum(axis=1, keepdims=True))[:, None, None, :count]
    for view in VIEWS:
        metric = problem.fold.metric(view)
        paths = _pls_paths(problem.pad(metric.gram, 2), problem.pad(problem.targets), masks)[:, :, :count]
        outputs = np.moveaxis(
            np.tensordot(metric.gram, paths, (1, 2)), 0, 2
        )  # (refits, components, train, outputs)
        outputs += shares @ (problem.targets - outputs)
        errors.extend(
            np.sum((problem.held_out(outputs.swapaxes(1, 2)) - problem.targets[:, None]) ** 2, axis=(0, 2))
        )
        predictions.extend(metric.rows.cross[problem.fold.test] @ paths[-1])
    return problem.target_mean + problem.target_scale * predictions[np.nanargmin(errors)]


def confound_fold(cleaning: Cleaning, confounds: dict[str, np.ndarray], train: np.ndarray) -> Fold | None:
    """Returns a fold whose inputs are the confounds alone, if they vary in training."""
    inputs = regressors(cleaning, confounds)
    return Fold(inputs, train) if np.ptp(inputs[train], axis=0).any() else None
