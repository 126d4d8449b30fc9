"""A run's folder. Its files change all together or not at all, and other files in it are left alone."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mws.errors import InputError
from mws.outputs import check_destination, refuse_inputs

RUN_ENTRIES = ("model.npz", "summary.json", "held_out.csv", "report.html", "maps")
_SOME_RUNS = ("viewer.html", "clusters.csv", "edges.csv", "equation.csv", "signature.csv", "parts.csv")
VALIDATION_ENTRIES = ("summary.json", "predictions.csv", "report.html")


def check_folder(
    folder: Path,
    overwrite: bool,
    inputs: Sequence[str] = (),
    entries: Sequence[str] = RUN_ENTRIES + _SOME_RUNS,
) -> None:
    """Refuses, before any work, a folder that cannot be written, or where an input or a run would be lost."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(
            f"Cannot write a run to {folder}: {existing} is not a writable folder. Choose another --out."
        )
    earlier = _earlier_files(folder)
    if "model.npz" in earlier and "model.npz" not in entries:
        raise InputError(f"{folder} holds a fitted run, which this would destroy. Choose another --out.")
    refuse_inputs([folder / name for name in (*entries, *earlier)], inputs)
    if not overwrite and (found := [name for name in entries if (folder / name).exists()]):
        raise InputError(
            f"{folder} already holds {found[0]}. Pass --overwrite to replace it, or choose another --out."
        )


@contextlib.contextmanager
def staging(
    folder: Path, overwrite: bool, inputs: Sequence[str], entries: Sequence[str] = RUN_ENTRIES
) -> Iterator[Path]:
    """Yields an empty folder, whose files replace the earlier run if the block finishes."""
    check_folder(folder, overwrite, inputs, entries)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".mws-") as temporary:
            new, old = Path(temporary, "new"), Path(temporary, "old")
            new.mkdir()
            yield new
            check_folder(folder, overwrite, inputs, files_in(new))
            for name in files_in(new):
                check_destination(folder / name)
            _swap(folder, new, old)
    except OSError as error:
        raise InputError(f"Cannot write the run to {folder}: {error.strerror or error}.") from error


def files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _swap(folder: Path, new: Path, old: Path) -> None:
    names = files_in(new)
    leaving = [name for name in sorted({*names, *_earlier_files(folder)}) if (folder / name).is_file()]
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


def write_summary(folder: Path, summary: dict[str, Any]) -> None:
    """Writes summary.json last, with the names of the files beside it."""
    summary = summary | {"files": [name for name in files_in(folder) if "/" not in name]}
    strict = json.loads(json.dumps(summary), parse_constant=lambda _: None)  # JSON has no NaN or infinity
    (folder / "summary.json").write_text(json.dumps(strict, indent=2) + "\n", "utf-8")


def _earlier_files(folder: Path) -> list[str]:
    """Returns the files that the earlier run wrote: stale ones must not pass for the new run's."""
    try:
        summary = json.loads((folder / "summary.json").read_text("utf-8"))
        listed = {*summary.get("files", ()), *(f"maps/{name}" for name in summary.get("maps", ()))}
        present = (*folder.glob("*"), *folder.glob("maps/*"))
        return sorted(listed & {path.relative_to(folder).as_posix() for path in present})
    except (OSError, ValueError, AttributeError, TypeError):
        return []
