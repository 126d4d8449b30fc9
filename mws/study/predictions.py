"""Predictions beside their true labels, from which cross-validation and validation are both scored."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np

from mws.committee.intervals import LEVEL
from mws.committee.probabilities import probabilities
from mws.study import scores
from mws.study.ensemble import Answers, Ensemble, balanced_choice, half_widths
from mws.study.labels import Labels
from mws.study.splits import codes_of

FEWEST_FOR_R2 = 5  # examples of a group


class Predictions(NamedTuple):
    """One row for each example."""

    values: np.ndarray  # (examples, outputs) in the targets' units, or (examples, classes) probabilities
    half_widths: np.ndarray | None = None  # of 90% intervals, for values
    balanced: np.ndarray | None = None  # (examples,) the class that is chosen to balance the classes

    @classmethod
    def of(cls, ensemble: Ensemble, answers: Answers, level: float = LEVEL) -> "Predictions":
        if ensemble.softmax is None:
            return cls(answers.outputs, half_widths(ensemble, answers, level))
        chances = probabilities(ensemble.softmax, answers.outputs)
        return cls(chances, balanced=balanced_choice(ensemble, chances))

    def take(self, rows: np.ndarray) -> "Predictions":
        return Predictions(*(None if part is None else part[rows] for part in self))  # type: ignore[arg-type]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Scored:
    """Predictions of examples that the model did not see, and how good they are."""

    labels: Labels
    held_out: Predictions
    units: np.ndarray  # (examples,), from 0: the independent samples
    group_names: np.ndarray | None  # (examples,)
    widening: float  # of the intervals, where the predictions come from models that share examples
    headroom: float  # of their upper ends, where those models had fewer examples than the final one

    @property
    def task(self) -> str:
        """ "regression" or "classification"."""
        return self.labels.task

    @property
    def metric(self) -> str:
        """The name of the score: "r2" or "accuracy"."""
        return "r2" if self.labels.classes is None else "accuracy"

    @property
    def score(self) -> float:
        """R², averaged over the targets, or accuracy."""
        return self.estimate(self.held_out.values).value

    @property
    def interval(self) -> tuple[float, float]:
        """The score's 95% interval."""
        return self.estimate(self.held_out.values)[1:]

    @functools.cached_property
    def auc(self) -> scores.Estimate | None:
        """The AUC with its 95% interval, or None for values. With several classes, the mean of each's."""
        if self.labels.classes is None:
            return None
        return scores.auc_estimate(self.labels, self.held_out.values, self.units, self.widening)

    @functools.cached_property
    def metrics(self) -> scores.Metrics:
        """Other measures by name. With several targets, each is a list."""
        return self.metrics_of(np.arange(len(self.units)))

    @property
    def predictions(self) -> np.ndarray:
        """Values (examples,) or (examples, targets), or the likeliest labels."""
        values, classes = self.held_out.values, self.labels.classes
        return one_column_flat(values) if classes is None else classes[values.argmax(axis=1)]

    @property
    def probabilities(self) -> np.ndarray | None:
        """(examples, classes), in the order of the model's `classes`."""
        return None if self.labels.classes is None else self.held_out.values

    @property
    def low(self) -> np.ndarray | None:
        """The lower ends of the 90% prediction intervals, shaped like the predictions."""
        values, widths, _ = self.held_out
        return None if widths is None else one_column_flat(values - widths)

    @property
    def high(self) -> np.ndarray | None:
        """Their upper ends."""
        values, widths, _ = self.held_out
        return None if widths is None else one_column_flat(values + widths)

    @property
    def gain_over_chance(self) -> scores.Estimate:
        """The score less that of the best constant answer, with its 95% interval."""
        return self.difference(self.held_out.values, self.constant_answer)

    @functools.cached_property
    def by_group(self) -> list[dict[str, Any]]:
        """For each group, its `group`, its number of `examples`, its `score` and some other measures."""
        if self.group_names is None:
            return []
        codes, shown = codes_of(self.group_names), ("rmse", "bias", "auc")
        groups = (np.flatnonzero(codes == code) for code in range(codes.max() + 1))
        return [{"group": str(self.group_names[rows[0]]), **self.summary_of(rows, shown)} for rows in groups]

    @property
    def constant_answer(self) -> np.ndarray:
        # A fold's own mean or majority leans against the rows that it lacks, which would flatter any model.
        return np.broadcast_to(np.nanmean(self.labels.targets, axis=0), self.labels.targets.shape)

    def estimate(self, outputs: np.ndarray) -> scores.Estimate:
        loss = scores.losses(self.labels, outputs)
        found = scores.score(self.labels, loss, self.units, self.widening)
        return found._replace(
            high=scores.score(self.labels, loss, self.units, self.widening * self.headroom).high
        )

    def difference(self, outputs: np.ndarray, others: np.ndarray) -> scores.Estimate:
        """Returns the score of `outputs` less that of the `others`, paired by example."""
        ours, theirs = (scores.losses(self.labels, each) for each in (outputs, others))
        return scores.mean_of(theirs - ours, self.units, self.widening)

    def metrics_of(self, rows: np.ndarray) -> scores.Metrics:
        values, widths, balanced = self.held_out.take(rows)
        if widths is not None:
            return scores.value_metrics(self.labels.targets[rows], values, widths)
        assert balanced is not None
        return scores.class_metrics(self.labels.of(rows), values, balanced)

    def summary_of(self, rows: np.ndarray, shown: tuple[str, ...] | None = None) -> dict[str, Any]:
        """Scores some examples by themselves. R² is about their own mean, and is NaN for very few."""
        metrics = self.metrics_of(rows)
        if self.labels.classes is None:
            score = float(np.mean(metrics["r2"])) if len(rows) >= FEWEST_FOR_R2 else np.nan
        else:
            score = float(np.mean(self.held_out.values[rows].argmax(axis=1) == self.labels.codes[rows]))
        return {"examples": len(rows), "score": score} | {
            name: metrics[name] for name in shown or metrics if name in metrics
        }


def one_column_flat(outputs: np.ndarray) -> np.ndarray:
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs


def fields_of(record: Any) -> dict[str, Any]:
    """Returns a dataclass's fields, without the values that it has cached."""
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
