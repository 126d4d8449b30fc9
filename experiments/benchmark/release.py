"""`mws fit` beside the version in another checkout, both with warm caches. Without one there are no cases."""

import functools
import json
import os
from collections.abc import Iterator
from pathlib import Path

from experiments.benchmark.case import Case
from experiments.benchmark.processes import run_mws, run_python
from experiments.benchmark.scale import MOST_BYTES, write_array
from experiments.benchmark.studies import write_spectra

RELEASE_VARIABLE = "MWS_BENCHMARK_RELEASE"


def cases(folder: Path, quick: bool) -> Iterator[Case]:
    if RELEASE_VARIABLE not in os.environ:
        return
    yield _case(
        folder, "a 60 × 401 CSV", [write_spectra(folder / "spectra.csv", 60, 401), "--target=y"], 2, 3
    )
    if quick:
        return
    haxby = Path(os.environ.get("MWS_DATA", ""), "images", "haxby_slice")
    if haxby.is_dir():
        files = [haxby / "table.csv", "--images", haxby / "bold.nii.gz", "--mask", haxby / "mask.nii.gz"]
        columns = ["--target=target", "--groups=group", "--where=target!=rest"]
        yield _case(folder, "Haxby's 864 volumes", [*files, *columns], 3)
    for examples, inputs, target in (320, 6000, 3), (1000, 2000, 3), (500, 1_000_000, 2):
        study = [*write_array(folder, examples, inputs), "--target=y"]
        yield _case(folder, f"{examples:,} × {inputs:,}", study, target)._replace(most_bytes=MOST_BYTES)


def _case(folder: Path, name: str, study: list[object], target: float, repeats: int = 1) -> Case:
    command = ("fit", *study, "--overwrite", "--out")
    ours = functools.partial(run_mws, *command, folder / "ours", cache=folder / "our_cache")
    variables = {
        "PYTHONPATH": os.environ[RELEASE_VARIABLE],
        "JAX_COMPILATION_CACHE_DIR": folder / "their_cache",
    }
    # With -P, the working folder's own package cannot stand in for the other version.
    theirs = functools.partial(run_python, "-P", "-m", "mws", *command, folder / "theirs", **variables)

    def scores() -> str:
        summaries = (
            json.loads((folder / run / "summary.json").read_text("utf-8")) for run in ("ours", "theirs")
        )
        return "; ".join(f"{each['versions']['mws']} scores {each['score']:.3f}" for each in summaries)

    return Case(f"mws fit on {name}", ours, theirs, "the other version", target, repeats=repeats, note=scores)
