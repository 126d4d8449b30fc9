"""Scores of held-out predictions, with intervals that treat the group, not the example, as the sample."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from mws.study.design import Design, class_scores


class Estimate(NamedTuple):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


def losses(design: Design, outputs: np.ndarray) -> np.ndarray:
    """Returns each example's loss: a wrong label, or squared error over the targets' variance."""
    if design.classes is None:
        return np.mean((outputs - design.targets) ** 2 / design.targets.var(axis=0), axis=1)
    return 1.0 * (class_scores(outputs).argmax(axis=1) != class_scores(design.targets).argmax(axis=1))


def overlap_widening(folds: int) -> float:
    """Returns how much to widen an interval because the folds' models share most of their examples.

    It follows Nadeau and Bengio (2003), for one pass of cross-validation.
    """
    return float(np.sqrt(1 + folds / (folds - 1)))


def mean_of(values: np.ndarray, units: np.ndarray, widening: float = 1) -> Estimate:
    """Returns the mean of (examples,) values, by Student's t on a jackknife over the units."""
    spread = widening * _critical(units) * _jackknife_error(_means_without(values, units))
    return Estimate(float(values.mean()), float(values.mean() - spread), float(values.mean() + spread))


def score(design: Design, loss: np.ndarray, widening: float = 1) -> Estimate:
    """Returns accuracy or R², both of which are one less the mean loss."""
    value, units = float(1 - loss.mean()), design.units
    critical = widening * _critical(units)
    if design.classes is None:
        # R² is one less a ratio of two sums of squares, whose logarithm is close to normal.
        total = losses(design, design.targets.mean(axis=0))
        ratios = (_means_without(loss, units) + 1e-30) / (_means_without(total, units) + 1e-30)
        factor = np.exp(critical * _jackknife_error(np.log(ratios)))
        return Estimate(value, float(1 - (1 - value) * factor), float(1 - (1 - value) / factor))
    # Wilson's interval, for as many independent examples as would be as uncertain.
    variance = _jackknife_error(_means_without(loss, units)) ** 2
    count = min(len(loss), value * (1 - value) / variance) if variance > 1e-20 else units.max() + 1
    z = critical**2 / count
    middle, reach = (value + z / 2) / (1 + z), np.sqrt(z * value * (1 - value) + z**2 / 4) / (1 + z)
    return Estimate(
        value, max(0.0, min(value, float(middle - reach))), min(1.0, max(value, float(middle + reach)))
    )


def other_metrics(
    design: Design, outputs: np.ndarray, radii: np.ndarray | None
) -> dict[str, float | list[float]]:
    """`outputs` are class probabilities, or values with the half-widths `radii` of their 90% intervals."""
    if radii is None:
        truth = class_scores(design.targets).argmax(axis=1)
        recalls = np.bincount(truth, outputs.argmax(axis=1) == truth) / np.bincount(truth)
        log_loss = -np.log(outputs[np.arange(len(truth)), truth] + 1e-300).mean()
        return {"balanced_accuracy": float(recalls.mean()), "log_loss": float(log_loss)}
    errors = outputs - design.targets
    squared = np.mean(errors**2, axis=0)
    columns = {
        "r2": 1 - squared / design.targets.var(axis=0),
        "rmse": np.sqrt(squared),
        "coverage_90": np.mean(np.abs(errors) <= radii, axis=0),
    }
    return {name: values.squeeze().tolist() for name, values in columns.items()}


def _means_without(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    return (values.sum() - np.bincount(units, values)) / (len(values) - np.bincount(units))


def _jackknife_error(estimates: np.ndarray) -> float:
    return float(np.sqrt((len(estimates) - 1) * estimates.var()))


def _critical(units: np.ndarray) -> float:
    return float(stdtrit(units.max(), 0.975))
