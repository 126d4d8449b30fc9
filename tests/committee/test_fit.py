"""The committee as a JAX researcher uses it, and the programs that a study compiles."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

import mws
from mws import committee
from mws.committee import blend, probabilities
from mws.committee.splits import inner_folds
from mws.compute.programs import Program

N, KEY = 48, jax.random.key(0)
RNG = np.random.default_rng(0)
CAUSES = RNG.normal(size=(N, 3))
X = CAUSES @ RNG.normal(size=(3, 200)) + 0.3 * RNG.normal(size=(N, 200))
Y, MASK = 50 + 10 * np.tanh(CAUSES[:, :1]), np.arange(N) < 38
GRAMS = np.array([X @ X.T, np.tanh(X) @ np.tanh(X).T])
quick_fit = functools.partial(committee.fit, members=("linear", "wide"))


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


def test_the_default_fit_runs_under_jit_and_vmap_in_float32():
    masks = np.arange(N) % 4 != np.arange(4)[:, None]
    fitted = jax.jit(jax.vmap(committee.fit, (None, None, None, 0)))(KEY, GRAMS, Y, masks)
    outputs, low, high = (np.asarray(each)[~masks] for each in fitted[:3])
    truth = np.broadcast_to(Y, (4, N, 1))[~masks]
    assert fitted.outputs.dtype == np.float32 and np.mean((outputs - truth) ** 2) < 0.03 * Y.var()
    assert np.mean((low <= truth) & (truth <= high)) > 0.8 and np.ptp(high - low) > 0
    assert_allclose(fitted.weights.sum(axis=1), 1, rtol=1e-5)


def test_nothing_about_other_rows_reaches_the_fit(x64):
    fitted = quick_fit(KEY, GRAMS, Y, MASK)
    assert_array_equal(
        quick_fit(KEY, GRAMS, np.where(MASK[:, None], Y, np.nan), MASK).outputs, fitted.outputs
    )
    moved = np.where(MASK[:, None] | (np.arange(N) == N - 1)[:, None], X, 5 * X[::-1])
    grams = np.array([(rows + 3) @ (rows + 3).T for rows in (moved, np.tanh(moved))])
    assert_allclose(quick_fit(KEY, grams, Y, MASK).high[-1], fitted.high[-1], rtol=1e-7)


def test_a_batch_gives_what_each_fit_gives_alone(x64):
    targets = np.array([Y, Y[::-1]])
    both = jax.vmap(quick_fit, (None, None, 0, None))(KEY, GRAMS, targets, MASK)
    assert_allclose(both.high, [quick_fit(KEY, GRAMS, each, MASK).high for each in targets], rtol=1e-8)


def test_units_stay_whole_so_replicates_show_no_skill(x64):
    units, rng = np.arange(N) // 4, np.random.default_rng(1)
    x, y = rng.normal(size=(12, 200))[units] + 0.01 * X, rng.normal(size=(12, 1))[units]
    errors = [
        np.mean((jax.jit(quick_fit)(KEY, (x @ x.T)[None], y, np.ones(N), given).held_out - y) ** 2) / y.var()
        for given in (np.arange(N), 7 * units - 20)
    ]
    assert errors[0] < 0.01 and errors[1] > 0.8


@pytest.mark.parametrize("seed", range(20))
def test_inner_folds_split_no_unit_and_use_no_other_row(seed):
    rng = np.random.default_rng(seed)
    units, mask = rng.integers(25, size=N), rng.random(N) < 0.8
    folds = inner_folds(rng.integers(3, size=(N, 1)), mask, units)
    assert (folds[~mask] == -1).all() and set(folds[mask]) == set(range(10))
    assert (folds[:, None] == folds)[(units[:, None] == units) & mask & mask[:, None]].all()


def test_mws_fit_is_this_function(x64):
    model = mws.fit(X[MASK], Y[MASK, 0], members="linear,wide", views="raw")
    fitted = quick_fit(KEY, GRAMS[:1], Y, MASK)
    assert_allclose(
        model.predict_interval(X[~MASK]), [fitted.low[~MASK, 0], fitted.high[~MASK, 0]], rtol=1e-7
    )


def test_a_users_own_member_is_trained_saved_and_reported(tmp_path):
    def train(problem, decay):
        def fit(mask):
            system = problem.gram * jnp.outer(mask, mask) + decay * jnp.eye(len(mask))
            linear = jnp.linalg.solve(system, mask[:, None] * problem.targets)
            return committee.Net(problem.bias(problem.gram @ linear, mask), linear)

        return problem.refit(fit)

    mine = committee.Member("mine", "Ridge with a fixed decay.", train, (0.5,))
    result = mws.evaluate(X, Y[:, 0], members=[mine], views="raw", permutations=0)
    result.save(tmp_path)
    centred = X - X.mean(axis=0)
    gram = centred @ centred.T / np.mean(np.sum(centred**2, axis=1))
    expected = Y.mean() + gram @ np.linalg.solve(gram + 0.5 * np.eye(N), Y[:, 0] - Y.mean())
    assert_allclose(mws.load(tmp_path / "model.npz").predict(X), expected)
    assert "Ridge with a fixed decay." in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"grams": GRAMS[0]}, "Give .views, n, n."), ({"members": ["selective"]}, "learned views")],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(mws.InputError, match=message):
        committee.fit(**{"key": KEY, "grams": GRAMS, "targets": Y, "mask": MASK} | changes)


def test_blend_weights_solve_their_problem_on_the_simplex(x64):
    noise = np.random.default_rng(0).normal(size=(5, 24))
    residuals = noise * np.array([1, 1.1, 1.3, 3, 1.2])[:, None] + noise[0]
    products = residuals @ residuals.T
    matrix = products / products.diagonal().min() + blend.EVENNESS * np.eye(5)
    simplex = {"bounds": [(0, 1)] * 5, "constraints": {"type": "eq", "fun": lambda w: w.sum() - 1}}
    expected = minimize(lambda w: w @ matrix @ w, np.full(5, 0.2), tol=1e-12, **simplex).x
    assert_allclose(blend.simplex_weights(jnp.asarray(products), jnp.ones(5, bool)), expected, atol=1e-5)


def test_calibration_recovers_a_known_temperature(x64):
    rng = np.random.default_rng(2)
    outputs = rng.normal(size=(5000, 3))
    labels = (outputs / 0.5 + rng.gumbel(size=outputs.shape)).argmax(axis=1)
    temperature, offsets, _ = probabilities.calibrate(outputs, np.eye(3)[labels], np.ones(5000))
    assert temperature == pytest.approx(0.5, rel=0.06) and np.abs(offsets).max() < 0.05


@pytest.fixture
def calls(monkeypatch):
    """Records the calls of the study's compiled programs."""
    recorded, call = [], Program.__call__

    def recording(self, *arrays, **static):
        recorded.append((self.function, arrays, static))
        return call(self, *arrays, **static)

    monkeypatch.setattr(Program, "__call__", recording)
    return recorded


def test_an_evaluation_makes_few_dispatches(tmp_path):
    rng = np.random.default_rng(3)
    x, y = rng.normal(size=(64, 500)), rng.normal(size=64)
    mws.evaluate(x, y)
    with jax.profiler.trace(tmp_path):
        mws.evaluate(x, y)
    profile = jax.profiler.ProfileData.from_file(str(next(tmp_path.rglob("*.xplane.pb"))))
    events = [event.name for plane in profile.planes for line in plane.lines for event in line.events]
    assert 11 <= sum(name.startswith("PjitFunction") for name in events) <= 150


@pytest.mark.parametrize("y", [Y[:, 0], np.array([*"abc"])[CAUSES.argmax(axis=1)]], ids=["values", "classes"])
def test_every_program_lowers_for_cuda_and_tpu(calls, y, x64, monkeypatch):
    mws.evaluate(X.cumsum(axis=1), y, parts=2, permutations=9).maps  # noqa: B018
    programs = {function: (arrays, static) for function, arrays, static in calls}
    assert len(programs) >= 5
    monkeypatch.setattr("mws.core.batching.runs_on_cpu", lambda: False)
    jax.clear_caches()
    for function, (arrays, static) in programs.items():
        exported = jax.export.export(
            jax.jit(functools.partial(function, **static)), platforms=["cuda", "tpu"]
        )
        assert exported(*arrays).platforms == ("cuda", "tpu")
    jax.clear_caches()
