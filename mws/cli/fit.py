"""mws fit"""

from pathlib import Path
from typing import Any

from absl import flags

from mws.cli.check import describe_study, format_study
from mws.cli.flags import define_fields, define_output, given_fields, one_table
from mws.cli.runtime import cache_compilations, cluster, define_cluster, require_same_job
from mws.data.options import ReadOptions
from mws.errors import InputError
from mws.report.folder import check_folder
from mws.settings import Settings

USAGE = "TABLE --target COLUMN --out RUN [--groups COLUMN] [FLAGS]"


def define(values: flags.FlagValues) -> None:
    define_output(values, "Give the folder for the model, the maps and the report.")
    define_fields(values, ReadOptions)
    define_fields(values, Settings)
    define_cluster(values)


def run(values: flags.FlagValues, paths: list[str]) -> None:
    settings = Settings(**given_fields(values, Settings))
    check_folder(Path(values.out), values.overwrite)
    analyse(values, settings, one_table(paths), given_fields(values, ReadOptions))


def analyse(values: flags.FlagValues, settings: Settings, table: str | Path, options: dict[str, Any]) -> None:
    """Reads, evaluates and writes the run."""
    from mws.data.reading import read

    data = read(table, **options)
    summary = describe_study(data, settings)
    if "cannot_fit" in summary:
        raise InputError(summary["cannot_fit"])
    cache_compilations()
    with cluster(values) as writes:
        require_same_job(data, settings)
        if writes:
            print(format_study(summary), end="\n\n", flush=True)

        from mws.api import evaluate

        result = evaluate(data, progress=writes, **vars(settings))
        if writes:
            print(result, flush=True)
            result.save(values.out, values.overwrite)
            print(f"\nThe report is {Path(values.out, 'report.html')}, beside the model and the maps.")
