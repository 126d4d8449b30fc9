import json

import nibabel
import numpy as np
import pytest
from scipy import signal, stats

from mws import InputError
from mws.data import read, read_new
from mws.data.layout import layout_from_arrays

VOLUMES = 40
# With a lag of 5 s and 2 s between volumes, these cover the volumes in WINDOWS.
EVENTS = [[4, 10, "face"], [21, 8, "house"], [40.5, "n/a", "face"], [66, 12, "house"]]
WINDOWS = [slice(5, 10), slice(13, 17), slice(23, 24), slice(36, 40)]


@pytest.fixture
def run(tmp_path, write):
    """Saves a run that drifts, with its events, and returns what its examples should be."""
    rng = np.random.default_rng(0)

    def run(name, seconds=2.0, unit="sec", events=EVENTS, events_name=None):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        series = (
            9000 + rng.normal(size=(3, 4, 2, VOLUMES)) + rng.normal(size=(3, 4, 2, 1)) * np.arange(VOLUMES)
        )
        image = nibabel.Nifti1Image(series.astype("f4"), np.eye(4))
        image.header.set_zooms((1, 1, 1, seconds))
        image.header.set_xyzt_units("mm", unit)
        image.to_filename(tmp_path / f"{name}_bold.nii.gz")
        write([["onset", "duration", "trial_type"], *events], events_name or f"{name}_events.tsv", "\t")
        clean = stats.zscore(signal.detrend(image.get_fdata().reshape(-1, VOLUMES)), axis=1)
        return np.array([clean[:, window].mean(axis=1) for window in WINDOWS])

    return run


def test_subjects_are_the_groups_and_a_model_reads_new_runs_alike(run, tmp_path):
    names = [f"sub-{s}/func/sub-{s}_task-a_run-{r}" for s in ("a", "b", "c") for r in (1, 2)]
    expected = np.vstack([run(name) for name in names])
    runs = str(tmp_path / "sub-*/func/*_bold.nii.gz")
    data = read(runs, events=tmp_path)
    np.testing.assert_allclose(data.x, expected, atol=1e-4)
    assert data.y.tolist() == ["face", "house"] * 12 and len(set(data.ids)) == 24
    assert data.groups.tolist() == np.repeat(["sub-a", "sub-b", "sub-c"], 8).tolist()
    assert len(data.files) == 12 and len(set(read(runs, events=tmp_path, groups="run").groups)) == 6
    np.testing.assert_array_equal(read(runs, events=tmp_path, where="trial_type=face").x, data.x[::2])
    late = read(runs, events=tmp_path, lag=3, smooth=2, global_scaling=True)
    layout = layout_from_arrays(late.layout.to_arrays())
    np.testing.assert_array_equal(read_new(runs, layout, events=tmp_path).x, late.x)
    with pytest.raises(InputError, match="with --events"):
        read_new(runs, layout)


def test_one_subject_s_runs_are_the_groups(run, tmp_path):
    expected = np.vstack([run(f"sub-1_run-{number}") for number in (1, 2, 10)])
    data = read(tmp_path, events=str(tmp_path / "*.tsv"))
    np.testing.assert_allclose(data.x, expected, atol=1e-4)
    assert data.group_name == "run" and len(set(data.groups)) == 3
    assert read(tmp_path / "sub-1_run-1_bold.nii.gz", events=tmp_path).groups is None


def test_a_table_of_runs_and_a_table_of_subjects(run, write, tmp_path):
    for name in "abcd":
        run(name, events=[[4, 10, name]] * 2)
    rows = (
        [f"{name}_bold.nii.gz", f"{name}_events.tsv", who] for name, who in zip("dcba", "PPQR", strict=True)
    )
    table = write([["bold", "timing", "Subject"], *rows])
    data = read(table, images="bold", events="timing")
    assert ("".join(data.y), "".join(data.groups)) == ("ddccbbaa", "PPPPQQRR")
    people = write([["subject", "age"], ["R", 3.5], ["P", 1.5], ["Q", 2.5]], "people.csv")
    assert read(table, events="timing", labels=people, target="age").y.tolist() == [1.5] * 4 + [
        2.5,
        2.5,
        3.5,
        3.5,
    ]


def test_participants_are_joined_by_the_runs_names(run, write, tmp_path):
    for name in ("sub-01", "sub-02", "sub-03"):
        run(f"{name}_task-a", events_name="task-a_events.tsv")
    people = write([["participant_id", "age"], ["sub-03", 30], ["sub-01", 10], ["sub-02", 20]])
    data = read(people, images="sub-*.nii.gz", events="task-a_events.tsv", target="age")
    assert data.y.tolist() == np.repeat([10, 20, 30], 4).tolist()


def test_a_run_never_takes_another_subject_s_events(run, tmp_path):
    for name in ("sub-1/run-1", "sub-1/run-2", "sub-2/run-1"):
        run(name, events=[[4, 10, name]])
    runs = str(tmp_path / "*/*.nii.gz")
    assert read(runs, events=tmp_path).y.tolist() == ["sub-1/run-1", "sub-1/run-2", "sub-2/run-1"]
    (tmp_path / "sub-2/run-1_events.tsv").unlink()
    with pytest.raises(InputError, match=r"sub-2/run-1_bold\.nii\.gz needs one file of events"):
        read(runs, events=tmp_path)


def test_other_names_pair_by_their_numbers(run, tmp_path):
    for number in (1, 2, 10):
        run(f"scan{number}", events=[[4, 10, f"kind{number}"]], events_name=f"timing_{number:02}.tsv")
    assert read(tmp_path, events=str(tmp_path / "timing*")).y.tolist() == ["kind1", "kind2", "kind10"]
    (tmp_path / "timing_02.tsv").rename(tmp_path / "timing_03.tsv")
    with pytest.raises(InputError, match="do not pair up"):
        read(tmp_path, events=str(tmp_path / "timing*"))


@pytest.mark.parametrize("restart", [True, False])
def test_runs_that_were_joined_end_to_end(run, write, tmp_path, restart):
    expected = np.vstack([run(name) for name in "abc"])
    parts = [nibabel.load(tmp_path / f"{name}_bold.nii.gz") for name in "abc"]
    nibabel.concat_images(parts, axis=3).to_filename(tmp_path / "all.nii")
    rows = ([onset + 80 * k * (not restart), *rest, k] for k in range(3) for onset, *rest in EVENTS)
    data = read(tmp_path / "all.nii", events=write([["onset", "duration", "trial_type", "run"], *rows]))
    np.testing.assert_allclose(data.x, expected, atol=1e-4)
    assert len(set(data.groups)) == 3


@pytest.mark.parametrize(("seconds", "unit"), [(0, "sec"), (1, "unknown"), (2000, "sec")])
def test_a_missing_repetition_time_names_the_file_and_has_remedies(run, tmp_path, seconds, unit):
    expected = run("func/sub-1_task-a", seconds, unit)
    options = {"path": tmp_path / "func", "events": tmp_path}
    with pytest.raises(InputError, match=r"sub-1_task-a_bold\.nii\.gz has .*repetition time.*--tr"):
        read(**options)
    np.testing.assert_allclose(read(**options, tr=2).x, expected, atol=1e-4)
    (tmp_path / "dataset_description.json").write_text("{}")
    (tmp_path / "task-a_bold.json").write_text(json.dumps({"RepetitionTime": 2}))
    (tmp_path / "func" / "sub-1_task-a_bold.json").write_text("{}")
    data = read(**options)
    np.testing.assert_allclose(data.x, expected, atol=1e-4)
    assert str((tmp_path / "task-a_bold.json").resolve()) in data.files


def test_milliseconds_in_the_header(run, tmp_path):
    expected = run("a", 2000, "msec")
    np.testing.assert_allclose(read(tmp_path, events=tmp_path).x, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("event", "message"),
    [
        (
            [75, 10, "face"],
            r"line 6 of .*a_events\.tsv ends at '85' s, but its run in .*a_bold.* ends at 80 s",
        ),
        ([80, 0, "face"], "ends at '80' s"),
        (["soon", 1, "face"], r"'onset' holds 'soon' in line 6 of .*a_events\.tsv"),
        ([5, -1, "face"], "'duration' holds '-1'"),
    ],
)
def test_bad_events_name_the_file(run, tmp_path, event, message):
    run("a", events=[*EVENTS, event])
    with pytest.raises(InputError, match=message):
        read(tmp_path, events=tmp_path)


def test_a_response_after_the_run_and_a_trial_of_no_type_are_left_out(run, tmp_path):
    expected = run("a", events=[*EVENTS, [78, 1, "face"], [50, 1, "n/a"]])
    data = read(tmp_path, events=tmp_path)
    np.testing.assert_allclose(data.x, expected, atol=1e-4)
    assert "'line 6'" in data.notes[0] and "no 'trial_type'" in " ".join(data.notes)
