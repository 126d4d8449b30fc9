"""What a study's maps are drawn on. It is settled when the images are read, and no model file holds it."""

from typing import NamedTuple

import numpy as np


class Anatomy(NamedTuple):
    """A volume in shades of grey."""

    name: str  # completes "drawn over ..."
    greys: np.ndarray  # (x, y, z) bytes
    affine: np.ndarray  # (4, 4) voxels to mm
    personal: bool = False  # it may be one person's head

    @classmethod
    def of(cls, name: str, values: np.ndarray, affine: np.ndarray) -> "Anatomy":
        """A few bright voxels, such as vessels, must not darken the rest."""
        values = np.nan_to_num(values, posinf=0, neginf=0).astype(np.float32)
        sample = values[::2, ::2, ::2]
        white = np.percentile(sample[sample > 0], 99.5) if (sample > 0).any() else 1
        return cls(name, (255 * np.clip(values / white, 0, 1)).astype(np.uint8), affine)


class Mesh(NamedTuple):
    """One hemisphere's surface."""

    side: str  # "left" or "right"
    points: np.ndarray  # (vertices, 3) in mm, running right, forwards and up
    triangles: np.ndarray  # (triangles, 3)
    locations: np.ndarray  # (vertices,): where each is on the layout's grid, or -1
    depth: np.ndarray | None = None  # (vertices,), positive in the sulci


class Backdrop(NamedTuple):
    """With neither `anatomy` nor `meshes`, volumes are drawn over their mean."""

    anatomy: Anatomy | None = None
    meshes: tuple[Mesh, ...] = ()
    brain: Anatomy | None = None  # the template, where the images are in its space
    remark: str = ""  # what was assumed, or why nothing can be drawn
    files: tuple[str, ...] = ()
