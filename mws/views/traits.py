"""What kind of inputs a study has, judged once from all of its examples."""

from typing import NamedTuple

import numpy as np

from mws.compute.blocks import Columns, read_block
from mws.compute.lazy import KEPT_VALUES, squares

_SMOOTH = 0.9  # the correlation of neighbouring inputs above which derivatives make sense
_SKEWED = 1.5
_LONGEST_CURVE = 8 * KEPT_VALUES  # values: derivatives are taken of whole examples, in memory
_SAMPLED_ROWS, _SAMPLED_COLUMNS = 256, 2048


class Traits(NamedTuple):
    """The facts by which views are chosen."""

    inputs: int  # that vary; estimated from a sample where there are thousands
    skewed: bool  # within each example, as counts and intensities are
    curve: bool  # neighbouring inputs are alike, as in a spectrum


def sampled_columns(x: Columns, most: int = _SAMPLED_COLUMNS) -> np.ndarray:
    """Returns evenly spaced columns of all the examples, as float64."""
    return read_block(x, np.arange(0, x.shape[1], -(-x.shape[1] // most)))


def neighbour_correlation(rows: np.ndarray) -> float:
    """Returns the median correlation over the examples between each input that varies and the next."""
    rows = rows[:, np.ptp(rows, axis=0) > 0]
    if rows.shape[1] < 2:
        return 0.0
    rows = rows - rows.mean(axis=0)
    rows /= np.sqrt(squares(rows)) + np.finfo(float).tiny
    return float(np.median(np.einsum("ij,ij->j", rows[:, 1:], rows[:, :-1])))


def find_traits(x: Columns, ordered: bool) -> Traits:
    """Only `ordered` inputs, such as a table's, can be a curve."""
    examples, inputs = x.shape
    sample = sampled_columns(x)
    sample = sample[:, np.ptp(sample, axis=0) > 0]
    varying = round(inputs * sample.shape[1] / len(range(0, inputs, -(-inputs // _SAMPLED_COLUMNS))))
    if sample.shape[1] < 8:
        return Traits(varying, False, False)
    sample -= sample.mean(axis=1, keepdims=True)
    powers = sample * sample
    skews = (powers * sample).mean(axis=1) / (powers.mean(axis=1) ** 1.5 + np.finfo(float).tiny)
    curve = ordered and varying >= 20 and examples * inputs <= _LONGEST_CURVE
    if curve:
        curve = neighbour_correlation(np.asarray(x[:, :][:: -(-examples // _SAMPLED_ROWS)], float)) > _SMOOTH
    return Traits(varying, bool(np.median(skews) > _SKEWED), curve)
