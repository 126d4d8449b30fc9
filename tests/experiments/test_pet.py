import json

import numpy as np
import pytest

from experiments.pet import __main__ as pet
from experiments.pet.studies import phantom_study, table_study
from mws import InputError
from mws.data.phantom import pet_phantom


def test_the_protocol_runs_on_a_table_of_scans(tmp_path):
    phantom = pet_phantom(0, (9, 17, 21))
    np.savez(tmp_path / "scans.npz", x=phantom.x, y=phantom.frequency, groups=phantom.subject)
    pet.run(table_study(str(tmp_path / "scans.npz"), None, seeds=2), tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert len(list(tmp_path.glob("figure*.png"))) == 5 and (tmp_path / "network_of_35.png").exists()
    assert (summary["split"], summary["dimensions"], summary["parameters"]) == ([48, 8, 8], 47, 148)
    assert summary["top_component"] == {"8": 2}
    assert min(summary["group_share"][:7]) > 0.8


def test_a_short_table_is_refused(tmp_path):
    np.savez(tmp_path / "few.npz", x=np.random.default_rng(0).normal(size=(12, 30)), y=np.arange(12.0))
    with pytest.raises(InputError, match="16 or more"):
        table_study(str(tmp_path / "few.npz"), None, seeds=2)


def test_each_seed_has_its_own_phantom_with_the_outlier_in_training(tmp_path):
    study = phantom_study(2, (9, 17, 21))
    for seed in range(2):
        phantom = pet_phantom(seed, (9, 17, 21))
        np.testing.assert_allclose(study.plain[seed], phantom.x @ phantom.x.T, rtol=1e-4)
        assert study.splits.training[seed, phantom.outlier]
    summary = pet.run(study, tmp_path, method="magnitude", decay=1e3, units=1)
    assert summary["parameters"] == 47 + 3 and summary["unpruned_training_error"]["mean"] > 0.9
