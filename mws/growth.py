"""Adds new examples to those that a model holds."""

import dataclasses
from typing import Any

import numpy as np

from mws.data import limits
from mws.data.arrays import labels_for
from mws.data.dataset import Dataset
from mws.data.duplicates import copy_labels
from mws.data.frames import index_of, is_frame
from mws.data.messages import counted, listing
from mws.data.new_examples import align
from mws.errors import InputError
from mws.model import Model


def held_examples(model: Model) -> Dataset:
    if model.training is None:
        raise InputError("This model holds weights alone, so it cannot grow. Fit it without --screen=false.")
    return model.training


def joined(model: Model, x: Any, y: Any = None, groups: Any = None, confounds: Any = None) -> Dataset:
    """Returns the model's training examples followed by the new ones, which may be a `Dataset`."""
    old = held_examples(model)
    rows = np.asarray(align(x, model.layout, impute=old.impute))
    limits.check_shape(len(old.ids) + len(rows))
    new = _labels(old, x, len(rows), y, groups, confounds)
    if (old.groups is None) != (new.groups is None):
        raise InputError(
            "The model was fitted without groups, so the new examples can have none."
            if old.groups is None
            else "The model was fitted with groups. Give the new examples' too, with --groups or groups=."
        )
    if set(old.confounds) != set(new.confounds):
        raise InputError(
            f"Give the model's confounds for the new examples: {listing(list(old.confounds)) or 'none'}."
        )
    y = _alike("target", old.y, new.y)
    if model.classes is not None and model.classes.dtype.kind in "biu" and (y != y.astype(int)).any():
        raise InputError("The model predicts classes, but the new target has fractions. Check --target.")
    ids = x.ids if isinstance(x, Dataset) else index_of(x) if is_frame(x) else None
    numbers = np.arange(len(rows)) + len(old.ids) + 1
    return dataclasses.replace(
        old,
        x=np.concatenate([np.asarray(old.x), rows]),
        y=y,
        groups=None if old.groups is None or new.groups is None else np.concatenate([old.groups, new.groups]),
        ids=np.concatenate([old.ids, numbers.astype(str) if ids is None else ids]),
        confounds={name: _alike(name, values, new.confounds[name]) for name, values in old.confounds.items()},
    )


def surprises(model: Model, grown: Model) -> list[str]:
    """Returns sentences on what may be a slip: examples that were added before, and misspelt classes."""
    known = len(held_examples(model).ids)
    copies = copy_labels(held_examples(grown).x)
    sentences = []
    if repeats := np.isin(copies[known:], copies[:known]).sum():
        sentences.append(f"The model already held the inputs of {counted(repeats, 'new example')}.")
    if model.classes is not None and grown.classes is not None:
        added = np.setdiff1d(grown.classes, model.classes)
        sentences += [f"New classes: {listing(added.astype(str))}."] * bool(added.size)
    return sentences


def _labels(old: Dataset, x: Any, count: int, y: Any, groups: Any, confounds: Any) -> Dataset:
    """Returns the checked labels of `count` new examples, with several targets in the model's order."""
    names: tuple[str, ...] = ()
    if isinstance(x, Dataset):
        y, names = (x.y, x.target_names) if y is None else (y, ())
    if y is None:
        raise InputError("The new examples have no target. Name its column with --target, or pass y.")
    if count == 1 and np.ndim(y) < np.ndim(old.y):  # type: ignore[arg-type]
        y = y.to_frame().T if hasattr(y, "iloc") else [y]
    new = labels_for(x, count, y, groups=groups, confounds=confounds)
    names = names or new.target_names
    if new.y is not None and len(names) > 1 and sorted(names) == sorted(old.target_names):
        return dataclasses.replace(new, y=new.y[:, [names.index(name) for name in old.target_names]])
    return new


def _alike(name: str, old: Any, new: Any) -> np.ndarray:
    if old.dtype.kind == "U" and np.isin(new.astype(str), old).all():
        new = new.astype(str)  # of the labels 1, 2 and 2b, a new table may hold only those that are numbers
    if old.shape[1:] != new.shape[1:] or (old.dtype.kind == "U") != (new.dtype.kind == "U"):
        raise InputError(
            f"The model's {name} has values like {old[0].tolist()!r}, but the new one is like "
            f"{new[0].tolist()!r}. Give it in the same form."
        )
    if old.dtype == bool and np.isin(new, (0, 1)).all():
        new = new.astype(bool)
    return np.concatenate([old, new])
