"""Puts a mask or an atlas on the images' grid."""

import numpy as np

from mws.data.images.scans import Scan, require_grid
from mws.data.layout import Layout
from mws.errors import InputError

# Of the smaller of the two. One whose origin is at a corner, the usual fault, shares an eighth at most.
_LEAST_OVERLAP = 0.2


def needs_resampling(scan: Scan, layout: Layout) -> bool:
    """Whether a volume lies on another grid. A surface cannot be resampled, so that is an error."""
    try:
        require_grid(scan.name, scan.grid, layout, "the images' grid")
    except InputError:
        if scan.grid.kind != "volume" or layout.kind != "volume":
            raise
        return True
    return False


def resampled(values: np.ndarray, scan: Scan, layout: Layout, noun: str, notes: list[str]) -> np.ndarray:
    """Returns the scan's `values`, in which 0 is background, at the nearest voxel to each of the layout's."""
    from scipy.ndimage import affine_transform

    assert layout.affine is not None and layout.shape is not None
    # A file that states no sides is taken to be stored as the images are.
    theirs, ours = (
        scan.grid.placement,
        layout.placement if scan.grid.space_code else layout.affine * layout.scale,
    )
    if not (np.linalg.det(theirs) and np.linalg.det(ours)):
        raise InputError(
            f"The {noun} {scan.name} is on another grid than the images, and one of the two has voxels of no "
            "size. Save it with the images' shape and affine."
        )
    moved = affine_transform(
        values, np.linalg.solve(theirs, ours), output_shape=layout.shape, order=0, mode="grid-constant"
    )
    shared = np.count_nonzero(layout.from_volume(moved))
    whole = np.count_nonzero(values) * scan.grid.voxel_mm3 / layout.voxel_mm3  # in the images' voxels
    if shared < _LEAST_OVERLAP * min(whole, layout.size):
        raise InputError(
            f"The {noun} {scan.name} barely overlaps the images: {shared / whole:.0%} of it lies in them, "
            f"and it covers {shared / layout.size:.0%} of their voxels. Give one in the images' space, or "
            "register them first."
        )
    beyond = 1 - np.count_nonzero(moved) / whole
    notes.append(
        f"Resampled the {noun} {scan.name} from its grid of {_grid_text(scan.grid)} to the images' of "
        f"{_grid_text(layout)}, by nearest neighbour."
        + f" About {beyond:.0%} of it lies outside them." * bool(beyond > 0.1)
        + " The images do not say which side is left, so it may be mirrored." * (not layout.space_code)
    )
    return moved


def _grid_text(grid: Layout) -> str:
    sizes = dict.fromkeys(f"{size:.3g}" for size in grid.voxel_sizes)
    return f"{' x '.join(map(str, grid.shape or ()))} voxels ({', '.join(sizes)} mm)"
