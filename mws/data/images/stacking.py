"""Stacks images into one masked matrix, in memory or, for a large study, on disk."""

import dataclasses
import os
import shutil
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from mws.data import limits, matrix
from mws.data.dataset import Reading
from mws.data.images.masks import read_mask
from mws.data.images.scans import Scan, require_grid, volume_ids, with_sides
from mws.data.layout import Layout
from mws.data.messages import counted, listing
from mws.errors import InputError

_THREADS = min(4, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
_FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))


def load_images(scans: Sequence[Scan], rows: np.ndarray | None, job: Reading) -> tuple[Any, Layout]:
    """Returns the chosen volumes as (examples, voxels), with voxels in the C order of `data[mask]`.

    `rows` indexes the volumes of all scans in turn. A model fixes the grid, mask and smoothing.
    """
    options, model, notes = job
    names = volume_ids(scans)
    rows = np.arange(len(names)) if rows is None else rows
    limits.check_shape(len(rows))
    if model is not None and model.kind == "table":
        raise InputError("The model was fitted on a table or an array, not on images. Give it its columns.")
    grid = dataclasses.replace(scans[0].grid, smooth=options.smooth or None)
    layout = model or with_sides(grid, scans, options.left_right, notes)
    for scan in scans:
        require_grid(scan.name, scan.grid, layout, "the model's grid" if model else scans[0].name)
    if layout.smooth and layout.kind != "volume":
        raise InputError("--smooth needs volumes. Drop it, or smooth the surfaces along their mesh first.")
    if scans[0].hemispheres:
        notes.append("Joined each left hemisphere to its right one, under the left file's name.")
    trim = model is None
    if options.mask is not None and model is None:
        inside, foreign = read_mask(options.mask, layout, notes)
        # A standard mask was not made for these images, so it may well reach their NaN background.
        layout, trim = layout.keeping(inside), foreign and not options.impute
    x, nonzero, gaps = _stack(scans, rows, layout)
    if trim:
        return _keep_common(x, layout, nonzero, gaps, names[rows], notes)
    return matrix.settle_gaps(x, layout, names[rows].item, job) if gaps.any() else (x, layout)


def _stack(scans: Sequence[Scan], rows: np.ndarray, layout: Layout) -> tuple[np.ndarray, ...]:
    """Returns the matrix, which voxels are ever non-zero, and how many voxels each example lacks."""
    shape = layout.shape or ()
    voxels = np.arange(np.prod(shape)).reshape(shape, order="F").ravel()  # files are in Fortran order
    voxels = voxels if layout.kept is None else voxels[layout.kept]
    x = _allocate((len(rows), layout.size), np.result_type(*{scan.dtype for scan in scans}))
    nonzero, gaps = np.full(layout.size, layout.kept is not None), np.zeros(len(rows), int)
    starts = np.cumsum([0, *(scan.count for scan in scans)])

    def fill(number: int) -> None:
        mine = np.flatnonzero((rows >= starts[number]) & (rows < starts[number + 1]))
        if not mine.size:
            return
        wanted = sorted(set((rows[mine] - starts[number]).tolist()))
        for index, volume in zip(wanted, scans[number].volumes(wanted), strict=True):
            values = volume.take(voxels)
            if layout.kept is None:  # threads only ever write True, so they need no lock
                np.copyto(nonzero, True, where=values != 0)
            if layout.smooth:
                values = _smoothed(volume, layout).take(voxels)
            finite = np.isfinite(values)
            places = mine[rows[mine] == starts[number] + index]
            gaps[places] = layout.size - np.count_nonzero(finite)
            x[places] = np.where(finite, values, np.nan) if gaps[places[0]] else values

    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(fill, range(len(scans))))
    return x, nonzero, gaps


def _allocate(shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    size = shape[0] * shape[1] * dtype.itemsize
    if size <= matrix.IN_MEMORY_BYTES:
        return np.empty(shape, dtype)
    folder = tempfile.gettempdir()
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"These images need {size / 2**30:.3g} GiB of temporary space, and {folder} has "
            f"{free / 2**30:.3g}. Give a --mask, or set TMPDIR to a larger disk."
        )
    with tempfile.TemporaryFile() as file:  # it has no name, so it goes with the array, even after a crash
        return np.memmap(file, dtype, "w+", shape=shape)


def _smoothed(volume: np.ndarray, layout: Layout) -> np.ndarray:
    """Averages over finite voxels only, so that a NaN background neither spreads nor darkens the edge."""
    from scipy.ndimage import gaussian_filter

    assert layout.shape and layout.smooth
    sigma = layout.smooth / _FWHM_PER_SIGMA / layout.voxel_sizes
    if not (sigma <= max(layout.shape)).all():
        raise InputError(f"--smooth {layout.smooth:g} mm is wider than the images. Give a smaller FWHM.")
    grid = volume.reshape(layout.shape, order="F").astype(float)
    finite = np.isfinite(grid)
    smooth = gaussian_filter(np.where(finite, grid, 0), sigma)
    if not finite.all():
        weight = gaussian_filter(finite.astype(float), sigma)
        smooth = np.divide(smooth, weight, out=np.full_like(smooth, np.nan), where=finite)
    return smooth.ravel(order="F")


def _keep_common(
    x: np.ndarray, layout: Layout, nonzero: np.ndarray, gaps: np.ndarray, names: np.ndarray, notes: list[str]
) -> tuple[np.ndarray, Layout]:
    """Keeps the voxels that are finite in all images and not zero in all of them."""
    finite = matrix.count_gaps(x) == 0 if gaps.any() else np.ones(layout.size, bool)
    nonzero = nonzero | (layout.kind == "surface")  # a surface has no background to trim
    keep = finite & nonzero
    typical = np.median(gaps)
    sparse = names[gaps - typical > 0.05 * (layout.size - typical)]
    culprits = f" Far more are missing in {listing(sparse)} than in the rest." if sparse.size else ""
    if not keep.any():
        raise InputError(f"No voxel is finite in all images and non-zero in any.{culprits} Check the images.")
    if not finite.all():
        notes.append(f"Left out {counted(np.sum(~finite), 'voxel')} missing (NaN) in any image.{culprits}")
    if (zeros := np.sum(finite & ~nonzero)) > 0:
        notes.append(f"Left out {counted(zeros, 'voxel')} equal to zero in every image.")
    if not keep.all():
        columns = np.flatnonzero(keep)
        packed = x.reshape(-1)[: len(x) * len(columns)].reshape(len(x), -1)
        for row in range(len(x)):  # in place: a packed row never reaches the next unpacked one
            packed[row] = x[row].take(columns)
        x = packed
    return x, layout.keeping(keep)
