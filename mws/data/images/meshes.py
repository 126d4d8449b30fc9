"""The meshes on which to draw values at the vertices of the cortex."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mws.data.backdrop import Backdrop, Mesh
from mws.data.images.anatomy import bundled
from mws.data.images.surfaces import side_in_name, vertex_locations
from mws.data.layout import Layout
from mws.data.messages import decoding
from mws.data.tables.paths import expand
from mws.errors import InputError

# Each of these begins with the vertices of the one before it.
_FSAVERAGE = {
    642: "fsaverage3",
    2562: "fsaverage4",
    10242: "fsaverage5",
    40962: "fsaverage6",
    163842: "fsaverage",
}
_SIDES = ("left", "right")


def with_meshes(layout: Layout, name: str, given: Sequence[str], notes: list[str]) -> Layout:
    """Returns the layout of a surface with its backdrop. `name` is that of its first file."""
    side = (layout.structure or "").lower().removeprefix("cortex") or side_in_name(name)
    if len(given) == 1 and given[0] in _SIDES:
        side, given = given[0], ()
    files = [path for pattern in given for path in expand(pattern)]
    meshes = [_read_mesh(path) for path in files]
    locations = _locations(layout, side, meshes)
    if meshes:
        meshes = [mesh for mesh in meshes if mesh.side in locations] or meshes
        for mesh in meshes:
            if len(mesh.points) != len(locations.get(mesh.side, ())):
                held = " and ".join(f"{len(places):,} on the {side}" for side, places in locations.items())
                raise InputError(
                    f"The mesh {files[0] if len(files) == 1 else f'of the {mesh.side} side'} has "
                    f"{len(mesh.points):,} vertices on the {mesh.side}, but the images have "
                    f"{held or 'none on the cortex'}. Give --mesh the surfaces that they were sampled on."
                )
        meshes, remark = [mesh._replace(locations=locations[mesh.side]) for mesh in meshes], ""
    elif locations and all(len(places) in _FSAVERAGE for places in locations.values()):
        meshes = [_standard_mesh(side, places) for side, places in locations.items()]
        count = len(next(iter(locations.values())))
        remark = f"The mesh was assumed to be {_FSAVERAGE[count]}, from its {count:,} vertices a side"
        remark += ", and is drawn at fsaverage5's 10,242" * (count > 10242) + ". --mesh gives another."
    elif layout.shape and layout.shape[0] in _FSAVERAGE:
        remark = (
            "The files do not say which hemisphere they hold. To draw it, pass --mesh left or --mesh right."
        )
    else:
        remark = "No standard mesh fits these vertices. To draw the cortex, give its surfaces with --mesh."
    notes += [remark] * bool(remark)
    backdrop = Backdrop(meshes=tuple(meshes), remark=remark, files=tuple(map(str, files)))
    return dataclasses.replace(layout, backdrop=backdrop)


def _locations(layout: Layout, side: str | None, meshes: list[Mesh]) -> dict[str, np.ndarray]:
    """Returns where each hemisphere's vertices are on the grid. One file of both has the left first."""
    if layout.cifti:
        return vertex_locations(layout)
    places = np.arange((layout.shape or (0,))[0])
    left = {mesh.side: len(mesh.points) for mesh in meshes}.get("left", len(places) / 2)
    both = sum(len(mesh.points) for mesh in meshes) == len(places) and len(meshes) == 2
    if both or (not meshes and left in _FSAVERAGE):
        return dict(zip(_SIDES, np.split(places, [int(left)]), strict=True))
    side = side if side in _SIDES else meshes[0].side if len(meshes) == 1 else None
    return {side: places} if side else {}


def _read_mesh(path: Path) -> Mesh:
    import nibabel

    remedy = "Give --mesh a .surf.gii file or a FreeSurfer surface, such as lh.inflated."
    with decoding(path, "a mesh", remedy):
        if ".gii" in path.suffixes:
            image = nibabel.GiftiImage.from_filename(path)
            points, triangles = image.agg_data(("pointset", "triangle"))
            stated = {**image.darrays[0].meta, **image.meta}.get("AnatomicalStructurePrimary", "")
        else:
            (points, triangles), stated = nibabel.freesurfer.read_geometry(path), ""
        if np.shape(points)[1:] != (3,) or not np.isfinite(points[triangles]).all():
            raise ValueError("it holds no triangles")
    side = stated.lower().removeprefix("cortex")
    side = side if side in _SIDES else side_in_name(path.name) or _SIDES[bool(points[:, 0].mean() > 0)]
    return Mesh(side, points, triangles, np.arange(len(points)))


def _standard_mesh(side: str, locations: np.ndarray) -> Mesh:
    import nibabel

    mesh = _read_mesh(bundled(f"fsaverage5/infl_{side}.gii.gz"))
    if len(locations) < len(mesh.points):
        from scipy.spatial import KDTree

        sphere = _read_mesh(bundled(f"fsaverage5/sphere_{side}.gii.gz")).points
        locations = locations[KDTree(sphere[: len(locations)]).query(sphere)[1]]
    depth = nibabel.GiftiImage.from_filename(bundled(f"fsaverage5/sulc_{side}.gii.gz")).agg_data()
    return mesh._replace(side=side, locations=locations[: len(mesh.points)], depth=depth)
