"""Measures how often smooth noise gives a significant cluster, and how often a faint blob is found.

python -m experiments.null_clusters --out DIR [--studies 500] [--permutations 1000] [--cluster_p 0.001]
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import nibabel
import numpy as np
from absl import app, flags, logging
from scipy import ndimage

from mws.data.arrays import from_arrays
from mws.data.writing import write_table
from mws.settings import Settings
from mws.study.fold import make_fold
from mws.study.maps import Seen, input_significance
from mws.study.permutation import SIGNIFICANCE
from mws.study.plan import make_plan

SHAPE, VOXEL_MM, FWHM_MM = (20, 24, 20), 3.0, 8.0
_BLOB_MM, _EFFECT = 12.0, 0.8  # the blob's standard deviation, and its peak over that of the noise


class Design(NamedTuple):
    subjects: int
    scans: int  # of each subject
    labels_vary: bool = False  # within a subject
    classes: int = 0  # 0 is regression


DESIGNS = {
    "one scan each": Design(30, 1),
    "three classes": Design(36, 1, classes=3),
    "within subjects": Design(6, 6, labels_vary=True),
    "between subjects": Design(16, 3),
}


def trial(design: Design, effect: float, settings: Settings) -> tuple[float, float]:
    """Returns a study's least corrected p-value among its clusters, and among its voxels."""
    rng = np.random.default_rng([settings.seed, *design])
    subjects = np.repeat(np.arange(design.subjects), design.scans)

    def noise(count: int) -> np.ndarray:
        sigma = FWHM_MM / VOXEL_MM / np.sqrt(8 * np.log(2))
        smooth = ndimage.gaussian_filter(rng.normal(size=(*SHAPE, count)), sigma, mode="wrap", axes=(0, 1, 2))
        return smooth / smooth.std()

    y: np.ndarray = rng.normal(size=len(subjects))
    y = y if design.labels_vary else y[subjects]
    if design.classes:
        y = np.argsort(np.argsort(y)) * design.classes // len(y)
    offsets = VOXEL_MM * (np.moveaxis(np.indices(SHAPE), 0, -1) - np.divide(SHAPE, 2))
    blob = np.exp(-np.sum(offsets**2, axis=-1) / (2 * _BLOB_MM**2))
    scans = (noise(design.subjects)[..., subjects] + noise(len(y))) / np.sqrt(2)
    scans += effect * blob[..., None] * (y - y.mean()) / y.std()
    image = nibabel.Nifti1Image(scans, np.diag([VOXEL_MM] * 3 + [1]))
    data = from_arrays(
        image, y.astype(str) if design.classes else y, groups=subjects if design.scans > 1 else None
    )
    # This is `Result.significance`, without the model, on which it does not depend.
    plan = make_plan(data, settings)
    test = input_significance(
        Seen.of(make_fold(data, plan, np.arange(len(y)))[0], plan), plan, data, settings
    )
    assert test.clusters
    return float(test.clusters.corrected_p.min(initial=1)), float(test.corrected_p.min())


def run(out: Path, studies: int, permutations: int = 1000, cluster_p: float = 0.001) -> dict[str, Any]:
    """Writes each trial and the rates. A fifth as many studies have the blob."""
    out.mkdir(parents=True, exist_ok=True)
    rows, summary = [], dict[str, Any]()
    for name, design in DESIGNS.items():
        summary[name] = {}
        for kind, effect, count in (("null", 0.0, studies), ("blob", _EFFECT, max(1, studies // 5))):
            settings = (
                Settings(permutations=permutations, cluster_p=cluster_p, seed=k) for k in range(count)
            )
            least = [trial(design, effect, each) for each in settings]
            rows += [(name, kind, seed, *values) for seed, values in enumerate(least)]
            by_cluster, by_voxel = np.mean(np.less_equal(least, SIGNIFICANCE), axis=0).tolist()
            summary[name][kind] = {"studies": count, "any_cluster": by_cluster, "any_voxel": by_voxel}
            logging.info("%s, %s: %s", name, kind, summary[name][kind])
    headings = ("design", "kind", "seed", "least_cluster_p", "least_voxel_p")
    write_table(out / "trials.csv", dict(zip(headings, zip(*rows, strict=True), strict=True)))
    (out / "summary.json").write_text(json.dumps(summary, indent=2) + "\n", "utf-8")
    return summary


def main(_: Sequence[str]) -> None:
    given = flags.FLAGS
    print(json.dumps(run(Path(given.out), given.studies, given.permutations, given.cluster_p), indent=2))


if __name__ == "__main__":
    flags.DEFINE_string("out", None, "The folder for the trials and their summary.", required=True)
    flags.DEFINE_integer("studies", 500, "Null studies of each design.", lower_bound=1)
    flags.DEFINE_integer("permutations", 1000, "Permutations in each study.", lower_bound=19)
    flags.DEFINE_float("cluster_p", 0.001, "The uncorrected p-value at which clusters form.")
    app.run(main)
