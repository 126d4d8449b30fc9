"""Reading a wide CSV and a study of compressed scans."""

from pathlib import Path

import nibabel
import numpy as np

from experiments.benchmark.case import Case
from experiments.benchmark.studies import scan_shape
from mws.data import read


def cases(folder: Path, quick: bool) -> list[Case]:
    rng = np.random.default_rng(0)
    return [_wide_table(folder, rng, 200 if quick else 50_000), _scans(folder, rng, scan_shape(quick))]


def _wide_table(folder: Path, rng: np.random.Generator, inputs: int) -> Case:
    path = folder / "wide.csv"
    header = ",".join(["y", *(f"gene_{number}" for number in range(inputs))])
    np.savetxt(path, rng.normal(size=(100, inputs + 1)), "%.6f", ",", header=header, comments="")
    return Case(
        f"Read a 100 × {inputs:,} CSV",
        lambda: read(path, target="y"),
        lambda: np.loadtxt(path, delimiter=",", skiprows=1),
        "numpy.loadtxt",
        target=1 / 1.5,
    )


def _scans(folder: Path, rng: np.random.Generator, shape: tuple[int, int, int]) -> Case:
    paths = [folder / f"reading{number}.nii.gz" for number in range(64)]
    for path in paths:
        nibabel.Nifti1Image(rng.normal(100, 10, shape).astype(np.float32), np.eye(4)).to_filename(path)
    return Case(
        f"Read 64 .nii.gz scans of {np.prod(shape):,} voxels",
        lambda: read(paths),
        lambda: np.stack(
            [np.asarray(nibabel.Nifti1Image.from_filename(path).dataobj).ravel() for path in paths]
        ),
        "a loop over nibabel",
    )
