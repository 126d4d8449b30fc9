"""Model files of each released format must open whole and answer as they did. Never regenerate them.

All come from synthetic curves. Beside each are new examples and its answers on the day it was written.
"""

from pathlib import Path

import numpy as np
import pytest

import mws

FIXTURES = Path(__file__).with_name("fixtures")


def answers(model, x, **known):
    found = {"prediction": model.predict(x, **known), "sensitivity": model.sensitivity()}
    if model.classes is None:
        found["interval"] = np.array(model.predict_interval(x, **known))
    else:
        found["probabilities"] = model.predict_proba(x, **known)
    return found | (model.screen(x, **known)._asdict() if model.settings.screen else {})


@pytest.mark.parametrize("name", ["format1_values", "format1_classes", "format1_weights"])
def test_a_released_model_answers_as_it_did(name):
    model = mws.load(FIXTURES / f"{name}.npz")
    with np.load(FIXTURES / f"{name}_expected.npz") as file:
        expected = dict(file)
    known = {"confounds": {"age": expected.pop("age")}} if "age" in expected else {}
    found = answers(model, expected.pop("x"), **known)
    assert found.keys() == expected.keys()
    for key, values in expected.items():
        if values.dtype.kind == "f":
            np.testing.assert_allclose(found[key], values, rtol=1e-6, atol=1e-6 * np.abs(values).max())
        else:
            np.testing.assert_array_equal(found[key], values)


def test_a_released_model_still_grows():
    model = mws.load(FIXTURES / "format1_classes.npz")
    x = model.training.x[:2] + 0.01
    grown = model.update(x, model.training.y[:2], groups=[90, 91], confounds={"age": [40.0, 50.0]})
    assert len(grown.training.y) == len(model.training.y) + 2
    np.testing.assert_array_equal(grown.classes, model.classes)
