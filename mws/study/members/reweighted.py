"""Nets for sparse signals: weigh each input by its relevance, and fit again.

Relevance comes from labels, so each inner refit learns its own. One pass over the data ranks the inputs
for all refits, and only the strongest are read again.
"""

import functools
from collections.abc import Callable

import numpy as np

from mws.compute.blocks import read_block
from mws.compute.lazy import spread
from mws.compute.projection import back_project
from mws.study.fitted import Member, Wide
from mws.study.members.candidate import Candidate
from mws.study.members.kernels import intercept, wide_gram
from mws.study.problem import Problem, diagonalise

STRONGEST = 2048
_ROUNDS = 3
_COVARIANCE_POWER = 6
_SHARPNESS = 0.05


def reweighted(problem: Problem, view: str) -> list[Candidate]:
    """Relevance is the size of an input's ridge coefficient, refined over a few rounds."""
    decay = problem.shared_decay(view)
    return _fit_relevant(
        problem, view, "reweighted", functools.partial(problem.solve, decay=decay), 1, _ROUNDS
    )


def selective(problem: Problem, view: str) -> list[Candidate]:
    """Relevance is a high power of an input's own covariance with the targets: a soft univariate filter."""

    def centred_targets(_: np.ndarray, mask: np.ndarray) -> np.ndarray:
        seen = problem.unpad(mask) > 0
        return seen[:, None] * (problem.targets - problem.targets[seen].mean(axis=0))

    return _fit_relevant(problem, view, "selected", centred_targets, _COVARIANCE_POWER, 1)


def _fit_relevant(
    problem: Problem,
    view: str,
    suffix: str,
    coefficients: Callable[[np.ndarray, np.ndarray], np.ndarray],
    power: int,
    rounds: int,
) -> list[Candidate]:
    """`coefficients(gram, mask)` gives the (train, outputs) whose images rank the inputs."""
    fold, base, masks = problem.fold, problem.fold.metric(view), problem.refit_masks

    def sizes(images: np.ndarray, _: object = None) -> np.ndarray:
        return np.sqrt(np.square(images).reshape(-1, problem.targets.shape[1], images.shape[1]).sum(axis=1))

    first = np.concatenate([coefficients(base.gram, mask).T for mask in masks])
    # The coefficients sum to zero and are zero for held-out rows, so the data need no copy or centring.
    rows = fold.transformed(base.view.transform)
    relevances = base.view.scale * back_project(spread(first, fold.train, rows.shape[0]), rows, False, sizes)
    count = min(STRONGEST, relevances.shape[1])
    strongest = np.sort(np.argpartition(-relevances, count - 1, axis=1)[:, :count], axis=1)
    needed = np.unique(strongest)
    inputs = read_block(base.view.of(rows), needed).T.copy()
    inputs -= inputs[:, fold.train].mean(axis=1, keepdims=True)
    training_inputs = inputs[:, fold.train]

    grams = []
    for mask, relevance, columns in zip(masks, relevances, strongest, strict=True):
        chosen = training_inputs[np.searchsorted(needed, columns)]
        shares = problem.unpad(mask / mask.sum())
        variances = np.square(chosen) @ shares - np.square(chosen @ shares)
        weights = (relevance[columns] / (relevance.max() or 1)) ** power
        for remaining in reversed(range(rounds)):
            weights = weights / max(weights @ variances, 1e-100)
            scaled = chosen * np.sqrt(weights)[:, None]
            gram = scaled.T @ scaled
            if remaining:
                weights = weights * sizes((chosen @ coefficients(gram, mask)).T)[0]
        grams.append(gram)

    scaled = (
        inputs[np.searchsorted(needed, columns)] * np.sqrt(weights)[:, None]
    )  # the last refit has all rows
    scale = base.view.scale[columns] * np.sqrt(weights)
    own = fold.metric_from(scaled.T @ scaled, base.view.transform, scale, columns)
    name = f"{view}, {suffix}"
    linear, bias, held_out = _tune(problem, grams)
    candidates = [Candidate(Member("linear", name, bias, linear), held_out, own)]
    if not problem.linear_only:
        wide, bias, held_out = _tune(problem, [wide_gram(gram, _SHARPNESS) for gram in grams])
        candidates.append(Candidate(Member("wide", name, bias, wide=Wide(wide, _SHARPNESS)), held_out, own))
    return candidates


def _tune(problem: Problem, grams: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns coefficients, bias and held-out outputs, averaged over decays by the refits' errors."""
    targets, outputs = problem.targets, []
    for gram, mask in zip(grams, problem.refit_masks, strict=True):
        path = problem.ridge_path(diagonalise(problem.pad(gram, 2), mask))
        seen = problem.unpad(mask) > 0
        outputs.append(gram @ path + intercept(gram[seen], path, targets[seen])[:, None])
    held_out = problem.held_out(np.swapaxes(outputs, 1, 2))  # (train, decays, outputs)
    errors = np.sum((held_out - targets[:, None]) ** 2, axis=0) + np.finfo(float).eps
    if problem.is_classification:
        errors = errors.sum(axis=1, keepdims=True)
    weights = (errors.min(axis=0) / errors) ** (len(targets) / 4)
    weights /= weights.sum(axis=0)
    coefficients = np.sum(path * weights[:, None], axis=0)
    return coefficients, intercept(grams[-1], coefficients, targets), np.sum(held_out * weights, axis=1)
