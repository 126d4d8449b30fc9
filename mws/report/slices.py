"""Maps of a volume, as slices over the mean image."""

import numpy as np
from nibabel import affines, orientations

from mws.data.layout import Layout
from mws.report.chart import Slices
from mws.report.colours import SIGNED_SCALE
from mws.report.labels import clipped, signed

_SLICES = 6
_THINNEST = 4  # a grid with fewer slices along some axis is cut along that one
_LONGEST_SIDE = 256  # pixels
_PEAK_SEPARATION = 6  # voxels
_PEAK_CANDIDATES = 20_000
_NO_SIDES = (
    "The files do not say which side is which, so this may be a mirror image. --left-right settles it."
)
_SIDES = (
    "The front is on the right.",
    "The subject's left is on the left.",
    "The subject's left is on the left, and the front is up.",
)


class Volume:
    """A grid, turned so that its axes run right, forwards and up, and cropped to the mask."""

    def __init__(self, layout: Layout, mean: np.ndarray) -> None:
        assert layout.shape is not None and layout.affine is not None
        shape = (*layout.shape, 1, 1)[:3]
        # An axis of no thickness has no direction, and takes the one that is left.
        turn = orientations.io_orientation(layout.placement)
        flat = np.isnan(turn[:, 0])
        turn[flat, 0], turn[flat, 1] = np.setdiff1d(range(3), turn[:, 0]), 1
        inputs = layout.to_volume(np.arange(layout.size), fill=-1).reshape(shape)
        inputs = orientations.apply_orientation(inputs, turn)
        self.affine = layout.placement @ orientations.inv_ornt_aff(turn, shape)
        self.voxels = np.empty((layout.size, 3), int)
        self.voxels[inputs[inputs >= 0]] = np.argwhere(inputs >= 0)

        inside = (mean != 0) | ~mean.any()  # unmasked background is zero in every scan
        shown = self.voxels[inside]
        self._corner, extent = shown.min(axis=0), np.ptp(shown, axis=0) + 1
        self._box = tuple(map(slice, self._corner, self._corner + extent))
        self._inputs = inputs
        self.axis = 2 - int(np.argmin(extent[::-1])) if extent.min() < _THINNEST else 2
        self._sides = _SIDES[self.axis] if layout.space_code else _NO_SIDES
        sizes = affines.voxel_sizes(self.affine)
        width, height = np.delete(extent * np.where(sizes > 0, sizes, 1), self.axis)
        self._aspect = float(np.clip(width / height, 0.3, 8))  # a line of voxels is widened
        low, high = np.percentile(mean, [1, 99])
        self._grey = (45 + 115 * np.clip((mean - low) / (high - low or 1), 0, 1)) * inside

    def position(self, index: int) -> np.ndarray:
        """Returns an input's place in mm."""
        return affines.apply_affine(self.affine, self.voxels[index])

    def peaks(self, values: np.ndarray, count: int) -> list[int]:
        """Returns the strongest inputs that lie apart, so that one blob does not fill the list."""
        candidates = np.argsort(-np.abs(values))[: max(1, min(_PEAK_CANDIDATES, len(values) // 4))]
        found: list[int] = []
        while len(candidates) and len(found) < count:
            found.append(int(candidates[0]))
            offsets = self.voxels[candidates] - self.voxels[candidates[0]]
            candidates = candidates[np.sum(offsets**2, axis=1) > _PEAK_SEPARATION**2]
        return found

    def strongest_slices(self, values: np.ndarray) -> list[int]:
        """Returns the slice with the largest value in each of a few bands."""
        largest = np.zeros(self._inputs.shape[self.axis])
        np.maximum.at(largest, self.voxels[:, self.axis], np.abs(values))
        inside = np.arange(len(largest))[self._box[self.axis]]
        bands = np.array_split(inside, min(_SLICES, len(inside)))
        return [int(band[largest[band].argmax()]) for band in bands]

    def montage(
        self, title: str, caption: str, values: np.ndarray, like: np.ndarray, opaque: bool = False
    ) -> Slices:
        """Shows one map (inputs,), in the slices and on the scale that suit the map `like`."""
        limit = float(np.abs(like).max()) or 1.0
        pictures = [self._picture(values / limit, cut, opaque) for cut in self.strongest_slices(like)]
        ends = signed(-limit), f"+{signed(limit)}"
        return Slices(title, f"{caption} {self._sides}", pictures, self._aspect, SIGNED_SCALE, ends)

    def gallery(self, title: str, caption: str, images: np.ndarray, names: list[str]) -> Slices:
        """Shows each map of (maps, inputs) on its own scale, through its peak."""
        pictures = []
        for name, values in zip(names, images, strict=True):
            peak = np.abs(values).argmax()
            place, picture = self._picture(values / (abs(values[peak]) or 1), self.voxels[peak, self.axis])
            pictures.append((f"{clipped(name)}\n{place}", picture))
        caption += " Each is cut through its peak, and has its own scale."
        return Slices(title, caption, pictures, self._aspect, SIGNED_SCALE, ("− peak", "+ peak"))

    def _picture(self, values: np.ndarray, cut: int, opaque: bool = False) -> tuple[str, np.ndarray]:
        """`values` run from -1 to 1. Weak ones fade into the mean image, unless `opaque`."""
        box = list(self._box)
        box[self.axis] = slice(cut, cut + 1)
        inputs = self._inputs[tuple(box)].squeeze(self.axis).T[::-1]
        step = -(-max(inputs.shape) // _LONGEST_SIDE)
        inputs = inputs[::step, ::step]
        shown = values[inputs]
        stops = np.array([list(bytes.fromhex(colour[1:])) for colour in SIGNED_SCALE])
        colours = np.stack([np.interp(shown, np.linspace(-1, 1, len(stops)), part) for part in stops.T], -1)
        alpha = (shown != 0 if opaque else np.minimum(1, (3 * shown) ** 2))[..., None]
        picture = (alpha * colours + (1 - alpha) * self._grey[inputs, None]) * (inputs >= 0)[..., None]
        middle = np.array([(part.start + part.stop - 1) / 2 for part in box])
        place = round(affines.apply_affine(self.affine, middle)[self.axis])
        return f"{'xyz'[self.axis]} = {signed(place, '.0f')} mm", picture.round().astype(np.uint8)
