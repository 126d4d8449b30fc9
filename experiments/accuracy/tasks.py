"""Studies with the splits on which they are scored."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from experiments.accuracy.families import FAMILIES, Study
from mws import InputError
from mws.study.splits import random_folds

_FOLDS = 5
# The training rows of a published split, and the best published error in the target's units.
_PUBLISHED = {"gasoline": (50, 0.2341), "tecator_fat": (172, 0.36)}


class Task(NamedTuple):
    name: str
    kind: str  # "regression", "classification", "noise" or "published"
    study: Study
    tests: list[np.ndarray]  # the held-out rows of each split, as masks
    published: float | None = None


def _task(name: str, study: Study, folds: np.ndarray | None = None) -> Task:
    if folds is None:
        folds = random_folds(
            np.arange(len(study.y)) if study.groups is None else study.groups, _FOLDS, seed=0
        )
    tests = [repeat == fold for repeat in np.atleast_2d(folds) for fold in np.unique(repeat)]
    return Task(name, "classification" if study.y.dtype.kind == "U" else "regression", study, tests)


def _chosen(known: Sequence[str], only: Sequence[str]) -> Sequence[str]:
    if unknown := sorted(set(only) - set(known)):
        raise InputError(f"There is no set {unknown[0]!r}. Choose from {', '.join(known)}.")
    return only or known


def synthetic_tasks(seeds: Sequence[int], only: Sequence[str] = ()) -> Iterator[Task]:
    for name in _chosen(list(FAMILIES), only):
        for seed in seeds:
            task = _task(f"{name}-{seed}", FAMILIES[name](seed))
            yield task._replace(kind="noise") if name == "noise" else task


def stored_tasks(folder: Path, only: Sequence[str] = ()) -> Iterator[Task]:
    """Reads each NAME.npz: x, y (text for classes), and optional groups and folds (repeats, examples)."""
    names = sorted(path.stem for path in folder.glob("*.npz"))
    if not names:
        raise InputError(f"{folder} holds no .npz file. Give a folder of sets, or drop --data.")
    for name in _chosen(names, only):
        with np.load(folder / f"{name}.npz") as file:
            if not {"x", "y"} <= set(file):
                raise InputError(f"{name}.npz holds {', '.join(file)}. A set needs x and y.")
            study, folds = Study(file["x"], file["y"], file.get("groups")), file.get("folds")
        yield _task(name, study, folds)
        rows, published = _PUBLISHED.get(name, (len(study.y), None))
        if rows < len(study.y):
            yield Task(f"{name}-published", "published", study, [np.arange(len(study.y)) >= rows], published)
