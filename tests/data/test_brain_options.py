"""SPM's volume numbers, global scaling, and what the maps are drawn on."""

import dataclasses
import inspect
import subprocess
import sys

import nibabel
import numpy as np
import pytest
from nibabel import gifti
from nilearn import datasets

from mws import InputError
from mws.data import align, read, read_new
from mws.data.layout import layout_from_arrays
from mws.data.options import ReadOptions


def test_the_keywords_of_read_are_the_options():
    _, *keywords = inspect.signature(read).parameters.values()
    assert {one.name: one.default for one in keywords} == dataclasses.asdict(ReadOptions())
    assert [one.name for one in keywords if f"\n        {one.name}: " not in inspect.getsource(read)] == []


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_spm_s_volume_numbers(save, write, volumes, name):
    path, order = save(np.moveaxis(volumes, 0, -1), name), [4, 5, 0, 2, 2]
    save(volumes[1], "b.nii")
    rows = [["file", "y"], *([f"{name},{k + 1}", k] for k in order), ["b.nii,1", 1]]
    data = read(write(rows, separator="\t"), target="y", mask=f"{save(np.ones((5, 4, 3)), 'm.nii')},1")
    np.testing.assert_array_equal(data.x, volumes[data.y].reshape(6, -1))
    assert str(path.resolve()) in data.files and len(data.files) == 4
    new = read_new([f"{path},6", f"{path},2"], data.layout)
    np.testing.assert_array_equal(new.x, volumes[[5, 1]].reshape(2, -1))
    assert new.ids.tolist() == [f"{name},6", f"{name},2"]
    for number in (0, 7):
        with pytest.raises(InputError, match=f"no volume '{number}'"):
            read(f"{path},{number}")


def test_global_scaling_removes_each_scan_s_gain_whatever_the_mask(study, save, volumes, tmp_path):
    scans, inside = 10 + volumes.astype(float), np.zeros((5, 4, 3), bool)
    scans[:, 0], inside[2:4] = 0.01, True
    expected = 100 * scans[:, inside] / scans[:, 1:].mean(axis=(1, 2, 3))[:, None]
    gained = scans * np.arange(1, 7)[:, None, None, None]
    data = read(study(gained), mask=inside, global_scaling=True)
    np.testing.assert_allclose(data.x, expected, rtol=1e-6)
    layout = layout_from_arrays(data.layout.to_arrays())
    for new in (str(tmp_path / "scan*.nii.gz"), 3 * gained, gained.reshape(6, -1), expected):
        np.testing.assert_allclose(align(new, layout), expected, rtol=1e-6)
    with pytest.raises(InputError, match="Read it with global_scaling=True"):
        align(read(study(gained)), layout)
    with pytest.raises(InputError, match=r"scan0.*no global level"):
        read(study(volumes), global_scaling=True)


@pytest.fixture(scope="module")
def brain():
    """The template's outline at 5 mm, on a grid that is none of the standard ones."""
    mask = datasets.load_mni152_brain_mask(5).slicer[3:-3, 3:-4, :-5]
    return np.asarray(mask.dataobj, np.float32), mask.affine


def test_mni_space_is_assumed_from_the_outline_or_the_header_and_said_so(brain, save):
    values, affine = brain
    data = read(path := save(values, "a.nii", affine))
    assert "MNI space was assumed, because the mask has the outline" in data.notes[-1]
    assert data.layout.backdrop.brain and data.layout.space_code == 2
    assert not read(path, space="native").layout.backdrop.brain
    shifted = affine + 30 * np.eye(4, k=2) * [0, 0, 0, 1]
    for other in (save(values, "b.nii", shifted), save(np.ones_like(values), "c.nii", affine)):
        assert not read(other).layout.backdrop.brain
    told = read(other, space="MNI")
    assert told.layout.backdrop.brain and told.layout.space_code == 4 and not told.notes
    image = nibabel.Nifti1Image(np.ones_like(values), affine)
    image.set_sform(affine, 4)
    assert "headers say so" in read([image]).notes[-1]
    with pytest.raises(InputError, match="outside the template"):
        read(save(values, "far.nii", affine + 300 * np.eye(4, k=3)), space="mni")


def test_naming_the_space_gives_no_side(brain, tmp_path):
    image = nibabel.AnalyzeImage(brain[0], None)
    image.header.set_zooms((5, 5, 5))
    image.to_filename(tmp_path / "a.img")
    assert read(tmp_path / "a.img", space="mni").layout.space_code == 0


def test_anatomy_must_overlap(study, save, volumes):
    anatomy = save(np.ones((12, 12, 12)), "t1.nii", np.eye(4))
    assert str(anatomy.resolve()) in read(study(volumes), anatomy=anatomy).files
    with pytest.raises(InputError, match=r"far\.nii barely overlaps"):
        read(study(volumes), anatomy=save(np.ones((12, 12, 12)), "far.nii", np.eye(4) + 90 * np.eye(4, k=3)))


def surface(path, vertices):
    gifti.GiftiImage(darrays=[gifti.GiftiDataArray(np.ones(vertices, "f4"))]).to_filename(path)
    return path


@pytest.mark.parametrize(
    ("name", "vertices", "mesh", "sides"),
    [
        ("a_hemi-R.func.gii", 10242, (), ["right"]),
        ("lh.a.gii", 642, (), ["left"]),
        ("a.gii", 2 * 40962, (), ["left", "right"]),
        ("a.gii", 10242, (), []),
        ("a.gii", 10242, "right", ["right"]),
        ("lh.a.gii", 1000, (), []),
    ],
)
def test_a_standard_mesh_is_used_where_it_fits_and_the_side_is_known(tmp_path, name, vertices, mesh, sides):
    data = read(surface(tmp_path / name, vertices), mesh=mesh)
    assert [mesh.side for mesh in data.layout.backdrop.meshes] == sides and "--mesh" in data.notes[-1]


def test_a_given_mesh_must_fit(tmp_path):
    points = np.array([[1, 0, 0], [9, 0, 0], [1, 9, 0], [1, 0, 9.0]])
    nibabel.freesurfer.write_geometry(tmp_path / "lh.white", points, np.array([[0, 1, 2], [0, 2, 3]]))
    data = read(surface(tmp_path / "a.gii", 4), mesh=tmp_path / "lh.white")
    assert data.layout.backdrop.meshes[0].side == "left" and len(data.files) == 2
    with pytest.raises(InputError, match=r"lh\.white has 4 vertices on the left, but the images have 5"):
        read(surface(tmp_path / "b.gii", 5), mesh=tmp_path / "lh.white")
    with pytest.raises(InputError, match=r"Cannot read .*a\.gii as a mesh"):
        read(tmp_path / "a.gii", mesh=tmp_path / "a.gii")


def test_nilearn_is_never_imported(brain, save):
    path = save(brain[0], "a.nii", brain[1])
    code = f"import sys, mws; assert mws.read({str(path)!r}).layout.backdrop.brain"
    code += " and 'nilearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
