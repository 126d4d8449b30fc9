"""Model format 2. The keys that are spelt out here are the format, whatever the classes are called."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from mws.committee.intervals import Intervals
from mws.committee.net import Kernel, Net, Pruning
from mws.committee.probabilities import Softmax
from mws.compute.lazy import Cells
from mws.core.network import Network
from mws.data.dataset import Dataset
from mws.data.layout import layout_from_arrays
from mws.outputs import refuse_inputs
from mws.settings import Settings
from mws.storage.archive import Rows, read_archive, write_archive
from mws.storage.format1 import from_format_1
from mws.study.cleaning import Cleaning
from mws.study.confounds import Regressors
from mws.study.ensemble import Ensemble, Voter
from mws.study.predictor import Correction, Predictor, Weights
from mws.study.screening import Calibration, Profile
from mws.views.view import FittedView


class _Record(NamedTuple):
    """How a named tuple is stored: under these keys, in the order of its fields."""

    make: Any
    keys: str
    parts: dict[str, Any]  # for the keys that hold a record, or a list of them

    def store(self, value: Any) -> Any:
        if value is None or type(value) is tuple:
            return value and [self.store(item) for item in value]
        items = zip(self.keys.split(), value, strict=True)
        return {key: self.parts[key].store(item) if key in self.parts else item for key, item in items}

    def restore(self, tree: Any) -> Any:
        if tree is None or isinstance(tree, tuple):
            return tree and tuple(self.restore(item) for item in tree)
        keys = self.keys.split()
        return self.make(
            *(self.parts[key].restore(tree[key]) if key in self.parts else tree[key] for key in keys)
        )


def _record(make: Any, keys: str, **parts: _Record) -> _Record:
    return _Record(make, keys, parts)


_CELLS = _record(Cells, "rows columns values")
_NET = _record(
    Net,
    "bias linear hidden kernel pruning",
    hidden=_record(Network, "hidden_weights hidden_bias output_weights output_bias"),
    kernel=_record(Kernel, "coefficients sharpness rough anchors projection"),
    pruning=_record(Pruning, "parameters training_error validation_error selected hidden_weights spread"),
)
_COMMITTEE = _record(
    Ensemble,
    "members views weights votes target_mean target_scale tried varying intervals softmax",
    members=_record(Voter, "kind view net whitening", net=_NET),
    views=_record(FittedView, "name transform scale columns"),
    intervals=_record(Intervals, "gain scores freedom typical"),
    softmax=_record(Softmax, "temperature offsets usual"),
)
_CLEANING = _record(
    Cleaning,
    "thinned_to shares fill estimates regressors slopes center_groups",
    estimates=_CELLS,
    regressors=_record(Regressors, "names levels means trends centres"),
)
_SCREENING = _record(
    Calibration,
    "inverse_metric axes units distance elevation leverage repairs profile target_range",
    repairs=_CELLS,
    profile=_record(Profile, "centres spreads limit scale inverse_metric"),
)
_WEIGHTS = _record(Weights, "images mean")
_CORRECTION = _record(
    Correction, "name standards paired error_before error_after offset prediction_offset inputs"
)
_TRAINING = ("y", "groups", "ids", "group_name", "notes", "impute", "ignored", "label_rows")
_NAMED_COLUMNS = ("confounds", "descriptors")


def save(model: Predictor, path: str | os.PathLike[str]) -> None:
    training = None
    if data := model.training:
        refuse_inputs([Path(path)], data.files)
        training = {"x": Rows(data.x), **{key: getattr(data, key) for key in _TRAINING}}
        # As pairs, so that users' text never becomes a name in the archive.
        training |= {key: list(getattr(data, key).items()) for key in _NAMED_COLUMNS}
    tree = {
        "committee": _COMMITTEE.store(model.ensemble),
        "cleaning": _CLEANING.store(model.cleaning),
        "layout": model.layout.to_arrays(),
        "settings": model.settings.as_plain(),
        "classes": model.classes,
        "target_names": model.target_names,
        "mean_example": model.mean_example,
        "training": training,
        "screening": _SCREENING.store(model.calibration),
        "weights": _WEIGHTS.store(model.weights),
        "kept_inputs": model.kept_inputs,
        "correction": _CORRECTION.store(model.correction),
    }
    write_archive(tree, Path(path))


def load(path: str | os.PathLike[str]) -> Predictor:
    return read_archive(
        Path(path), lambda tree, version: _build(from_format_1(tree) if version == 1 else tree)
    )


def _build(tree: dict[str, Any]) -> Predictor:
    layout, data = layout_from_arrays(tree["layout"]), None
    if training := tree["training"]:
        fields: dict[str, Any] = {key: training[key] for key in _TRAINING}
        fields |= {key: dict(training[key]) for key in _NAMED_COLUMNS}
        data = Dataset(x=training["x"], layout=layout, target_names=tree["target_names"], **fields)
    return Predictor(
        ensemble=_COMMITTEE.restore(tree["committee"]),
        cleaning=_CLEANING.restore(tree["cleaning"]),
        layout=layout,
        settings=Settings(**tree["settings"]),
        classes=tree["classes"],
        target_names=tree["target_names"],
        mean_example=tree["mean_example"],
        training=data,
        calibration=_SCREENING.restore(tree["screening"]),
        weights=_WEIGHTS.restore(tree["weights"]),
        kept_inputs=tree["kept_inputs"],
        correction=_CORRECTION.restore(tree["correction"]),
    )
