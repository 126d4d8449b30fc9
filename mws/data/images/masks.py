"""Which voxels a mask chooses."""

from typing import Any

import numpy as np

from mws.data.frames import is_image
from mws.data.images.resampling import needs_resampling, resampled
from mws.data.images.scans import open_one
from mws.data.layout import Layout
from mws.data.messages import counted
from mws.data.tables.paths import is_path
from mws.errors import InputError


def read_mask(mask: Any, layout: Layout, notes: list[str]) -> tuple[np.ndarray, bool]:
    """Returns flat booleans over the grid, in C order, and whether the mask was made for another grid."""
    foreign = False
    if is_image(mask) or is_path(mask):
        scan, values = open_one(mask, "mask")
        foreign = needs_resampling(scan, layout)
    elif (values := np.asarray(mask)).shape != layout.shape:
        raise InputError(
            f"The mask has shape {values.shape}, but the images have {layout.shape}. Give one that fits."
        )
    inside = np.isfinite(values) & (values != 0)
    if not inside.any():
        raise InputError("The mask is empty: all its voxels are zero or NaN. Give another, or none.")
    levels = np.unique(values[inside])
    if foreign:
        inside = resampled(inside.astype(np.uint8), scan, layout, "mask", notes) > 0
    if len(levels) > 1:
        kind = "a probability map" if (levels % 1).any() else "an atlas"
        notes.append(
            f"The mask holds {len(levels):,} different values from {levels[0]:.3g} to {levels[-1]:.3g}, as "
            f"{kind} does. All {inside.sum():,} non-zero voxels are inputs; for fewer, give a binary mask."
        )
    if not inside.all():
        notes.append(f"Left out {counted(np.sum(~inside), 'voxel')} outside the mask.")
    return inside.ravel(), foreign
