"""Rank, clusters, verdicts, damage and compression against NumPy and SciPy."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage

from mws import InputError
from mws import bottleneck as bn
from mws.core.network import Network

close = functools.partial(np.testing.assert_allclose, rtol=1e-3, atol=1e-4)


def normal(seed, *shape):
    return np.float32(np.random.default_rng(seed).normal(size=shape))


def outputs(network, x, activation=np.tanh):
    w, b, v, c = map(np.asarray, network)
    return activation(x @ w.T + b) @ v.T + c


LOW_RANK = normal(0, 12, 2) @ normal(1, 2, 8) / 4
X = normal(2, 200, 8)


def test_ranks_follow_the_singular_values():
    energies = np.array([9, 4, 0.2, 0.1, 0.01, 0, 0, 0])
    weights = np.float32(np.linalg.qr(normal(0, 12, 8))[0] * np.sqrt(energies))
    close(bn.effective_rank(weights), energies.sum() ** 2 / (energies**2).sum())
    assert [bn.energy_rank(weights, energy=energy) for energy in (0.5, 0.99, 1.0)] == [1, 3, 5]


def test_virtual_basis_rebuilds_the_weights_from_orthonormal_rows():
    mixing, basis, energy = bn.virtual_basis(LOW_RANK)
    close(mixing @ basis, LOW_RANK)
    close(basis @ basis.T, np.eye(2))
    close(energy, np.linalg.svd(LOW_RANK)[1][:2] ** 2 / (LOW_RANK**2).sum())
    assert not np.any(bn.virtual_basis(0 * LOW_RANK).basis)


def test_virtual_basis_of_coefficients_back_projects_to_that_of_the_voxels():
    images = normal(3, 8, 500)
    coefficients = bn.virtual_basis(LOW_RANK, metric=images @ images.T)
    voxel_axes = np.linalg.svd(LOW_RANK @ images, full_matrices=False)[2][:2]
    close(np.abs(np.asarray(coefficients.basis) @ images @ voxel_axes.T), np.eye(2))
    close(coefficients.mixing @ coefficients.basis, LOW_RANK)


def test_clusters_are_scipys_complete_linkage():
    layers = normal(4, 30, 12, 3)
    for weights, labels in zip(layers, np.asarray(jax.jit(jax.vmap(bn.unit_clusters))(layers)), strict=True):
        unit = weights / np.linalg.norm(weights, axis=1, keepdims=True)
        tree = linkage(1 - np.abs(unit @ unit.T)[np.triu_indices(12, 1)], "complete")
        expected = fcluster(tree, 0.05, "distance")
        np.testing.assert_array_equal(labels[:, None] == labels, expected[:, None] == expected)


def test_verdicts_follow_the_papers_definitions():
    diagnose = jax.jit(bn.diagnose)
    two_alive = LOW_RANK * (np.arange(12) < 2)[:, None]
    assert diagnose(normal(5, 12, 8)).verdict == "none"
    assert diagnose(LOW_RANK + 0.003 * normal(5, 12, 8)).verdict == "distributed"
    assert diagnose(normal(5, 12, 7) @ normal(6, 7, 8)).verdict == "distributed"
    local = diagnose(two_alive)
    assert (local.verdict, local.active_units, local.clusters) == ("local", 2, 2)


def test_random_square_weights_are_no_bottleneck():
    found = jax.jit(jax.vmap(bn.diagnose))(normal(7, 5, 32, 32))
    assert np.all(found.energy_rank < 32) and np.all(found.verdict_index == 0)


def test_damage_of_a_linear_readout():
    readout = normal(8, 8)

    def error_of(activations):
        return jnp.mean((activations @ readout - X @ readout) ** 2)

    close(bn.deletion_errors(error_of, X), readout**2 * X.var(axis=0))
    close(bn.deletion_errors(error_of, X, resting=0.0), readout**2 * (X**2).mean(axis=0))
    close(bn.noise_error(jax.random.key(0), error_of, X, 0.3, 64), 0.09 * readout @ readout, rtol=0.05)


def test_folding_dead_units_keeps_the_outputs():
    gains = np.float32([1, 0, 1e-5] * 4)[:, None]
    network = Network(LOW_RANK * gains, normal(9, 12), normal(10, 2, 12), normal(11, 2))
    for inputs, width in ((None, 8), (X, 4)):
        folded = bn.fold_dead_units(network, inputs)
        assert len(folded.hidden_weights) == width
        close(outputs(folded, X), outputs(network, X))


@pytest.mark.parametrize(
    ("activation", "oracle"), [(jnp.tanh, np.tanh), (jax.nn.relu, lambda z: z * (z > 0))]
)
def test_compress_finds_the_repeated_units_and_reports_the_true_change(activation, oracle):
    repeated, fresh = np.arange(12) % 3, normal(12, 200, 8)
    weights = np.float32([[1, 0], [0, 1], [1, -1]])[repeated] @ normal(1, 2, 8) + 1e-3 * normal(13, 12, 8)
    network = Network(weights, normal(9, 3)[repeated], normal(10, 2, 12), normal(11, 2))
    small = bn.compress(network, X, check_inputs=fresh, activation=activation)
    assert len(small.basis) == 2 and sorted(repeated[small.kept_units]) == [0, 1, 2]
    assert small.parameters == 2 * 8 + 3 * 2 + 3 + 2 * 3 + 2
    original = outputs(network, fresh, oracle)
    change = np.sqrt(((small.predict(fresh) - original) ** 2).mean() / original.var(axis=0).mean())
    close(small.change, change)
    assert 0 < change < 0.01


def test_compress_keeps_a_layer_that_has_no_bottleneck():
    small = bn.compress(Network(normal(5, 12, 8), normal(9, 12), normal(10, 2, 12), normal(11, 2)), X)
    assert (len(small.basis), len(small.kept_units)) == (8, 12) and small.change < 1e-4


def test_compress_refuses_a_diverged_network():
    with pytest.raises(InputError, match="finite outputs"):
        bn.compress(Network(LOW_RANK * np.nan, normal(9, 12), normal(10, 2, 12), normal(11, 2)), X)


@pytest.mark.parametrize("seed", range(3))
def test_a_large_random_layer_is_no_bottleneck_but_one_short_of_full_rank_is(seed):
    weights, diagnose = normal(seed, 384, 384), jax.jit(bn.diagnose)
    assert diagnose(weights).verdict == "none"
    assert diagnose(weights - weights.mean(axis=0)).verdict == "distributed"


def test_compress_runs_the_users_own_function():
    def predict(params, x):
        return jax.nn.relu(x @ params["first"]) @ params["second"]

    params = {"first": LOW_RANK.T + 1e-2 * normal(3, 8, 12), "second": normal(10, 12, 2)}
    fresh = normal(12, 200, 8)
    small = bn.compress(params, X, predict=predict, tolerance=0.1, check_inputs=fresh)
    before, after = (np.maximum(fresh @ p["first"], 0) @ p["second"] for p in (params, small.params))
    close(small.change, np.sqrt(((after - before) ** 2).mean() / before.var(axis=0).mean()))
    assert 0 < small.change < 0.1
    assert np.linalg.matrix_rank(small.params["first"]) == 2 and list(small.factors) == ["first"]
    assert small.parameters == 2 * (8 + 12) + 12 * 2
    assert not bn.compress(params, X, predict=predict, tolerance=1e-4).factors
    with pytest.raises(InputError, match="predict="):
        bn.compress(params, X)
