"""Where in the inputs the effect lies: patterns, their significance, and their reproducibility."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mws.compute.blocks import Columns, map_blocks, read_block
from mws.compute.lazy import row_means, some_rows, spread, squares, transformed
from mws.compute.projection import back_project
from mws.data.dataset import Dataset
from mws.data.layout import Layout
from mws.settings import Settings
from mws.study.clusters import (
    Clusters,
    Passing,
    correlation_threshold,
    find_clusters,
    largest_clusters,
    passing_codes,
)
from mws.study.fold import Fold
from mws.study.labels import Labels
from mws.study.permutation import SIGNIFICANCE, Exchange, p_values, permuted_orders
from mws.study.plan import Plan
from mws.study.splits import random_folds, within_groups
from mws.views.traits import sampled_columns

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

    @property
    def inputs(self) -> np.ndarray:
        """The input that each column of `x` is. It lacks constant ones, and a derivative the ends."""
        varying = np.arange(self.fold.x.shape[1]) if self.fold.varying is None else self.fold.varying
        margin = (len(varying) - self.x.shape[1]) // 2
        return varying[margin : len(varying) - margin]

    def over_inputs(self, images: np.ndarray) -> np.ndarray:
        """Returns (k, inputs), with zeros at the inputs that `x` lacks."""
        whole = self.fold.x.shape[1]
        return spread(images, None if images.shape[1] == whole else self.inputs, whole)


class Significance(NamedTuple):
    """Each input's correlation with each target, against the largest of all in each permutation."""

    correlation: np.ndarray  # (outputs, inputs); within groups, where labels are permuted so
    corrected_p: np.ndarray  # (outputs, inputs)
    threshold: float  # a larger absolute correlation is significant at 5%, over all inputs and outputs
    by_presence: np.ndarray  # (outputs, inputs): true where the correlation is that of having a value at all
    clusters: Clusters | None = None  # of volumes

    def surviving(self, output: int) -> tuple[np.ndarray, float]:
        """Returns the correlations (inputs,) that pass alone or in a cluster, and their threshold."""
        passing, threshold = self.corrected_p[output] <= SIGNIFICANCE, self.threshold
        if self.clusters:
            clustered = np.append(False, self.clusters.corrected_p <= SIGNIFICANCE)[
                self.clusters.labels[output]
            ]
            passing |= clustered
            threshold = min(threshold, self.clusters.thresholds[output]) if clustered.any() else threshold
        return np.where(passing, self.correlation[output], 0), float(threshold)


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


class _Test(NamedTuple):
    """The outputs that the same examples have, under each order of the labels."""

    x: Columns  # of those examples
    outputs: np.ndarray
    sets: np.ndarray  # (orders × outputs, examples), each of length one; the true labels come first
    groups: np.ndarray | None
    rows: np.ndarray


def input_significance(seen: Seen, plan: Plan, data: Dataset, settings: Settings) -> Significance:
    """A gap is information, so where there are some, being present is tested beside each value."""
    orders = permuted_orders(plan.exchange, settings.permutations, settings.seed)
    if data.layout.kind == "volume":
        correlation, null, clusters = _with_clusters(seen, plan, orders, data.layout, settings.cluster_p)
    else:
        correlation, null = _correlations(seen.x, plan, orders)
        correlation, clusters = seen.over_inputs(correlation), None
    by_presence = np.broadcast_to(False, correlation.shape)
    if data.impute:
        present = transformed(data.x, lambda block, _: 1.0 * ~np.isnan(block))
        presence, its_null = _correlations(present, plan, orders)
        by_presence = np.abs(presence) > np.abs(correlation)
        correlation, null = np.where(by_presence, presence, correlation), np.maximum(null, its_null)
    allowed = int(SIGNIFICANCE * len(orders) + 1e-9)
    threshold = float(np.sort(null)[-allowed]) if allowed else 1.0
    return Significance(correlation, p_values(np.abs(correlation), null), threshold, by_presence, clusters)


def _tests(x: Columns, plan: Plan, orders: np.ndarray) -> Iterator[_Test]:
    for known, outputs in plan.labels.patterns:
        rows = np.flatnonzero(known)
        groups = None if plan.exchange.within is None else plan.exchange.within[rows]
        sets = plan.labels.filled[:, outputs][orders.T[rows]].reshape(len(rows), -1)
        yield _Test(
            x if known.all() else some_rows(x, rows), outputs, _unit_columns(sets, groups).T, groups, rows
        )


def _correlations(x: Columns, plan: Plan, orders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the true correlations (outputs, columns), and each permutation's largest (permutations,)."""
    correlation, null = np.zeros((plan.labels.targets.shape[1], x.shape[1])), np.zeros(len(orders) - 1)
    for test in _tests(x, plan, orders):
        correlation[test.outputs], largest, _ = _correlate(test)
        null = np.maximum(null, largest)
    return correlation, null


def _with_clusters(
    seen: Seen, plan: Plan, orders: np.ndarray, layout: Layout, p_value: float
) -> tuple[np.ndarray, np.ndarray, Clusters]:
    """`_correlations` over all the inputs, and from the same pass their clusters."""
    count = plan.labels.targets.shape[1]
    correlation, (thresholds, freedom) = np.zeros((count, seen.x.shape[1])), np.zeros((2, count))
    null, null_sizes = np.zeros(len(orders) - 1), np.zeros(len(orders) - 1, int)
    for test in _tests(seen.x, plan, orders):
        freedom[test.outputs] = own = _freedom(test, plan.exchange)
        thresholds[test.outputs] = threshold = correlation_threshold(p_value, own)
        correlation[test.outputs], largest, passing = _correlate(test, threshold - _ROUNDING)
        sizes = largest_clusters(passing, len(test.sets), seen.inputs, layout)
        null, null_sizes = np.maximum(null, largest), np.maximum(null_sizes, _by_permutation(sizes, test))
    correlation = seen.over_inputs(correlation)
    return correlation, null, find_clusters(correlation, thresholds, freedom, null_sizes, layout)


def _freedom(test: _Test, exchange: Exchange) -> float:
    """Returns a correlation's degrees of freedom f. Under permutations its mean square is 1 / (f + 1).

    Examples that move together count for less than their number, by as much as the permutations show.
    """
    examples = len(test.rows)
    freedom = examples - (1 if test.groups is None else len(np.unique(test.groups))) - 1.0
    if exchange.shifts or len(np.unique(exchange.blocks[test.rows])) < examples:
        sample = _unit_columns(sampled_columns(test.x, 512), test.groups)
        if mean_square := np.sum((test.sets @ sample) ** 2) / len(test.sets):
            freedom = min(freedom, squares(sample).sum() / mean_square - 1)
    return max(freedom, 1.0)


def _correlate(test: _Test, threshold: float | None = None) -> tuple[np.ndarray, np.ndarray, list[Passing]]:
    """Returns the true correlations, each permutation's largest, and all that pass any `threshold`."""
    rounded = np.ascontiguousarray(test.sets, np.float32)

    def one_block(columns: slice) -> tuple[np.ndarray, np.ndarray, Passing]:
        block = _unit_columns(read_block(test.x, columns), test.groups)
        single, largest, codes = block.astype(np.float32), [], []
        step = max(_IMAGES_AT_ONCE, 2 * len(block))
        for start in range(0, len(rounded), step):
            images = rounded[start : start + step] @ single
            sizes = np.abs(images, out=images if threshold is None else None)
            largest.append(sizes.max(axis=1))
            if threshold is not None:
                codes.append(passing_codes(images, sizes > threshold, start, len(rounded)))
        true = test.sets[: len(test.outputs)] @ block
        return true, np.concatenate(largest), Passing(columns, np.concatenate(codes or [np.empty(0, int)]))

    true, largest, passing = zip(*map_blocks(one_block, test.x), strict=True)
    return np.hstack(true), _by_permutation(np.max(largest, axis=0), test) + _ROUNDING, list(passing)


def _by_permutation(values: np.ndarray, test: _Test) -> np.ndarray:
    """Returns the largest over the outputs, for each order of the labels but the true one."""
    return values.reshape(-1, len(test.outputs))[1:].max(axis=1)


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
