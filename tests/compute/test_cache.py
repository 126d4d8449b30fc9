import itertools
import threading

import jax.numpy as jnp
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import mws
from mws.compute import cache, precision
from mws.compute.programs import Program, caching_in

_RUNS = itertools.count()


@pytest.fixture
def run(tmp_path):
    """Runs a program as a new process would. Returns whether it had to be traced."""

    def run(size=3):
        traces, unique = [], 1 + next(_RUNS)

        def solve(matrix):
            traces.append(matrix)
            return (
                jnp.linalg.solve(matrix, jnp.full(len(matrix), unique)) / unique
            )  # so JAX's own cache has no copy

        with caching_in(cache.ProgramCache(tmp_path / "cache")):
            np.testing.assert_allclose(Program(solve)(2 * np.eye(size, dtype=np.float32)), 0.5)
        return bool(traces)

    return run


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: b"", lambda data: data[:99] + data[100:]]
)
def test_a_damaged_entry_is_replaced(run, tmp_path, damage):
    assert [run(), run()] == [True, False]
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [run(), run()] == [True, False]


def test_the_least_recently_used_entries_make_room_and_other_files_stay(run, tmp_path, monkeypatch):
    run(3)
    monkeypatch.setattr(cache, "MOST_BYTES", 2.5 * next((tmp_path / "cache").iterdir()).stat().st_size)
    (tmp_path / "cache" / "mine").write_bytes(bytes(1 << 20))
    assert [run(4), run(3), run(5), run(3), run(4)] == [True, False, True, False, True]
    assert len(list((tmp_path / "cache").iterdir())) == 3


def test_a_cache_that_cannot_be_written_costs_only_time(run, tmp_path):
    (tmp_path / "cache").touch()
    assert [run(), run()] == [True, True]


def test_small_work_stays_on_the_cpu_and_so_does_float64_beside_a_tpu(monkeypatch):
    assert [precision.suits_accelerator(*job) for job in [(64, "gpu"), (5000, "gpu"), (5000, "tpu")]] == [
        0,
        1,
        0,
    ]
    monkeypatch.setenv("MWS_PRECISION", "float32")
    assert precision.suits_accelerator(5000, "tpu")


def test_fits_on_the_users_threads_leave_blas_as_it_was():
    x = np.random.default_rng(0).normal(size=(48, 200))
    mws.fit(x, x[:, 0], method="linear")
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        threads = [
            threading.Thread(target=mws.fit, args=(x, y), kwargs={"method": "linear"}) for y in x.T[:4]
        ]
        for step in threading.Thread.start, threading.Thread.join:
            for thread in threads:
                step(thread)
        assert threadpool_info() == before
