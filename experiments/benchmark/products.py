"""The signal space against PCA, and the Gram product against its practical limit."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.linalg.blas import dsyrk
from sklearn.decomposition import PCA

import mws
from experiments.benchmark.case import Case
from experiments.benchmark.studies import factor_study, scan_shape
from mws.compute.products import gram


def cases(folder: Path, quick: bool) -> Iterator[Case]:
    for examples in (64, 400):
        yield _space(factor_study(examples, int(np.prod(scan_shape(quick))))[0])
    for examples in (400, 1000, 2000):
        shape = (examples // 20, 500) if quick else (examples, 50_000)
        yield _gram(factor_study(*shape)[0].astype(np.float64))


def _space(x: np.ndarray) -> Case:
    return Case(
        f"mws.signal_space, {len(x)} × {x.shape[1]:,} float32",
        lambda: mws.signal_space(x),
        lambda: PCA().fit(x),
        "scikit-learn's PCA().fit",
        target=15,
    )


def _gram(x: np.ndarray) -> Case:
    return Case(
        f"Centred Gram product, {len(x):,} × {x.shape[1]:,} float64",
        lambda: gram(x),
        lambda: dsyrk(1.0, x.T, trans=1),  # the transpose is in Fortran's order, so nothing is copied
        "BLAS dsyrk, without centring",
        target=1 / 1.5,
    )
