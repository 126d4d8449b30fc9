import subprocess
import sys

import numpy as np
import pytest

import mws
from mws import InputError
from mws.data.phantom import pet_phantom
from mws.study.fold import Fold
from mws.study.screening import fallback_multiple, residual_images, screen
from mws.study.screening_limits import calibrate
from mws.study.splits import codes_of
from mws.study.wild_cells import find_wild_cells


def calibration_of(x, units=None):
    rows = np.arange(len(x))
    return calibrate(Fold(x, rows), rows if units is None else codes_of(units), find_wild_cells(x), True)


def screener(x, units=None):
    calibration = calibration_of(x, units)
    return lambda new, level=0.05: screen(calibration, new, x, level)


def study(seed, subjects, scans, inputs=300):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(subjects), scans)
    factors = rng.normal(size=(len(groups), 4)) + rng.normal(size=(subjects, 4))[groups]
    own = rng.normal(size=(subjects, inputs))[groups]
    return 50 + factors @ rng.normal(size=(4, inputs)) + own + 0.3 * rng.normal(size=own.shape), groups


def test_scores_and_the_residual_image_match_least_squares():
    x, _ = study(0, 20, 1)
    centred, new = x[:15] - x[:15].mean(axis=0), x[15:] - x[:15].mean(axis=0)
    expected = np.linalg.lstsq(centred.T, new.T, rcond=1e-10)[0].T
    found = residual_images(calibration_of(x[:15]), x[15:], x[:15])
    np.testing.assert_allclose(found, new - expected @ centred, atol=1e-9)
    result = screener(x[:15])(x[15:])
    np.testing.assert_allclose(result.distance, np.linalg.norm(new - expected @ centred, axis=1))
    np.testing.assert_allclose(result.leverage, np.sum(expected**2, axis=1))
    np.testing.assert_allclose(np.sin(result.elevation), result.distance / np.linalg.norm(new, axis=1))


@pytest.mark.parametrize(
    ("subjects", "scans", "inputs"), [(8, 6, 300), (45, 2, 300), (60, 1, 300), (60, 1, 10), (15, 1, 300)]
)
def test_unseen_subjects_are_accepted_at_the_stated_rate(subjects, scans, inputs):
    rejected = []
    for seed in range(60):
        x, groups = study(seed, subjects + 20, scans, inputs)
        known = groups < subjects
        rejected.append(1 - screener(x[known], groups[known])(x[~known]).accepted.mean())
    assert np.mean(rejected) <= 0.05 + 2 * np.std(rejected) / np.sqrt(60)


def test_the_level_is_split_between_two_scores():
    results = [screener(x[:60])(x[60:], level=0.2) for x, _ in (study(seed, 160, 1) for seed in range(40))]
    p_value, accepted = (
        np.hstack([getattr(found, name) for found in results]) for name in ("p_value", "accepted")
    )
    assert 0.08 < np.mean(p_value <= 0.2) < 0.2  # half the level if one score decides, less sampling error
    np.testing.assert_array_equal(accepted, p_value > 0.2)


def test_new_scans_of_known_subjects_are_accepted():
    phantom, new = pet_phantom(0, (9, 17, 21)), np.arange(64) % 8 == 3
    assert screener(phantom.x[~new], phantom.subject[~new])(phantom.x[new]).accepted.all()


def test_calibrating_by_scan_rejects_new_subjects_and_by_subject_does_not():
    phantom = pet_phantom(0, (9, 17, 21))
    known, new = phantom.x[:56], phantom.x[56:]
    assert not screener(known)(new).accepted.any()
    assert screener(known, phantom.subject[:56])(new).accepted.all()


@pytest.mark.parametrize(("subjects", "scans", "inputs"), [(8, 6, 300), (60, 1, 300), (150, 1, 40)])
def test_unfamiliar_examples_are_rejected(subjects, scans, inputs):
    x, groups = study(1, subjects + 10, scans, inputs)
    known, new = x[groups < subjects], x[groups >= subjects]
    judge, mean = screener(known, groups[groups < subjects]), known.mean(axis=0)
    _, singular, images = np.linalg.svd(known - mean, full_matrices=False)
    assert not judge(mean + 5 * (new - mean)).accepted.any()
    for component in (0, 7):
        assert not judge(
            new + 10 * singular[component] / np.sqrt(len(known)) * images[component]
        ).accepted.any()
    assert judge(np.vstack([mean + 1e-6 * new[0], known[:3]])).accepted.all()


def test_with_few_groups_the_p_value_stops_at_its_floor_and_the_multiple_decides():
    x, groups = study(0, 8, 4)
    calibration = calibration_of(x, groups)._replace(elevation=np.full(32, np.pi / 2), profile=None)
    outward = np.linalg.svd(x - x.mean(axis=0))[2][-1]
    distances = calibration.distance.max() * fallback_multiple(8) * np.array([0.99, 1.01])
    result = screen(calibration, x.mean(axis=0) + distances[:, None] * outward, x)
    np.testing.assert_allclose(result.p_value, 2 / 9)
    assert result.accepted.tolist() == [True, False]
    assert [round(fallback_multiple(units), 2) for units in (3, 8, 20, 39)] == [1.47, 1.28, 1.11, 1]


def test_alone_or_in_a_batch_gives_the_same_result():
    x, _ = study(2, 60, 1)
    judge, new = screener(x[:45]), np.vstack([x[45:], 1.01 * x[45:]])
    batch = np.array(judge(new)[:-1], float)
    assert 0 < batch[-1].mean() < 1
    np.testing.assert_allclose(np.hstack([judge(row[None])[:-1] for row in new]), batch, rtol=1e-9)


def test_bad_level():
    with pytest.raises(InputError, match="between 0 and 1"):
        screener(np.eye(3))(np.eye(3), level=5)


def test_screening_imports_neither_jax_nor_scipy():
    code = "import sys, mws.study.screening; assert not {'jax', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_real_examples_are_accepted_and_shuffled_ones_rejected(real_data):
    rng, rates = np.random.default_rng(0), []
    for file in sorted(real_data.glob("sets/*.npz")):
        data = dict(np.load(file))
        x, verdicts = data["x"].astype(float), []
        for held_out in (folds == fold for folds in data["folds"][:1] for fold in np.unique(folds)):
            known = {name: data[name][~held_out] for name in ("x", "y", "groups") if name in data}
            judge = mws.fit(**known, method="linear", views="raw").screen
            verdicts.append([judge(new).accepted for new in (x[held_out], rng.permuted(x[held_out], axis=1))])
        rates.append(1 - np.hstack(verdicts).mean(axis=1))
    real, shuffled = np.mean(rates, axis=0)
    print(f"Rejected over {len(rates)} sets: {real:.1%} of real examples, {shuffled:.1%} of shuffled ones")
    assert real <= 0.08 and shuffled >= 0.95
