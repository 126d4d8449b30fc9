import jax
import numpy as np
import pytest

from mws.core.network import Network, drop_dead_units, forward, input_importance
from mws.core.recipe import fit_pruned

pytestmark = pytest.mark.usefixtures("x64")
ROWS = np.arange(70)
USED, VALIDATION = ROWS < 50, (ROWS >= 38) & (ROWS < 50)


@pytest.fixture(scope="module")
def fit():
    return jax.jit(jax.vmap(fit_pruned, (0, None, None, None, None)))


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(70, 10)) * (np.arange(10) < 8)
    return jax.random.split(jax.random.key(0), 3), x, np.tanh(2 * x[:, [5]]) + 0.05 * rng.normal(size=(70, 1))


def test_the_recipe_finds_the_one_input_that_matters(fit, problem):
    keys, x, y = problem
    nets, curves = jax.device_get(fit(keys, x, y, USED, VALIDATION))
    for seed in range(3):
        net, curve = jax.tree.map(lambda leaf, seed=seed: leaf[seed], (nets, curves))
        errors = np.asarray(forward(net, x) - y) ** 2
        assert curve.parameters[0] == (8 + 2) * 3 + 1  # padding is no parameter
        assert np.all(np.diff(curve.parameters) <= 0) and curve.parameters[-1] <= 3
        assert sum(map(np.count_nonzero, net)) == curve.parameters[curve.selected] < 20
        assert errors[VALIDATION].mean() == pytest.approx(curve.validation_error.min())
        assert errors[~USED].mean() < 0.01
        assert np.argmax(input_importance(net, x)) == 5
        np.testing.assert_array_equal(net.hidden_weights.any(axis=1), net.output_weights[0] != 0)


def test_masked_rows_reach_nothing(fit, problem):
    keys, x, y = problem
    spoiled = (np.where(USED[:, None], part, np.nan) for part in (x, y))
    jax.tree.map(
        np.testing.assert_array_equal,
        fit(keys, *spoiled, USED, VALIDATION),
        fit(keys, x, y, USED, VALIDATION),
    )


def test_dropping_dead_units_keeps_the_function():
    rng = np.random.default_rng(0)
    net = Network(rng.normal(size=(3, 4)), rng.normal(size=3), rng.normal(size=(2, 3)), np.zeros(2))
    net.hidden_weights[0], net.output_weights[:, 1] = 0, 0
    tidied, mask = drop_dead_units(net, jax.tree.map(lambda leaf: leaf != 0, net))
    x = rng.normal(size=(5, 4))
    np.testing.assert_allclose(forward(tidied, x), forward(net, x))
    assert [int(leaf.sum()) for leaf in mask] == [4, 1, 2, 2]
