"""A Dataset from what a Python caller already holds in memory."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from mws.data import limits
from mws.data.dataset import Dataset, Reading
from mws.data.frames import frame_columns, index_of, is_absent, is_frame, is_image
from mws.data.images.scans import files_of, open_scans, volume_ids
from mws.data.images.stacking import load_images
from mws.data.layout import Layout, table_layout
from mws.data.matrix import LazyMatrix, select, settle_gaps
from mws.data.messages import counted, listing, quoted
from mws.data.options import ReadOptions
from mws.data.tables.leaks import check_leaks
from mws.data.tables.paths import is_path, real_paths, row_numbers
from mws.errors import InputError


def from_arrays(
    x: Any,
    y: Any = None,
    *,
    groups: Any = None,
    confounds: Any = None,
    mask: Any = None,
    smooth: float | None = None,
    left_right: str | None = None,
    impute: bool = False,
) -> Dataset:
    """Checks examples and labels, which pair up by position.

    x is (examples, inputs): an array, a memmap or a frame, all of whose columns are inputs. It may also be
    a nibabel image, a list of images or paths, or matrices (examples, nodes, nodes). `confounds` is a dict,
    a frame or an array of columns. Several targets may have gaps, and an example with none is left out.
    """
    job = Reading(ReadOptions(mask=mask, smooth=smooth, left_right=left_right, impute=impute), None, [])
    scans = open_scans(x) if holds_images(x) else []
    if scans:
        ids = volume_ids(scans)
    elif mask is not None or smooth or left_right:
        raise InputError("mask, smooth and left_right apply to images. Pass images, or index the columns.")
    elif stacked := getattr(x, "ndim", 0) == 3 and x.shape[1] == x.shape[2]:
        ids = row_numbers(len(x))
    else:
        matrix = as_matrix(x)
        limits.check_shape(*matrix.shape)
        ids = row_numbers(len(matrix)) if (index := index_of(x)) is None else index
    by_name = confounds if isinstance(confounds, Mapping) else {}
    paired = {"y": y, "groups": groups, "confounds": confounds}
    for name, labels in (paired | {f"confounds[{name!r}]": v for name, v in by_name.items()}).items():
        _check_same_order(x, labels, name)
    targets = None if y is None else label_array(y, "y", len(ids), several=True, gaps=True)
    target_names = () if targets is None else _column_names(y, targets, "target")
    rows = np.arange(len(ids))
    if targets is not None and targets.ndim == 2 and (empty := np.isnan(targets).all(axis=1)).any():
        job.notes.append(f"Left out {counted(empty.sum(), 'example')} with no target: {listing(ids[empty])}.")
        rows, targets = rows[~empty], targets[~empty]
    if scans:
        matrix, layout = load_images(scans, rows, job)
    elif stacked:
        matrix, layout = matrices_of(np.asarray(x)[rows], job)
    else:
        layout = table_layout(matrix.shape[1], x.columns if is_frame(x) else None)
        matrix, layout = settle_gaps(select(matrix, rows), layout, lambda row: row_of_x(rows[row]), job)
    _check_target_is_no_input(matrix, layout, targets, target_names)
    return Dataset(
        x=matrix,
        y=targets,
        groups=None if groups is None else label_array(groups, "groups", len(ids))[rows],
        ids=ids[rows],
        layout=layout,
        confounds={name: values[rows] for name, values in _confounds(confounds, len(ids)).items()},
        target_names=target_names,
        group_name=None if groups is None else str(getattr(groups, "name", None) or "group"),
        notes=tuple(job.notes),
        impute=impute,
        files=real_paths(*files_of(scans, mask)),
        findings=check_leaks(matrix, layout, targets, target_names),
    )


def labels_for(x: Any, count: int, y: Any = None, *, groups: Any = None, confounds: Any = None) -> Dataset:
    """Checks the labels of the `count` new examples `x`, without their inputs. A Dataset brings its own."""
    if isinstance(x, Dataset):
        groups = x.groups if groups is None else groups
        confounds = x.confounds if confounds is None else confounds
    placeholder = np.zeros((count, 1))
    if hasattr(x, "iloc") and x.ndim == 2:  # keeps the index, which the labels' own must match
        placeholder = type(x)(placeholder, index=x.index)
    groups = [groups] if np.isscalar(groups) else groups
    labels = from_arrays(placeholder, y, groups=groups, confounds=confounds)
    if len(labels.ids) < count:
        raise InputError("Some of the new examples have none of the targets. Leave them out.")
    return labels


def matrices_of(x: Any, job: Reading) -> tuple[Any, Layout]:
    """Returns the edges of a frame, a list of matrices, or an array (examples, nodes, nodes)."""
    from mws.data.matrices.source import matrices_source  # most predictions need none of the readers
    from mws.data.tables.source import Request

    source = matrices_source([x] if is_frame(x) else list(x), job)
    return source.load(Request(np.arange(source.count), row_numbers(source.count), ()))[:2]


def holds_images(x: Any) -> bool:
    """Whether x is an image, or a list of images or of any paths."""
    first = x[0] if isinstance(x, list | tuple) and x else None
    return is_image(x) or is_image(first) or is_path(first)


def row_of_x(row: int) -> str:
    return f"row {row} (from 0) of x"


def as_matrix(x: Any, *, one_example: bool = False) -> Any:
    """Returns x as (examples, inputs) floats. A large array is not copied."""
    if isinstance(x, LazyMatrix):
        return x
    if is_path(x):
        raise InputError(f"x is the path {quoted(x)}. Read the file first, with mws.read.")
    if hasattr(x, "toarray"):
        limits.check_bytes("The sparse matrix", 8 * int(np.prod(x.shape)), limits.MAX_LOADED_BYTES)
        x = x.toarray()
    if isinstance(x, np.ndarray) and hasattr(x, "mask"):
        x = np.ma.filled(x.astype(float), np.nan)
    try:
        values = x if isinstance(x, np.memmap) else np.asarray(x.to_numpy() if is_frame(x) else x)
        if values.dtype.kind in "OUS":
            values = np.where(is_absent(values), np.nan, values.astype(object)).astype(float)
    except (TypeError, ValueError) as error:
        columns = frame_columns(x) if is_frame(x) else []
        text = [name for name, column in columns if np.asarray(column).dtype.kind not in "biuf"]
        cause = f"its columns {listing(text)} do not: drop them, or use mws.read" if text else error
        raise InputError(f"x must hold numbers, in rows of equal length ({cause}).") from error
    if not np.can_cast(values.dtype, np.longdouble):
        raise InputError(f"x must hold real numbers, not {values.dtype}. Convert it first.")
    if one_example and values.ndim == 1:
        values = values[None]
    if values.ndim != 2:
        raise InputError(f"x must be examples x inputs, but its shape is {values.shape}. Reshape it to 2-D.")
    return select(values)


def label_array(labels: Any, name: str, examples: int, several: bool = False, gaps: bool = False) -> Any:
    """Returns (examples,) text, bool, int or float; or (examples, targets) numbers, with `gaps` as NaN."""
    try:
        values = np.asarray(labels, object if isinstance(labels, list | tuple) else None)
        if values.dtype == object and any(np.ndim(value) for value in values.flat):
            raise ValueError("its rows differ in length")
    except ValueError as error:
        raise InputError(f"{name} must have one value for each example ({error}).") from error
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if not 1 <= values.ndim <= 1 + several or values.dtype.kind == "c":
        raise InputError(f"{name} must have one real value or label an example, not shape {values.shape}.")
    if len(values) != examples:
        raise InputError(
            f"There are {counted(examples, 'example')} but {counted(len(values), 'value')} in {name}. "
            "Give one for each example, with the examples as the rows of x."
        )
    if values.dtype.kind == "V" and not values.dtype.names:  # bfloat16
        values = values.astype(float)
    absent = is_absent(values)
    if isinstance(labels, np.ndarray) and hasattr(labels, "mask"):
        absent = absent | np.ma.getmaskarray(labels).reshape(values.shape)
    if gaps and values.ndim == 2 and absent.any() and not absent.all(axis=0).any():
        with contextlib.suppress(ValueError):  # text is refused below
            if values.dtype.kind != "f" or not np.isinf(values).any():
                return np.where(absent, np.nan, values.astype(object)).astype(float)
    if absent.any():
        raise InputError(
            f"{name} is missing (NaN, infinite, masked or empty) in row {np.argwhere(absent)[0, 0]} "
            f"(from 0), and lacks {counted(absent.sum(), 'value')} in all. Fill them in, or leave those "
            "examples out."
        )
    if values.dtype == object:
        values = np.array(values.tolist())
    if values.dtype.kind not in "biufU":
        values = values.astype(str)
    if values.ndim == 2 and values.dtype.kind == "U":
        raise InputError(f"Several targets must all be numbers, but {name} holds text. Fit one at a time.")
    return values


def _column_names(given: Any, values: np.ndarray, default: str) -> tuple[str, ...]:
    if is_frame(given):
        return tuple(map(str, given.columns))
    if values.ndim == 2:
        return tuple(f"{default}_{number + 1}" for number in range(values.shape[1]))
    return (str(getattr(given, "name", None) or default),)


def _confounds(confounds: Any, examples: int) -> dict[str, np.ndarray]:
    if confounds is None:
        return {}
    if is_frame(confounds):
        confounds = dict(frame_columns(confounds))
    elif not isinstance(confounds, Mapping):
        values = label_array(confounds, "confounds", examples, several=True)
        names = _column_names(confounds, values, "confound")
        confounds = dict(zip(names, values.reshape(examples, -1).T, strict=True))
    return {str(n): label_array(values, f"confound {quoted(n)}", examples) for n, values in confounds.items()}


def _check_same_order(x: Any, labels: Any, name: str) -> None:
    if not (hasattr(x, "iloc") and hasattr(labels, "iloc")) or x.index.equals(labels.index):
        return
    if not x.index.is_unique or len(x) != len(labels):
        return
    shared = x.index.isin(labels.index)
    both_named = index_of(x) is not None and index_of(labels) is not None
    moved = any(ours != theirs for ours, theirs in zip(x.index[shared], labels.index[shared], strict=True))
    if moved and (shared.all() or (both_named and shared.mean() > 0.5)):
        lacking = f" It lacks {listing(list(x.index[~shared]))}." * (not shared.all())
        raise InputError(
            f"x and {name} name the same rows in different orders. Pass {name}.loc[x.index].{lacking}"
        )


def _check_target_is_no_input(x: Any, layout: Layout, y: np.ndarray | None, names: tuple[str, ...]) -> None:
    if y is None or layout.names is None or y.dtype.kind == "U":
        return
    for name, values in zip(names, y.reshape(len(y), -1).T, strict=True):
        if any(np.allclose(x[:, c], values, 1e-6, 0, True) for c in np.flatnonzero(layout.names == name)):
            raise InputError(f"The target {quoted(name)} is also a column of x. Drop it from x.")
