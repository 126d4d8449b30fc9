"""mws transfer"""

from pathlib import Path

from absl import flags

from mws.cli.examples import define_reading, read_examples, read_model
from mws.cli.flags import define_output
from mws.outputs import check_destination, refuse_inputs

USAGE = "MODEL NEW... [--old OLD] --out NEW_MODEL [FLAGS]"


def define(values: flags.FlagValues) -> None:
    define_output(values, "Give the file for the moved model.")
    text = "The same standards as the old instrument measured them. Without it, NEW needs reference values."
    flags.DEFINE_string("old", None, text, flag_values=values)
    define_reading(values)


def run(values: flags.FlagValues, paths: list[str]) -> None:
    out = Path(values.out)
    model = read_model(paths)
    new = read_examples(values, model, paths[1:], labelled=not values.old)
    old = read_examples(values, model, [values.old]) if values.old else None
    refuse_inputs([out], [paths[0], *new.files, *(old.files if old else ())])
    check_destination(out, values.overwrite)
    moved = model.transfer(new, x_old=old)
    moved.save(out)
    assert moved.correction is not None
    name, standards, paired, before, after, *_ = moved.correction
    of = "" if model.classes is None else " of the class indicators"
    against = "the answers on the old instrument" if paired else "the references"
    print(
        *new.notes,
        f"Correction: {name}, chosen by leaving out each of {standards} standards.",
        f"RMSE{of} against {against}: {before:.4g} before, {after:.4g} after.",
        f"Wrote {out}, with intervals and screening for the new instrument. Check it with mws validate.",
        sep="\n",
    )
