"""Measures how often `mws.evaluate` finds something in nothing, and whether it finds what was planted.

python -m experiments.null_rates --out DIR [--sets 500] [--signal_sets 400] [--method linear]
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
from mws.study.permutation import SIGNIFICANCE

INPUTS, PARTS, PERMUTATIONS = 100, 10, 199
_CLASSES = (0, 2, 0, 3)  # in turn; 0 is regression
_FRESH_EXAMPLES = 3000
_UPPER_DECILE = 1.28  # of the normal distribution
_EFFECT = 2.0  # at its peak, in standard deviations of one example's noise


class Design(NamedTuple):
    """How a study's examples depend on each other, and what `mws` is told of that."""

    subjects: int
    scans: int  # of each subject
    labels_vary: bool = False  # within a subject
    block: int = 1  # scans in a row that share a label and a slow drift
    told: str | None = "groups"  # the subjects are given as "groups", as coded "confounds", or not at all
    own_noise: float = 1.0  # of a scan, beside its subject's
    rare: bool = False  # a tenth of the examples are cases


DESIGNS = {
    "independent": Design(30, 1, told=None),
    "within-subject": Design(5, 6, labels_vary=True),
    "between-subject": Design(10, 3),
    "four subjects": Design(4, 8, labels_vary=True),
    "hidden replicates": Design(15, 3, told=None, own_noise=0.3),
    "blocks": Design(5, 24, labels_vary=True, block=4),
    "coded confound": Design(10, 5, labels_vary=True, told="confounds"),
    "rare class": Design(80, 1, told=None, rare=True),
}


def simulate(
    rng: np.random.Generator, design: Design, classes: int, effect: float, repeats: int = 1
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns inputs, labels and subjects. Subjects differ in both, and only `effect` relates the two.

    Sites that are removed as confounds come back in each of the `repeats`, and other subjects are new.
    """

    def fields(count: int) -> np.ndarray:
        smooth = ndimage.gaussian_filter1d(rng.standard_normal((count, INPUTS)), 2, mode="wrap")
        return smooth * (4 * np.sqrt(np.pi)) ** 0.5  # unit variance

    rows = np.arange(design.subjects * design.scans * repeats)
    subjects, blocks = rows // design.scans, rows // design.block
    subjects %= design.subjects if design.told == "confounds" else len(rows)
    y: np.ndarray = rng.standard_normal(subjects.max() + 1)[subjects]
    if design.labels_vary:
        y = 0.6 * y + 0.8 * rng.standard_normal(blocks.max() + 1)[blocks]
    if design.rare:
        y = 1 * (y >= min(_UPPER_DECILE, np.sort(y)[-3]))
    elif classes:
        y = np.searchsorted(np.quantile(y, np.arange(1, classes) / classes), y)
    x = design.own_noise * fields(len(rows)) + fields(subjects.max() + 1)[subjects]
    if design.block > 1:
        x += fields(blocks.max() + 1)[blocks]
    bump = np.exp(-0.5 * ((np.arange(INPUTS) - INPUTS / 2) / 3) ** 2)
    return x + effect * np.outer(y, bump), y, subjects


def trial(name: str, index: int, effect: float, method: str = "linear") -> dict[str, Any]:
    """Evaluates one study. With an effect, the truth is the final model's score on many new examples."""
    design, rng = DESIGNS[name], np.random.default_rng([index, list(DESIGNS).index(name), effect > 0])
    classes = 2 if design.rare else _CLASSES[index % len(_CLASSES)]
    task = "classification" if classes else "regression"
    count = design.subjects * design.scans
    if design.told == "confounds":
        every = simulate(rng, design, classes, effect, 1 + _FRESH_EXAMPLES // count)
        study, fresh = ([part[rows] for part in every] for rows in (slice(count), slice(count, None)))
    else:
        study = list(simulate(rng, design, classes, effect))
        fresh = list(simulate(rng, design, classes, effect, _FRESH_EXAMPLES // count if effect else 1))

    def told(subjects: np.ndarray) -> dict[str, Any]:
        return (
            {design.told: {"place": subjects + 1} if design.told == "confounds" else subjects}
            if design.told
            else {}
        )

    x, y, subjects = study
    result = mws.evaluate(
        x, y, **told(subjects), task=task, method=method, permutations=PERMUTATIONS, parts=PARTS, seed=index
    )
    assert result.significance and result.part_scores and result.part_scores.corrected_p is not None
    row: dict[str, Any] = {
        "design": name,
        "task": task,
        "p_value": result.p_value,
        "has_skill": result.has_skill,
    }
    row |= {"least_corrected_p": result.significance.corrected_p.min(), "score": result.score}
    row["least_part_p"] = result.part_scores.corrected_p.min()
    if effect:
        x, y, subjects = fresh
        predicted = result.model.predict(x, **told(subjects))
        truth = np.mean(predicted == y) if classes else 1 - np.mean((predicted - y) ** 2) / y.var()
        low, high = result.interval
        row |= {
            "truth": truth,
            "covered": low <= truth <= high,
            "overstated": truth < low,
            "inside_90": np.nan,
        }
        if not classes:
            ends = result.model.predict_interval(x, **told(subjects))
            row["inside_90"] = np.mean((ends[0] <= y) & (y <= ends[1]))
    return row


def trials(count: int, effect: float, method: str) -> dict[str, np.ndarray]:
    """Returns a table with `count` rows for each design."""
    rows = []
    for name in DESIGNS:
        logging.info("%d studies of the design '%s', with an effect of %g", count, name, effect)
        rows += [trial(name, index, effect, method) for index in range(count)]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def rates(table: dict[str, np.ndarray]) -> dict[str, dict[str, float]]:
    """Returns how often each event occurs in each design that it can occur in."""
    events: dict[str, np.ndarray] = {
        "p_at_most_0.05": table["p_value"] <= SIGNIFICANCE,
        "any_significant_input": table["least_corrected_p"] <= SIGNIFICANCE,
        "any_significant_part": table["least_part_p"] <= SIGNIFICANCE,
        **{
            name: table[name] for name in ("has_skill", "covered", "overstated", "inside_90") if name in table
        },
    }
    return {
        design: {
            name: float(np.nanmean(own))
            for name, happened in events.items()
            if np.isfinite(own := happened[table["design"] == design]).any()
        }
        for design in DESIGNS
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
        for design in DESIGNS:
            axes.ecdf(table[name][table["design"] == design], label=design)
        axes.plot([0, 1], [0, 1], "k:", label="an exact test")
        axes.set(title=title, xlabel="p", ylabel="share of null data sets at or below p")
        axes.legend(frameon=False)
    figure.savefig(path, dpi=130)


def run(out: Path, sets: int, signal_sets: int, method: str = "linear", **phantom: Any) -> dict[str, Any]:
    """Writes each trial, the rates and the figure. `phantom` goes to `phantom_recovery`."""
    out.mkdir(parents=True, exist_ok=True)
    summary: dict[str, Any] = {}
    for name, count, effect in (("null", sets, 0.0), ("signal", signal_sets, _EFFECT)):
        table = trials(count, effect, method)
        write_table(out / f"{name}.csv", table)
        summary[name] = rates(table)
        if not effect:
            draw_p_values(table, out / "p_values.png")
    with tempfile.TemporaryDirectory() as folder:
        summary["phantom"] = phantom_recovery(Path(folder), **phantom)
    (out / "summary.json").write_text(json.dumps(summary, indent=2) + "\n", "utf-8")
    return summary


def main(_: Sequence[str]) -> None:
    given = flags.FLAGS
    print(json.dumps(run(Path(given.out), given.sets, given.signal_sets, given.method), indent=2))


if __name__ == "__main__":
    flags.DEFINE_string("out", None, "The folder for the tables and the figure.", required=True)
    flags.DEFINE_integer("sets", 500, "Null data sets of each design.", lower_bound=1)
    flags.DEFINE_integer("signal_sets", 400, "Data sets with an effect, of each design.", lower_bound=1)
    flags.DEFINE_string("method", "linear", "The method of mws.evaluate.")
    app.run(main)
