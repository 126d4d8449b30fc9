"""The model file's container: an .npz of plain arrays, and a JSON tree of how they nest. No pickle."""

import dataclasses
import json
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mws._version import __version__
from mws.errors import InputError
from mws.outputs import PRIVATE, replacing

Loaded = TypeVar("Loaded")

FORMAT_VERSION = 2
_PART_VALUES = 1 << 24


class Rows(NamedTuple):
    """A matrix that may be too large for memory, and so is written some rows at a time."""

    x: Any


@dataclasses.dataclass(frozen=True)
class _Part:
    """Rows that NumPy reads only as it writes them."""

    x: Any
    rows: slice

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.x[self.rows, :], dtype)


def write_archive(tree: dict[str, Any], path: Path) -> None:
    """Writes dicts, lists, arrays and JSON values atomically, for their owner's eyes only."""
    arrays: dict[str, Any] = {}
    description = {"format": "mws", "format_version": FORMAT_VERSION, "written_by": __version__}
    arrays["metadata"] = np.array(json.dumps(description | {"model": _encode(tree, "model", arrays)}))
    with replacing(path) as temporary:
        temporary.touch(PRIVATE)
        with temporary.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
            file.flush()
            os.fsync(file.fileno())


def read_archive(path: Path, build: Callable[[Any, int], Loaded]) -> Loaded:
    """Returns `build(tree, format version)`. Whatever goes wrong in either means that the file is damaged."""
    if not path.is_file():
        raise InputError(f"There is no model file {path}. A run of mws fit leaves one called model.npz.")
    try:
        with zipfile.ZipFile(path) as archive:
            if "metadata.npy" not in archive.namelist():
                raise InputError(f"{path} is not an mws model. Give the model.npz that mws fit left.")
            description = json.loads(_read_array(archive, "metadata").item())
            if (version := description["format_version"]) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has model format {version}, from a newer mws ({description.get('written_by')}). "
                    f"This one reads up to {FORMAT_VERSION}: upgrade it."
                )
            return build(_decode(description["model"], archive), version)
    except (InputError, MemoryError):
        raise
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: a model is private until its owner shares it.") from error
    except Exception as error:  # a flipped bit can surface from zipfile, NumPy or json as almost anything
        raise InputError(
            f"{path} is damaged or is not an mws model ({type(error).__name__}: {error}). "
            "Copy or fit it again."
        ) from error


def _encode(value: Any, name: str, arrays: dict[str, Any]) -> Any:
    match value:
        case Rows(x):
            step = max(1, _PART_VALUES // x.shape[1])
            parts = {
                f"{name}/{start}": _Part(x, slice(start, start + step)) for start in range(0, len(x), step)
            }
            arrays.update(parts)
            return {"parts": list(parts), "shape": list(x.shape), "dtype": np.dtype(x.dtype).name}
        case np.ndarray():
            arrays[name] = value
            return {"array": name}
        case dict():
            return {key: _encode(item, f"{name}/{key}", arrays) for key, item in value.items()}
        case list() | tuple():
            return [_encode(item, f"{name}/{index}", arrays) for index, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _decode(node: Any, archive: zipfile.ZipFile) -> Any:
    match node:
        case {"parts": [part], "shape": shape}:
            return _read_array(archive, part).reshape(shape)
        case {"parts": parts, "shape": shape, "dtype": dtype}:
            x, filled = np.empty(shape, dtype), 0
            for rows in (_read_array(archive, part) for part in parts):
                x[filled : filled + len(rows)] = rows
                filled += len(rows)
            return x[:filled].reshape(shape)
        case {"array": name}:
            return _read_array(archive, name)
        case dict():
            return {key: _decode(item, archive) for key, item in node.items()}
        case list():
            return tuple(_decode(item, archive) for item in node)
    return node


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        # The checksum is tested at the member's end, which a damaged header can stop NumPy from reaching.
        if member.read(1):
            raise ValueError(f"{name} is longer than its header says")
    return array
