"""Adds new examples to those that a model holds."""

import dataclasses
from typing import Any

import numpy as np

from mws.data.arrays import from_arrays
from mws.data.dataset import Dataset
from mws.data.messages import listing
from mws.data.new_examples import align
from mws.errors import InputError
from mws.model import Model


def joined(model: Model, x: Any, y: Any = None, groups: Any = None, confounds: Any = None) -> Dataset:
    """Returns the model's training examples followed by the new ones, which may be a `Dataset`."""
    old = model.training
    if old is None or old.y is None:
        raise InputError("This model holds weights alone, so it cannot grow. Fit it without --screen=false.")
    rows = np.asarray(align(x, model.layout, impute=old.impute))
    numbers = np.arange(len(old.ids), len(old.ids) + len(rows)) + 1
    if isinstance(x, Dataset):
        y, groups = x.y if y is None else y, x.groups if groups is None else groups
        confounds = x.confounds if confounds is None else confounds
    if y is None:
        raise InputError("The new examples have no target. Name its column with --target, or pass y.")
    several = old.y.ndim == 2 and len(rows) == 1
    y = np.atleast_2d(y) if several else np.atleast_1d(y) if np.isscalar(y) else y
    new = from_arrays(np.zeros((len(rows), 1)), y, groups=groups, confounds=confounds)
    if (old.groups is None) != (new.groups is None):
        raise InputError(
            "The model was fitted without groups, so the new examples can have none."
            if old.groups is None
            else "The model was fitted with groups. Give the new examples' groups too, with --groups or groups=."
        )
    if set(old.confounds) != set(new.confounds):
        raise InputError(
            f"Give the model's confounds for the new examples: {listing(list(old.confounds)) or 'none'}."
        )
    return dataclasses.replace(
        old,
        x=np.concatenate([np.asarray(old.x), rows]),
        y=_alike("target", old.y, new.y),
        groups=None if old.groups is None or new.groups is None else np.concatenate([old.groups, new.groups]),
        ids=np.concatenate([old.ids, x.ids if isinstance(x, Dataset) else numbers.astype(str)]),
        confounds={name: _alike(name, values, new.confounds[name]) for name, values in old.confounds.items()},
    )


def _alike(name: str, old: np.ndarray, new: Any) -> np.ndarray:
    if old.shape[1:] != new.shape[1:] or (old.dtype.kind == "U") != (new.dtype.kind == "U"):
        raise InputError(
            f"The model's {name} has values like {old[0].tolist()!r}, but the new one is like {new[0].tolist()!r}. "
            "Give it in the same form."
        )
    return np.concatenate([old, new])
