"""mws update"""

from pathlib import Path

from absl import flags

from mws.cli.examples import define_reading, read_examples, read_model
from mws.cli.flags import define_output
from mws.cli.runtime import using_jax
from mws.outputs import check_destination, refuse_inputs

USAGE = "MODEL TABLE... --out NEW_MODEL [FLAGS]"


def define(values: flags.FlagValues) -> None:
    define_output(values, "Give the file for the grown model.")
    define_reading(values)


def run(values: flags.FlagValues, paths: list[str]) -> None:
    from mws.data.messages import counted
    from mws.study.examples import surprises

    out = Path(values.out)
    model = read_model(paths)
    known = len(model.held_examples("grow").ids)
    data = read_examples(values, model, paths[1:], labelled=True, to_learn=True)
    refuse_inputs([out], data.files)
    check_destination(out, values.overwrite)
    with using_jax(len(data.ids) + known):
        grown = model.update(data)
    grown.save(out)
    print(
        *data.notes,
        *surprises(model, grown),
        f"Added {counted(len(data.ids), 'example')} and wrote {out}.",
        "The earlier score describes the earlier model.",
        sep="\n",
    )
