"""The files that a path, a folder or a pattern names, and the examples' names that come from them."""

import glob
import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mws.data.messages import quoted
from mws.errors import InputError

IMAGE_SUFFIXES = tuple(
    f".{kind}{packing}"
    for kind in ("nii", "img", "hdr", "gii", "mgh", "mgz")
    for packing in ("", ".gz", ".bz2")
)


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def is_image_path(path: Any) -> bool:
    return is_path(path) and spm_volume(path)[0].strip().lower().endswith(IMAGE_SUFFIXES)


def spm_volume(path: Any) -> tuple[str, int | None]:
    """Splits SPM's 'bold.nii,3' into the file and the volume's number from 1. Other paths have None."""
    file, _, number = str(path).rpartition(",")
    numbered = number.strip().isdecimal() and file.lower().endswith(IMAGE_SUFFIXES)
    return (file, int(number)) if numbered else (str(path), None)


def expand(pattern: str | os.PathLike[str]) -> list[Path]:
    """Returns the file itself, a folder's images or else all its files, or a glob's matches."""
    path, (file, volume) = Path(pattern).expanduser(), spm_volume(pattern)
    if volume is not None:
        return [Path(f"{found},{volume}") for found in expand(file)]
    if path.is_dir():
        paths = [entry for entry in path.iterdir() if entry.is_file() and not entry.name.startswith(".")]
        if not (paths := list(filter(is_image_path, paths)) or paths):
            raise InputError(
                f"The folder {quoted(pattern)} has no files of its own. For those in its subfolders, give a "
                f"quoted pattern such as '{path / '*' / '*'}'."
            )
    elif path.exists() or not set("*?[") & set(str(path)):
        return [path]
    elif not (paths := [Path(found) for found in glob.glob(str(path), recursive=True)]):  # noqa: PTH207
        raise InputError(f"No files match {pattern}. Check the folder and the pattern.")
    # Analyze keeps one image in two files, and SPM adds a third.
    sidecars = {one.with_suffix(other) for one in paths if one.suffix == ".img" for other in (".hdr", ".mat")}
    return sorted(set(paths) - sidecars, key=natural_order)


def natural_order(path: Path) -> tuple[str, Path]:
    """Puts scan2 before scan10."""
    runs = itertools.groupby(str(path), str.isdigit)
    return "".join("".join(run).zfill(20 * digits) for digits, run in runs), path


def real_paths(*sources: Any) -> tuple[str, ...]:
    """Returns where the files among `sources` are, from any working folder. Arrays and frames have none."""
    paths = (Path(spm_volume(one)[0]).expanduser() for one in sources if is_path(one))
    return tuple(dict.fromkeys(map(os.path.realpath, paths)))


def file_ids(paths: Sequence[str], counts: Sequence[int]) -> np.ndarray:
    """Names each example by its file, with its number from 1 where the file holds several."""
    names = [Path(path).name for path in paths]
    ids = [
        name if count == 1 else f"{name}:{index + 1}"
        for name, count in zip(names if len(set(names)) == len(names) else paths, counts, strict=True)
        for index in range(count)
    ]
    return np.array(ids, str)


def row_numbers(count: int) -> np.ndarray:
    """Returns the IDs of examples that have none: their positions, from 1."""
    return np.array([str(number) for number in range(1, count + 1)], str)
