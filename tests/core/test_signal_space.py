"""The signal space as a pytree, and the package's lazy names."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mws import InputError, core

pytestmark = pytest.mark.usefixtures("x64")


@pytest.mark.parametrize("center", [True, False])
def test_the_space_is_that_of_the_svd(wide, center):
    space = jax.jit(core.signal_space, static_argnames="center")(wide[:9], center=center)
    mean = center * wide[:9].mean(axis=0)
    _, singular, images = np.linalg.svd(wide[:9] - mean, full_matrices=False)
    np.testing.assert_allclose(space.eigenvalues, singular[: 9 - center] ** 2)
    found = jax.jit(core.SignalSpace.transform)(space, wide[9:])
    np.testing.assert_allclose(abs(found), abs((wide[9:] - mean) @ images[: 9 - center].T))


def test_a_layer_trained_on_coordinates_runs_on_the_inputs(wide):
    rng, space = np.random.default_rng(0), core.signal_space(wide[:9], 4)
    for units, options in ((3, {}), (4, {"unit_axis": -1})):
        kernel, bias = rng.normal(size=(4, units)), rng.normal(size=units)
        on_inputs = wide @ space.to_weights(kernel, **options) + space.to_bias(kernel, bias, **options)
        np.testing.assert_allclose(on_inputs, space.transform(wide) @ kernel + bias)
    np.testing.assert_allclose(space.to_weights(kernel.T[:3]), space.to_weights(kernel[:, :3]).T)
    with pytest.raises(InputError, match="unit_axis"):
        space.to_weights(kernel)


def test_the_space_vmaps_and_differentiates(wide):
    def total(x):
        return jnp.sum(jnp.sin(core.signal_space(x[:9]).transform(x[9:])) ** 2)

    direction = np.random.default_rng(1).normal(size=wide.shape)
    below, above = jax.jit(jax.vmap(total))(np.stack([wide - 1e-6 * direction, wide + 1e-6 * direction]))
    slope = np.sum(jax.jit(jax.grad(total))(wide) * direction)
    assert slope == pytest.approx(float(above - below) / 2e-6, rel=1e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-8), ("float32", 1e-2)])
def test_padded_rows_leave_the_gradient_of_a_decomposition_as_it_was(wide, dtype, tolerance):
    def total(x, padding):
        padded = jnp.pad(x, ((0, padding), (0, 0)))
        return jnp.sum(jnp.cos(core.coordinates(core.decompose(padded @ padded.T))))

    plain, padded = (jax.jit(jax.grad(total), static_argnums=1)(wide.astype(dtype), rows) for rows in (0, 4))
    np.testing.assert_allclose(padded, plain, atol=tolerance, equal_nan=False)


def test_names_and_modules_load_on_first_use():
    script = """
import sys, types, mws, mws.core.network, mws.core.position, mws.core.eigen
assert mws.core.Network is mws.core.network.Network and "jax" not in sys.modules
assert mws.core.spectrum.decompose is mws.core.decompose
modules = [name for name in mws.core.__all__ if isinstance(getattr(mws.core, name), types.ModuleType)]
assert modules == ["curvature"] and mws.core.gauss_newton.fit_dual_net and not hasattr(mws.core, "nothing")
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=200)
