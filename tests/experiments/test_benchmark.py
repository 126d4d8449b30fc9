import csv
import itertools
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from experiments.benchmark import timer
from experiments.benchmark.case import Case
from experiments.benchmark.processes import run_python


@pytest.mark.parametrize(
    ("options", "outcome"),
    [
        ({}, None),
        ({"target": 5}, "met"),
        ({"target": 5.1}, "missed"),
        ({"target": 5, "condition": ("equal work", lambda: False)}, "missed"),
    ],
)
def test_the_ratio_is_per_unit_and_every_target_must_hold(monkeypatch, options, outcome):
    monkeypatch.setattr(
        timer, "time", SimpleNamespace(sleep=lambda _: None, perf_counter=itertools.count().__next__)
    )
    row = timer.time_case(Case("job", list, list, "peer", ours_units=10, peer_units=2, **options), repeats=3)
    assert (row["ratio"], row["outcome"]) == (5, outcome)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_subprocess_is_charged_with_its_own_memory():
    code = "import time; held = b'x' * 100_000_000; time.sleep(0.5)"
    row = timer.time_case(
        Case("job", lambda: run_python("-c", code), warm_up=False, most_bytes=5e7), repeats=1
    )
    assert 100 <= row["peak_mb"] < 130 and row["outcome"] == "missed"


def test_a_failed_process_is_not_timed():
    with pytest.raises(RuntimeError, match="status 3"):
        run_python("-c", "raise SystemExit(3)")


def test_a_group_runs_and_is_tabulated(tmp_path):
    command = [
        sys.executable,
        "-m",
        "experiments.benchmark",
        "--out",
        tmp_path,
        "--quick",
        "--only",
        "reading",
    ]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[2])
    rows = list(csv.DictReader((tmp_path / "benchmark.csv").read_text("utf-8").splitlines()))
    assert [row["peer"] for row in rows] == ["numpy.loadtxt", "a loop over nibabel"]
    assert "scikit-learn" in (tmp_path / "benchmark.md").read_text("utf-8")
