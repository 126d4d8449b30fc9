"""What must hold for a score, a p-value, a verdict and a map to be believed."""

import tracemalloc

import jax
import numpy as np
import pytest
from sklearn.linear_model import Ridge

import mws
from mws.core.ridge import DECAYS
from mws.data.phantom import pet_phantom
from mws.study.permutation import permuted_orders

P = 48
GROUPS = np.arange(P) // 4


def study(seed=0, inputs=200, noise=0.3):
    rng = np.random.default_rng(seed)
    causes = rng.normal(size=(P + 12, 4))
    x = causes @ rng.normal(size=(4, inputs)) + rng.normal(size=(P + 12, inputs))
    y = causes[:, 0] + noise * rng.normal(size=P + 12)
    return x[:P], y[:P], x[P:]


def subjects(seed):
    rng = np.random.default_rng(seed)
    return 3 * rng.normal(size=(12, 200))[GROUPS] + rng.normal(size=(P, 200)), rng.normal(size=12)[GROUPS]


def test_an_example_alone_gets_its_answer_in_a_batch():
    x, y, new = study()
    model = mws.fit(x, y)
    for index in (0, 7):
        alone = new[index : index + 1]
        np.testing.assert_allclose(model.predict(alone), model.predict(new)[index], rtol=1e-9)
        np.testing.assert_allclose(
            np.ravel(model.predict_interval(alone)), np.array(model.predict_interval(new))[:, index]
        )
        assert model.screen(alone).reason == model.screen(new).reason[index]
        for one, many in zip(model.screen(alone)[:-1], model.screen(new)[:-1], strict=True):
            np.testing.assert_allclose(one, many[index])


def test_pure_noise_gets_a_chance_score_and_is_told_so():
    rng = np.random.default_rng(0)
    result = mws.evaluate(rng.normal(size=(P, 200)), rng.normal(size=P))
    assert result.score < 0.05 and result.p_value > 0.05 and not result.has_skill
    assert result.verdict[0].startswith("No skill was found")


def test_predictions_on_noise_are_nearly_as_good_as_the_mean():
    rng, ours, means = np.random.default_rng(1), [], []
    for _ in range(12):
        x, y = rng.normal(size=(P + 200, 200)), rng.normal(size=P + 200)
        ours.append((mws.fit(x[:P], y[:P]).predict(x[P:]) - y[P:]) ** 2)
        means.append((y[:P].mean() - y[P:]) ** 2)
    assert np.sqrt(np.mean(ours) / np.mean(means)) < 1.05


def test_a_meaningless_label_of_subjects_scores_at_chance():
    x, y = subjects(2)
    result = mws.evaluate(x, y, groups=GROUPS)
    assert result.score < 0.1 and not result.has_skill
    # The inner folds are honest too, or the model would expect tiny errors.
    assert np.mean(result.high - result.low) > 2 * y.std()
    assert mws.evaluate(x, y, method="linear", permutations=0, infer_groups=False).score > 0.9


@pytest.mark.parametrize("drift", [0, 0.01])  # as age does between visits
def test_a_real_effect_between_subjects_is_significant(drift):
    x, y = subjects(3)
    x, y = x + 4 * y[:, None] * (np.arange(200) < 80), y + drift * (np.arange(P) % 4)
    result = mws.evaluate(x, y, groups=GROUPS, method="linear")
    assert result.p_value < 0.01 and result.permutation.scheme == "between whole groups"


def test_copies_share_a_fold_and_are_counted():
    rng, rows = np.random.default_rng(4), np.arange(P) % 24
    result = mws.evaluate(rng.normal(size=(24, 200))[rows], rng.normal(size=24)[rows])
    np.testing.assert_array_equal(result.folds[:24], result.folds[24:])
    assert result.summary()["duplicates"] == 24 and not result.has_skill


def test_a_confound_that_tracks_the_label_is_removed():
    rng = np.random.default_rng(5)
    age = rng.normal(size=P)
    x, y = age[:, None] * rng.normal(size=200) + rng.normal(size=(P, 200)), age + 0.3 * rng.normal(size=P)
    assert mws.evaluate(x, y, method="linear").score > 0.8
    result = mws.evaluate(x, y, confounds={"age": age})
    assert result.score < 0.1 and result.baselines["confounds"] > 0.8 and not result.has_skill


@pytest.mark.parametrize("options", [{}, {"impute": True, "confounds": {"age": np.sin(np.arange(P))}}])
def test_a_fold_is_predicted_by_a_model_that_never_saw_it(options):
    x, y, _ = study(6)
    x = x.cumsum(axis=1)  # smooth, so that every view takes part
    x[:, 3] = GROUPS == 0  # constant, but for one fold
    if options:
        x[[1, 20], 5] = np.nan
    result = mws.evaluate(x, y, groups=GROUPS, permutations=0, **options)
    test = GROUPS == 0
    known, new = (
        {"confounds": {"age": np.sin(np.arange(P))[rows]}} if options else {} for rows in (~test, test)
    )
    model = mws.fit(x[~test], y[~test], groups=GROUPS[~test], **options | known)
    np.testing.assert_allclose(result.predictions[test], model.predict(x[test], **new), atol=1e-5)
    np.testing.assert_allclose(result.high[test], model.predict_interval(x[test], **new)[1], atol=1e-5)


def test_ridge_and_each_permutation_are_tuned_as_by_brute_force():
    x, y, _ = study(7, inputs=30, noise=1)
    groups = np.arange(P) // 12
    result = mws.evaluate(x, y, groups=groups, method="linear", permutations=2)
    orders = permuted_orders(result.plan.exchange, 2, 0)

    def nested(labels):
        predictions = np.zeros(P)
        for outer in range(4):
            train, trials = groups != outer, []
            for view in (x / x[train].std(axis=0), x):
                view = view / np.sqrt(view[train].var(axis=0).sum())
                for decay in DECAYS:

                    def predict(seen, unseen, view=view, decay=decay):
                        return Ridge(decay, solver="svd").fit(view[seen], labels[seen]).predict(view[unseen])

                    splits = [(train & (groups != k), groups == k) for k in range(4) if k != outer]
                    error = sum(np.sum((predict(*split) - labels[split[1]]) ** 2) for split in splits)
                    trials.append((error, predict(train, ~train)))
            predictions[~train] = min(trials, key=lambda trial: trial[0])[1]
        return 1 - np.mean((predictions - labels) ** 2) / labels.var()

    assert result.baselines["ridge"] == pytest.approx(nested(y), abs=1e-6)
    assert result.permutation.null[1] == pytest.approx(nested(y[orders[2]]), abs=1e-6)


def test_the_full_model_can_be_permuted():
    x, y, _ = study(8)
    result = mws.evaluate(x, y, groups=GROUPS, method="linear", permutations=3, permute_full_model=True)
    order = permuted_orders(result.plan.exchange, 3, 0)[1]
    permuted = mws.evaluate(x, y[order], groups=GROUPS, method="linear", permutations=0)
    assert result.permutation.null[0] == pytest.approx(permuted.score)
    assert result.permutation.observed == pytest.approx(result.score) and result.p_value == 0.25


def test_centring_groups_removes_subject_offsets():
    x, y, _ = study(9)
    y = y - np.bincount(GROUPS, y)[GROUPS] / 4
    offsets = 30 * np.random.default_rng(9).normal(size=(12, 200))[GROUPS]
    plain, shifted = (
        mws.fit(rows, y, groups=GROUPS, method="linear", center_groups=True) for rows in (x, x + offsets)
    )
    np.testing.assert_allclose(
        shifted.predict(x, groups=GROUPS), plain.predict(x + offsets, groups=GROUPS), atol=1e-8
    )
    with pytest.raises(mws.InputError, match="Give the groups"):
        plain.predict(x)


def test_unseen_subjects_are_accepted_and_odd_examples_rejected():
    rejected = []
    for seed in range(8):
        phantom = pet_phantom(seed, (9, 17, 21))
        known = phantom.subject != seed
        x, y, groups = phantom.x[known], phantom.frequency[known], phantom.subject[known]
        model = mws.fit(x, y, groups=groups, method="linear")
        rejected.append(~model.screen(phantom.x[~known]).accepted)
    assert np.mean(rejected) <= 0.05
    space, mean, ordinary = mws.signal_space(x), x.mean(axis=0), phantom.x[~known][0]
    along = x[0] + 10 * np.sqrt(space.eigenvalues[0] / len(x)) * space.eigen_images(1)[0]
    assert not model.screen(np.array([mean + 5 * (ordinary - mean), along])).accepted.any()
    for_known = mws.fit(x, y, groups=groups, method="linear", new_examples_from="known")
    assert not for_known.screen(phantom.x[~known]).accepted.any()


def test_a_linear_map_reproduces_the_predictions_in_the_original_units():
    x, y, new = study(10)
    units = 10.0 ** np.random.default_rng(10).uniform(-3, 3, 200)
    result = mws.evaluate(x * units, y, method="linear", permutations=0)
    model, weights = result.model, result.maps["sensitivity"].values[0]
    np.testing.assert_allclose(
        (new - x.mean(axis=0)) * units @ weights + y.mean(), model.predict(new * units), atol=1e-8
    )
    slopes = np.polyfit(model.predict(x * units), x * units, 1)[0]
    np.testing.assert_allclose(result.maps["pattern"].values[0], slopes, rtol=1e-7)


def test_an_offset_on_float32_changes_nothing():
    x, y, new = study(11)
    x, new = ((rows / 2 + 10_000).astype(np.float32) for rows in (x, new))
    np.testing.assert_allclose(
        mws.fit(x, y).predict(new), mws.fit(x - 10_000, y).predict(new - 10_000), atol=1e-6
    )


def test_a_constant_input_has_no_weight():
    x, y, new = study(12)
    x[:, 9] = 0.1
    model = mws.fit(x, y)
    assert model.sensitivity()[0, 9] == 0
    np.testing.assert_array_equal(model.predict(new + 1e3 * (np.arange(200) == 9)), model.predict(new))


@pytest.mark.parametrize("inputs", [1, 3])
def test_more_examples_than_inputs(inputs):
    x = np.random.default_rng(13).normal(size=(P + 20, inputs))
    np.testing.assert_allclose(mws.fit(x[:P], x[:P].sum(axis=1)).predict(x[P:]), x[P:].sum(axis=1), atol=0.05)


def test_no_null_direction_is_amplified():
    rng = np.random.default_rng(14)
    causes, mixing = rng.normal(size=(P, 3)), rng.normal(size=(3, 200))
    x = (causes @ mixing).astype(np.float32)
    model = mws.fit(x, causes[:, 0] + 0.1 * rng.normal(size=P))
    assert np.abs(model.predict(x + 0.01 * rng.normal(size=x.shape)) - model.predict(x)).max() < 0.05


def test_the_papers_size_needs_no_square_array_and_its_pattern_is_the_activation():
    phantom = pet_phantom(0)
    tracemalloc.start()
    result = mws.evaluate(
        phantom.x, phantom.frequency, groups=phantom.subject, method="linear", permutations=99
    )
    pattern, significant = (result.maps[name].values[0] for name in ("pattern", "pattern_significant"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * phantom.x.nbytes
    assert np.corrcoef(pattern, phantom.activation)[0, 1] > 0.8
    assert significant[phantom.activation.argmax()] > 0 and result.reproducibility[0] > 0
    assert result.components.suspects.tolist() == [phantom.outlier]


def test_folds_decays_and_seeds_compile_nothing(caplog):
    x, y, _ = study(15)
    jax.clear_caches()
    was = jax.config.jax_log_compiles
    jax.config.update("jax_log_compiles", True)  # for all threads, unlike the context manager
    try:
        mws.evaluate(x, y, permutations=9)
        programs = [message for message in caplog.messages if message.startswith("Compiling")]
        caplog.clear()
        mws.evaluate(*study(16, inputs=90, noise=2)[:2], permutations=9, seed=5)
        mws.fit(x[:37], y[:37], seed=6)
    finally:
        jax.config.update("jax_log_compiles", was)
    assert 0 < len(set(programs)) <= 10
    assert not [message for message in caplog.messages if message.startswith("Compiling")]
