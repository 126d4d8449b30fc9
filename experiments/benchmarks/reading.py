"""Reading a wide CSV and a study of compressed scans."""

from pathlib import Path

import nibabel
import numpy as np

from experiments.benchmarks.case import Case
from mws.data import read
from mws.data.phantom import PAPER_SHAPE


def cases(folder: Path) -> list[Case]:
    rng = np.random.default_rng(0)
    return [_wide_table(folder, rng), _scans(folder, rng)]


def _wide_table(folder: Path, rng: np.random.Generator) -> Case:
    path = folder / "wide.csv"
    header = ",".join(["y", *(f"gene_{number}" for number in range(50_000))])
    np.savetxt(path, rng.normal(size=(100, 50_001)), "%.6f", ",", header=header, comments="")
    return Case(
        "Read a 100 x 50,000 CSV",
        lambda: read(path, target="y"),
        lambda: np.loadtxt(path, delimiter=",", skiprows=1),
        "numpy.loadtxt",
        target=1 / 1.5,
    )


def _scans(folder: Path, rng: np.random.Generator) -> Case:
    paths = [folder / f"reading{number}.nii.gz" for number in range(64)]
    for path in paths:
        nibabel.Nifti1Image(rng.normal(100, 10, PAPER_SHAPE).astype(np.float32), np.eye(4)).to_filename(path)
    return Case(
        "Read 64 .nii.gz scans of 141,375 voxels",
        lambda: read(paths),
        lambda: np.stack(
            [np.asarray(nibabel.Nifti1Image.from_filename(path).dataobj).ravel() for path in paths]
        ),
        "a loop over nibabel",
    )
