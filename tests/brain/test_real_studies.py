"""Public studies, each by one command."""

import json

import nibabel
import pandas as pd
from nilearn import datasets

from mws.cli.main import main


def fit(out, *arguments):
    assert main(["fit", *map(str, arguments), "--method=linear", "--permutations=199", f"--out={out}"]) == 0
    assert (out / "viewer.html").is_file()
    return json.loads((out / "summary.json").read_text("utf-8"))


def test_strokes_with_a_standard_mask_are_on_the_left(real_data, tmp_path):
    datasets.load_mni152_brain_mask(2).to_filename(mask := tmp_path / "mask.nii")
    table = real_data / "images/stroke_lesions/table.csv"
    fit(tmp_path / "run", table, "--images=lesions.nii.gz", "--target=nihss", f"--mask={mask}")
    largest = pd.read_csv(tmp_path / "run/clusters.csv").iloc[0]
    assert largest.x < -20 and largest.corrected_p <= 0.01 and largest.space == "MNI"


def test_the_left_hand_is_on_the_right_once_the_side_is_given(real_data, tmp_path):
    folder = real_data / "images/pet_motor"
    study = (
        folder / "table.csv",
        "--target=target",
        "--global-scaling",
        f"--mask={folder}/mask_derived.nii.gz",
    )
    fit(tmp_path / "unknown", *study)
    header = nibabel.load(tmp_path / "unknown/maps/clusters.nii.gz").header
    assert (header["sform_code"], header["qform_code"]) == (0, 0)
    fit(tmp_path / "known", *study, "--left-right=as-stored")
    largest = pd.read_csv(tmp_path / "known/clusters.csv").iloc[0]
    assert largest.x > 30 and largest.z > 40 and largest.corrected_p <= 0.05


def test_connectomes_with_sites_held_out(real_data, tmp_path):
    table = real_data / "connectomes/table.csv"
    summary = fit(tmp_path, table, "--matrices=file", "--target=diagnosis", "--groups=site")
    assert (summary["inputs"], summary["folds"]) == (4950, 3)
    assert main(["predict", str(tmp_path / "model.npz"), str(table), f"--out={tmp_path}/new.csv"]) == 0
    assert len(pd.read_csv(tmp_path / "new.csv")) == 60


def test_haxby_s_blocks(real_data, tmp_path):
    volumes = pd.read_csv(real_data / "images/haxby_slice/table.csv")
    blocks = volumes[volumes.target != "rest"].groupby(["group", "target"]).volume.agg(["min", "size"]) * 2.5
    blocks.reset_index().set_axis(["run", "trial_type", "onset", "duration"], axis=1).to_csv(
        events := tmp_path / "events.tsv", sep="\t", index=False
    )
    summary = fit(tmp_path / "run", real_data / "images/haxby_slice/bold.nii.gz", f"--events={events}")
    assert (summary["examples"], summary["folds"]) == (96, 12) and summary["score"] > 0.6
