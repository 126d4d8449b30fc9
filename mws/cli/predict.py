"""mws predict"""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from absl import flags

from mws.cli.examples import define_reading, define_screening, read_examples, read_model
from mws.cli.flags import define_output
from mws.errors import InputError
from mws.outputs import PRIVATE, check_destination, refuse_inputs, replacing

if TYPE_CHECKING:
    from mws.data.dataset import Dataset
    from mws.model import Model

USAGE = "MODEL TABLE_OR_IMAGES... --out predictions.csv [FLAGS]"
_MAP_SUFFIXES = (".csv", ".nii.gz", ".func.gii", ".dscalar.nii", ".pscalar.nii")


def define(values: flags.FlagValues) -> None:
    define_output(values, "Give the CSV file for the predictions.")
    flags.DEFINE_float("coverage", 0.9, "How often the intervals should hold the target.", flag_values=values)
    define_screening(values)
    flags.DEFINE_bool(
        "residuals", False, "Map what is unfamiliar in each rejected example.", flag_values=values
    )
    flags.DEFINE_bool(
        "balanced", False, "Choose classes at the threshold that balances them.", flag_values=values
    )
    define_reading(values)


def run(values: flags.FlagValues, paths: list[str]) -> None:
    from mws.data.messages import counted
    from mws.data.writing import write_table
    from mws.report.columns import prediction_columns
    from mws.study.predictions import Predictions

    out = Path(values.out)
    for name, rate in {"coverage": values.coverage, "level": values.level}.items():
        if not 0 < rate < 1:
            raise InputError(f"--{name} is {rate:g}. Give a rate between 0 and 1, not a percentage.")
    model = read_model(paths)
    data = read_examples(values, model, paths[1:])
    if values.balanced and model.classes is None:
        raise InputError("--balanced chooses among classes, but this model predicts values. Drop it.")
    earlier_maps = _check_outputs(out, values, [paths[0], *data.files])

    new = model.intake.take(data, impute=values.impute)
    answers = model.answers(new)
    predictions = Predictions.of(model.ensemble, answers, values.coverage)
    columns = {"id": data.ids, **prediction_columns(model, predictions, values.balanced)}
    if model.calibration is None and not values.residuals:
        columns["accepted"] = np.full(len(data.ids), None)
        outcome = "this model does not screen"
    else:
        columns |= model.screened(new, values.level, answers.outputs)._asdict()
        outcome = f"{(~columns['accepted']).sum()} rejected"
    if new.estimates:
        columns["estimated_inputs"] = counts = new.estimated
        outcome += (
            f"; {counted(counts.sum(), 'missing value')} estimated, up to {counts.max():,} in one example"
        )
    with replacing(out) as temporary:
        write_table(temporary, columns)
        if values.residuals and not columns["accepted"].all():
            written = _write_residuals(
                model, data, values.impute, ~columns["accepted"], temporary.with_name(_side_name(out))
            )
            side = written.replace(out.resolve().with_name(written.name))
            earlier_maps = [path for path in earlier_maps if path.name != side.name]
            outcome += f", with residual images in {out.with_name(side.name)}"
        for path in earlier_maps:  # they would pass for the new predictions'
            path.unlink()
    print(*data.notes, f"Wrote {counted(len(data.ids), 'prediction')} to {out}; {outcome}.", sep="\n")
    if data.y is not None:
        try:
            print(
                model.validate(data, impute=values.impute, permutations=0).verdict[0],
                "mws validate tells more.",
            )
        except InputError as error:
            print(f"The predictions were not scored. {error}")


def _side_name(out: Path) -> str:
    return f"{out.stem}_residuals"


def _check_outputs(out: Path, values: flags.FlagValues, inputs: list[str]) -> list[Path]:
    """Returns the residual maps that go with the file being replaced, or that this run would write over."""
    named = (out.resolve().with_name(_side_name(out) + suffix) for suffix in _MAP_SUFFIXES)
    maps = [path for path in named if path.exists() and (values.residuals or out.exists())]
    refuse_inputs([out, *maps], inputs)
    for path in (out, *maps):
        check_destination(path, values.overwrite)
    return maps


def _write_residuals(model: "Model", data: "Dataset", impute: bool, rejected: np.ndarray, stem: Path) -> Path:
    names = data.ids[rejected].tolist()
    if len(set(names)) < len(names):  # replicates share an ID, and each needs a column of its own
        names = [f"{name} (row {row + 1})" for name, row in zip(names, rejected.nonzero()[0], strict=True)]
    path = model.layout.write_map(model.residual_images(data, impute)[rejected], names, stem)
    path.chmod(PRIVATE)
    return path
