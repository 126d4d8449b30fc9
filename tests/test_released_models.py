"""Model files of each released format must open whole and answer as they did. Never regenerate them.

All come from synthetic data. Beside each are new examples and its answers on the day it was written.
"""

from pathlib import Path

import numpy as np
import pytest

import mws

FIXTURES = Path(__file__).with_name("fixtures")
NAMES = [
    *(f"format1_{kind}" for kind in ("values", "classes", "weights")),
    *(f"format2_{kind}" for kind in ("values", "classes", "weights", "counts", "transferred")),
]


def answers(model, x, **known):
    found = {"prediction": model.predict(x, **known), "sensitivity": model.sensitivity()}
    if model.classes is None:
        found["interval"] = np.array(model.predict_interval(x, **known))
    else:
        found["probabilities"] = model.predict_proba(x, **known)
    return found | (model.screen(x, **known)._asdict() if model.settings.screen else {})


@pytest.mark.parametrize("name", NAMES)
def test_a_released_model_answers_as_it_did_even_once_saved_again(name, tmp_path):
    mws.load(FIXTURES / f"{name}.npz").save(tmp_path / "again.npz")
    with np.load(FIXTURES / f"{name}_expected.npz") as file:
        expected = dict(file)
    known = {"confounds": {"age": expected.pop("age")}} if "age" in expected else {}
    x = expected.pop("x")
    for path in FIXTURES / f"{name}.npz", tmp_path / "again.npz":
        found = answers(mws.load(path), x, **known)
        assert set(found) - {"reason"} == set(expected) - {"reason"}  # format 1 gave no reasons
        for key, values in expected.items():
            if values.dtype.kind == "f":
                np.testing.assert_allclose(found[key], values, rtol=1e-6, atol=1e-6 * np.abs(values).max())
            else:
                np.testing.assert_array_equal(found[key], values)


@pytest.mark.parametrize("version", [1, 2])
def test_a_released_model_still_grows(version):
    model = mws.load(FIXTURES / f"format{version}_classes.npz")
    x = model.training.x[:2] + 0.01
    grown = model.update(x, model.training.y[:2], groups=[90, 91], confounds={"age": [40.0, 50.0]})
    assert len(grown.training.y) == len(model.training.y) + 2
    np.testing.assert_array_equal(grown.classes, model.classes)
