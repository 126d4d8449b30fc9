"""Scores in plain words. Each p-value stands beside the statistic that it tests."""

import numpy as np

from mws.data.messages import listing
from mws.study.permutation import SIGNIFICANCE, PermutationTest
from mws.study.predictions import FEWEST_FOR_R2, Scored
from mws.study.scores import Estimate, Metrics

METRIC_NAMES = {"r2": "R²", "accuracy": "accuracy", "auc": "AUC"}
BASELINE_NAMES = {"chance": "chance", "ridge": "ridge", "pls": "PLS", "confounds": "confounds alone"}


def has_skill(scored: Scored, test: PermutationTest | None) -> bool:
    """The model beats chance, by R² or the AUC, and the permutation test or the interval rules out luck."""
    gain, chance = (scored.auc, 0.5) if scored.auc else (scored.gain_over_chance, 0)
    return gain.value > chance and (gain.low > chance or bool(test and test.p_value <= SIGNIFICANCE))


def score_sentences(scored: Scored, test: PermutationTest | None, whose: str = "held-out") -> list[str]:
    """Returns sentences, of which the first says whether there is skill."""
    skilled, chance = has_skill(scored, test), scored.estimate(scored.constant_answer).value
    score = f"{METRIC_NAMES[scored.metric]} is {_with_interval(scored.score, *scored.interval)}"
    judged = f"{score}, where chance gives {chance:z.3f}"
    if (auc := scored.auc) and np.isnan(auc.value):
        return [f"These examples are all of one class, so skill cannot be judged. The {score}."]
    if np.isnan(scored.score):
        return ["The references are all equal, so skill cannot be judged."]
    if auc:
        judged = f"AUC is {_with_interval(*auc)}, where chance gives 0.5"
    sentences = [f"{'The target can be predicted' if skilled else 'No skill was found'}: {whose} {judged}."]
    if test:
        sentences.append(
            f"{test.model.capitalize()} has an {METRIC_NAMES[test.statistic]} of {test.observed:z.3f}, with "
            f"p = {test.p_value:.2g} ({len(test.null):,} permutations {test.scheme})."
        )
        if test.p_value <= SIGNIFICANCE and not skilled:
            sentences.append("That suggests some relation, but too weak a one for the model to beat chance.")
        if test.p_value > SIGNIFICANCE and skilled:
            sentences.append("That test shows no effect, so the verdict rests on the model's interval alone.")
    if auc and auc.high < 0.5 and scored.widening > 1:
        sentences.append(
            "Such a low AUC is no reversed signal. Where the held-out groups differ in their shares of the "
            "classes, each fold's model leans toward the classes that its own group lacks."
        )
    if auc:
        labels, metrics = scored.labels, scored.metrics
        assert labels.classes is not None
        of = "on average" if labels.positive is None else f"for {str(labels.classes[labels.positive])!r}"
        sentences.append(
            f"The {score}, where always naming the commonest class gives {chance:.3f}. At the threshold that "
            f"balances the classes, sensitivity {of} is {metrics['sensitivity']:.2f} and specificity "
            f"{metrics['specificity']:.2f}."
        )
    return sentences + _by_group(scored) * skilled


def about_confounds(
    alone: float, metric: str, uncorrected: dict[str, np.ndarray], is_linear: bool
) -> list[str]:
    """`alone` is the confounds' own score. `uncorrected` marks the held-out examples that kept each."""
    removal = "The confounds were removed from the inputs in each fold."
    if stayed := [name for name, rows in uncorrected.items() if rows.mean() > 0.5]:
        removal = f"The held-out examples were not corrected for {listing(stayed)}."
    warning = (
        "The nonlinear model that was asked for can recover them, so its score may be theirs. The default "
        "model stays linear where there are confounds."
    )
    return [
        f"{removal} The confounds alone have an {METRIC_NAMES[metric]} of {alone:z.3f}.",
        *[warning] * (not is_linear),
    ]


def _with_interval(value: float, low: float, high: float) -> str:
    return f"{value:z.3f} (95% interval {low:z.3f} to {high:z.3f})"


def _by_group(scored: Scored) -> list[str]:
    """A pooled score can come from differences between the groups, while it fails within each."""
    name, chance = ("score", 0) if scored.labels.classes is None else ("auc", 0.5)
    values = np.array([row[name] for row in scored.by_group if row["examples"] >= FEWEST_FOR_R2])
    values = values[np.isfinite(values)]
    if len(values) < 2:
        return []
    failed = np.sum(values <= chance)
    outcome = f"is no better than chance in {failed} of" if failed else "beats chance in all"
    return [
        f"Within single groups, {'R²' if name == 'score' else 'the AUC'} runs from {values.min():z.2f} to "
        f"{values.max():z.2f}, and {outcome} {len(values)}."
    ]


def value_sentences(metrics: Metrics) -> list[str]:
    """Says whether one target's predictions are biased or too flat, and how often their intervals held."""
    if not isinstance(metrics.get("bias_p"), float):
        return []
    return [
        f"The bias is {metrics['bias']:+z.3g} (p = {metrics['bias_p']:.2g} against 0), and the slope "
        f"{metrics['slope']:z.3g} (p = {metrics['slope_p']:.2g} against 1). The 90% intervals held "
        f"{metrics['coverage_90']:.0%} of the references."
    ]


def against_ridge(gain: Estimate, metric: str) -> str:
    style = "+z.3f" if gain.high - gain.low > 0.002 else "+z.2g"
    difference = "{} {}, 95% interval {} to {}".format(
        METRIC_NAMES[metric], *(format(v, style) for v in gain)
    )
    if gain.low > 0:
        return f"The model beats tuned ridge regression ({difference})."
    if gain.high < 0:
        return f"The model adds nothing to tuned ridge regression, which does better ({difference})."
    return f"The model adds nothing certain to tuned ridge regression ({difference})."
