"""A synthetic PET study, built to match the description in Lautrup et al. (1994).

The original scans are not public. The frequencies and amplitudes here are invented, and tuned so that
subjects fill the first seven principal components and the stimulus appears in the eighth.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from mws.data.layout import Layout
from mws.data.writing import write_table
from mws.errors import InputError

PAPER_SHAPE = (25, 65, 87)
SUBJECTS = 8
FREQUENCIES = (0.0, 0.0, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0)  # two rest scans and six rates, in each subject
_VOXEL_MM = (4.0, 2.0, 2.0)  # at the paper's shape
_BLOBS = (((0, 0, -0.7), 1.0), ((0.4, 0.45, 0.25), 0.7), ((0.4, -0.45, 0.25), 0.7), ((0.6, 0, 0.2), 0.5))


class Phantom(NamedTuple):
    """64 scans, ordered by subject. A row of `x` is a volume of `shape`, flattened in C order."""

    x: np.ndarray  # (64, voxels), float32; zero outside the brain
    frequency: np.ndarray  # (64,), the target, from 0 to 1
    subject: np.ndarray  # (64,), from 0 to 7
    activation: np.ndarray  # (voxels,), the planted response to the stimulus
    outlier: int  # the row of the rest scan that has twice the noise
    shape: tuple[int, int, int]
    affine: np.ndarray  # (4, 4): the axes run inferior-superior, left-right and posterior-anterior


def pet_phantom(seed: int = 0, shape: tuple[int, int, int] = PAPER_SHAPE) -> Phantom:
    """Returns eight subjects' scans at eight stimulus frequencies. A smaller `shape` is a coarser grid."""
    if len(shape) != 3 or min(shape) < 5:
        raise InputError(f"The phantom's shape is {shape}. Give three sizes of at least 5.")
    rng = np.random.default_rng(seed)
    zoom = np.divide(shape, PAPER_SHAPE)
    grid = np.stack(np.meshgrid(*(np.linspace(-1, 1, size) for size in shape), indexing="ij"), axis=-1)
    radius = np.linalg.norm(grid, axis=-1) / 0.9
    brain = radius < 1

    def unit(volume: np.ndarray) -> np.ndarray:
        inside = volume[brain] - volume[brain].mean()
        return inside / inside.std()

    def field(sigma: tuple[int, int, int]) -> np.ndarray:
        noise = rng.standard_normal(shape, dtype=np.float32)
        return unit(ndimage.gaussian_filter(noise, zoom * sigma, mode="wrap"))

    cortex = (0.6 + 0.6 * np.exp(-(((radius - 0.8) / 0.15) ** 2)))[brain]
    blobs = [height * np.exp(-((grid - centre) ** 2).sum(-1) / (2 * 0.12**2)) for centre, height in _BLOBS]
    response = unit(np.sum(blobs, axis=0))
    stimulus = (np.array(FREQUENCIES) - np.mean(FREQUENCIES)) / np.std(FREQUENCIES)
    outlier = len(FREQUENCIES) * int(rng.integers(SUBJECTS))

    x = np.zeros((SUBJECTS * len(FREQUENCIES), brain.size), np.float32)
    for subject in range(SUBJECTS):
        anatomy = cortex / cortex.mean() + 0.10 * np.exp(0.15 * rng.normal()) * field((2, 3, 3))
        gain = 1 + 0.3 * rng.normal()
        for row, level in enumerate(stimulus, start=subject * len(FREQUENCIES)):
            amplitude = 0.012 * (gain * level + 0.9 * rng.normal())
            noise = 0.03 * (2 if row == outlier else 1) * np.exp(0.1 * rng.normal())
            x[row, brain.ravel()] = anatomy + amplitude * response + noise * field((1, 2, 2))

    activation = np.zeros(brain.size, np.float32)
    activation[brain.ravel()] = response
    affine = np.eye(4)
    affine[:3, :3] = np.diag(_VOXEL_MM / zoom)[[1, 2, 0]]
    affine[:3, 3] = -affine[:3, :3] @ (np.subtract(shape, 1) / 2)
    subjects = np.repeat(np.arange(SUBJECTS), len(FREQUENCIES))
    return Phantom(x, np.tile(FREQUENCIES, SUBJECTS), subjects, activation, outlier, shape, affine)


def write_phantom(phantom: Phantom, folder: Path) -> Path:
    """Writes one NIfTI file a scan, a mask of the whole grid, and their table, whose path it returns."""
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Choose a new one for the scans.")
    folder.mkdir(parents=True, exist_ok=True)
    layout = Layout("volume", phantom.x.shape[1], shape=phantom.shape, affine=phantom.affine)
    layout.write_map(np.ones(layout.size), ["mask"], folder / "mask")
    files = [
        layout.write_map(
            scan, ["scan"], folder / f"subject{subject + 1}_scan{row % len(FREQUENCIES) + 1}"
        ).name
        for row, (scan, subject) in enumerate(zip(phantom.x, phantom.subject, strict=True))
    ]
    write_table(
        folder / "scans.csv", {"file": files, "rate": phantom.frequency, "subject": phantom.subject + 1}
    )
    return folder / "scans.csv"
