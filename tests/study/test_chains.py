"""Signatures, counts, gaps, transfers, updates and validation, used together."""

import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest

import mws
from mws.cli.main import main
from mws.committee.members import MEMBERS


def values(count):
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(count, 3))
    return causes @ rng.normal(size=(3, 60)) + 0.5 * rng.normal(size=(count, 60)), causes[:, 0]


def rates(count):
    rng = np.random.default_rng(0)
    y, effects = rng.normal(size=count), 0.5 * rng.normal(size=200) * (np.arange(200) < 40)
    return np.exp(4 + rng.normal(size=200) + y[:, None] * effects + 0.3 * rng.normal(size=(count, 1))), y


def poisson(means):
    return np.random.default_rng(1).poisson(means).astype(float)


def test_one_case_in_forty_proves_nothing():
    rng = np.random.default_rng(0)
    model = mws.fit(rng.normal(size=(40, 60)), np.arange(40) % 2, method="linear")
    sets = (model.validate(rng.normal(size=(40, 60)), np.arange(40) < 1, permutations=0) for _ in range(60))
    assert sum(checked.has_skill for checked in sets) <= 3


def test_a_signature_takes_no_strangers_for_copies():
    x = np.random.default_rng(0).integers(0, 3, (100, 80)).astype(float)
    y = x[:, 0] + x[:, 1] - x[:, 2]
    model = mws.fit(x[:40], y[:40], keep=3)
    assert model.validate(x[38:], y[38:]).copies.tolist() == ["1", "2"]
    short = model.validate(x[40:, model.kept_inputs], y[40:])
    assert len(short.predictions) == 60 and "cannot tell" in short.findings[0]


def test_validation_notices_duplicates_remeasured_samples_and_standards():
    x, y = values(80)
    frame = pd.DataFrame(x, index=[f"W{k}" for k in range(80)])
    model, twice = mws.fit(frame[:40], y[:40], method="linear"), np.tile(np.arange(40, 60), 2)
    assert model.validate(x[twice], y[twice] + np.arange(40) / 1e3).units.max() + 1 == 20
    assert "same ID" in model.validate(frame[35:] + 0.1, y[35:]).findings[0]
    moved = model.transfer(x[40:50] + 1, y=y[40:50])
    assert len(moved.validate(x[40:] + 1, y[40:]).copies) == 10


def test_bad_validations_are_named(tmp_path):
    x, y = values(50)
    result = mws.evaluate(x[:40], y[:40], method="linear", permutations=0)
    result.save(tmp_path)
    with pytest.raises(mws.InputError, match="holds a fitted run"):
        result.model.validate(x[40:], y[40:]).save(tmp_path, overwrite=True)
    assert (tmp_path / "model.npz").exists()
    with pytest.raises(mws.InputError, match="permutations"):
        result.model.validate(x[40:], y[40:], permutations=-1)
    with pytest.raises(mws.InputError, match="have 2 targets"):
        result.model.validate(x[40:], x[40:, :2])
    constant = result.model.validate(x[40:], np.ones(10))
    constant.save(tmp_path / "constant")
    assert "all equal" in constant.verdict[0] and not constant.has_skill


@pytest.mark.parametrize("settings", [{"keep": 5}, {"keep": 5, "impute": True}, {"impute": True}])
def test_absent_genes_do_not_inflate_the_others_shares(settings):
    means, y = rates(90)
    x = poisson(means)
    model, gappy = mws.fit(x[:40], y[:40], method="linear", **settings), x[40:].copy()
    gappy[:, 1::3] = np.nan
    assert np.abs(model.predict(gappy, impute=True) - model.predict(x[40:])).mean() < 0.12
    assert model.screen(gappy, impute=True).accepted.mean() > 0.7


def test_a_signature_of_counts_needs_its_total_wherever_it_stands(tmp_path):
    means, y = rates(50)
    frame = pd.DataFrame(poisson(means), [f"s{k}" for k in range(50)], [f"gene{k}" for k in range(200)])
    model = mws.fit(frame[:40], y[:40], keep=5)
    short = frame[40:].iloc[:, model.kept_inputs]
    with pytest.raises(mws.InputError, match="named 'total'"):
        model.predict(short, impute=True)
    short.assign(total=frame[40:].sum(axis=1)).T.to_csv(tmp_path / "panel.csv")
    np.testing.assert_allclose(model.predict(tmp_path / "panel.csv"), model.predict(frame[40:]))


def test_an_update_keeps_what_a_transfer_of_counts_gained():
    means, y = rates(160)
    old, new = poisson(means), poisson(means * np.exp(0.5 * np.random.default_rng(2).normal(size=200)))
    moved = mws.fit(old[:40], y[:40], method="linear").transfer(new[60:70], x_old=old[60:70])
    before, after = (each.validate(new[80:], y[80:]) for each in (moved, moved.update(new[70:71], y[70:71])))
    assert after.metrics["rmse"] < 1.2 * before.metrics["rmse"]


def test_an_update_of_a_moved_signature_leaves_the_other_inputs_alone():
    x, y = values(60)
    moved = mws.fit(x[:40] + 10, y[:40], keep=5).transfer(x[40:50] + 11, y=y[40:50])
    stored, others = moved.update(x[50:52] + 11, y[50:52]).training.x, np.delete(range(60), moved.kept_inputs)
    np.testing.assert_allclose(stored[:40, others], x[:40, others] + 10)


def test_standards_pair_by_the_ids_in_their_files_and_a_wrong_order_is_refused(tmp_path):
    x, y = values(52)
    frame = pd.DataFrame(x, [f"W{k}" for k in range(52)], [f"band{k}" for k in range(60)])
    model, shuffled = mws.fit(frame[:40], y[:40], method="linear"), np.roll(np.arange(40, 52), 1)
    frame[40:].to_csv(tmp_path / "old.csv", index_label="id")
    (frame.iloc[shuffled] + 1).to_csv(tmp_path / "new.csv", index_label="id")
    assert model.transfer(tmp_path / "new.csv", tmp_path / "old.csv").correction.error_after < 1e-6
    with pytest.raises(mws.InputError, match="paired wrongly"):
        model.transfer(x[shuffled] + 1, x[40:])


def test_an_update_says_what_it_cannot_do_and_what_it_changed(tmp_path, capsys):
    x, y = values(80)
    mine = dataclasses.replace(MEMBERS["linear"], name="mine")
    mws.fit(x[:40], y[:40], members=[mine]).save(tmp_path / "mine.npz")
    with pytest.raises(mws.InputError, match="holds no code"):
        mws.load(tmp_path / "mine.npz").update(x[40:], y[40:])
    with pytest.raises(mws.InputError, match="Too few inputs remain"):
        mws.fit(x[:40], y[:40], method="linear", impute=True).update(
            np.where(np.arange(60) < 5, x[40:], np.nan), y[40:]
        )
    frame = pd.DataFrame(x).add_prefix("band").assign(y=np.r_[y[:40], 5 * x[40:, 7] - 5 * x[40:, 9]])
    mws.fit(frame[:40].drop(columns="y"), frame.y[:40], keep=2).save(model := tmp_path / "two.npz")
    frame[40:].to_csv(tmp_path / "more.csv", index=False)
    assert main(["update", str(model), str(tmp_path / "more.csv"), "--out", str(tmp_path / "grown.npz")]) == 0
    first, second = mws.load(tmp_path / "grown.npz").kept_inputs
    assert f"has changed. It needs 'band{first}', 'band{second}'" in capsys.readouterr().out


def test_a_signature_is_traced_in_either_precision():
    x, y = values(50)
    model = mws.fit(x[:40], y[:40], keep=5)
    with jax.enable_x64(True):
        exported = jax.export.export(jax.jit(model.as_jax()))(x[40:])
        np.testing.assert_allclose(exported.call(x[40:]), model.outputs(x[40:]))
    np.testing.assert_allclose(jax.jit(model.as_jax())(x[40:]), model.outputs(x[40:]), atol=1e-4)
