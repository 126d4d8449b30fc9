"""The commands and files that follow a fit."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import mws
from mws.data.writing import write_table


@pytest.fixture
def second(cli, study):
    """The same samples on another instrument, in another order."""
    moved = {name: values + 1 + int(name) % 3 if name.isdigit() else values for name, values in study.items()}
    write_table("second.csv", {name: values[::-1] for name, values in moved.items()})
    write_table("standards.csv", {name: values[5::-1] for name, values in moved.items()})
    return "second.csv"


@pytest.mark.parametrize("paired", [True, False])
def test_validate_transfer_and_validate_again(cli, run, table, second, paired):
    assert "mws transfer can move" in " ".join(
        cli("validate", run / "model.npz", second, "--out=before").out.split()
    )
    flags = ["--old", table] * paired
    assert " before, " in cli("transfer", run / "model.npz", "standards.csv", *flags, "--out=moved.npz").out
    cli("validate", "moved.npz", second, "--out=after")
    before, after = (json.loads(Path(name, "summary.json").read_text()) for name in ("before", "after"))
    assert before["accepted"] == 0 and after["accepted"] > 0.8 and after["score"] > max(0.99, before["score"])
    assert after["subsets"]["known_groups"]["examples"] == 18 and len(after["copies"]) == 6
    assert after["metrics"]["rmse"] < 0.1
    assert "R² is" in cli("predict", "moved.npz", second, "--target=fat", "--out=new.csv").out


def test_bad_requests_are_refused(refused, run, table, second, study):
    model = run / "model.npz"
    assert "has not seen" in refused("validate", model, table, "--out=checked")
    assert "holds a fitted run" in refused("validate", model, second, "--out", run, "--overwrite")
    write_table("blind.csv", {name: values for name, values in study.items() if name != "fat"})
    assert "'fat'" in refused("validate", model, "blind.csv", "--out=checked")
    assert "unmatched" in refused("transfer", model, second, "--old=standards.csv", "--out=moved.npz")
    assert "is an input" in refused("transfer", model, second, "--out", model, "--overwrite")
    assert not Path("checked").exists() and not Path("moved.npz").exists()


@pytest.mark.parametrize(
    "flags",
    [
        ["--target=fat"],
        ["--target=fat", "--confounds=age,batch"],
        ["--target=kind"],
        ["--target=fat", "--keep=3"],
    ],
)
def test_the_equation_alone_gives_the_predictions(cli, quick_fit, table, study, columns, flags):
    quick_fit(table, *flags)
    cli("predict", "run/model.npz", table, "--out=new.csv")
    equation, new = columns("run/equation.csv"), columns("new.csv")
    terms = (
        study | {"(intercept)": np.ones(24)} | {f"batch={level}": study["batch"] == level for level in "abcd"}
    )
    inputs = np.column_stack([terms[term] for term in equation.pop("term")])
    sums = inputs @ np.column_stack(list(equation.values()))
    if "fat" in equation:
        assert_allclose(sums[:, 0], new["prediction"], atol=1e-8)
    else:
        assert_allclose(softmax(sums, axis=1).T, [new[f"probability_{name}"] for name in equation], atol=1e-8)


def test_the_equation_of_counts_is_in_shares(tmp_path, columns):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(3, 1.5, 600) * rng.gamma(4, 1 / 4, (24, 600)))
    result = mws.evaluate(counts, rng.normal(size=24), method="linear", permutations=0)
    result.save(tmp_path)
    intercept, *weights = list(columns(tmp_path / "equation.csv").values())[1]
    assert_allclose(
        intercept + counts / counts.sum(axis=1, keepdims=True) @ weights, result.model.predict(counts)
    )


def test_no_output_replaces_an_input(cli, refused, run, table, study):
    import pandas as pd

    model, folder = run / "model.npz", shutil.copytree(run, "h")
    for name in "b_residuals.csv", "h/held_out.csv", "h/maps/pattern.csv", "h/parts.csv":
        shutil.copy(table, name)
    pd.DataFrame(study)[["sample", "fat"]].to_excel("book.xlsx", sheet_name="S", index=False)
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    fit = ["--target=fat", "--method=linear", "--permutations=0", "--parts=2", "--out", folder, "--overwrite"]
    for command in (
        ["predict", model, "b_residuals.csv", "--out=b.csv", "--residuals", "--overwrite"],
        ["predict", model, table, "--labels=book.xlsx#S", "--out=book.xlsx", "--overwrite"],
        *(["fit", f"h/{name}", *fit] for name in ("held_out.csv", "maps/pattern.csv", "parts.csv")),
    ):
        assert "is an input" in refused(*command)
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


def test_side_files_need_overwrite_and_never_go_stale(cli, refused, run, table, second):
    predict = ["predict", run / "model.npz", "--out=p.csv"]
    Path("p_residuals.csv").write_text("mine")
    assert "--overwrite" in refused(*predict, second, "--residuals")
    cli(*predict, second, "--residuals", "--overwrite")
    assert "--overwrite" in refused(*predict, table)
    assert Path("p_residuals.csv").stat().st_mode & 0o777 == 0o600
    cli(*predict, table, "--overwrite")
    assert not Path("p_residuals.csv").exists()


def test_what_can_be_mailed_holds_no_individuals_data(quick_fit, study, x, columns):
    own = 20 * np.random.default_rng(1).normal(size=30)
    write_table(
        "t.csv", study | {str(900 + 2 * k): x[:, k] + own[k] * (np.arange(24) == 3) for k in range(30)}
    )
    quick_fit("t.csv", "--target=fat")
    shared = [path for path in Path("run").rglob("*.*") if path.stat().st_mode & 0o077]
    assert {"report.html", "summary.json"} <= {path.name for path in shared}
    assert not {"model.npz", "held_out.csv", "residuals.csv", "eigen_images.csv"} & {
        path.name for path in shared
    }
    assert 'id="residuals"' not in Path("run/report.html").read_text("utf-8")


@pytest.mark.parametrize("flag", ["--mask", "--images", "--labels", "--parts"])
def test_a_file_flag_given_twice_is_an_error(refused, table, flag):
    assert flag in refused("fit", table, "--target=fat", "--out=run", flag, "a.nii", flag, "b.nii")
