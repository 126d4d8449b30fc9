"""Public files, exactly as their authors saved them. Skipped where they are absent."""

import nibabel
import numpy as np
import pytest

from mws import InputError
from mws.data import read


@pytest.mark.parametrize(
    ("name", "options", "shape"),
    [
        ("datspir_X.csv", {"labels": "datspir_Y.csv", "target": "cp"}, (12, 700)),
        ("Honey2021.csv", {}, (165, 450)),
        ("ABS_plastic.csv", {}, (500, 228)),
        ("GSE285754_series_matrix.txt.gz", {"target": "ev treatment"}, (18, 757)),
        ("octane.xlsx", {"target": "Octane number"}, (39, 226)),
        ("colon.mat", {"target": "Y"}, (62, 2000)),
        ("Words_1.nii", {}, (1, 153594 - 103338)),
        ("Conte69.MyelinAndCorrThickness.6k_fs_LR.dscalar.nii", {}, (2, 10846)),
        ("BF_lo_01_soil_cal.1", {}, (1, 1716)),
        ("nir.spc", {}, (20, 700)),
        ("nist_ethanol_nist_ir.jdx", {}, (1, 2733)),
        ("PE1800.DX", {}, (1, 3301)),
        ("task.func.gii", {}, (10, 642)),
        ("../images/haxby_slice/table.csv", {"images": "bold.nii.gz", "where": "target!=rest"}, (864, 530)),
    ],
)
def test_shapes(name, options, shape, real_data, monkeypatch):
    monkeypatch.chdir(real_data / "files")
    assert read(name, **options).x.shape == shape


@pytest.mark.parametrize(
    ("name", "message"),
    [("datspir_Y.csv", "table of labels"), ("RVMmask_symm_2mm_cluster.mat", "no learning table")],
)
def test_files_with_nothing_to_learn_from(name, message, real_data):
    with pytest.raises(InputError, match=message):
        read(real_data / "files" / name)


def test_opus_files_give_their_result_and_join_by_name(real_data, tmp_path, write):
    whole = (real_data / "files" / "BF_lo_01_soil_cal.1").read_bytes()
    (folder := tmp_path / "opus").mkdir()
    for name in ("1.0", "1.1", "2.0", "2.1"):  # the extension counts the repeats
        (folder / name).write_bytes(whole)
    data = read(folder, labels=write([["id", "clay"], [2, 30.5], [1, 10.5]]), target="clay")
    assert data.y.tolist() == [10.5, 10.5, 30.5, 30.5] and "hold absorbance" in " ".join(data.notes)
    assert data.x[0].astype("<f4").tobytes() in whole
    np.testing.assert_allclose(data.layout.axis[[0, -1]], [3997.4, 499.7], atol=0.05)
    (folder / "2.1").write_bytes(whole[:9000])
    with pytest.raises(InputError, match=r"2\.1 as a spectrum in OPUS"):
        read(folder)


def test_analyze_scale_factors(real_data):
    folder = real_data / "images" / "pet_motor"
    data = read(folder / "table.csv", mask=folder / "mask_derived.nii.gz", target="target")
    inside = nibabel.load(folder / "mask_derived.nii.gz").get_fdata() != 0
    expected = [nibabel.load(folder / name).get_fdata().reshape(inside.shape)[inside] for name in data.ids]
    np.testing.assert_allclose(data.x, expected, rtol=1e-7)
