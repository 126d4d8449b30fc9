"""Examples get their own labels and events, or the reader asks."""

import nibabel
import numpy as np
import pandas as pd
import pytest

import mws
from mws.data.tables.ids import look_up

SUBJECTS = [str(number) for number in range(1, 13)]


def rows_of(names, cells=SUBJECTS):
    return look_up(names, cells, within=True)


@pytest.mark.parametrize(
    "pattern",
    [
        "sub{s:02}_visit_{v}.nii",
        "sub-{s:02}_ses-{v}_pet.nii",
        "sub-{s:02}/ses-{v}/con_0001.nii",
        "wheat_{s}_{v}.txt",
        "{s}.{v}.txt",
        "study1/{s}_T1w_{v}.nii.gz",
    ],
)
def test_a_visits_number_is_not_taken_for_the_subjects(pattern):
    names = [pattern.format(s=s, v=v) for s in range(1, 13) for v in (1, 2)]
    assert rows_of(names) == [[s] for s in range(12) for _ in range(2)]
    assert rows_of(names, SUBJECTS[:-1])[-2:] == [[], []]


def test_more_scans_than_subjects_is_unclear_until_the_ids_are_spelled_out():
    names = [f"sub{s}_scan{k}.nii" for s in (1, 2, 3) for k in range(1, 11)]
    assert rows_of(names)[4] == [0, 4]
    assert rows_of(names, ["sub1", "sub2", "sub3"]) == [[s] for s in range(3) for _ in range(10)]


def test_an_id_may_run_into_the_rest_of_a_name():
    names = [f"/d/S{k}Aligned.sortedByCoord.out.bam" for k in (10, 1, 2)]
    assert rows_of(names, ["S1", "S2", "S10"]) == [[2], [0], [1]]


@pytest.fixture
def rng(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return np.random.default_rng(0)


def table(rng, count=12, **columns):
    return pd.DataFrame(columns | {f"g{k}a": rng.normal(size=count).round(3) for k in range(30)})


def volumes(values, seconds=2):
    image = nibabel.Nifti1Image(values.astype(np.float32), np.eye(4))
    image.header.set_zooms((1, 1, 1, seconds))
    return image


def test_two_columns_that_join_differently_are_a_question(rng):
    order = np.roll(np.arange(1, 13), 5)
    table(rng, id=SUBJECTS).to_csv("x.csv", index=False)
    pd.DataFrame({"No": SUBJECTS, "Sample ID": order, "fat": order / 10}).to_csv("y.csv", index=False)
    with pytest.raises(mws.InputError, match="Name the right one with --id"):
        mws.read("x.csv", labels="y.csv", target="fat")
    assert mws.read("x.csv", labels="y.csv", target="fat", id="Sample ID").y.tolist() == [
        k / 10 for k in range(1, 13)
    ]


def test_a_stack_of_matrices_joins_by_its_own_ids(rng):
    stack = np.arange(12.0)[:, None, None] + np.zeros((5, 5))
    np.savez("stack.npz", x=stack, subject=[f"s{k}" for k in range(12)])
    order = rng.permutation(12)
    data = mws.read(
        pd.DataFrame({"subject": [f"s{k}" for k in order], "age": order}), matrices="stack.npz", target="age"
    )
    assert (data.x[:, 0] == data.y).all()


def test_shuffled_volume_numbers_are_a_question_with_two_answers(rng):
    image, order = volumes(np.arange(1.0, 13) + np.zeros((2, 2, 2, 1))), rng.permutation(12) + 1
    labels = pd.DataFrame({"scan": order, "y": order * 1.5})
    with pytest.raises(mws.InputError, match="call it 'volume'"):
        mws.read(labels, images=image, target="y")
    data = mws.read(labels.rename(columns={"scan": "volume"}), images=image, target="y")
    assert (1.5 * data.x[:, 0] == data.y).all()
    assert (mws.read(labels.assign(volume=range(12)), images=image, target="y").y == labels.y).all()


def test_joined_runs_follow_their_numbers_and_not_the_rows(rng):
    series, rows = rng.normal(100, 1, (2, 2, 2, 120)), []
    for run, kinds in enumerate(["ba", "ab", "ba"]):
        for onset, kind in zip((10, 40), kinds, strict=True):
            rows.append((onset, 12, kind, f"run-{run + 1}"))
            series[0, 0, 0, 40 * run + onset // 2 + 3 :][:6] += 10 if kind == "a" else -10
    events = pd.DataFrame(rows, columns=["onset", "duration", "trial_type", "run"])
    events.sort_values(["trial_type", "onset"]).to_csv("events.tsv", sep="\t", index=False)
    volumes(series).to_filename("bold.nii")
    data = mws.read("bold.nii", events="events.tsv")
    assert ((data.x[:, 0] > 0) == (data.y == "a")).all()


def test_runs_are_grouped_by_an_id_that_repeats_and_never_paired_by_the_alphabet(rng):
    names = ["cat", "face", "house", "shoe"]
    for name, other in zip(names, ["face", "house", "shoe", "tool"], strict=True):
        volumes(rng.normal(100, 1, (2, 2, 2, 30))).to_filename(f"{name}_bold.nii")
        events = pd.DataFrame({"onset": [4, 30], "duration": 8, "trial_type": ["a", "b"]})
        events.to_csv(f"{other}_events.tsv", sep="\t", index=False)
    with pytest.raises(mws.InputError, match="do not pair up"):
        mws.read("*_bold.nii", events="*_events.tsv")
    runs = {"animal": [*"AABB"], "bold": [f"{name}_bold.nii" for name in names], "timing": "face_events.tsv"}
    pd.DataFrame(runs).to_csv("runs.csv", index=False)
    assert mws.read("runs.csv", images="bold", events="timing").group_name == "animal"


@pytest.mark.parametrize("mark", ["999", "-1", "not tested", "[Not Evaluated]", "N.D"])
def test_a_likely_mark_beside_two_classes_is_a_question(rng, mark):
    with pytest.raises(mws.InputError, match="may be a mark for unknown"):
        mws.read(table(rng, y=["case", "control"] * 5 + [mark] * 2), target="y")


def test_nines_beyond_the_values_are_a_question_and_plinks_zero_is_unknown(rng):
    with pytest.raises(mws.InputError, match="may be a mark for unknown"):
        mws.read(table(rng, y=[*range(500, 4500, 400), 9999, 9999]), target="y")
    plink = table(rng, FID=SUBJECTS, IID=SUBJECTS, PHENOTYPE=[1, 2] * 5 + [0, 0])
    assert mws.read(plink, target="PHENOTYPE").y.tolist() == [1, 2] * 5


def test_mistyped_and_many_twins_of_the_target_are_noticed(rng):
    y = np.linspace(10, 30, 48)
    with pytest.raises(mws.InputError, match="'again' nearly reproduces"):
        mws.read(table(rng, 48, y=y, again=np.where(np.isin(range(48), (40, 45)), 0, y + 0.01)), target="y")
    twins = {f"lab{k}x": y + rng.normal(0, 0.1, 48) for k in range(12)}
    assert "'lab11x' nearly reproduces" in mws.read(table(rng, 48, y=y, **twins), target="y").findings[0]


def test_unknown_codes_do_not_hide_the_batch_behind_them(rng):
    codes = {name: rng.integers(1, 4, 12) for name in ("PatientAge", "Sex (M=1)", "SiteCode", "batch")}
    assert mws.read(table(rng, y=rng.normal(size=12), **codes), target="y").ignored == ("batch",)


def test_a_closing_row_is_judged_by_its_numbers(rng):
    body = table(rng, y=rng.normal(size=12)).set_axis([*"ABCDEFGHIJK", "SD"])
    body.to_csv("initials.csv", index_label="sample")
    pd.concat([body, body.mean().to_frame("Mittelwert").T]).to_csv("mean.csv", index_label="sample")
    assert [mws.read(name, target="y").ids[-1] for name in ("initials.csv", "mean.csv")] == ["SD", "SD"]


def test_numbered_nodes_are_a_header_whatever_the_diagonal(rng):
    labels, values = 1000 + np.cumsum(rng.integers(1, 4, 12)), np.corrcoef(rng.normal(size=(12, 30)))
    np.fill_diagonal(values, np.nan)
    pd.DataFrame(values, labels, labels).to_csv("m.csv")
    data = mws.read(pd.DataFrame({"y": [1.5]}), matrices=["m.csv"], target="y")
    np.testing.assert_allclose(data.x[0], values[np.triu_indices(12, 1)], atol=1e-6)


def test_text_spectra_keep_their_quantity_and_lose_their_header_and_footer(rng, tmp_path):
    points = "".join(f"{900 + 2 * k},{k / 100}\n" for k in range(50))
    (tmp_path / "a.txt").write_text("50,1\n" + points + "Some parameter: its long description\n" * 80)
    (tmp_path / "b.txt").write_text("nm,Absorbance\n" + points)
    assert mws.read(["a.txt", "b.txt"]).x.shape == (2, 50)
    (tmp_path / "c.txt").write_text("nm,%T\n" + points)
    with pytest.raises(mws.InputError, match="one quantity"):
        mws.read(["b.txt", "c.txt"])
