"""What `mws predict` and `mws update` share: a model, new examples for it, and an output that is neither."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from absl import flags

from mws.cli.flags import define_fields, given_fields
from mws.data.options import ReadOptions
from mws.errors import InputError

if TYPE_CHECKING:
    from mws.data.dataset import Dataset
    from mws.model import Model

_FIXED_BY_THE_MODEL = ("mask", "smooth", "left_right", "impute", "confounds")


def define_reading(values: flags.FlagValues) -> None:
    define_fields(values, ReadOptions, without=_FIXED_BY_THE_MODEL)


def read_model_and_examples(
    values: flags.FlagValues, paths: list[str], learn: bool = False
) -> "tuple[Model, Dataset]":
    """Reads the columns that the model needs under the names that they had in training."""
    from mws.data.new_examples import read_new
    from mws.growth import held_examples
    from mws.storage import load

    if len(paths) < 2:
        raise InputError("Give a model file, and then a table or some images.")
    model = load(paths[0])
    training = held_examples(model) if learn else model.training
    needed: dict[str, Any] = {}
    if model.cleaning.confounds is not None:
        needed["confounds"] = tuple(dict.fromkeys(model.cleaning.confounds.tolist()))
    if training and training.group_name and (learn or model.cleaning.center_groups):
        needed["groups"] = training.group_name
    if learn:
        needed["target"] = model.target_names
    options = needed | given_fields(values, ReadOptions)
    data = read_new(paths[1:], model.layout, impute=model.cleaning.fill is not None, **options)
    if model.cleaning.center_groups and data.groups is None:
        raise InputError("This model centres each group. Name the column of the new groups with --groups.")
    return model, data


def refuse_inputs(values: flags.FlagValues, paths: Sequence[str]) -> None:
    """Not even --overwrite lets --out replace a file that is being read."""
    from mws.data.tables.paths import expand

    out = Path(values.out)
    if not out.exists():
        return
    named = [Path(path) for path in (values.labels, values.images) if path]
    for many in paths:
        with contextlib.suppress(InputError):  # reading will say what is wrong with it
            named += expand(many)
    for path in named:
        if path.exists() and out.samefile(path):
            raise InputError(f"--out names {out}, which is an input. Choose another file.")
