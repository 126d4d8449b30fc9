"""Removing units follows the model's own wiring, and the pure functions fail loudly."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mws import InputError, committee, core, sweep
from mws.bottleneck import diagnose


def normal(*shape):
    return jnp.asarray(np.random.default_rng(shape).normal(size=shape), jnp.float32)


def change(predict, params, x, layer="a"):
    small = core.remove_units(params, core.capture_inputs(predict, params, x), layer, "b", 0.5).params
    return jnp.mean((predict(small, x) - predict(params, x)) ** 2) / jnp.var(predict(params, x))


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1)])
@pytest.mark.parametrize("units_first", [False, True])
def test_twin_units_go_at_no_cost_in_any_order_of_flattening(order, units_first):
    twins = jnp.tile(normal(4, 4), 2)

    def predict(params, x):
        hidden = jax.nn.relu(x @ (params["a"].T if units_first else params["a"]))
        return hidden.transpose(order).reshape(len(x), -1) @ params["b"]

    assert (
        change(predict, {"a": twins.T if units_first else twins, "b": normal(24, 2)}, normal(600, 3, 4))
        < 1e-5
    )


def test_scaled_layers_keep_their_biases_right():
    def predict(params, x):
        return jax.nn.sigmoid(x @ params["a"] / 2 + params["c"]) @ (params["b"] / 6) + params["d"]

    params = {"a": normal(4, 32), "c": normal(32), "b": normal(32, 3), "d": normal(3)}
    assert change(predict, params, normal(1000, 4)) < 0.02


def test_heads_that_only_a_reshape_defines_are_refused():
    attention = eqx.nn.MultiheadAttention(4, 16, key=jax.random.key(0))
    inputs = core.capture_inputs(lambda model, x: model(x, x, x), attention, normal(8, 16))
    with pytest.raises(InputError, match="reshapes the units"):
        core.remove_units(attention, inputs, "value_proj/weight", "output_proj/weight", 0.5)


def test_a_small_pruned_layer_has_a_finite_gradient():
    slopes = jax.grad(lambda weights: jnp.sum(core.prune_layer(weights, normal(40, 8), 0.5)[0] ** 2))
    assert jnp.isfinite(slopes(normal(7, 8))).all()


def test_ridge_that_fails_never_returns_the_targets():
    x, y, folds = normal(30, 50), normal(30, 1, 1), np.arange(30).reshape(5, 6)
    spoiled = core.held_out_ridge((x @ x.T)[None], y.at[0].set(np.nan), folds, [0.1, 1.0])
    assert jnp.isnan(spoiled).all()
    tiny = core.held_out_ridge((x[:, :5] @ x[:, :5].T)[None], y, folds, [1e-12, 1e-11])
    assert jnp.mean((tiny.ravel() - y.ravel()) ** 2) > 0.5
    with pytest.raises(InputError, match="shapes"):
        core.held_out_ridge((x @ x.T)[None], y.ravel(), folds, [0.1])


def test_the_committee_takes_any_codes_and_names_bad_values():
    x, y, mask, units = normal(20, 9), normal(20, 1), np.ones(20), np.arange(20) // 2

    def fit(targets=y, units=units, **options):
        return committee.fit(
            jax.random.key(0), (x @ x.T)[None], targets, mask, units, members=["linear"], **options
        )

    np.testing.assert_array_equal(fit(units=units << 32).low, fit().low)
    faults = {
        "two units": {"units": 0 * units},
        "not finite": {"targets": y * np.nan},
        "one_hot": {"classes": True},
    }
    for message, arguments in faults.items():
        with pytest.raises(InputError, match=message):
            fit(**arguments)


def test_diverged_weights_get_no_verdict():
    with pytest.raises(InputError, match="not finite"):
        diagnose(jnp.full((4, 4), jnp.nan))


def test_shapes_are_settings_like_any_other(tmp_path):
    settings = {"widths": [(8, 8), (16, 4)], "rate": (rate for rate in (1.0, 2.0))}
    table = sweep.sweep(lambda widths, rate: {"total": rate * sum(widths)}, settings, static="widths")
    assert sweep.select(table, widths=(16, 4))["total"].tolist() == [40]
    sweep.write_csv(table, tmp_path / "runs.csv")
    assert '"[16, 4]",2.0,40.0' in (tmp_path / "runs.csv").read_text()
