"""A fitted committee as a model holds it, and its answers. For NumPy or JAX arrays.

An outer fold reads the products from its Gram matrices and a saved model computes them, but both answer here.
"""

import statistics
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mws.committee import intervals
from mws.committee.intervals import Intervals
from mws.committee.net import Net, Products, net_outputs
from mws.committee.probabilities import Softmax, class_scores
from mws.core.arrays import Array
from mws.errors import InputError
from mws.views.view import FittedView


class Voter(NamedTuple):
    """A net that has a say in the blend or in the uncertainty."""

    kind: str  # the member's name
    view: int
    net: Net
    whitening: np.ndarray | None = None  # (p, p), where the net's posterior variance is its say


class Ensemble(NamedTuple):
    """Nets that predict standardised targets, and what turns their blend into an answer."""

    voters: tuple[Voter, ...]
    views: tuple[FittedView, ...]
    weights: np.ndarray  # (voters, outputs); each column sums to one
    votes: np.ndarray  # (voters, outputs)
    target_mean: np.ndarray  # (outputs,)
    target_scale: np.ndarray  # (outputs,)
    tried: np.ndarray  # "kind on view" of every net that was trained
    varying: np.ndarray | None = None  # the indices of the inputs that vary in training; None is all
    intervals: Intervals | None = None  # for values
    softmax: Softmax | None = None  # for classes

    @property
    def blended(self) -> list[tuple[Voter, np.ndarray]]:
        """The voters that have weight in the blend, with their weights (outputs,), the heaviest first."""
        order = np.argsort(-self.weights.mean(axis=1), kind="stable")
        return [(self.voters[index], self.weights[index]) for index in order if self.weights[index].any()]


class Answers(NamedTuple):
    """All are (new, outputs)."""

    outputs: np.ndarray  # targets, or class indicators before calibration
    uncertainty: np.ndarray  # see `mws.committee.intervals`
    added_variance: np.ndarray | None = None  # from estimated inputs, in the targets' units


def blend_outputs(ensemble: Ensemble, new: Mapping[int, Products]) -> Array:
    """Returns the outputs (new, outputs), from the products in each view of the blend."""
    blend = sum(
        weights[None] * net_outputs(voter.net, new[voter.view]) for voter, weights in ensemble.blended
    )
    return ensemble.target_mean[None] + ensemble.target_scale[None] * blend


def answer(ensemble: Ensemble, new: Mapping[int, Products]) -> Answers:
    """Runs all the voters, on the products in every view."""
    each = np.array([net_outputs(voter.net, new[voter.view]) for voter in ensemble.voters])
    blend = np.sum(ensemble.weights[:, None] * each, axis=0)
    uncertainty = intervals.disagreement(each, blend, ensemble.votes)
    for voter, votes in zip(ensemble.voters, ensemble.votes, strict=True):
        if voter.whitening is not None:
            uncertainty += votes * intervals.posterior_variance(voter.whitening, new[voter.view])
    return Answers(ensemble.target_mean + ensemble.target_scale * blend, uncertainty)


def half_widths(ensemble: Ensemble, answers: Answers, level: float = intervals.LEVEL) -> np.ndarray:
    """Returns the half-widths (new, outputs) of prediction intervals, in the targets' units."""
    if not 0 < level < 1:
        raise InputError(f"The interval's level is {level}. Give a coverage between 0 and 1, such as 0.9.")
    assert ensemble.intervals is not None
    own = ensemble.target_scale * intervals.half_widths(ensemble.intervals, answers.uncertainty, level)
    if answers.added_variance is None:
        return own
    return np.hypot(own, statistics.NormalDist().inv_cdf((1 + level) / 2) * np.sqrt(answers.added_variance))


def wider(ensemble: Ensemble, factors: np.ndarray) -> Ensemble:
    """Returns the ensemble with each output's intervals scaled by its factor."""
    assert ensemble.intervals is not None
    factors = np.where(np.isfinite(factors) & (factors > 0), factors, 1)
    return ensemble._replace(
        intervals=ensemble.intervals._replace(scores=ensemble.intervals.scores * factors)
    )


def balanced_choice(ensemble: Ensemble, probabilities: np.ndarray) -> np.ndarray:
    """Returns the class (new,) whose probability most exceeds its usual one.

    The classes' training shares would not do. A weak model's probabilities stay near a half, so the choice
    would follow those shares alone, and they mirror the shares of the group that was held out.
    """
    assert ensemble.softmax is not None
    seen = class_scores(ensemble.target_mean) > 1e-9
    return (probabilities / np.where(seen, ensemble.softmax.usual, np.inf)).argmax(axis=1)


def kept_inputs(ensemble: Ensemble) -> np.ndarray:
    """Returns the indices of a signature's inputs."""
    columns = np.asarray(ensemble.views[0].columns)
    return columns if ensemble.varying is None else ensemble.varying[columns]
