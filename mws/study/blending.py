"""Weights for the members, and calibration of their blend, from predictions on held-out inner folds."""

import numpy as np
from scipy.optimize import minimize, nnls

from mws.study.design import class_scores
from mws.study.fitted import softmax

_EVENNESS = 0.15  # the ridge on the weights, in units of the best member's squared error
_TYPICAL = 1.2  # an example missed by more than this many median errors counts linearly, not squared
_OFFSET_SPREAD = 0.1


def blend_weights(residuals: np.ndarray, is_classification: bool, single: bool) -> np.ndarray:
    """Returns weights (members, outputs) from residuals (members, examples, outputs).

    They are not negative, and sum to one. Classes share theirs. If `single`, the best member has them all.
    """
    members, _, outputs = residuals.shape
    if single:
        return np.tile(np.eye(members)[:, [np.argmin(np.sum(residuals**2, axis=(1, 2)))]], outputs)
    if is_classification:
        return np.tile(_simplex_weights(residuals.reshape(members, -1))[:, None], outputs)
    sizes = np.sqrt(np.mean(residuals**2, axis=0))
    tempered = residuals / np.sqrt(np.maximum(1, sizes / (_TYPICAL * np.median(sizes, axis=0) + 1e-12)))
    return np.column_stack([_simplex_weights(tempered[:, :, output]) for output in range(outputs)])


def _simplex_weights(residuals: np.ndarray) -> np.ndarray:
    products = residuals @ residuals.T
    factor = np.linalg.cholesky(
        products / max(products.diagonal().min(), 1e-12 * products.max(), 1e-30)
        + _EVENNESS * np.eye(len(products))
    )
    # The least of w'Aw - 2 sum(w) over w >= 0 is, up to scale, the least of w'Aw on the simplex.
    weights = nnls(factor.T, np.linalg.solve(factor, np.ones(len(factor))), maxiter=100 * len(factor))[0]
    return weights / weights.sum()


def held_out_residuals(
    residuals: np.ndarray, folds: np.ndarray, is_classification: bool, single: bool
) -> np.ndarray:
    """Returns the blend's residuals (examples, outputs), each under weights chosen without its fold."""
    blended = np.empty(residuals.shape[1:])
    for fold in np.unique(folds):
        weights = blend_weights(residuals[:, folds != fold], is_classification, single)
        blended[folds == fold] = np.sum(weights[:, None] * residuals[:, folds == fold], axis=0)
    return blended


def calibrate_classes(outputs: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    """Returns the temperature and the offsets that best turn held-out outputs into class probabilities."""
    scores, indicators = class_scores(outputs), class_scores(targets)
    examples, classes = indicators.shape
    # One imagined mistake, shared by all examples, keeps a perfect separation from giving certainty.
    soft = indicators + (1 / classes - indicators) / (examples + 1)

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        gain, offsets = np.exp(parameters[0]), _OFFSET_SPREAD * parameters[1:]
        logits = gain * (scores + offsets)
        chances = softmax(logits)
        excess = chances - soft
        value = -np.sum(soft * np.log(chances + 1e-300)) + parameters[1:] @ parameters[1:] / 2
        by_offsets = gain * _OFFSET_SPREAD * excess.sum(axis=0) + parameters[1:]
        return value, np.append(np.sum(excess * logits), by_offsets)

    bounds = [(-2, 5)] + [(None, None)] * classes
    best = minimize(loss, np.eye(classes + 1)[0], jac=True, bounds=bounds, options={"ftol": 1e-13}).x
    return float(np.exp(-best[0])), _OFFSET_SPREAD * best[1:]
