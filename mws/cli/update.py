"""mws update"""

from pathlib import Path

from absl import flags

from mws.cli.flags import define_fields, define_output, given_fields
from mws.cli.predict import FIXED_BY_THE_MODEL, read_model_and_examples
from mws.cli.runtime import cache_compilations
from mws.data.options import ReadOptions
from mws.errors import InputError

USAGE = "MODEL TABLE... --out NEW_MODEL [FLAGS]"


def define(values: flags.FlagValues) -> None:
    define_output(values, "Give the file for the grown model.")
    define_fields(values, ReadOptions, without=FIXED_BY_THE_MODEL)


def run(values: flags.FlagValues, paths: list[str]) -> None:
    if Path(values.out).exists() and not values.overwrite:
        raise InputError(f"{values.out} exists. Pass --overwrite to replace it, or choose another --out.")
    model, data = read_model_and_examples(paths, given_fields(values, ReadOptions), learn=True)
    cache_compilations()
    model.update(data).save(values.out)
    for note in data.notes:
        print(note)
    print(
        f"Added {len(data.ids)} examples and wrote {values.out}. The earlier score describes the earlier model."
    )
