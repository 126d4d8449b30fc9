"""The permutation test against scikit-learn's, on the same data and folds."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import PredefinedSplit, permutation_test_score

import mws
from experiments.benchmark.case import Case
from experiments.benchmark.studies import factor_study, scan_shape
from mws.data.phantom import pet_phantom


def cases(folder: Path, quick: bool) -> Iterator[Case]:
    phantom = pet_phantom(shape=scan_shape(quick))
    yield _case(
        phantom.x, phantom.frequency, phantom.subject, 1 if quick else 3, jobs=1
    )  # BLAS fills the cores
    yield _case(*factor_study(60, 401), None, 1 if quick else 199, jobs=1 if quick else -1)


def _case(x: np.ndarray, y: np.ndarray, groups: np.ndarray | None, peer_permutations: int, jobs: int) -> Case:
    """Our side is a whole evaluation: the Gram matrices, the tuning, the baselines and a final fit."""
    evaluate = functools.partial(mws.evaluate, x, y, groups=groups, method="linear", permutations=1000)
    result = evaluate()
    folds, p_value = list(PredefinedSplit(result.folds).split()), result.p_value
    ridge = RidgeCV(np.logspace(-6, 3, 19) * x.var(axis=0).sum())

    def peer() -> object:
        return permutation_test_score(
            ridge,
            x,
            y,
            groups=groups,
            cv=folds,
            n_jobs=jobs,
            n_permutations=peer_permutations,
            scoring="neg_mean_squared_error",
        )

    return Case(
        f"1,000 permutations, {len(x)} × {x.shape[1]:,}, {len(folds)} folds",
        evaluate,
        peer,
        f"permutation_test_score with RidgeCV, scaled up from {peer_permutations}",
        target=100,
        peer_units=(1 + peer_permutations) / 1001,
        warm_up=False,
        note=lambda: f"p = {p_value:.3f}; once compiled",
    )
