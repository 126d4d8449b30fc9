"""Finds the examples of a validation set that a model has already seen, whatever they are called."""

import contextlib
import warnings
from typing import Any, NamedTuple

import numpy as np

from mws.compute.blocks import Columns, read_block
from mws.compute.lazy import some_columns
from mws.data.dataset import Dataset
from mws.data.duplicates import copy_labels
from mws.data.messages import counted, listing
from mws.data.new_examples import align
from mws.errors import InputError
from mws.study.cleaning import measure
from mws.study.examples import are_names
from mws.study.predictor import Predictor
from mws.views.traits import sampled_columns

_PROBED_COLUMNS = 64
_ROUNDING = 1e-3  # of the training examples' spread: so close an example is one of them, with fewer digits
_FEWEST_TELLING = 3  # on fewer inputs, different examples agree by chance


class Copies(NamedTuple):
    """All are (new,)."""

    seen: np.ndarray  # true for a training example or a transfer's standard
    twins: np.ndarray  # from 0, and equal for new examples that copy each other
    unsure: np.ndarray  # true where it agrees with a training example on too few inputs to tell


def find_copies(model: Predictor, x: Any, measured: Columns, new: Dataset) -> Copies:
    """`measured` is `x` as the model took it in, and `new` holds its IDs."""
    nobody, kept = np.zeros(len(new.ids), bool), model.kept_inputs
    ours, telling = some_columns(measured, kept), kept is None
    if model.training is None:
        return Copies(nobody, copy_labels(ours) if telling else np.arange(len(nobody)), nobody)
    known = some_columns(model.intake.known, kept)
    if kept is not None:
        distinct = copy_labels(known).max() == copy_labels(model.training.x).max()
        telling = distinct and len(kept) >= _FEWEST_TELLING
    standards = model.correction.inputs if model.correction else None
    seen = _among(ours, known)
    if telling:
        seen |= standards is not None and _among(ours, some_columns(standards, kept))
        return Copies(seen, copy_labels(ours), nobody)
    with contextlib.suppress(InputError), warnings.catch_warnings(action="ignore"):
        whole = measure(model.cleaning._replace(estimates=None), align(x, model.layout))
        return Copies(_among(whole, model.intake.known), copy_labels(whole), nobody)
    named = _has_a_training_id(model, new.ids)
    return Copies(seen & named, np.arange(len(nobody)), seen & ~named)


def _among(new: Columns, known: Columns) -> np.ndarray:
    """Marks the new examples that have the inputs of a known one."""
    ours, theirs = (sampled_columns(each, _PROBED_COLUMNS) for each in (known, new))
    theirs -= (mean := ours.mean(axis=0))
    ours -= mean
    distances = np.sum(theirs**2, axis=1)[:, None] + np.sum(ours**2, axis=1) - 2 * theirs @ ours.T
    # A few columns tell most examples apart. Only those still close are read in full.
    rows, twins = np.nonzero(distances <= 10 * _ROUNDING**2 * np.median(np.sum(ours**2, axis=1)))
    copies = np.zeros(len(theirs), bool)
    if rows.size:
        ours, theirs = read_block(known, slice(None)), read_block(new, slice(None))
        limit = _ROUNDING**2 * np.median(np.sum((ours - ours.mean(axis=0)) ** 2, axis=1))
        for row, twin in zip(rows, twins, strict=True):
            copies[row] = copies[row] or np.sum((theirs[row] - ours[twin]) ** 2) <= limit
    return copies


def _has_a_training_id(model: Predictor, ids: np.ndarray) -> np.ndarray:
    theirs = model.held_examples().ids
    return np.isin(ids, theirs) & are_names(ids) & are_names(theirs)


def describe_copies(model: Predictor, ids: np.ndarray, copies: Copies) -> list[str]:
    if model.training is None:
        return ["This model holds weights alone, so copies of its training examples could not be looked for."]
    source = "a training example" + " or of a transfer's standard" * bool(model.correction)
    sentences = {
        f"Kept out of the score, for having the inputs of {source}": copies.seen,
        f"Scored, though the signature's few inputs cannot tell them from {source}": copies.unsure,
        "Scored, though a training example has the same ID; a sample that was measured again flatters the "
        "model": _has_a_training_id(model, ids) & ~copies.seen,
    }
    return [
        f"{text}: {counted(rows.sum(), 'example')}, {listing(ids[rows], 20)}."
        for text, rows in sentences.items()
        if rows.any()
    ]
