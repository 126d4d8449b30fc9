"""Ordinary studies that would give a false result, or misplaced trust, if nothing checked them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold, cross_validate

import mws
from mws.data import from_arrays
from mws.data.writing import write_table
from mws.sklearn import MWSRegressor
from mws.study import depth
from mws.study.plan import make_plan
from mws.study.splits import splits_none
from mws.views.view import VIEWS

P, ROWS = 48, np.arange(48)
SAMPLES = ROWS // 3
LINEAR = {"method": "linear", "permutations": 99}


def replicates(seed=0):
    """Three nearly equal rows for each sample, and a target that the inputs know nothing of."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(16, 60))[SAMPLES] + 0.1 * rng.normal(size=(P, 60)), rng.normal(size=16)[SAMPLES]


def signal(seed=0, count=P, noise=0.1):
    rng = np.random.default_rng(seed)
    causes = rng.normal(size=(count, 3))
    x = causes @ rng.normal(size=(3, 60)) + 0.6 * rng.normal(size=(count, 60))
    return x, causes[:, 0] + noise * rng.normal(size=count)


def read(tmp_path, x, **columns):
    write_table(tmp_path / "t.csv", columns | {str(900 + 2 * k): column for k, column in enumerate(x.T)})
    return mws.read(tmp_path / "t.csv", target="y")


def plan_of(data):
    return make_plan(data, mws.Settings())


@pytest.mark.parametrize(
    ("columns", "reason"),
    [
        ({"id": [f"r{k}" for k in ROWS], "jar": [f"J{k}" for k in SAMPLES]}, "share a value of 'jar'"),
        ({"id": [f"W{k // 3}_{k % 3}" for k in ROWS]}, "IDs with one stem"),
        ({"id": [f"{'abc'[k % 3]}-cow{k // 3}-nir" for k in ROWS]}, "IDs with one stem"),
        ({"id": [f"W{k}" for k in SAMPLES]}, "share an ID"),
        ({}, "same target value"),
    ],
)
def test_replicates_are_found_and_kept_together(tmp_path, columns, reason):
    (x, y), order = replicates(), np.random.default_rng(1).permutation(P)
    y = y + 0.01 * np.sin(ROWS) * bool(columns)  # so that only the column tells
    shuffled = {name: np.array(values)[order] for name, values in (columns | {"y": y}).items()}
    result = mws.evaluate(read(tmp_path, x[order], **shuffled), **LINEAR)
    assert reason in result.findings[0] and splits_none(result.folds, SAMPLES[order])
    assert result.score < 0.2 and not result.has_skill


def test_visits_joined_to_one_row_of_labels_stay_together(tmp_path):
    import nibabel

    x, y = replicates(2)
    for row, volume in enumerate(x.reshape(P, 3, 4, 5)):
        nibabel.save(
            nibabel.Nifti1Image(volume, np.eye(4)), tmp_path / f"sub-{row // 3:02}_ses-{row % 3}.nii"
        )
    write_table(tmp_path / "p.csv", {"participant_id": [f"sub-{k:02}" for k in range(16)], "ill": y[::3] > 0})
    plan = plan_of(mws.read(tmp_path / "p.csv", images=str(tmp_path / "*.nii"), target="ill"))
    assert plan.units.max() == 15 and splits_none(plan.units, SAMPLES)


@pytest.mark.parametrize("levels", [[0, 1, 2, 5, 10, 20, 50, 100], range(1, 9), [*"abcdefgh"], [1, 2]])
def test_doses_and_classes_are_never_units(levels):
    codes, rng = ROWS * len(levels) // P, np.random.default_rng(3)
    x = 3 * rng.normal(size=(len(levels), 60))[codes] + rng.normal(size=(P, 60))
    assert not plan_of(from_arrays(x, np.array(levels)[codes])).grouped


def test_a_batch_that_tracks_the_label_is_a_finding_and_no_unit(tmp_path):
    x, y = signal()
    plan = plan_of(read(tmp_path, x, id=[f"s{k}" for k in ROWS], plate=np.where(y > 0, "early", "late"), y=y))
    assert not plan.grouped and "'plate' tracks the target" in plan.findings[0]


def test_inferred_groups_protect_the_inner_folds_of_an_estimator():
    x, y = replicates(4)
    found = cross_validate(
        MWSRegressor(method="linear"),
        x,
        y,
        groups=SAMPLES,
        cv=GroupKFold(4),
        return_estimator=True,
        return_indices=True,
    )
    held = []
    for estimator, rows in zip(found["estimator"], found["indices"]["test"], strict=True):
        low, high = estimator.model_.predict_interval(x[rows])
        held += list((low <= y[rows]) & (y[rows] <= high))
    assert np.mean(held) > 0.8


def test_blocks_within_given_runs_are_permuted_whole():
    false_maps = 0
    for seed in range(12):
        rng, blocks = np.random.default_rng(seed), np.arange(96) // 4
        x = rng.normal(size=(24, 60))[blocks] + 0.5 * rng.normal(size=(96, 60))
        y = rng.permuted(np.tile([*"aaabbb"], (4, 1)), axis=1).ravel()[blocks]
        result = mws.evaluate(x, y, groups=blocks // 6, **LINEAR)
        assert result.permutation.scheme == "of whole blocks within groups"
        false_maps += result.significance.corrected_p.min() <= 0.05
    assert false_maps <= 2


def test_sites_coded_as_numbers_are_removed_as_sites():
    rng, site = np.random.default_rng(5), ROWS % 10
    x, y = (rng.normal(size=(10, k))[site] + 0.3 * rng.normal(size=(P, k)) for k in (60, 1))
    coded, named = (
        mws.evaluate(x, y[:, 0], confounds={"site": s}, **LINEAR) for s in (site + 1, site.astype(str))
    )
    assert not coded.has_skill and coded.score < 0.1 and not named.has_skill


def test_an_age_beyond_the_known_ones_is_corrected_by_the_trend():
    (x, y), age = signal(6, P + 20), np.append(8 + ROWS % 5, [13] * 20)
    x = x + age[:, None] * np.random.default_rng(6).normal(size=60)
    model = mws.fit(x[:P], y[:P], confounds={"age": age[:P]}, method="linear")
    low, high = model.predict_interval(x[P:], confounds={"age": age[P:]})
    assert np.mean((low <= y[P:]) & (y[P:] <= high)) >= 0.75


def test_held_out_sites_are_not_said_to_be_corrected():
    site = np.array([*"abcd"])[ROWS % 4]
    result = mws.evaluate(*signal(), groups=site, confounds={"site": site}, **LINEAR)
    assert "could not be removed" in result.findings[-1] and "not corrected" in " ".join(result.verdict)
    assert "were removed" not in " ".join(result.verdict)


def shallow_cases(seed):
    """Counts that differ between the classes by their depth alone."""
    rng, y = np.random.default_rng(seed), ROWS % 2
    rates = rng.lognormal(1, 2, 600) * rng.gamma(8, 1 / 8, (P, 600))
    return rng.poisson(rates * np.where(y, 0.5, 1)[:, None] * rng.lognormal(0, 0.1, (P, 1))), y


def test_sequencing_depth_is_taken_out():
    x, y = shallow_cases(0)
    result = mws.evaluate(x, y, permutations=99)
    assert not result.has_skill and "depth tracks the label" in result.findings[0]
    assert mws.evaluate(x, y, depth="off", **LINEAR).auc.value > 0.95


@pytest.mark.parametrize("view", [name for name in VIEWS if name != "ssm"])
def test_no_view_reads_the_depth_of_null_counts(view):
    options = {"members": "linear,wide", "views": view, "permutations": 0}
    assert np.mean([mws.evaluate(*shallow_cases(seed), **options).auc.value for seed in range(4)]) < 0.62


def test_logarithms_do_not_read_the_depth_either():
    studies = ((x[:, x.min(axis=0) > 15], y) for x, y in map(shallow_cases, range(4)))
    options = {"method": "linear", "views": "ssm", "depth": "on", "permutations": 0}
    assert np.mean([mws.evaluate(*study, **options).auc.value for study in studies]) < 0.62


def test_genotypes_and_spectra_keep_their_totals():
    rng, peak = np.random.default_rng(7), np.exp(-(np.linspace(-3, 3, 600) ** 2))
    for x in rng.binomial(2, 0.3, (P, 600)), rng.poisson(rng.uniform(1e3, 1e5, (P, 1)) * peak):
        assert not depth.holds_counts(from_arrays(x, ROWS))


def test_a_rare_class_is_judged_by_auc_and_found_at_the_balanced_threshold():
    rng, y = np.random.default_rng(7), np.where(np.arange(300) % 10, "control", "case")
    x = rng.normal(size=(300, 30)) + 1.0 * np.outer(y == "case", np.arange(30) < 6)
    result = mws.evaluate(x[:100], y[:100], positive="case", **LINEAR)
    assert result.has_skill and result.score < 0.95 and "AUC" in result.verdict[0]
    assert f"AUC of {result.permutation.observed:.3f}, with p =" in result.verdict[1]
    assert min(result.metrics["sensitivity"], result.metrics["specificity"]) >= 0.6
    found = [np.mean(result.model.predict(x[100::10], balanced=each) == "case") for each in (False, True)]
    assert found[0] < 0.6 <= found[1]
    other = mws.evaluate(x[:100], y[:100], positive="control", **LINEAR)
    assert result.maps["pattern"].values[0, :6].mean() > 0 > other.maps["pattern"].values[0, :6].mean()


def test_scores_by_group_stand_beside_a_pooled_score():
    rng, site = np.random.default_rng(9), ROWS // 8
    x, y = site[:, None] * rng.normal(size=60) + rng.normal(size=(P, 60)), site + 0.5 * rng.normal(size=P)
    result = mws.evaluate(x, y, groups=site, **LINEAR)
    worse = sum(row["score"] <= 0 for row in result.by_group)
    assert (
        result.score > 0.7
        and worse >= 3
        and f"no better than chance in {worse} of 6" in " ".join(result.verdict)
    )


def test_one_strong_component_is_no_reproducible_map():
    rng = np.random.default_rng(10)
    x = 10 * np.outer(rng.normal(size=P), rng.normal(size=60)) + rng.normal(size=(P, 60))
    halves = mws.evaluate(x, rng.normal(size=P), **LINEAR).split_half
    assert halves.p_value[0] > 0.05 and np.abs(halves.z).max() < 4
    assert mws.evaluate(*signal(), **LINEAR).split_half.p_value[0] <= 0.05


@pytest.mark.parametrize(("subjects", "each"), [(3, 10), (5, 6)])
def test_intervals_hold_for_new_subjects_when_there_are_few(subjects, each):
    held, count = [], subjects * each
    for seed in range(100):
        rng, groups = np.random.default_rng(seed), np.arange(count + 200) // each
        x, y = signal(seed, len(groups), noise=0.3)
        x, y = x + rng.normal(size=(100, 60))[groups], y + 0.5 * rng.normal(size=100)[groups]
        low, high = mws.fit(x[:count], y[:count], groups=groups[:count], method="linear").predict_interval(
            x[count:]
        )
        held.append(np.mean((low <= y[count:]) & (y[count:] <= high)))
    assert 0.87 <= np.mean(held) <= 0.97


def test_the_scores_interval_holds_with_thirty_examples():
    held = []
    for seed in range(100):
        x, y = signal(seed, 1030, noise=0.7)
        result = mws.evaluate(x[:30], y[:30], method="linear", permutations=0)
        truth = 1 - np.mean((result.model.predict(x[30:]) - y[30:]) ** 2) / y[30:].var()
        held.append(result.interval[0] <= truth <= result.interval[1])
    assert np.mean(held) >= 0.92


def test_statistical_maps_use_the_view_that_the_model_saw():
    x, y = signal(11)
    x = np.exp(x / 3) * np.random.default_rng(11).lognormal(0, 1, (P, 1))
    seen = np.log(x) - np.log(x).mean(axis=1, keepdims=True)
    found = mws.evaluate(x, y, views="ssm", **LINEAR).significance.correlation[0]
    assert_allclose(found, np.corrcoef(y, seen.T)[0, 1:], atol=1e-6)


def test_a_gap_is_information():
    x, y = np.random.default_rng(12).normal(20, 1, (P, 60)), ROWS % 2
    x[y == 1, :2] = np.nan
    test = mws.evaluate(x, y, impute=True, **LINEAR).significance
    assert (
        set(np.argsort(-np.abs(test.correlation[0]))[:2]) == {0, 1}
        and (test.corrected_p[0, :2] == 0.01).all()
    )


def test_the_folds_and_the_saved_model_obey_one_plan(monkeypatch):
    from mws.study import lineup, training

    x, y = signal()
    monkeypatch.setattr(lineup, "BUDGETS", (lineup.Size(P, 60, 1).operations(3, 0.5) * 5.9,) * 2)  # at a step
    stack, shapes = training.fit_stack, set()

    def recording(*arrays, **static):
        shapes.add((arrays[1].shape[1], static["members"]))
        return stack(*arrays, **static)

    monkeypatch.setattr(training, "fit_stack", recording)
    mws.evaluate(x, y, members="linear", permutations=0)
    assert len(shapes) == 1


def test_each_target_uses_all_of_its_examples():
    x, y = signal(13)
    targets = pd.DataFrame({"a": np.where(ROWS % 3, y, np.nan), "b": np.where(ROWS % 3 - 1, -y, np.nan)})
    result = mws.evaluate(x, targets, **LINEAR)
    alone = mws.fit(x[ROWS % 3 > 0], y[ROWS % 3 > 0], method="linear")
    assert len(result.predictions) == P and min(result.metrics["r2"]) > 0.95
    assert_allclose(result.model.predict(x)[:, 0], alone.predict(x), atol=0.02)


def test_one_wild_cell_is_named_and_does_not_blind_screening():
    x, y = signal(14, P + 20)
    x[7, 5] = -999
    result = mws.evaluate(x[:P], y[:P], **LINEAR)
    assert "'8'" in result.findings[0] and "-999" in result.findings[0]
    assert not result.model.screen(np.random.default_rng(0).normal(0, 2, (20, 60))).accepted.any()
    assert result.model.screen(x[P:]).accepted.mean() >= 0.8


def test_a_noisy_end_of_the_spectrum_hides_no_new_band():
    rng, axis = np.random.default_rng(15), np.linspace(0, 1, 320)
    heights = rng.normal(size=(P + 20, 3))
    x = heights @ np.cos(np.outer([2, 5, 9], axis)) + rng.normal(size=(P + 20, 320)) * np.where(
        axis > 0.85, 0.3, 0.003
    )
    model = mws.fit(x[:P], heights[:P, 0], method="linear")
    screening = model.screen(x[P:] + 0.1 * np.exp(-(((axis - 0.4) / 0.02) ** 2)))
    assert all("unfamiliar feature" in reason for reason in screening.reason)
    assert model.screen(x[P:]).accepted.mean() >= 0.8


def test_a_prediction_beyond_the_training_targets_is_rejected_unless_it_cannot_be_made():
    (x, y), age = signal(16, P + 8), np.cos(np.arange(P + 8))
    low, high = np.split(np.argsort(y), [P])
    high = high[y[high] > y[low].max() + 0.5]
    model = mws.fit(x[low], y[low], confounds={"age": age[low]}, method="linear")
    assert all(
        "above the range" in reason for reason in model.screen(x[high], confounds={"age": age[high]}).reason
    )
    assert high.size and "range" not in "".join(model.screen(x[high]).reason)


def test_a_mistyped_reference_is_named_with_the_score_without_it():
    x, y = signal(17)
    result = mws.evaluate(x, np.where(ROWS == 4, (88 + y) / 10, 88 + y), **LINEAR)
    assert (
        result.doubtful.tolist() == [4]
        and len(result.predictions) == P
        and result.score_without_doubtful > 0.95
    )
    assert f"{result.score:z.3f} with it, and {result.score_without_doubtful:.3f} when" in result.findings[-1]


def test_several_wrong_references_are_named():
    x, y = signal(18)
    assert set(mws.evaluate(x, y + 1.5 * np.isin(ROWS, [3, 20, 41]), **LINEAR).doubtful) == {3, 20, 41}
    assert not mws.evaluate(x, y, **LINEAR).findings


@pytest.mark.parametrize(
    ("name", "column"), [("mayonnaise", True), ("fishoil_iodine", True), ("fishoil_iodine", False)]
)
def test_real_replicates_are_regrouped(real_data, tmp_path, name, column):
    study = np.load(next(real_data.glob(f"sets/{name}*.npz")))
    columns = {"sample": np.char.add("s", study["groups"].astype(str))} if column else {}
    units = plan_of(
        read(tmp_path, study["x"], id=[f"r{k}" for k in range(len(study["y"]))], **columns, y=study["y"])
    ).units
    assert splits_none(units, study["groups"]) and units.max() + 1 >= 0.9 * len(np.unique(study["groups"]))
