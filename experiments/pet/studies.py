"""The data on which the protocol runs: a new phantom for each seed, or a user's table."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import numpy as np

import mws.data
from experiments.pet.protocol import Split, paper_split
from mws.compute.products import gram
from mws.data.phantom import PAPER_SHAPE, pet_phantom
from mws.errors import InputError


class Study(NamedTuple):
    """All that the protocol needs of the data. Each seed has its own Gram matrices and split."""

    centred: np.ndarray  # (seeds, examples, examples)
    plain: np.ndarray  # the same, about the origin
    splits: Split  # (seeds, examples)
    y: np.ndarray
    groups: np.ndarray | None
    target: str
    inputs: int
    outliers: np.ndarray | None = None  # (seeds,), a planted row that is kept in training


def _grams(x: Any) -> tuple[np.ndarray, np.ndarray]:
    with jax.enable_x64(True):
        return np.asarray(gram(x, True)), np.asarray(gram(x, False))


def _splits(examples: int, keep: Iterable[int | None]) -> Split:
    return Split(*np.stack([paper_split(examples, seed, row) for seed, row in enumerate(keep)], axis=1))


def phantom_study(seeds: int, shape: tuple[int, int, int] = PAPER_SHAPE) -> Study:
    """Draws a phantom for each seed, and holds one at a time."""
    drawn = []
    for seed in range(seeds):
        phantom = pet_phantom(seed, shape)
        drawn.append((*_grams(phantom.x), phantom.outlier))
    centred, plain, outliers = map(np.array, zip(*drawn, strict=True))
    splits, y = _splits(len(phantom.x), outliers), phantom.frequency
    return Study(centred, plain, splits, y, phantom.subject, "frequency", phantom.x.shape[1], outliers)


def table_study(table: str, target: str, seeds: int, **options: Any) -> Study:
    """Reads a user's table, which needs one numeric target."""
    data = mws.data.read(table, target=target, **options)
    if (
        data.y is None
        or data.y.ndim != 1
        or data.y.dtype.kind not in "biuf"
        or np.ptp(data.y.astype(float)) == 0
    ):
        raise InputError("The protocol is a regression. Give --target one numeric column that varies.")
    if len(data.y) < 16:
        raise InputError(
            f"The table has {len(data.y)} examples. Give 16 or more, since a quarter is held out."
        )
    centred, plain = (np.broadcast_to(matrix, (seeds, *matrix.shape)) for matrix in _grams(data.x))
    splits, y = _splits(len(data.y), [None] * seeds), data.y.astype(float)
    return Study(centred, plain, splits, y, data.groups, data.target_names[0], data.x.shape[1])
