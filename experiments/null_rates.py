"""Measures how often `mws.evaluate` finds something in nothing, and whether it finds what was planted.

python -m experiments.null_rates --out DIR [--sets 1000] [--signal_sets 200]
"""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import nibabel
import numpy as np
from absl import app, flags, logging
from matplotlib.figure import Figure
from scipy import ndimage

import mws
from mws.data.phantom import PAPER_SHAPE, pet_phantom, write_phantom
from mws.data.writing import write_table
from mws.study.verdict import SIGNIFICANCE

EXAMPLES, INPUTS, PERMUTATIONS = 30, 100, 199
SUBJECT_SIZES = {"independent": 1, "within-subject": 6, "between-subject": 3}
_CLASSES = (0, 2, 0, 3)  # in turn; 0 is regression
_FRESH_EXAMPLES = 3000
_EFFECT = 2.0  # at its peak, in standard deviations of one example's noise


class Study(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    groups: np.ndarray | None


def simulate(
    rng: np.random.Generator, design: str, classes: int, effect: float, examples: int = EXAMPLES
) -> Study:
    """Inputs are smooth, and subjects differ in both inputs and labels. Only `effect` relates the two."""
    size = SUBJECT_SIZES[design]
    subjects = np.arange(examples) // size

    def fields(count: int) -> np.ndarray:
        smooth = ndimage.gaussian_filter1d(rng.standard_normal((count, INPUTS)), 2, mode="wrap")
        return smooth * (4 * np.sqrt(np.pi)) ** 0.5  # unit variance

    y: np.ndarray = rng.standard_normal(examples // size)[subjects]
    if design == "within-subject":
        y = 0.6 * y + 0.8 * rng.standard_normal(examples)
    if classes:
        y = np.searchsorted(np.quantile(y, np.arange(1, classes) / classes), y)
    bump = np.exp(-0.5 * ((np.arange(INPUTS) - INPUTS / 2) / 3) ** 2)
    x = fields(examples) + fields(examples // size)[subjects] + effect * np.outer(y, bump)
    return Study(x, y, None if size == 1 else subjects)


def trial(design: str, index: int, effect: float) -> dict[str, Any]:
    """Evaluates one data set. With an effect, the truth is the final model's score on new subjects."""
    rng = np.random.default_rng([index, list(SUBJECT_SIZES).index(design), effect > 0])
    classes = _CLASSES[index % len(_CLASSES)]
    task = "classification" if classes else "regression"
    x, y, groups = simulate(rng, design, classes, effect)
    result = mws.evaluate(
        x, y, groups=groups, task=task, method="linear", permutations=PERMUTATIONS, screen=False, seed=index
    )
    assert result.significance is not None
    row = {"design": design, "task": task, "p_value": result.p_value, "has_skill": result.has_skill}
    row |= {"least_corrected_p": result.significance.corrected_p.min(), "score": result.score}
    if effect:
        x, y, _ = simulate(rng, design, classes, effect, _FRESH_EXAMPLES)
        predicted = result.model.predict(x)
        truth = np.mean(predicted == y) if classes else 1 - np.mean((predicted - y) ** 2) / y.var()
        low, high = result.interval
        row |= {"truth": truth, "covered": low <= truth <= high, "overstated": truth < low}
    return row


def trials(count: int, effect: float) -> dict[str, np.ndarray]:
    """Returns a table with `count` rows for each design."""
    rows = []
    for design in SUBJECT_SIZES:
        logging.info("%d %s data sets with an effect of %g", count, design, effect)
        rows += [trial(design, index, effect) for index in range(count)]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def rates(table: dict[str, np.ndarray]) -> dict[str, dict[str, float]]:
    """Returns how often each event occurs in each design."""
    events: dict[str, np.ndarray] = {
        "p_below_0.05": table["p_value"] < SIGNIFICANCE,
        "p_at_most_0.05": table["p_value"] <= SIGNIFICANCE,
        "any_significant_input": table["least_corrected_p"] <= SIGNIFICANCE,
        **{name: table[name] for name in ("has_skill", "covered", "overstated") if name in table},
    }
    return {
        design: {name: float(happened[table["design"] == design].mean()) for name, happened in events.items()}
        for design in SUBJECT_SIZES
    }


def phantom_recovery(
    folder: Path, shape: tuple[int, int, int] = PAPER_SHAPE, **settings: Any
) -> dict[str, Any]:
    """Analyses the phantom's files, and reads the pattern map back from its file."""
    phantom = pet_phantom(0, shape)
    table = write_phantom(phantom, folder / "scans")
    data = mws.read(
        table, images="file", target="rate", groups="subject", mask=table.with_name("mask.nii.gz")
    )
    mws.evaluate(data, permutations=0, **settings).save(folder / "run")
    pattern: Any = nibabel.load(folder / "run/maps/pattern.nii.gz")
    scan: Any = nibabel.load(table.with_name("subject1_scan1.nii.gz"))
    brain = phantom.x[0] != 0
    correlation = np.corrcoef(pattern.get_fdata().ravel()[brain], phantom.activation[brain])[0, 1]
    same_grid = pattern.shape == scan.shape and np.array_equal(pattern.affine, scan.affine)
    return {"correlation": float(correlation), "same_shape_and_affine": bool(same_grid)}


def draw_p_values(table: dict[str, np.ndarray], path: Path) -> None:
    figure = Figure((9, 4.2), layout="constrained")
    titles = {"p_value": "The permutation test", "least_corrected_p": "The corrected map's best input"}
    for axes, (name, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        for design in SUBJECT_SIZES:
            axes.ecdf(table[name][table["design"] == design], label=design)
        axes.plot([0, 1], [0, 1], "k:", label="an exact test")
        axes.set(title=title, xlabel="p", ylabel="share of null data sets at or below p")
        axes.legend(frameon=False)
    figure.savefig(path, dpi=130)


def run(out: Path, sets: int, signal_sets: int, **phantom: Any) -> dict[str, Any]:
    """Writes each trial, the rates and the figure. `phantom` goes to `phantom_recovery`."""
    out.mkdir(parents=True, exist_ok=True)
    summary: dict[str, Any] = {}
    for name, count, effect in (("null", sets, 0.0), ("signal", signal_sets, _EFFECT)):
        table = trials(count, effect)
        write_table(out / f"{name}.csv", table)
        summary[name] = rates(table)
        if not effect:
            draw_p_values(table, out / "p_values.png")
    with tempfile.TemporaryDirectory() as folder:
        summary["phantom"] = phantom_recovery(Path(folder), **phantom)
    (out / "summary.json").write_text(json.dumps(summary, indent=2) + "\n", "utf-8")
    return summary


def main(_: Sequence[str]) -> None:
    print(json.dumps(run(Path(flags.FLAGS.out), flags.FLAGS.sets, flags.FLAGS.signal_sets), indent=2))


if __name__ == "__main__":
    flags.DEFINE_string("out", None, "The folder for the tables and the figure.", required=True)
    flags.DEFINE_integer("sets", 1000, "Null data sets of each design.", lower_bound=1)
    flags.DEFINE_integer("signal_sets", 200, "Data sets with an effect, of each design.", lower_bound=1)
    app.run(main)
