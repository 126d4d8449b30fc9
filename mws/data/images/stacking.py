"""Stacks images into one masked matrix, in memory or, for a large study, on disk."""

import dataclasses
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from mws.data import limits, matrix
from mws.data.backdrop import Anatomy, Backdrop
from mws.data.dataset import Reading
from mws.data.images.anatomy import with_anatomy
from mws.data.images.masks import read_mask
from mws.data.images.meshes import with_meshes
from mws.data.images.runs import event_means
from mws.data.images.scans import Scan, require_grid, volume_ids, with_sides
from mws.data.layout import Layout
from mws.data.messages import counted, listing
from mws.data.options import flag
from mws.errors import InputError

_THREADS = min(4, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
_FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))


def load_images(scans: Sequence[Scan], rows: np.ndarray | None, job: Reading) -> tuple[Any, Layout]:
    """Returns the chosen examples as (examples, voxels), with voxels in the C order of `data[mask]`.

    `rows` indexes the examples of all scans in turn. A model fixes the grid, the mask and the preparation.
    """
    options, model, notes = job
    names = volume_ids(scans)
    rows = np.arange(len(names)) if rows is None else rows
    limits.check_shape(len(rows))
    layout = model or _whole_grid(scans, job)
    if layout.kind not in ("volume", "surface"):
        raise InputError(f"The model was fitted on a {layout.kind}, not on images. Give it its own inputs.")
    if layout.lag is not None and not scans[0].windows:
        raise InputError(
            "The model's examples are the events of 4-D runs. Give the new runs' events with --events; in "
            "Python, pass mws.data.read_new(runs, model.layout, events=...)."
        )
    for scan in scans:
        require_grid(scan.name, scan.grid, layout, "the model's grid" if model else scans[0].name)
    if scans[0].hemispheres:
        notes.append("Joined each left hemisphere to its right one, under the left file's name.")
    trim = model is None
    if options.mask is not None and model is None:
        inside, foreign = read_mask(options.mask, layout, notes)
        # A standard mask was not made for these images, so it may well reach their NaN background.
        layout, trim = layout.keeping(inside), foreign and not options.impute
    x, nonzero, gaps, level = _stack(scans, rows, layout)
    if layout.lag is not None and layout.kind == "volume" and model is None:  # detrending loses the anatomy
        mean = Anatomy.of("the runs' mean image", layout.to_volume(level), layout.placement)
        layout = dataclasses.replace(layout, backdrop=Backdrop(mean))
    if trim:
        x, layout = _keep_common(x, layout, nonzero, gaps, names[rows], notes)
    elif gaps.any():
        x, layout = matrix.settle_gaps(x, layout, names[rows].item, job)
    if model is None and layout.kind == "volume":
        return x, with_anatomy(layout, options, notes)
    return x, model or with_meshes(layout, scans[0].name, options.mesh, notes)


def _whole_grid(scans: Sequence[Scan], job: Reading) -> Layout:
    options, _, notes = job
    if scans[0].grid.kind == "volume" and options.mesh:
        raise InputError("--mesh applies to surfaces, and these images are volumes. Drop it.")
    if scans[0].grid.kind == "surface" and (
        given := options.given("smooth", "left_right", "anatomy", "space")
    ):
        along = ", or smooth them along their mesh first" * (given[0] == "smooth")
        raise InputError(f"{flag(given[0])} needs volumes, and these images are surfaces. Drop it{along}.")
    grid = dataclasses.replace(
        scans[0].grid, smooth=options.smooth or None, global_scaling=options.global_scaling, lag=options.lag
    )
    return grid if grid.kind == "surface" else with_sides(grid, scans, options.left_right, notes)


def _stack(scans: Sequence[Scan], rows: np.ndarray, layout: Layout) -> tuple[np.ndarray, ...]:
    """Returns the matrix, which voxels are ever non-zero, how many each example lacks, and the runs' sum."""
    shape = layout.shape or ()
    voxels = layout.from_volume(np.arange(np.prod(shape)).reshape(shape, order="F"))  # as files have them
    dtype = np.result_type(*{np.float32 if scan.windows else scan.dtype for scan in scans})
    x, gaps = _allocate((len(rows), layout.size), dtype), np.zeros(len(rows), int)
    nonzero = np.full(layout.size, layout.kept is not None)
    starts = np.cumsum([0, *(scan.examples for scan in scans)])

    def prepared(scan: Scan, wanted: Sequence[int]) -> Iterator[np.ndarray]:
        for index, volume in zip(wanted, scan.volumes(wanted), strict=True):
            values = volume.take(voxels)
            if layout.kept is None:  # threads only ever write True, so they need no lock
                np.copyto(nonzero, True, where=values != 0)
            if layout.smooth:
                values = _smoothed(volume, layout).take(voxels)
            yield values * (100 / _global_mean(volume, scan, index)) if layout.global_scaling else values

    def fill(number: int) -> Any:
        scan, mine = scans[number], np.flatnonzero((rows >= starts[number]) & (rows < starts[number + 1]))
        wanted, level = sorted(set((rows[mine] - starts[number]).tolist())), 0
        examples: Iterable[np.ndarray] = prepared(scan, wanted) if wanted else ()
        if scan.windows and wanted:
            means, level = event_means(prepared(scan, range(scan.count)), scan.windows)
            examples = (means[index] for index in wanted)
        for index, values in zip(wanted, examples, strict=True):
            finite = np.isfinite(values)
            places = mine[rows[mine] == starts[number] + index]
            gaps[places] = layout.size - np.count_nonzero(finite)
            x[places] = np.where(finite, values, np.nan) if gaps[places[0]] else values
        return level

    with ThreadPoolExecutor(_THREADS) as pool:
        return x, nonzero, gaps, np.asarray(sum(pool.map(fill, range(len(scans)))))


def _global_mean(volume: np.ndarray, scan: Scan, index: int) -> float:
    """As in SPM, the mean of the voxels above an eighth of the whole image's mean, whatever the mask."""
    values = volume[np.isfinite(volume)].astype(float)
    if not values.sum() > np.abs(values).sum() / 2:
        raise InputError(
            f"Volume {index + 1} of {scan.name} is empty or has much below zero, as a contrast has, so it "
            "has no global level to divide by. Drop --global-scaling, or leave that image out."
        )
    return float(values[values > values.mean() / 8].mean())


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
