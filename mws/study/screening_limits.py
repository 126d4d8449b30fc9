"""Sets the limits of screening, by leaving out each unit of the training examples in turn."""

import numpy as np

from mws.compute.lazy import Cells, scaled, with_cells
from mws.compute.projection import back_project
from mws.core.position import Position, inverse_metric, left_out_position, ridge_for_rank
from mws.study.fold import Fold
from mws.study.screening import BANDS, Calibration, Profile, residual_profile
from mws.study.splits import codes_of

_SINGULAR = 1e-6  # of the mean squared norm: a smaller eigenvalue may be the rounding of float32 products
_ROOMY = 1.15  # inputs for each example
_LEADING = 16
_MAD_TO_SD = 1.48
_BLINDING = 6.0, 2.5  # robust standard deviations, and times the median: so far out, an example sets no limit
_PROFILED_INPUTS = range(4 * BANDS, 20_001)  # spectra, and not the flattened images that would make it slow
_LEAST_SPREAD, _LEAST_LIMIT = 0.15, 6.0
_NOISY = 4.0  # times the noise of the median band


def leave_units_out(fold: Fold, units: np.ndarray) -> tuple[np.ndarray, Position, np.ndarray]:
    """Returns the inverse metric, and each example's position and residual's coefficients among the others.

    Below full rank some example lies in the space of the others, so the distances then use a ridge. So
    they do with barely more inputs than examples, where leaving one out changes the space too much.
    """
    gram, values = fold.products(), fold.eigenpairs[0]
    roomy = fold.x.shape[1] >= _ROOMY * len(gram)
    ridge = ridge_for_rank(gram, np.where(roomy & (values > _SINGULAR * values.mean()), values, 0))
    inverse = inverse_metric(gram, ridge)
    return inverse, *left_out_position(gram, inverse, None if units.max() + 1 == len(units) else units, ridge)


def far_out(sizes: np.ndarray, deviations: float, ratio: float) -> np.ndarray:
    """Marks the sizes that exceed the median both by robust standard `deviations` and by a `ratio`."""
    logs = np.log(np.maximum(sizes, 1e-12 * sizes.max() + np.finfo(float).tiny))
    excess = logs - np.median(logs)
    return excess > max(deviations * _MAD_TO_SD * np.median(np.abs(excess)), np.log(ratio))


def calibrate(measured: Fold, units: np.ndarray, repairs: Cells | None, is_table: bool) -> Calibration:
    """`measured` holds all the examples, with only their gaps filled and their depth taken out."""
    fold = Fold(with_cells(measured.x, repairs), measured.train) if repairs else measured
    inverse, position, coefficients = leave_units_out(fold, units)
    kept = ~far_out(position.distance, *_BLINDING)
    profile = None
    if is_table and fold.x.shape[1] in _PROFILED_INPUTS:
        residuals = back_project(coefficients[kept], fold.x)
        profile = _profile(residual_profile(residuals))
        if (scale := _quieting(residuals)) is not None:
            quiet = Fold(scaled(fold.x, scale), fold.train)
            own_inverse, _, coefficients = leave_units_out(quiet, units)
            profile = _profile(residual_profile(back_project(coefficients[kept], quiet.x)))
            profile = profile._replace(scale=scale, inverse_metric=own_inverse)
    distance, elevation, leverage = (values[kept] for values in position)
    return Calibration(
        inverse, _leading_axes(fold), codes_of(units[kept]), distance, elevation, leverage, repairs, profile
    )


def _quieting(residuals: np.ndarray) -> np.ndarray | None:
    """Returns a scale (inputs,) that brings noisy bands down to the usual noise, or None if there are none.

    Fitting their noise would leave smooth errors in all the other bands, in which a new feature could hide.
    """
    bands = np.array_split(residuals, BANDS, axis=1)
    noise = np.array([np.median(np.diff(band, axis=1).std(axis=1)) for band in bands])
    if not noise.max() > _NOISY * (usual := np.median(noise)) > 0:
        return None
    return np.repeat(usual / np.maximum(noise, usual), [band.shape[1] for band in bands])


def _profile(logs: np.ndarray) -> Profile:
    centres = np.median(logs, axis=0)
    spreads = np.maximum(_MAD_TO_SD * np.median(np.abs(logs - centres), axis=0), _LEAST_SPREAD)
    spreads[centres < centres.max() - 25] = np.inf  # such a band is all but constant in training
    largest = ((logs - centres) / spreads).max(axis=1)
    return Profile(centres, spreads, max(_LEAST_LIMIT, 1.2 * float(np.quantile(largest, 0.95))))


def _leading_axes(fold: Fold) -> np.ndarray:
    values, vectors = fold.eigenpairs
    # The spread along a later eigen-image is estimated too poorly to judge by.
    count = min(_LEADING, len(values) // 4, np.count_nonzero(values > _SINGULAR * values[0]))
    return vectors[:, :count] / values[:count] * np.sqrt(len(values) - 1)
