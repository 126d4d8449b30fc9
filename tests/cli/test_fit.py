import functools
import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
from sklearn.metrics import r2_score

import mws
from mws.data import phantom
from mws.data.writing import write_table
from mws.report.folder import RUN_ENTRIES, staging


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def earlier(run, tmp_path):
    """A run, with the user's own files among its own."""
    folder = shutil.copytree(run, tmp_path / "run")
    (folder / "notes.txt").write_text("mine")
    (folder / "maps" / "drawing.csv").write_text("mine")
    return folder


def test_a_run_holds_consistent_files(run, study, columns):
    assert {path.name for path in run.iterdir()} == {*RUN_ENTRIES, "equation.csv"}
    summary, held_out = json.loads((run / "summary.json").read_text()), columns(run / "held_out.csv")
    assert (summary["examples"], summary["inputs"], summary["p_value"]) == (24, 30, 0.01)
    assert list(held_out)[:3] == ["id", "target", "prediction"] and held_out["id"] == list(study["sample"])
    assert summary["score"] == pytest.approx(r2_score(study["fat"], held_out["prediction"]))
    assert summary["score"] > 0.9
    assert len(set(zip(held_out["group"], held_out["fold"], strict=True))) == 4
    assert sorted(path.name for path in (run / "maps").iterdir()) == summary["maps"]
    assert (run / "model.npz").stat().st_mode & 0o777 == 0o600


def test_a_run_is_replaced_only_on_request(quick_fit, table, earlier):
    before = contents(earlier)
    assert "--overwrite" in quick_fit(table, "--target=water", status=2).err
    assert contents(earlier) == before

    quick_fit(table, "--target=water", "--groups=batch", "--overwrite")
    assert mws.load(earlier / "model.npz").target_names == ("water",)
    assert (earlier / "notes.txt").read_text() == (earlier / "maps" / "drawing.csv").read_text() == "mine"
    # Without permutations there is no map of p-values, and the earlier one must not pass for it.
    assert set(before) - set(contents(earlier)) >= {Path("maps/corrected_p.csv")}
    assert set(contents(earlier)) <= set(before)


@pytest.mark.parametrize(
    ("step", "error", "status"),
    [
        ("mws.result.analyse", KeyboardInterrupt(), 130),
        ("mws.result.analyse", MemoryError(), 1),
        ("mws.report.run.write_table", OSError(28, "No space left on device"), 2),
    ],
)
def test_a_failed_run_leaves_the_earlier_one_whole(
    quick_fit, table, earlier, monkeypatch, step, error, status
):
    def fail(*arguments):
        raise error

    before = contents(earlier)
    monkeypatch.setattr(step, fail)
    outcome = quick_fit(table, "--target=water", "--groups=batch", "--overwrite", status=status)
    assert len(outcome.err.splitlines()) == 1 and contents(earlier) == before


@pytest.mark.parametrize("done", [False, True])
def test_an_interrupt_at_any_rename_restores_the_earlier_run(earlier, monkeypatch, done):
    before, replace = contents(earlier), Path.replace
    written = ["model.npz", "summary.json", "maps/pattern.csv"]
    stale = json.loads((earlier / "summary.json").read_text())["maps"]
    for last in range(len(stale) + 2 + len(written)):
        calls = iter(range(1000))

        def interrupted(source, destination, last=last, calls=calls):
            stop = next(calls) == last
            if done or not stop:
                replace(source, destination)
            if stop:
                raise KeyboardInterrupt

        monkeypatch.setattr(Path, "replace", interrupted)
        with pytest.raises(KeyboardInterrupt), staging(earlier, True, ()) as new:
            (new / "maps").mkdir()
            for name in written:
                (new / name).write_text("new")
        assert contents(earlier) == before


def test_an_edited_summary_cannot_remove_other_files(earlier):
    (earlier / "summary.json").write_text(json.dumps({"maps": ["../notes.txt"]}))
    with staging(earlier, True, ()) as new:
        (new / "summary.json").write_text("{}")
    assert (earlier / "notes.txt").exists()


def test_users_text_stays_text(cli, quick_fit, study, x, columns, tmp_path):
    script = "<script>alert(1)</script>"
    labels = {
        "id": ["=1+1", script, *study["sample"][2:]],
        script: np.where(study["fat"] > 0, "=1+1", script),
        "batch": np.char.add("@", study["batch"]),
    }
    write_table("t.csv", labels | {f"=A{column}": x[:, column] for column in range(30)})
    Path("t.csv").write_text(Path("t.csv").read_text().replace("'", ""))
    quick_fit("t.csv", "--target", script, "--groups=batch", "--id=id")
    cli("predict", "run/model.npz", "t.csv", "--id=id", "--out=run/new.csv")
    assert columns("run/held_out.csv")["id"][:2] == columns("run/new.csv")["id"][:2] == ["'=1+1", script]
    assert set(columns("run/new.csv")["prediction"]) == {"'=1+1", script}
    for path in (tmp_path / "run").rglob("*.csv"):
        cells = [cell for name, column in columns(path).items() for cell in (name, *column)]
        assert not [cell for cell in cells if str(cell).startswith(("=", "@"))]
    assert script not in Path("run/report.html").read_text("utf-8")


def test_the_background_of_a_p_map_is_not_significant(quick_fit, tmp_path):
    volumes = np.random.default_rng(0).normal(size=(4, 5, 6, 24))
    volumes[0] = 0
    volumes[2, 2, 2] += 3 * np.arange(24)
    nibabel.save(nibabel.Nifti1Image(volumes, np.eye(4)), tmp_path / "scans.nii")
    (tmp_path / "scans.csv").write_text("dose\n" + "".join(f"{k * k}\n" for k in range(24)))
    quick_fit("scans.csv", "--images=scans.nii", "--target=dose", "--permutations=199")
    p_values = nibabel.load("run/maps/corrected_p.nii.gz").get_fdata()
    assert np.argwhere(p_values < 0.01).tolist() == [[2, 2, 2]]


def test_the_demo_and_its_scans(cli, monkeypatch, columns):
    monkeypatch.setattr(phantom, "pet_phantom", functools.partial(phantom.pet_phantom, shape=(8, 12, 14)))
    assert (
        "report.html" in cli("demo", "--out=run", "--scans=scans", "--method=linear", "--permutations=0").out
    )
    scan = nibabel.load("scans/subject1_scan1.nii.gz")
    pattern = nibabel.load("run/maps/pattern.nii.gz")
    assert pattern.shape == scan.shape and np.allclose(pattern.affine, scan.affine)

    noise = np.random.default_rng(0).normal(size=scan.shape)
    nibabel.save(nibabel.Nifti1Image(scan.get_fdata() + noise, scan.affine), "odd.nii")
    cli("predict", "run/model.npz", "scans/subject2_*.nii.gz", "odd.nii", "--out=new.csv", "--residuals")
    cli("predict", "run/model.npz", "scans/scans.csv", "--where=subject=2", "--out=listed.csv")
    new = columns("new.csv")
    assert new["accepted"] == ["True"] * 8 + ["False"]
    np.testing.assert_allclose(new["prediction"][:8], columns("listed.csv")["prediction"], atol=1e-9)
    assert np.corrcoef(nibabel.load("new_residuals.nii.gz").get_fdata().ravel(), noise.ravel())[0, 1] > 0.9
