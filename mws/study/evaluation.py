"""Nested cross-validation: whatever is fitted is fitted again inside each outer fold."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from mws.committee.members.signature import ridge_weights
from mws.compute.blocks import read_block
from mws.compute.devices import devices_for, divide
from mws.data.dataset import Dataset
from mws.settings import Settings
from mws.study import scores
from mws.study.baselines import Baselines
from mws.study.cleaning import Cleaning
from mws.study.confounds import regressor_values, uncorrected
from mws.study.ensemble import kept_inputs
from mws.study.fold import Fold, make_fold, standardise_together
from mws.study.labels import Labels
from mws.study.permutation import PermutationTest, permuted_orders
from mws.study.plan import Plan
from mws.study.predictions import Predictions, Scored
from mws.study.training import BY_SIZE, Padding, Trained, train
from mws.views.view import VIEWS

_BASELINE_VIEWS = (VIEWS["standardised"], VIEWS["raw"])
_STACKED_VALUES = 1 << 26  # entries of Gram matrices in one call to an accelerator


class Signatures(NamedTuple):
    """What the folds chose, where the model keeps only some inputs."""

    kept: list[np.ndarray]  # by each fold
    outputs: dict[int, np.ndarray]  # held out (examples, outputs), by the number of inputs

    def share_kept(self, inputs: np.ndarray) -> np.ndarray:
        """Returns the share of the folds that kept each of these inputs."""
        return np.mean([np.isin(inputs, own) for own in self.kept], axis=0)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Scored):
    """Held-out results, in the order of the examples."""

    folds: np.ndarray  # (examples,)
    baseline_outputs: dict[str, np.ndarray]
    permutation: PermutationTest | None
    uncorrected: dict[str, np.ndarray]  # by confound, the examples whose level their fold's training lacked
    signatures: Signatures | None

    @property
    def p_value(self) -> float | None:
        """The permutation test's, or None without permutations."""
        return self.permutation.p_value if self.permutation else None

    @property
    def baselines(self) -> dict[str, float]:
        """The same score for "chance", "ridge", "pls" and any "confounds" alone."""
        return {name: estimate.value for name, estimate in self._baselines.items()}

    @property
    def baseline_intervals(self) -> dict[str, tuple[float, float]]:
        """Their 95% intervals."""
        return {name: estimate[1:] for name, estimate in self._baselines.items()}

    @property
    def gain_over_ridge(self) -> scores.Estimate:
        """The score less tuned ridge's on the same folds, with its 95% interval."""
        return self.difference(self.held_out.values, self.baseline_outputs["ridge"])

    @property
    def scores_by_size(self) -> dict[int, scores.Estimate]:
        """For a signature, the held-out score with its 95% interval by the number of inputs."""
        if not self.signatures:
            return {}
        own = {len(self.signatures.kept[0]): self.held_out.values}
        return {
            size: self.estimate(outputs) for size, outputs in sorted((self.signatures.outputs | own).items())
        }

    @property
    def _baselines(self) -> dict[str, scores.Estimate]:
        chance = self.estimate(self.constant_answer).value  # a fact of the labels, not an estimate
        others = {name: self.estimate(outputs) for name, outputs in self.baseline_outputs.items()}
        return {"chance": scores.Estimate(chance, chance, chance), **others}


class _Tested(NamedTuple):
    """Each array has a row for each of a fold's held-out examples."""

    model: Predictions
    baselines: dict[str, np.ndarray]
    permuted: np.ndarray  # (test, 1 + permutations, outputs)
    uncorrected: dict[str, np.ndarray]
    by_size: dict[int, np.ndarray]  # of a signature


class CrossValidation:
    """The outer folds of one study."""

    def __init__(self, data: Dataset, plan: Plan, settings: Settings, folds: np.ndarray, whole: Fold) -> None:
        """`whole` is the fold of all examples. It lends the Gram matrices that no training set changes."""
        self.data, self.plan, self.settings, self.folds, self.whole = data, plan, settings, folds, whole
        self.orders = permuted_orders(plan.exchange, settings.permutations, settings.seed)
        self.sizes = np.bincount(folds)
        self.padding = Padding.of(plan.units, len(folds) - self.sizes.min())
        self.devices = devices_for(len(folds))
        self._made: dict[int, tuple[Fold, Cleaning]] = {}

    def share_passes(self) -> None:
        """Where the folds have the same cleaned inputs, forms their standardised Gram matrices together."""
        if not (self.data.impute or self.data.confounds):
            self._made = {index: self.fold(index) for index in range(len(self.sizes))}
            standardise_together([self.whole, *(fold for fold, _ in self._made.values())], _BASELINE_VIEWS[0])

    def fold(self, index: int) -> tuple[Fold, Cleaning]:
        """Returns a fold and lets go of it, so that its matrices are freed after its test."""
        made = self._made.pop(index, None)
        return made or make_fold(self.data, self.plan, np.flatnonzero(self.folds != index), self.whole)

    def batches(self, count: int) -> list[np.ndarray]:
        """Threads fill a CPU with one fit each. An accelerator takes as many at once as its memory allows."""
        together = _STACKED_VALUES // (self.padding.rows**2 * len(self.plan.lineup.views))
        each = 1 if self.devices[0].platform == "cpu" else max(1, min(together, count // len(self.devices)))
        return np.array_split(np.arange(count), -(-count // each))

    def run(self, first: Sequence[Any] = (), progress: bool = False) -> tuple[Evaluation, list[Any]]:
        """Tests every fold. The functions in `first` share the workers, and their results come back too."""
        tasks = [*first, *(lambda batch=batch: self._test(batch) for batch in self.batches(len(self.sizes)))]
        results = divide(lambda task: task(), tasks, self.devices, "Outer folds" if progress else None)
        positions = np.argsort(np.argsort(self.folds, kind="stable"))
        parts, kept = zip(*(pair for batch in results[len(first) :] for pair in batch), strict=True)
        sizes = set.intersection(
            *(set(part.by_size) for part in parts)
        )  # folds may differ in the inputs that vary
        parts = tuple(part._replace(by_size={size: part.by_size[size] for size in sizes}) for part in parts)
        tested = jax.tree.map(lambda *leaves: np.concatenate(leaves)[positions], *parts)
        evaluation = Evaluation(
            labels=self.plan.labels,
            held_out=tested.model,
            units=self.plan.units,
            group_names=self._group_names(),
            widening=scores.overlap_widening(len(self.sizes)),
            headroom=scores.HEADROOM,
            folds=self.folds,
            baseline_outputs={name: tested.baselines[name] for name in parts[0].baselines},
            permutation=self._permutation_test(tested.permuted) if self.settings.permutations else None,
            uncorrected=tested.uncorrected,
            signatures=Signatures(list(kept), tested.by_size) if self.settings.keep else None,
        )
        return evaluation, results[: len(first)]

    def train(self, jobs: Sequence[tuple[Fold, Labels]]) -> list[Trained]:
        return train(jobs, self.plan, self.settings.seed, self.padding, self.settings.keeps_weights_alone)

    def _test(self, batch: np.ndarray) -> list[tuple[_Tested, np.ndarray | None]]:
        made = [self.fold(index) for index in batch]
        # The baselines come first, so that their programs compile while another thread compiles the
        # committee.
        baselines = [self._baselines(*each) for each in made]
        trained = self.train([(fold, self.plan.labels) for fold, _ in made])
        results = []
        for (fold, cleaning), (outputs, permuted), own in zip(made, baselines, trained, strict=True):
            if self.settings.permute_full_model:
                permuted = self._permuted_model(fold, own)
            confounds = {name: values[fold.test] for name, values in self.data.confounds.items()}
            missed = dict.fromkeys(confounds, np.zeros(len(fold.test), bool))
            missed |= uncorrected(cleaning.regressors, confounds)
            by_size, kept = (
                (self._by_size(fold), kept_inputs(own.ensemble)) if self.settings.keep else ({}, None)
            )
            results.append(
                (
                    _Tested(Predictions.of(own.ensemble, own.held_out), outputs, permuted, missed, by_size),
                    kept,
                )
            )
        return results

    def _by_size(self, fold: Fold) -> dict[int, np.ndarray]:
        """Returns the held-out outputs of the signatures of other sizes that this fold chose."""
        x, targets = (
            fold.metric(_BASELINE_VIEWS[0]).view.of(fold.transformed("raw")),
            self.plan.labels.targets[fold.train],
        )
        outputs = {}
        chosen: dict[int, np.ndarray] = fold.own.get(BY_SIZE, dict)
        for size, columns in chosen.items():
            inputs = read_block(x, columns)
            inputs -= inputs[fold.train].mean(axis=0)
            weights = ridge_weights(inputs[fold.train], targets - targets.mean(axis=0))
            outputs[size] = targets.mean(axis=0) + inputs[fold.test] @ weights
        return outputs

    def _baselines(self, fold: Fold, cleaning: Cleaning) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Returns each baseline's outputs, and ridge's under every permutation."""
        labels, classes = self.plan.labels, self.plan.labels.classes is not None
        orders = self.orders[:1] if self.settings.permute_full_model else self.orders
        shape, alone = (len(fold.test), labels.targets.shape[1]), None
        outputs, permuted = (
            {"ridge": np.zeros(shape), "pls": np.zeros(shape)},
            np.zeros((shape[0], len(orders), shape[1])),
        )
        if cleaning.regressors:
            outputs["confounds"] = np.tile(labels.filled[fold.train].mean(axis=0), (shape[0], 1))
            inputs = regressor_values(cleaning.regressors, self.data.confounds)
            alone = Fold(inputs, fold.train) if np.ptp(inputs[fold.train], axis=0).any() else None
        for rows, columns in labels.patterns:
            setup = (
                rows[fold.train],
                self.plan.units[fold.train],
                self.settings.seed,
                self.padding,
                self.sizes.max(),
            )
            sets = labels.filled[:, columns][orders.T[fold.train]]
            fits = Baselines([fold.metric(view) for view in _BASELINE_VIEWS], *setup)
            outputs["ridge"][:, columns], each = fits.ridge(sets, classes)
            permuted[:, :, columns] = each.contrasts if classes else each.predictions
            outputs["pls"][:, columns] = fits.pls(sets[:, 0], classes)
            if alone:
                fits = Baselines([alone.metric(view) for view in _BASELINE_VIEWS], *setup)
                outputs["confounds"][:, columns] = fits.ridge(sets[:, :1], classes)[0]
        return outputs, permuted.astype(np.float32) if classes else permuted

    def _permuted_model(self, fold: Fold, true: Trained) -> np.ndarray:
        def values(trained: Trained) -> np.ndarray:
            return Predictions.of(trained.ensemble, trained.held_out).values[
                :, -self.plan.labels.targets.shape[1] :
            ]

        orders, found = self.orders[1:], [values(true)]
        for batch in self.batches(len(orders)) if len(orders) else ():
            found += map(values, self.train([(fold, self.plan.labels.of(order)) for order in orders[batch]]))
        return np.stack(found, axis=1)

    def _permutation_test(self, permuted: np.ndarray) -> PermutationTest:
        model = "the full model" if self.settings.permute_full_model else "tuned ridge"
        statistics = scores.skill(self.plan.labels, self.orders, permuted)
        return PermutationTest.of(statistics, model, self.plan.exchange, self.plan.labels)

    def _group_names(self) -> np.ndarray | None:
        """A group that was found goes by the ID of its first example."""
        if self.data.groups is not None or not self.plan.grouped:
            return self.data.groups
        return self.data.ids[np.unique(self.plan.units, return_index=True)[1][self.plan.units]]
