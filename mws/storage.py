"""The model file: one .npz of plain arrays, with a JSON description of how they nest. No pickle."""

import contextlib
import dataclasses
import json
import os
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import mws
from mws.data.dataset import Dataset
from mws.data.layout import Layout, layout_from_arrays
from mws.errors import InputError
from mws.model import Model, Weights
from mws.settings import Settings
from mws.study.cleaning import Cleaning
from mws.study.fitted import Committee, Hidden, Member, Pruning, View, Wide
from mws.study.screening import Calibration

FORMAT_VERSION = 1
_PART_VALUES = 1 << 24
# The names of these classes and of their fields are the format.
_RECORDS: dict[str, Any] = {
    record.__name__: record
    for record in (
        Calibration,
        Cleaning,
        Committee,
        Dataset,
        Hidden,
        Member,
        Model,
        Pruning,
        Settings,
        View,
        Weights,
        Wide,
    )
}


@dataclasses.dataclass(frozen=True)
class _Part:
    """Rows that NumPy reads only as it writes them, so that a study on disk is never all in memory."""

    x: Any
    rows: slice

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.x[self.rows, :], dtype)


def check_destination(path: Path) -> None:
    """Refuses what a rename must never replace: a folder, a pipe or a device."""
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it exists and is not an ordinary file. Give a file's name.")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a private temporary file that takes the place of `path` only if the block finishes."""
    try:
        check_destination(path)
        target = Path(os.path.realpath(path))  # a link stays a link
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".mws-") as folder:
            yield Path(folder, target.name)
            Path(folder, target.name).replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Writes the model atomically, for its owner's eyes only."""
    arrays: dict[str, Any] = {}
    description = {"format": "mws", "format_version": FORMAT_VERSION, "written_by": mws.__version__}
    description["model"] = _encode(model, "model", arrays, {})
    arrays["metadata"] = np.array(json.dumps(description))
    with replacing(Path(path)) as temporary:
        temporary.touch(0o600)
        with temporary.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
            file.flush()
            os.fsync(file.fileno())


def load(path: str | os.PathLike[str]) -> Model:
    """Opens a model written by this release or an earlier one."""
    if not Path(path).is_file():
        raise InputError(f"There is no model file {path}. A run of mws fit leaves one called model.npz.")
    try:
        with zipfile.ZipFile(path) as archive:
            if "metadata.npy" not in archive.namelist():
                raise InputError(f"{path} is not an mws model. Give the model.npz that mws fit left.")
            description = json.loads(_read_array(archive, "metadata").item())
            if description["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has model format {description['format_version']}, from a newer mws "
                    f"({description.get('written_by')}). This one reads up to {FORMAT_VERSION}: upgrade it."
                )
            model = _decode(description["model"], archive)
            if not isinstance(model, Model):
                raise TypeError("it describes no model")
            return model
    except (InputError, MemoryError):
        raise
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: a model is private until its owner shares it.") from error
    except Exception as error:  # a flipped bit can surface from zipfile, NumPy or json as almost anything
        raise InputError(
            f"{path} is damaged or is not an mws model ({type(error).__name__}: {error}). "
            "Copy or fit it again."
        ) from error


def _encode(value: Any, name: str, arrays: dict[str, Any], layouts: dict[int, Any]) -> Any:
    def each(items: dict[str, Any]) -> dict[str, Any]:
        return {key: _encode(item, f"{name}/{key}", arrays, layouts) for key, item in items.items()}

    if name == "model/training/x":
        step = max(1, _PART_VALUES // value.shape[1])
        parts = {
            f"{name}/{start}": _Part(value, slice(start, start + step))
            for start in range(0, len(value), step)
        }
        arrays.update(parts)
        return {"parts": list(parts), "shape": list(value.shape), "dtype": np.dtype(value.dtype).name}
    if isinstance(value, np.ndarray):
        arrays[name] = value
        return {"array": name}
    if isinstance(value, Layout):
        if id(value) not in layouts:
            layouts[id(value)] = {"layout": each(value.to_arrays())}
        return layouts[id(value)]
    if type(value).__name__ in _RECORDS:
        fields = getattr(value, "_fields", None) or [field.name for field in dataclasses.fields(value)]
        return {
            "record": type(value).__name__,
            "fields": each({field: getattr(value, field) for field in fields}),
        }
    if isinstance(value, dict):  # its keys may be users' text, so they never become names in the archive
        return {"keys": list(value), "values": _encode(tuple(value.values()), name, arrays, layouts)}
    if isinstance(value, tuple):
        return list(each({str(index): item for index, item in enumerate(value)}).values())
    return value.item() if isinstance(value, np.generic) else value


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        # The checksum is tested at the member's end, which a damaged header can stop NumPy from reaching.
        if member.read(1):
            raise ValueError(f"{name} is longer than its header says")
    return array


def _decode(node: Any, archive: zipfile.ZipFile) -> Any:
    def each(items: dict[str, Any]) -> dict[str, Any]:
        return {key: _decode(item, archive) for key, item in items.items()}

    match node:
        case {"parts": parts, "shape": shape, "dtype": dtype}:
            if len(parts) == 1:
                return _read_array(archive, parts[0]).reshape(shape)
            x, filled = np.empty(shape, dtype), 0
            for rows in (_read_array(archive, part) for part in parts):
                x[filled : filled + len(rows)] = rows
                filled += len(rows)
            return x[:filled].reshape(shape)
        case {"array": name}:
            return _read_array(archive, name)
        case {"layout": fields}:
            return layout_from_arrays(each(fields))
        case {"record": record, "fields": fields}:
            return _RECORDS[record](**each(fields))
        case {"keys": keys, "values": values}:
            return dict(zip(keys, _decode(values, archive), strict=True))
        case list():
            return tuple(_decode(item, archive) for item in node)
    return node
