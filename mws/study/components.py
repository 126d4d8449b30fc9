"""What the training examples look like in the signal space: components, their variance, and odd examples."""

from typing import NamedTuple

import numpy as np

from mws.study.fold import Fold
from mws.study.labels import Labels
from mws.study.plan import Plan
from mws.study.screening_limits import far_out, leave_units_out
from mws.study.variance import VariancePartition, variance_partition

COMPONENTS = 12
_MOST_LEVELS = 10
_SUSPECT = 4.0, 1.4  # robust standard deviations, and times the median distance
_PERSONAL = 0.6  # of a component's variance: with more in one unit, its image is all but that unit's own


class Components(NamedTuple):
    """On the inputs as measured, with any gaps filled."""

    variance_shares: np.ndarray  # (components,)
    coordinates: np.ndarray  # (examples, components)
    image_coefficients: np.ndarray  # (components, examples)
    personal: np.ndarray  # (components,): true where one example or group makes most of it
    partition: VariancePartition  # by group and by class or level of the first target
    distance: np.ndarray  # (examples,), each from the space of all the others
    elevation: np.ndarray  # (examples,), radians
    suspects: np.ndarray  # the rows that are far further out than the rest, the furthest first
    residual_coefficients: np.ndarray  # (suspects, examples)


def find_components(measured: Fold, plan: Plan) -> Components:
    """`measured` holds all the examples."""
    values, vectors = measured.eigenpairs
    count = min(COMPONENTS, np.count_nonzero(values > 1e-10 * values[0]))
    roots, vectors = np.sqrt(values[:count]), vectors[:, :count]
    partition = variance_partition(
        vectors * roots, plan.units if plan.grouped else None, _levels(plan.labels)
    )
    _, position, coefficients = leave_units_out(measured, plan.copies)
    suspects = np.argsort(-position.distance)[: np.count_nonzero(far_out(position.distance, *_SUSPECT))]
    return Components(
        variance_shares=values[:count] / values.sum(),
        coordinates=vectors * roots,
        image_coefficients=(vectors / roots).T,
        personal=np.array([np.bincount(plan.units, vector**2).max() > _PERSONAL for vector in vectors.T]),
        partition=partition,
        distance=position.distance,
        elevation=position.elevation,
        suspects=suspects,
        residual_coefficients=coefficients[suspects],
    )


def _levels(labels: Labels) -> np.ndarray:
    values = labels.filled[:, 0]
    if labels.classes is not None:
        return labels.codes
    if len(np.unique(values)) <= min(_MOST_LEVELS, len(values) / 3):
        return values
    return np.searchsorted(np.quantile(values, [0.2, 0.4, 0.6, 0.8]), values)
