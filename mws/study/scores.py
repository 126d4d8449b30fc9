"""Scores of predictions, with intervals that treat the group, not the example, as the sample."""

from typing import Any, NamedTuple

import numpy as np

from mws.committee.intervals import student_quantile
from mws.committee.probabilities import class_scores
from mws.study.labels import Labels

Metrics = dict[str, Any]  # numbers; with several targets, lists of one for each

_CONFIDENCE = 0.95
# Cross-validation understates the final model, which learns from more examples than any fold. With this much
# more room above the score, intervals held on simulated studies of 4 to 80 groups.
HEADROOM = 1.35
_BATCH_VALUES = 1 << 21
_TRIALS_PER_CASE = 3  # an AUC near 0.5 is at best as sure as a share of this many trials for each rare case


class Estimate(NamedTuple):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


def losses(labels: Labels, outputs: np.ndarray) -> np.ndarray:
    """Returns each example's loss: a wrong label, or scaled squared error. The score is 1 less its mean."""
    if labels.classes is not None:
        return 1.0 * (class_scores(outputs).argmax(axis=1) != labels.codes)
    squared = np.where(labels.known, outputs - labels.targets, 0) ** 2
    variances = np.nanvar(labels.targets, axis=0)
    return np.mean(squared / np.where(variances > 0, variances, np.nan) / labels.known.mean(axis=0), axis=1)


def overlap_widening(folds: int) -> float:
    """Returns how much to widen an interval because the folds' models share most of their examples.

    It follows Nadeau and Bengio (2003), for one pass of cross-validation.
    """
    return float(np.sqrt(1 + folds / (folds - 1)))


def mean_of(values: np.ndarray, units: np.ndarray, widening: float = 1) -> Estimate:
    """Returns the mean of (examples,) values, by Student's t on a jackknife over the units."""
    spread = widening * _critical(units) * _jackknife_error(_means_without(values, units))
    return Estimate(float(values.mean()), float(values.mean() - spread), float(values.mean() + spread))


def score(labels: Labels, loss: np.ndarray, units: np.ndarray, widening: float = 1) -> Estimate:
    """Returns accuracy or R², both of which are one less the mean loss."""
    value, critical = float(1 - loss.mean()), widening * _critical(units)
    if labels.classes is not None:
        return _proportion(value, _means_without(loss, units), len(loss), units.max() + 1, critical)
    # R² is one less a ratio of two sums of squares, whose logarithm is close to normal.
    total = losses(labels, np.nanmean(labels.targets, axis=0))
    ratios = (_means_without(loss, units) + 1e-30) / (_means_without(total, units) + 1e-30)
    factor = np.exp(min(critical * _jackknife_error(np.log(ratios)), 50))
    return Estimate(value, float(1 - (1 - value) * factor), float(1 - (1 - value) / factor))


def auc(members: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Returns the area under the ROC curve of each column of scores (examples, ...), with ties as halves.

    `members` marks the examples of the class. The area is NaN where all or none are.
    """
    members, scores = np.moveaxis(members > 0, 0, -1), np.ascontiguousarray(np.moveaxis(scores, 0, -1))
    order = np.argsort(scores, axis=-1)
    ordered, places = np.take_along_axis(scores, order, -1), np.arange(scores.shape[-1], dtype=np.int32)
    starts = np.diff(ordered, axis=-1, prepend=-np.inf) != 0
    first = np.maximum.accumulate(np.where(starts, places, 0), axis=-1)
    last = np.minimum.accumulate(np.where(np.roll(starts, -1, -1), places, places[-1])[..., ::-1], -1)[
        ..., ::-1
    ]
    doubled_ranks, inside = np.empty_like(first), members.sum(axis=-1)
    np.put_along_axis(doubled_ranks, order, first + last, -1)
    with np.errstate(invalid="ignore"):
        return (np.sum(doubled_ranks * members, axis=-1) - inside * (inside - 1)) / (
            2 * inside * (len(places) - inside)
        )


def mean_auc(indicators: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Averages `auc` over the last axis, which runs over the classes. Absent classes are left out."""
    areas = auc(indicators, scores)
    with np.errstate(invalid="ignore"):
        return np.nansum(areas, axis=-1) / np.isfinite(areas).sum(axis=-1)


def auc_estimate(
    labels: Labels, probabilities: np.ndarray, units: np.ndarray, widening: float = 1
) -> Estimate:
    """Returns the AUC, or for several classes the mean of each against the rest."""
    chances, count = probabilities[:, -labels.targets.shape[1] :], units.max() + 1
    value, without, rarest = float(mean_auc(labels.targets, chances)), [], []
    trials = 0
    for members, column in zip(labels.targets.T > 0, chances.T, strict=True):
        if members.all() or not members.any():
            continue
        wins = (1 + np.sign(column[members, None] - column[~members])) / 2
        ours, theirs = units[members], units[~members]
        inside = np.sum(wins * (ours[:, None] == theirs), axis=1)
        lost = np.bincount(ours, wins.sum(axis=1) - inside, count) + np.bincount(
            theirs, wins.sum(axis=0), count
        )
        pairs = (len(ours) - np.bincount(ours, None, count)) * (
            len(theirs) - np.bincount(theirs, None, count)
        )
        without.append(np.where(pairs > 0, (wins.sum() - lost) / np.maximum(pairs, 1), wins.mean()))
        rarest.append(min(len(np.unique(ours)), len(np.unique(theirs))))
        # A jackknife cannot see how a class varies from one or two of its units.
        trials += _TRIALS_PER_CASE * (min(len(ours), len(theirs)) if rarest[-1] > 2 else rarest[-1])
    if not without:
        return Estimate(value, 0.0, 1.0)
    fewest = min(count, 2 * sum(rarest))
    return _proportion(value, np.mean(without, axis=0), trials, fewest, widening * _critical(units))


def roc_curve(members: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the false and the true positive rates, from (0, 0) to (1, 1)."""
    order = np.argsort(-scores, kind="stable")
    ends = np.append(np.flatnonzero(np.diff(scores[order])), len(scores) - 1)
    false, true = (np.append(0, np.cumsum(side[order])[ends]) for side in (~members, members))
    return false / false[-1], true / true[-1]


def confusion_matrix(labels: Labels, probabilities: np.ndarray) -> np.ndarray:
    """Returns the counts (true class, likeliest class)."""
    classes = probabilities.shape[1]
    return np.bincount(labels.codes * classes + probabilities.argmax(axis=1), minlength=classes**2).reshape(
        classes, -1
    )


def calibration_curve(labels: Labels, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the mean probability, how often it came true, and the count, in each fifth of the range."""
    stated = probabilities[:, -labels.targets.shape[1] :].ravel()
    bins = np.searchsorted([0.2, 0.4, 0.6, 0.8], stated)
    counts = np.bincount(bins)
    means = (
        np.bincount(bins, values)[counts > 0] / counts[counts > 0]
        for values in (stated, labels.targets.ravel())
    )
    return next(means), next(means), counts[counts > 0]


def class_metrics(labels: Labels, probabilities: np.ndarray, balanced: np.ndarray) -> Metrics:
    """Sensitivity and specificity are those of the `balanced` choices (examples,)."""
    truth, likeliest, present = labels.codes, probabilities.argmax(axis=1), np.unique(labels.codes)
    judged = present if labels.positive is None else [labels.positive]
    return {
        "auc": float(mean_auc(labels.targets, probabilities[:, -labels.targets.shape[1] :])),
        "balanced_accuracy": float(np.mean([np.mean(likeliest[truth == code] == code) for code in present])),
        "sensitivity": float(np.mean([_share(balanced[truth == code] == code) for code in judged])),
        "specificity": float(np.mean([_share(balanced[truth != code] != code) for code in judged])),
        "log_loss": float(-np.log(probabilities[np.arange(len(truth)), truth] + 1e-300).mean()),
    }


def value_metrics(targets: np.ndarray, outputs: np.ndarray, half_widths: np.ndarray) -> Metrics:
    """All are (examples, outputs), and the `half_widths` are those of 90% intervals."""
    columns = []
    for truth, predicted, radii in zip(targets.T, outputs.T, half_widths.T, strict=True):
        truth, predicted, radii = (values[~np.isnan(truth)] for values in (truth, predicted, radii))
        errors, count = predicted - truth, np.float64(len(truth))
        with np.errstate(divide="ignore", invalid="ignore"):
            spread, scatter, guessed = (each - each.sum() / count for each in (truth, errors, predicted))
            columns.append(
                {
                    "r2": 1 - errors @ errors / (spread @ spread or np.nan),
                    "rmse": np.sqrt(errors @ errors / count),
                    "mae": np.abs(errors).sum() / count,
                    "r": spread @ guessed / np.sqrt((spread @ spread) * (guessed @ guessed)),
                    "bias": errors.sum() / count,
                    "slope": spread @ guessed / (guessed @ guessed),
                    "sep": np.sqrt(scatter @ scatter / (count - 1)),
                    "rpd": np.sqrt(spread @ spread / (scatter @ scatter)),
                    "coverage_90": np.sum(np.abs(errors) <= radii) / count,
                }
            )
    return {name: np.squeeze([column[name] for column in columns]).tolist() for name in columns[0]}


def line_tests(truth: np.ndarray, predicted: np.ndarray) -> tuple[float, float]:
    """Returns the two-sided p-values of t-tests that the bias is 0, and that the slope is 1."""
    from scipy.special import stdtr

    count, errors, guessed = len(truth), truth - predicted, predicted - predicted.mean()
    with np.errstate(divide="ignore", invalid="ignore"):
        scatter, excess = errors - errors.mean(), guessed @ errors / (guessed @ guessed)
        bias = errors.mean() / np.sqrt(scatter @ scatter / (count - 1) / count)
        slope = excess / np.sqrt(
            np.sum((scatter - excess * guessed) ** 2) / (count - 2) / (guessed @ guessed)
        )
    return float(2 * stdtr(count - 1, -abs(bias))), float(2 * stdtr(count - 2, -abs(slope)))


def _share(marks: np.ndarray) -> float:
    return float(marks.mean()) if marks.size else np.nan


def _proportion(value: float, without: np.ndarray, most: float, units: float, critical: float) -> Estimate:
    """Wilson's interval, for as many independent trials as would be as uncertain as the jackknife finds."""
    variance = _jackknife_error(without) ** 2
    count = min(most, value * (1 - value) / variance) if variance > 1e-20 and 0 < value < 1 else units
    z = critical**2 / count
    middle, reach = (value + z / 2) / (1 + z), np.sqrt(z * value * (1 - value) + z**2 / 4) / (1 + z)
    return Estimate(
        value, max(0.0, min(value, float(middle - reach))), min(1.0, max(value, float(middle + reach)))
    )


def _means_without(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    return (values.sum() - np.bincount(units, values)) / (len(values) - np.bincount(units))


def _jackknife_error(estimates: np.ndarray) -> float:
    return float(np.sqrt((len(estimates) - 1) * estimates.var()))


def _critical(units: np.ndarray) -> float:
    return float(student_quantile(_CONFIDENCE, np.float64(units.max())))


def skill(labels: Labels, orders: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Returns R² or the AUC (orders,) of outputs (examples, orders, outputs), each under its order of labels.

    Outputs with only one column of orders serve for all.
    """
    statistics = []
    for some in np.array_split(
        np.arange(len(orders)), -(-labels.targets.size * len(orders) // _BATCH_VALUES)
    ):
        truth, own = labels.filled[orders[some].T], outputs if outputs.shape[1] == 1 else outputs[:, some]
        if labels.classes is not None:
            statistics.append(np.nan_to_num(mean_auc(truth, own), nan=0.5))
            continue
        known = labels.known[:, None]
        spread = truth - np.sum(truth * known, axis=0) / known.sum(axis=0)
        errors, totals = (np.sum(known * each**2, axis=0) for each in (own - truth, spread))
        statistics.append(1 - np.mean(errors / totals, axis=1))
    return np.concatenate(statistics)
