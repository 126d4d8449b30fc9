"""Members for sparse signals: weigh each input by its relevance, and fit again.

Relevance comes from the labels, so each inner refit learns its own. One pass over the data ranks the inputs
for all the refits, and only the strongest are read again.
"""

from collections.abc import Callable

import numpy as np

from mws.committee.member import InputWeights, Member, ViewInputs
from mws.committee.members.kernels import train_on_learned_view
from mws.core.arrays import center_rows

STRONGEST = 2048
_COVARIANCE_POWER = 6  # a soft filter: an input with 70% of the best covariance keeps a tenth of the weight
_ROUNDS = 3
_LINEAR_AND_GAUSSIAN = (0.0, 0.05)


def strongest(relevances: np.ndarray, count: int) -> InputWeights:
    """Keeps the `count` most relevant columns of each fit (fits, width), with their relative relevances."""
    count = min(count, relevances.shape[1])
    columns = np.sort(np.argpartition(-relevances, count - 1, axis=1)[:, :count], axis=1)
    kept = np.take_along_axis(relevances, columns, axis=1)
    return InputWeights(columns, kept / (kept.max(axis=1, keepdims=True) + np.finfo(float).tiny))


def covariances(view: ViewInputs) -> np.ndarray:
    """Returns the size (fits, width) of each column's covariance with the targets, in each fit."""
    return view.weight_sizes(np.array([center_rows(view.targets, mask) for mask in view.masks]))


def ridge_solution(gram: np.ndarray, targets: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Returns ridge's coefficients (p, outputs) on the rows in `mask`, with the likeliest decay."""
    from mws.core import ridge

    basis = ridge.diagonalise(gram / (np.trace(gram) / len(gram) or 1), mask)
    return ridge.ridge_coefficients(basis, targets, ridge.likeliest_decay(basis, targets))


def _by_covariance(view: ViewInputs) -> InputWeights:
    columns, relevances, _ = strongest(covariances(view), STRONGEST)
    return InputWeights(columns, relevances**_COVARIANCE_POWER)


def _by_ridge_weight(view: ViewInputs) -> InputWeights:
    first = np.array([ridge_solution(view.gram, view.targets, mask) for mask in view.masks])
    chosen = strongest(view.weight_sizes(first), STRONGEST)
    for mask, columns, weights in zip(view.masks, chosen.columns, chosen.weights, strict=True):
        inputs = view.read(columns)
        for _ in range(_ROUNDS - 1):
            coefficients = ridge_solution((inputs * weights) @ inputs.T, view.targets, mask)
            weights *= np.linalg.norm(inputs.T @ coefficients, axis=1)
            weights /= weights.max() or 1
    return chosen


def _sparse_member(
    name: str, description: str, learn: Callable[[ViewInputs], InputWeights], cost: float
) -> Member:
    return Member(
        name,
        description,
        train_on_learned_view,
        _LINEAR_AND_GAUSSIAN,
        linear_settings=(0.0,),
        cost=cost,
        learn_view=learn,
        preferred_views=("arcsinh", "slope", "standardised", "raw"),
    )


SELECTIVE = _sparse_member(
    "selective",
    "Ridge regression, linear or Gaussian, with each input weighted steeply by its covariance with the "
    "target.",
    _by_covariance,
    cost=7,
)
REWEIGHTED = _sparse_member(
    "reweighted",
    "Ridge regression, linear or Gaussian, with each input weighted by the size of its ridge coefficient.",
    _by_ridge_weight,
    cost=16,
)
