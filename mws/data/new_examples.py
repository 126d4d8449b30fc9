"""New examples, read so that their inputs line up with a fitted model's."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from mws.data.arrays import as_matrix, holds_images, real_paths, row_of_x
from mws.data.dataset import Dataset
from mws.data.frames import is_frame, is_image
from mws.data.images import load_images
from mws.data.layout import Layout
from mws.data.matching import columns_by_name, columns_by_position
from mws.data.matrix import select, settle_gaps
from mws.data.messages import counted
from mws.data.options import ReadOptions, read_options
from mws.data.scans import expand, files_of, is_image_path, open_scans, require_grid, volume_ids
from mws.errors import InputError


def read_new(paths: Any, layout: Layout, *, impute: bool = False, **options: Any) -> Dataset:
    """Reads one or several tables, array files, images or globs, with the model's mask and smoothing.

    Labels are read only if the options name them.
    """
    settings = read_options(options | {"impute": impute})
    sources = list(paths) if isinstance(paths, list | tuple) else [paths]
    sources = [
        one for many in sources for one in (expand(many) if isinstance(many, str | os.PathLike) else [many])
    ]
    if not sources:
        raise InputError("No new examples were given. Name a table or some images.")
    images = all(is_image_path(source) or is_image(source) for source in sources)
    if images and settings == ReadOptions(
        impute=impute
    ):  # bare scans need none of the table readers' imports
        scans = open_scans(sources)
        notes: list[str] = []
        x, _ = load_images(scans, None, notes, impute=impute, model=layout)
        ids, files = volume_ids(scans), real_paths(*files_of(scans))
        return Dataset(x, None, None, ids, layout, notes=tuple(notes), impute=impute, files=files)
    from mws.data.reading import read_study

    return _stacked([read_study(source, settings, layout) for source in ([sources] if images else sources)])


def _stacked(parts: Sequence[Dataset]) -> Dataset:
    first = parts[0]
    if len(parts) == 1:
        return first
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("x", "y", "groups", "ids")
        if getattr(first, name) is not None
    }
    confounds = zip(*(part.confounds.values() for part in parts), strict=True)
    return dataclasses.replace(
        first,
        **arrays,
        confounds=dict(zip(first.confounds, map(np.concatenate, confounds), strict=True)),
        notes=tuple(note for part in parts for note in part.notes),
        descriptors={
            name: np.concatenate([part.descriptors[name] for part in parts])
            for name in first.descriptors
            if all(name in part.descriptors for part in parts)
        },
        label_rows=None if first.label_rows is None else np.concatenate([part.label_rows for part in parts]),
        files=tuple(file for part in parts for file in part.files),
    )


def align(x: Any, layout: Layout, *, impute: bool = False) -> np.ndarray:
    """Returns (examples, layout.size) from an array, one 1-D example, a frame, images, paths or a Dataset.

    A memmap stays on disk.
    """
    if isinstance(x, str | os.PathLike) or holds_images(x):
        return np.asarray(read_new(x, layout, impute=impute).x)
    if isinstance(x, Dataset):
        matrix = _from_dataset(x, layout)
    elif is_frame(x) and layout.names is not None and not _has_default_names(x, layout):
        columns = columns_by_name(layout, [str(name) for name in x.columns], "The data frame")
        matrix = as_matrix(x.iloc[:, columns] if hasattr(x, "iloc") else x[:, columns.tolist()])
    elif (
        hasattr(x, "to_frame") and hasattr(x, "iloc") and layout.names is not None
    ):  # one row of a pandas frame
        return align(x.to_frame().T, layout, impute=impute)
    else:
        if layout.kind == "volume" and not layout.smooth and getattr(x, "shape", ())[-3:] == layout.shape:
            x = np.reshape(x, (-1, int(np.prod(x.shape[-3:]))))
        matrix = as_matrix(x, one_example=True)
        matrix = select(matrix, columns=columns_by_position(layout, matrix.shape[1], "x"))
    if not len(matrix):
        raise InputError("x holds no examples. Give at least one row.")
    return np.asarray(settle_gaps(matrix, layout, row_of_x, [], impute=impute, fixed=True)[0])


def _has_default_names(frame: Any, layout: Layout) -> bool:
    """pandas numbers the columns of a frame made from a bare array."""
    assert layout.names is not None
    return list(frame.columns) == list(range(len(frame.columns))) and "0" not in layout.names


def _from_dataset(data: Dataset, layout: Layout) -> Any:
    theirs = data.layout
    if theirs is layout:
        return data.x
    if theirs.names is not None and layout.names is not None:
        return select(data.x, columns=columns_by_name(layout, theirs.names.tolist(), "The dataset"))
    if theirs.shape is not None and layout.shape is not None:
        require_grid("the dataset", theirs, layout, "the model's grid")
        if theirs.smooth != layout.smooth:
            raise InputError(
                f"The dataset has smooth={theirs.smooth}, but the model has {layout.smooth}. Read it alike."
            )
    elif theirs.kept is None or theirs.kept.size != (
        layout.size if layout.kept is None else layout.kept.size
    ):
        return select(data.x, columns=columns_by_position(layout, theirs.size, "The dataset"))
    have, need = (np.ones(one.size, bool) if one.kept is None else one.kept for one in (theirs, layout))
    if lacking := int(np.sum(need & ~have)):
        raise InputError(
            f"The dataset was read without {counted(lacking, 'input')} that the model uses. Pass the files "
            "or images themselves, which are then read with the model's mask."
        )
    return select(data.x, columns=np.flatnonzero(need[have]))
