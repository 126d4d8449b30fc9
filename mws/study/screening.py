"""Decides whether new examples are like the training examples, by docs/screening.md. NumPy only."""

from typing import NamedTuple

import numpy as np

from mws.compute.blocks import Columns, read_block
from mws.compute.lazy import Cells, column_means, scaled, with_cells
from mws.compute.projection import back_project, cross_gram
from mws.core.position import Position, projected_position
from mws.errors import InputError

_TAIL_EXPONENT = 1 / 6
_MOST_DEVIATIONS = 7.0
BANDS = 16


class Profile(NamedTuple):
    """How large a residual usually is in each band of the inputs, and how rough."""

    centres: np.ndarray  # (BANDS + 1,) of the logarithms of `residual_profile`
    spreads: np.ndarray
    limit: float  # in such spreads
    # Where some bands are far noisier, the residual is that of a fit in which they count for less.
    scale: np.ndarray | None = None  # (inputs,)
    inverse_metric: np.ndarray | None = None  # (p, p), of the scaled inputs


class Calibration(NamedTuple):
    """What screening needs to know of p training examples. Those that are far out themselves set no limit."""

    inverse_metric: np.ndarray  # (p, p)
    axes: np.ndarray  # (p, leading): `cross @ axes` is in standard deviations along the eigen-images
    units: np.ndarray  # (up to p,), numbered from 0
    distance: np.ndarray  # for the same examples, each with its own unit left out
    elevation: np.ndarray
    leverage: np.ndarray
    repairs: Cells | None = None  # ordinary values in place of the training examples' wild ones
    profile: Profile | None = None
    target_range: np.ndarray | None = None  # (2, outputs): beyond this, a prediction is an extrapolation


class Screening(NamedTuple):
    """One value for each new example.

    Attributes:
        distance: from the space of the training examples, in the inputs' units.
        leverage: how far out the example lies within that space. The training examples have up to 1.
        elevation: its angle with that space, in radians.
        p_value: how often an ordinary example has as large a distance or leverage.
        accepted: false where the prediction should not be trusted.
        reason: why the example was rejected, or "".
    """

    distance: np.ndarray
    leverage: np.ndarray
    elevation: np.ndarray
    p_value: np.ndarray
    accepted: np.ndarray
    reason: np.ndarray


def residual_images(calibration: Calibration, new: Columns, known: Columns) -> np.ndarray:
    """Returns the part (new, inputs) of each example that the training examples `known` cannot make."""
    known = with_cells(known, calibration.repairs)
    return _residuals(cross_gram(new, known)[0] @ calibration.inverse_metric, new, known)


def _residuals(coefficients: np.ndarray, new: Columns, known: Columns) -> np.ndarray:
    return read_block(new, slice(None)) - column_means(known) - back_project(coefficients, known)


def residual_profile(residuals: np.ndarray) -> np.ndarray:
    """Returns logarithms (examples, BANDS + 1) of the residual's size in each band, and of its steps'."""
    parts = [*np.array_split(residuals, BANDS, axis=1), np.diff(residuals, axis=1)]
    sizes = np.column_stack([np.einsum("ij,ij->i", part, part) for part in parts])
    return np.log(sizes + np.finfo(float).tiny) / 2


def _profile_of(profile: Profile, coefficients: np.ndarray, new: Columns, known: Columns) -> np.ndarray:
    if profile.scale is not None:
        new, known = scaled(new, profile.scale), scaled(known, profile.scale)
        coefficients = cross_gram(new, known)[0] @ profile.inverse_metric
    return residual_profile(_residuals(coefficients, new, known))


def fallback_multiple(units: int, level: float = 0.05) -> float:
    """Returns the multiple of the largest calibration score that rejects when `units` are too few."""
    return max(1.0, 2 / (level * (units + 1))) ** _TAIL_EXPONENT


def screen(
    calibration: Calibration,
    new: Columns,
    known: Columns,
    level: float = 0.05,
    outputs: np.ndarray | None = None,
) -> Screening:
    """Screens each new example on its own, against the training examples. `outputs` are its predictions."""
    if not 0 < level < 1:
        raise InputError(
            f"The screening level is {level}. Give a false-alarm rate between 0 and 1, such as 0.05."
        )
    known = with_cells(known, calibration.repairs)
    cross, squared_norms = cross_gram(new, known)
    coefficients = cross @ calibration.inverse_metric
    place = projected_position(coefficients, cross, squared_norms)
    p_value, far, extreme = _ranked(calibration, place, level)
    stricter = max(1, np.sqrt(0.05 / level))
    extreme |= np.abs(cross @ calibration.axes).max(axis=1, initial=0) > _MOST_DEVIATIONS * stricter
    alarms = {
        "far from the space of the training examples": far,
        "an extreme mixture of the training examples": extreme,
    }
    if profile := calibration.profile:
        excess = (_profile_of(profile, coefficients, new, known) - profile.centres) / profile.spreads
        unusual = (excess > profile.limit * stricter**0.5) & ~far[:, None]
        alarms["an unfamiliar feature in some of the inputs"] = unusual[:, :-1].any(axis=1)
        alarms["noisier than the training examples"] = unusual[:, -1]
    if outputs is not None and calibration.target_range is not None:
        low, high = calibration.target_range
        alarms["the prediction is below the range of the training targets"] = (outputs < low).any(axis=1)
        alarms["the prediction is above the range of the training targets"] = (outputs > high).any(axis=1)
    texts, raised = np.array(list(alarms)), np.column_stack(list(alarms.values()))
    reason = np.array(["; ".join(texts[row]) for row in raised], str)
    return Screening(place.distance, place.leverage, place.elevation, p_value, reason == "", reason)


def widened_for(calibration: Calibration, standards: Columns, known: Columns) -> Calibration:
    """Raises each limit by what the standards of a new instrument add, after their correction."""
    known = with_cells(known, calibration.repairs)
    cross, squared_norms = cross_gram(standards, known)
    coefficients = cross @ calibration.inverse_metric
    place = projected_position(coefficients, cross, squared_norms)
    further = np.sqrt(1 + np.mean(place.distance**2) / np.median(calibration.distance**2))
    if profile := calibration.profile:
        logs = _profile_of(profile, coefficients, standards, known)
        centres = np.logaddexp(2 * profile.centres, 2 * logs.mean(axis=0)) / 2
        profile = profile._replace(
            centres=centres, spreads=np.maximum(profile.spreads, logs.std(axis=0, ddof=1))
        )
    return calibration._replace(
        axes=calibration.axes / np.sqrt(np.maximum(1, np.mean((cross @ calibration.axes) ** 2, axis=0))),
        distance=calibration.distance * further,
        elevation=np.arctan(np.tan(calibration.elevation) * further),
        leverage=calibration.leverage * (1 + np.mean(place.leverage) / np.median(calibration.leverage)),
        profile=profile,
    )


def _ranked(
    calibration: Calibration, new: Position, level: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the p-values, and which examples are too far from the space, and too far out within it."""
    # The training examples and every point between them have a leverage of up to 1, so that never counts.
    leverage = np.where(new.leverage <= 1, 0, new.leverage)
    sizes = np.bincount(calibration.units)
    by_distance, by_leverage = (
        np.minimum(1, 2 * (1 + _votes_above(scores, 1 / sizes[calibration.units], own)) / (len(sizes) + 1))
        for scores, own in ((calibration.distance, new.distance), (calibration.leverage, leverage))
    )
    far, extreme = by_distance <= level, by_leverage <= level
    if (multiple := fallback_multiple(len(sizes), level)) > 1:
        # The direction of an example that is close to the mean says nothing.
        steep = np.tan(new.elevation) > multiple * np.tan(calibration.elevation.max())
        far = (new.distance > multiple * calibration.distance.max()) | (
            steep & (new.distance >= calibration.distance.min())
        )
        extreme = leverage > multiple**2 * calibration.leverage.max()
    return np.minimum(by_distance, by_leverage), far, extreme


def _votes_above(scores: np.ndarray, votes: np.ndarray, new_scores: np.ndarray) -> np.ndarray:
    """Sums, for each new score, the votes of the calibration scores that are at least as large."""
    order = np.argsort(-scores)
    return np.append(0, np.cumsum(votes[order]))[np.searchsorted(-scores[order], -new_scores, side="right")]
