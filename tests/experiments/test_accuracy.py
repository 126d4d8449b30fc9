import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import Ridge

import mws
from experiments.accuracy import measures, peers, tables, tasks
from experiments.accuracy.ablation import measure_ablation
from experiments.accuracy.cache import cached
from experiments.accuracy.families import FAMILIES, Study
from mws import InputError


@pytest.mark.parametrize("name", FAMILIES)
def test_a_seed_fixes_a_study_of_the_stated_size(name):
    study, again, other = (FAMILIES[name](seed) for seed in (1, 1, 2))
    assert 60 <= len(study.x) == len(study.y) <= 150 and 200 <= study.x.shape[1] <= 3000
    assert np.array_equal(study.x, again.x) and not np.array_equal(study.x, other.x)


def test_the_peers_shortcuts_equal_plain_fits_on_the_inputs():
    rng = np.random.default_rng(0)
    x, y, train = rng.normal(size=(30, 50)), rng.normal(size=(24, 2)), np.arange(30) < 24
    scores = peers._scores(x, train)
    x /= np.sqrt(x[train].var(axis=0, ddof=1).sum())
    np.testing.assert_allclose(cdist(scores, scores[train]), cdist(x, x[train]), atol=1e-9)
    for sweep, plain in ((peers._ridge, Ridge(2)), (peers._pls, PLSRegression(2, scale=False, tol=1e-14))):
        outputs = sweep(scores[train], y, scores[~train], [2, 5])[0]
        np.testing.assert_allclose(outputs, plain.fit(x[train], y).predict(x[~train]), atol=5e-3)


def test_the_summary_takes_each_sets_best_peer_but_one_peer_for_all_classes():
    def row(kind, ours, ridge, logistic):
        rivals = {"ridge": {"error": ridge}, "logistic": {"error": logistic, "log_loss": 0.5}}
        return tables.Row(tasks.Task("set", kind, None, []), {"error": ours, "log_loss": 0.4}, rivals, {})

    values = [row("regression", 0.1, 0.4, 0.9), row("regression", 0.001, 0.5, 0.01)]
    labels = [row("classification", 0.1, 0.1, 0.3), row("classification", 0.2, 0.3, 0.2)]
    summary = tables.summarise(values + labels)
    assert summary["Regression: geometric mean ratio to the best peer"] == pytest.approx(0.5)
    assert summary["Regression: worst ratio"] == 1
    assert summary["Mean label error of the best single peer, ridge"] == pytest.approx(0.2)


def test_stored_sets_keep_groups_whole_and_gain_their_published_split(tmp_path):
    study = Study(np.zeros((60, 3)), np.arange(60.0), np.arange(60) // 4)
    np.savez(tmp_path / "gasoline.npz", **study._asdict())
    task, published = tasks.stored_tasks(tmp_path)
    assert np.array_equal(sum(task.tests), np.ones(60))
    assert not any(set(study.groups[test]) & set(study.groups[~test]) for test in task.tests)
    assert np.flatnonzero(published.tests[0]).tolist() == list(range(50, 60))
    with pytest.raises(InputError, match="Choose from gasoline"):
        list(tasks.stored_tasks(tmp_path, ["petrol"]))


def test_the_comparison_runs(tmp_path):
    rng = np.random.default_rng(0)
    y = np.resize(["a", "b"], 24)
    x = rng.normal(size=(24, 7)) + 4 * (y == "a")[:, None]
    np.savez(tmp_path / "easy.npz", x=x, y=y, folds=np.arange(24) // 12)
    command = [
        sys.executable,
        "-m",
        "experiments.accuracy",
        "--out",
        tmp_path,
        "--data",
        tmp_path,
        "--jobs=1",
    ]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[2])
    text = (tmp_path / "accuracy.csv").read_text()
    errors = {
        r["model"]: float(r["value"]) for r in csv.DictReader(text.splitlines()) if r["measure"] == "error"
    }
    assert len(errors) == 8 and max(errors.values()) < 0.2
    assert "| easy | classification |" in (tmp_path / "accuracy.md").read_text("utf-8")
    assert (tmp_path / "accuracy.png").stat().st_size


def test_a_row_is_reused_until_its_inputs_change(tmp_path):
    path = tmp_path / "row.json"
    assert cached(path, np.arange(3), lambda: {"run": 1}) == {"run": 1}
    assert cached(path, np.arange(3), lambda: {"run": 2}) == {"run": 1}
    assert cached(path, np.arange(4), lambda: {"run": 3}) == {"run": 3}


def test_the_ablation_starts_from_the_default_and_tells_the_members_apart():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(32, 60))
    y = x[:, :3].sum(axis=1)
    task = tasks.Task("small", "regression", Study(x, y), [np.arange(32) < 4])
    found = measure_ablation(task)
    assert found["without member selective"]["error"] > 10 * found[measures.WHOLE]["error"]
    model = mws.fit(x[4:], y[4:])
    error = np.sqrt(np.mean((model.predict(x[:4]) - y[:4]) ** 2))
    assert found[measures.WHOLE]["rmse"] == pytest.approx(error)
