"""Every metric against scikit-learn or SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn import calibration, metrics

from mws.study import scores
from mws.study.labels import encode

ROWS = np.arange(40)


@pytest.mark.parametrize("seed", range(5))
def test_metrics_of_values(seed):
    y, noise = np.random.default_rng(seed).normal(size=(2, 40))
    predicted, labels = 0.2 + 0.8 * y + noise / 2, encode(y, "auto")
    errors, line = predicted - y, stats.linregress(predicted, y)
    expected = {
        "r2": metrics.r2_score(y, predicted),
        "rmse": metrics.root_mean_squared_error(y, predicted),
        "mae": metrics.mean_absolute_error(y, predicted),
        "r": stats.pearsonr(y, predicted).statistic,
        "bias": errors.mean(),
        "slope": line.slope,
        "sep": stats.tstd(errors),
        "rpd": stats.tstd(y) / stats.tstd(errors),
        "coverage_90": np.mean(np.abs(errors) <= 0.5),
    }
    assert scores.value_metrics(y[:, None], predicted[:, None], np.full((40, 1), 0.5)) == pytest.approx(
        expected
    )
    assert scores.score(labels, scores.losses(labels, predicted[:, None]), ROWS).value == pytest.approx(
        expected["r2"]
    )
    tests = stats.ttest_rel(predicted, y).pvalue, stats.linregress(predicted, errors).pvalue
    assert_allclose(scores.line_tests(y, predicted), tests)
    assert_allclose(scores.mean_of(y, ROWS)[1:], stats.ttest_1samp(y, 0).confidence_interval(), atol=1e-3)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("seed", range(5))
def test_metrics_of_classes(seed, classes):
    rng = np.random.default_rng(seed)
    y = rng.permutation(ROWS % 7 % classes)
    chances = special.softmax(
        np.round(rng.normal(size=(40, classes)) + np.eye(classes)[y]), axis=1
    )  # with ties
    labels, likeliest, balanced = (
        encode(y, "classification"),
        chances.argmax(axis=1),
        rng.integers(classes, size=40),
    )
    judged = [1] if classes == 2 else range(classes)
    expected = {
        "auc": metrics.roc_auc_score(y, chances[:, 1] if classes == 2 else chances, multi_class="ovr"),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, likeliest),
        "sensitivity": np.mean([metrics.recall_score(y == k, balanced == k) for k in judged]),
        "specificity": np.mean([metrics.recall_score(y != k, balanced != k) for k in judged]),
        "log_loss": metrics.log_loss(y, chances),
    }
    assert scores.class_metrics(labels, chances, balanced) == pytest.approx(expected)
    assert_allclose(scores.confusion_matrix(labels, chances), metrics.confusion_matrix(y, likeliest))
    curve = metrics.roc_curve(y == 1, chances[:, 1], drop_intermediate=False)
    assert_allclose(scores.roc_curve(y == 1, chances[:, 1]), curve[:2])
    if classes == 2:
        happened, stated = calibration.calibration_curve(y, chances[:, 1], n_bins=5)
        assert_allclose(scores.calibration_curve(labels, chances)[:2], [stated, happened])


def test_intervals_cover_the_truth_when_subjects_differ():
    rng, groups, hits = np.random.default_rng(1), np.arange(120) // 10, []
    for _ in range(300):
        y = rng.normal(size=120)
        errors = 0.5 * rng.normal(size=12)[groups] + 0.5 * rng.normal(size=120)
        wrong = rng.random(120) < rng.uniform(0, 0.6, 12)[groups]
        r2 = scores.score(encode(y, "auto"), errors**2 / y.var(), groups)
        accuracy = scores.score(encode(y > 0, "auto"), 1.0 * wrong, groups)
        auc = scores.auc_estimate(encode(y > 0, "auto"), ((y > 0) + errors)[:, None], groups)
        hits.append(
            [
                r2.low < 0.5 < r2.high,
                accuracy.low < 0.7 < accuracy.high,
                auc.low < stats.norm.cdf(1) < auc.high,
            ]
        )
    assert (np.abs(np.mean(hits, axis=0) - 0.95) < 0.04).all()
