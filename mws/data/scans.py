"""Image files: their grids, and their volumes one at a time."""

import dataclasses
import glob
import io
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mws.data import limits
from mws.data.frames import is_image
from mws.data.layout import Layout
from mws.data.matrix import float_type
from mws.data.messages import decoding
from mws.errors import InputError

IMAGE_SUFFIX = re.compile(r"\.(nii|img|hdr|gii|mgh|mgz)(\.gz)?$", re.I)
_AFFINE_TOLERANCE_MM = 0.01
_ALIGNED = 2  # NIfTI's code for a space that has sides, but no name


@dataclasses.dataclass(frozen=True)
class Scan:
    """An image whose header has been read."""

    name: str
    image: Any
    grid: Layout
    count: int  # volumes or maps
    dtype: np.dtype

    def volumes(self, wanted: Sequence[int]) -> Iterator[np.ndarray]:
        """Yields the wanted volumes, in rising order, scaled and flat in Fortran order."""
        with decoding(self.name, "an image"):
            if hasattr(self.image, "darrays"):
                maps = [row for array in self.image.darrays for row in np.atleast_2d(array.data.T)]
            elif self.grid.kind == "surface":
                maps = list(np.asarray(self.image.dataobj))
            elif type(self.image.dataobj).__name__ == "ArrayProxy" and isinstance(
                self.image.dataobj.file_like, str
            ):
                yield from self._stream(set(wanted))
                return
            else:
                data = np.asarray(self.image.dataobj)
                data = data.reshape(*data.shape[:3], self.count)
                maps = [data[..., index] for index in range(self.count)]
            yield from (maps[index].ravel(order="F") for index in wanted)

    def _stream(self, wanted: set[int]) -> Iterator[np.ndarray]:
        """One pass through isal, which inflates twice as fast as nibabel's gzip and frees the GIL."""
        from isal import igzip

        proxy = self.image.dataobj
        zipped = proxy.file_like.lower().endswith((".gz", ".mgz"))
        size = self.grid.size * proxy.dtype.itemsize
        opener: Any = igzip.open if zipped else io.open
        with opener(proxy.file_like, "rb") as file:
            file.seek(proxy.offset)
            for index in range(self.count):
                if len(raw := file.read(size)) < size:
                    raise EOFError(f"it ends inside volume {index + 1} of {self.count}")
                if index in wanted:
                    values = np.frombuffer(raw, proxy.dtype)
                    scaled = (proxy.slope, proxy.inter) != (1, 0)
                    yield values * np.float64(proxy.slope) + np.float64(proxy.inter) if scaled else values
            file.read(2**20)  # gzip checks its CRC only at the end


def is_image_path(path: Any) -> bool:
    return isinstance(path, str | os.PathLike) and bool(IMAGE_SUFFIX.search(str(path).strip()))


def expand(pattern: str | os.PathLike[str]) -> list[Path]:
    """Returns the file itself, a folder's images, or a glob's matches, with scan2 before scan10."""
    path = Path(pattern).expanduser()
    if path.is_dir():
        paths = [entry for entry in path.iterdir() if is_image_path(entry) and not entry.name.startswith(".")]
    elif path.exists() or not re.search(r"[*?\[]", str(path)):
        return [path]
    else:
        paths = [Path(found) for found in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    if not paths:
        raise InputError(f"No files match {pattern}. Check the folder and the pattern.")
    present = set(paths)
    # Analyze keeps one image in two files, and SPM adds a third.
    paths = [
        entry
        for entry in paths
        if entry.suffix not in (".hdr", ".mat") or entry.with_suffix(".img") not in present
    ]
    return sorted(paths, key=lambda entry: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(entry)))


def open_scans(sources: Any) -> list[Scan]:
    """Opens one or several nibabel images, paths, folders or globs."""
    sources = sources if isinstance(sources, list | tuple) else [sources]
    sources = [found for source in sources for found in ([source] if is_image(source) else expand(source))]
    if len(sources) > limits.MAX_EXAMPLES:
        limits.check_shape(len(sources))
    return [open_scan(source, f"image {number + 1}") for number, source in enumerate(sources)]


def open_scan(source: Any, default_name: str = "the image") -> Scan:
    import nibabel

    name = str((source.get_filename() or default_name) if is_image(source) else source)
    with decoding(name, "an image"):
        if not is_image(source) and name.lower().endswith((".gii", ".gii.gz")):
            limits.check_bytes(name, Path(name).stat().st_size, limits.MAX_LOADED_BYTES)
        image: Any = source if is_image(source) else nibabel.load(name)
        if hasattr(image, "darrays"):
            grid, count, dtype = _gifti_grid(name, image)
        else:
            grid, count = (_cifti_grid if hasattr(image, "nifti_header") else _volume_grid)(name, image)
            dtype = image.dataobj.dtype
        if dtype.kind not in "biuf":
            raise InputError(f"{name} holds colour or complex values. Save one real number for each voxel.")
        # A long series may yet be cut down by --where.
        limits.check_shape(count if count > 100 * limits.MAX_EXAMPLES else min(count, 1), grid.size)
        # An intercept may be far larger than the steps, which float32 would then round away.
        dtype = np.dtype(float) if getattr(getattr(image, "dataobj", None), "inter", 0) else dtype
    return Scan(name, image, grid, count, float_type(dtype))


def _volume_grid(name: str, image: Any) -> tuple[Layout, int]:
    shape = tuple(int(side) for side in (*image.shape, 1, 1)[:3])
    extra = [int(side) for side in image.shape[3:] if side != 1]
    if len(extra) > 1 or min(image.shape) < 0:
        raise InputError(f"{name} has shape {image.shape}. Give 3-D volumes, or one 4-D series of them.")
    affine = np.array(image.header.get_best_affine() if image.affine is None else image.affine, float)
    if not np.isfinite(affine).all():
        raise ValueError("its affine is not finite")
    size = shape[0] * shape[1] * shape[2]
    grid = Layout("volume", size, shape=shape, affine=affine, space_code=_space_code(image, affine))
    return grid, extra[0] if extra else 1


def _space_code(image: Any, affine: np.ndarray) -> int:
    """Returns NIfTI's code for the space, which is 0 where the affine is only nibabel's guess."""
    fields = image.header.keys()
    if "sform_code" in fields:
        return int(image.header["sform_code"] or image.header["qform_code"])
    if "goodRASFlag" in fields:  # MGH
        return _ALIGNED
    # Analyze has no orientation, unless SPM wrote a .mat file beside it or the caller set an affine.
    sidecar = image.file_map["mat"].filename if "mat" in image.file_map else None
    stated = (sidecar and Path(sidecar).is_file()) or not np.allclose(affine, image.header.get_best_affine())
    return _ALIGNED if stated else 0


def with_sides(grid: Layout, scans: Sequence[Scan], left_right: str | None, notes: list[str]) -> Layout:
    """Settles which side is the subject's left, from the scans' headers or else from the user."""
    if grid.affine is None:
        if left_right:
            raise InputError("--left-right applies to volumes, and these images are surfaces. Drop it.")
        return grid
    stated = all(scan.grid.space_code for scan in scans)
    if left_right is None:
        if not stated:
            notes.append(
                "The images do not say which side is left, so no side is claimed. Pass --left-right "
                "as-stored if each row of voxels starts at the subject's left, or --left-right mirrored."
            )
        return grid if stated else dataclasses.replace(grid, space_code=0)
    stored_backwards = not stated and grid.affine[0, 0] < 0  # nibabel's guess
    mirrored = bool(stored_backwards != (left_right == "mirrored"))
    return dataclasses.replace(grid, space_code=grid.space_code or _ALIGNED, mirrored=mirrored)


def files_of(scans: Sequence[Scan]) -> list[str]:
    """Returns the files that hold the scans. Analyze has two or three for each."""
    return [str(part.filename) for scan in scans for part in scan.image.file_map.values() if part.filename]


def _cifti_grid(name: str, image: Any) -> tuple[Layout, int]:
    from nibabel import cifti2

    axes = [image.header.get_axis(index) for index in range(len(image.shape))]
    brains = [isinstance(axis, cifti2.BrainModelAxis | cifti2.ParcelsAxis) for axis in axes]
    if brains != [False, True]:
        raise InputError(
            f"{name} is a CIFTI connectivity matrix. Give scalar maps or a series, or save it as .npy."
        )
    count, size = map(int, image.shape)
    limits.check_bytes(name, count * size * image.dataobj.dtype.itemsize, limits.MAX_LOADED_BYTES)
    return Layout("surface", size, shape=(size,), cifti=_cifti_xml(axes[1])), count


_known_brains: list[tuple[Any, str]] = []  # the last one seen: a study's files all share it


def _cifti_xml(brain: Any) -> str:
    from nibabel import cifti2

    for axis, xml in _known_brains:
        if axis == brain:
            return xml
    xml = cifti2.Cifti2Header.from_axes((cifti2.ScalarAxis(["map"]), brain)).to_xml().decode()
    _known_brains[:] = [(brain, xml)]
    return xml


def brain_axis(layout: Layout) -> Any:
    """Returns the nibabel axis of a CIFTI layout's vertices, voxels or parcels."""
    from nibabel.cifti2.parse_cifti2 import Cifti2Parser

    parser: Any = Cifti2Parser()
    parser.parse(string=str(layout.cifti).encode())
    return parser.header.get_axis(1)


def _gifti_grid(name: str, image: Any) -> tuple[Layout, int, np.dtype]:
    from nibabel.nifti1 import intent_codes

    arrays = [array.data for array in image.darrays]
    mesh = any(intent_codes.label[array.intent] in ("pointset", "triangle") for array in image.darrays)
    if mesh or len({len(array) for array in arrays}) != 1:
        raise InputError(
            f"{name} holds a mesh or unequal arrays, not values on one. Give a .func.gii or .shape.gii."
        )
    size = len(arrays[0])
    grid = Layout("surface", size, shape=(size,), structure=image.meta.get("AnatomicalStructurePrimary"))
    return (
        grid,
        sum(array.size // size for array in arrays),
        np.result_type(*{array.dtype for array in arrays}),
    )


def volume_ids(scans: Sequence[Scan]) -> np.ndarray:
    """Names each volume by its file, with its number from 1 where the file holds several."""
    names = [Path(scan.name).name for scan in scans]
    if len(set(names)) < len(names):
        names = [scan.name for scan in scans]
    ids = [
        name if scan.count == 1 else f"{name}:{index + 1}"
        for name, scan in zip(names, scans, strict=True)
        for index in range(scan.count)
    ]
    return np.array(ids, str)


def require_grid(name: str, ours: Layout, grid: Layout, other: str) -> None:
    """Refuses `ours` unless it lies on `grid`, which belongs to `other`."""
    remedy = "Resample them to one grid first; nothing is resampled here."
    if (ours.kind, ours.shape) != (grid.kind, grid.shape):
        raise InputError(
            f"{name} is a {ours.kind} of shape {ours.shape}, but {other} is a {grid.kind} of shape "
            f"{grid.shape}. {remedy}"
        )
    if ours.affine is not None and grid.affine is not None and grid.shape:
        corners = np.array(
            [[*np.multiply(corner, np.subtract(grid.shape, 1)), 1] for corner in np.ndindex(2, 2, 2)]
        )
        offset = np.linalg.norm(corners @ (ours.affine - grid.affine).T, axis=1).max()
        if offset > _AFFINE_TOLERANCE_MM:
            raise InputError(
                f"The affines of {name} and {other} put voxels up to {offset:.4g} mm apart. {remedy}"
            )
    if ours.cifti and grid.cifti and ours.cifti != grid.cifti and brain_axis(ours) != brain_axis(grid):
        raise InputError(f"{name} and {other} cover different vertices or voxels. {remedy}")
    if ours.structure and grid.structure and ours.structure != grid.structure:
        raise InputError(f"{name} is {ours.structure}, but {other} is {grid.structure}. Give one structure.")
