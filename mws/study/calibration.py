"""Leaves out each unit of the training examples in turn, at the price of one matrix inversion.

`mws.core.elevation` has the form that JAX can trace. This one compiles nothing and solves only each
unit's own block, which is what a host needs for any number of examples.
"""

import numpy as np

from mws.compute.workers import blas_threads_for
from mws.core.eigen import eigenpairs
from mws.core.position import Position, inverse_metric, left_out_position, ridge_for_rank
from mws.errors import InputError
from mws.study.screening import Calibration

_SINGULAR = 1e-6  # of the mean squared norm: a smaller eigenvalue may be the rounding of float32 products
_LEADING = 16


def calibrate(gram: np.ndarray, units: np.ndarray) -> Calibration:
    """Calibrates screening from the centred Gram matrix (p, p); equal `units` (p,) are left out together.

    Distances are exact when the centred examples have rank p - 1. At a lower rank some example lies in
    the space of the others, so they are ridge distances, which exist at any rank.
    """
    gram = np.asarray(gram, np.float64)
    if gram.ndim != 2 or gram.shape[0] != gram.shape[1] or not np.isfinite(gram).all():
        raise InputError(f"The Gram matrix, of shape {gram.shape}, must be square and finite.")
    codes = unit_codes(units, len(gram))
    with blas_threads_for(len(gram)):
        inverse, position = leave_units_out(gram, codes)
        return Calibration(inverse, _leading_axes(gram), codes, *position)


def unit_codes(units: np.ndarray, examples: int) -> np.ndarray:
    """Numbers the units from 0, and checks that one can be left out."""
    if np.shape(units) != (examples,):
        raise InputError(
            f"There are {examples} examples but groups of shape {np.shape(units)}. Give one each."
        )
    names, codes = np.unique(units, return_inverse=True)
    if len(names) < 2:
        raise InputError("There is only one group, so none can be left out. Give two or more, or no groups.")
    return codes


def leave_units_out(
    gram: np.ndarray, codes: np.ndarray, center: bool = True, tolerance: float = _SINGULAR
) -> tuple[np.ndarray, Position]:
    """Returns the inverse metric, and each example's position relative to the other units.

    A ridge is used if the smallest eigenvalue may be below `tolerance` times the mean squared norm.
    """
    scale = np.trace(gram) / len(gram)
    if not scale > 0:
        raise InputError("All examples have the same inputs, so they span no space. Check what was read.")
    values = eigenpairs(gram)[0]
    ridge = float(ridge_for_rank(gram, np.where(values > tolerance * scale, values, 0), center))
    inverse = inverse_metric(gram, ridge, center)
    return inverse, left_out_position(gram, inverse, codes, ridge, center)[0]


def _leading_axes(gram: np.ndarray) -> np.ndarray:
    """Finds the leading eigenvectors by subspace iteration, which is exact up to 128 examples."""
    examples = len(gram)
    basis = np.random.default_rng(0).standard_normal((examples, min(examples, 128)))
    for _ in range(1 if examples <= 128 else 4):
        basis = np.linalg.qr(gram @ basis).Q
    values, vectors = np.linalg.eigh(basis.T @ gram @ basis)
    # The spread along a later eigen-image is estimated too poorly to judge by.
    leading = np.flatnonzero(values > _SINGULAR * values[-1])[::-1][: min(_LEADING, examples // 4)]
    axes = basis @ vectors[:, leading]
    return axes / (gram @ axes).std(axis=0, ddof=1)
