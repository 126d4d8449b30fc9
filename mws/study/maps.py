"""Where in the inputs the effect lies: patterns, their significance, and their reproducibility."""

from typing import NamedTuple

import numpy as np

from mws.compute.blocks import Columns, map_blocks, read_block
from mws.compute.lazy import row_means, some_rows, spread, squares, transformed
from mws.compute.projection import back_project
from mws.data.dataset import Dataset
from mws.settings import Settings
from mws.study.fold import Fold
from mws.study.labels import Labels
from mws.study.permutation import SIGNIFICANCE, p_values, permuted_orders
from mws.study.plan import Plan
from mws.study.splits import random_folds, within_groups

_IMAGES_AT_ONCE = 128  # of a block: they stay in a core's cache until their largest values are found
_ROUNDING = 2e-6  # of a correlation in float32; a permutation that ties with the true order must count
_HALF_PERMUTATIONS = 99


class Seen(NamedTuple):
    """The inputs as the model saw them, on which the statistical maps are made."""

    fold: Fold  # of all examples
    transform: str

    @classmethod
    def of(cls, fold: Fold, plan: Plan) -> "Seen":
        """A model that may read the plain inputs is mapped on them, and any other on its first transform."""
        transforms = [view.transform for view in plan.lineup.views]
        return cls(fold, "raw" if "raw" in transforms else transforms[0])

    @property
    def x(self) -> Columns:
        return self.fold.transformed(self.transform)

    def over_inputs(self, images: np.ndarray) -> np.ndarray:
        """Returns (k, inputs), with zeros at constant inputs and at the ends that a derivative lacks."""
        margin = (self.fold.transformed("raw").shape[1] - images.shape[1]) // 2
        return spread(np.pad(images, ((0, 0), (margin, margin))), self.fold.varying, self.fold.x.shape[1])


class Significance(NamedTuple):
    """Each input's correlation with each target, against the largest of all in each permutation."""

    correlation: np.ndarray  # (outputs, inputs); within groups, where labels are permuted so
    corrected_p: np.ndarray  # (outputs, inputs)
    threshold: float  # a larger absolute correlation is significant at 5%, over all inputs and outputs
    by_presence: np.ndarray  # (outputs, inputs): true where the correlation is that of having a value at all


class Reproducibility(NamedTuple):
    """How well the maps of two independent halves of the study agree. Each has one value for each output."""

    correlation: np.ndarray  # the median over several splits
    chance: np.ndarray  # what 5% of permuted labels exceed
    p_value: np.ndarray
    z: np.ndarray  # (outputs, inputs): what the halves share, over its spread under permuted labels


def pattern(seen: Seen, labels: Labels, fitted: np.ndarray) -> np.ndarray:
    """Returns the activation pattern (outputs, inputs) of Haufe et al. (2014).

    That is the regression of the inputs on the model's outputs `fitted`. Class indicators sum to one, so
    each is taken alone.
    """
    centred = fitted - fitted.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=0)
    lengths[lengths == 0] = 1
    unit = centred / lengths
    inverse = np.linalg.pinv(unit, rcond=1e-6) if labels.classes is None else unit.T
    return seen.over_inputs(back_project(inverse / lengths[:, None], seen.x))


def input_significance(seen: Seen, plan: Plan, data: Dataset, settings: Settings) -> Significance:
    """A gap is information, so where the inputs have some, being present is tested beside each input's value."""
    orders = permuted_orders(plan.exchange, settings.permutations, settings.seed)
    correlation, null = _correlations(seen.x, plan, orders)
    correlation, by_presence = seen.over_inputs(correlation), np.zeros((1, 1), bool)
    if data.impute:
        presence, its_null = _correlations(
            transformed(data.x, lambda block, _: 1.0 * ~np.isnan(block)), plan, orders
        )
        by_presence = np.abs(presence) > np.abs(correlation)
        correlation, null = np.where(by_presence, presence, correlation), np.maximum(null, its_null)
    allowed = int(SIGNIFICANCE * len(orders) + 1e-9)
    threshold = float(np.sort(null)[-allowed]) if allowed else 1.0
    corrected = p_values(np.abs(correlation), null)
    return Significance(correlation, corrected, threshold, np.broadcast_to(by_presence, correlation.shape))


def _correlations(x: Columns, plan: Plan, orders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the true correlations (outputs, columns), and the largest in each permutation (permutations,)."""
    correlation, null = np.zeros((plan.labels.targets.shape[1], x.shape[1])), np.zeros(len(orders))
    for known, outputs in plan.labels.patterns:
        rows = np.flatnonzero(known)
        groups = None if plan.exchange.within is None else plan.exchange.within[rows]
        sets = plan.labels.filled[:, outputs][orders.T[rows]].reshape(len(rows), -1)
        inputs = x if known.all() else some_rows(x, rows)
        correlation[outputs], largest = _correlate(
            inputs, _unit_columns(sets, groups).T, len(outputs), groups
        )
        null = np.maximum(null, largest.reshape(len(orders), -1).max(axis=1))
    return correlation, null[1:] + _ROUNDING


def _correlate(
    x: Columns, sets: np.ndarray, first: int, groups: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the correlations of the `first` few sets of labels (sets, examples), and each set's largest."""
    rounded = np.ascontiguousarray(sets, np.float32)

    def one_block(columns: slice) -> tuple[np.ndarray, np.ndarray]:
        block = _unit_columns(read_block(x, columns), groups)
        single, largest = block.astype(np.float32), []
        step = max(_IMAGES_AT_ONCE, 2 * len(block))
        for start in range(0, len(sets), step):
            images = rounded[start : start + step] @ single
            largest.append(np.abs(images, out=images).max(axis=1))
        return sets[:first] @ block, np.concatenate(largest)

    true, largest = zip(*map_blocks(one_block, x), strict=True)
    return np.hstack(true), np.max(largest, axis=0)


def _unit_columns(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Returns the columns about their mean, or their groups' means, and with a length of one."""
    if groups is None:
        values = values - values[:1]
        values -= values.mean(axis=0)
    else:
        values = within_groups(values, groups)
    lengths = np.sqrt(squares(values))
    values *= 1 / np.where(lengths > 0, lengths, np.inf)
    return values


def reproducibility(seen: Seen, plan: Plan, seed: int) -> Reproducibility:
    """Compares each input's covariance with the target between halves of the units (Strother et al., 2002).

    One strong component makes any two such maps alike, so the same is done for permuted labels.
    """
    x, examples = seen.x, len(plan.units)
    means = row_means(lambda block: block - block.mean(axis=0), x)
    covariance = seen.fold.products(seen.transform) / x.shape[1] - means @ means.T  # over the inputs
    orders = permuted_orders(plan.exchange, _HALF_PERMUTATIONS, seed)
    sets = plan.labels.filled[orders.T].reshape(examples, -1)
    groups = np.zeros(examples) if plan.exchange.within is None else plan.exchange.within

    def half_map(half: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns coefficients (examples, sets) of maps with a variance of one, and their covariances."""
        coefficients = np.zeros_like(sets)
        coefficients[half] = within_groups(sets[half], groups[half])
        covariances = covariance[:, half] @ coefficients[half]
        variance = np.sum(coefficients * covariances, axis=0)
        scale = 1 / np.sqrt(np.where(variance > 0, variance, np.inf))
        return coefficients * scale, covariances * scale

    correlations, shared = [], np.zeros_like(sets)
    for split in range(20 if examples <= 256 else 5):
        half = random_folds(plan.units, 2, seed + split) == 0
        (first, _), (second, covariances) = half_map(half), half_map(~half)
        correlations.append(np.sum(first * covariances, axis=0))
        shared += (first + second) / np.sqrt(np.maximum(1 - correlations[-1], 1e-12))

    def z_scores(images: np.ndarray, _: np.ndarray) -> np.ndarray:
        images = images.reshape(len(orders), -1, images.shape[1])
        spreads = np.sqrt(np.einsum("pki,pki->ki", images[1:], images[1:]) / _HALF_PERMUTATIONS)
        return images[0] / np.where(spreads > 0, spreads, np.inf)

    medians = np.median(correlations, axis=0).reshape(len(orders), -1)
    p_value = np.array([p_values(column[0], column[1:]) for column in medians.T])
    z = seen.over_inputs(back_project(shared.T, x, summarise=z_scores))
    return Reproducibility(medians[0], np.quantile(medians[1:], 1 - SIGNIFICANCE, axis=0), p_value, z)
