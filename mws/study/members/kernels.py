"""The linear net and the wide nets: ridge regression on some function of the Gram matrix."""

import jax
import numpy as np

from mws.compute.compilation import compiled
from mws.core.adaptive import SHARPNESS, fit_adaptive_net
from mws.core.wide import distances_between, distances_from, wide_metric
from mws.study.fitted import Member, Wide
from mws.study.members.candidate import Candidate, leading_components
from mws.study.problem import Problem

_WHITENED_COMPONENTS = 12
_OUTLYING = 3.5  # robust standard deviations

_fit_adaptive_nets = compiled(
    lambda coordinates, targets, masks: jax.lax.map(
        lambda mask: fit_adaptive_net(coordinates, targets, mask), masks
    )
)


def wide_gram(gram: np.ndarray, sharpness: float, rough: bool = False) -> np.ndarray:
    return wide_metric(distances_from(gram, gram.diagonal(), gram.diagonal()), sharpness, rough)


def intercept(metric: np.ndarray, coefficients: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return targets.mean(axis=0) - metric.mean(axis=0) @ coefficients


def linear(problem: Problem, view: str) -> list[Candidate]:
    coefficients, held_out, _ = problem.linear(view)
    return [Candidate(Member("linear", view, np.zeros(coefficients.shape[1]), coefficients), held_out)]


def wide(problem: Problem, view: str, *, kind: str, sharpness: float, rough: bool = False) -> list[Candidate]:
    metric = wide_gram(problem.fold.metric(view).gram, sharpness, rough)
    coefficients, held_out, _ = problem.tune(problem.diagonalise(metric), problem.targets)
    bias = intercept(metric, coefficients, problem.targets)
    return [Candidate(Member(kind, view, bias, wide=Wide(coefficients, sharpness, rough)), held_out)]


def whitened(problem: Problem, view: str) -> list[Candidate]:
    """A linear net beside a wide one that weighs the leading components alike, however small they are."""
    components = leading_components(problem, view, 40)
    floor = components.values[min(_WHITENED_COMPONENTS, len(components.values) - 1)]
    scales = np.where(components.values > 0, components.values + floor, np.inf) ** -0.5
    scales /= np.sqrt(np.sum((components.coordinates * scales) ** 2, axis=1).mean()) or 1
    points, share, sharpness = components.coordinates * scales, 0.1, 0.05
    metric = problem.fold.metric(view).gram + share * wide_metric(
        distances_between(points, points), sharpness, True
    )
    coefficients, held_out, _ = problem.tune(problem.diagonalise(metric), problem.targets)
    layer = Wide(share * coefficients, sharpness, True, components.projection * scales, points)
    bias = intercept(metric, coefficients, problem.targets)
    return [Candidate(Member("whitened", view, bias, coefficients, wide=layer), held_out)]


def robust(problem: Problem, view: str) -> list[Candidate]:
    """A nearly linear wide net, on targets whose outliers are pulled in. Nothing where there are none."""
    sharpness, targets = 0.01, problem.targets
    metric = wide_gram(problem.fold.metric(view).gram, sharpness)
    basis = problem.diagonalise(metric)
    coefficients, held_out, _ = problem.tune(basis, targets)
    for _ in range(4):
        residuals = problem.targets - held_out
        limit = _OUTLYING * 1.48 * np.median(np.abs(residuals), axis=0)
        if (np.abs(residuals) <= limit).all():
            break
        targets = np.where(
            np.abs(residuals) > limit, held_out + np.sign(residuals) * limit / 2, problem.targets
        )
        coefficients, held_out, _ = problem.tune(basis, targets)
    if targets is problem.targets:
        return []
    bias = intercept(metric, coefficients, targets)
    return [Candidate(Member("robust", view, bias, wide=Wide(coefficients, sharpness)), held_out)]


def adaptive(problem: Problem, view: str) -> list[Candidate]:
    components = leading_components(problem, view, 40)
    nets = _fit_adaptive_nets(
        problem.pad(components.coordinates), problem.pad(problem.targets), problem.refit_masks
    )
    projection = nets.projection[-1]
    layer = Wide(
        problem.unpad(nets.coefficients[-1]),
        SHARPNESS,
        projection=components.projection @ projection,
        anchors=components.coordinates @ projection,
    )
    member = Member("adaptive", view, nets.bias[-1].astype(float), wide=layer)
    return [Candidate(member, problem.held_out(nets.outputs))]
