"""Maps of the cortex, on its mesh. Each view is drawn once, as the input at every pixel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from mws.data.backdrop import Mesh
from mws.data.layout import Layout
from mws.report.chart import Frame, Slices
from mws.report.labels import clipped
from mws.report.painting import Shading, apart, at_inputs

_WIDTH, _HEIGHT = 420, 290  # pixels
_GYRUS, _SULCUS = 205, 140
_PEAK_SEPARATION = 0.1  # of a hemisphere's length
# The directions that run right, up and towards the viewer.
_FROM_LEFT, _FROM_RIGHT = [(0, -1, 0), (0, 0, 1), (-1, 0, 0)], [(0, 1, 0), (0, 0, 1), (1, 0, 0)]
_VIEWS = {
    "left": {"lateral": _FROM_LEFT, "medial": _FROM_RIGHT, "ventral": [(0, -1, 0), (-1, 0, 0), (0, 0, -1)]},
    "right": {"lateral": _FROM_RIGHT, "medial": _FROM_LEFT, "ventral": [(0, 1, 0), (1, 0, 0), (0, 0, -1)]},
}


class Plate(NamedTuple):
    """A picture that any map can colour."""

    label: str
    inputs: np.ndarray  # (rows, columns): the input at each pixel, or -1
    greys: np.ndarray  # (rows, columns) bytes, for where nothing is shown
    light: np.ndarray  # (rows, columns) bytes, by which all is multiplied
    sides: tuple[str, str] = ("", "")

    def painted(self, values: np.ndarray, shading: Shading) -> np.ndarray:
        picture = shading.paint(at_inputs(values, self.inputs), self.greys)
        return (picture * self.light[..., None].astype(np.uint16) // 255).astype(np.uint8)


class Cortex:
    def __init__(self, layout: Layout) -> None:
        meshes, inputs = layout.backdrop.meshes, layout.to_volume(np.arange(layout.size), fill=-1)
        length = max(np.ptp(mesh.points, axis=0).max() for mesh in meshes)
        self.plates: list[Plate] = []
        self._places = np.full((layout.size + 1, 3), np.nan)  # in hemispheres' lengths; the last row is spare
        for mesh in sorted(meshes, key=lambda mesh: mesh.side):
            own = np.where(mesh.locations >= 0, inputs[mesh.locations], -1)
            self._places[own[::-1]] = mesh.points[::-1] / length + 10 * (mesh.side == "right")
            self.plates += [_plate(mesh, own, view, length) for view in _VIEWS[mesh.side]]
        hidden = np.isnan(self._places[:-1, 0]).sum()
        self._remark = f" {hidden:,} inputs are not vertices of this mesh, and are not drawn." * bool(hidden)

    def peaks(self, values: np.ndarray, count: int) -> list[int]:
        return apart(np.abs(values), self._places, _PEAK_SEPARATION, count)

    def figure(self, title: str, caption: str, values: np.ndarray, shading: Shading) -> Slices:
        pictures = [(plate.label, plate.painted(values, shading)) for plate in self.plates]
        return _slices(title, f"{caption} A is anterior.{self._remark}", pictures, self.plates, shading)

    def gallery(self, title: str, caption: str, images: np.ndarray, names: list[str]) -> Slices:
        """Shows each map of (maps, inputs) on its own scale, in the view that shows the most of it."""
        pictures, plates, shading = [], [], Shading.above("share of the peak", np.ones(1), 0.25)
        for name, values in zip(names, images, strict=True):
            values = values / (np.abs(values).max() or 1)
            plates.append(max(self.plates, key=lambda plate: np.nansum(at_inputs(values**4, plate.inputs))))
            pictures.append((f"{clipped(name)}\n{plates[-1].label}", plates[-1].painted(values, shading)))
        caption += " Each shows the values above a quarter of its own peak."
        return _slices(title, caption, pictures, plates, shading)


def _slices(
    title: str,
    caption: str,
    pictures: list[tuple[str, np.ndarray]],
    plates: Sequence[Plate],
    shading: Shading,
) -> Slices:
    frames = [Frame(plate.sides) for plate in plates]
    return Slices(title, caption, pictures, _WIDTH / _HEIGHT, *shading.scale, frames, columns=3, dark=False)


def _plate(mesh: Mesh, inputs: np.ndarray, view: str, length: float) -> Plate:
    """Paints the triangles' numbers from back to front, then gives each pixel its nearest corner."""
    axes = np.array(_VIEWS[mesh.side][view])
    points = (mesh.points - (mesh.points.min(axis=0) + mesh.points.max(axis=0)) / 2) @ axes.T
    scale = 0.94 * min(_WIDTH / length, _HEIGHT / np.ptp(mesh.points[:, ::2], axis=0).max())
    corners = (points[:, :2] * [scale, -scale] + [_WIDTH / 2, _HEIGHT / 2])[mesh.triangles]
    solid = points[mesh.triangles]
    faces = np.cross(solid[:, 1] - solid[:, 0], solid[:, 2] - solid[:, 0])
    faces *= np.sign(np.sum(faces * solid[:, 0])) or 1  # outwards, whichever way the triangles are wound
    order = np.argsort(solid[..., 2].sum(axis=1))
    order = order[faces[order, 2] > 0]
    canvas = Image.new("I", (_WIDTH, _HEIGHT), -1)
    pen = ImageDraw.Draw(canvas)
    for number, outline in zip(order.tolist(), corners[order].reshape(-1, 6).tolist(), strict=True):
        pen.polygon(outline, fill=number)
    triangles = np.asarray(canvas)
    covered = triangles >= 0
    distances = np.sum((corners[triangles[covered]] - np.argwhere(covered)[:, None, ::-1] - 0.5) ** 2, axis=2)
    around, weights = mesh.triangles[triangles[covered]], 1 / (distances + 1e-9)
    weights /= weights.sum(axis=1, keepdims=True)
    normals = np.zeros_like(points)
    np.add.at(normals, mesh.triangles, faces[:, None])
    facing = np.abs(normals[:, 2]) / np.maximum(np.linalg.norm(normals, axis=1), 1e-30)
    depth = np.zeros(len(points)) if mesh.depth is None else mesh.depth
    shown, (greys, light) = np.full(covered.shape, -1, np.int32), np.full((2, *covered.shape), 255, np.uint8)
    shown[covered] = inputs[around[np.arange(len(around)), distances.argmin(axis=1)]]
    light[covered] = 255 * (0.55 + 0.45 * np.sum(weights * facing[around], axis=1))
    greys[covered] = np.interp(np.sum(weights * depth[around], axis=1), [0, 0.15], [_GYRUS, _SULCUS])
    return Plate(f"{mesh.side}, {view}", shown, greys, light, ("A", "") if axes[0, 1] < 0 else ("", "A"))
