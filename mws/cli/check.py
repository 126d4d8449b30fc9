"""mws check"""

import json
from typing import TYPE_CHECKING, Any

from absl import flags

from mws.cli.flags import define_fields, given_fields, one_table
from mws.data.options import ReadOptions
from mws.errors import InputError
from mws.settings import Settings

if TYPE_CHECKING:
    from mws.data.dataset import Dataset

USAGE = "TABLE [--target COLUMN] [--json] [FLAGS]"


def define(values: flags.FlagValues) -> None:
    define_fields(values, ReadOptions)
    define_fields(values, Settings)
    flags.DEFINE_bool("json", False, "Print JSON.", flag_values=values)


def run(values: flags.FlagValues, paths: list[str]) -> None:
    from mws.data.reading import read

    settings = Settings(**given_fields(values, Settings))
    summary = describe_study(read(one_table(paths), **given_fields(values, ReadOptions)), settings)
    print(json.dumps(summary, indent=2) if values.json else format_study(summary))


def describe_study(data: "Dataset", settings: Settings) -> dict[str, Any]:
    """Describes what was read and the plan, or why there can be none."""
    from mws.data.summary import describe
    from mws.study.design import describe_plan, make_design, plan_folds

    try:
        design = make_design(data, settings)
        return describe(data) | describe_plan(design, plan_folds(design, data, settings))
    except InputError as error:
        return describe(data) | {"task": None, "folds": None, "cannot_fit": str(error)}


def format_study(summary: dict[str, Any]) -> str:
    from mws.data.summary import format_summary

    if "cannot_fit" in summary:
        return f"{format_summary(summary)}\n{'Cannot fit':<12}{summary['cannot_fit']}"
    task = f"{'Task':<12}{summary['task']} (--task changes it)"
    return f"{format_summary(summary)}\n{task}\n{'Folds':<12}{summary['folds']}: {summary['fold_scheme']}"
