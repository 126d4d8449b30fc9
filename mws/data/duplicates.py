"""Finds examples that are exact copies of each other."""

from typing import Any

import numpy as np

from mws.data.matrix import BLOCK_CELLS

_PROBED_COLUMNS = 64


def copy_labels(x: Any) -> np.ndarray:
    """Returns (examples,) labels from 0, in order of first appearance, equal only for exact copies."""
    examples, inputs = x.shape
    probed = np.unique(np.linspace(0, inputs - 1, _PROBED_COLUMNS).astype(int))
    labels = _refine(np.zeros(examples, int), np.asarray(x[:, probed]))
    # A few columns tell most examples apart. Only those still tied are read in full.
    tied = np.flatnonzero(np.bincount(labels)[labels] > 1)
    if tied.size:
        width = max(1, BLOCK_CELLS // tied.size)
        finer = labels[tied]
        for start in range(0, inputs, width):
            finer = _refine(finer, np.asarray(x[tied, start : start + width]))
            if finer.max() == tied.size - 1:
                break
        labels[tied] = examples + finer
    return _refine(labels, np.empty((examples, 0)))


def _refine(labels: np.ndarray, block: np.ndarray) -> np.ndarray:
    canonical = np.where(np.isnan(block), np.nan, block + 0.0)  # one spelling of NaN, and no -0
    seen: dict[tuple[int, bytes], int] = {}
    keys = zip(labels.tolist(), (row.tobytes() for row in canonical), strict=True)
    return np.array([seen.setdefault(key, len(seen)) for key in keys])
