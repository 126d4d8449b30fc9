"""`mws fit` as a whole process, on more inputs than it may hold and on thousands of examples."""

import collections
import tempfile
from collections.abc import Iterator
from pathlib import Path

import nibabel
import numpy as np

import mws
from experiments.benchmark.case import Case
from experiments.benchmark.processes import run_mws
from experiments.benchmark.studies import factor_rows
from mws.data.writing import write_table

MOST_BYTES = 1.5e9


def write_array(folder: Path, examples: int, inputs: int) -> list[object]:
    rows, y = factor_rows(examples, inputs)
    x = np.lib.format.open_memmap(folder / "x.npy", "w+", np.float32, (examples, inputs))
    for index, row in enumerate(rows):
        x[index] = row
    x.flush()
    write_table(folder / "labels.csv", {"y": y})
    return [folder / "x.npy", "--labels", folder / "labels.csv"]


def _write_images(folder: Path, examples: int, inputs: int) -> list[object]:
    rows, y = factor_rows(examples, inputs)
    files = [f"scan{index}.nii" for index in range(examples)]
    for file, row in zip(files, rows, strict=True):
        nibabel.Nifti1Image(row.reshape(-1, 10, 10), np.eye(4)).to_filename(folder / file)
    write_table(folder / "scans.csv", {"file": files, "y": y})
    return [folder / "scans.csv", "--images=file"]


_WRITERS = {".npy": write_array, "image files": _write_images}


def _members(run: Path) -> str:
    tried = mws.load(run / "model.npz").ensemble.tried
    kinds = collections.Counter(name.partition(" on ")[0] for name in tried)
    return "members tried: " + ", ".join(f"{kind} ({count})" for kind, count in kinds.items())


def _case(folder: Path, form: str, examples: int, inputs: int, most_bytes: float | None) -> Iterator[Case]:
    """A generator, so that the files are deleted as soon as the case has been timed."""
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        study, run = _WRITERS[form](Path(temporary), examples, inputs), Path(temporary, "run")
        yield Case(
            f"mws fit on {examples:,} × {inputs:,} float32, as {form}, empty cache",
            lambda: run_mws("fit", *study, "--target=y", "--out", run, cache=Path(temporary, "cache")),
            warm_up=False,
            repeats=1,
            note=lambda: _members(run),
            most_bytes=most_bytes,
        )


def cases(folder: Path, quick: bool) -> Iterator[Case]:
    for form in _WRITERS:
        for inputs in (200,) if quick else (100_000, 1_000_000):
            yield from _case(folder, form, 20 if quick else 500, inputs, MOST_BYTES)
    for examples in () if quick else (2000, 5000):
        yield from _case(folder, ".npy", examples, 10_000, None)
