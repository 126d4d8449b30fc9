"""mws update"""

from pathlib import Path

from absl import flags

from mws.cli.examples import define_reading, read_model_and_examples, refuse_inputs
from mws.cli.flags import define_output
from mws.cli.runtime import cache_compilations
from mws.errors import InputError

USAGE = "MODEL TABLE... --out NEW_MODEL [FLAGS]"


def define(values: flags.FlagValues) -> None:
    define_output(values, "Give the file for the grown model.")
    define_reading(values)


def run(values: flags.FlagValues, paths: list[str]) -> None:
    from mws.data.messages import counted
    from mws.growth import surprises
    from mws.storage import check_destination

    out = Path(values.out)
    check_destination(out)
    refuse_inputs(values, paths[1:])
    if out.exists() and not values.overwrite:
        raise InputError(f"{out} exists. Pass --overwrite to replace it, or choose another --out.")
    model, data = read_model_and_examples(values, paths, learn=True)
    cache_compilations()
    grown = model.update(data)
    grown.save(out)
    print(
        *data.notes,
        *surprises(model, grown),
        f"Added {counted(len(data.ids), 'example')} and wrote {out}.",
        "The earlier score describes the earlier model.",
        sep="\n",
    )
