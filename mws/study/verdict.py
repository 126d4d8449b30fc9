"""An evaluation in plain words."""

from mws.settings import Settings
from mws.study.evaluation import Evaluation
from mws.study.lineup import is_linear_with_confounds

SIGNIFICANCE = 0.05
METRIC_NAMES = {"r2": "R²", "accuracy": "accuracy"}
BASELINE_NAMES = {"chance": "chance", "ridge": "ridge", "pls": "PLS", "confounds": "confounds alone"}


def has_skill(evaluation: Evaluation) -> bool:
    """The model beats the best constant answer, and by the permutation test or the interval it is no luck."""
    significant = evaluation.p_value is not None and evaluation.p_value <= SIGNIFICANCE
    return evaluation.gain_over_chance.value > 0 and (significant or evaluation.gain_over_chance.low > 0)


def verdict(evaluation: Evaluation, settings: Settings) -> list[str]:
    """Returns sentences, of which the first says whether there is skill."""
    low, high = evaluation.interval
    score = (
        f"held-out {METRIC_NAMES[evaluation.metric]} is {evaluation.score:z.3f} (95% interval {low:z.3f} to "
        f"{high:z.3f}), where chance gives {evaluation.baselines['chance']:z.3f}"
    )
    skilled = has_skill(evaluation)
    sentences = [f"The target can be predicted: {score}." if skilled else f"No skill was found: {score}."]
    if test := evaluation.permutation:
        sentences.append(
            f"A permutation test of {test.model} gives p = {test.p_value:.2g} "
            f"({len(test.null):,} permutations {test.scheme})."
        )
        if test.p_value <= SIGNIFICANCE and not skilled:
            sentences.append("That suggests some relation, but too weak a one to beat a constant answer.")
    if skilled:
        sentences.append(_against_ridge(evaluation))
    if (alone := evaluation.baselines.get("confounds")) is not None:
        sentences.append(
            f"The confounds were removed from the inputs in each fold. Alone they score {alone:z.3f}."
        )
        if not is_linear_with_confounds(settings):
            sentences.append(
                "The nonlinear model that was asked for can recover them, so its score may be theirs. The "
                "default model stays linear where there are confounds."
            )
    return sentences


def _against_ridge(evaluation: Evaluation) -> str:
    gain = evaluation.gain_over_ridge
    difference = f"{gain.value:+z.3f}, 95% interval {gain.low:+z.3f} to {gain.high:+z.3f}"
    if gain.low > 0:
        return f"The model beats tuned ridge regression ({difference})."
    if gain.high < 0:
        return f"The model adds nothing to tuned ridge regression, which does better ({difference})."
    return f"The model adds nothing certain to tuned ridge regression ({difference})."
