"""Finished rows on disk, so that a run resumes."""

import json
from collections.abc import Callable
from pathlib import Path

import joblib

from experiments.accuracy.measures import Measures
from mws.outputs import replacing


def cached(path: Path, inputs: object, measure: Callable[[], Measures]) -> Measures:
    """Returns what `path` holds if it came from the same `inputs`, and otherwise measures again."""
    key = joblib.hash(inputs)
    if not path.exists() or json.loads(path.read_text())["key"] != key:
        text = json.dumps({"key": key, "measures": measure()})
        with replacing(path) as temporary:
            temporary.write_text(text)
    return json.loads(path.read_text())["measures"]
