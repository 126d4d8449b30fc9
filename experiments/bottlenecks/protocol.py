"""Tunes every method on one set of seeds, then measures and compares the choices on another."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from experiments.bottlenecks import training
from experiments.bottlenecks.tasks import FIRST_REPORTED_SEED, Sample, Task
from mws import bottleneck, sweep
from mws.sweep import Table

# Decays are pairs for the hidden and the output weights. A heavy output decay spreads the load over units.
_DECAYS = ((0.003, 0.0003), (0.01, 0.01), (0.001, 0.03))
_BASELINE_DECAYS = (
    *_DECAYS,
    *((decay, decay) for decay in (0.001, 0.003, 0.02, 0.03, 0.05)),
    *((0.01, 0.001), (0.05, 0.005), (0.001, 0.01), (0.03, 0.003)),
)
_NOISES = ("noise_error", "input_noise_error")  # on the hidden activations, and on the inputs


class Method(NamedTuple):
    """A penalty and its candidate settings. Every tuned method gets twelve."""

    penalty: str
    strengths: Sequence[float]
    decays: Sequence[tuple[float, float]] = _DECAYS


METHODS = {
    "plain": Method("none", [0.0], [(0.0, 0.0)]),
    "decay": Method("none", [0.0], _BASELINE_DECAYS),
    "narrow": Method("none", [0.0], _BASELINE_DECAYS),
    "narrow_covariance": Method("covariance", [0.003, 0.03, 0.3, 5.0]),
    "nuclear": Method("nuclear", [0.001, 0.004, 0.015, 0.06]),
    "covariance": Method("covariance", [0.003, 0.03, 0.3, 5.0]),
    "shepard": Method("shepard", [0.003, 0.03, 0.1, 0.3]),
    "gain": Method("gain", [0.0003, 0.003, 0.03, 0.1]),
    "literal_covariance": Method("literal_covariance", [0.00003, 0.0003, 0.003, 0.03]),
    "literal_shepard": Method("literal_shepard", [0.0001, 0.001, 0.01, 0.1]),
}


class Setting(NamedTuple):
    """Everything about a run but its task and seed."""

    method: str
    width: int
    strength: float
    hidden_decay: float
    output_decay: float


@dataclasses.dataclass(frozen=True)
class Plan:
    """The size of the study."""

    methods: Sequence[str]
    widths: Sequence[int]
    narrow_widths: Sequence[int]
    seeds: int
    tuning_seeds: int
    steps: int

    def candidates(self) -> list[Setting]:
        """Returns the settings to tune over. The literal rules and the slow SVD run at one width."""
        widths = {"narrow": self.narrow_widths, "literal": self.widths[:1], "nuclear": self.widths[:1]}
        return [
            Setting(name, width, strength, *decays)
            for name in self.methods
            for width in widths.get(name.split("_")[0], self.widths)
            for strength, decays in itertools.product(METHODS[name].strengths, METHODS[name].decays)
        ]


class Results(NamedTuple):
    """The study's tables, each written to a file of its name."""

    tuning: Table  # one row per setting and tuning seed
    runs: Table  # one row per reported setting and fresh seed
    accuracy: Table  # each tuned method beside tuned weight decay
    damage: Table  # the distributed bottleneck beside rivals of like test error


def _table(rows: Sequence[dict[str, Any]]) -> Table:
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _run(task: Task, settings: Sequence[Setting], seeds: range, plan: Plan) -> Table:
    runs = sweep.grid(setting=range(len(settings)), seed=seeds)
    table = _table([settings[index]._asdict() for index in runs["setting"]]) | {"seed": runs["seed"]}
    columns = {name: column for name, column in table.items() if name != "method"}
    columns["penalty"] = np.array([METHODS[name].penalty for name in table["method"]])
    for name, value in {"depth": task.depth, "loss": task.loss, "steps": plan.steps}.items():
        columns[name] = np.full(len(runs["seed"]), value)
    samples = zip(*map(task.draw, seeds), strict=True)
    for name, arrays in zip(Sample._fields, samples, strict=True):
        columns[name] = np.array(arrays, np.float32)[runs["seed"] - seeds.start]
    static = ("penalty", "width", "depth", "loss", "steps")
    # With batches no larger than one setting's seeds, tuning and reporting share their compilations.
    swept = sweep.sweep(training.measure, columns, static=static, batch_size=min(plan.seeds, 32))
    measured = {name: column for name, column in swept.items() if name not in columns}
    diverged, verdicts = measured.pop("diverged"), np.take(bottleneck.VERDICTS, measured.pop("verdict_index"))
    measured = {name: np.where(diverged, np.nan, column) for name, column in measured.items()}
    return table | {"diverged": diverged, "verdict": np.where(diverged, "diverged", verdicts)} | measured


def _column(table: Table, setting: Setting, name: str) -> np.ndarray:
    return sweep.select(table, **setting._asdict())[name]


def _scores(table: Table, settings: Iterable[Setting], name: str) -> dict[Setting, float]:
    """Returns each setting's mean, which is infinite if any of its runs diverged."""
    return {s: float(np.nan_to_num(np.mean(_column(table, s, name)), nan=np.inf)) for s in settings}


def _best_of_each(errors: dict[Setting, float], group: Callable[[Setting], Any]) -> list[Setting]:
    best: dict[Any, Setting] = {}
    for setting in sorted(errors, key=errors.__getitem__):
        best.setdefault(group(setting), setting)
    return [setting for setting in errors if setting in best.values()]


def damage_pairs(
    errors: dict[Setting, float], deletions: dict[Setting, float], width: int
) -> dict[tuple[str, str], tuple[Setting, Setting]]:
    """Pairs the most accurate and the sturdiest distributed bottleneck with a narrow and a wide rival.

    The rival is the sturdiest one whose test error is within 10% of ours, or else the nearest in error.
    """
    ours = [s for s in errors if s.method == "covariance" and s.width == width]
    families = {
        "narrow": [s for s in errors if s.method.startswith("narrow")],
        "decay": [s for s in errors if s.method == "decay" and s.width == width],
    }
    pairs = {}
    for (aim, scores), (family, rivals) in itertools.product(
        {"accuracy": errors, "deletion": deletions}.items(), families.items()
    ):
        chosen = min(ours, key=scores.__getitem__)
        gaps = {rival: abs(errors[rival] - errors[chosen]) for rival in rivals}
        near = [rival for rival in rivals if gaps[rival] <= max(0.1 * errors[chosen], min(gaps.values()))]
        pairs[aim, family] = chosen, min(near, key=deletions.__getitem__)
    return pairs


def paired(name: str, operation: np.ufunc, ours: np.ndarray, theirs: np.ndarray) -> dict[str, float]:
    """Returns the ratio or difference of two means, with its 95% bootstrap interval over paired seeds."""
    seeds = np.random.default_rng(0).integers(len(ours), size=(4000, len(ours)))
    with np.errstate(divide="ignore", invalid="ignore"):
        resampled = operation(ours[seeds].mean(axis=1), theirs[seeds].mean(axis=1))
        low, high = np.quantile(resampled, [0.025, 0.975])
        return {name: operation(ours.mean(), theirs.mean()), f"{name}_low": low, f"{name}_high": high}


def _accuracy_row(runs: Table, setting: Setting, baseline: Setting) -> dict[str, Any]:
    rows = sweep.select(runs, **setting._asdict())
    sizes = ("effective_rank", "energy_rank", "active_units", "clusters")
    return {
        **setting._asdict(),
        "diverged": rows["diverged"].sum(),
        **{name: np.median(rows[name]) for name in sizes},
        **{name: np.mean(rows[name]) for name in ("test_error", "deletion_error", *_NOISES)},
        **paired("error_ratio", np.divide, rows["test_error"], _column(runs, baseline, "test_error")),
    }


def _damage_row(runs: Table, aim: str, ours: Setting, rival: Setting) -> dict[str, Any]:
    errors, deletions = (
        [_column(runs, s, name) for s in (ours, rival)] for name in ("test_error", "deletion_error")
    )
    row: dict[str, Any] = {"tuned_for": aim}
    for prefix, setting, error, deletion in zip(
        ("", "rival_"), (ours, rival), errors, deletions, strict=True
    ):
        values = setting._asdict() | {"test_error": error.mean(), "deletion_error": deletion.mean()}
        row |= {prefix + name: value for name, value in values.items()}
    row |= paired("error_difference", np.subtract, *errors)
    row |= paired("damage_ratio", np.divide, deletions[0] - errors[0], deletions[1] - errors[1])
    for name in _NOISES:
        rises = [_column(runs, s, name) - error for s, error in zip((ours, rival), errors, strict=True)]
        row |= {name: rises[0].mean() + errors[0].mean(), f"rival_{name}": rises[1].mean() + errors[1].mean()}
        row |= paired(name.replace("error", "ratio"), np.divide, *rises)
    # Half the damage or less, and no sign that the rival is the more accurate.
    return row | {"claim_holds": row["damage_ratio_high"] <= 0.5 and row["error_difference_low"] <= 0}


def study(task: Task, plan: Plan) -> Results:
    """Runs the whole protocol on one task."""
    candidates = plan.candidates()
    tuning = _run(task, candidates, range(plan.tuning_seeds), plan)
    errors = _scores(tuning, candidates, "test_error")
    curves = _best_of_each(errors, lambda s: (s.method, s.width, s.strength))
    tuned = _best_of_each(errors, lambda s: (s.method, s.width))
    pairs = damage_pairs(errors, _scores(tuning, candidates, "deletion_error"), max(plan.widths))

    reported = list(dict.fromkeys([*curves, *itertools.chain(*pairs.values())]))
    runs = _run(task, reported, range(FIRST_REPORTED_SEED, FIRST_REPORTED_SEED + plan.seeds), plan)
    runs["best_decay"] = np.repeat([setting in curves for setting in reported], plan.seeds)
    baseline = min((s for s in tuned if s.method == "decay"), key=errors.__getitem__)
    return Results(
        tuning,
        runs,
        _table([_accuracy_row(runs, setting, baseline) for setting in tuned]),
        _table([_damage_row(runs, aim, *pair) for (aim, _), pair in pairs.items()]),
    )
