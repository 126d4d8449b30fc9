"""The sweep helper against a plain loop, on one device and on four."""

import csv
import json
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from mws import InputError
from mws.sweep import grid, select, sweep, write_csv


def run(seed, scale, width):
    draws = scale * jax.random.normal(jax.random.key(seed), (width,))
    return {"total": jnp.sum(draws), "ends": draws[jnp.array([0, -1])]}


def swept(**options):
    # The static column varies fastest, so the rows must be regrouped and put back.
    return sweep(run, grid(seed=range(7), scale=[1.0, 2.5], width=[2, 3]), static="width", **options)


def test_rows_match_a_plain_loop():
    table = swept(batch_size=3)
    assert len(table["seed"]) == 28
    for row in range(28):
        for name, value in run(*(table[name][row].item() for name in ("seed", "scale", "width"))).items():
            np.testing.assert_allclose(table[name][row], value, atol=1e-5)


def test_compiles_once_per_static_value_in_bounded_batches():
    traces, batches = [], []

    def record(seeds):
        batches.append(len(seeds))
        return seeds

    def counted(seed, widths):
        traces.append(widths)
        like = jax.ShapeDtypeStruct((), seed.dtype)
        return {"echo": jax.pure_callback(record, like, seed, vmap_method="expand_dims")}

    for seeds in (range(10), range(20, 25)):
        settings = grid(widths=[(2, 3), (4, 5)], seed=seeds)
        table = sweep(counted, settings, static=["widths"], batch_size=4, devices=jax.devices()[:1])
        np.testing.assert_array_equal(table["echo"], settings["seed"])
    assert traces == [(2, 3), (4, 5)]
    assert batches == [4] * 10


def test_four_devices_give_the_one_device_result():
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    child = subprocess.run([sys.executable, __file__], env=environment, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    totals, devices = json.loads(child.stdout)
    np.testing.assert_allclose(totals, swept(batch_size=3)["total"], atol=1e-5)
    assert devices == [0, 0, 1, 1, 2, 2, 3, 3]


def test_static_settings_reach_the_run_unchanged():
    values, seen = ["auto", 2, None, (8,), (8, 8), optax.sgd(0.1)], []
    sweep(
        lambda choice, seed: seen.append(choice) or {"same": seed},
        grid(choice=values, seed=[0]),
        static="choice",
    )
    assert seen == values


def test_selected_rows_survive_a_csv(tmp_path):
    table = select(grid(method=["a,b", "c"], seed=[1, 2]) | {"curve": np.eye(4)}, method="a,b")
    write_csv(table, tmp_path / "table.csv")
    lines = (tmp_path / "table.csv").read_text().splitlines()
    assert list(csv.reader(lines)) == [["method", "seed"], ["a,b", "1"], ["a,b", "2"]]


@pytest.mark.parametrize(
    ("function", "settings", "options", "message"),
    [
        (run, {"seed": [1, 2], "scale": [1]}, {}, "lengths"),
        (run, grid(seed=[]), {}, "non-empty"),
        (run, grid(seed=[1], method=["a"]), {}, "List them in static"),
        (run, grid(seed=[1]), {"static": "width"}, "static names"),
        (run, grid(seed=[1]), {"static": "seed"}, "Every setting is static"),
        (run, grid(seed=[1]), {"batch_size": 0}, "positive"),
        (run, {"seed": jax.random.split(jax.random.key(0))}, {}, "random keys"),
        (lambda seed: seed, grid(seed=[1]), {}, "flat dict"),
        (lambda seed: {"seed": seed}, grid(seed=[1]), {}, "Rename"),
        (lambda seed, n: {"w": jnp.ones(n)}, grid(seed=[1], n=[1, 2]), {"static": "n"}, "same names"),
    ],
)
def test_mistakes_are_named(function, settings, options, message):
    with pytest.raises(InputError, match=message):
        sweep(function, settings, **options)


if __name__ == "__main__":
    places = sweep(lambda seed: {"device": jax.lax.axis_index("runs")}, grid(seed=range(8)))
    print(json.dumps([swept(batch_size=3)["total"].tolist(), places["device"].tolist()]))
