"""The bottleneck study: its protocol, its real-data splits, and a small run of the command."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from experiments.bottlenecks import minima, protocol, tasks


def test_command_writes_tables_and_figures_from_separate_seeds(tmp_path):
    flags = "--tasks one_direction --methods decay --width 4 --narrow 4 --seeds 2 --tuning_seeds 1 --steps 60"
    command = [sys.executable, "-m", "experiments.bottlenecks", "--out", tmp_path, *flags.split()]
    quick_compilation = os.environ | {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    subprocess.run(command, cwd=Path(__file__).parents[2], env=quick_compilation, check=True)
    assert {path.stem for path in tmp_path.glob("*.png")} == {"rank", "test_error", "damage", "collapse"}
    tables = {
        path.stem: list(csv.DictReader(path.read_text().splitlines())) for path in tmp_path.glob("*.csv")
    }
    assert {row["seed"] for row in tables["tuning"]}.isdisjoint(row["seed"] for row in tables["runs"])
    ranks = {row["method"]: float(row["effective_rank"]) for row in tables["accuracy"]}
    assert ranks["covariance"] < ranks["decay"]
    assert len(tables["damage"]) == 4
    assert all(float(row["noise_error"]) > float(row["test_error"]) for row in tables["damage"])


def test_damage_rival_is_the_sturdiest_of_like_error():
    rows = {
        ("covariance", 32): (0.20, 0.4),
        ("decay", 32): (0.50, 0.6),
        ("narrow", 2): (0.20, 2.0),
        ("narrow", 3): (0.21, 1.0),
        ("narrow", 4): (0.40, 0.5),
    }
    errors, deletions = (
        {protocol.Setting(*key, 0, 0, 0): row[i] for key, row in rows.items()} for i in (0, 1)
    )
    pairs = protocol.damage_pairs(errors, deletions, 32)
    assert pairs["deletion", "narrow"][1].width == 3
    assert pairs["deletion", "decay"][1].method == "decay"


def test_intervals_keep_seeds_paired():
    errors = np.random.default_rng(0).lognormal(size=32)
    np.testing.assert_allclose(list(protocol.paired("ratio", np.divide, errors / 2, errors).values()), 0.5)


def test_reported_examples_of_a_real_set_reach_neither_training_nor_tuning(tmp_path):
    x, y, groups = np.random.default_rng(0).normal(size=(80, 30)), np.arange(80.0), np.arange(80) // 2
    _, reported = tasks._split(groups, np.arange(80), seed=0)
    samples = []
    for shift in (0, 5):
        x[reported] += shift
        y[reported] += shift
        np.savez(tmp_path / "set.npz", x=x, y=y, groups=groups)
        draw = tasks.real_task(tmp_path / "set.npz").draw
        samples.append([*draw(0), *draw(tasks.FIRST_REPORTED_SEED)])
    changed = [not np.array_equal(*pair) for pair in zip(*samples, strict=True)]
    assert changed == [False] * 9 + [True, True, False]
    assert set(np.bincount(groups[reported])) == {0, 2}


def test_symmetry_is_tested_on_unseen_patterns_with_balanced_classes():
    sample = tasks.symmetry(0)
    assert set(map(tuple, sample.x)).isdisjoint(map(tuple, sample.test_x))
    np.testing.assert_allclose(sample.test_share @ sample.test_y, 0.5)


def test_two_units_get_stuck_on_xor_where_a_distributed_bottleneck_does_not():
    narrow, wide, _, distributed = minima.measure([2], seeds=32, steps=2000)
    assert narrow["stuck %"] > distributed["stuck %"] == 0
    assert distributed["median effective rank when solved"] < 1.1 < wide["median effective rank when solved"]


def test_the_low_rank_study_runs(monkeypatch):
    low_rank = pytest.importorskip("experiments.bottlenecks.low_rank")
    monkeypatch.setattr(low_rank, "STRENGTHS", {"weight decay": (1e-3,)})
    monkeypatch.setattr(low_rank, "RANKS", (32, 1))
    whole, cut = low_rank.measure(seeds=2, steps=150, methods=["weight decay"])
    assert whole["misread %"] < 40 < cut["misread %"]
