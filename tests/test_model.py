import pickle

import jax
import numpy as np
import pytest

import mws
from mws.committee import MEMBERS
from mws.core.pls import pls_path
from mws.data import from_arrays
from mws.study import lineup
from mws.study.fitting import fit_model
from mws.study.permutation import permuted_orders

P = 48


def curves(seed=0, count=P + 60):
    """Three peaks on a sloping baseline, and their heights."""
    rng, axis = np.random.default_rng(seed), np.linspace(0, 1, 64)
    heights = rng.uniform(-1, 1, (count, 3))
    peaks = np.exp(-(((axis - np.array([[0.25], [0.5], [0.75]])) / 0.08) ** 2))
    return 5 + heights @ peaks + rng.normal(size=(count, 1)) * (1 + axis) / 3 + rng.normal(
        0, 0.01, (count, 64)
    ), heights


def gradient_by_differences(model):
    steps = 1e-5 * np.eye(len(model.mean_example))
    return (model.outputs(model.mean_example + steps) - model.outputs(model.mean_example - steps)).T / 2e-5


@pytest.mark.parametrize("view", ["snv", "arcsinh"])
def test_centred_inputs_have_the_gradient_of_a_typical_example(view):
    x, heights = curves()
    x = (x[:P] - x[:P].mean(axis=0)).round(6)
    model = mws.fit(x, heights[:P, 0], members="linear", views=view)
    typical, steps = x[np.argsort(x.std(axis=1))[P // 2]], 1e-6 * np.eye(x.shape[1])
    expected = (model.outputs(typical + steps) - model.outputs(typical - steps)).T / 2e-6
    np.testing.assert_allclose(model.sensitivity(), expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("kind", MEMBERS)
def test_each_member_learns_a_signal_and_no_noise_and_its_map_is_its_gradient(kind):
    x, heights = curves()
    y = np.tanh(2 * heights[:, 0])
    seen = y[:P] + 3 * (np.arange(P) == 5) * (kind == "robust")
    model = mws.fit(x[:P], seen, members=kind, views="slope")
    assert np.mean((model.predict(x[P:]) - y[P:]) ** 2) < 0.1 * y.var()
    expected = gradient_by_differences(model)
    np.testing.assert_allclose(model.sensitivity(), expected, atol=1e-4 * np.abs(expected).max())
    with jax.enable_x64(True):
        np.testing.assert_allclose(model.as_jax()(x[P:]), model.outputs(x[P:]), atol=1e-7)

    noise = np.random.default_rng(1).normal(size=(P, 65))
    inner = fit_model(from_arrays(noise[:, 1:], noise[:, 0]), model.settings)[1].inner
    assert np.mean((inner.outputs[:, 0] - noise[:, 0]) ** 2) > 0.75 * noise[:, 0].var()


def test_the_committee_beats_the_linear_net_on_a_curved_target():
    x, heights = curves(2)
    y = np.column_stack([np.tanh(3 * heights[:, 0]) + heights[:, 1] ** 2, 1000 * heights[:, 2]])
    committee, linear = (mws.fit(x[:P], y[:P], method=method) for method in ("committee", "linear"))
    errors = [
        np.mean((model.predict(x[P:]) - y[P:]) ** 2, axis=0) / y.var(axis=0) for model in (committee, linear)
    ]
    assert errors[0][0] < errors[1][0] / 4 and errors[0][1] < 0.01
    expected = gradient_by_differences(committee)
    np.testing.assert_allclose(committee.sensitivity() / [[1], [1000]], expected / [[1], [1000]], atol=1e-3)
    batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape("new, 64"), np.float32)
    exported = jax.export.deserialize(jax.export.export(jax.jit(committee.as_jax()))(batch).serialize())
    in_float32 = exported.call(x[P:].astype(np.float32))
    np.testing.assert_allclose((in_float32 - committee.outputs(x[P:])) / y.std(axis=0), 0, atol=1e-3)
    low, high = committee.predict_interval(x[P:], 0.9)
    assert 0.8 < np.mean((low <= y[P:]) & (y[P:] <= high)) < 1
    assert (committee.predict_interval(x[P:], 0.999)[1] > committee.predict_interval(x[P:], 0.97)[1]).all()


@pytest.mark.parametrize("labels", [[False, True], [-1.5, 4.0], ["=a", "b", "c"]])
def test_classes_come_back_as_given_with_useful_probabilities(labels):
    x, heights = curves(3)
    y = np.array(labels)[heights[:, : len(labels)].argmax(axis=1)]
    model = mws.fit(x[:P], y[:P])
    predicted, chances = model.predict(x[P:]), model.predict_proba(x[P:])
    assert predicted.dtype == y.dtype and np.mean(predicted == y[P:]) > 0.85
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert -np.log(chances[y[P:, None] == model.classes]).mean() < 0.35
    with pytest.raises(mws.InputError, match="predict_proba"):
        model.predict_interval(x)


def test_a_class_that_one_fold_never_sees_is_survived():
    x, heights = curves(4, P)
    y = np.where(np.arange(P) == 0, "rare", np.where(heights[:, 0] > 0, "high", "low"))
    result = mws.evaluate(x, y, method="linear", permutations=0)
    assert result.predictions[0] != "rare" and result.score > 0.85 and np.isfinite(result.probabilities).all()


def test_a_model_is_its_own_and_can_be_copied():
    x, heights = curves(5)
    rows = x[:P].copy()
    model = mws.fit(rows, heights[:P, 0], method="linear")
    before = mws.fit(x[:P], heights[:P, 0], method="linear").predict(x)
    rows[:] = 0
    np.testing.assert_array_equal(model.predict(x), before)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(x), before)


def test_the_residual_image_is_what_the_training_examples_cannot_make():
    x, heights = curves(6)
    model = mws.fit(x[:20], heights[:20, 0], method="linear")
    known, new = x[:20] - x[:20].mean(axis=0), x[P:] - x[:20].mean(axis=0)
    np.testing.assert_allclose(
        model.residual_images(x[P:]), new - new @ np.linalg.pinv(known, 1e-9) @ known, atol=1e-8
    )


def test_a_bottleneck_maps_the_few_directions_that_it_uses():
    x, heights = curves(7, P)
    result = mws.evaluate(
        x, np.tanh(2 * heights[:, 0]), groups=np.arange(P) % 3, method="bottleneck", permutations=0
    )
    basis = result.maps["basis"].values
    assert len(basis) <= 3 and abs(np.corrcoef(x @ basis[0], heights[:, 0])[0, 1]) > 0.97


def test_corrected_p_values_match_a_loop_over_permutations():
    x, heights = curves(8, P)
    result = mws.evaluate(x, heights[:, 0], method="linear", permutations=39)
    orders = permuted_orders(result.plan.exchange, 39, 0)
    observed, *null = (np.corrcoef(heights[order, 0], x.T)[0, 1:] for order in orders)
    expected = (1 + np.sum(np.abs(null).max(axis=1)[:, None] >= np.abs(observed), axis=0)) / 40
    test = result.significance
    np.testing.assert_allclose(test.correlation[0], observed)
    np.testing.assert_allclose(test.corrected_p[0], expected)
    np.testing.assert_array_equal(np.abs(observed) > test.threshold, expected <= 0.05)


def test_members_are_dropped_as_they_grow_costly(monkeypatch):
    x, heights = curves(9, P)
    monkeypatch.setattr(lineup, "BUDGETS", (1, 1))
    tried = mws.fit(x, heights[:, 0]).ensemble.tried
    assert sorted(name.split()[0] for name in tried) == ["linear", "linear", "wide"]


def test_published_splits(real_data):
    gasoline, tecator = (np.load(real_data / "sets" / f"{name}.npz") for name in ("gasoline", "tecator_fat"))
    x, y = gasoline["x"].astype(float), gasoline["y"].astype(float)
    x, y = x - x[:50].mean(axis=0), y - y[:50].mean()
    with jax.enable_x64(True):
        coefficients = np.asarray(pls_path(x @ x.T, y[:, None], 1.0 * (np.arange(60) < 50), 3))[-1, :, 0]
    assert np.sqrt(np.mean((x[50:] @ x.T @ coefficients - y[50:]) ** 2)) == pytest.approx(0.2341, abs=5e-5)
    x, y = tecator["x"], tecator["y"]
    assert np.sqrt(np.mean((mws.fit(x[:172], y[:172]).predict(x[172:]) - y[172:]) ** 2)) <= 0.55


@pytest.mark.parametrize("classes", [4, 6])
def test_a_few_permutations_of_several_classes_finish_and_the_result_pickles(classes):
    x = np.random.default_rng(0).normal(size=(40, 60))
    result = mws.evaluate(x, np.resize([*"abcdef"[:classes]], 40), method="linear", permutations=19)
    copy = pickle.loads(pickle.dumps(result))
    assert copy.p_value == result.p_value > 0.05
    np.testing.assert_allclose(copy.maps["pattern"].values, result.maps["pattern"].values)


def test_a_masked_target_is_missing():
    with pytest.raises(mws.InputError, match=r"masked or empty\) in row 3"):
        mws.fit(np.eye(8), np.ma.masked_equal(np.arange(8.0), 3))
