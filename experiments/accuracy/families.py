"""Synthetic studies, each with one difficulty of real ones. A seed fixes the size as well as the values."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator


class Study(NamedTuple):
    x: np.ndarray  # (examples, inputs): 60 to 150, and 200 to 3,000
    y: np.ndarray  # (examples,): floats, or text for classes
    groups: np.ndarray | None = None


def _correlated(rng: Generator, examples: int, inputs: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns inputs of unequal spread, and the 20 factors of falling strength that they share."""
    factors = rng.normal(size=(examples, 20))
    loadings = rng.normal(size=(20, inputs)) / np.arange(1, 21)[:, None] ** 0.7
    x = factors @ loadings + rng.normal(size=(examples, inputs))
    return x * rng.lognormal(0, 0.4, inputs), factors


def _noisy(rng: Generator, signal: np.ndarray, noise: float) -> np.ndarray:
    return (signal - signal.mean()) / signal.std() + noise * rng.normal(size=len(signal))


def _labels(codes: np.ndarray) -> np.ndarray:
    return np.array([f"class {code}" for code in codes])


def _sparse(rng: Generator, examples: int, inputs: int) -> Study:
    x, _ = _correlated(rng, examples, inputs)
    used = x[:, rng.choice(inputs, rng.integers(3, 9), replace=False)]
    return Study(x, _noisy(rng, used / used.std(axis=0) @ rng.choice([-1, 1], used.shape[1]), 0.3))


def _dense(rng: Generator, examples: int, inputs: int) -> Study:
    x, factors = _correlated(rng, examples, inputs)
    return Study(x, _noisy(rng, factors @ rng.normal(size=20), 0.3))


def _saturating(rng: Generator, examples: int, inputs: int) -> Study:
    x, factors = _correlated(rng, examples, inputs)
    return Study(x, _noisy(rng, np.tanh(2 * _noisy(rng, factors[:, :6] @ rng.normal(size=6), 0) + 0.5), 0.1))


def _clustered(rng: Generator, examples: int, inputs: int) -> Study:
    """Each of four clusters has its own level and its own slopes."""
    x, factors = _correlated(rng, examples, inputs)
    cluster = rng.permutation(examples) % 4
    slopes = np.sum(factors[:, :3] * rng.normal(size=(4, 3))[cluster], axis=1)
    y = _noisy(rng, 1.5 * rng.normal(size=4)[cluster] + slopes, 0.15)
    return Study(x + rng.normal(size=(4, inputs))[cluster], y)


def _spectra(rng: Generator, examples: int, inputs: int, scatter: float, drift: float) -> Study:
    """Mixtures of six substances with overlapping bands. The target is the share of the first."""
    axis = np.linspace(-1, 1, inputs)
    centres, widths = rng.uniform(-1, 1, (6, 5, 1)), rng.uniform(0.03, 0.2, (6, 5, 1))
    pure = np.sum(rng.uniform(0.2, 1, (6, 5, 1)) * np.exp(-(((axis - centres) / widths) ** 2) / 2), axis=1)
    shares = rng.dirichlet(np.full(6, 4.0), examples)
    waves = np.cos(np.arange(12)[:, None] * np.pi * (axis + 1) / 2) / np.arange(1, 13)[:, None] ** 1.5
    x = shares @ pure * rng.lognormal(0, scatter, (examples, 1))
    x += drift * rng.normal(size=(examples, 12)) @ waves + 0.003 * rng.normal(size=x.shape)
    return Study(x, _noisy(rng, shares[:, 0], 0.05))


def _scatter(rng: Generator, examples: int, inputs: int) -> Study:
    return _spectra(rng, examples, inputs, scatter=0.25, drift=0.02)


def _drift(rng: Generator, examples: int, inputs: int) -> Study:
    return _spectra(rng, examples, inputs, scatter=0.03, drift=0.4)


def _subjects(rng: Generator, examples: int, inputs: int) -> Study:
    """Subjects differ far more than conditions do, and each responds with a gain of its own."""
    x, _ = _correlated(rng, examples, inputs)
    count = rng.integers(8, 16)
    groups, y = np.arange(examples) * count // examples, rng.normal(size=examples)
    response = rng.normal(size=inputs) * (rng.random(inputs) < 0.2)
    x += 2.5 * rng.normal(size=(count, inputs))[groups]
    return Study(x + np.outer(y * rng.normal(1, 0.2, count)[groups], response), y, groups)


def _outliers(rng: Generator, examples: int, inputs: int) -> Study:
    x, y, _ = _dense(rng, examples, inputs)
    wrong = rng.choice(examples, examples // 16, replace=False)
    y[wrong] += rng.choice([-1, 1], len(wrong)) * rng.uniform(2, 4, len(wrong))
    return Study(x, y)


def _unequal_classes(rng: Generator, examples: int, inputs: int) -> Study:
    x, factors = _correlated(rng, examples, inputs)
    score = _noisy(rng, factors[:, :10] @ rng.normal(size=10), 0.3)
    return Study(x, _labels((score > np.quantile(score, 0.8)).astype(int)))


def _sparse_classes(rng: Generator, examples: int, inputs: int) -> Study:
    """Each of three to five classes raises eight marker inputs."""
    x, _ = _correlated(rng, examples, inputs)
    count = rng.integers(3, 6)
    codes, markers = rng.permutation(examples) % count, rng.choice(inputs, (count, 8), replace=False)
    x[np.arange(examples)[:, None], markers[codes]] += 0.9 * x.std(axis=0)[markers[codes]]
    return Study(x, _labels(codes))


def _noise(rng: Generator, examples: int, inputs: int) -> Study:
    return Study(_correlated(rng, examples, inputs)[0], rng.normal(size=examples))


def _seeded(name: str, draw: Callable[[Generator, int, int], Study]) -> Callable[[int], Study]:
    def family(seed: int) -> Study:
        rng = np.random.default_rng([seed, *name.encode()])
        return draw(rng, int(rng.integers(60, 151)), round(200 * 15 ** rng.random()))

    return family


_DRAWS = {
    "sparse": _sparse,
    "dense": _dense,
    "saturating": _saturating,
    "clustered": _clustered,
    "scatter": _scatter,
    "drift": _drift,
    "subjects": _subjects,
    "outliers": _outliers,
    "unequal_classes": _unequal_classes,
    "sparse_classes": _sparse_classes,
    "noise": _noise,
}
FAMILIES: dict[str, Callable[[int], Study]] = {name: _seeded(name, draw) for name, draw in _DRAWS.items()}
