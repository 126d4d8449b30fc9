"""Takes some of a Dataset's examples, and adds new ones to those that a model holds."""

import contextlib
import dataclasses
import warnings
from typing import Any

import numpy as np

from mws.data import limits
from mws.data.arrays import labels_for
from mws.data.dataset import Dataset
from mws.data.duplicates import copy_labels
from mws.data.frames import index_of, is_frame
from mws.data.matrix import select
from mws.data.messages import counted, listing
from mws.data.new_examples import align, read_new
from mws.data.tables.paths import is_path, row_numbers
from mws.errors import InputError
from mws.study.predictions import one_column_flat
from mws.study.predictor import Predictor


def take_examples(data: Dataset, rows: np.ndarray) -> Dataset:
    columns: dict[str, Any] = {name: getattr(data, name) for name in ("y", "groups", "ids", "label_rows")}
    return dataclasses.replace(
        data,
        x=select(data.x, rows),
        **{name: values[rows] for name, values in columns.items() if values is not None},
        confounds={name: values[rows] for name, values in data.confounds.items()},
        descriptors={name: values[rows] for name, values in data.descriptors.items()},
    )


def are_names(ids: np.ndarray | None) -> bool:
    """Whether IDs name their examples, and do not merely count the rows."""
    return ids is not None and not np.array_equal(ids, row_numbers(len(ids)))


def checked_labels(
    model: Predictor, x: Any, count: int, y: Any, groups: Any = None, confounds: Any = None
) -> Dataset:
    """Returns the IDs and checked labels of `count` new examples, with targets in the model's order."""
    names: tuple[str, ...] = ()
    if isinstance(x, Dataset):
        y, names = (x.y, x.target_names) if y is None else (y, ())
    if y is None:
        raise InputError("The new examples have no target. Name its column with --target, or pass y.")
    if count == 1 and np.ndim(y) < 1 + (len(model.target_names) > 1):
        y = y.to_frame().T if hasattr(y, "iloc") else [y]
    new = labels_for(x, count, y, groups=groups, confounds=confounds)
    assert new.y is not None
    y, names = new.y, names or new.target_names
    if len(names) > 1 and sorted(names) == sorted(model.target_names):
        y = y[:, [names.index(name) for name in model.target_names]]
    if (width := y.reshape(count, -1).shape[1]) != len(model.target_names):
        raise InputError(
            f"The model predicts {listing(model.target_names)}, but the new examples have "
            f"{counted(width, 'target')}. Give the same targets."
        )
    like = one_column_flat(np.zeros((1, len(model.target_names)))) if model.classes is None else model.classes
    ids = x.ids if isinstance(x, Dataset) else index_of(x) if is_frame(x) else None
    return dataclasses.replace(
        x if isinstance(x, Dataset) else new,
        y=_alike("target", like, y),
        ids=new.ids if ids is None else ids,
        groups=new.groups,
        confounds=new.confounds,
        target_names=model.target_names,
    )


def read_for(
    model: Predictor, paths: Any, given: dict[str, Any], labelled: bool = False, to_learn: bool = False
) -> Dataset:
    """Reads the columns that the model needs under the names that they had in training, or those `given`."""
    options: dict[str, Any] = {"target": model.target_names} if labelled else {}
    if model.cleaning.regressors:
        options["confounds"] = tuple(dict.fromkeys(model.cleaning.regressors.names.tolist()))
    options |= given
    impute = options.pop("impute", False) or model.cleaning.fill is not None
    groups = {"groups": name} if (name := model.training and model.training.group_name) else {}

    def read(options: dict[str, Any]) -> Dataset:
        if to_learn:
            return read_new(paths, model.layout, impute=impute, **options)
        return model.intake.in_any_layout(
            lambda layout, gaps: read_new(paths, layout, impute=gaps, **options), impute
        )

    if groups and (to_learn or model.cleaning.center_groups):
        options = groups | options
    elif groups and labelled:
        with contextlib.suppress(InputError):  # an independent set need not have the training set's groups
            return read(groups | options)
    return read(options)


def opened(
    model: Predictor, x: Any, alone: bool, labelled: bool, to_learn: bool = False, **given: Any
) -> Any:
    """Reads a path as the commands do, with its IDs. If it came `alone`, it must hold its own labels."""
    if not is_path(x):
        return x
    unread = {} if alone else {"confounds": (), "groups": None}
    data = read_for(model, x, given | unread, labelled, to_learn)
    for note in data.notes:
        warnings.warn(note, stacklevel=4)
    return data


def joined(model: Predictor, x: Any, y: Any = None, groups: Any = None, confounds: Any = None) -> Dataset:
    """Returns the model's training examples followed by the new ones, which may be a `Dataset`."""
    old = model.held_examples("grow")
    x = opened(model, x, groups is None and confounds is None, y is None, to_learn=True)
    rows = align(x, model.layout, impute=old.impute)
    model.intake.require_enough(np.isfinite(rows))
    new, known = checked_labels(model, x, len(rows), y, groups, confounds), np.asarray(old.x)
    assert old.y is not None and new.y is not None
    limits.check_shape(len(old.ids) + len(new.ids))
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
    if model.classes is not None and model.classes.dtype.kind in "biu" and (new.y != new.y.astype(int)).any():
        raise InputError("The model predicts classes, but the new target has fractions. Check --target.")
    ids = new.ids
    if not are_names(ids):  # then they must not repeat earlier ones
        ids = row_numbers(len(old.ids) + len(ids))[len(old.ids) :]
    blank = [np.full(len(part.ids), "") for part in (old, new)]
    label_rows = [
        np.char.add(side, part.ids if part.label_rows is None else part.label_rows.astype(str))
        for side, part in (("old ", old), ("new ", new))
    ]
    return dataclasses.replace(
        old,
        x=np.concatenate([known, rows]),
        y=np.concatenate([old.y, new.y]),
        groups=None if old.groups is None or new.groups is None else np.concatenate([old.groups, new.groups]),
        ids=np.concatenate([old.ids, ids]),
        confounds={
            name: np.concatenate([values, _alike(name, values, new.confounds[name])])
            for name, values in old.confounds.items()
        },
        descriptors={
            name: np.concatenate([old.descriptors.get(name, blank[0]), new.descriptors.get(name, blank[1])])
            for name in old.descriptors | new.descriptors
        },
        label_rows=None if old.label_rows is None and new.label_rows is None else np.concatenate(label_rows),
        files=old.files + new.files,
    )


def surprises(model: Predictor, grown: Predictor) -> list[str]:
    """Returns sentences on examples that were added before, new or misspelt classes, and a new signature."""
    known = len(model.held_examples().ids)
    copies = copy_labels(grown.held_examples().x)
    sentences = []
    if repeats := np.isin(copies[known:], copies[:known]).sum():
        sentences.append(f"The model already held the inputs of {counted(repeats, 'new example')}.")
    if model.classes is not None and grown.classes is not None:
        added = np.setdiff1d(grown.classes, model.classes)
        sentences += [f"New classes: {listing(added.astype(str))}."] * bool(added.size)
    before, after = model.kept_inputs, grown.kept_inputs
    if before is not None and after is not None and not np.array_equal(before, after):
        names = listing(grown.layout.titles[after].astype(str), len(after))
        sentences.append(f"The signature was chosen again, and has changed. It needs {names}.")
    return sentences


def _alike(name: str, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Returns the new values in the form of the old."""
    if old.dtype.kind == "U" and np.isin(new.astype(str), old).all():
        new = new.astype(str)  # of the labels 1, 2 and 2b, a new table may hold only those that are numbers
    if old.shape[1:] != new.shape[1:] or (old.dtype.kind == "U") != (new.dtype.kind == "U"):
        raise InputError(
            f"The model's {name} has values like {old[0].tolist()!r}, but the new one is like "
            f"{new[0].tolist()!r}. Give it in the same form."
        )
    return new.astype(bool) if old.dtype == bool and np.isin(new, (0, 1)).all() else new
