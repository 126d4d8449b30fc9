"""Image files: their grids, and their volumes one at a time."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mws.data import limits
from mws.data.frames import is_image
from mws.data.images.surfaces import both_hemispheres, cifti_xml, gifti_maps, hemisphere_pairs, same_brain
from mws.data.layout import Layout
from mws.data.matrix import float_type
from mws.data.messages import decoding
from mws.data.tables.paths import expand, file_ids, is_image_path, is_path, spm_volume
from mws.errors import InputError

_AFFINE_TOLERANCE_MM = 0.01
_UNITS = {1: "meter", 3: "micron"}
_ALIGNED = 2  # NIfTI's code for a space that has sides, but no name


@dataclasses.dataclass(frozen=True)
class Scan:
    """An image whose header has been read."""

    name: str
    image: Any
    grid: Layout
    count: int  # volumes or maps
    dtype: np.dtype
    hemispheres: tuple["Scan", ...] = ()  # the left and the right, where each has a file of its own
    picked: tuple[int, ...] = ()  # the volumes of the file that count, from 0, where not all do
    windows: tuple[np.ndarray, ...] = ()  # for each run in the file, its (events, volumes), if it has events

    @property
    def examples(self) -> int:
        return sum(map(len, self.windows)) or self.count

    def volumes(self, wanted: Sequence[int]) -> Iterator[np.ndarray]:
        """Yields the wanted volumes, scaled and flat in Fortran order."""
        wanted = [self.picked[index] for index in wanted] if self.picked else wanted
        with decoding(self.name, "an image"):
            if self.hemispheres:
                maps = np.hstack([list(side.volumes(range(self.count))) for side in self.hemispheres])
            elif hasattr(self.image, "darrays"):
                maps = gifti_maps(self.name, self.image)
            elif self.grid.cifti:
                maps = np.asarray(self.image.dataobj)
            elif type(self.image.dataobj).__name__ == "ArrayProxy" and is_path(self.image.dataobj.file_like):
                yield from self._stream(wanted)
                return
            else:
                maps = np.asarray(self.image.dataobj).reshape(self.grid.size, -1, order="F").T
            yield from (maps[index] for index in wanted)

    def _stream(self, wanted: Sequence[int]) -> Iterator[np.ndarray]:
        """One pass through isal, which inflates twice as fast as nibabel's gzip and frees the GIL."""
        from isal import igzip
        from nibabel.openers import ImageOpener

        proxy = self.image.dataobj
        size = self.grid.size * proxy.dtype.itemsize
        opener: Any = igzip.open if str(proxy.file_like).lower().endswith((".gz", ".mgz")) else ImageOpener
        with opener(proxy.file_like, "rb") as file:
            count = math.prod(proxy.shape) // self.grid.size
            for index in wanted:
                file.seek(proxy.offset + index * size)
                if len(raw := file.read(size)) < size:
                    raise EOFError(f"it ends before the end of volume {index + 1} of {count}")
                values = np.frombuffer(raw, proxy.dtype)
                scaled = (proxy.slope, proxy.inter) != (1, 0)
                yield values * np.float64(proxy.slope) + np.float64(proxy.inter) if scaled else values
            file.seek(proxy.offset + count * size)
            file.read(2**20)  # gzip checks its CRC only at the end


def open_scans(sources: Any, noun: str = "image") -> list[Scan]:
    """Opens one or several nibabel images, paths, folders or globs. Two hemispheres make one scan."""
    sources = sources if isinstance(sources, list | tuple) else [sources]
    sources = [found for source in sources for found in ([source] if is_image(source) else expand(source))]
    limits.check_shape(len(sources))
    scans: list[Scan] = []
    for number, source in enumerate(sources, 1):
        file, volume = (source, None) if is_image(source) else spm_volume(source)
        if volume is None:
            scans.append(_open_scan(file, f"{noun} {number}"))
            continue
        # The volumes of one file make one scan, so that it is read once.
        if scans and scans[-1].picked and scans[-1].name == file:
            picked = (*scans.pop().picked, volume - 1)
        else:
            whole, picked = _open_scan(file, file), (volume - 1,)
        if not 1 <= volume <= whole.count:
            raise InputError(f"{file} has no volume '{volume}'. Give a number from 1 to {whole.count}.")
        scans.append(dataclasses.replace(whole, count=len(picked), picked=picked))
    # Files of one stated structure are no hemispheres, even if their tasks are called left and right.
    stated = {scan.grid.structure for scan in scans}
    if any(scan.grid.kind == "volume" for scan in scans) or (len(stated) == 1 and None not in stated):
        return scans
    return [_joined(scans[a], scans[b]) for a, b in hemisphere_pairs([scan.name for scan in scans])] or scans


def open_one(source: Any, noun: str) -> tuple[Scan, np.ndarray]:
    """Opens a mask or the like, and returns its one volume too, in the shape of its grid."""
    scans = open_scans(source, noun)
    if (count := sum(scan.count for scan in scans)) != 1:
        raise InputError(f"The {noun} {scans[0].name} is one of {count} volumes. Give one.")
    (values,) = scans[0].volumes([0])
    return scans[0], values.reshape(scans[0].grid.shape or -1, order="F")


def _joined(left: Scan, right: Scan) -> Scan:
    if left.count != right.count or left.grid.structure == "CortexRight":
        raise InputError(f"{left.name} and {right.name} are not a left and a right side. Give one side.")
    size = left.grid.size + right.grid.size
    grid = Layout("surface", size, shape=(size,), cifti=both_hemispheres(left.grid.size, right.grid.size))
    return Scan(left.name, None, grid, left.count, np.result_type(left.dtype, right.dtype), (left, right))


def _open_scan(source: Any, default_name: str) -> Scan:
    import nibabel

    name = str((source.get_filename() or default_name) if is_image(source) else source)
    if not is_image(source) and not is_image_path(source):
        raise InputError(f"{name} is not named as an image. Give a NIfTI, Analyze, MGH, CIFTI or GIFTI file.")
    with decoding(name, "an image"):
        if not is_image(source) and name.lower().endswith((".gii", ".gii.gz")):
            limits.check_bytes(name, Path(name).stat().st_size, limits.MAX_LOADED_BYTES)
        image: Any = source if is_image(source) else nibabel.load(name)
        if not image.get_filename() and not is_image(source):
            image.file_map["image"].filename = name  # nibabel forgets a GIFTI file's name
        if hasattr(image, "darrays"):
            maps = gifti_maps(name, image)
            (count, size), dtype = maps.shape, maps.dtype
            structure = {**image.darrays[0].meta, **image.meta}.get("AnatomicalStructurePrimary")
            grid = Layout("surface", size, shape=(size,), structure=structure)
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
    size, count = shape[0] * shape[1] * shape[2], extra[0] if extra else 1
    # FreeSurfer stores a mesh's values in a row, which it folds where that is too long for the format.
    if shape[1] == 1 and (shape[0] > 2000 or (shape[2] == 1 and "goodRASFlag" in image.header)):
        return Layout("surface", size, shape=(size,)), count
    code, unit = _space_code(image, affine), _UNITS.get(int(image.header.get("xyzt_units", 0)) % 8, "mm")
    return Layout("volume", size, shape=shape, affine=affine, space_code=code, unit=unit), count


def _space_code(image: Any, affine: np.ndarray) -> int:
    """Returns NIfTI's code for the space, which is 0 where the affine is only nibabel's guess."""
    fields = image.header.keys()
    if "sform_code" in fields:
        sform, qform = int(image.header["sform_code"]), int(image.header["qform_code"])
        # nibabel writes an sform of code 2 by default, beside a qform that may name the space.
        named = sform <= _ALIGNED < qform and np.allclose(image.header.get_qform(), affine, atol=1e-3)
        return qform if named else sform or qform
    if "goodRASFlag" in fields:  # MGH
        return _ALIGNED
    # Analyze has no orientation, unless SPM wrote a .mat file beside it or the caller set an affine.
    sidecar = image.file_map["mat"].filename if "mat" in image.file_map else None
    stated = (sidecar and Path(sidecar).is_file()) or not np.allclose(affine, image.header.get_best_affine())
    return _ALIGNED if stated else 0


def with_sides(grid: Layout, scans: Sequence[Scan], left_right: str | None, notes: list[str]) -> Layout:
    """Settles which side is the subject's left, from the scans' headers or else from the user."""
    assert grid.affine is not None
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


def files_of(scans: Sequence[Scan], mask: Any = None) -> list[str]:
    """Returns the files that hold the scans and the mask. Analyze has two or three for each."""
    scans = [*scans, *(open_scans(mask) if is_path(mask) or is_image(mask) else ())]
    images = [side.image for scan in scans for side in scan.hemispheres or [scan]]
    return [str(part.filename) for image in images for part in image.file_map.values() if part.filename]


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
    return Layout("surface", size, shape=(size,), cifti=cifti_xml(axes[1])), count


def volume_ids(scans: Sequence[Scan]) -> np.ndarray:
    names, counts = [], []
    for scan in scans:
        names += [f"{scan.name},{index + 1}" for index in scan.picked] or [scan.name]
        counts += [1] * len(scan.picked) or [scan.examples]
    return file_ids(names, counts)


def require_grid(name: str, ours: Layout, grid: Layout, other: str) -> None:
    """Refuses `ours` unless it lies on `grid`, which belongs to `other`."""
    remedy = "Resample them to one grid first."
    in_a_row = ours.kind == "surface" and grid.shape == (ours.size, 1, 1)
    if (ours.kind, ours.shape) != (grid.kind, grid.shape) and not in_a_row:
        raise InputError(
            f"{name} is a {ours.kind} of shape {ours.shape}, but {other} is a {grid.kind} of shape "
            f"{grid.shape}. {remedy}"
        )
    if ours.affine is not None and grid.affine is not None and grid.shape:
        corners = np.c_[np.array(list(np.ndindex(2, 2, 2))) * np.subtract(grid.shape, 1), np.ones(8)]
        # Many programs write no unit, so equal numbers pass as well as equal lengths.
        moves = (ours.affine * scale - grid.affine * grid.scale for scale in (ours.scale, grid.scale))
        offset = min(np.linalg.norm(corners @ move.T, axis=1).max() for move in moves)
        if offset > _AFFINE_TOLERANCE_MM * grid.scale.min():
            raise InputError(
                f"The affines of {name} and {other} put voxels up to {offset:.4g} mm apart. {remedy}"
            )
    if ours.cifti and grid.cifti and not same_brain(ours.cifti, grid.cifti):
        raise InputError(f"{name} and {other} cover different vertices or voxels. {remedy}")
    if ours.structure and grid.structure and ours.structure != grid.structure:
        raise InputError(f"{name} is {ours.structure}, but {other} is {grid.structure}. Give one side.")
