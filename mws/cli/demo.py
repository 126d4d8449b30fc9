"""mws demo"""

import tempfile
from pathlib import Path

from absl import flags

from mws.cli.fit import analyse
from mws.cli.flags import define_output, define_settings, given_fields
from mws.errors import InputError
from mws.report.folder import check_folder
from mws.settings import Settings

USAGE = "--out RUN [FLAGS]"


def define(values: flags.FlagValues) -> None:
    define_output(values, "Give the folder for the model, the maps and the report.")
    flags.DEFINE_string(
        "scans", None, "Keep the scans and their table in this new folder.", flag_values=values
    )
    define_settings(values)


def run(values: flags.FlagValues, paths: list[str]) -> None:
    from mws.data.phantom import pet_phantom, write_phantom

    if paths:
        raise InputError(
            f"The demo makes its own scans, so it takes no {paths[0]}. Use mws fit for your files."
        )
    settings = Settings(**given_fields(values, Settings))
    check_folder(Path(values.out), values.overwrite)
    print("A synthetic PET study: 8 subjects, each scanned at 8 rates of a visual stimulus.\n")
    with tempfile.TemporaryDirectory() as temporary:
        table = write_phantom(pet_phantom(settings.seed), Path(values.scans or temporary))
        options = {
            "images": "file",
            "target": "rate",
            "groups": "subject",
            "mask": table.with_name("mask.nii.gz"),
        }
        analyse(values, settings, table, options)
