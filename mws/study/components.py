"""What the training examples look like in the signal space: components, their variance, and odd examples."""

from typing import NamedTuple

import numpy as np

from mws.study.calibration import leave_units_out
from mws.study.design import Design, class_scores
from mws.study.members.candidate import leading_components
from mws.study.problem import Problem
from mws.study.variance import VariancePartition, variance_partition

COMPONENTS = 12
_MOST_LEVELS = 10
_SUSPECT_DEVIATIONS, _SUSPECT_RATIO = 4, 1.4


class Components(NamedTuple):
    """On the inputs as measured, with any gaps filled."""

    variance_shares: np.ndarray  # (components,)
    coordinates: np.ndarray  # (examples, components)
    image_coefficients: np.ndarray  # (components, examples)
    partition: VariancePartition  # by group and by class or level of the first target
    distance: np.ndarray  # (examples,), each from the space of all the others
    elevation: np.ndarray  # (examples,), radians
    suspects: np.ndarray  # the rows that are far further out than the rest, the furthest first
    residual_coefficients: np.ndarray  # (suspects, examples)


def find_components(problem: Problem, design: Design) -> Components:
    """`problem` trains on all examples."""
    metric = problem.fold.metric("raw")
    values, projection, coordinates = leading_components(problem, "raw", COMPONENTS)
    rank, unit = np.count_nonzero(values), metric.view.scale[0]
    coordinates = coordinates[:, :rank] / unit
    partition = variance_partition(coordinates, design.units if design.grouped else None, _levels(design))

    inverse, position = leave_units_out(metric.gram / unit**2, design.copies)
    logs = np.log(np.maximum(position.distance, 1e-12 * position.distance.max()))
    excess = logs - np.median(logs)
    limit = max(_SUSPECT_DEVIATIONS * 1.48 * np.median(np.abs(excess)), np.log(_SUSPECT_RATIO))
    suspects = np.argsort(-excess)[: np.count_nonzero(excess > limit)]
    return Components(
        variance_shares=values[:rank] / np.trace(metric.gram),
        coordinates=coordinates,
        image_coefficients=projection[:, :rank].T * unit,
        partition=partition,
        distance=position.distance,
        elevation=position.elevation,
        suspects=suspects,
        residual_coefficients=inverse[suspects] / inverse[suspects, suspects][:, None],
    )


def _levels(design: Design) -> np.ndarray:
    if design.classes is not None:
        return class_scores(design.targets).argmax(axis=1)
    values = design.targets[:, 0]
    if len(np.unique(values)) <= min(_MOST_LEVELS, len(values) / 3):
        return values
    return np.searchsorted(np.quantile(values, [0.2, 0.4, 0.6, 0.8]), values)
