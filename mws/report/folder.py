"""A run's folder. Its files change all together or not at all, and other files in it are left alone."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from mws.errors import InputError

RUN_ENTRIES = ("model.npz", "summary.json", "held_out.csv", "report.html", "maps")


def check_folder(folder: Path, overwrite: bool) -> None:
    """Refuses, before any work, a folder that holds a run or cannot be written."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(
            f"Cannot write a run to {folder}: {existing} is not a writable folder. Choose another --out."
        )
    if not overwrite and (found := [name for name in RUN_ENTRIES if (folder / name).exists()]):
        raise InputError(
            f"{folder} already holds {found[0]}. Pass --overwrite to replace it, or choose another --out."
        )


@contextlib.contextmanager
def staging(folder: Path, overwrite: bool) -> Iterator[Path]:
    """Yields an empty folder, whose files replace the earlier run if the block finishes."""
    check_folder(folder, overwrite)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".mws-") as temporary:
            new, old = Path(temporary, "new"), Path(temporary, "old")
            new.mkdir()
            yield new
            check_folder(folder, overwrite)
            _swap(folder, new, old)
    except OSError as error:
        raise InputError(f"Cannot write the run to {folder}: {error.strerror or error}.") from error


def files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _swap(folder: Path, new: Path, old: Path) -> None:
    names = files_in(new)
    leaving = [name for name in sorted({*names, *_earlier_maps(folder)}) if (folder / name).is_file()]
    moves = [(folder / name, old / name) for name in leaving] + [
        (new / name, folder / name) for name in names
    ]
    begun = []
    try:
        for source, destination in moves:
            destination.parent.mkdir(parents=True, exist_ok=True)
            begun.append((source, destination))
            source.replace(destination)
    except BaseException:
        for source, destination in reversed(begun):
            if not source.exists():
                destination.replace(source)
        raise


def _earlier_maps(folder: Path) -> list[str]:
    """Returns the maps that the earlier run wrote: stale ones must not pass for the new run's."""
    try:
        listed = json.loads((folder / "summary.json").read_text("utf-8"))["maps"]
        return [f"maps/{name}" for name in files_in(folder / "maps") if name in listed]
    except (OSError, ValueError, KeyError, TypeError):
        return []
