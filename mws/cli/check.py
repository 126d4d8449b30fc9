"""mws check"""

import json
from typing import TYPE_CHECKING, Any

from absl import flags

from mws.cli.flags import define_fields, define_settings, given_fields, one_table
from mws.data.options import ReadOptions
from mws.errors import InputError
from mws.settings import Settings

if TYPE_CHECKING:
    from mws.data.dataset import Dataset
    from mws.study.plan import Plan

USAGE = "TABLE [--target COLUMN] [--json] [FLAGS]"


def define(values: flags.FlagValues) -> None:
    define_fields(values, ReadOptions)
    define_settings(values)
    flags.DEFINE_bool("json", False, "Print JSON.", flag_values=values)


def run(values: flags.FlagValues, paths: list[str]) -> None:
    from mws.data.reading import read
    from mws.data.summary import describe
    from mws.study.plan import make_plan

    settings = Settings(**given_fields(values, Settings))
    data = read(one_table(paths), **given_fields(values, ReadOptions))
    try:
        summary = describe_study(data, make_plan(data, settings), settings)
    except InputError as error:
        summary = describe(data) | {"task": None, "folds": None, "findings": [], "cannot_fit": str(error)}
    print(json.dumps(summary, indent=2) if values.json else format_study(summary))


def describe_study(data: "Dataset", plan: "Plan", settings: Settings) -> dict[str, Any]:
    """Describes what was read, and the plan."""
    from mws.data.summary import describe
    from mws.study.plan import describe_plan, plan_folds

    return describe(data) | describe_plan(plan, data, plan_folds(plan, data, settings))


def format_study(summary: dict[str, Any]) -> str:
    from mws.data.summary import format_summary
    from mws.report.labels import format_findings

    rows = {"Cannot fit": summary.get("cannot_fit")}
    if "cannot_fit" not in summary:
        found = f"{summary['units']:,} found" if summary["units_found_by"] else "none given or found"
        rows = {
            "Groups": not summary["groups"] and found,
            "Task": f"{summary['task']} (--task changes it)",
            "Folds": f"{summary['folds']}: {summary['fold_scheme']}",
        }
    lines = [f"{label:<12}{text}" for label, text in rows.items() if text]
    return "\n".join([*format_findings(summary["findings"]), format_summary(summary), *lines])
