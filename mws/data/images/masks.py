"""Which voxels a mask chooses."""

from typing import Any

import numpy as np

from mws.data.frames import is_image
from mws.data.images.scans import open_scans, require_grid
from mws.data.layout import Layout
from mws.data.messages import counted
from mws.data.tables.paths import is_path
from mws.errors import InputError


def read_mask(mask: Any, layout: Layout, first_name: str, notes: list[str]) -> np.ndarray:
    """Returns flat booleans over the grid, in C order, from an image, its path or an array."""
    if is_image(mask) or is_path(mask):
        scans = open_scans(mask, "mask")
        require_grid(scans[0].name, scans[0].grid, layout, first_name)
        if (count := sum(scan.count for scan in scans)) != 1:
            raise InputError(f"The mask {scans[0].name} is one of {count} volumes. Give one.")
        values = next(scans[0].volumes([0])).reshape(layout.shape or -1, order="F")
    elif (values := np.asarray(mask)).shape != layout.shape:
        raise InputError(
            f"The mask has shape {values.shape}, but the images have {layout.shape}. Give one that fits."
        )
    inside = np.isfinite(values) & (values != 0)
    if not inside.any():
        raise InputError("The mask is empty: all its voxels are zero or NaN. Give another, or none.")
    if len(levels := np.unique(values[inside])) > 1:
        kind = "a probability map" if (levels % 1).any() else "an atlas"
        notes.append(
            f"The mask holds {len(levels):,} different values from {levels[0]:.3g} to {levels[-1]:.3g}, as "
            f"{kind} does. All {inside.sum():,} non-zero voxels are inputs; for fewer, give a binary mask."
        )
    if not inside.all():
        notes.append(f"Left out {counted(np.sum(~inside), 'voxel')} outside the mask.")
    return inside.ravel()
