"""The named arrays of .npy, .npz and MATLAB files."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mws.data import limits
from mws.data.messages import decoding
from mws.data.tables.table import Table, table_from_columns
from mws.errors import InputError

ARRAY_FILES = (".npy", ".npz", ".mat")


def read_variables(path: Path, lone_name: str) -> dict[str, np.ndarray]:
    """Returns arrays of numbers or text by name. A struct's fields are called struct.field."""
    if path.suffix.lower() == ".mat":
        with decoding(path, "a MATLAB file"):
            return dict(_matlab(path))
    with decoding(path, "a NumPy file"):
        try:
            return _numpy(path, lone_name)
        except ValueError as error:
            if "object" not in str(error).lower():
                raise
            raise InputError(
                f"{path} holds pickled objects, which are unsafe to open, or is damaged. Save it again with "
                "arrays of numbers or text: labels.astype(str)."
            ) from error


def _numpy(path: Path, lone_name: str) -> dict[str, np.ndarray]:
    if isinstance(loaded := np.load(path, mmap_mode="r", allow_pickle=False), np.ndarray):
        return {lone_name: loaded}
    with loaded:
        limits.check_bytes(
            path, sum(part.file_size for part in loaded.zip.infolist()), limits.MAX_LOADED_BYTES
        )
        return {name: np.asarray(loaded[name]) for name in loaded}


def _matlab(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    import h5py

    path.stat()
    if h5py.is_hdf5(path):  # v7.3
        with h5py.File(path) as file:
            yield from _from_hdf5(path, file, "", [0])
        return
    from scipy import io

    cells = sum(math.prod(shape) for _, shape, kind in io.whosmat(path) if kind != "sparse")
    limits.check_bytes(path, 8 * cells, limits.MAX_LOADED_BYTES)
    for name, value in io.loadmat(path, simplify_cells=True).items():
        if not name.startswith("__"):
            yield from _from_v5(path, name, value)


def _from_v5(path: Path, name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from _from_v5(path, f"{name}.{field}", inner)
    elif hasattr(value, "toarray"):
        limits.check_bytes(path, 8 * math.prod(value.shape), limits.MAX_LOADED_BYTES)
        yield name, value.toarray()
    elif isinstance(value, np.ndarray):
        if value.dtype.kind in "biufU":
            yield name, value
        elif value.dtype == object and value.ndim == 1 and all(np.size(cell) <= 1 for cell in value):
            yield name, np.array([str(cell) if np.size(cell) else "" for cell in value])


def _from_hdf5(path: Path, group: Any, prefix: str, total: list[int]) -> Iterator[tuple[str, np.ndarray]]:
    for name, item in group.items():
        kind = item.attrs.get("MATLAB_class", b"")
        kind = kind.decode() if isinstance(kind, bytes) else kind
        if name.startswith("#") or "MATLAB_empty" in item.attrs or "MATLAB_object_decode" in item.attrs:
            continue
        if "MATLAB_sparse" in item.attrs:
            from scipy import sparse

            shape = (int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1)
            matrix = sparse.csc_array(tuple(item[part][()] for part in ("data", "ir", "jc")), shape=shape)
            yield from _from_v5(path, prefix + name, matrix)
        elif hasattr(item, "items"):
            yield from _from_hdf5(path, item, f"{prefix}{name}.", total)
        else:
            total[0] += item.nbytes
            limits.check_bytes(path, total[0], limits.MAX_LOADED_BYTES)
            values = np.asarray(item[()]).T  # MATLAB stores columns first
            if kind == "char":
                yield prefix + name, np.array([_characters(row) for row in values])
            elif kind == "cell" and values.size == max(values.shape):
                cells = [group.file[reference] for reference in values.ravel()]
                if all(cell.attrs.get("MATLAB_class") in (b"char", "char") for cell in cells):
                    texts = ["" if "MATLAB_empty" in cell.attrs else _characters(cell[()]) for cell in cells]
                    yield prefix + name, np.array(texts)
            elif values.dtype.kind in "biuf":
                yield prefix + name, values


def _characters(codes: np.ndarray) -> str:
    return codes.astype("<u2").tobytes().decode("utf-16-le")


def vectors_of(path: Path, variables: dict[str, np.ndarray], count: int) -> Table:
    """Returns the variables that have one value for each of `count` examples; Y[1], Y[2] for a matrix."""
    columns = []
    for name, values in variables.items():
        if values.dtype.names and values.shape == (count,):
            columns += [(field, values[field]) for field in values.dtype.names]
        elif values.size == count and count in values.shape:
            columns.append((name, np.array(values).ravel()))
        elif values.ndim == 2 and len(values) == count and values.shape[1] <= 100:
            columns += [(f"{name}[{number}]", np.array(column)) for number, column in enumerate(values.T, 1)]
    return table_from_columns(str(path), columns, count)
