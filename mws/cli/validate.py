"""mws validate"""

from pathlib import Path

from absl import flags

from mws.cli.examples import define_reading, define_screening, read_examples, read_model
from mws.cli.flags import define_output
from mws.report.folder import VALIDATION_ENTRIES, check_folder

USAGE = "MODEL TABLE... --out FOLDER [FLAGS]"


def define(values: flags.FlagValues) -> None:
    define_output(values, "Give the folder for the summary, the predictions and the report.")
    flags.DEFINE_integer(
        "permutations", 1000, "The size of the permutation test; 0 skips it.", 0, flag_values=values
    )
    define_screening(values)
    define_reading(values)


def run(values: flags.FlagValues, paths: list[str]) -> None:
    from mws.report.validation import write_validation

    out, model = Path(values.out), read_model(paths)
    data = read_examples(values, model, paths[1:], labelled=True)
    check_folder(out, values.overwrite, (paths[0], *data.files), VALIDATION_ENTRIES)
    checked = model.validate(data, impute=values.impute, permutations=values.permutations, level=values.level)
    write_validation(checked, out, values.overwrite, (paths[0],))
    print(*data.notes, checked, f"\nThe report is {out / 'report.html'}, beside the predictions.", sep="\n")
