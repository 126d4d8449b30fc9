import jax
import numpy as np
import pytest

from mws.core import inflation, spectrum
from mws.core.metric import gram_metric
from mws.core.network import forward, init_network
from mws.core.sanger import sanger_step, train_sanger

pytestmark = pytest.mark.usefixtures("x64")


@jax.jit
def space_of(x):
    return spectrum.decompose(gram_metric(x))


@pytest.fixture(params=["wide", "copy", "tall"])
def x(request, wide):
    return {"wide": wide, "copy": wide[[*range(11), 0]], "tall": wide[:, :4]}[request.param]


def test_components_match_the_svd(x):
    space, centred = space_of(x), x - x.mean(axis=0)
    _, singular, expected = np.linalg.svd(centred, full_matrices=False)
    rank = np.linalg.matrix_rank(centred, 1e-9)
    images = np.asarray(jax.jit(spectrum.eigen_images)(space, x))
    np.testing.assert_allclose(space.eigenvalues, np.pad(singular[:rank] ** 2, (0, 12 - rank)))
    np.testing.assert_allclose(np.abs(images[:rank] @ expected[:rank].T), np.eye(rank), atol=1e-9)
    assert not images[rank:].any()
    np.testing.assert_allclose(spectrum.coordinates(space), centred @ images.T, atol=1e-9)
    new = np.random.default_rng(1).normal(size=(2, x.shape[1]))
    np.testing.assert_allclose(spectrum.project(space, new @ centred.T), new @ images.T, atol=1e-9)
    weights = np.random.default_rng(2).normal(size=(2, 12))
    np.testing.assert_allclose(
        spectrum.from_gammas(spectrum.to_gammas(space, weights), x), weights @ images, atol=1e-9
    )


def test_gradient_of_the_top_eigenvalue(wide):
    left, singular, right = np.linalg.svd(wide - wide.mean(axis=0))
    gradient = jax.jit(jax.grad(lambda x: space_of(x).eigenvalues[0]))(wide)
    np.testing.assert_allclose(gradient, 2 * singular[0] * np.outer(left[:, 0], right[0]), atol=1e-9)


def test_rank_one_update_matches_a_rebuild_and_keeps_the_net(x):
    old, mean = x[:11], x[:11].mean(axis=0)
    before, offset = space_of(old), x[11] - mean
    growth = jax.jit(spectrum.add_example)(before, (old - mean) @ offset, offset @ offset)
    rebuilt = space_of(x)
    np.testing.assert_allclose(growth.spectrum.eigenvalues, rebuilt.eigenvalues, rtol=1e-9)
    # Copies tie for the largest entry, but with one sign, so the vectors are still unique.
    np.testing.assert_allclose(growth.spectrum.eigenvectors, rebuilt.eigenvectors, atol=1e-8)

    net = jax.jit(init_network)(jax.random.key(0), spectrum.coordinates(before))
    anywhere = np.random.default_rng(3).normal(size=(5, x.shape[1]))
    old_inputs = spectrum.project(before, (anywhere - mean) @ (old - mean).T)
    new_inputs = spectrum.project(rebuilt, (anywhere - x.mean(axis=0)) @ (x - x.mean(axis=0)).T)
    np.testing.assert_allclose(
        forward(spectrum.carry_network(net, growth), new_inputs), forward(net, old_inputs), atol=1e-8
    )


def test_inflation_cures_match_brute_force(x):
    space = space_of(x)
    projected = []
    for index, row in enumerate(x):
        others = np.delete(x, index, axis=0)
        basis = others - others.mean(axis=0)
        projected.append(
            others.mean(axis=0) + (row - others.mean(axis=0)) @ np.linalg.pinv(basis, 1e-10) @ basis
        )
    images = np.asarray(spectrum.eigen_images(space, x))
    expected, own = (projected - x.mean(axis=0)) @ images.T, (x - x.mean(axis=0)) @ images.T
    energy = np.maximum(np.sum(own**2, axis=0), 1e-30)
    np.testing.assert_allclose(jax.jit(inflation.left_out_coordinates)(space), expected, atol=1e-8)
    np.testing.assert_allclose(
        jax.jit(inflation.left_out_scale)(space) ** 2, np.sum(expected**2, axis=0) / energy, atol=1e-8
    )
    slope = np.sum(expected * own, axis=0) / energy
    np.testing.assert_allclose(jax.jit(inflation.clipped_scale)(space), np.maximum(slope, 0), atol=1e-8)


def test_sangers_step_is_the_rule_on_the_weights(wide):
    gammas = np.random.default_rng(0).normal(size=(3, 12)) / 50
    weights = gammas @ wide
    step = np.zeros_like(weights)
    for example in wide:
        outputs = weights @ example
        for unit in range(3):
            step[unit] += outputs[unit] * (example - outputs[: unit + 1] @ weights[: unit + 1])
    np.testing.assert_allclose(
        sanger_step(gammas, wide @ wide.T, 1e-3) @ wide, weights + 1e-3 * step, atol=1e-13
    )


def test_sangers_rule_finds_the_eigen_images_from_any_seed(wide):
    centred = wide - wide.mean(axis=0)
    gammas = jax.vmap(lambda key: train_sanger(key, centred @ centred.T, 3))(
        jax.random.split(jax.random.key(0), 4)
    )
    overlaps = np.abs(gammas @ centred @ np.linalg.svd(centred)[2][:3].T)
    np.testing.assert_allclose(overlaps, np.tile(np.eye(3), (4, 1, 1)), atol=1e-6)
