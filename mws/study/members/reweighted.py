"""Nets for sparse signals: weigh each input by the size of its ridge coefficient, and fit again.

The weights come from labels, so each inner refit learns its own. One pass over the data ranks the inputs
for all refits, and only the strongest are read again.
"""

import jax
import numpy as np

from mws.compute.blocks import read_block
from mws.compute.projection import back_project
from mws.core import ridge
from mws.study.fitted import Member, Wide
from mws.study.members.candidate import Candidate
from mws.study.members.kernels import intercept, wide_gram
from mws.study.problem import Problem, compiled, diagonalise

STRONGEST = 2048
ROUNDS = 2
_SHARPNESS = 0.05


@compiled
def _ridge_path(basis: ridge.Basis, targets: jax.Array) -> jax.Array:
    return jax.vmap(ridge.ridge_coefficients, (None, None, 0))(basis, targets, basis.decays)


def reweighted(problem: Problem, view: str) -> list[Candidate]:
    fold, base, masks = problem.fold, problem.fold.metric(view), problem.refit_masks
    decay = problem.shared_decay(view)

    def coefficients(gram: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return problem.solve(gram, mask, decay).T

    def sizes(images: np.ndarray, _: object = None) -> np.ndarray:
        return np.sqrt(np.square(images).reshape(-1, problem.targets.shape[1], images.shape[1]).sum(axis=1))

    first = np.concatenate([coefficients(base.gram, mask) for mask in masks])
    importances = back_project(first, fold.training_rows(base.view), summarise=sizes)
    count = min(STRONGEST, importances.shape[1])
    strongest = np.sort(np.argpartition(-importances, count - 1, axis=1)[:, :count], axis=1)
    needed = np.unique(strongest)
    inputs = read_block(base.view.of(fold.transformed(base.view.transform)), needed)
    inputs -= inputs[fold.train].mean(axis=0)

    grams = []
    for mask, importance, columns in zip(masks, importances, strongest, strict=True):
        chosen = inputs[:, np.searchsorted(needed, columns)]
        rows = chosen[fold.train]
        variances = rows[problem.unpad(mask) > 0].var(axis=0)
        weights = importance[columns]
        for remaining in reversed(range(ROUNDS)):
            weights = weights / (weights @ variances or 1)
            scaled = rows * np.sqrt(weights)
            gram = scaled @ scaled.T
            if remaining:
                weights = weights * sizes(coefficients(gram, mask) @ rows)[0]
        grams.append(gram)

    scaled = chosen * np.sqrt(weights)  # the last refit has all the training rows
    scale = base.view.scale[columns] * np.sqrt(weights)
    own = fold.metric_from(scaled @ scaled.T, base.view.transform, scale, columns)
    name = f"{view}, reweighted"
    linear, bias, held_out = _tune(problem, grams)
    wide, wide_bias, wide_held_out = _tune(problem, [wide_gram(gram, _SHARPNESS) for gram in grams])
    return [
        Candidate(Member("linear", name, bias, linear), held_out, own),
        Candidate(Member("wide", name, wide_bias, wide=Wide(wide, _SHARPNESS)), wide_held_out, own),
    ]


def _tune(problem: Problem, grams: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns coefficients, bias and held-out outputs, averaged over decays by the refits' errors."""
    targets, outputs = problem.targets, []
    for gram, mask in zip(grams, problem.refit_masks, strict=True):
        path = _ridge_path(diagonalise(problem.pad(gram, 2), mask), problem.pad(targets))[:, : len(targets)]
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
