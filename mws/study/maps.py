"""Where in the inputs the effect lies: patterns, their significance, and their reproducibility."""

from typing import NamedTuple

import numpy as np

from mws.compute.lazy import row_means, spread, transformed
from mws.compute.projection import back_project
from mws.study.design import Design
from mws.study.folds import deal, within_groups
from mws.study.permutation import WITHIN_GROUPS, p_values, permutation_scheme
from mws.study.problem import Problem
from mws.study.verdict import SIGNIFICANCE
from mws.study.views import Fold

_IMAGES_AT_ONCE = 2048


class Significance(NamedTuple):
    """Each input's correlation with each target, against the largest of all in each permutation."""

    correlation: np.ndarray  # (outputs, inputs); within groups, where labels are permuted so
    corrected_p: np.ndarray  # (outputs, inputs)
    threshold: float  # a larger absolute correlation is significant at 5%, over all inputs and outputs


def pattern_coefficients(design: Design, fitted: np.ndarray) -> np.ndarray:
    """Returns (outputs, examples) for the activation pattern of Haufe et al. (2014).

    That is the regression of the inputs on the model's outputs `fitted`. Class indicators sum to one, so
    each is taken alone.
    """
    centred = fitted - fitted.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=0)
    lengths[lengths == 0] = 1
    unit = centred / lengths
    inverse = np.linalg.pinv(unit, rcond=1e-6) if design.classes is None else unit.T
    return inverse / lengths[:, None]


def input_significance(fold: Fold, design: Design, orders: np.ndarray) -> Significance:
    """`orders` (1 + permutations, examples) starts with the true order."""
    blocks = design.units if permutation_scheme(design) == WITHIN_GROUPS else np.zeros_like(design.units)
    outputs = design.targets.shape[1]

    def standardised(values: np.ndarray, _: object = None) -> np.ndarray:
        values = within_groups(values, blocks)
        lengths = np.sqrt(np.einsum("ij,ij->j", values, values))
        return values / np.where(lengths > 0, lengths, np.inf)

    def labels(some_orders: np.ndarray) -> np.ndarray:
        return standardised(design.targets[some_orders.T].reshape(len(blocks), -1)).T

    def extremes(images: np.ndarray, _: np.ndarray) -> np.ndarray:
        return np.maximum(images.max(axis=1), -images.min(axis=1))[:, None]

    inputs = transformed(fold.transformed("raw"), standardised)
    correlation = spread(
        back_project(labels(orders[:1]), inputs, center=False), fold.varying, fold.x.shape[1]
    )
    batches = np.array_split(orders[1:], -(-(len(orders) - 1) * outputs // _IMAGES_AT_ONCE))
    largest = [
        back_project(labels(batch), inputs, False, extremes).reshape(len(batch), -1) for batch in batches
    ]
    null = np.concatenate([batch.max(axis=1) for batch in largest])
    allowed = int(SIGNIFICANCE * len(orders) + 1e-9)
    threshold = float(np.sort(null)[-allowed]) if allowed else 1.0
    return Significance(correlation, p_values(np.abs(correlation), null), threshold)


def split_half(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Returns the median correlation (outputs,) between the patterns of ridge fitted to two halves of the
    units, and coefficients (outputs, examples) of their reproducible z-map, as in Strother et al. (2002)."""
    metric, x = problem.fold.metric("raw"), problem.fold.transformed("raw")
    decay = problem.shared_decay("raw")
    means = row_means(lambda block: block - block.mean(axis=0), x)
    covariance = metric.gram / metric.view.scale[0] ** 2 / x.shape[1] - means @ means.T  # over the inputs

    def pattern(half: np.ndarray) -> np.ndarray:
        fitted = metric.gram @ problem.solve(metric.gram, problem.pad(half), decay)
        coefficients = half[:, None] * (fitted - fitted[half].mean(axis=0))
        variance = np.sum(coefficients * (covariance @ coefficients), axis=0)
        return coefficients / np.sqrt(np.where(variance > 0, variance, np.inf))

    correlations, maps = [], []
    for split in range(20 if len(problem.units) <= 1000 else 3):
        half = deal(problem.units, 2, problem.seed + split) == 0
        first, second = pattern(half), pattern(~half)
        correlations.append(np.sum(first * (covariance @ second), axis=0))
        maps.append((first + second) / np.sqrt(2 * np.maximum(1 - correlations[-1], 1e-12)))
    return np.median(correlations, axis=0), np.mean(maps, axis=0).T
