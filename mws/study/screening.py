"""Decides whether new examples are like the training examples. NumPy only.

Distance from the signal space and leverage within it are each ranked among the scores that the training
examples got when their unit (a group, or a set of copies) was left out. Every unit has one vote, and the
level is split between the two scores, so n units support no p-value below 2 / (n + 1).

Where that floor is above the level (fewer than 39 units at 0.05), an example is rejected if its distance,
the root of its leverage or the tangent of its elevation exceeds the largest calibration score times

    (2 / (level (n + 1))) ** (1/6)        # 1.47 for 3 units, 1.28 for 8, 1.11 for 20, 1 for 39

A leverage of 1 or less never counts against an example, since the training examples themselves, and every
point between them, have that much. Otherwise a known subject would be rejected for being familiar.

Leverage sums over all directions, which can hide a large step along one. So an example is also rejected if
it lies more than 7 standard deviations along a leading eigen-image (times sqrt(0.05 / level) at stricter
levels). Neither rule changes the p-value.
"""

from typing import NamedTuple

import numpy as np

from mws.core.position import Position, projected_position
from mws.errors import InputError

_TAIL_EXPONENT = 1 / 6
_MOST_DEVIATIONS = 7.0


class Calibration(NamedTuple):
    """What `screen` needs to know of p training examples; made by `mws.study.calibration.calibrate`."""

    inverse_metric: np.ndarray  # (p, p)
    axes: np.ndarray  # (p, leading): `cross @ axes` is in standard deviations along the eigen-images
    units: np.ndarray  # (p,), numbered from 0
    distance: np.ndarray  # (p,), each with its own unit left out
    elevation: np.ndarray
    leverage: np.ndarray


class Screening(NamedTuple):
    """One value per new example."""

    distance: np.ndarray
    leverage: np.ndarray
    elevation: np.ndarray  # radians
    p_value: np.ndarray
    accepted: np.ndarray


def projection_coefficients(calibration: Calibration, cross: np.ndarray) -> np.ndarray:
    """Returns (new, p): residual image = centred example - these @ centred training rows."""
    return np.asarray(cross, np.float64) @ calibration.inverse_metric


def fallback_multiple(units: int, level: float = 0.05) -> float:
    """Returns the multiple of the largest calibration score that rejects when `units` are too few."""
    return max(1.0, 2 / (level * (units + 1))) ** _TAIL_EXPONENT


def screen(
    calibration: Calibration, cross: np.ndarray, squared_norms: np.ndarray, level: float = 0.05
) -> Screening:
    """Screens each new example on its own.

    `cross` (new, p) holds its products with the training examples and `squared_norms` (new,) that with
    itself, all taken about the training mean.
    """
    if not 0 < level < 1:
        raise InputError(
            f"The screening level is {level}. Give a false-alarm rate between 0 and 1, such as 0.05."
        )
    cross, squared_norms = np.asarray(cross, np.float64), np.asarray(squared_norms, np.float64)
    if squared_norms.ndim != 1 or cross.shape != (len(squared_norms), len(calibration.units)):
        raise InputError(
            f"The products have shapes {cross.shape} and {squared_norms.shape}. "
            f"Give (new, {len(calibration.units)}) and (new,)."
        )
    new = projected_position(projection_coefficients(calibration, cross), cross, squared_norms)
    judged = new._replace(leverage=np.where(new.leverage <= 1, 0, new.leverage))
    sizes = np.bincount(calibration.units)
    votes = 1 / sizes[calibration.units]
    fewest = np.minimum(
        _votes_above(calibration.distance, votes, new.distance),
        _votes_above(calibration.leverage, votes, judged.leverage),
    )
    p_value = np.minimum(1, 2 * (1 + fewest) / (len(sizes) + 1))

    multiple = fallback_multiple(len(sizes), level)
    accepted = p_value > level if multiple == 1 else _within_multiple(calibration, judged, multiple)
    deviations = np.abs(cross @ calibration.axes).max(axis=1, initial=0)
    accepted &= deviations <= _MOST_DEVIATIONS * max(1, np.sqrt(0.05 / level))
    return Screening(new.distance, new.leverage, new.elevation, p_value, accepted)


def _votes_above(scores: np.ndarray, votes: np.ndarray, new_scores: np.ndarray) -> np.ndarray:
    """Sums, for each new score, the votes of the calibration scores that are at least as large."""
    order = np.argsort(-scores)
    return np.append(0, np.cumsum(votes[order]))[np.searchsorted(-scores[order], -new_scores, side="right")]


def _within_multiple(calibration: Calibration, new: Position, multiple: float) -> np.ndarray:
    # The direction of an example that is close to the mean says nothing.
    steep = (np.tan(new.elevation) > multiple * np.tan(calibration.elevation.max())) & (
        new.distance >= calibration.distance.min()
    )
    near = new.distance <= multiple * calibration.distance.max()
    return near & (new.leverage <= multiple**2 * calibration.leverage.max()) & ~steep
