"""New examples, read so that their inputs line up with a fitted model's."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from mws.data.arrays.memory import as_matrix, holds_images, matrices_of, row_of_x
from mws.data.dataset import Dataset, Reading
from mws.data.frames import is_frame, is_image
from mws.data.images.scans import files_of, open_scans, require_grid, volume_ids
from mws.data.images.stacking import load_images
from mws.data.layout import Layout
from mws.data.matrix import settle_gaps
from mws.data.messages import counted
from mws.data.options import ReadOptions
from mws.data.tables.matching import Lookup, exactly, find_inputs
from mws.data.tables.paths import expand, is_image_path, is_path, real_paths
from mws.errors import InputError


def read_new(paths: Any, layout: Layout, *, impute: bool = False, **options: Any) -> Dataset:
    """Reads one or several tables, array files, images, spectra or globs, as the model's inputs were read.

    With `impute`, empty cells and absent inputs are NaN. Labels are read only if the options name them.
    """
    job = Reading(ReadOptions(**options, impute=impute), layout, [])
    given = list(paths) if isinstance(paths, list | tuple) else [paths]
    sources = [one for many in given for one in (expand(many) if is_path(many) else [many])]
    if not sources:
        raise InputError("No new examples were given. Name a table, or some images or spectra.")
    images = layout.kind != "matrix" and all(is_image_path(one) or is_image(one) for one in sources)
    if images and job.options == ReadOptions(impute=impute):  # these need none of the table readers' imports
        scans = open_scans(sources)
        x, ids, files = load_images(scans, None, job)[0], volume_ids(scans), real_paths(*files_of(scans))
        return Dataset(x, None, None, ids, layout, notes=(*job.notes,), impute=impute, files=files)
    from mws.data.arrays.instruments import format_of
    from mws.data.matrices.files import holds_matrices
    from mws.data.reading import read_study

    def holds_examples(path: Any) -> bool:
        return is_path(path) and bool(
            holds_matrices(path, job) if layout.kind == "matrix" else format_of(path)
        )

    if images or (len(sources) > 1 and any(map(holds_examples, sources))):
        return read_study(given[0] if len(given) == 1 else sources, job)
    return _stacked([read_study(source, job._replace(notes=[])) for source in sources])


def _stacked(parts: Sequence[Dataset]) -> Dataset:
    def stack(values: Sequence[Any]) -> Any:
        if isinstance(values[0], dict):
            shared = [name for name in values[0] if all(name in one for one in values)]
            return {name: stack([one[name] for one in values]) for name in shared}
        if isinstance(values[0], tuple):
            return sum(values, ())
        return None if values[0] is None else np.concatenate(values)

    fields = ("x", "y", "groups", "ids", "confounds", "notes", "descriptors", "label_rows", "files")
    stacked = {name: stack([getattr(part, name) for part in parts]) for name in fields if len(parts) > 1}
    return dataclasses.replace(parts[0], **stacked)


def align(x: Any, layout: Layout, *, impute: bool = False) -> np.ndarray:
    """Returns (examples, layout.size) from an array, one 1-D example, a frame, images, paths or a Dataset.

    A memmap stays on disk. Inputs that were interpolated, or that `impute` leaves as NaN, give a warning.
    """
    job = Reading(ReadOptions(impute=impute), layout, [])
    if is_path(x) or holds_images(x):
        x = read_new(x, layout, impute=impute)
        job.notes.extend(x.notes)
    elif layout.shape and not isinstance(x, Dataset):
        x = _from_grids(x, job)
    if isinstance(x, Dataset):
        matrix = x.x if x.layout is layout else _dataset_lookup(x.layout, layout, job).inputs(x.x)
    elif is_frame(x) and layout.names is not None and not _has_default_names(x, layout):
        lookup = find_inputs([str(name) for name in x.columns], "The data frame", job)
        used = lookup.columns
        matrix = lookup.inputs(as_matrix(getattr(x, "iloc", x)[:, used.tolist()]), used)
    elif hasattr(x, "to_frame") and hasattr(x, "iloc") and layout.names is not None:  # a row of a frame
        return align(x.to_frame().T, layout, impute=impute)
    else:
        matrix = as_matrix(x, one_example=True)
        matrix = find_inputs(matrix.shape[1], "x", job).inputs(matrix)
    if not len(matrix):
        raise InputError("x holds no examples. Give at least one row.")
    for note in job.notes:
        warnings.warn(note, stacklevel=2)
    return np.asarray(settle_gaps(matrix, layout, row_of_x, job)[0])


def _from_grids(x: Any, job: Reading) -> Any:
    """Whole volumes or matrices are prepared as their files would be. Rows of inputs are left as they are."""
    layout, listed = job.model, isinstance(x, list | tuple) and len(x) > 0
    assert layout is not None and layout.shape is not None
    shape = (len(x), *np.shape(x[0])) if listed else np.shape(x)
    if layout.kind == "matrix" and len(shape) > 1 and shape[-1] == shape[-2] != layout.size:
        return matrices_of(x if is_frame(x) or listed else np.reshape(x, (-1, *shape[-2:])), job)[0]
    flat = layout.kept is not None and shape[-1:] == (layout.kept.size,) != (layout.size,)
    if layout.kind != "volume" or not (flat or shape[-3:] == layout.shape):
        return x
    if not (layout.smooth or layout.global_scaling):
        return x if flat else np.reshape(x, (-1, int(np.prod(layout.shape))))
    import nibabel

    series = np.moveaxis(np.reshape(np.asarray(x, float), (-1, *layout.shape)), 0, -1)
    return load_images(open_scans(nibabel.Nifti2Image(series, layout.affine)), None, job)[0]


def _has_default_names(frame: Any, layout: Layout) -> bool:
    """pandas numbers the columns of a frame made from a bare array."""
    assert layout.names is not None
    return list(frame.columns) == list(range(len(frame.columns))) and "0" not in layout.names


def _dataset_lookup(theirs: Layout, layout: Layout, job: Reading) -> Lookup:
    if theirs.names is not None and layout.names is not None:
        return find_inputs(theirs.names.tolist(), "The dataset", job)
    have, need = (np.ones(one.size, bool) if one.kept is None else one.kept for one in (theirs, layout))
    if theirs.shape is not None and layout.shape is not None:
        require_grid("the dataset", theirs, layout, "the model's grid")
        for step in ("smooth", "global_scaling", "lag"):
            if (found := getattr(theirs, step)) != (needed := getattr(layout, step)):
                raise InputError(f"The dataset has {step}={found}. Read it with {step}={needed}.")
        orders = {tuple(one.headers) for one in (theirs, layout) if one.headers is not None}
        if theirs.directed != layout.directed or len(orders) > 1:
            raise InputError("The dataset's edges are not the model's. Pass the matrices themselves.")
    elif theirs.kept is None or have.size != need.size:
        return find_inputs(theirs.size, "The dataset", job)
    if lacking := int(np.sum(need & ~have)):
        lack = f"The dataset was read without {counted(lacking, 'input')} that the model uses."
        if not job.options.impute or lacking == layout.size:
            raise InputError(f"{lack} Pass the files or images themselves, to be read with the model's mask.")
        job.notes.append(f"{lack} They will be estimated from the others.")
    return exactly(np.where(have, np.cumsum(have) - 1, -1)[need])
