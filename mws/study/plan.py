"""Decides once what a study is, for every fold and the final model to obey. No JAX.

The plan may read the inputs, the IDs and the design, and how the labels repeat. It holds structure only:
nothing in it is fitted to predict the labels.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from mws.compute.lazy import Cells
from mws.data.dataset import Dataset
from mws.data.duplicates import copy_labels
from mws.data.messages import counted, quoted
from mws.data.parts import Parts, read_parts
from mws.errors import InputError
from mws.settings import Settings
from mws.study import depth
from mws.study.cleaning import Cleaning, fit_means, measure
from mws.study.confounds import Kind, confound_kind
from mws.study.dependence import Similarities
from mws.study.imputation import MOST_TRAINING_VALUES
from mws.study.labels import Labels, encode
from mws.study.lineup import Lineup, Size, choose_lineup
from mws.study.permutation import Exchange, choose_exchange
from mws.study.splits import outer_folds
from mws.study.units import FEWEST_UNITS, find_structure
from mws.study.wild_cells import describe_wild_cells, find_wild_cells
from mws.views.traits import Traits, find_traits

FEWEST_EXAMPLES = 6


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """Every decision that must be the same in all folds."""

    labels: Labels
    units: np.ndarray  # (examples,), from 0: no split parts one
    copies: np.ndarray  # (examples,), from 0; equal for exact copies
    grouped: bool  # the units are groups, given or found, and not only copies
    found_by: tuple[str, ...]  # why the units were found, if they were not given
    exchange: Exchange  # what a permutation may do
    confound_kinds: dict[str, Kind]
    cleaning: Cleaning  # the steps that need no training rows
    estimates_gaps: bool  # through the signal space, and not by the mean
    traits: Traits
    lineup: Lineup
    wild_cells: Cells | None
    parts: Parts | None
    findings: tuple[str, ...]


def make_plan(data: Dataset, settings: Settings) -> Plan:
    """Raises an InputError for a study from which no model can be fitted."""
    if data.y is None:
        raise InputError("There is no target to learn. Name its column with --target, or pass y.")
    copies = copy_labels(data.x)
    _require_examples(copies, "examples")
    if settings.center_groups and data.groups is None:
        raise InputError("--center-groups needs groups. Name their column with --groups.")
    labels = encode(data.y, settings.task, settings.positive)
    for rows, outputs in labels.patterns:
        _require_examples(copies[rows], f"examples with {quoted(data.target_names[outputs[0]])}")

    shares = settings.depth == "on" or (settings.depth == "auto" and depth.holds_counts(data))
    cleaning, everyone = Cleaning(shares=shares), np.arange(len(copies))
    x = measure(fit_means(data, everyone, cleaning), data.x)
    similarities = Similarities(x, labels)
    structure = find_structure(data, labels, copies, similarities, settings.infer_groups)
    _require_units(structure.units, labels, data, 2, "Tuning a model")

    depths = depth.totals(data.x) if shares else None
    tracked = None if depths is None else depth.tracks_labels(depths, labels)
    traits = find_traits(x, ordered=data.layout.kind == "table")
    # Removing a confound or a depth leaves its trace in the shape of the noise, which a nonlinear net can
    # read.
    linear_only = bool(data.confounds) or tracked is not None
    if len(labels.patterns) > 1 and (settings.keep or settings.parts is not None or settings.searchlight):
        raise InputError(
            "--keep, --parts and --searchlight need targets that the same examples have. Fit one at a time."
        )
    if settings.searchlight and data.layout.kind != "volume":
        raise InputError(
            f"--searchlight needs volumes, and these inputs are a {data.layout.kind}. Use --parts for bands, "
            "gene sets or regions."
        )
    size = Size(len(copies), x.shape[1], labels.targets.shape[1])
    lineup = choose_lineup(settings, traits, size, labels.classes is not None, linear_only)
    if depths is not None and tracked is not None and not lineup.is_linear:
        cleaning = cleaning._replace(thinned_to=float(depths.min()))

    grouped = data.groups is not None or bool(structure.reasons)
    wild_cells = None if shares else find_wild_cells(x)  # a count can rightly be a thousand times the usual
    return Plan(
        labels=labels,
        units=structure.units,
        copies=copies,
        grouped=grouped,
        found_by=structure.reasons,
        exchange=choose_exchange(labels, structure, grouped, settings.center_groups),
        confound_kinds={
            name: confound_kind(name, values, data.groups, structure.units, similarities)
            for name, values in data.confounds.items()
        },
        cleaning=cleaning._replace(center_groups=settings.center_groups),
        estimates_gaps=data.impute
        and math.prod(x.shape) <= MOST_TRAINING_VALUES
        and not (settings.keep or settings.keeps_weights_alone),
        traits=traits,
        lineup=lineup,
        wild_cells=wild_cells,
        parts=None
        if settings.parts is None
        else read_parts(settings.parts, settings.part_names, data.layout),
        findings=(
            *structure.describe_units("kept together in every split, as"),
            *structure.findings,
            *_depth_findings(depths, tracked, cleaning.thinned_to),
            *data.findings,
            *describe_wild_cells(wild_cells, data),
        ),
    )


def plan_folds(plan: Plan, data: Dataset, settings: Settings) -> np.ndarray:
    """Returns each example's outer fold."""
    _require_units(
        plan.units, plan.labels, data, FEWEST_UNITS, "Testing on one group while tuning between others"
    )
    folds = outer_folds(plan.units, settings.seed)
    for rows, outputs in plan.labels.patterns:
        if any(len(np.unique(plan.units[rows & (folds != fold)])) < 2 for fold in np.unique(folds)):
            raise InputError(
                f"Too few groups have {quoted(data.target_names[outputs[0]])} to share the other targets' "
                "folds. Fit it by itself."
            )
    return folds


def describe_plan(plan: Plan, data: Dataset, folds: np.ndarray) -> dict[str, Any]:
    """Returns the plan and the folds as plain JSON values."""
    unit = "group" if plan.grouped else "example"
    count = int(folds.max() + 1)
    scheme = f"each leaves out one {unit}" if count == plan.units.max() + 1 else f"{unit}s assigned at random"
    if plan.copies.max() + 1 < len(folds):
        scheme += "; exact copies share a fold"
    levelled = (name for name, kind in plan.confound_kinds.items() if kind != "linear")
    return {
        "task": plan.labels.task,
        "folds": count,
        "fold_scheme": scheme,
        "units": int(plan.units.max() + 1),
        "units_found_by": list(plan.found_by),
        "confound_kinds": plan.confound_kinds,
        "confound_levels": {name: len(np.unique(data.confounds[name])) for name in levelled},
        "depth_removed": plan.cleaning.shares,
        "views": [view.name for view in plan.lineup.views],
        "findings": list(plan.findings),
    }


def _depth_findings(depths: np.ndarray | None, tracked: float | None, thinned_to: float | None) -> list[str]:
    if depths is None:
        return []
    sentence = (
        "The inputs were taken as counts, and each example was divided by its total (from "
        f"{depths.min():,.0f} to {depths.max():,.0f}); --depth=off keeps the totals."
    )
    if tracked is None:
        return [sentence]
    remedy = (
        "only linear nets were used" if thinned_to is None else "all examples were thinned to the least depth"
    )
    return [
        f"Sequencing depth tracks the label, and explains {tracked:.0%} of its variance. {sentence} Other "
        f"nets could still read the depth from the counts' noise, so {remedy}."
    ]


def _require_examples(copies: np.ndarray, noun: str) -> None:
    if (distinct := len(np.unique(copies))) < FEWEST_EXAMPLES:
        raise InputError(
            f"Too few {noun}: {counted(len(copies), 'example')}, of which {distinct} differ. "
            f"Tuning and testing a model takes at least {FEWEST_EXAMPLES}."
        )


def _require_units(units: np.ndarray, labels: Labels, data: Dataset, fewest: int, purpose: str) -> None:
    for rows, _ in labels.patterns:
        if (count := len(np.unique(units[rows]))) >= fewest:
            continue
        groups = 0 if data.groups is None else len(np.unique(data.groups[rows]))
        if groups > count:
            raise InputError(
                f"Exact copies of examples tie the {groups} groups into {count}, and a copy must not be "
                "tested on its twin. Remove the copies."
            )
        raise InputError(
            f"There {'is only one group' if groups == 1 else f'are only {groups} groups'}. {purpose} takes "
            f"at least {fewest}. Add groups. For a score that holds only within these, drop --groups, or "
            "name a finer column with it."
        )
