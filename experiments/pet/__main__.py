"""Reproduces Lautrup et al. (1994) on the synthetic PET phantom, or runs its protocol on a table.

python -m experiments.pet --out DIR [--table scans.csv --target COLUMN --groups COLUMN --images COLUMN]
"""

import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from absl import app, flags

import mws.data
from experiments.pet import figures as pet_figures
from experiments.pet.protocol import (
    Problem,
    Split,
    at_selected,
    cured,
    mean_and_error,
    paper_splits,
    prepare,
    prune,
)
from mws.compute.products import gram
from mws.compute.workers import blas_threads_for
from mws.core import elevation
from mws.core.metric import center_metric
from mws.core.network import forward, input_importance
from mws.core.path import PruningPath
from mws.data.phantom import PAPER_SHAPE, pet_phantom
from mws.errors import InputError
from mws.study.variance import variance_partition

MOST_LEVELS = 8


class Study(NamedTuple):
    """The data on which the protocol runs."""

    x: Any
    y: np.ndarray
    groups: np.ndarray | None
    target: str
    outlier: int | None = None  # a row to keep in training


def phantom_study(shape: tuple[int, int, int] = PAPER_SHAPE) -> Study:
    """Returns the phantom as a study."""
    phantom = pet_phantom(0, shape)
    return Study(phantom.x, phantom.frequency, phantom.subject, "frequency", phantom.outlier)


def table_study(table: str, target: str, **options: Any) -> Study:
    """Reads a user's table, which needs one numeric target."""
    data = mws.data.read(table, target=target, **options)
    if (
        data.y is None
        or data.y.ndim != 1
        or data.y.dtype.kind not in "biuf"
        or np.ptp(data.y.astype(float)) == 0
    ):
        raise InputError("The protocol is a regression. Give --target one numeric column that varies.")
    if len(data.y) < 16:
        raise InputError(
            f"The table has {len(data.y)} examples. Give 16 or more, since a quarter is held out."
        )
    return Study(data.x, data.y.astype(float), data.groups, data.target_names[0])


def run(study: Study, out: Path, seeds: int = 32) -> dict[str, Any]:
    """Writes the figures for the first seed, and the spread over all. Each seed has its own split."""
    splits = paper_splits(len(study.y), seeds, study.outlier)
    with jax.enable_x64(True), blas_threads_for(len(study.y)):
        problems = jax.jit(jax.vmap(prepare, (None, None, 0)))(gram(study.x), study.y, splits)
        keys, prune_all = jax.random.split(jax.random.key(0), seeds), jax.jit(jax.vmap(prune))
        paths, cured_paths = (
            jax.device_get(prune_all(keys, batch, splits))
            for batch in (problems, jax.vmap(cured)(problems, splits))
        )
        problems = jax.device_get(problems)
        outputs = np.asarray(jax.vmap(forward)(paths.params, problems.coordinates))[..., 0]
        seen = np.stack([z[rows] for z, rows in zip(problems.coordinates, splits.training, strict=True)])
        top_inputs = 1 + np.argmax(
            np.asarray(jax.vmap(input_importance)(paths.params, jnp.asarray(seen))), axis=1
        )
        angles = _elevations(study, splits)

    split, path = jax.tree.map(lambda leaf: leaf[0], (splits, paths))
    partitions = [
        variance_partition(
            z[:, z.any(axis=0)], None if study.groups is None else study.groups[rows], _levels(study.y[rows])
        )
        for z, rows in zip(seen, splits.training, strict=True)
    ]
    known = study.y[split.training]
    figures = {
        "figure1_predictions": pet_figures.predictions(
            study.y, known.mean() + known.std() * outputs[0], split, study.target
        ),
        "figure2_pruning": pet_figures.pruning_run(path),
        "figure3_network": pet_figures.pruned_net(path.params, path.curve.parameters[path.curve.selected]),
        "figure4_variance": pet_figures.variation(partitions[0], study.target),
        "figure5_elevations": pet_figures.elevations(
            {name: (old[0], new[0]) for name, (old, new) in angles.items()}
        ),
        "spread": pet_figures.spread(paths, top_inputs),
    }
    leading = min(13, *(len(partition.total) for partition in partitions))
    summary = {
        "seeds": seeds,
        "inputs": study.x.shape[1],
        "split": [int(rows.sum()) for rows in split],
        "dimensions": len(partitions[0].total),
        **_pruning_summary(paths, cured_paths),
        "top_component": {
            int(k): int(n) for k, n in zip(*np.unique(top_inputs, return_counts=True), strict=True)
        },
        "group_share": np.median(
            [(part.group / part.total)[:leading] for part in partitions], axis=0
        ).tolist(),
        "target_share": np.median(
            [(part.level / part.total)[:leading] for part in partitions], axis=0
        ).tolist(),
        "target_share_of_noise": partitions[0].level_chance,
        "held_out_variance_ratio": _variance_ratio(problems, splits),
        "elevation": {
            name: _elevation_summary(*pair, splits, study.outlier) for name, pair in angles.items()
        },
    }
    out.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(out / f"{name}.png", dpi=130)
    (out / "summary.json").write_text(json.dumps(summary, indent=2), "utf-8")
    return summary


def _levels(y: np.ndarray) -> np.ndarray:
    """Returns the target's own values if they are few, and otherwise its quartiles."""
    return y if len(np.unique(y)) <= MOST_LEVELS else np.searchsorted(np.quantile(y, (0.25, 0.5, 0.75)), y)


def _elevations(study: Study, splits: Split) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Returns, for each convention, the training and the held-out elevations of every seed."""
    training, held_out = (
        np.nonzero(rows)[1].reshape(len(rows), -1) for rows in (splits.training, ~splits.training)
    )
    angles = {}
    for name, center in (("plain span", False), ("centred", True)):
        whole = jnp.asarray(gram(study.x, center))

        def one(
            rows: tuple[jax.Array, ...], whole: jax.Array = whole, center: bool = center
        ) -> tuple[jax.Array, ...]:
            old, new, mask = rows
            metric = center_metric(whole, mask.astype(whole.dtype)) if center else whole
            known = metric[old][:, old]
            placed = elevation.place(known, metric[new][:, old], metric[new, new], center=center)
            return elevation.leave_out(known, center=center).elevation, placed.elevation

        angles[name] = jax.device_get(jax.lax.map(one, (training, held_out, splits.training)))
    return angles


def _elevation_summary(
    left_out: np.ndarray, held_out: np.ndarray, splits: Split, outlier: int | None
) -> dict[str, Any]:
    scores = jnp.asarray(left_out), jnp.asarray(held_out)
    highest = [
        np.flatnonzero(rows)[angles.argmax()] for rows, angles in zip(splits.training, left_out, strict=True)
    ]
    return {
        "training_median": float(np.median(left_out)),
        "training_largest": float(np.median(left_out.max(axis=1))),
        "held_out_median": float(np.median(held_out)),
        "alarm_rate": float(np.mean(jax.vmap(elevation.exceeds_largest)(*scores))),
        "rate_below_p_0.05": float(np.mean(jax.vmap(elevation.p_value)(*scores) <= 0.05)),
        "planted_outlier_is_largest": None if outlier is None else float(np.mean(np.equal(highest, outlier))),
    }


def _pruning_summary(paths: PruningPath, cured_paths: PruningPath) -> dict[str, Any]:
    sizes, test = at_selected(paths.curve.parameters, paths), at_selected(paths.records, paths)
    other_half = paths.curve.parameters[np.arange(len(sizes)), pet_figures.last_minimum(paths.records)]
    per_seed = {
        "training_error": at_selected(paths.curve.training_error, paths),
        "validation_error": at_selected(paths.curve.validation_error, paths),
        "test_error": test,
        "unpruned_training_error": paths.curve.training_error[:, 0],
        "unpruned_test_error": paths.records[:, 0],
        "test_error_change_by_pruning": test - paths.records[:, 0],
        "unpruned_test_error_change_by_inflation_cure": cured_paths.records[:, 0] - paths.records[:, 0],
        "selected_parameters": sizes,
        "optima_apart": np.abs(sizes - other_half),
        "hidden_units": np.any(paths.params.output_weights, axis=1).sum(axis=1),
        "inputs_used": np.any(paths.params.hidden_weights, axis=1).sum(axis=1),
    }
    return {
        "parameters": int(paths.curve.parameters[0, 0]),
        "selected_parameters_range": [int(sizes.min()), int(sizes.max())],
        **{name: mean_and_error(values) for name, values in per_seed.items()},
    }


def _variance_ratio(problems: Problem, splits: Split) -> float:
    """Compares held-out with training examples' mean square, on the later half of the components."""
    squares = np.mean(
        np.asarray(problems.coordinates)[..., problems.coordinates.shape[-1] // 2 :] ** 2, axis=-1
    )
    return float(
        squares[~splits.training].mean() / max(squares[splits.training].mean(), np.finfo(float).tiny)
    )


def main(_: list[str]) -> None:
    given = flags.FLAGS
    try:
        options = {name: given[name].value for name in ("groups", "images", "mask")}
        study = table_study(given.table, given.target, **options) if given.table else phantom_study()
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    print(json.dumps(run(study, Path(given.out), given.seeds), indent=2))


if __name__ == "__main__":
    flags.DEFINE_string("out", None, "The folder for the figures and summary.json.", required=True)
    flags.DEFINE_integer("seeds", 32, "How many splits and initial nets to vmap over.", lower_bound=2)
    flags.DEFINE_string("table", None, "A table to use in place of the phantom. Splits ignore its groups.")
    flags.DEFINE_string("target", None, "The table's numeric column to predict.")
    flags.DEFINE_string("groups", None, "The table's column of subjects, for figure 4.")
    flags.DEFINE_string("images", None, "The table's column of image files, or one 4-D file.")
    flags.DEFINE_string("mask", None, "A mask for the images.")
    app.run(main)
