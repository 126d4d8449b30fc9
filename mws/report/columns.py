"""The columns that held_out.csv and the tables of predictions share."""

import numpy as np

from mws.data.dataset import Dataset
from mws.study.predictions import Predictions, Scored
from mws.study.predictor import Predictor


def prediction_columns(
    model: Predictor, predictions: Predictions, balanced: bool = False
) -> dict[str, np.ndarray]:
    """With several targets, the plain names hold the first, and each has columns suffixed with its name."""
    values, widths, choices = predictions
    if model.classes is not None:
        chances = {
            f"probability_{label}": column for label, column in zip(model.classes, values.T, strict=True)
        }
        return {"prediction": model.classes[choices if balanced else values.argmax(axis=1)], **chances}
    parts = {"prediction": values, "low": values - widths, "high": values + widths}
    columns = {name: part[:, 0] for name, part in parts.items()}
    if len(model.target_names) > 1:
        for index, target in enumerate(model.target_names):
            columns |= {f"{name}_{target}": part[:, index] for name, part in parts.items()}
    return columns


def scored_columns(scored: Scored, model: Predictor, data: Dataset) -> dict[str, np.ndarray]:
    """Returns each example's ID, target, predictions and group."""
    assert data.y is not None
    targets = data.y.reshape(len(data.y), -1).T
    columns = {"id": data.ids, "target": targets[0], **prediction_columns(model, scored.held_out)}
    if len(targets) > 1:
        columns |= {
            f"target_{name}": values for name, values in zip(model.target_names, targets, strict=True)
        }
    if model.classes is not None:
        columns["balanced_prediction"] = model.classes[scored.held_out.balanced]
    return columns if scored.group_names is None else columns | {"group": scored.group_names}
