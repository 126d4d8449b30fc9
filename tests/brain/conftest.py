"""Small brain studies of one shape, so that they share compiled programs."""

import functools

import nibabel
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

import mws

SHAPE, EXAMPLES, BLOB = (18, 20, 16), 24, np.array([20.0, -12, 8])
TURNS = {
    "RAS": np.eye(3),
    "LAS": np.diag([-1.0, 1, 1]),
    "PIL": np.array([[0, 0, -1.0], [-1, 0, 0], [0, -1, 0]]),
    "oblique": Rotation.from_euler("xyz", [14, -20, 25], degrees=True).as_matrix() * [-1, 1, 1],
}


@functools.cache
def _images(turn):
    """Smooth noise, with a blob on the right that rises with the target, and a fainter one that falls."""
    rng, axes = np.random.default_rng(3), 4 * TURNS[turn]
    affine = nibabel.affines.from_matvec(axes, -axes @ (np.array(SHAPE) // 2))
    places = nibabel.affines.apply_affine(affine, np.moveaxis(np.indices(SHAPE), 0, -1))
    rises, falls = (np.exp(-np.sum((places - at) ** 2, axis=-1) / 60) for at in (BLOB, (-8, 16, -12)))
    noise = ndimage.gaussian_filter(rng.normal(size=(*SHAPE, EXAMPLES)), 0.8, axes=(0, 1, 2))
    y = rng.normal(size=EXAMPLES)
    scans = 20 + noise / noise.std() + (9 * rises - 2.5 * falls)[..., None] * y
    return nibabel.Nifti1Image(scans.astype("f4"), affine), y


@functools.cache
def _result(turn):
    return mws.evaluate(*_images(turn), method="linear", permutations=199)


@pytest.fixture
def images():
    return _images


@pytest.fixture
def result():
    return _result


@pytest.fixture
def blob():
    return BLOB
