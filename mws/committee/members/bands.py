"""A member for curves, which learns how much each stretch of the spectrum counts.

The Gram matrix is the sum of the bands' own, K_b. This learns K = I + Σ exp(t_b) K_b by the evidence, with
the overall scale profiled out, and a Gaussian prior on t under which neighbouring bands count alike.
"""

import numpy as np

from mws.committee.member import InputWeights, Member, ViewInputs
from mws.committee.members.kernels import train_on_learned_view

_BANDS = 16
_PRIOR_SPREAD = 2.5
_SHARED = 0.7  # the part of the prior's variance that neighbours share
_COMMON_SPREAD = 10.0  # of all the bands together, which is the decay, so the prior all but leaves it free
_STEPS = 8
_LONGEST_STEP = 2.0


def _learn_bands(view: ViewInputs) -> InputWeights:
    from mws.core import ridge

    columns = np.arange(view.width)
    bands = np.array_split(columns, min(_BANDS, view.width))
    grams = np.array([(inputs := view.read(band)) @ inputs.T for band in bands])
    places = np.arange(len(bands))
    neighbours = _SHARED * np.exp(-0.5 * (places[:, None] - places) ** 2) + (1 - _SHARED) * np.eye(len(bands))
    precision = np.linalg.inv(_PRIOR_SPREAD**2 * neighbours + _COMMON_SPREAD**2)
    weights = []
    for mask in view.masks:
        rows = np.flatnonzero(mask)
        own = grams[:, rows[:, None], rows]
        own = own - own.mean(axis=1, keepdims=True)
        own -= own.mean(axis=2, keepdims=True)
        targets = view.targets[rows] - view.targets[rows].mean(axis=0)
        decay = ridge.likeliest_decay(ridge.diagonalise(own.sum(axis=0), np.ones(len(rows))), targets)
        weights.append(np.exp(_likeliest_logs(own / decay, targets, precision)))
    return InputWeights(
        np.tile(columns, (len(weights), 1)), np.repeat(weights, list(map(len, bands)), axis=1)
    )


def _likeliest_logs(grams: np.ndarray, targets: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Returns t (bands,), by Fisher scoring with the average information (Gilmour et al., 1995)."""
    count, outputs = targets.shape
    logs, flat = np.zeros(len(grams)), grams.reshape(len(grams), -1)
    for _ in range(_STEPS if targets.any() else 0):
        scales = np.exp(logs)
        inverse = np.linalg.inv((scales @ flat).reshape(count, count) + np.eye(count))
        solved = inverse @ targets
        variance = np.sum(targets * solved) / (count - 1) / outputs
        moves = scales[:, None, None] * (grams @ solved)
        explained = moves.reshape(len(grams), -1) @ solved.ravel() / variance
        slope = (outputs * scales * (flat @ inverse.ravel()) - explained) / 2 + precision @ logs
        information = moves.reshape(len(grams), -1) @ (inverse @ moves).reshape(len(grams), -1).T / variance
        information -= np.outer(explained, explained) / (count - 1) / outputs
        step = np.linalg.solve(information / 2 + precision + np.eye(len(grams)) / 4, slope)
        logs -= step * min(1, _LONGEST_STEP / (np.abs(step).max() or 1))
    return logs


BANDS = Member(
    "bands",
    "Gaussian kernel ridge regression, with a learned weight for each stretch of the curve.",
    train_on_learned_view,
    (0.05,),
    linear_settings=(0.0,),
    cost=25,
    learn_view=_learn_bands,
    preferred_views=("standardised", "slope", "raw"),
)
