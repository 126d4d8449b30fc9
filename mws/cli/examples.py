"""What `mws predict` and `mws update` share: a model, new examples for it."""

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
    from mws.model import load

    if len(paths) < 2:
        raise InputError("Give a model file, and then a table or some images.")
    model = load(paths[0])
    training = model.held_examples("grow") if learn else model.training
    needed: dict[str, Any] = {}
    if model.cleaning.regressors:
        needed["confounds"] = tuple(dict.fromkeys(model.cleaning.regressors.names.tolist()))
    if training and training.group_name and (learn or model.cleaning.center_groups):
        needed["groups"] = training.group_name
    if learn:
        needed["target"] = model.target_names
    options = needed | given_fields(values, ReadOptions)
    data = read_new(paths[1:], model.layout, impute=model.cleaning.fill is not None, **options)
    if model.cleaning.center_groups and data.groups is None:
        raise InputError("This model centres each group. Name the column of the new groups with --groups.")
    return model, data
