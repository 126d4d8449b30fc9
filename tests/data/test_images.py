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
    with pytest.raises(InputError, match=r"mask\.nii barely overlaps"):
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


@pytest.mark.parametrize(("levels", "kind"), [([0, 1, 2], "an atlas"), ([0, 0.2, 0.9], "a probability map")])
def test_the_note_says_what_a_mask_held(study, save, volumes, levels, kind):
    mask = np.resize(levels, volumes.shape[1:])
    data = read(study(volumes), mask=save(mask, "mask.nii"))
    np.testing.assert_array_equal(data.x, volumes[:, mask > 0])
    assert f"2 different values from {levels[1]} to {levels[2]}, as {kind} does" in " ".join(data.notes)


def test_every_file_that_was_read_is_recorded(write, volumes, tmp_path):
    for name, volume in zip(("a", "b", "mask"), volumes, strict=False):
        nibabel.Nifti1Pair(volume, AFFINE).to_filename(tmp_path / f"{name}.img")
    data = read(write([["file", "y"], ["a.img", 1], ["b.img", 2]]), mask=tmp_path / "mask.img")
    assert set(data.files) == {str(path.resolve()) for path in tmp_path.iterdir()}


def save_surface(path, values, structure=None):
    values = np.asarray(values, np.float32)
    if path.suffix == ".mgh":
        return nibabel.MGHImage(values[:, None, None], np.eye(4)).to_filename(path)
    meta = gifti.GiftiMetaData({"AnatomicalStructurePrimary": structure} if structure else {})
    return gifti.GiftiImage(darrays=[gifti.GiftiDataArray(values)], meta=meta).to_filename(path)


@pytest.mark.parametrize(
    ("pattern", "sides"),
    [
        ("sub-{}_hemi-{}.func.gii", "LR"),
        ("{1}.sub-{0}.mgh", ("lh", "rh")),
        ("sub-{}_{}.gii", ("left", "right")),
    ],
)
def test_two_hemispheres_are_one_example(write, x, tmp_path, pattern, sides):
    x = x[:8].astype(np.float32)
    files = [[pattern.format(i, side) for side in sides] for i in range(8)]
    for (left, right), row in zip(files, x, strict=True):
        save_surface(tmp_path / left, row[:6])
        save_surface(tmp_path / right, row[6:])
    sheet = write([["id", "y"], *([f"sub-{i}", i] for i in range(7, -1, -1))])
    long = write([["file", "y"], *([name, i] for i in range(8) for name in files[i])], "long.csv")
    wide = write([["a", "b", "y"], *([*files[i], i] for i in range(8))], "wide.csv")
    for data in (read(tmp_path, labels=sheet, target="y"), read(long, target="y"), read(wide, target="y")):
        np.testing.assert_array_equal(data.x, x)
        assert data.y.tolist() == list(range(8)) and len(data.files) == 17
    np.testing.assert_array_equal(read_new(tmp_path, data.layout).x, x)
    (tmp_path / files[3][1]).unlink()
    with pytest.raises(InputError, match="lacks its other hemisphere"):
        read(tmp_path)
    image = nibabel.load(data.layout.write_map(x[0], ["a"], tmp_path / "map"))
    assert [part[1] for part in image.header.get_axis(1).iter_structures()] == [slice(0, 6), slice(6, None)]


def test_tasks_called_left_and_right_are_no_hemispheres(x, tmp_path):
    for task, row in zip(("left", "right"), x, strict=False):
        save_surface(tmp_path / f"task-{task}.func.gii", row, "CortexLeft")
    assert read(tmp_path).x.shape == (2, 10)


def test_a_node_index_places_the_values(x, tmp_path):
    nodes = np.arange(10, dtype=np.int32)[::-1] * 2
    arrays = [
        gifti.GiftiDataArray(nodes, "NIFTI_INTENT_NODE_INDEX"),
        *map(gifti.GiftiDataArray, x.astype("f4")),
    ]
    gifti.GiftiImage(darrays=arrays).to_filename(tmp_path / "a.gii")
    data = read(tmp_path / "a.gii")
    np.testing.assert_array_equal(data.layout.to_volume(data.x)[:, nodes], x.astype("f4"))


def test_a_surface_in_an_mgh_file_is_not_smoothed_along_its_vertex_numbers(x, tmp_path):
    save_surface(tmp_path / "a.mgh", x[0])
    with pytest.raises(InputError, match="--smooth needs volumes"):
        read(tmp_path / "a.mgh", smooth=4)


@pytest.mark.parametrize(("unit", "scale"), [("micron", 1000), ("meter", 0.001)])
def test_units_are_honoured(volumes, save, tmp_path, unit, scale):
    series, affine = np.moveaxis(volumes, 0, -1), np.diag([scale] * 3 + [1]) @ AFFINE
    image = nibabel.Nifti1Image(series, affine)
    image.header.set_xyzt_units(unit)
    data = from_arrays(image, smooth=5, mask=save(np.ones(series.shape[:3]), "mask.nii"))
    np.testing.assert_allclose(data.x, read(save(series, "mm.nii"), smooth=5).x, atol=1e-6)
    np.testing.assert_allclose(data.layout.placement, AFFINE)
    written = nibabel.load(
        layout_from_arrays(data.layout.to_arrays()).write_map(data.x[0], "a", tmp_path / "a")
    )
    assert written.header.get_xyzt_units()[0] == unit and np.allclose(written.affine, affine)


def test_bzip2(volumes, save):
    path = save(np.moveaxis(volumes, 0, -1), "a.nii.bz2")
    np.testing.assert_array_equal(read(path).x, volumes.reshape(6, -1))


@pytest.mark.parametrize(("sform", "qform", "code"), [(0, 4, 4), (2, 4, 4), (3, 1, 3), (0, 0, 0)])
def test_maps_keep_the_code_of_their_space(volumes, tmp_path, sform, qform, code):
    image = nibabel.Nifti1Image(volumes[0], None)
    image.set_qform(AFFINE, qform)
    image.set_sform(AFFINE, sform)
    image.to_filename(tmp_path / "a.nii")
    data = read(tmp_path / "a.nii")
    header = nibabel.load(data.layout.write_map(data.x, ["a"], tmp_path / "map")).header
    assert (header["sform_code"], header["qform_code"]) == (code, code)
