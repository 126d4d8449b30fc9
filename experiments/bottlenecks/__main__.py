"""Ablates Kruschke's bottlenecks: method × strength × width × seed, against four baselines.

python -m experiments.bottlenecks --out DIR [--sets tecator_fat.npz,riboflavin.npz]
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from absl import app, flags, logging

from experiments.bottlenecks import figures, protocol, tasks, training
from mws import InputError, sweep

_NEEDED = ("decay", "narrow", "covariance")  # the comparisons rest on these
_OUT = flags.DEFINE_string("out", None, "Folder for the tables and figures.", required=True)
_SETS = flags.DEFINE_list("sets", [], "Real sets to add: .npz files of x, y and optional groups.")
_TASKS = flags.DEFINE_list("tasks", list(tasks.TASKS), "Synthetic tasks.")
_METHODS = flags.DEFINE_list("methods", list(protocol.METHODS), f"Methods. {_NEEDED} always run.")
_WIDTHS = flags.DEFINE_multi_integer("width", [12, 32], "Width of the wide layer; repeatable.", lower_bound=2)
_NARROW = flags.DEFINE_multi_integer(
    "narrow", [2, 4], "Width of the narrow layer; repeatable.", lower_bound=1
)
_SEEDS = flags.DEFINE_integer("seeds", 32, "Seeds behind each reported figure.", lower_bound=2)
_TUNING_SEEDS = flags.DEFINE_integer(
    "tuning_seeds", 8, "Other seeds, for tuning.", lower_bound=1, upper_bound=tasks.FIRST_REPORTED_SEED
)
_STEPS = flags.DEFINE_integer("steps", 1000, "Full-batch steps of each run.", lower_bound=1)
for _flag, _known in ((_TASKS, tasks.TASKS), (_METHODS, protocol.METHODS)):
    flags.register_validator(_flag, set(_known).issuperset, f"Choose from {', '.join(_known)}.")


def _collapse(accuracy: sweep.Table, plan: protocol.Plan, path: Path) -> None:
    """Retrains the first reported seed of the one-direction teacher, and draws its weights' paths."""
    seed, snapshots = tasks.FIRST_REPORTED_SEED, {}
    for method in ("decay", "covariance", "shepard", "gain"):
        if method in plan.methods:
            tuned = sweep.select(accuracy, task="one_direction", method=method, width=plan.widths[0])
            *_, weights = training.train(
                tasks.one_direction(seed),
                penalty=protocol.METHODS[method].penalty,
                depth=1,
                loss="squared",
                steps=plan.steps,
                seed=seed,
                **{
                    name: tuned[name].item() for name in ("width", "strength", "hidden_decay", "output_decay")
                },
            )
            snapshots[method] = np.asarray(weights)
    figures.draw_collapse(snapshots, tasks.teacher_directions(seed)[:, 0], path)


def main(_: Sequence[str]) -> None:
    """Runs the study, and writes its tables and figures."""
    out = Path(_OUT.value)
    out.mkdir(parents=True, exist_ok=True)
    methods = [name for name in protocol.METHODS if name in (*_METHODS.value, *_NEEDED)]
    plan = protocol.Plan(
        methods, _WIDTHS.value, _NARROW.value, _SEEDS.value, _TUNING_SEEDS.value, _STEPS.value
    )
    chosen = {name: tasks.TASKS[name] for name in _TASKS.value}
    try:
        chosen |= {Path(path).stem: tasks.real_task(Path(path)) for path in _SETS.value}
    except (InputError, OSError) as error:
        raise app.UsageError(str(error), exitcode=2) from error
    if not chosen:
        raise app.UsageError("Nothing to run. Name a task in --tasks or a file in --sets.", exitcode=2)

    by_task = []
    for name, task in chosen.items():
        logging.info("Sweeping %s", name)
        by_task.append([{"task": np.full(len(t["method"]), name)} | t for t in protocol.study(task, plan)])
        results = protocol.Results(*map(sweep.concatenate, zip(*by_task, strict=True)))
        for table_name, table in results._asdict().items():  # after every task, so that a stop loses little
            sweep.write_csv(table, out / f"{table_name}.csv")

    figures.draw_rank(results.runs, plan.widths[0], out / "rank.png")
    figures.draw_test_error(results.accuracy, out / "test_error.png")
    figures.draw_damage(results.runs, out / "damage.png")
    if "one_direction" in _TASKS.value:
        _collapse(results.accuracy, plan, out / "collapse.png")


if __name__ == "__main__":
    app.run(main)
