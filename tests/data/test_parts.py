import nibabel
import numpy as np
import pandas as pd
import pytest
from nibabel import cifti2, gifti
from nilearn.image import resample_to_img
from scipy.spatial.transform import Rotation

from mws import InputError
from mws.data import from_arrays, read
from mws.data.layout import table_layout
from mws.data.parts import read_parts

AFFINE = np.array([[3.0, 0, 0, -15.2], [0, 3, 0, -12.2], [0, 0, 3, -9.2], [0, 0, 0, 1]])
GENES = table_layout(5, ["TP53", "Egfr", "MYC", "MYC", "KRAS"])


def images(affine=AFFINE, kind=nibabel.Nifti1Image):
    return kind(np.random.default_rng(0).normal(size=(11, 9, 7, 6)).astype("f4"), affine)


def atlas(shift=0.0):
    """On a finer grid that runs from right to left: 7 on the right, 2 on the left, and 40 far above."""
    labels = np.zeros((16, 12, 20), np.int16)
    labels[1:7, 2:10, 1:9], labels[9:15, 2:10, 1:9], labels[7, 5, 19] = 7, 2, 40
    affine = np.array([[-2.0, 0, 0, 15 + shift], [0, 2, 0, -11.5], [0, 0, 2, -9.5], [0, 0, 0, 1]])
    return nibabel.Nifti1Image(labels, affine)


def as_dict(parts):
    return {name: columns.tolist() for name, columns in zip(parts.names, parts.columns, strict=True)}


@pytest.mark.parametrize("angle", [0, 17])
def test_an_atlas_and_a_mask_on_another_grid_agree_with_nilearn(angle):
    turn = nibabel.affines.from_matvec(Rotation.from_euler("z", angle, degrees=True).as_matrix())
    scans = images(turn @ AFFINE)
    expected = resample_to_img(atlas(), scans, interpolation="nearest").get_fdata().ravel()
    parts = read_parts(atlas(), None, from_arrays(scans).layout)
    assert as_dict(parts) == {f"region {n}": np.flatnonzero(expected == n).tolist() for n in (2, 7)}
    assert parts.numbers.tolist() == [2, 7]
    assert "nearest neighbour" in parts.notes[0] and "'region 40'" in parts.notes[1]
    masked = from_arrays(scans, mask=atlas())
    np.testing.assert_array_equal(masked.layout.kept, expected > 0)
    assert "Resampled the mask" in masked.notes[0]
    inside = read_parts(atlas(), None, masked.layout)
    np.testing.assert_array_equal(inside.columns[1], np.flatnonzero(expected[expected > 0] == 7))


@pytest.mark.parametrize("shift", [27, 200])
def test_barely_overlapping_is_an_error(shift):
    with pytest.raises(InputError, match=r"atlas .* barely overlaps"):
        read_parts(atlas(shift), None, from_arrays(images()).layout)
    with pytest.raises(InputError, match=r"mask .* barely overlaps"):
        from_arrays(images(), mask=atlas(shift))


def test_one_slice_takes_a_whole_mask():
    assert from_arrays(images().slicer[:, :, 3:4], mask=atlas()).layout.size > 30


def test_a_standard_mask_may_reach_the_nan_background():
    scans = images()
    whole = from_arrays(scans, mask=atlas()).layout
    scans.dataobj[np.unravel_index(whole.titles[0], whole.shape)][2] = np.nan
    assert from_arrays(scans, mask=atlas()).layout.size == whole.size - 1
    assert from_arrays(scans, mask=atlas(), impute=True).layout.size == whole.size


def test_an_atlas_needs_the_side_and_a_mask_never_gives_it(tmp_path):
    images(None, nibabel.AnalyzeImage).to_filename(tmp_path / "a.img")
    header = nibabel.load(tmp_path / "a.img").header
    header.set_zooms((3, 3, 3, 1))
    nibabel.AnalyzeImage(images().get_fdata(), None, header).to_filename(tmp_path / "a.img")
    assert read(tmp_path / "a.img", mask=atlas()).layout.space_code == 0
    with pytest.raises(InputError, match="--left-right as-stored"):
        read_parts(atlas(), None, read(tmp_path / "a.img").layout)
    for order, starts_on_the_left in (("as-stored", True), ("mirrored", False)):
        left, right = read_parts(atlas(), None, read(tmp_path / "a.img", left_right=order).layout).columns
        assert (left.max() < right.min()) == starts_on_the_left


@pytest.mark.parametrize(
    "text",
    [
        "number,name\n2,Left pole\n7,Right pole\n40,Top",
        "Left pole;2\nRight pole;7\nTop;40",
        "index\tabbreviation\tname\tcolor\n2\tLP\tLeft pole\t#ff0000\n7\tRP\tRight pole\t#00ff00",
        "#No. Name: R G B A\n\n0  Unknown  0 0 0 0\n2   Left pole  245 245 245 0\n7  Right pole  1 2 3 0\n",
        "1 Left pole 2\n2 Right pole 7\n3 Top 40",
        "2 Left pole\n7 Right pole\n40 Top",
        "2\tLeft pole\t12\t13\t14\t0\n7\tRight pole\t15\t16\t17\t0",
        ',"id","region"\n0,2,"Left pole"\n1,7,"Right pole"\n2,40,"Top"',
        "Left pole\r\nRight pole\r\nTop\r\n",
        "Background\nLeft pole\nRight pole\nTop",
        "\ufeffname\nLeft pole\nRight pole\nTop",
        "name,x,y\nLeft pole,-1.5,3.5\nRight pole,1.5,3.5\nTop,0,0.5",
    ],
)
def test_tables_of_names(text, tmp_path):
    (tmp_path / "names.txt").write_bytes(text.encode())
    atlas().to_filename(tmp_path / "atlas.nii.gz")
    parts = read_parts(tmp_path / "atlas.nii.gz", tmp_path / "names.txt", from_arrays(images()).layout)
    assert parts.names == ["Left pole", "Right pole"]
    assert set(parts.files) == {str(path.resolve()) for path in tmp_path.iterdir()}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Gyrus, anterior\nGyrus, posterior", ["Gyrus, anterior", "Gyrus, posterior"]),
        ("Network 1\nNetwork 2", ["Network 1", "Network 2"]),
        ("1 Network 1\n2 Network 2", ["Network 1", "Network 2"]),
        ("1 Gyrus, anterior\n2 Gyrus, posterior", ["Gyrus, anterior", "Gyrus, posterior"]),
        ("0,first\n1,second", ["first", "second"]),
        ("0,Background\n1,first", ["first", "region 2"]),
    ],
)
def test_names_that_look_like_tables(text, names, write):
    assert read_parts([1, 1, 0, 2, 2], write([text]), GENES).names == names


def test_names_from_python_and_names_that_do_not_fit(write):
    for names in (["a", "b"], {5: "b", 3: "a"}, pd.DataFrame({"name": ["b", "a"], "index": [5, 3]})):
        assert as_dict(read_parts(np.array([5, 3, 0, 3, 5]), names, GENES)) == {"a": [1, 3], "b": [0, 4]}
    with pytest.raises(InputError, match="3 names and no numbers, but there are 2 regions"):
        read_parts([5, 3, 0, 3, 5], list("abc"), GENES)
    with pytest.raises(InputError, match="names the numbers '8', '9'"):
        read_parts([5, 3, 0, 3, 5], write(["8,a", "9,b"]), GENES)


def test_gene_sets_overlap_and_the_unknown_are_noted(write):
    path = write(["A\thttp\tTP53\tEGFR\tNOPE\t", "none\t\tXX\tNOPE", "B\t\tMYC\tTP53\tTP53"], "sets.gmt")
    parts = read_parts(path, None, GENES)
    assert as_dict(parts) == {"A": [0, 1], "B": [0, 2, 3]} and parts.numbers.tolist() == [1, 3]
    assert "2 unknown names" in parts.notes[0] and "'none'" in parts.notes[1]
    assert parts.files == (str(path.resolve()),)
    with pytest.raises(InputError, match="names none of the inputs: it has 'XX'"):
        read_parts(write(["none\t\tXX"], "other.gmt"), None, GENES)
    with pytest.raises(InputError, match="these inputs have none"):
        read_parts(path, None, table_layout(5))


def test_bands_and_dicts():
    spectrum = table_layout(5, [900, 902, 904, 906, 908])
    expected = {"900 to 902": [0, 1], "904 to 906": [2, 3], "908": [4]}
    assert as_dict(read_parts(3, None, spectrum)) == as_dict(read_parts("3", None, spectrum)) == expected
    sets = {"a": ["kras", 0], "b": range(2), "c": "MYC", "d": np.arange(5) > 3}
    assert as_dict(read_parts(sets, None, GENES)) == {"a": [0, 4], "b": [0, 1], "c": [2, 3], "d": [4]}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (6, "only 5 inputs"),
        (0, "'0'"),
        (2.5, "'2.5'"),
        (True, "'True'"),
        ("sets.txt", "'sets.txt'"),
        ("absent.gmt", "Cannot open absent.gmt"),
        ({"a": [5]}, "from 0 to 4"),
        ([1, 2], "each of the 5 inputs"),
        ([0.5] * 5, "'0.5'"),
        ([0] * 5, "is empty"),
        (atlas(), "An atlas divides images"),
    ],
)
def test_bad_parts(given, message):
    with pytest.raises(InputError, match=message):
        read_parts(given, None, GENES)


def test_surface_atlases(tmp_path):
    for side in "LR":
        table = gifti.GiftiLabelTable()
        for number, name in ((1, "front"), (2, "back")):
            table.labels.append(gifti.GiftiLabel(number))
            table.labels[-1].label = name
        array = gifti.GiftiDataArray(np.array([0, 1, 2, 2], "i4"), "label")
        gifti.GiftiImage(darrays=[array], labeltable=table).to_filename(tmp_path / f"a.{side}.label.gii")
    cortex = cifti2.BrainModelAxis.from_surface
    brain = cortex([1, 3], 4, "CortexLeft") + cortex([1, 2, 3], 4, "CortexRight")
    layout = from_arrays(cifti2.Cifti2Image(np.eye(5), (cifti2.SeriesAxis(0, 1, 5), brain))).layout
    assert as_dict(read_parts(tmp_path / "a.?.label.gii", None, layout)) == {
        "left front": [0],
        "left back": [1],
        "right front": [2],
        "right back": [3, 4],
    }
    labels = cifti2.LabelAxis(["atlas"], {0: ("???", (0,) * 4), 9: ("V1", (1,) * 4)})
    dense = cifti2.Cifti2Image(np.array([[0.0, 9, 0, 9]]), (labels, cortex(range(4), 4, "CortexRight")))
    assert as_dict(read_parts(dense, None, layout)) == {"V1": [2, 4]}
