"""mws predict"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from absl import flags

from mws.cli.flags import define_fields, define_output, given_fields
from mws.data.options import ReadOptions
from mws.errors import InputError

if TYPE_CHECKING:
    from mws.data.dataset import Dataset
    from mws.model import Model

USAGE = "MODEL TABLE_OR_IMAGES... --out predictions.csv [FLAGS]"
FIXED_BY_THE_MODEL = ("mask", "smooth", "impute", "confounds")


def define(values: flags.FlagValues) -> None:
    define_output(values, "Give the CSV file for the predictions.")
    flags.DEFINE_float("coverage", 0.9, "How often the intervals should hold the target.", flag_values=values)
    flags.DEFINE_float(
        "level", 0.05, "How often screening may reject an ordinary example.", flag_values=values
    )
    flags.DEFINE_bool(
        "residuals", False, "Map what is unfamiliar in each rejected example.", flag_values=values
    )
    define_fields(values, ReadOptions, without=FIXED_BY_THE_MODEL)


def run(values: flags.FlagValues, paths: list[str]) -> None:
    from mws.data.writing import write_table
    from mws.storage import replacing

    out = Path(values.out)
    _check_output(out, paths, values.overwrite)
    model, data = read_model_and_examples(paths, given_fields(values, ReadOptions))
    columns = {"id": data.ids, **_answers(model, data, values.coverage)}
    if model.calibration is None:
        columns["accepted"] = [None] * len(data.ids)
        outcome = "this model does not screen"
    else:
        screening = model.screen(data, values.level)
        columns |= screening._asdict()
        outcome = f"{(~screening.accepted).sum()} rejected as unlike the training examples"
    with replacing(out) as temporary:
        write_table(temporary, columns)
    for note in data.notes:
        print(note)
    print(f"Wrote {len(data.ids)} prediction{'s' * (len(data.ids) != 1)} to {out}; {outcome}.")
    if values.residuals and not (accepted := model.screen(data, values.level).accepted).all():
        images, stem = model.residual_images(data)[~accepted], out.with_name(f"{out.stem}_residuals")
        print(
            f"Wrote their residual images to {model.layout.write_map(images, data.ids[~accepted].tolist(), stem)}."
        )


def read_model_and_examples(
    paths: list[str], options: dict[str, Any], learn: bool = False
) -> "tuple[Model, Dataset]":
    """Reads the columns that the model needs under the names that they had in training."""
    from mws.data.new_examples import read_new
    from mws.storage import load

    if len(paths) < 2:
        raise InputError("Give a model file, and then a table or some images.")
    model = load(paths[0])
    needed: dict[str, Any] = {}
    if model.cleaning.confounds is not None:
        needed["confounds"] = tuple(dict.fromkeys(model.cleaning.confounds.tolist()))
    if model.training and model.training.group_name and (learn or model.cleaning.center_groups):
        needed["groups"] = model.training.group_name
    if learn:
        needed["target"] = model.target_names
    return model, read_new(
        paths[1:], model.layout, impute=model.cleaning.fill is not None, **needed | options
    )


def _answers(model: "Model", data: "Dataset", coverage: float) -> dict[str, Any]:
    from mws.report.columns import prediction_columns

    if model.classes is not None:
        probabilities = model.predict_proba(data)
        return prediction_columns(model, model.classes[probabilities.argmax(axis=1)], probabilities)
    low, high = model.predict_interval(data, coverage)
    return prediction_columns(model, (low + high) / 2, low=low, high=high)


def _check_output(out: Path, paths: list[str], overwrite: bool) -> None:
    """Earlier predictions are replaced freely, other files only on request, and an input never."""
    if not out.is_file():
        return
    if any(Path(path).exists() and out.samefile(path) for path in paths):
        raise InputError(f"--out names {out}, which is an input. Choose another file.")
    with out.open("rb") as file:
        header = file.readline(1 << 16).strip()
    if (
        header
        and not overwrite
        and not (header.startswith(b"id,prediction,") and header.endswith(b",accepted"))
    ):
        raise InputError(
            f"{out} exists and is not a table of predictions. Pass --overwrite, or choose another --out."
        )
