"""Scores a fitted model on an independent set. No JAX."""

import dataclasses
import functools
from typing import Any

import numpy as np

from mws.compute.lazy import some_rows
from mws.data.dataset import Dataset
from mws.data.messages import counted, listing
from mws.errors import InputError
from mws.study import findings, scores, verdict
from mws.study.copies import describe_copies, find_copies
from mws.study.dependence import Similarities
from mws.study.examples import checked_labels, opened, take_examples
from mws.study.permutation import PermutationTest, choose_exchange, permuted_orders
from mws.study.predictions import Predictions, Scored, fields_of
from mws.study.predictor import Predictor
from mws.study.screening import Screening
from mws.study.splits import codes_of, unit_means
from mws.study.units import FEWEST_UNITS, find_structure

_FEWEST_SCORED = 3
_OFTEN_REJECTED = 0.3


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Checked(Scored):
    """The part of `mws.Validation` that writes nothing. Copies of training examples are not in it."""

    data: Dataset  # the labels and IDs of the scored examples
    model: Predictor
    permutation: PermutationTest | None
    screening: Screening | None
    known: np.ndarray  # (examples,): true where the group has the name of a training group
    copies: np.ndarray  # the IDs of the examples that were left out
    findings: tuple[str, ...]

    @property
    def p_value(self) -> float | None:
        """How often permuted labels give as high an R² or AUC."""
        return self.permutation.p_value if self.permutation else None

    @property
    def has_skill(self) -> bool:
        """Whether the model beats chance on this set, beyond what luck would give."""
        return verdict.has_skill(self, self.permutation)

    @property
    def verdict(self) -> list[str]:
        """The conclusion as sentences, of which the first says whether there is skill."""
        return verdict.score_sentences(self, self.permutation, "the new examples'") + verdict.value_sentences(
            self.metrics
        )

    @functools.cached_property
    def metrics(self) -> scores.Metrics:
        """As for a `Result`. Values add `bias_p` and `slope_p`, t-tests of a bias of 0 and a slope of 1."""
        found = self.metrics_of(np.arange(len(self.units)))
        if self.labels.classes is not None:
            return found
        tests = []
        for known, truth, predicted in zip(
            self.labels.known.T, self.labels.targets.T, self.held_out.values.T, strict=True
        ):
            pairs = np.column_stack([truth, predicted])[known]
            tests.append(
                scores.line_tests(*unit_means(pairs, codes_of(self.units[known])).T)
                if known.any()
                else (np.nan,) * 2
            )
        return found | dict(zip(("bias_p", "slope_p"), np.squeeze(tests).T.tolist(), strict=True))

    @property
    def confusion(self) -> np.ndarray | None:
        """For classes, the counts (true class, likeliest class), in the order of the model's `classes`."""
        return (
            None
            if self.labels.classes is None
            else scores.confusion_matrix(self.labels, self.held_out.values)
        )

    @property
    def subsets(self) -> dict[str, dict[str, Any]]:
        """The `examples`, `score` and metrics of "all", "accepted", "known_groups" and "new_groups"."""
        masks = {"all": np.ones(len(self.known), bool)}
        if self.screening:
            masks["accepted"] = self.screening.accepted
        if self.known.any():
            masks |= {"known_groups": self.known, "new_groups": ~self.known}
        return {name: self.summary_of(np.flatnonzero(mask)) for name, mask in masks.items() if mask.any()}


def validate(
    model: Predictor,
    x: Any,
    y: Any,
    groups: Any,
    confounds: Any,
    impute: bool,
    permutations: int,
    level: float,
) -> dict[str, Any]:
    """Returns the fields of a `Checked`."""
    # The settings refuse a count that is negative or no whole number.
    permutations = dataclasses.replace(model.settings, permutations=permutations).permutations
    x = opened(model, x, groups is None and confounds is None, y is None, impute=impute)
    new = model.intake.take(x, groups, confounds, impute)
    every = checked_labels(model, x, new.x.shape[0], y, groups, confounds)
    labels, answers = model.labels_of(every), model.answers(new)
    copies = find_copies(model, x, new.x, every)
    rows = np.flatnonzero(~copies.seen)
    if len(rows) < _FEWEST_SCORED:
        raise InputError(
            f"Too few examples to score: {len(rows)}, beside {copies.seen.sum()} copied from the training "
            f"set. Give at least {_FEWEST_SCORED} that the model has not seen."
        )
    screening = model.screened(new, level, answers.outputs) if model.calibration else None
    data, labels = take_examples(every, rows), labels.of(rows)
    # One or two new sites cannot be the sample that the interval is over, so their examples are.
    few = data.groups is not None and len(np.unique(data.groups)) < FEWEST_UNITS
    study, varies = (
        dataclasses.replace(data, groups=None) if few else data,
        np.ptp(labels.filled, axis=0).any(),
    )
    similarities = Similarities(some_rows(new.x, rows), labels)
    structure = find_structure(
        study, labels, codes_of(copies.twins[rows]), similarities, model.settings.infer_groups and varies
    )
    predictions, test = Predictions.of(model.ensemble, answers).take(rows), None
    if permutations and varies:
        exchange = choose_exchange(
            labels, structure, study.groups is not None or bool(structure.reasons), False
        )
        orders = permuted_orders(exchange, permutations, model.settings.seed)
        statistics = scores.skill(labels, orders, predictions.values[:, None, -labels.targets.shape[1] :])
        test = PermutationTest.of(statistics, "the model", exchange, labels)
    known = np.zeros(len(rows), bool)
    if model.training and model.training.groups is not None and data.groups is not None:
        known = np.isin(data.groups.astype(str), model.training.groups.astype(str))
    scored = Scored(labels, predictions, structure.units, data.groups, widening=1, headroom=1)
    screening = screening and Screening(*(values[rows] for values in screening))
    found = [
        *describe_copies(model, every.ids, copies),
        *structure.describe_units("counted as"),
        *_about_the_set(model, data, known, screening, new.estimated[rows]),
    ]
    if varies:
        found += findings.describe_references(scored, data.ids, findings.doubtful_references(scored), None)
    own = {"data": data, "model": model, "permutation": test, "screening": screening, "known": known}
    return fields_of(scored) | own | {"copies": every.ids[copies.seen], "findings": tuple(found)}


def _about_the_set(
    model: Predictor, data: Dataset, known: np.ndarray, screening: Screening | None, estimated: np.ndarray
) -> list[str]:
    sentences = []
    if known.any() and data.groups is not None:
        sentences.append(
            f"{counted(known.sum(), 'example')} belong to groups that the model was trained on "
            f"({listing(np.unique(data.groups[known]))}). They are scored, and reported apart as known "
            "groups, since they do not show how it does on new ones."
        )
    if screening and (rejected := np.mean(~screening.accepted)) > _OFTEN_REJECTED:
        advice = " If they come from another instrument or site, mws transfer can move the model there."
        sentences.append(
            f"Screening rejects {rejected:.0%} of these examples.{advice * (not model.correction)}"
        )
    if estimated.any():
        sentences.append(
            f"{counted(estimated.sum(), 'missing value')} in "
            f"{counted(np.count_nonzero(estimated), 'example')} had to be estimated."
        )
    return sentences
