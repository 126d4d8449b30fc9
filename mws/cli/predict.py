"""mws predict"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from absl import flags

from mws.cli.examples import define_reading, read_model_and_examples, refuse_inputs
from mws.cli.flags import define_output
from mws.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from mws.data.dataset import Dataset
    from mws.model import Model

USAGE = "MODEL TABLE_OR_IMAGES... --out predictions.csv [FLAGS]"
_LONGEST_HEADER = 1 << 20


def define(values: flags.FlagValues) -> None:
    define_output(values, "Give the CSV file for the predictions.")
    flags.DEFINE_float("coverage", 0.9, "How often the intervals should hold the target.", flag_values=values)
    flags.DEFINE_float(
        "level", 0.05, "How often screening may reject an ordinary example.", flag_values=values
    )
    flags.DEFINE_bool(
        "residuals", False, "Map what is unfamiliar in each rejected example.", flag_values=values
    )
    define_reading(values)


def run(values: flags.FlagValues, paths: list[str]) -> None:
    from mws.data.messages import counted
    from mws.data.writing import write_table
    from mws.storage import replacing

    out = Path(values.out)
    for name, rate in {"coverage": values.coverage, "level": values.level}.items():
        if not 0 < rate < 1:
            raise InputError(f"--{name} is {rate:g}. Give a rate between 0 and 1, not a percentage.")
    refuse_inputs(values, paths)
    if out.is_file() and not values.overwrite and not _holds_predictions(out):
        raise InputError(
            f"{out} exists and is not a table of predictions. Pass --overwrite, or choose another --out."
        )
    model, data = read_model_and_examples(values, paths)
    columns = {"id": data.ids, **_answers(model, data, values.coverage)}
    if model.calibration is None and not values.residuals:
        columns["accepted"] = [None] * len(data.ids)
        outcome = "this model does not screen"
    else:
        columns |= model.screen(data, values.level)._asdict()
        outcome = f"{(~columns['accepted']).sum()} rejected as unlike the training examples"
    with replacing(out) as temporary:
        write_table(temporary, columns)
        if values.residuals and not columns["accepted"].all():
            outcome += f", with residual images in {_write_residuals(model, data, ~columns['accepted'], out)}"
    print(*data.notes, f"Wrote {counted(len(data.ids), 'prediction')} to {out}; {outcome}.", sep="\n")


def _answers(model: "Model", data: "Dataset", coverage: float) -> dict[str, Any]:
    from mws.report.columns import prediction_columns
    from mws.study.fitted import interval_radius

    if model.classes is not None:
        probabilities = model.predict_proba(data)
        return prediction_columns(model, model.classes[probabilities.argmax(axis=1)], probabilities)
    outputs, radius = model.outputs(data), interval_radius(model.committee, coverage)
    return prediction_columns(model, outputs, low=outputs - radius, high=outputs + radius)


def _write_residuals(model: "Model", data: "Dataset", rejected: "np.ndarray", out: Path) -> Path:
    names = data.ids[rejected].tolist()
    if len(set(names)) < len(names):  # replicates share an ID, and each needs a column of its own
        names = [f"{name} (row {row + 1})" for name, row in zip(names, rejected.nonzero()[0], strict=True)]
    images = model.residual_images(data)[rejected]
    return model.layout.write_map(images, names, out.with_name(f"{out.stem}_residuals"))


def _holds_predictions(path: Path) -> bool:
    """Earlier predictions, like an empty file, are replaced without being asked for."""
    with path.open("rb") as file:
        header = file.readline(_LONGEST_HEADER)
    return not header or (header.startswith(b"id,prediction,") and header.rstrip().endswith(b",accepted"))
