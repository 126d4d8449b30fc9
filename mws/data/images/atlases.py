"""The region of each input, from an image of labels."""

from typing import Any, NamedTuple

import numpy as np

from mws.data.images.resampling import needs_resampling, resampled
from mws.data.images.scans import Scan, files_of, open_one
from mws.data.images.surfaces import same_brain, vertex_locations
from mws.data.layout import Layout
from mws.errors import InputError


class Atlas(NamedTuple):
    regions: np.ndarray  # (inputs,), with 0 where there is none
    numbers: np.ndarray  # of all its regions, ascending; some may hold no input
    names: dict[int, str]  # that the file itself gives
    files: list[str]


def read_atlas(given: Any, layout: Layout, notes: list[str]) -> Atlas:
    """`given` is a nibabel image, its path, or a pattern that matches two hemispheres' files."""
    if layout.kind not in ("volume", "surface"):
        raise InputError(
            "An atlas divides images, and these are none. Give --parts a .gmt file or a number of bands."
        )
    scan, values = open_one(given, "atlas")
    values = region_numbers(values, f"The atlas {scan.name}")
    names = _stated_names(scan)
    if scan.hemispheres:
        values, names = _sides_apart(values, scan.hemispheres[0], scan.hemispheres[1], notes)
    numbers = np.setdiff1d(values, [0])
    if scan.grid.cifti and layout.cifti and not same_brain(scan.grid.cifti, layout.cifti):
        values = _by_vertex(values, scan, layout)
    # A header that states the sides holds, even on the very grid that the user says is mirrored.
    elif needs_resampling(scan, layout) or (layout.mirrored and scan.grid.space_code):
        if scan.grid.space_code and not layout.space_code:
            raise InputError(
                f"The images do not say which side is left, so the regions of {scan.name} could land on the "
                "wrong side. Pass --left-right as-stored or --left-right mirrored."
            )
        values = resampled(values, scan, layout, "atlas", notes)
    elif not layout.space_code:
        notes.append("The atlas was matched voxel by voxel, so any sides in its names are its own claim.")
    return Atlas(layout.from_volume(values.reshape(layout.shape)), numbers, names, files_of([scan]))


def region_numbers(values: np.ndarray, source: str) -> np.ndarray:
    """Returns labels as integers, with 0 for NaN. Scale factors leave them a little off."""
    values = np.nan_to_num(values, posinf=0, neginf=0)
    numbers = np.rint(values).astype(np.int64) if values.dtype.kind == "f" else values.astype(np.int64)
    if (off := np.abs(values - numbers) > 0.02).any():
        raise InputError(
            f"{source} holds '{values[off][0]:.4g}', but regions are whole numbers. Give labels, not "
            "probabilities, and resample them only by nearest neighbour."
        )
    if not numbers.any():
        raise InputError(f"{source} is empty: it is 0 everywhere, which means no region. Give another.")
    return numbers


def _stated_names(scan: Scan) -> dict[int, str]:
    if hasattr(scan.image, "labeltable"):
        return {label.key: getattr(label, "label", "") for label in scan.image.labeltable.labels}
    if hasattr(scan.image, "nifti_header") and hasattr(axis := scan.image.header.get_axis(0), "label"):
        return {number: name for number, (name, _) in axis.label[0].items()}
    return {}


def _sides_apart(values: np.ndarray, left: Scan, right: Scan, notes: list[str]) -> tuple[np.ndarray, Any]:
    """Each hemisphere's file may number its regions from 1."""
    first, second = np.split(values, [left.grid.size])
    if not np.intersect1d(first[first != 0], second).size:
        return values, _stated_names(left) | {
            n: name for n, name in _stated_names(right).items() if n in second
        }
    shift = 10 ** len(str(first.max()))
    notes.append(f"Both hemispheres use the same numbers, so {shift:,} was added to those on the right.")
    names = {number: f"left {name}" for number, name in _stated_names(left).items()}
    names |= {number + shift: f"right {name}" for number, name in _stated_names(right).items()}
    return np.append(first, np.where(second != 0, second + shift, 0)), names


def _by_vertex(values: np.ndarray, scan: Scan, layout: Layout) -> np.ndarray:
    """An atlas and the data may cover different vertices of one mesh, as when one lacks the medial wall."""
    theirs, ours = vertex_locations(scan.grid), vertex_locations(layout)
    sides = [side for side in ours if side in theirs and len(ours[side]) == len(theirs[side])]
    if not sides:
        raise InputError(f"The atlas {scan.name} is on another mesh than the images. Resample it to theirs.")
    placed = np.zeros(layout.shape or (), int)
    for side in sides:
        both = (ours[side] >= 0) & (theirs[side] >= 0)
        placed[ours[side][both]] = values[theirs[side][both]]
    return placed
