"""Reproduces Lautrup et al. (1994) on the synthetic PET phantom, or runs its protocol on a table.

python -m experiments.pet --out DIR [--table scans.csv --target COLUMN --groups COLUMN --images COLUMN]
"""

import functools
import json
import sys
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from absl import app, flags

from experiments.pet import figures
from experiments.pet.protocol import (
    METHODS,
    Problem,
    Split,
    at_selected,
    cured,
    first_within,
    mean_and_error,
    prepare,
    prune,
)
from experiments.pet.studies import Study, phantom_study, table_study
from mws.compute.workers import blas_threads_for
from mws.core import elevation
from mws.core.metric import center_metric
from mws.core.network import forward, input_importance
from mws.core.path import PruningPath
from mws.errors import InputError
from mws.study.variance import variance_partition

MOST_LEVELS = 8
PAPERS_SIZE = 35  # between the paper's two optima, of 34 and 37 parameters


def run(study: Study, out: Path, method: str = "obd", decay: float = 1.0, units: int = 3) -> dict[str, Any]:
    """Writes the figures for the first seed, and the spread over all."""
    splits, seeds = study.splits, len(study.centred)
    with jax.enable_x64(True), blas_threads_for(len(study.y)):
        problems = jax.jit(jax.vmap(prepare, (0, None, 0)))(study.centred, study.y, splits)
        keys = jax.random.split(jax.random.key(0), seeds)
        prune_all = jax.jit(jax.vmap(functools.partial(prune, method=method, decay=decay, units=units)))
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
        angles = _elevations(study)

    split, path = jax.tree.map(lambda leaf: leaf[0], (splits, paths))
    partitions = [
        variance_partition(
            z[:, z.any(axis=0)], None if study.groups is None else study.groups[rows], _levels(study.y[rows])
        )
        for z, rows in zip(seen, splits.training, strict=True)
    ]
    at_papers_size = first_within(path, PAPERS_SIZE)
    known = study.y[split.training]
    drawn = {
        "figure1_predictions": figures.predictions(
            study.y, known.mean() + known.std() * outputs[0], split, study.target
        ),
        "figure2_pruning": figures.pruning_run(path),
        "figure3_network": figures.pruned_net(path.params, path.curve.parameters[path.curve.selected]),
        f"network_of_{PAPERS_SIZE}": figures.pruned_net(
            jax.tree.map(lambda leaf: leaf[at_papers_size], path.records.network),
            path.curve.parameters[at_papers_size],
        ),
        "figure4_variance": figures.variation(partitions[0], study.target),
        "figure5_elevations": figures.elevations(
            {name: (old[0], new[0]) for name, (old, new) in angles.items()}
        ),
        "spread": figures.spread(paths, top_inputs),
    }
    leading = min(13, *(len(partition.total) for partition in partitions))
    summary = {
        "seeds": seeds,
        "method": method,
        "decay": decay,
        "units": units,
        "inputs": study.inputs,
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
            name: _elevation_summary(*pair, splits, study.outliers) for name, pair in angles.items()
        },
    }
    out.mkdir(parents=True, exist_ok=True)
    for name, figure in drawn.items():
        figure.savefig(out / f"{name}.png", dpi=130)
    (out / "summary.json").write_text(json.dumps(summary, indent=2), "utf-8")
    return summary


def _levels(y: np.ndarray) -> np.ndarray:
    """Returns the target's own values if they are few, and otherwise its quartiles."""
    return y if len(np.unique(y)) <= MOST_LEVELS else np.searchsorted(np.quantile(y, (0.25, 0.5, 0.75)), y)


def _elevations(study: Study) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Returns, for each convention, the training and the held-out elevations of every seed."""
    splits = study.splits
    training, held_out = (
        np.nonzero(rows)[1].reshape(len(rows), -1) for rows in (splits.training, ~splits.training)
    )
    angles = {}
    for name, center, grams in (("plain span", False, study.plain), ("centred", True, study.centred)):

        def one(rows: tuple[jax.Array, ...], center: bool = center) -> tuple[jax.Array, ...]:
            whole, old, new, mask = rows
            metric = center_metric(whole, mask.astype(whole.dtype)) if center else whole
            known = metric[old][:, old]
            placed = elevation.place(known, metric[new][:, old], metric[new, new], center=center)
            return elevation.leave_out(known, center=center).elevation, placed.elevation

        angles[name] = jax.device_get(jax.lax.map(one, (grams, training, held_out, splits.training)))
    return angles


def _elevation_summary(
    left_out: np.ndarray, held_out: np.ndarray, splits: Split, outliers: np.ndarray | None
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
        "planted_outlier_is_largest": None
        if outliers is None
        else float(np.mean(np.equal(highest, outliers))),
    }


def _pruning_summary(paths: PruningPath, cured_paths: PruningPath) -> dict[str, Any]:
    sizes, test = at_selected(paths.curve.parameters, paths), at_selected(paths.records.test_error, paths)
    other_half = paths.curve.parameters[np.arange(len(sizes)), figures.last_minimum(paths.records.test_error)]
    papers = np.arange(len(sizes)), first_within(paths, PAPERS_SIZE)
    per_seed = {
        "training_error": at_selected(paths.curve.training_error, paths),
        "validation_error": at_selected(paths.curve.validation_error, paths),
        "test_error": test,
        "unpruned_training_error": paths.curve.training_error[:, 0],
        "unpruned_test_error": paths.records.test_error[:, 0],
        "test_error_change_by_pruning": test - paths.records.test_error[:, 0],
        "unpruned_test_error_change_by_inflation_cure": cured_paths.records.test_error[:, 0]
        - paths.records.test_error[:, 0],
        f"training_error_at_{PAPERS_SIZE}": paths.curve.training_error[papers],
        f"test_error_at_{PAPERS_SIZE}": paths.records.test_error[papers],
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
        study = (
            table_study(given.table, given.target, given.seeds, **options)
            if given.table
            else phantom_study(given.seeds)
        )
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    print(json.dumps(run(study, Path(given.out), given.method, given.decay, given.units), indent=2))


if __name__ == "__main__":
    flags.DEFINE_string("out", None, "The folder for the figures and summary.json.", required=True)
    flags.DEFINE_integer(
        "seeds", 32, "How many phantoms, splits and initial nets to vmap over.", lower_bound=2
    )
    flags.DEFINE_enum("method", "obd", list(METHODS), "How to prune. obd and obs use the exact Hessian.")
    flags.DEFINE_float("decay", 1.0, "The weight decay, beside half the summed squared error.", lower_bound=0)
    flags.DEFINE_integer("units", 3, "The hidden units to start from.", lower_bound=1)
    flags.DEFINE_string("table", None, "A table to use in place of the phantom. Splits ignore its groups.")
    flags.DEFINE_string("target", None, "The table's numeric column to predict.")
    flags.DEFINE_string("groups", None, "The table's column of subjects, for figure 4.")
    flags.DEFINE_string("images", None, "The table's column of image files, or one 4-D file.")
    flags.DEFINE_string("mask", None, "A mask for the images.")
    app.run(main)
