import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree
from scipy.optimize import minimize

from mws import InputError
from mws.core import masks
from mws.core.least_squares import levenberg_marquardt, solve_output_weights
from mws.core.network import forward, hidden_activations, init_network
from mws.core.objective import Objective
from mws.core.training import gamma_cost, keep_pruned, train, train_gammas, train_weights
from mws.data.phantom import pet_phantom

pytestmark = pytest.mark.usefixtures("x64")
start_on = jax.jit(lambda inputs: init_network(jax.random.key(0), inputs))


def scaled(x):
    centred = x - x.mean(axis=0)
    return centred / np.sqrt(np.sum(centred**2) / len(x))


def three_starts(x):
    """One net on the gammas, on the inputs and on the eigen-coordinates, and the eigen-images."""
    values, vectors = np.linalg.eigh(x @ x.T)
    images = (vectors[:, 1:] / np.sqrt(values[1:])).T @ x
    shared = start_on(x @ x.T)
    weights = np.asarray(shared.hidden_weights) @ x
    return (
        shared,
        shared._replace(hidden_weights=weights),
        shared._replace(hidden_weights=weights @ images.T),
        images,
    )


def test_descent_on_424132_weights_and_on_the_shared_weights_is_one_trajectory():
    phantom = pet_phantom()
    x, y = scaled(phantom.x[:48].astype(float)), phantom.frequency[:48]
    shared, full, eigen, images = three_starts(x)
    assert (ravel_pytree(full)[0].size, ravel_pytree(eigen)[0].size) == (424_132, 148)
    settings = y, optax.sgd(5e-3, momentum=0.9), 60, 0.1
    on_voxels = train_weights(full, x, *settings)
    assert on_voxels.costs[-1] < 0.5 * on_voxels.costs[0]
    for found, basis in (
        (train_gammas(shared, x @ x.T, *settings), x),
        (train_weights(eigen, x @ images.T, *settings), images),
    ):
        net = found.params._replace(hidden_weights=np.asarray(found.params.hidden_weights) @ basis)
        np.testing.assert_allclose(found.costs, on_voxels.costs, rtol=0, atol=1e-10)
        np.testing.assert_allclose(
            ravel_pytree(net)[0], ravel_pytree(on_voxels.params)[0], rtol=0, atol=1e-10
        )


def test_the_papers_rule_is_descent_multiplied_by_the_metric(wide):
    x, y = scaled(wide), np.linspace(-1, 1, 12)
    shared, full, *_ = three_starts(x)
    cost = Objective(forward, x, y, decay=0.3).cost
    assert gamma_cost(shared, x @ x.T, y, 0.3) == pytest.approx(cost(full))
    moved = train_gammas(shared, x @ x.T, y, optax.sgd(0.1), 1, 0.3, paper_rule=True).params
    gradient = jax.jit(jax.grad(cost))(full).hidden_weights
    np.testing.assert_allclose(
        moved.hidden_weights @ x, full.hidden_weights - 0.1 * gradient @ x.T @ x, atol=1e-12
    )


def test_adam_leaves_the_signal_space(wide):
    x = scaled(wide)
    _, full, _, images = three_starts(x)
    weights = train_weights(full, x, np.linspace(-1, 1, 12), optax.adam(0.01), 50).params.hidden_weights
    assert np.linalg.norm(weights - weights @ images.T @ images) > 0.1 * np.linalg.norm(weights)


def test_output_solve_is_the_global_minimum(wide):
    x, y, weights = scaled(wide), wide[:, :1], np.linspace(0, 2, 12)
    net = jax.jit(solve_output_weights)(start_on(x), x, y, 0.3, weights)
    design = np.column_stack([hidden_activations(net, x), np.ones(12)])
    expected = np.linalg.solve(design.T * weights @ design + 0.3 * np.eye(4), design.T * weights @ y)
    np.testing.assert_allclose(np.append(net.output_weights, net.output_bias), expected[:, 0])
    trained = train_gammas(start_on(x @ x.T), x @ x.T, y, optax.sgd(0.01), 5, 0.3, solve_output=True).params
    gradient = jax.jit(jax.grad(gamma_cost))(trained, x @ x.T, y, 0.3)
    np.testing.assert_allclose(np.append(gradient.output_weights, gradient.output_bias), 0, atol=1e-10)


def test_training_vmaps_and_differentiates_in_the_decay(wide):
    x = scaled(wide)

    def final(decay):
        return train_weights(start_on(x), x, wide[:, 0], optax.sgd(0.02), 20, decay).costs[-1]

    below, above = jax.jit(jax.vmap(final))(jnp.array([0.3 - 1e-5, 0.3 + 1e-5]))
    assert jax.jit(jax.grad(final))(0.3) == pytest.approx(float(above - below) / 2e-5, rel=1e-6)


@pytest.mark.parametrize("inputs", [2, 40], ids=["by parameters", "by examples"])
def test_levenberg_marquardt_reaches_a_minimum_that_scipy_cannot_lower(wide, inputs):
    x = scaled(wide[:, :inputs])
    x, y = np.vstack([x, -x]), np.sin(np.arange(24.0))
    net = start_on(x)
    mask = masks.full_mask(net)._replace(hidden_bias=np.array([True, False, True]))
    objective = Objective(forward, x, y + x[:, 0], weights=np.linspace(0, 2, 24), decay=0.1)
    flat, unravel = ravel_pytree(
        jax.jit(levenberg_marquardt, static_argnames="steps")(objective, net, mask, steps=200)
    )
    cost = jax.jit(jax.value_and_grad(lambda point: objective.cost(masks.apply_mask(unravel(point), mask))))
    assert unravel(flat).hidden_bias[1] == 0
    assert cost(flat)[0] == pytest.approx(minimize(cost, flat, jac=True, method="L-BFGS-B").fun, rel=1e-5)


def test_levenberg_marquardt_refuses_another_loss(wide):
    with pytest.raises(InputError, match="squared error"):
        levenberg_marquardt(Objective(forward, wide, wide[:, :1], optax.huber_loss), start_on(wide))


OPTIMIZERS = {
    "momentum": optax.sgd(0.01, 0.9),
    "adamw": optax.adamw(0.05),
    "noise": optax.noisy_sgd(0.01, key=0),
    "lbfgs": optax.lbfgs(),
    "clipped": optax.chain(optax.clip_by_global_norm(1.0), optax.lion(0.02)),
    "accumulated": optax.MultiSteps(optax.adam(0.05), 2).gradient_transformation(),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_masks_survive_any_optimizer(wide, name):
    x, alive = scaled(wide), np.arange(40) % 3 > 0

    def cost(params):
        return jnp.sum((x @ params["w"] - x[:, 0]) ** 2)

    found = train(cost, {"w": jnp.ones(40)}, OPTIMIZERS[name], 30, {"w": alive})
    assert not np.asarray(found.params["w"])[~alive].any()
    assert cost(found.params) < 0.9 * found.costs[0]
    if name != "noise":
        smaller = train(
            lambda w: jnp.sum((x[:, alive] @ w - x[:, 0]) ** 2), jnp.ones(26), OPTIMIZERS[name], 30
        )
        np.testing.assert_allclose(found.costs, smaller.costs, atol=1e-8)


def test_a_mask_is_saved_with_the_state_and_outlasts_old_momentum(tmp_path):
    params, slope = {"w": jnp.ones(3)}, {"w": jnp.ones(3)}
    optimizer = keep_pruned(optax.adam(0.1), masks.full_mask(params))
    _, state = optimizer.update(slope, optimizer.init(params), params)
    np.savez(
        tmp_path / "net.npz",
        **masks.to_arrays((params, state._replace(mask={"w": np.array([True, False, True])}))),
    )
    with np.load(tmp_path / "net.npz") as saved:
        params, state = masks.from_arrays((params, optimizer.init(params)), saved)
        with pytest.raises(InputError, match="No saved array"):
            masks.from_arrays({"other": jnp.ones(3)}, saved)
    np.testing.assert_allclose(
        optax.apply_updates(params, optimizer.update(slope, state, params)[0])["w"], [0.9, 0, 0.9]
    )
