"""The columns that held_out.csv and a table of predictions share."""

import numpy as np

from mws.model import Model


def prediction_columns(
    model: Model,
    predictions: np.ndarray,
    probabilities: np.ndarray | None = None,
    low: np.ndarray | None = None,
    high: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """With several targets, the plain names hold the first, and each has columns suffixed with its name."""
    if model.classes is not None and probabilities is not None:
        chances = zip(model.classes, probabilities.T, strict=True)
        return {"prediction": predictions, **{f"probability_{label}": column for label, column in chances}}
    parts = {"prediction": predictions, "low": low, "high": high}
    values = {
        name: np.reshape(part, (len(predictions), -1)) for name, part in parts.items() if part is not None
    }
    columns = {name: part[:, 0] for name, part in values.items()}
    if len(model.target_names) > 1:
        for index, target in enumerate(model.target_names):
            columns |= {f"{name}_{target}": part[:, index] for name, part in values.items()}
    return columns
