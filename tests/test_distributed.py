"""Several devices, several processes and float32, each against one process in float64."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mws

FIT = ["fit", "study.npz", "--members=linear,wide", "--views=raw,standardised", "--permutations=50"]
# Runs `mws fit`, and then the Gram product and a sweep in the same job.
WORKER = """
import sys, jax, jax.numpy as jnp, numpy as np
from mws.cli.main import main
from mws.compute.products import gram
from mws.sweep import grid, sweep

assert main(sys.argv[1:]) == 0
table = sweep(lambda a, b: {"value": jnp.sin(a) * b}, grid(a=[0.1, 0.2, 0.3], b=[1, 2, 3]), batch_size=2)
products = gram(np.load("study.npz")["x"])
np.savez(f"process{jax.process_index()}", gram=products, devices=jax.device_count(), **table)
"""
FAILING_WORKER = """
import os, signal, sys, mws.result
from mws.cli.main import main

def fail(*arguments):
    {}
mws.result.analyse = fail
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture(scope="module")
def study():
    """Wide enough for three column blocks, which two processes cannot share evenly."""
    rng = np.random.default_rng(0)
    sources = rng.normal(size=(30, 3))
    x = 5 + sources @ rng.normal(size=(3, 9001)) + 3 * rng.normal(size=(30, 9001))
    return {"x": x, "y": sources[:, 0] + 0.3 * rng.normal(size=30), "groups": np.arange(30) % 5}


@pytest.fixture(scope="module")
def single(study):
    return mws.evaluate(**study, members="linear,wide", views="raw,standardised", permutations=50)


@pytest.fixture
def launch(study, tmp_path, monkeypatch):
    """Runs the scripts as the processes of one job. Returns their exit statuses and outputs."""
    monkeypatch.chdir(tmp_path)
    np.savez("study.npz", **study)

    def launch(*scripts, slurm=False, fit=FIT, **environment):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        environment |= {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
        environment |= {"JAX_PLATFORMS": "cpu"}
        with contextlib.ExitStack() as stack:
            processes = []
            for index, script in enumerate(scripts):
                flags = [f"--out=run{index}"] + [f"--coordinator={address}"] * (len(scripts) > 1)
                place = {
                    "JOB_ID": 1,
                    "STEP_NODELIST": "127.0.0.1",
                    "NTASKS": 2,
                    "PROCID": index,
                    "LOCALID": 0,
                }
                if slurm:
                    environment |= {f"SLURM_{name}": str(value) for name, value in place.items()}
                else:
                    flags += [f"--processes={len(scripts)}", f"--process-id={index}"]
                log = stack.enter_context(Path(f"log{index}").open("w"))
                command = [sys.executable, "-c", script, *fit, *flags]
                processes.append(subprocess.Popen(command, env=environment, stdout=log, stderr=log))
                stack.callback(processes[-1].kill)
            statuses = [process.wait(240) for process in processes]
        return statuses, [Path(f"log{index}").read_text() for index in range(len(scripts))]

    return launch


def assert_same_as(single, study, processes, devices):
    centred = study["x"] - study["x"].mean(axis=0)
    for index in range(processes):
        with np.load(f"process{index}.npz") as found:
            assert found["devices"] == devices and len(found["value"]) == 9
            assert_allclose(found["gram"], centred @ centred.T, atol=1e-8)
            assert_allclose(found["value"], np.sin(found["a"]) * found["b"], rtol=1e-6)
    summary = json.loads(Path("run0/summary.json").read_text())
    assert summary["p_value"] == single.p_value
    assert summary["baselines"] == pytest.approx(single.baselines, abs=1e-7)
    held_out = np.genfromtxt("run0/held_out.csv", delimiter=",", names=True)
    assert_allclose(held_out["prediction"], single.predictions, atol=1e-7)
    assert_allclose(mws.load("run0/model.npz").sensitivity(), single.model.sensitivity(), atol=1e-10)


def test_four_devices(launch, single, study):
    statuses, logs = launch(WORKER, JAX_NUM_CPU_DEVICES="4")
    assert statuses == [0], logs
    assert_same_as(single, study, processes=1, devices=4)


def test_two_processes_placed_by_slurm(launch, single, study):
    statuses, logs = launch(WORKER, WORKER, slurm=True)
    assert statuses == [0, 0], logs
    assert_same_as(single, study, processes=2, devices=2)
    assert not Path("run1").exists() and "Held out" not in logs[1]


def test_two_processes_finish_a_model_that_centres_groups_and_keeps_no_examples(launch):
    fit = ["fit", "study.npz", "--method=linear", "--center-groups", "--screen=false", "--parts=3"]
    statuses, logs = launch(WORKER, WORKER, fit=fit)
    assert statuses == [0, 0], logs
    assert mws.load("run0/model.npz").training is None and Path("run0/parts.csv").exists()


@pytest.mark.parametrize(
    ("failure", "status"),
    [("os.kill(os.getpid(), signal.SIGKILL)", -9), ("raise mws.InputError('A file went missing.')", 2)],
    ids=["killed", "error"],
)
def test_a_process_that_dies_ends_the_job_with_no_output(launch, failure, status):
    statuses, logs = launch(WORKER, FAILING_WORKER.format(failure))
    assert statuses[0] != 0 and statuses[1] == status, logs
    assert "folds" in logs[0].lower() and not list(Path().glob("run*"))


def test_processes_with_different_data_refuse_to_start(launch, study):
    np.savez("stale.npz", **study | {"x": study["x"] + np.eye(30, 9001, 9000)})
    statuses, logs = launch(WORKER, "import sys; sys.argv[2] = 'stale.npz'" + WORKER)
    assert 0 not in statuses and "differ in their data" in "".join(logs)
    assert not list(Path().glob("run*"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--processes=2"], "needs both"), (["--processes=2", "--process-id=2"], "Cannot join")],
)
def test_a_job_that_cannot_form_is_refused(launch, flags, message):
    command = [sys.executable, "-m", "mws", *FIT, "--out=run", "--coordinator=127.0.0.1:1", *flags]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SLURM")}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=100)
    assert done.returncode == 2 and message in done.stderr


def test_float32_agrees_on_well_conditioned_data(study, monkeypatch):
    def answers():
        space = mws.signal_space(study["x"])
        model = mws.fit(study["x"][:25], study["y"][:25], groups=study["groups"][:25])
        return space.eigenvalues, model.predict(study["x"][25:])

    exact = answers()
    monkeypatch.setenv("MWS_PRECISION", "float32")
    rounded = answers()
    assert not np.array_equal(rounded[1], exact[1])
    assert_allclose(rounded[0], exact[0], rtol=1e-5)
    assert_allclose(rounded[1], exact[1], atol=0.01 * study["y"].std())


def test_an_unknown_precision_is_refused(study, monkeypatch):
    monkeypatch.setenv("MWS_PRECISION", "half")
    with pytest.raises(mws.InputError, match="MWS_PRECISION"):
        mws.signal_space(study["x"])
