"""Estimates missing inputs from the present ones, by ridge regression in the signal space. No JAX.

An example's present inputs make it a mixture of the training examples, and the same mixture gives the rest.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mws.compute.blocks import Columns, map_blocks, read_block
from mws.compute.lazy import Cells, Index, column_means, held_if_small, per_column, squares, transformed
from mws.core.eigen import eigenpairs
from mws.core.position import inverse_metric, left_out_position
from mws.study.splits import codes_of
from mws.views.traits import sampled_columns

MOST_TRAINING_VALUES = 1 << 23  # in a larger study the training examples' gaps get the mean
_DECAYS = np.logspace(-6, 2, 17)  # times the Gram matrix's mean diagonal
_TRAINING_DECAYS = (1e-3, 0.03, 1.0)
_ROUNDS = 3
_HIDDEN = 0.05  # of the known cells are hidden, to see whether an estimate beats the mean
_JUDGED_COLUMNS = 256
_SKEWED, _KNEE = 0.5, 0.1  # a typical input's skewness; and of its mean, where the logarithm begins
_RELEVANCE_POWER = 6
_TUNED_PATTERNS = 8  # later sets of missing inputs reuse the last one's decays


class Estimate(NamedTuple):
    """For the new examples that lack the same inputs."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray  # (rows, columns)
    errors: np.ndarray  # (some, columns): by how much such estimates miss left-out training examples


class _Scale:
    """Standardises each input. Counts and intensities are linear in each other only as logarithms."""

    def __init__(self, known: Columns) -> None:
        sample = sampled_columns(known)
        centred = sample - sample.mean(axis=0)
        skews = (centred**3).mean(axis=0) / ((centred**2).mean(axis=0) ** 1.5 + np.finfo(float).tiny)
        self.knees = None
        if sample.min() >= 0 and np.median(skews) > _SKEWED:
            self.knees = _KNEE * np.abs(column_means(known)) + 1e-300
        bent = transformed(known, self._bent)
        self.means, self.spreads, self.least = per_column(
            lambda b: np.array([b.mean(0), b.std(0), b.min(0)]), bent
        )
        self.inverse = 1 / np.where(self.spreads > 1e-12 * np.abs(self.means), self.spreads, np.inf)

    def _bent(self, block: np.ndarray, columns: Index) -> np.ndarray:
        return block if self.knees is None else np.arcsinh(np.clip(block / self.knees[columns], -1e9, 1e9))

    def apply(self, block: np.ndarray, columns: Index) -> np.ndarray:
        return np.nan_to_num((self._bent(block, columns) - self.means[columns]) * self.inverse[columns])

    def undo(self, scaled: np.ndarray, columns: Index) -> np.ndarray:
        values = self.means[columns] + self.spreads[columns] * scaled
        return (
            values
            if self.knees is None
            else self.knees[columns] * np.sinh(np.clip(values, self.least[columns], 20))
        )


def estimate_new(new: np.ndarray, known: Columns, targets: np.ndarray, errors: int = 1) -> Iterator[Estimate]:
    """Estimates the NaN cells of `new` (new, inputs) from the complete training examples `known`.

    The inputs that matter to a model follow its `targets` (examples, outputs), and so are best estimated from
    each other. So there is a second Gram matrix that favours them, and each missing input takes the better
    one.
    """
    gaps = np.isnan(new)
    if not (rows := np.flatnonzero(gaps.any(axis=1))).size:
        return
    scale, count = _Scale(known), known.shape[0]
    scaled, unknown = held_if_small(transformed(known, scale.apply)), scale.apply(new[rows], slice(None))
    centred = np.nan_to_num(targets - np.nanmean(targets, axis=0))
    relevance = per_column(lambda block: np.linalg.norm(centred.T @ block, axis=0), scaled)
    weights = np.array([np.ones_like(relevance), (relevance / (relevance.max() or 1)) ** _RELEVANCE_POWER])

    def products(columns: slice) -> np.ndarray:
        block = scaled[:, columns]
        return np.vstack([block, unknown[:, columns]]) @ (weights[:, columns, None] * block.T)

    grams, crosses = np.split(np.asarray(sum(map_blocks(products, scaled))), [count], axis=1)
    patterns, decays = codes_of(np.packbits(gaps[rows], axis=1)), [1.0, 1.0]
    for pattern in range(patterns.max() + 1):
        own = patterns == pattern
        columns = np.flatnonzero(gaps[rows[own][0]])
        lacking, values, misses = read_block(scaled, columns), [], []
        for index, (gram, cross, weight) in enumerate(zip(grams, crosses, weights[:, columns], strict=True)):
            present = gram - (lacking * weight) @ lacking.T
            if pattern < _TUNED_PATTERNS:
                decays[index] = _best_decay(present, lacking * np.sqrt(weight), 1e-9 * np.trace(gram) or 1)
            inverse = inverse_metric(present, decays[index])
            values.append(cross[own] @ (coefficients := inverse @ lacking))
            misses.append(coefficients / inverse.diagonal()[:, None])  # of each training example, left out
        losses = np.sum(np.square(misses), axis=1, keepdims=True) + 1e-30
        shares = (losses.min(axis=0) / losses) ** (count / 8)
        value, miss = (np.sum(shares * each, axis=0) / shares.sum(axis=0) for each in (values, misses))
        some = slice(None, None, -(-count // errors))
        missed = scale.undo(lacking[some], columns) - scale.undo(lacking[some] - miss[some], columns)
        yield Estimate(rows[own], columns, scale.undo(value, columns), missed)


def _best_decay(gram: np.ndarray, targets: np.ndarray, least: float) -> float:
    """Returns the decay that predicts the targets best, with each example left out in turn."""
    values, vectors = eigenpairs(gram)
    vectors -= vectors.mean(axis=0)
    projected = vectors.T @ targets[:, :: -(-targets.shape[1] // _JUDGED_COLUMNS)]
    decays, errors = np.maximum(_DECAYS * values.mean(), least), []
    for decay in decays:
        weighted = vectors / (values + decay)
        errors.append(np.sum((weighted @ projected / np.sum(weighted * vectors, axis=1, keepdims=True)) ** 2))
    return float(decays[np.argmin(errors)])


def estimate_training(x: np.ndarray, units: np.ndarray) -> Cells:
    """Estimates the training examples' own gaps, each from the other units, if that beats the mean."""
    usable = np.flatnonzero(np.isfinite(x).sum(axis=0) > 1)
    x, gaps = x[:, usable], np.isnan(x[:, usable])
    rows, places = np.nonzero(gaps)
    nothing = Cells(rows[:0], places[:0], np.zeros(0))
    if not rows.size:
        return nothing
    scale = _Scale(np.where(gaps, np.nanmean(x, axis=0), x))
    scaled, hidden = (
        scale.apply(x, slice(None)),
        ~gaps & (np.random.default_rng(0).random(gaps.shape) < _HIDDEN),
    )
    trials = (_filled(scaled, gaps | hidden, units, decay) for decay in _TRAINING_DECAYS)
    errors = [np.sum((trial - scaled)[hidden] ** 2) for trial in trials]
    if not min(errors) < np.sum(scaled[hidden] ** 2):
        return nothing
    filled = _filled(scaled, gaps, units, _TRAINING_DECAYS[np.argmin(errors)])
    return Cells(rows, usable[places], scale.undo(filled, slice(None))[gaps])


def _filled(scaled: np.ndarray, gaps: np.ndarray, units: np.ndarray, decay: float) -> np.ndarray:
    filled = np.where(gaps, 0, scaled)
    for _ in range(_ROUNDS):
        centred = filled - filled.mean(axis=0)
        gram, ridge = centred @ centred.T, decay * (squares(centred).sum() / len(centred) or 1)
        residuals = left_out_position(gram, inverse_metric(gram, ridge), units, ridge)[1] @ centred
        filled = np.where(gaps, filled - residuals, scaled)
    return filled
