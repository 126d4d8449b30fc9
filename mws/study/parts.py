"""Scores regions, gene sets, bands and spheres by themselves, on the study's own folds."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mws.committee.probabilities import class_scores
from mws.compute.blocks import Columns, read_block
from mws.compute.devices import divide
from mws.compute.lazy import transformed
from mws.compute.precision import working_dtype
from mws.compute.products import gram
from mws.compute.programs import Program
from mws.core.ridge import held_out_ridge
from mws.data.layout import Layout
from mws.data.parts import Parts
from mws.study import scores
from mws.study.evaluation import CrossValidation, Evaluation
from mws.study.labels import Labels
from mws.study.permutation import p_values, permuted_orders

PART_DECAYS = np.logspace(-6, 2, 9)
SPHERE_DECAY = 0.3  # times the sphere's mean squared norm: tuning it would cost several times as much
_BATCH_VALUES = 1 << 20  # of Gram matrices, or of predictions
_ACCELERATOR_BATCHES = 32

held_out_program = Program(held_out_ridge)


class PartScores(NamedTuple):
    """Each part's held-out results, in the order of `parts`. An estimate is a value with its 95% interval."""

    parts: Parts
    alone: list[scores.Estimate]  # R² or accuracy
    statistic: np.ndarray  # (parts,) what the p-value tests: R², or for classes the AUC
    corrected_p: np.ndarray | None  # over all parts; None without permutations
    behind_best: list[scores.Estimate]  # the best part's score less this one's
    loss_without: list[scores.Estimate]  # what the score of all the inputs falls by without this part
    whole: scores.Estimate  # the same ridge on all the inputs


class Searchlight(NamedTuple):
    """For the sphere around each voxel."""

    score: np.ndarray  # (inputs,) R² or accuracy
    statistic: np.ndarray  # (inputs,) what the p-value tests: R², or for classes the AUC
    corrected_p: np.ndarray | None  # over all spheres


class _Stage(NamedTuple):
    """Folds that see the same inputs."""

    x: Columns
    fold_rows: np.ndarray  # (folds, rows), padded with the number of examples


def _stages(validation: CrossValidation, standardise: bool) -> list[_Stage]:
    """One stage serves all folds, unless each cleans or scales the inputs by its own training rows."""
    folds, data = validation.folds, validation.data
    rows = np.full((len(validation.sizes), validation.sizes.max()), len(folds), np.int32)
    for index, own in enumerate(rows):
        own[: validation.sizes[index]] = np.flatnonzero(folds == index)
    if not (standardise or data.impute or data.confounds):
        return [_Stage(validation.whole.x, rows)]

    def stage(index: int) -> _Stage:
        fold = validation.fold(index)[0]

        def scaled(block: np.ndarray, _: Any) -> np.ndarray:
            spreads = block[fold.train].std(axis=0)
            return block / np.where(spreads > 1e-12 * np.abs(block[fold.train[0]]), spreads, np.inf)

        return _Stage(transformed(fold.x, scaled) if standardise else fold.x, rows[index : index + 1])

    return [stage(index) for index in range(len(rows))]


def _predictions(
    stages: Sequence[_Stage], grams_of: Callable[[int], np.ndarray], sets: np.ndarray, decays: Any
) -> np.ndarray:
    """Returns held-out outputs (parts, examples, sets, outputs). `grams_of` takes a stage's index."""
    dtype, found = working_dtype(), []
    for index, stage in enumerate(stages):
        arguments = (np.asarray(each, dtype) for each in (grams_of(index), sets))
        outputs = held_out_program(*arguments, stage.fold_rows, np.asarray(decays, dtype))
        found.append(outputs.reshape(len(outputs), -1, *sets.shape[1:]))
    places = np.argsort(np.concatenate([stage.fold_rows.ravel() for stage in stages]), kind="stable")[
        : len(sets)
    ]
    return np.take(found[0] if len(found) == 1 else np.hstack(found), places, axis=1)


def _in_batches(
    validation: CrossValidation, count: int, sets: np.ndarray, function: Any, title: str | None
) -> Any:
    """Calls `function` on equal batches of indices, on every device, and joins each of its results."""
    most = _BATCH_VALUES // (len(sets) * max(len(sets), sets[0].size))
    most = max(1, most * (1 if validation.devices[0].platform == "cpu" else _ACCELERATOR_BATCHES))
    number = -(-count // most)
    batches = np.resize(
        np.arange(count), (number, -(-count // number))
    )  # the last is filled up from the first
    return list(zip(*divide(function, list(batches), validation.devices, title), strict=True))


def score_parts(
    parts: Parts, validation: CrossValidation, evaluation: Evaluation, progress: bool
) -> PartScores:
    """A table's inputs are standardised, since they may differ in their units. Images and curves are not."""
    labels, orders, count = evaluation.labels, validation.orders, len(parts.columns)
    stages = _stages(validation, validation.data.layout.kind == "table" and not validation.plan.traits.curve)
    wholes, sets = [gram(stage.x) for stage in stages], labels.targets[orders.T]

    def test(batch: np.ndarray) -> tuple[np.ndarray, ...]:
        @functools.cache
        def grams(stage: int) -> np.ndarray:
            blocks = (read_block(stages[stage].x, parts.columns[part], center=True) for part in batch)
            return np.array([block @ block.T for block in blocks])

        def rests(stage: int) -> np.ndarray:
            rest = wholes[stage] - grams(stage)  # of a part that is everything, only rounding is left
            return rest * (np.trace(rest, axis1=1, axis2=2) > 1e-9 * np.trace(wholes[stage]))[:, None, None]

        alone = _predictions(stages, grams, sets, PART_DECAYS)
        statistics = np.array([scores.skill(labels, orders, outputs) for outputs in alone])
        return (
            alone[:, :, 0].copy(),
            _predictions(stages, rests, sets[:, :1], PART_DECAYS)[:, :, 0],
            statistics,
        )

    results = _in_batches(validation, count, sets, test, "Parts" if progress else None)
    alone, without, statistics = (np.concatenate(each)[:count] for each in results)
    whole = _predictions(stages, lambda stage: wholes[stage][None], sets[:, :1], PART_DECAYS)[0, :, 0]
    estimates = [evaluation.estimate(outputs) for outputs in alone]
    best = alone[np.argmax([estimate.value for estimate in estimates])]
    return PartScores(
        parts=parts,
        alone=estimates,
        statistic=statistics[:, 0],
        corrected_p=p_values(statistics[:, 0], statistics[:, 1:].max(axis=0)) if len(orders) > 1 else None,
        behind_best=[evaluation.difference(best, outputs) for outputs in alone],
        loss_without=[evaluation.difference(whole, outputs) for outputs in without],
        whole=evaluation.estimate(whole),
    )


def searchlight(validation: CrossValidation, progress: bool) -> Searchlight:
    settings, labels, layout = validation.settings, validation.plan.labels, validation.data.layout
    assert settings.searchlight is not None
    stages, neighbours = _stages(validation, standardise=False), sphere_finder(layout, settings.searchlight)
    orders = permuted_orders(validation.plan.exchange, settings.searchlight_permutations, settings.seed)
    sets = labels.targets[orders.T]

    def test(batch: np.ndarray) -> tuple[np.ndarray, ...]:
        needed, places = np.unique(spheres := neighbours(batch), return_inverse=True)

        def grams(stage: int) -> np.ndarray:
            voxels = (
                read_block(stages[stage].x, np.maximum(needed, 0), center=True).T * (needed >= 0)[:, None]
            )
            blocks = np.ascontiguousarray(voxels)[places.reshape(spheres.shape)]
            return blocks.swapaxes(1, 2) @ blocks

        score, found = _scores(labels, sets, _predictions(stages, grams, sets, [SPHERE_DECAY]))
        return score, found[:, 0].copy(), found[:, 1:].max(axis=0)

    *own, largest = _in_batches(validation, layout.size, sets, test, "Searchlight" if progress else None)
    score, statistic = (np.concatenate(each)[: layout.size] for each in own)
    return Searchlight(
        score, statistic, p_values(statistic, np.max(largest, axis=0)) if len(orders) > 1 else None
    )


def _scores(labels: Labels, sets: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns R² or accuracy (parts,) for the true labels, and R² or the AUC (parts, sets).

    It overwrites `outputs` (parts, examples, sets, outputs).
    """
    if labels.classes is not None:
        right = class_scores(outputs[:, :, 0]).argmax(axis=-1) == labels.codes
        return right.mean(axis=1), np.nan_to_num(
            scores.mean_auc(sets[:, None], outputs.swapaxes(0, 1)), nan=0.5
        )
    outputs -= sets
    found = 1 - np.mean(np.einsum("bnsk,bnsk->bsk", outputs, outputs) / sets.var(axis=0), axis=2) / len(sets)
    return found[:, 0].copy(), found


def sphere_finder(layout: Layout, radius: float) -> Callable[[np.ndarray], np.ndarray]:
    """Returns the function from some inputs to those within `radius` mm of each, with -1 outside the mask."""
    assert layout.shape is not None
    shape, steps = np.array((*layout.shape, 1, 1)[:3]), layout.placement[:3, :3]
    reach = np.minimum(radius * np.linalg.norm(np.linalg.pinv(steps), axis=1) + 1e-6, shape - 1).astype(int)
    offsets = np.indices(2 * reach + 1).reshape(3, -1).T - reach
    offsets = offsets[np.linalg.norm(offsets @ steps.T, axis=1) <= radius * (1 + 1e-6)]
    inputs = layout.to_volume(np.arange(layout.size), fill=-1).reshape(shape)
    padded = np.pad(inputs, np.column_stack([reach, reach]), constant_values=-1)
    centres, flat = np.flatnonzero(padded >= 0), padded.ravel()
    jumps = offsets @ (np.array(padded.strides) // padded.itemsize)
    return lambda some: flat[centres[some, None] + jumps]
