import nibabel
import numpy as np
import pytest
from nibabel import cifti2, gifti
from scipy.ndimage import gaussian_filter

from mws import InputError
from mws.data import align, from_arrays, matrix, read, read_new
from mws.data.layout import layout_from_arrays

AFFINE = np.diag([2.0, 2.0, 3.0, 1.0])


def test_nan_and_zero_backgrounds_are_left_out_and_counted(study, volumes):
    volumes[:, 0], volumes[:, 1, 0], volumes[2, 4, 3, 2], volumes[1:, 3, 3, 1] = np.nan, 0, np.nan, 0
    data = read(study(volumes), target="rate")
    keep = np.isfinite(volumes).all(axis=0) & (volumes != 0).any(axis=0)
    np.testing.assert_array_equal(data.x, volumes[:, keep])
    assert data.x.dtype == np.float32
    assert "13 voxels missing" in data.notes[1]
    assert "3 voxels equal to zero" in data.notes[2]


def test_nan_inside_the_mask_names_the_file(study, save):
    volumes = np.ones((4, 20, 20, 20))
    volumes[2].flat[:5000] = np.nan
    options = {"images": "file", "mask": save(np.ones((20, 20, 20)), "mask.nii")}
    with pytest.raises(InputError, match=r"scan2\.nii\.gz, which lacks 5,000"):
        read(study(volumes), **options)
    assert np.isnan(read(study(volumes), impute=True, **options).x).sum() == 5000


def test_nan_in_a_mask_is_outside(study, save, volumes):
    inside = volumes[0] > 0
    data = read(study(volumes), mask=save(np.where(inside, 1, np.nan), "mask.nii"))
    np.testing.assert_array_equal(data.x, volumes[:, inside])


def test_a_shifted_affine_shows_the_offset(study, save, volumes):
    table, shifted = study(volumes), AFFINE.copy()
    shifted[0, 3] = 40
    with pytest.raises(InputError, match="40 mm apart"):
        read(table, mask=save(volumes[0], "mask.nii", shifted))
    save(volumes[3], "scan3.nii.gz", shifted)
    with pytest.raises(InputError, match=r"scan3.* 40 mm apart"):
        read(table)


def test_rounded_affines_and_a_trailing_axis_are_accepted(study, save, volumes):
    table = study(volumes)
    save(volumes[3, ..., None], "scan3.nii.gz", AFFINE + 1e-5 * np.eye(4, k=1))
    np.testing.assert_array_equal(read(table).x, volumes.reshape(6, -1))


def test_mismatched_counts_are_both_given(save, write):
    series = save(np.ones((2, 2, 2, 126)), "series.nii.gz")
    with pytest.raises(InputError, match="126 images but 125 rows"):
        read(write([["y"], *zip(range(125))]), images=series, target="y")


def test_too_many_files_are_refused_before_any_is_opened(write):
    table = write([["file", "y"], *([f"absent{i}.nii", i % 2] for i in range(15_000))])
    with pytest.raises(InputError, match="15,000 examples, and the limit is 10,000"):
        read(table, images="file", target="y")


def test_a_series_follows_its_volume_numbers_and_where(save, write, volumes):
    save(np.moveaxis(volumes, 0, -1), "series.nii.gz")
    table = write([["volume", "y"], *([i, "rest" if i == 2 else f"c{i}"] for i in (5, 0, 3, 1, 2, 4))])
    data = read(table, images="series.nii.gz", target="y", where="y!=rest")
    np.testing.assert_array_equal(data.x, np.delete(volumes, 2, axis=0).reshape(5, -1))
    assert data.y.tolist() == ["c0", "c1", "c3", "c4", "c5"]


def test_globbed_files_find_their_labels_by_name(save, write, volumes, tmp_path):
    numbers = [1, 2, 3, 10, 11, 20]
    for number, volume in zip(numbers, volumes, strict=True):
        save(volume, f"sub-{number}_pet.nii")
    table = write([["participant_id", "y"], *([f"sub-{number}", number / 2] for number in numbers[::-1])])
    for data in (read(table, images="sub-*.nii", target="y"), read(tmp_path, labels=table, target="y")):
        np.testing.assert_array_equal(data.x, volumes.reshape(6, -1))
        np.testing.assert_array_equal(data.y * 2, numbers)
    with pytest.raises(InputError, match="No IDs match"):
        read(write([["id", "y"], *([f"mouse{i}", i] for i in range(6))]), images="sub-*.nii", target="y")


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (nibabel.Nifti1Image, "a.nii.gz"),
        (nibabel.Nifti2Image, "a.nii"),
        (nibabel.Nifti1Pair, "a.hdr"),
        (nibabel.Spm2AnalyzeImage, "a.img"),
    ],
)
def test_formats_scale_factors_and_byte_orders(kind, name, order, volumes, tmp_path):
    header = kind.header_class(endianness=order)
    header.set_data_dtype(np.int16)
    kind(np.moveaxis(volumes, 0, -1) * 3 + 100, AFFINE, header).to_filename(tmp_path / name)
    image = nibabel.load(tmp_path / name)
    assert image.dataobj.slope != 1
    np.testing.assert_allclose(read(tmp_path / name).x, image.get_fdata().reshape(-1, 6).T, rtol=1e-7)


def test_smoothing_is_repeated_for_new_scans(study, volumes, tmp_path):
    data = read(study(volumes), smooth=5)
    sigma = 5 / 2.354820045 / np.array([2, 2, 3])
    np.testing.assert_allclose(
        data.x, [gaussian_filter(volume, sigma).ravel() for volume in volumes], atol=1e-6
    )
    layout = layout_from_arrays(data.layout.to_arrays())
    np.testing.assert_array_equal(read_new(str(tmp_path / "scan*.nii.gz"), layout).x, data.x)


def test_smoothing_does_not_darken_the_edge_of_a_nan_background(study):
    volumes = np.full((3, 5, 4, 3), 7.0)
    volumes[:, 0] = np.nan
    np.testing.assert_allclose(read(study(volumes), smooth=6).x, np.full((3, 48), 7.0))


def test_new_scans_use_the_model_s_mask(study, save, volumes):
    masked = np.where(volumes[0] > 0, volumes, 0)
    layout = read(table := study(masked)).layout
    expected = volumes[:, volumes[0] > 0]
    images = [nibabel.Nifti1Image(volume, AFFINE) for volume in volumes]
    np.testing.assert_array_equal(read_new([table], layout).x, expected)
    np.testing.assert_array_equal(read_new(save(np.moveaxis(volumes, 0, -1), "new.nii"), layout).x, expected)
    for given in (images, from_arrays(images), volumes, volumes.reshape(6, -1), expected):
        np.testing.assert_array_equal(align(given, layout), expected)
    with pytest.raises(InputError, match="shape"):
        align(nibabel.Nifti1Image(volumes[0, 1:], AFFINE), layout)
    with pytest.raises(InputError, match="read without"):
        align(from_arrays(images, mask=volumes[1] > 0), layout)


def test_a_large_study_is_staged_on_disk(study, volumes, monkeypatch):
    monkeypatch.setattr(matrix, "IN_MEMORY_BYTES", 100)
    volumes[:, 2] = 0
    data = read(study(volumes))
    assert isinstance(data.x, np.memmap)
    np.testing.assert_array_equal(data.x, np.delete(volumes, 2, axis=1).reshape(6, -1))


def test_volume_maps_lie_on_the_input_grid(study, volumes, tmp_path):
    volumes[:, 0] = 0
    data = read(study(volumes))
    image = nibabel.load(data.layout.write_map(data.x[:2], ["a", "b"], tmp_path / "maps" / "pattern"))
    np.testing.assert_array_equal(image.affine, AFFINE)
    np.testing.assert_array_equal(image.get_fdata(), np.moveaxis(volumes[:2], 0, -1))
    assert nibabel.load(data.layout.write_map(data.x[:1], ["a"], tmp_path / "one")).shape == (5, 4, 3)


def test_cifti_round_trip(x, tmp_path):
    def save(name, vertices):
        brain = cifti2.BrainModelAxis.from_surface(vertices, 20, "CortexLeft")
        cifti2.Cifti2Image(x, (cifti2.SeriesAxis(0, 1, 12), brain)).to_filename(tmp_path / name)
        return tmp_path / name

    data = read(save("a.dtseries.nii", np.arange(10)))
    np.testing.assert_array_equal(data.x, x)
    layout = layout_from_arrays(data.layout.to_arrays())
    path = layout.write_map(x[:2], ["a", "b"], tmp_path / "map")
    assert nibabel.load(path).header.get_axis(0).name.tolist() == ["a", "b"]
    np.testing.assert_allclose(read_new(path, layout).x, x[:2], rtol=1e-6)
    with pytest.raises(InputError, match="different vertices"):
        read_new(save("b.dtseries.nii", np.arange(10) + 1), layout)


def test_gifti_round_trip(x, tmp_path):
    def image(side):
        arrays = [gifti.GiftiDataArray(row) for row in x.astype(np.float32)]
        return gifti.GiftiImage(darrays=arrays, meta=gifti.GiftiMetaData(AnatomicalStructurePrimary=side))

    layout = from_arrays(image("CortexLeft")).layout
    path = layout.write_map(x[:2], ["a", "b"], tmp_path / "map")
    np.testing.assert_allclose(nibabel.load(path).agg_data(), x[:2], rtol=1e-6)
    with pytest.raises(InputError, match="CortexRight"):
        align(image("CortexRight"), layout)
