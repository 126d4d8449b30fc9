"""Sequencing depth: recognising tables of counts, and taking each example's total out of them. No JAX."""

import zlib

import numpy as np

from mws.compute.blocks import Columns, read_block
from mws.compute.lazy import row_means
from mws.data.dataset import Dataset
from mws.errors import InputError
from mws.study.dependence import association
from mws.study.labels import Labels
from mws.views.traits import neighbour_correlation, sampled_columns

_FEWEST_INPUTS = 20
_LARGEST_CODE = 10  # genotypes and rating scales go no higher
_AT_THE_CEILING = 12  # cells with the largest value: a bounded scale has many, and counts have no bound
_STRETCH = 4096  # neighbouring columns that show whether the inputs have an order
_TRACKING_Z = 2.33  # p < 0.01


def holds_counts(data: Dataset) -> bool:
    """Whether the inputs count reads. Images, spectra and genotypes do not: their totals are signal."""
    inputs = data.x.shape[1]
    if data.layout.kind != "table" or inputs < _FEWEST_INPUTS:
        return False
    if (
        data.layout.axis is not None and data.layout.axis.min() > 1
    ):  # from 0 or 1, it only numbers the columns
        return False
    sample = np.nan_to_num(sampled_columns(data.x))
    # Programs that share a read among transcripts leave fractions in some cells.
    if sample.min() < 0 or sample.max() <= _LARGEST_CODE or np.mean(sample[sample > 0] % 1 == 0) < 0.5:
        return False
    if np.sum(sample == sample.max()) >= _AT_THE_CEILING:
        return False
    start = max(0, (inputs - _STRETCH) // 2)
    stretch = np.nan_to_num(read_block(data.x, slice(start, start + _STRETCH)))
    shares = stretch / np.maximum(stretch.sum(axis=1, keepdims=True), 1)
    profile = np.log(stretch.mean(axis=0) + 1)
    if not np.ptp(profile):
        return True
    # A spectrum of photon counts has a smooth mean. So has a table sorted by abundance, but that only falls.
    smooth = np.mean(np.diff(profile) ** 2) < 0.5 * profile.var()
    is_sorted = abs(np.corrcoef(np.argsort(np.argsort(profile)), np.arange(len(profile)))[0, 1]) > 0.9
    return neighbour_correlation(shares) < 0.5 and (is_sorted or not smooth)


def totals(x: Columns) -> np.ndarray:
    """Returns each example's total (examples, 1), of the counts that it has."""

    def checked(block: np.ndarray) -> np.ndarray:
        if (block < 0).any():
            raise InputError(
                f"Depth is taken out of counts, but an input is {np.nanmin(block):g}. Give raw counts, or "
                "fit with --depth=off."
            )
        return np.nan_to_num(block)

    sums = x.shape[1] * row_means(checked, x)
    return np.where(sums > 0, sums, 1)


def tracks_labels(depths: np.ndarray, labels: Labels) -> float | None:
    """Returns the share of the labels' variance that depth explains, if that is more than chance."""
    if np.ptp(depths) <= 1e-6 * depths.max():
        return None
    logs = np.log(depths)
    share, z = association(np.clip(logs, *np.quantile(logs, [0.05, 0.95])), labels.filled)
    return share if z > _TRACKING_Z else None


def thinned(x: Columns, depth: float) -> np.ndarray:
    """Returns counts with about `depth` reads in each example, by keeping each read at random.

    The example itself seeds the draw, so that it gets the same answer every time.
    """
    counts = np.round(read_block(x, slice(None)))
    for row in counts:
        known = ~np.isnan(row)
        reads = row[known].astype(np.int64)
        rng = np.random.default_rng(zlib.crc32(reads.tobytes()))
        row[known] = rng.binomial(reads, min(1, depth / max(reads.sum(), 1)))
    return counts
