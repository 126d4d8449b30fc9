"""Data for the cases, drawn quickly at any size."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d

from mws.data.phantom import PAPER_SHAPE
from mws.data.writing import write_table

_FACTORS = 12


def scan_shape(quick: bool) -> tuple[int, int, int]:
    return (6, 9, 11) if quick else PAPER_SHAPE


def factor_rows(examples: int, inputs: int) -> tuple[Iterator[np.ndarray], np.ndarray]:
    """Returns float32 rows, one at a time, and a target that saturates in the factors which they share."""
    rng = np.random.default_rng([examples, inputs])
    factors = rng.standard_normal((examples, _FACTORS), np.float32)
    loadings = rng.standard_normal((_FACTORS, inputs), np.float32) / 3
    y = np.tanh(factors[:, :4].sum(axis=1) / 2) + 0.2 * rng.normal(size=examples)
    return (row @ loadings + rng.standard_normal(inputs, np.float32) for row in factors), y


def factor_study(examples: int, inputs: int) -> tuple[np.ndarray, np.ndarray]:
    rows, y = factor_rows(examples, inputs)
    return np.fromiter(rows, np.dtype((np.float32, inputs)), examples), y


def write_spectra(table: Path, examples: int, inputs: int) -> Path:
    """Curves get the most views, so they are our slowest table. The target is the column y."""
    x, y = factor_study(examples, inputs)
    write_table(
        table, {"y": y} | dict(zip(np.arange(inputs) * 2 + 900, gaussian_filter1d(x, 8).T, strict=True))
    )
    return table
