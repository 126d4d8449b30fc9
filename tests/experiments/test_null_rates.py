import numpy as np

from experiments import null_rates


def test_the_experiment_runs_and_the_phantom_is_recovered_on_its_own_grid(tmp_path):
    summary = null_rates.run(tmp_path, sets=1, signal_sets=1, shape=(9, 17, 21), method="linear")
    assert set(summary["null"]) == set(summary["signal"]) == set(null_rates.DESIGNS)
    assert (tmp_path / "p_values.png").exists()
    assert summary["phantom"]["correlation"] > 0.8
    assert summary["phantom"]["same_shape_and_affine"]


def test_only_the_between_subject_design_has_one_label_a_subject():
    for design, constant in (("within-subject", False), ("between-subject", True)):
        _, y, groups = null_rates.simulate(np.random.default_rng(0), null_rates.DESIGNS[design], 0, 0.0)
        assert all((np.ptp(y[groups == group]) == 0) == constant for group in np.unique(groups))
