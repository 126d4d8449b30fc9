"""Maps of a volume, as three planes through their peaks, over the anatomy."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from nibabel import affines, orientations

from mws.data.backdrop import Anatomy
from mws.data.layout import Layout
from mws.report.chart import Frame, Slices
from mws.report.labels import clipped, signed
from mws.report.painting import Shading, apart, at_inputs

_THINNEST = 4  # a grid with fewer slices along some axis is cut along that one alone
_LONGEST_SIDE = 240  # pixels
_MARGIN = 1.06
_PEAK_SEPARATION = 6  # voxels
_PEAK_CANDIDATES = 20_000
PLANES = ((1, 2), (0, 2), (0, 1))  # the axes that run across and up each cut: sagittal, coronal, axial
_NO_SIDES = (
    "The files do not say which side is which, so this may be a mirror image, and the sign of x tells no "
    "side. --left-right settles it."
)


class Volume:
    """A grid as it is drawn: in mm along axes that run right, forwards and up, whatever the files' order."""

    def __init__(self, layout: Layout, mean: np.ndarray) -> None:
        self.layout, shape = layout, (*(layout.shape or ()), 1, 1)[:3]
        self.inputs = layout.to_volume(np.arange(layout.size, dtype=np.int32), fill=-1).reshape(shape)
        self.placement = _with_thickness(layout.placement)
        self.step = float(affines.voxel_sizes(self.placement).min())
        inside = (mean != 0) | ~mean.any()  # unmasked background is zero in every scan
        self.anatomy = layout.backdrop.anatomy or _mean_image(layout, mean, inside, shape, self.placement)
        filled = layout.to_volume(inside, fill=False).reshape(shape)
        thinnest = np.diff(_cell_box(filled), axis=0)[0]
        # A tilted slab would cross an upright plane in a strip, so it is drawn along its own axes.
        self.frame, self.cuts = np.eye(4), [0, 1, 2]
        if thinnest.min() < _THINNEST:
            turn = orientations.io_orientation(self.placement)
            own = (self.placement[:3, :3] * turn[:, 1])[:, np.argsort(turn[:, 0])]
            left, _, right = np.linalg.svd(own / np.linalg.norm(own, axis=0))
            self.frame[:3, :3], self.cuts = left @ right, [int(turn[2 - np.argmin(thinnest[::-1]), 0])]
        self.box = self._box(filled, self.placement)
        if len(self.cuts) > 1 and (context := layout.backdrop.brain or layout.backdrop.anatomy):
            around = self._box(context.greys > 25, context.affine)
            if not layout.backdrop.brain:  # a head and neck would dwarf the brain
                around = np.clip(around, *self._box(np.ones(shape, bool), self.placement))
            self.box = np.array([np.minimum(self.box[0], around[0]), np.maximum(self.box[1], around[1])])

    @property
    def space(self) -> str:
        return "MNI" if self.layout.backdrop.brain else ""

    @property
    def coordinates(self) -> str:
        """The heading of a column of places."""
        return f"x, y, z ({'MNI, ' * bool(self.space)}mm{'; side unknown' * (not self.layout.space_code)})"

    @property
    def orientation(self) -> str:
        if not self.layout.space_code:
            return _NO_SIDES
        return "L and R are the subject's left and right." if self.cuts != [0] else ""

    def sides(self, cut: int) -> tuple[str, str]:
        """Returns the letters at the left and the right of a plane."""
        return ("", "") if not self.layout.space_code else ("P", "A") if cut == 0 else ("L", "R")

    def millimetres(self, value: float) -> str:
        return signed(round(value, 1 + max(0, -int(np.log10(self.step)))), "g")

    def name(self, index: int) -> str:
        return ", ".join(map(self.millimetres, self.layout.positions(index)))

    def peaks(self, values: np.ndarray, count: int) -> list[int]:
        """Returns the inputs with the largest absolute values that lie apart."""
        most = max(1, min(_PEAK_CANDIDATES, len(values) // 4, int(np.count_nonzero(values))))
        candidates = np.argpartition(-np.abs(values), most - 1)[:most]
        places = self.layout.positions(candidates)
        return candidates[
            apart(np.abs(values[candidates]), places, _PEAK_SEPARATION * self.step, count)
        ].tolist()

    def best(self, scores: np.ndarray) -> int:
        """Returns the input with the highest score or, where many share it, the one nearest their middle."""
        scores = np.nan_to_num(scores, nan=-np.inf)
        places = self.layout.positions(tied := np.flatnonzero(scores == scores.max()))
        return int(tied[np.argmin(np.sum((places - places.mean(axis=0)) ** 2, axis=1))])

    def figure(
        self, title: str, caption: str, values: np.ndarray, shading: Shading, through: Sequence[int]
    ) -> Slices:
        """Shows one map (inputs,) in the planes through each of some inputs."""
        cuts = [(peak, cut) for peak in through for cut in self.cuts]
        if len(self.cuts) == 1:  # peaks in one slice share its picture
            cuts = list({round(self._drawn(p)[c] / self.step): (p, c) for p, c in cuts[::-1]}.values())[::-1]
        planes = [self._plane(values, shading, peak, cut) for peak, cut in cuts]
        coordinates = f"Coordinates are in mm{', in MNI space' * bool(self.space)}."
        caption = f"{caption} Drawn over {self.anatomy.name}. {coordinates} {self.orientation}"
        return self._slices(title, caption.strip(), planes, shading)

    def gallery(self, title: str, caption: str, images: np.ndarray, names: list[str]) -> Slices:
        """Shows each map of (maps, inputs) on its own scale, through its peak."""
        planes, shading = [], Shading.above("share of the peak", np.ones(1), 0.25)
        for name, values in zip(names, images, strict=True):
            peak = int(np.abs(values).argmax())
            label, picture, frame = self._plane(
                values / (abs(values[peak]) or 1), shading, peak, self.cuts[-1]
            )
            planes.append((f"{clipped(name)}\n{label}", picture, frame._replace(cross=None)))
        caption += " Each is cut through its peak, and shows the values above a quarter of that."
        return self._slices(title, f"{caption} {self.orientation}".strip(), planes, shading)._replace(
            columns=6
        )

    def _slices(
        self, title: str, caption: str, planes: list[tuple[str, np.ndarray, Frame]], shading: Shading
    ) -> Slices:
        pictures, frames = [plane[:2] for plane in planes], [plane[2] for plane in planes]
        columns = 6 if len(planes) > 3 else 3
        return Slices(title, caption, pictures, self.aspect, *shading.scale, frames, columns)

    @functools.cached_property
    def window(self) -> np.ndarray:
        """The width and height in mm that every plane is drawn at, so that all have one scale."""
        return _MARGIN * np.diff(self.box, axis=0)[0][[PLANES[cut] for cut in self.cuts]].max(axis=0)

    @property
    def aspect(self) -> float:
        return float(np.clip(np.divide(*self.window), 0.3, 8))  # a line of voxels is widened

    def _drawn(self, index: int) -> np.ndarray:
        return self.layout.positions(index) @ self.frame[:3, :3]

    def _plane(
        self, values: np.ndarray, shading: Shading, peak: int, cut: int
    ) -> tuple[str, np.ndarray, Frame]:
        point, middle, (across, up) = self._drawn(peak), self.box.mean(axis=0), PLANES[cut]
        finest = min(self.step / 2, affines.voxel_sizes(self.anatomy.affine).min())
        side = min(self.window.max() / finest, _LONGEST_SIDE) if len(self.cuts) > 1 else _LONGEST_SIDE
        columns, rows = np.ceil(side * np.minimum([self.aspect, 1 / self.aspect], 1)).astype(int)
        to_mm = np.zeros((4, 3))  # from (row, column, 1)
        to_mm[:, 2] = *point, 1
        to_mm[across, 1:] = self.window[0] / columns, middle[across] - self.window[0] * (1 - 1 / columns) / 2
        to_mm[up, ::2] = -self.window[1] / rows, middle[up] + self.window[1] * (1 - 1 / rows) / 2

        def voxels(affine: np.ndarray) -> list[np.ndarray]:
            """Along an upright grid's axis, a plane's voxels vary by row or by column, and not both."""
            down, along = np.ogrid[:rows, :columns]
            steps = np.linalg.solve(affine, self.frame @ to_mm)[:3].round(9)
            return [np.atleast_2d(c + (a * down if a else 0) + (b * along if b else 0)) for a, b, c in steps]

        greys = 0.85 * _interpolated(self.anatomy.greys, voxels(self.anatomy.affine))
        inputs = _at(self.inputs, [np.rint(part).astype(int) for part in voxels(self.placement)], -1)
        picture = shading.paint(at_inputs(values, inputs), greys)
        cross = 50 + 100 * (point - middle)[[across, up]] * [1, -1] / self.window
        label = f"{'xyz'[cut]} = {self.millimetres(self.layout.positions(peak)[cut])}"
        return label, picture, Frame(self.sides(cut), (round(cross[0], 2), round(cross[1], 2)))

    def _box(self, filled: np.ndarray, affine: np.ndarray) -> np.ndarray:
        """Returns the lowest and the highest place (2, 3) of some voxels, along the drawn axes."""
        corners = np.array(list(itertools.product(*_cell_box(filled).T)))
        places = affines.apply_affine(self.frame.T @ affine, corners)
        return np.array([places.min(axis=0), places.max(axis=0)])


def _at(grid: np.ndarray, cells: list[np.ndarray], outside: int) -> np.ndarray:
    inside = [np.clip(part, 0, side - 1) for part, side in zip(cells, grid.shape, strict=True)]
    i, j, k = (part == own for part, own in zip(cells, inside, strict=True))
    return np.where(i & j & k, grid[tuple(inside)], outside)


def _interpolated(grid: np.ndarray, voxels: list[np.ndarray]) -> np.ndarray:
    """Trilinear. Importing scipy.ndimage for this would take longer than drawing all the figures."""
    ends = []
    for part in voxels:
        below = np.floor(part).astype(int)
        ends.append([(below, 1 + below - part), (below + 1, part - below)][: 1 + (part > below).any()])
    return sum(
        (a * b * c * _at(grid, [i, j, k], 0) for (i, a), (j, b), (k, c) in itertools.product(*ends)),
        np.zeros(1),
    )


def _cell_box(filled: np.ndarray) -> np.ndarray:
    """Returns the outer edges (2, 3) of the filled voxels, in voxels."""
    used = [np.flatnonzero(filled.any(axis=plane) | ~filled.any()) for plane in PLANES]
    return np.array([[cells[0] - 0.5 for cells in used], [cells[-1] + 0.5 for cells in used]])


def _with_thickness(affine: np.ndarray) -> np.ndarray:
    """An axis of no thickness has no direction, and takes one that is left."""
    affine, flat = affine.copy(), np.flatnonzero(~affine[:3, :3].any(axis=0))
    affine[:3, flat] = np.linalg.svd(affine[:3, :3])[0][:, 3 - len(flat) :]
    return affine


def _mean_image(
    layout: Layout, mean: np.ndarray, inside: np.ndarray, shape: Sequence[int], affine: np.ndarray
) -> Anatomy:
    """The mean of contrasts shows no anatomy, and could pass for a result."""
    if mean.any() and np.mean(mean[inside] > 0) > 0.9:
        return Anatomy.of("the mean image", layout.to_volume(mean).reshape(shape), affine)
    return Anatomy("the mask", layout.to_volume(120 * inside, 0).astype(np.uint8).reshape(shape), affine)
