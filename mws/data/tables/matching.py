"""Finds a fitted model's inputs among the columns of new examples."""

from typing import Any, NamedTuple

import numpy as np

from mws.data.dataset import Reading
from mws.data.layout import Layout
from mws.data.matrix import select
from mws.data.messages import counted, listing
from mws.data.tables.names import match, wavelengths
from mws.errors import InputError

_WIDEST_GAP = 1.9  # in the model's steps: across two, a wavelength is absent and not merely shifted


class Lookup(NamedTuple):
    """Each input is its `lower` column, moved a share `weight` of the way to its `upper` one."""

    lower: np.ndarray  # (inputs,), -1 where the input is absent
    upper: np.ndarray
    weight: np.ndarray

    @property
    def columns(self) -> np.ndarray:
        return np.flatnonzero(np.bincount(np.append(self.lower, self.upper) + 1)[1:])

    def inputs(self, x: Any, columns: np.ndarray | None = None) -> Any:
        """Returns (examples, inputs), with NaN where absent, from all the columns or just these `columns`."""
        sides = [side if columns is None else np.searchsorted(columns, side) for side in self[:2]]
        if (self.lower >= 0).all() and not self.weight.any():
            return select(x, columns=sides[0])
        lower, upper = (np.asarray(x[:, side], float) for side in sides)
        return np.where(self.lower < 0, np.nan, lower + self.weight * (upper - lower))


def exactly(columns: np.ndarray) -> Lookup:
    return Lookup(columns, columns.copy(), np.zeros(len(columns)))


def find_inputs(names: list[str] | int, source: str, job: Reading) -> Lookup:
    """Finds the model's inputs by name, by wavelength, or between wavelengths; given a count, by position."""
    options, model, notes = job
    assert model is not None
    if isinstance(names, int) or model.names is None:
        count = names if isinstance(names, int) else len(names)
        if count == model.size:
            return exactly(np.arange(count))
        if model.kept is not None and count == model.kept.size:  # with those that training left out
            return exactly(model.indices)
        raise InputError(
            f"{source} has {counted(count, 'input')} for each example, but the model has {model.size:,}. "
            "Give the same inputs in the same order, with the examples as rows."
        )
    wanted = model.names.tolist()
    lookup = exactly(np.arange(len(names)) if wanted == names else match(wanted, names))
    if (lookup.lower < 0).any():
        _match_wavelengths(lookup, model, names, source, notes)
    if not (absent := model.names[lookup.lower < 0]).size:
        return lookup
    lack = f"{source} lacks {len(absent):,} of the model's {counted(model.size, 'input')}: {listing(absent)}."
    if len(absent) == model.size:
        raise InputError(f"{lack} Give them under those names; it has {listing(names, 4)}.")
    if not options.impute:
        raise InputError(f"{lack} Add them, or pass --impute to have them estimated from the others.")
    notes.append(f"{lack} They will be estimated from the others.")
    return lookup


def _match_wavelengths(lookup: Lookup, model: Layout, names: Any, source: str, notes: list[str]) -> None:
    assert model.names is not None
    inputs, wanted, unit = wavelengths(model.names.tolist())
    columns, present, other_unit = wavelengths(names)
    if not (inputs.size and columns.size) or (unit and other_unit and unit != other_unit):
        return
    same = match(wanted.astype(str).tolist(), present.astype(str).tolist())
    lookup.lower[inputs[same >= 0]] = lookup.upper[inputs[same >= 0]] = columns[same[same >= 0]]
    if model.axis is None:
        return
    present, first = np.unique(present, return_index=True)
    steps = np.abs(np.diff(model.axis))
    step = np.minimum(np.append(steps, np.inf), np.append(np.inf, steps))
    above = np.searchsorted(present, model.axis).clip(1, len(present) - 1)
    gap = present[above] - present[above - 1]
    share = (model.axis - present[above - 1]) / gap
    between = (lookup.lower < 0) & (share >= 0) & (share <= 1) & (gap < _WIDEST_GAP * step)
    # A shifted grid always misses one end. Within half a step it is the same point, and keeps its value.
    beside = (lookup.lower < 0) & ~between & (np.minimum(abs(share), abs(share - 1)) * gap < step / 2)
    found, nearest = between | beside, above - (share < 0.5)
    lookup.lower[found] = columns[first][np.where(between, above - 1, nearest)[found]]
    lookup.upper[found] = columns[first][np.where(between, above, nearest)[found]]
    lookup.weight[between] = share[between]
    if found.any():
        ends = f" {listing(model.names[beside])} took the nearest value, under half a step away."
        notes.append(
            f"{source} is on another grid, so {counted(between.sum(), 'input')} of {model.size:,} were "
            f"interpolated.{ends if beside.any() else ''}"
        )
