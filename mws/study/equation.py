"""A linear model as coefficients and an intercept, for use in any other program."""

from typing import NamedTuple

import numpy as np

from mws.committee.probabilities import class_scores
from mws.study.ensemble import blend_outputs
from mws.study.predictor import Predictor
from mws.views.transforms import LINEAR_TRANSFORMS

INTERCEPT = "(intercept)"


class Equation(NamedTuple):
    """The sum of each term times its coefficient is the target, or for classes the logit of their softmax."""

    terms: np.ndarray  # the intercept, the inputs, and last any confounds, as "age" or "site=A"
    coefficients: np.ndarray  # (terms, columns)
    columns: list[str]


def equation(model: Predictor, slopes: np.ndarray) -> Equation | None:
    """`slopes` is the model's sensitivity. Returns None unless the model is linear in an example's inputs."""
    ensemble, cleaning = model.ensemble, model.cleaning
    for voter, _ in ensemble.blended:
        if (
            voter.net.hidden
            or voter.net.kernel
            or ensemble.views[voter.view].transform not in LINEAR_TRANSFORMS
        ):
            return None
    if cleaning.center_groups or cleaning.thinned_to is not None:
        return None
    at_mean = blend_outputs(ensemble, model.products(model.mean_example[None], range(len(ensemble.views))))[0]
    inputs = np.arange(model.layout.size) if model.kept_inputs is None else model.kept_inputs
    terms, rows = (
        [[INTERCEPT], model.layout.titles[inputs].astype(str)],
        [at_mean - slopes @ model.mean_example, slopes.T[inputs]],
    )
    if (regressors := cleaning.regressors) and cleaning.slopes is not None:
        terms.append(
            [
                f"{name}={level}" if level else name
                for name, level in zip(regressors.names, regressors.levels, strict=True)
            ]
        )
        rows.append(-cleaning.slopes @ slopes.T)
        rows[0] -= regressors.means @ rows[-1]
    coefficients = np.vstack(rows)
    if softmax := ensemble.softmax:
        intercepts = class_scores(coefficients[:1]) + softmax.offsets
        coefficients = np.vstack(
            [intercepts, class_scores(coefficients[1:]) - class_scores(0 * coefficients[1:])]
        )
        coefficients /= softmax.temperature
    columns = list(model.target_names if model.classes is None else map(str, model.classes))
    return Equation(np.concatenate(terms), coefficients, columns)
