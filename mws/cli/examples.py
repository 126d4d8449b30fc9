"""What the commands that take a model share: the model, and new examples for it."""

from typing import TYPE_CHECKING

from absl import flags

from mws.cli.flags import define_fields, given_fields
from mws.data.options import ReadOptions
from mws.errors import InputError

if TYPE_CHECKING:
    from mws.data.dataset import Dataset
    from mws.model import Model

_FIXED_BY_THE_MODEL = (
    *("mask", "smooth", "left_right", "impute", "confounds", "nodes", "lag", "global_scaling"),
    *("anatomy", "space", "mesh"),
)


def define_reading(values: flags.FlagValues) -> None:
    define_fields(values, ReadOptions, without=_FIXED_BY_THE_MODEL)


def define_screening(values: flags.FlagValues) -> None:
    flags.DEFINE_float(
        "level", 0.05, "How often screening may reject an ordinary example.", flag_values=values
    )
    flags.DEFINE_bool(
        "impute", False, "Estimate absent and empty inputs from the others.", flag_values=values
    )


def read_model(paths: list[str]) -> "Model":
    from mws.model import load

    if len(paths) < 2:
        raise InputError("Give a model file, and then a table or some images.")
    return load(paths[0])


def read_examples(
    values: flags.FlagValues, model: "Model", paths: list[str], labelled: bool = False, to_learn: bool = False
) -> "Dataset":
    from mws.study.examples import read_for

    data = read_for(model, paths, given_fields(values, ReadOptions), labelled, to_learn)
    if model.cleaning.center_groups and data.groups is None:
        raise InputError("This model centres each group. Name the column of the new groups with --groups.")
    return data
