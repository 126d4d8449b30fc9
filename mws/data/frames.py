"""Recognises pandas, polars and nibabel objects without importing their libraries."""

from typing import Any

import numpy as np


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "to_numpy")


def is_image(value: Any) -> bool:
    return hasattr(value, "dataobj") or hasattr(value, "darrays")


def frame_columns(frame: Any) -> list[tuple[str, Any]]:
    """Returns a frame's (name, series) pairs."""
    series = frame.get_columns() if hasattr(frame, "get_columns") else [column for _, column in frame.items()]
    return list(zip(map(str, frame.columns), series, strict=True))


def index_of(value: Any) -> np.ndarray | None:
    """Returns a pandas object's row names as text, unless they only count the rows."""
    index = getattr(value, "index", None)
    if index is None or not hasattr(index, "to_numpy"):
        return None
    names = np.array([str(name) for name in index], str)
    return None if index.name is None and np.array_equal(names, np.arange(len(names)).astype(str)) else names


def is_absent(values: np.ndarray) -> np.ndarray:
    """Returns where an array holds None, NaN, infinity, NaT, pandas' NA or empty text."""
    if values.dtype.kind in "fMm":
        return ~np.isfinite(values)
    if values.dtype.kind in "biu":
        return np.zeros(values.shape, bool)
    absent = [
        not value.strip()
        if isinstance(value, str)
        else str(value) in ("None", "nan", "inf", "-inf", "NaT", "<NA>")
        for value in values.ravel().tolist()
    ]
    return np.array(absent, bool).reshape(values.shape)
