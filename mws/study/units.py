"""Finds the examples that depend on each other: replicates, visits, batches and blocks of a time series.

Near copies cannot be found from the inputs alone. So the study's IDs, columns and labels propose ways to
group it, and the inputs test each. Grouping needlessly costs a little accuracy, while failing to group can
give a perfect score on noise, so the tests lean toward grouping.
"""

import functools
from typing import NamedTuple

import numpy as np

from mws.data.dataset import Dataset
from mws.data.messages import counted, quoted
from mws.study.dependence import Resemblance, Similarities, association
from mws.study.groupings import (
    ALIKE,
    RUNS,
    TARGET,
    VERY_ALIKE,
    Grouping,
    label_runs,
    outnumbers_levels,
    propose_groupings,
)
from mws.study.labels import Labels
from mws.study.splits import codes_of, join_sets, splits_none, within_groups

FEWEST_UNITS = 3  # one to test on, and two to tune between
_FEWEST_LEVELS = 6  # a column with fewer is a factor of the design, not a set of subjects
_BLOCKS = Resemblance(share=0.5, z=2.0)  # permuting blocks whole is valid even where it is needless
_STRETCHES, _SHORTEST_STRETCH = 10, 4


class Structure(NamedTuple):
    """How a study's examples depend on each other."""

    units: np.ndarray  # (examples,), from 0: no split parts one
    reasons: tuple[str, ...]  # of the groupings that were found; empty if the groups were given, or are none
    blocks: np.ndarray  # (examples,), from 0: sets with one label inside the units, which move whole
    series: np.ndarray | None  # (examples,), from 0: the sets along which both labels and inputs drift
    findings: tuple[str, ...]

    def describe_units(self, treatment: str) -> list[str]:
        """Returns a sentence on the units that were found, if any. `treatment` follows "they were"."""
        sizes = np.bincount(self.units)
        return [
            f"Examples that {', or that '.join(self.reasons)} are not independent, so they were {treatment} "
            f"{len(sizes):,} groups of {' to '.join(map(str, sorted({sizes.min(), sizes.max()})))}. To "
            "decide this yourself, pass --groups or --infer-groups=false."
        ] * bool(self.reasons)


def find_structure(
    data: Dataset, labels: Labels, copies: np.ndarray, similarities: Similarities, infer: bool
) -> Structure:
    """Given groups are the units. Otherwise all groupings that pass are joined, while enough units remain."""
    units = copies if data.groups is None else join_sets(copies, codes_of(data.groups))
    groupings = list(propose_groupings(data, labels)) if infer else []
    reasons: list[str] = []
    findings: list[str] = []
    passing = functools.partial(_passing, data=data, labels=labels, copies=copies, similarities=similarities)
    blocks, series = np.arange(len(units)), None
    if data.groups is None:
        units = _join(passing(groupings), labels, copies, similarities, reasons, findings)
        if infer and not reasons and (stretches := _stretches(labels, copies, similarities)) is not None:
            units, series = stretches, np.zeros_like(units)
            reasons.append(
                "lie near each other in a time series, along which the target and the inputs drift,"
            )
    else:
        # A stem such as "scan 3" names a step of the design, which all subjects share, and no sample.
        parted = [
            each
            for each in groupings
            if (each.is_named or each.reason == TARGET)
            and outnumbers_levels(each, labels)
            and splits_none(labels.codes, each.sets)
            and not splits_none(units, each.sets)
        ]
        findings += [
            f"Examples that {grouping.reason} are not independent, yet they lie in different groups. The "
            "score holds only for new measurements of these same samples. For new samples, group by the "
            "sample."
            for grouping in passing(parted)[:1]
        ]
    grouped = bool(reasons) or data.groups is not None
    if infer and grouped and series is None and not splits_none(labels.codes, units):
        blocks, series = _inside_units(groupings, labels, units, copies, similarities, findings)
    if not grouped:
        findings += _named_levels(groupings, labels)
    findings += _tracking_columns(groupings, labels, units)
    return Structure(units, tuple(reasons), blocks, series, tuple(findings))


def _passing(
    groupings: list[Grouping], data: Dataset, labels: Labels, copies: np.ndarray, similarities: Similarities
) -> list[Grouping]:
    """Returns the groupings that could be units and that the inputs bear out, the surest first."""
    confounds, anywhere = [codes_of(values) for values in data.confounds.values()], np.zeros_like(copies)
    passing = []
    for grouping in groupings:
        sets = grouping.sets
        if grouping.needs is None:
            passing.append((np.inf, grouping))
        elif (
            sets.max() + 1 >= _FEWEST_LEVELS
            and np.bincount(sets).max() <= len(sets) / 2
            and not (labels.has_levels and splits_none(sets, labels.codes))
            and not any(splits_none(sets, other) and splits_none(other, sets) for other in confounds)
            and _passes(found := similarities.within(sets, anywhere, copies), grouping.needs)
        ):
            passing.append((found.share + bool(grouping.column), grouping))
    passing.sort(key=lambda pair: (not pair[1].is_named, -pair[0]))
    return [grouping for _, grouping in passing]


def _join(
    passing: list[Grouping],
    labels: Labels,
    copies: np.ndarray,
    similarities: Similarities,
    reasons: list[str],
    findings: list[str],
) -> np.ndarray:
    units, anywhere = copies, np.zeros_like(copies)
    for grouping in passing:
        joined = join_sets(units, grouping.sets)
        if joined.max() == units.max():
            continue
        # Any coarser grouping passes for the replicates inside it, so it must show more than those. Row order
        # alone shows too little, since real files drift.
        retested = reasons and grouping.needs and similarities.within(grouping.sets, anywhere, units)
        if retested and grouping.needs and (grouping.reason == RUNS or not _passes(retested, grouping.needs)):
            continue
        fewest = FEWEST_UNITS if grouping.needs is None else _FEWEST_LEVELS
        if _can_learn(labels, joined, fewest):
            units = joined
            reasons += [grouping.reason] * (grouping.reason not in reasons)
        elif grouping.needs is None or grouping.column:
            findings.append(
                f"Examples that {grouping.reason} are not independent, but keeping them together would leave "
                "too few groups to learn from. The score holds only for more examples like these."
            )
    return units


def _can_learn(labels: Labels, units: np.ndarray, fewest: int) -> bool:
    """Every target needs enough units, and a class that lies in one unit could never be predicted."""
    if labels.classes is not None and splits_none(units, labels.codes):
        return False
    return all(len(np.unique(units[rows])) >= fewest for rows, _ in labels.patterns)


def _inside_units(
    groupings: list[Grouping],
    labels: Labels,
    units: np.ndarray,
    copies: np.ndarray,
    similarities: Similarities,
    findings: list[str],
) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns the blocks, and the units again if they are series in which the labels drift."""
    blocks = np.arange(len(units))
    reasons = []
    for grouping in [
        *(each for each in groupings if each.is_named),
        *label_runs(labels, units),
    ]:
        sets = codes_of(grouping.sets, units, labels.codes)
        if splits_none(blocks, sets):
            continue
        one_label = sets.max() <= 1.1 * codes_of(grouping.sets, units).max()
        if one_label and (
            grouping.needs is None or _passes(similarities.within(sets, units, copies), _BLOCKS)
        ):
            blocks = join_sets(blocks, sets)
            reasons.append(grouping.reason)
    if reasons:
        findings.append(
            f"Within the groups, examples that {', or that '.join(reasons)} are not independent, so the "
            f"permutations move them together, as {counted(blocks.max() + 1, 'block')}."
        )
    if reasons or not _drifts(labels, units, copies, similarities, ALIKE):
        return blocks, None
    findings.append(
        "Within the groups, both the target and the inputs change slowly from row to row, as in a time "
        "series. So the permutations shift each group's targets along it, and do not shuffle them."
    )
    return blocks, units


def _drifts(
    labels: Labels, scopes: np.ndarray, copies: np.ndarray, similarities: Similarities, needed: Resemblance
) -> bool:
    """Whether a value and the inputs both change slowly from row to row, within each scope."""
    if labels.classes is not None:
        return False
    order = np.argsort(scopes, kind="stable")
    drift = within_groups(labels.filled, scopes)[order]
    lagged = np.sum(drift[1:] * drift[:-1] * (np.diff(scopes[order]) == 0)[:, None]) / np.sum(drift**2)
    neighbours = codes_of(np.argsort(order) // 2, scopes)
    return lagged >= max(0.2, 2 / np.sqrt(len(order))) and _passes(
        similarities.within(neighbours, scopes, copies), needed
    )


def _stretches(labels: Labels, copies: np.ndarray, similarities: Similarities) -> np.ndarray | None:
    """Cuts a study that is one time series into stretches of rows. A file sorted by its target is none."""
    rows, steps = np.arange(len(copies)), np.sign(np.diff(labels.filled[:, 0]))
    count = min(_STRETCHES, len(rows) // _SHORTEST_STRETCH)
    is_sorted = abs(steps.sum()) > 0.6 * np.count_nonzero(steps)
    if count < _FEWEST_LEVELS or is_sorted or labels.has_levels:
        return None
    stretches = join_sets(copies, rows * count // len(rows))
    usable = _can_learn(labels, stretches, _FEWEST_LEVELS)
    return stretches if usable and _drifts(labels, 0 * rows, copies, similarities, VERY_ALIKE) else None


def _named_levels(groupings: list[Grouping], labels: Labels) -> list[str]:
    """Replicates of a few samples look like a few doses, and only the user can tell which they are."""
    if labels.classes is not None or not labels.has_levels:
        return []
    return [
        f"Examples that {each.reason} have the same target, whose {each.sets.max() + 1} values were taken "
        "for designed levels, such as doses. If each level is replicates of one sample, the score is "
        "false: pass --groups."
        for each in groupings
        if each.is_named and splits_none(each.sets, labels.codes) and splits_none(labels.codes, each.sets)
    ][:1]


def _passes(found: Resemblance, needed: Resemblance) -> bool:
    return found.share >= needed.share and found.z >= needed.z


def _tracking_columns(groupings: list[Grouping], labels: Labels, units: np.ndarray) -> list[str]:
    """A batch that goes with the label can stand in for it, unless whole batches are held out."""
    findings = []
    for grouping in groupings:
        sets = grouping.sets
        if grouping.column and sets.max() < len(sets) / 4 and not splits_none(units, sets):
            share, z = association(np.eye(sets.max() + 1)[sets], labels.filled)
            if z > 3 and share > 0.15:
                findings.append(
                    f"The column {quoted(grouping.column)} tracks the target, and explains {share:.0%} of "
                    "its variance. If it is a batch or a site, the model may have learned that: pass it as "
                    "--confounds or --groups."
                )
    return findings
