"""Proposes the ways in which a study's examples may belong together, from its IDs, columns and labels."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mws.data.dataset import Dataset
from mws.data.messages import quoted
from mws.study.dependence import Resemblance
from mws.study.labels import Labels
from mws.study.splits import codes_of

ALIKE = Resemblance(share=0.6, z=3.0)  # what a grouping must reach
_BY_TARGET = Resemblance(share=0.65, z=3.0)  # targets are often equal by coincidence
VERY_ALIKE = Resemblance(share=0.9, z=3.0)  # neighbours reach 0.88 in ordinary files, since instruments drift
_SETS_OF_EACH_LEVEL = 4
_MOST_TOKENS = 12
RUNS, TARGET = "follow each other with one label", "have the same target value"
REPEATS = "follow each other in sets of one size and label"
_MOST_REPLICATES = 12


class Grouping(NamedTuple):
    """One way in which examples may belong together."""

    reason: str  # completes "Examples that ..."
    sets: np.ndarray  # (examples,), from 0
    needs: Resemblance | None  # None needs no test
    column: str | None = None

    @property
    def is_named(self) -> bool:
        """Whether IDs or a column propose it, and not the labels alone."""
        return self.reason not in (RUNS, REPEATS, TARGET)


def propose_groupings(data: Dataset, labels: Labels) -> Iterator[Grouping]:
    """Yields each way of grouping once, by the most telling of its reasons."""
    everywhere = np.zeros(len(data.ids), int)
    proposed = [Grouping("share an ID", codes_of(data.ids), None)]
    if data.label_rows is not None:
        proposed.append(Grouping("share a row of labels", codes_of(data.label_rows), None))
    for name, text in data.descriptors.items():
        alone = np.where(text == "", np.arange(len(text)), -1)  # empty cells have nothing in common
        proposed.append(Grouping(f"share a value of {quoted(name)}", codes_of(text, alone), ALIKE, name))
    proposed += _stems(data.ids)
    if not labels.has_levels:
        proposed.append(Grouping(TARGET, labels.codes, _BY_TARGET))
    # A file that is sorted by class, perhaps in a few batches, is no time series.
    proposed += [runs for runs in label_runs(labels, everywhere) if outnumbers_levels(runs, labels)]
    proposed += _repeats(labels)
    seen = set()
    for grouping in proposed:
        first = np.unique(grouping.sets, return_index=True)[1][grouping.sets]
        if 0 < grouping.sets.max() < len(first) - 1 and first.tobytes() not in seen:
            seen.add(first.tobytes())
            yield grouping


def _repeats(labels: Labels) -> list[Grouping]:
    """Proposes that every few rows are replicates, where the label changes only between such sets."""
    rows = np.arange(len(labels.codes))
    longest = np.gcd.reduce(np.append(np.flatnonzero(np.diff(labels.codes)) + 1, len(rows)))
    sizes = (size for size in range(2, _MOST_REPLICATES + 1) if longest % size == 0)
    return [Grouping(REPEATS, rows // size, VERY_ALIKE) for size in sizes]


def _stems(ids: np.ndarray) -> list[Grouping]:
    """Proposes what IDs have in common without their last parts, or without any one part."""
    tokens = [re.findall(r"\d+|[^\W\d_]+", name.casefold()) for name in ids.tolist()]
    longest = min(max(map(len, tokens)), _MOST_TOKENS)
    stems = [[parts[:count] for parts in tokens] for count in range(1, longest)]
    stems += [[parts[:-count] or parts for parts in tokens] for count in range(1, min(longest, 4))]
    stems += [[parts[:place] + parts[place + 1 :] for parts in tokens] for place in range(longest - 1)]
    groupings = []
    for stem in stems:
        sets = codes_of(np.array([" ".join(parts) for parts in stem]))
        if len(pair := ids[sets == np.bincount(sets).argmax()][:2]) == 2:
            reason = f"have IDs with one stem (such as {quoted(pair[0])} and {quoted(pair[1])})"
            groupings.append(Grouping(reason, sets, ALIKE))
    return groupings


def label_runs(labels: Labels, scopes: np.ndarray) -> list[Grouping]:
    """Proposes the runs of one label in each scope, unless a random order would give as many."""
    order = np.argsort(scopes, kind="stable")
    inside = np.diff(scopes[order]) == 0
    goes_on = inside & (np.diff(labels.codes[order]) == 0)
    cells = codes_of(scopes, labels.codes)
    by_chance = np.sum((np.bincount(cells)[cells] - 1) / np.bincount(scopes)[scopes])
    if goes_on.sum() <= by_chance + np.sqrt(by_chance * (1 - by_chance / max(inside.sum(), 1))):
        return []
    return [Grouping(RUNS, np.append(0, np.cumsum(~goes_on))[np.argsort(order)], ALIKE)]


def outnumbers_levels(grouping: Grouping, labels: Labels) -> bool:
    return not labels.has_levels or grouping.sets.max() + 1 >= _SETS_OF_EACH_LEVEL * (labels.codes.max() + 1)
