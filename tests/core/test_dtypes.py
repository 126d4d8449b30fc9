"""Researchers' pytrees hold half precision, integers and random keys."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from mws import InputError, bottleneck
from mws.core import curvature, masks, pruning
from mws.core.objective import Objective

RNG = np.random.default_rng(0)
WEIGHTS, INPUTS = RNG.integers(-9, 9, (32, 64)), RNG.integers(-99, 99, (256, 64))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int32"])
def test_costs_do_not_overflow_in_narrow_types(dtype):
    weights, inputs = jnp.asarray(WEIGHTS, dtype), jnp.asarray(INPUTS, dtype)
    net = INPUTS @ WEIGHTS.T.astype(float)
    products, energies = net.T @ net, np.linalg.svd(net)[1] ** 2
    rank = energies.sum() ** 2 / np.sum(energies**2)
    assert bottleneck.covariance_penalty(weights, inputs) == pytest.approx(np.log(rank), 1e-4)
    assert bottleneck.covariance_cost(weights, inputs) == pytest.approx(-products.var() * 32**2 / 4, 1e-4)
    assert bottleneck.nuclear_norm(weights) == pytest.approx(np.linalg.norm(WEIGHTS, "nuc"), 1e-4)


def test_surgery_in_bfloat16_removes_the_idle_weight():
    x, params = jnp.asarray(RNG.normal(size=(30, 3)), jnp.bfloat16), jnp.array([1, 0.01, 2], jnp.bfloat16)
    objective = Objective(lambda weights, inputs: inputs @ weights, x, x @ params)
    pruned = pruning.optimal_brain_surgeon(curvature.gauss_newton(objective))(
        params, masks.full_mask(params), 1
    )
    assert pruned.mask.tolist() == [True, False, True] and pruned.params.dtype == jnp.bfloat16


def test_keys_and_bfloat16_survive_a_file(tmp_path):
    params = jnp.array([1, 0.1], jnp.bfloat16)
    tree = params, optax.add_noise(0.1, 0.5, key=jax.random.key(3)).init(params)
    np.savez(tmp_path / "state.npz", **masks.to_arrays(tree))
    with np.load(tmp_path / "state.npz") as arrays:
        restored = masks.from_arrays(tree, arrays)
    for saved, loaded in zip(jax.tree.leaves(tree), jax.tree.leaves(restored), strict=True):
        assert saved.dtype == loaded.dtype and (saved == loaded).all()


def test_a_column_of_example_weights_is_refused():
    with pytest.raises(InputError, match="one weight for each"):
        Objective(jnp.multiply, jnp.ones(4), jnp.zeros(4), weights=jnp.ones((4, 1))).error(2.0)
