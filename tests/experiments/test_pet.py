import json

import numpy as np
import pytest

from experiments.pet import __main__ as pet
from mws import InputError
from mws.data.phantom import pet_phantom


def test_the_protocol_runs_on_a_table_of_scans(tmp_path):
    phantom = pet_phantom(0, (9, 17, 21))
    np.savez(tmp_path / "scans.npz", x=phantom.x, y=phantom.frequency, groups=phantom.subject)
    pet.run(pet.table_study(str(tmp_path / "scans.npz"), None), tmp_path, seeds=2)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert len(list(tmp_path.glob("figure*.png"))) == 5
    assert (summary["split"], summary["dimensions"], summary["parameters"]) == ([48, 8, 8], 47, 148)
    assert summary["top_component"] == {"8": 2}
    assert min(summary["group_share"][:7]) > 0.8


def test_a_short_table_is_refused(tmp_path):
    np.savez(tmp_path / "few.npz", x=np.random.default_rng(0).normal(size=(12, 30)), y=np.arange(12.0))
    with pytest.raises(InputError, match="16 or more"):
        pet.table_study(str(tmp_path / "few.npz"), None)
