"""The tasks of the bottleneck experiments. A seed draws the data as well as the starting weights."""

import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import mws

FIRST_REPORTED_SEED = 2000  # tuning uses the seeds below this
# Teachers and real sets are padded to these sizes, so that they share their compiled programs.
_INPUTS, _TRAIN, _TEST = 16, 100, 400


class Sample(NamedTuple):
    """One draw of a task. The shares weight the examples and sum to one; padding has none."""

    x: np.ndarray
    y: np.ndarray
    share: np.ndarray
    test_x: np.ndarray
    test_y: np.ndarray
    test_share: np.ndarray


class Task(NamedTuple):
    """How to draw a task, and what to train on it."""

    draw: Callable[[int], Sample]
    loss: str = "squared"  # or "softmax", whose error is the rate of wrong classes
    depth: int = 1  # hidden layers


def _even(count: int) -> np.ndarray:
    return np.full(count, 1 / count)


def teacher_directions(seed: int) -> np.ndarray:
    """Returns the teachers' two orthonormal directions, shape (inputs, 2)."""
    return np.linalg.qr(np.random.default_rng([seed, 0]).normal(size=(_INPUTS, 2)))[0]


def _teacher(response: Callable[[np.ndarray, np.ndarray], np.ndarray], seed: int) -> Sample:
    rng = np.random.default_rng([seed, 1])
    x = rng.normal(size=(_TRAIN + _TEST, _INPUTS))
    y = response(*(x @ teacher_directions(seed)).T)[:, None] + 0.2 * rng.normal(size=(len(x), 1))
    return Sample(x[:_TRAIN], y[:_TRAIN], _even(_TRAIN), x[_TRAIN:], y[_TRAIN:], _even(_TEST))


def one_direction(seed: int) -> Sample:
    """Draws sin(1.5 z) of one hidden direction among 16, with noise."""
    return _teacher(lambda z, _: np.sin(1.5 * z), seed)


def two_directions(seed: int) -> Sample:
    """Draws a step along one hidden direction plus a bump along another, with noise."""
    return _teacher(lambda step, bump: np.tanh(2 * step) + 2 * np.exp(-(bump**2)) - 1.15, seed)


def symmetry(seed: int) -> Sample:
    """Draws 20 mirror-symmetric and 60 other 10-bit patterns. The rest test, with the classes balanced."""
    patterns = np.random.default_rng(seed).permutation(list(itertools.product([-1.0, 1.0], repeat=10)))
    symmetric = np.all(patterns == patterns[:, ::-1], axis=1)
    yes, no = np.flatnonzero(symmetric), np.flatnonzero(~symmetric)
    train, test = np.r_[yes[:20], no[:60]], np.r_[yes[20:], no[60:_TEST]]
    y = np.eye(2)[symmetric.astype(int)]
    balanced = y[test] @ (0.5 / y[test].sum(axis=0))
    return Sample(patterns[train], y[train], _even(80), patterns[test], y[test], balanced)


def encoder(seed: int) -> Sample:
    """Draws the 8-x-8 encoder, tested on noisy inputs."""
    clean = np.tile(np.eye(8), (_TEST // 8, 1))
    noisy = clean + 0.2 * np.random.default_rng(seed).normal(size=clean.shape)
    return Sample(np.eye(8), np.eye(8), _even(8), noisy, clean, _even(_TEST))


TASKS = {
    "one_direction": Task(one_direction),
    "two_directions": Task(two_directions),
    "symmetry": Task(symmetry, "softmax"),
    "encoder": Task(encoder, "softmax"),
    "two_layers": Task(one_direction, depth=2),
}


def _split(groups: np.ndarray, rows: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Holds out a quarter of the groups among `rows`, and returns the kept and the held-out rows."""
    rng = np.random.default_rng(seed)
    names, rows = rng.permutation(np.unique(groups[rows])), rng.permutation(rows)
    held_out = np.isin(groups[rows], names[: max(1, len(names) // 4)])
    return rows[~held_out], rows[held_out]


def _padded(x: np.ndarray, y: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows = (0, size - len(x))
    return np.pad(x, (rows, (0, 0))), np.pad(y[:, None], (rows, (0, 0))), np.pad(_even(len(x)), rows)


def real_task(path: Path) -> Task:
    """Reads an .npz of x, y and optional groups, whose target is a number or one of two classes.

    A fixed quarter of the groups tests the reported seeds, and tuning never sees it. Each seed trains on
    up to 100 of the other examples, in their own 16 leading eigen-coordinates, whitened.
    """
    with np.load(path) as arrays:
        x, y = arrays["x"].astype(float), arrays["y"]
        groups = arrays["groups"] if "groups" in arrays else np.arange(len(y))
    if y.dtype.kind != "f":
        classes, y = np.unique(y, return_inverse=True)
        if len(classes) != 2:
            raise mws.InputError(f"{path} has {len(classes)} classes. Pass two classes or a float target.")
    development, final_test = _split(groups, np.arange(len(y)), seed=0)

    @functools.cache
    def draw(seed: int) -> Sample:
        train, validation = _split(groups, development, seed)
        train, test = train[:_TRAIN], (validation if seed < FIRST_REPORTED_SEED else final_test)[:_TEST]
        centred = x - x[train].mean(axis=0)
        _, singular, axes = np.linalg.svd(centred[train], full_matrices=False)
        if np.sum(singular > 1e-8 * singular[0]) < _INPUTS:
            raise mws.InputError(f"The training rows of {path} span under {_INPUTS} directions. Pass more.")
        z = centred @ axes[:_INPUTS].T * np.sqrt(len(train)) / singular[:_INPUTS]
        target = (y - y[train].mean()) / y[train].std()
        return Sample(*_padded(z[train], target[train], _TRAIN), *_padded(z[test], target[test], _TEST))

    return Task(draw)
