import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mws
from mws.data.writing import write_table


@pytest.fixture
def predict(cli, run, columns):
    def predict(*arguments, model=run / "model.npz"):
        cli("predict", model, *arguments, "--out", "new.csv", "--overwrite")
        return columns("new.csv")

    return predict


def rows_of(study, rows, without=()):
    return {name: values[rows] for name, values in study.items() if name not in without}


def saved(table, **options):
    settings = {name: options.pop(name) for name in ("center_groups", "screen") if name in options}
    mws.fit(mws.read(table, **options), method="linear", **settings).save("model.npz")
    return mws.load("model.npz")


def test_the_table_holds_what_the_model_says(predict, run, table, x):
    model, new = mws.load(run / "model.npz"), predict(table, "--coverage=0.8", "--level=0.1")
    assert list(new)[:2] == ["id", "prediction"] and list(new)[-2:] == ["accepted", "reason"]
    assert_allclose(new["prediction"], model.predict(x))
    assert_allclose([new["low"], new["high"]], model.predict_interval(x, 0.8))
    assert_allclose(new["p_value"], model.screen(x, 0.1).p_value)


def test_columns_align_by_name(predict, refused, run, table, study):
    write_table("reversed.csv", {"sample": study["sample"]} | dict(reversed(study.items())))
    assert_allclose(predict("reversed.csv")["prediction"], predict(table)["prediction"])
    write_table("short.csv", rows_of(study, slice(None), without=["904"]))
    assert "904" in refused("predict", run / "model.npz", "short.csv", "--out=other.csv")


def test_a_glob_of_one_row_tables_matches_the_batch(predict, table, study):
    for row in range(11):
        write_table(f"part{row}.csv", rows_of(study, [row], without=["fat", "batch"]))
    whole, parts = predict(table), predict("part*.csv")
    assert parts["id"] == whole["id"][:11] and parts["accepted"] == whole["accepted"][:11]
    assert_allclose(parts["high"], whole["high"][:11])


def test_classes(predict, table, study, x):
    model, new = saved(table, target="kind"), predict(table, model="model.npz")
    assert new["prediction"] == model.predict(x).tolist()
    assert_allclose(new["probability_rich"], model.predict_proba(x)[:, 2])
    assert np.mean(new["prediction"] == study["kind"]) > 0.6


def test_several_targets(quick_fit, predict, table, study, columns):
    quick_fit(table, "--target=water,fat", "--groups=batch")
    for new in predict(table, model="run/model.npz"), columns("run/held_out.csv"):
        assert_allclose(new["prediction"], new["prediction_water"])
        for name in "water", "fat":
            assert_allclose(new[f"prediction_{name}"], study[name], atol=0.3)
            assert (new[f"low_{name}"] < new[f"prediction_{name}"]).all()


def test_confounds_and_groups_are_read_by_their_names(predict, refused, table, study, x):
    model = saved(table, target="fat", groups="batch", confounds="age", center_groups=True)
    expected = model.predict(x, groups=study["batch"], confounds={"age": study["age"]})
    assert_allclose(predict(table, model="model.npz")["prediction"], expected)
    for needed in "age", "batch":
        write_table("lacking.csv", rows_of(study, slice(None), without=[needed]))
        assert needed in refused("predict", "model.npz", "lacking.csv", "--out=other.csv")


def test_gaps_are_estimated_on_request_or_by_a_model_that_imputes(predict, refused, run, table, study, x):
    write_table("gap.csv", rows_of(study, slice(None), ["902"]) | {"900": np.append(np.nan, x[1:, 0])})
    message = refused("predict", run / "model.npz", "gap.csv", "--out=other.csv")
    assert "902" in message and "--impute" in message
    whole, asked = predict(table), predict("gap.csv", "--impute")
    saved(table, target="fat", groups="batch", impute=True)
    for new in asked, predict("gap.csv", model="model.npz"):
        assert new["estimated_inputs"].tolist() == [2] + [1] * 23
        assert_allclose(new["prediction"], whole["prediction"], atol=0.02)


def test_residuals_show_the_fault_in_each_rejected_replicate(predict, study, columns):
    rows = rows_of(study, [0, 0, 1])
    write_table("odd.csv", rows | {"910": rows["910"] + [50, -50, 0]})
    assert predict("odd.csv", "--residuals", "--id=sample")["accepted"] == ["False", "False", "True"]
    residuals = columns("new_residuals.csv")
    assert list(residuals) == ["input", "s0 (row 1)", "s0 (row 2)"]
    assert_allclose(residuals["s0 (row 1)"], -residuals["s0 (row 2)"], atol=1e-6)
    assert residuals["s0 (row 1)"][5] > 1


def test_weights_alone_predict_but_neither_screen_nor_grow(quick_fit, predict, refused, table):
    quick_fit(table, "--target=fat", "--groups=batch", "--no-screen")
    new = predict(table, model="run/model.npz")
    assert set(new["accepted"]) == {""}
    assert_allclose(new["prediction"], predict(table)["prediction"], atol=1e-9)
    assert "--screen=false" in refused("predict", "run/model.npz", table, "--out=other.csv", "--residuals")
    assert "cannot grow" in refused("update", "run/model.npz", table, "--out=other.npz")
    assert not list(Path().glob("other*"))


def test_other_files_are_not_replaced_by_accident(cli, refused, run, table):
    model, mine = run / "model.npz", Path(shutil.copy(table, "mine.csv"))
    assert "--overwrite" in refused("predict", model, table, "--out", mine)
    assert "is an input" in refused("predict", model, "m*.csv", "--out", mine, "--overwrite")
    assert "is an input" in refused("predict", model, table, "--labels", mine, "--out", mine, "--overwrite")
    assert mine.read_bytes() == table.read_bytes()
    os.mkfifo("pipe")
    assert "not an ordinary file" in refused("predict", model, table, "--out=pipe", "--overwrite")
    cli("predict", model, table, "--out", mine, "--overwrite")
    assert mine.read_text().startswith("id,prediction")


def test_a_tilde_in_out_is_the_home_folder(cli, run, table, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    cli("predict", run / "model.npz", table, "--out=~/new.csv")
    assert (tmp_path / "home" / "new.csv").is_file()


def test_update_matches_a_refit_without_the_original_files(cli, table, study, x):
    options = {"target": "fat", "groups": "batch", "confounds": "age"}
    write_table("first.csv", rows_of(study, slice(18)))
    write_table("later.csv", rows_of(study, slice(18, None)))
    saved("first.csv", **options)
    Path("first.csv").unlink()
    assert "already held" not in cli("update", "model.npz", "later.csv", "--out=grown.npz").out
    grown, refit, data = mws.load("grown.npz"), saved(table, **options), mws.read(table, **options)
    assert grown.training.ids.tolist() == study["sample"].tolist()
    assert_allclose(grown.predict_interval(data), refit.predict_interval(data), atol=1e-9)
    again = cli("update", "grown.npz", "later.csv", "--out=grown.npz", "--overwrite")
    assert "already held the inputs of 6" in again.out
