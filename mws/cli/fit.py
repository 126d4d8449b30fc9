"""mws fit"""

from pathlib import Path
from typing import Any

from absl import flags

from mws.cli.check import describe_study, format_study
from mws.cli.flags import define_fields, define_output, define_settings, given_fields, one_table
from mws.cli.runtime import cluster, define_cluster, require_same_job, using_jax
from mws.data.options import ReadOptions
from mws.report.folder import check_folder
from mws.settings import Settings

USAGE = "TABLE --target COLUMN --out RUN [--groups COLUMN] [FLAGS]"


def define(values: flags.FlagValues) -> None:
    define_output(values, "Give the folder for the model, the maps and the report.")
    define_fields(values, ReadOptions)
    define_settings(values)
    define_cluster(values)


def run(values: flags.FlagValues, paths: list[str]) -> None:
    settings = Settings(**given_fields(values, Settings))
    check_folder(Path(values.out), values.overwrite)
    analyse(values, settings, one_table(paths), given_fields(values, ReadOptions))


def analyse(values: flags.FlagValues, settings: Settings, table: str | Path, options: dict[str, Any]) -> None:
    """Reads, evaluates and writes the run."""
    from mws.data.reading import read
    from mws.study.plan import make_plan

    with cluster(values) as writes:
        data = read(table, **options)
        check_folder(Path(values.out), values.overwrite, data.files)
        plan = make_plan(data, settings)
        summary = describe_study(data, plan, settings)
        if writes:
            print(format_study(summary), end="\n\n", flush=True)
        from mws.report.summary import format_result
        from mws.result import result_of

        with using_jax(len(data.ids)):
            require_same_job(data, settings)
            result = result_of(data, plan, settings, progress=writes)
            if writes:
                print(format_result(result, said=plan.findings), flush=True)
                result.save(values.out, values.overwrite)
                print(f"\nThe report is {Path(values.out, 'report.html')}, beside the model and the maps.")
