"""Estimates missing inputs from the present ones, by ridge regression in the signal space. No JAX.

An example's present inputs make it a mixture of the training examples, and the same mixture gives the rest.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mws.compute.blocks import Columns, map_blocks, read_block
from mws.compute.lazy import Cells, per_column, squares, transformed
from mws.compute.projection import cross_gram
from mws.core.eigen import eigenpairs
from mws.core.position import inverse_metric, left_out_position
from mws.study.splits import codes_of

MOST_TRAINING_VALUES = 1 << 23  # in a larger study the training examples' gaps get the mean
_DECAYS = np.logspace(-6, 2, 17)  # times the Gram matrix's mean diagonal
_TRAINING_DECAYS = (1e-3, 0.03, 1.0)
_ROUNDS = 3
_HIDDEN = 0.05  # of the known cells are hidden, to see whether an estimate beats the mean
_JUDGED_COLUMNS = 256


class Estimate(NamedTuple):
    """For the new examples that lack the same inputs."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray  # (rows, columns)
    errors: np.ndarray  # (some, columns): by how much such estimates miss left-out training examples


def estimate_new(new: np.ndarray, known: Columns, errors: int = 0) -> Iterator[Estimate]:
    """Estimates the NaN cells of `new` (new, inputs) from the complete training examples `known`."""
    gaps = np.isnan(new)
    rows = np.flatnonzero(gaps.any(axis=1))
    if not rows.size:
        return
    means, spreads = per_column(lambda block: np.array([block.mean(axis=0), block.std(axis=0)]), known)
    scales = 1 / np.where(spreads > 1e-12 * np.abs(means), spreads, np.inf)
    scaled = transformed(known, lambda block, columns: (block - means[columns]) * scales[columns])
    gram = sum(map_blocks(lambda columns: (block := scaled[:, columns]) @ block.T, scaled))
    cross = cross_gram(np.nan_to_num((new[rows] - means) * scales), scaled, center=False)[0]
    sampled = read_block(scaled, np.arange(2, known.shape[1], max(5, known.shape[1] // _JUDGED_COLUMNS)))
    patterns = codes_of(np.packbits(gaps[rows], axis=1))
    decay = _best_decay(gram - sampled @ sampled.T, sampled) if patterns.max() > 20 and sampled.size else None
    for pattern in range(patterns.max() + 1):
        own = patterns == pattern
        columns = np.flatnonzero(gaps[rows[own][0]])
        lacking = read_block(scaled, columns)
        present = gram - lacking @ lacking.T
        ridge = decay or _best_decay(present, lacking)
        inverse = inverse_metric(present, ridge)
        missed = (
            (inverse[:: -(-len(gram) // errors)] / inverse.diagonal()[:: -(-len(gram) // errors), None])
            if errors
            else inverse[:0]
        )
        values = means[columns] + spreads[columns] * (cross[own] @ inverse @ lacking)
        yield Estimate(rows[own], columns, values, spreads[columns] * (missed @ lacking))


def _best_decay(gram: np.ndarray, targets: np.ndarray) -> float:
    """Returns the decay with which the Gram matrix predicts the targets best, each example left out in turn."""
    values, vectors = eigenpairs(gram)
    vectors -= vectors.mean(axis=0)
    projected = vectors.T @ targets[:, :: -(-targets.shape[1] // _JUDGED_COLUMNS)]
    decays = _DECAYS * (values.mean() or 1)
    errors = [
        np.sum(
            (
                (weighted := vectors / (values + decay))
                @ projected
                / np.sum(weighted * vectors, 1, keepdims=True)
            )
            ** 2
        )
        for decay in decays
    ]
    return float(decays[np.argmin(errors)])


def estimate_training(x: np.ndarray, units: np.ndarray) -> Cells:
    """Returns values for the training examples' own gaps, each from the other units. None if the mean is as good."""
    gaps = np.isnan(x)
    usable = gaps.sum(axis=0) < len(x) - 1
    rows, columns = np.nonzero(gaps & usable)
    nothing = Cells(rows[:0], columns[:0], np.zeros(0))
    if not rows.size:
        return nothing
    means, spreads = np.nanmean(x[:, usable], axis=0), np.nanstd(x[:, usable], axis=0)
    scaled, gaps = (
        np.nan_to_num((x[:, usable] - means) / np.where(spreads > 0, spreads, np.inf)),
        gaps[:, usable],
    )
    hidden = ~gaps & (np.random.default_rng(0).random(gaps.shape) < _HIDDEN)
    errors = [
        np.sum((_filled(scaled, gaps | hidden, units, decay) - scaled)[hidden] ** 2)
        for decay in _TRAINING_DECAYS
    ]
    if not min(errors) < np.sum(scaled[hidden] ** 2):
        return nothing
    filled = _filled(scaled, gaps, units, _TRAINING_DECAYS[np.argmin(errors)])
    return Cells(rows, columns, (means + spreads * filled)[gaps])


def _filled(scaled: np.ndarray, gaps: np.ndarray, units: np.ndarray, decay: float) -> np.ndarray:
    filled = np.where(gaps, 0, scaled)
    for _ in range(_ROUNDS):
        centred = filled - filled.mean(axis=0)
        gram, ridge = centred @ centred.T, decay * (squares(centred).sum() / len(centred) or 1)
        residuals = left_out_position(gram, inverse_metric(gram, ridge), units, ridge)[1] @ centred
        filled = np.where(gaps, filled - residuals, scaled)
    return filled
