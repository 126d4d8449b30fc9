"""What is particular to values on a mesh: CIFTI's brain models, GIFTI's arrays, and pairs of hemispheres."""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mws.data.messages import listing
from mws.data.tables.names import words
from mws.errors import InputError

_SIDES = (("l", "r"), ("lh", "rh"), ("left", "right"))
_known_brains: list[tuple[Any, str]] = []  # the last one seen: a study's files all share it


def cifti_xml(brain: Any) -> str:
    """Returns the text of a nibabel axis of vertices, voxels or parcels."""
    from nibabel import cifti2

    if not _known_brains or _known_brains[0][0] != brain:
        header = cifti2.Cifti2Header.from_axes((cifti2.ScalarAxis(["map"]), brain))
        _known_brains[:] = [(brain, header.to_xml().decode())]
    return _known_brains[0][1]


@functools.lru_cache(2)
def brain_axis(xml: str) -> Any:
    """Inverts `cifti_xml`."""
    from nibabel.cifti2.parse_cifti2 import Cifti2Parser

    parser: Any = Cifti2Parser()
    parser.parse(string=xml.encode())
    return parser.header.get_axis(1)


def same_brain(one: str, other: str) -> bool:
    return one == other or brain_axis(one) == brain_axis(other)


def vertex_locations(grid: Any) -> dict[str, np.ndarray]:
    """Returns, for each cortex of a CIFTI layout, where each vertex is on the grid, or -1."""
    brain, found = brain_axis(grid.cifti), {}
    for side in ("left", "right"):
        if (structure := f"CIFTI_STRUCTURE_CORTEX_{side.upper()}") not in brain.nvertices:
            continue
        found[side] = np.full(brain.nvertices[structure], -1)
        if hasattr(brain, "vertex"):
            places = np.flatnonzero((brain.name == structure) & brain.surface_mask)
            found[side][brain.vertex[places]] = places
        else:
            for parcel, vertices in enumerate(brain.vertices):
                found[side][vertices.get(structure, [])] = parcel
    return found


def location_names(grid: Any, places: np.ndarray) -> list[str]:
    """Returns names such as "cortex left, vertex 12" for some places on a surface's grid."""
    if not grid.cifti:
        meshes = grid.backdrop.meshes
        half = len(meshes) == 2 and next(mesh for mesh in meshes if mesh.side == "right").locations.min()
        sides = [("left ", "right ")[bool(place >= half)] if half else "" for place in places]
        return [
            f"{side}vertex {p - half * (side == 'right ')}" for side, p in zip(sides, places, strict=True)
        ]
    brain = brain_axis(grid.cifti)
    if not hasattr(brain, "vertex"):
        return brain.name[places].tolist()
    return [
        f"{structure.removeprefix('CIFTI_STRUCTURE_').replace('_', ' ').lower()}, "
        + (f"vertex {where}" if kind.endswith("SURFACE") else f"voxel {tuple(where.tolist())}")
        for kind, where, structure in map(brain.get_element, places)
    ]


@functools.lru_cache(1)
def both_hemispheres(left: int, right: int) -> str:
    """Returns the CIFTI text for so many vertices of the left cortex, and then of the right."""
    from nibabel.cifti2 import BrainModelAxis

    cortex: Any = BrainModelAxis.from_surface
    first = cortex(np.arange(left), left, "CortexLeft")
    return cifti_xml(first + cortex(np.arange(right), right, "CortexRight"))


def gifti_maps(name: str, image: Any) -> np.ndarray:
    """Returns (maps, vertices). A NODE_INDEX array says which vertices the others cover."""
    from nibabel.nifti1 import intent_codes

    kinds = [intent_codes.label[array.intent] for array in image.darrays]
    arrays = [array.data for array, kind in zip(image.darrays, kinds, strict=True) if kind != "node index"]
    if {"pointset", "triangle"} & set(kinds) or len({len(array) for array in arrays}) != 1:
        raise InputError(
            f"{name} holds a mesh or unequal arrays, not values on one. Give a .func.gii or .shape.gii."
        )
    maps = np.vstack([array.T for array in arrays])
    if "node index" not in kinds:
        return maps
    nodes = image.darrays[kinds.index("node index")].data.ravel().astype(int)
    placed = np.full((len(maps), nodes.max() + 1), np.nan, np.result_type(maps, np.float32))
    placed[:, nodes] = maps
    return placed


def side_in_name(path: str) -> str | None:
    """Returns "left" or "right" for a name such as lh.thickness.mgh or sub-01_hemi-R.func.gii."""
    parts = words(Path(path).name)
    found = {side for pair in _SIDES for side, word in zip(_SIDES[-1], pair, strict=True) if word in parts}
    return found.pop() if len(found) == 1 else None


def hemisphere_pairs(names: Sequence[str]) -> list[tuple[int, int]]:
    """Returns (left, right) for the surface files whose names differ only in the side, as lh and rh do."""
    if not all(name.lower().removesuffix(".gz").endswith((".gii", ".mgh", ".mgz")) for name in names):
        return []
    split = [["".join(run) for _, run in itertools.groupby(name, str.isalpha)] for name in names]
    for sides in _SIDES:
        rests = [tuple("" if part.lower() in sides else part for part in parts) for parts in split]
        marks = [[part.lower() for part in parts if part.lower() in sides][-1:] for parts in split]
        rights = {rest: index for index, rest in enumerate(rests) if marks[index] == [sides[1]]}
        lefts = {rest: index for index, rest in enumerate(rests) if marks[index] == [sides[0]]}
        if paired := lefts.keys() & rights:
            if alone := [name for name, rest in zip(names, rests, strict=True) if rest not in paired]:
                raise InputError(f"{listing(alone)} lacks its other hemisphere. Add it, or give one side.")
            return [(index, rights[rest]) for rest, index in lefts.items()]
    return []
