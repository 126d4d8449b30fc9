"""The commands as whole processes, beside the scripts that they replace."""

import functools
import json
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from experiments.benchmark.case import Case
from experiments.benchmark.processes import Finished, run_mws, run_python
from experiments.benchmark.studies import scan_shape, write_spectra
from mws.data.phantom import pet_phantom, write_phantom

_SCRIPTS = Path(__file__).with_name("scripts")


def cases(folder: Path, quick: bool) -> Iterator[Case]:
    yield _help()
    yield from _scans(folder, quick)
    yield _spectra(folder, quick)
    yield from _new_examples(folder, quick)


def _help() -> Case:
    def leaves_jax_out() -> bool:
        imports = run_python("-X", "importtime", "-m", "mws", "--help").output
        return not re.search(r"\| +jax$", imports, re.MULTILINE)

    condition = "no JAX import", leaves_jax_out
    return Case("mws --help", lambda: run_python("-m", "mws", "--help"), condition=condition)


class _Script:
    """A peer's script, whose last word is its score."""

    def __init__(self, name: str, *arguments: object) -> None:
        self._arguments, self._score = (_SCRIPTS / name, *arguments), ""

    def __call__(self) -> Finished:
        finished = run_python(*self._arguments, PYTHONWARNINGS="ignore")
        self._score = finished.output.split()[-1]
        return finished

    def against(self, fit: Case, name: str, run: Path) -> Case:
        """Makes this script the peer of an `mws fit` that writes `run`."""

        def scores() -> str:
            ours = json.loads((run / "summary.json").read_text("utf-8"))["score"]
            return f"held-out R² {ours:.3f} and {self._score}"

        return fit._replace(peer=self, peer_name=name, warm_up=False, repeats=3, note=scores)


def _scans(folder: Path, quick: bool) -> Iterator[Case]:
    phantom, run, cache = pet_phantom(shape=scan_shape(quick)), folder / "run", folder / "cache"
    table, decoder = write_phantom(phantom, folder / "scans"), folder / "decoder.pickle"
    study = (
        table,
        "--images=file",
        "--target=rate",
        "--groups=subject",
        "--mask",
        table.with_name("mask.nii.gz"),
    )
    fit = functools.partial(run_mws, "fit", *study, "--out", run, "--overwrite")
    peer = _Script("nilearn_fit.py", table, decoder)
    name = f"mws fit on 64 scans of {phantom.x.shape[1]:,} voxels"
    cold = Case(f"{name}, empty cache", lambda: fit(cache=Path(tempfile.mkdtemp(dir=folder))), target=3)
    cold = peer.against(cold, "nilearn's DecoderRegressor, nested, at its defaults", run)
    fit(cache=cache)  # fills the cache, and brings the libraries into the page cache for every case
    yield cold
    yield cold._replace(name=f"{name}, warm cache", ours=lambda: fit(cache=cache), target=7)
    scan = table.with_name("subject1_scan3.nii.gz")
    yield Case(
        "mws predict on one scan",
        lambda: run_mws(
            "predict", run / "model.npz", scan, "--out", folder / "new.csv", "--overwrite", cache=cache
        ),
        _Script("nilearn_predict.py", decoder, scan),
        "unpickling a nilearn decoder and predicting",
        target=2,
    )


def _spectra(folder: Path, quick: bool) -> Case:
    examples, inputs, outer_folds = (24, 41, 2) if quick else (60, 401, 10)
    table, run = write_spectra(folder / "spectra.csv", examples, inputs), folder / "spectra"
    peer = _Script("sklearn_fit.py", table, outer_folds)

    def fit() -> Finished:
        return run_mws("fit", table, "--target=y", "--out", run, "--overwrite", cache=folder / "cache")

    fit()
    case = Case(f"mws fit on a {examples} × {inputs} CSV, warm cache", fit, target=1)
    return peer.against(case, "scikit-learn's ridge, PLS and net, nested, on all cores", run)


def _new_examples(folder: Path, quick: bool) -> Iterator[Case]:
    examples, inputs, cache = (30, 41, folder / "cache") if quick else (1000, 700, folder / "cache")
    header, *rows = write_spectra(folder / "all.csv", examples + 100, inputs).read_text().splitlines()
    for name, own in {"known": rows[:100], "new": rows[100:], "standards": rows[100:110]}.items():
        (folder / f"{name}.csv").write_text("\n".join([header, *own]))
    run_mws("fit", folder / "known.csv", "--target=y", "--out", folder / "calibration", cache=cache)

    def command(name: str, table: str, out: str) -> Callable[[], Finished]:
        files = folder / "calibration" / "model.npz", folder / f"{table}.csv", "--out", folder / out
        return functools.partial(run_mws, name, *files, "--overwrite", cache=cache)

    name, predict = f"mws validate on {examples:,} × {inputs}", command("predict", "new", "predicted.csv")
    yield Case(name, command("validate", "new", "validation"), predict, "mws predict", target=0.5)
    yield Case("mws transfer with 10 standards", command("transfer", "standards", "moved.npz"))
