"""Finds inputs that nearly reproduce the target alone: a second measurement of it, or a true marker."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mws.data.layout import Layout
from mws.data.matrix import column_blocks
from mws.data.messages import listing, quoted
from mws.data.tables.names import wavelengths
from mws.errors import InputError

_NEARLY = 0.1  # the share of the target that such an input leaves unexplained
_CHANCE = 0.005  # of so close a match in any of the columns, were they all noise
_MOST = 16  # more such inputs than this are a strong signal, and none of them stands out
_SHORTLIST = 20


def check_leaks(
    x: Any, layout: Layout, y: np.ndarray | None, targets: Sequence[str], *, ask: bool = False
) -> tuple[str, ...]:
    """Returns a finding for each target that a few inputs reproduce. With `ask`, edges raise errors."""
    count = layout.size
    if y is None or layout.kind != "table" or count < 4:
        return ()
    depth = min(max(5, count // 20), 30, count // 4)
    edges = np.r_[:depth, count - depth : count]
    names, findings = layout.titles, []
    for target, values in zip(targets, y.reshape(len(y), -1).T, strict=True):
        columns, unexplained, chance = _best_inputs(x, values, edges)
        near, at_edge = unexplained <= _NEARLY, np.isin(columns, edges)
        # Replicates of a reference stand side by side, and a few may reach past the edge.
        for _ in range(3):
            beside = columns[near & at_edge]
            at_edge |= near & (np.isin(columns - 1, beside) | np.isin(columns + 1, beside))
        others = np.sort(unexplained[~at_edge])[:3].max(initial=0)  # one or two may be true markers
        twins = columns[near & at_edge & (3 * unexplained < others) & (chance * len(edges) < _CHANCE)]
        if ask and 0 < len(twins) <= _MOST:
            along, axis, _ = wavelengths(names.tolist())  # an axis' first wavelength is no second measurement
            if (twins := np.setdiff1d(twins, along if axis.min(initial=2) > 1 else [])).size:
                raise InputError(
                    f"At the edge of the table, {listing(names[twins], _MOST)} nearly reproduces "
                    f"{quoted(target)} by itself, and the other inputs do not. A second measurement of the "
                    f"target, or its source, gives a false score: pass --ignore {','.join(names[twins])!r}."
                    f" If it is a true input, pass --inputs {f'{names[0]}:{names[-1]}'!r}."
                )
        others = np.sort(unexplained)[: min(_MOST, count // 2) + 1].max(initial=0)
        if (markers := names[columns[near & (3 * unexplained < others) & (chance * count < _CHANCE)]]).size:
            noun = "Each of the inputs" if len(markers) > 1 else "Input"
            counting = " (columns count from 0)" if layout.names is None else ""
            findings.append(
                f"{noun} {listing(markers, _MOST)} nearly reproduces {quoted(target)} by itself{counting}. "
                "It may be a true marker. But if it was derived from the target, or the target from it, "
                "the score is false: leave it out."
            )
    return tuple(findings)


def _best_inputs(x: Any, y: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the likeliest columns, the share of y that each leaves unexplained, and its chance."""
    rows = np.flatnonzero(y == y)
    _, codes, sizes = np.unique(y[rows], return_inverse=True, return_counts=True)
    ordered = y.dtype.kind in "iuf" and len(sizes) > 2
    classes = len(sizes) <= min(5 if ordered else 20, len(rows) / 3)  # a few numbers may be codes
    if len(rows) < 8 or len(sizes) < 2 or not (ordered or classes):
        return edges[:0], np.empty(0), np.empty(0)
    design = np.eye(len(sizes))[codes][:, 1:] if classes else _ranks(codes)[:, None]
    basis = np.linalg.qr(design - design.mean(axis=0))[0].T
    # Ranks are too slow for every column, so one linear pass draws up a shortlist.
    linear = np.ones(x.shape[1])
    for place, block in column_blocks(x, 2**17):
        block = block[rows] if len(rows) < len(y) else block
        block = (
            block - block[:1] if np.isfinite(block.sum()) else np.nan_to_num(block - np.fmin.reduce(block))
        )
        spread = np.einsum("ij,ij->j", block, block) - block.sum(axis=0) ** 2 / len(rows)
        explained = np.square(basis.astype(block.dtype) @ block).sum(axis=0)
        linear[place] -= explained / np.where(spread > 0, spread, np.inf)
    columns = np.union1d(np.argpartition(linear, min(_SHORTLIST, len(linear) - 1))[:_SHORTLIST], edges)
    unexplained, chance = np.ones(len(columns)), np.ones(len(columns))
    for index, values in enumerate(np.asarray(x[:, columns])[rows].T):
        known = ~np.isnan(values)
        ranks, labels = _ranks(values[known]), codes[known]
        if known.mean() < 0.5 or not np.ptp(ranks) or not np.ptp(labels):
            continue
        by_order = _disorder(ranks, _ranks(labels)) if ordered else 1
        unexplained[index] = min(by_order, _misplaced(ranks, labels) if classes else 1)
        closest = max(0, min(by_order, linear[columns[index]]))
        chance[index] = closest ** ((known.sum() - len(basis) - 1) / 2)
        if classes and not unexplained[index]:  # the share of all orders that keep each class together
            chance[index] = min(chance[index], _sorted_by_chance(np.unique(labels, return_counts=True)[1]))
    return columns, unexplained, chance


def _ranks(values: np.ndarray) -> np.ndarray:
    _, codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - sizes / 2)[codes]


def _disorder(ranks: np.ndarray, target_ranks: np.ndarray) -> float:
    """Returns the share of the target's ranks that an input's leave unexplained.

    A few mistyped cells must not hide a twin, so a far closer match without them counts too.
    """
    r = np.corrcoef(ranks, target_ranks)[0, 1]
    misses = np.sort((target_ranks - target_ranks.mean() - np.sign(r) * (ranks - ranks.mean())) ** 2)
    return min(1 - r**2, 5 * misses[: len(misses) - len(misses) // 16].mean() / target_ranks.var())


def _misplaced(ranks: np.ndarray, labels: np.ndarray) -> float:
    """Returns the errors of thresholds on one input, as a share of those of guessing."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    places = (np.bincount(labels, ranks) / sizes)[labels]  # the classes, in the input's order
    order = np.lexsort((-places, ranks))  # a tie counts against the input
    errors = np.mean(places[order] != np.sort(places)) if len(set(places.tolist())) == len(sizes) else 1
    return errors / (1 - np.sum((sizes / len(labels)) ** 2))


def _sorted_by_chance(sizes: np.ndarray) -> float:
    ways = math.lgamma(len(sizes) + 1) + sum(math.lgamma(size + 1) for size in sizes)
    return math.exp(ways - math.lgamma(sizes.sum() + 1))
