"""Rows must find their own labels, however the two tables name them."""

import numpy as np
import pandas as pd
import pytest

from mws import InputError
from mws.data import read
from mws.data.arrays import from_arrays

Y = np.arange(12) + 0.5
ORDER = np.random.default_rng(0).permutation(12)
NUMBERS = 1000 + 3 * np.arange(12)
VISITS = {"subject": np.arange(12) // 3 + 7, "visit": np.arange(12) % 3}


@pytest.fixture
def join(x, tmp_path):
    """Reads spectra with the columns `ours` against shuffled labels with the columns `theirs`."""

    def join(ours, theirs, index=False):
        spectra = pd.DataFrame(ours).join(pd.DataFrame(x, columns=range(900, 920, 2)))
        spectra.to_csv(tmp_path / "x.csv", index=index)
        labels = pd.DataFrame(theirs | {"y": Y}).iloc[ORDER].reset_index(drop=True)
        labels.to_csv(tmp_path / "y.csv", index=index)
        return read(tmp_path / "x.csv", labels=tmp_path / "y.csv", target="y")

    return join


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"RID": NUMBERS}, {"RID": NUMBERS}),
        ({"vial": NUMBERS}, {"vial": NUMBERS}),
        ({"vial": NUMBERS}, {"tube": NUMBERS}),
        ({"sample_id": NUMBERS}, {"lab_id": NUMBERS}),
        (VISITS, VISITS),
    ],
)
def test_shared_ids_outrank_row_counters_and_row_order(join, x, ours, theirs, index):
    data = join(ours, theirs, index)
    np.testing.assert_array_equal(data.y, Y)
    np.testing.assert_array_equal(data.x, x)


def test_dotted_ids_join(join):
    ids = {"sample": [f"1.{number}" for number in range(1, 13)]}
    np.testing.assert_array_equal(join(ids, ids).y, Y)


@pytest.mark.parametrize("names", [("eid", "participant_eid"), ("vial", "tube")])
def test_a_mistyped_id_is_named(join, names):
    with pytest.raises(InputError, match="for '1009'"):
        join({names[0]: NUMBERS}, {names[1]: np.where(NUMBERS == 1009, 9999, NUMBERS)})


@pytest.mark.parametrize("index", [False, True])
def test_row_order_is_refused_where_a_shared_column_disagrees(join, index):
    batches = {"batch": [*"abc"] * 4}
    with pytest.raises(InputError, match="not in one order: 'batch'"):
        join(batches, batches, index)


def test_numbered_subjects_find_their_images(save, write, volumes, tmp_path):
    for number, volume in enumerate(volumes, 1):
        save(volume, f"sub-0{number}_pet.nii.gz")
    for name in ("RID", "person"):
        table = write([[name, "y"], *([number, number + 0.5] for number in (4, 2, 6, 1, 5, 3))])
        assert read(table, images=str(tmp_path / "sub*.gz"), target="y").y.tolist() == list(Y[1:7])


@pytest.mark.parametrize(("header", "line"), [(",y", "s{},{}"), ('"y"', '"s{}",{}'), ('"y"', '"s{}" {}')])
def test_one_labelled_column_as_pandas_and_r_write_it(write, spectra, header, line):
    labels = write([header, *(line.format(row, Y[row]) for row in ORDER)], "y.csv")
    np.testing.assert_array_equal(read(write(spectra), labels=labels, target="y").y, Y)


def test_names_that_r_changed_still_show_the_orientation(write, x):
    table = write(
        [["gene", *(f"TCGA.A{row}" for row in range(12))], *([f"g{i}", *x[:, i]] for i in range(10))]
    )
    labels = write([["sample", "y"], *([f"TCGA-A{row}", Y[row]] for row in ORDER)], "y.csv")
    data = read(table, labels=labels, target="y")
    np.testing.assert_array_equal(data.x, x)
    np.testing.assert_array_equal(data.y, Y)


def test_inputs_that_r_numbered_are_not_the_examples(write, x):
    table = write([["id", *(f"X{i}" for i in range(1, 11))], *([row + 1, *x[row]] for row in range(8))])
    labels = write([["id", "y"], *([row + 1, Y[row]] for row in ORDER)], "y.csv")
    np.testing.assert_array_equal(read(table, labels=labels, target="y").x, x[:8])


def test_a_label_called_x_beside_a_bare_matrix(write, x, tmp_path):
    np.save(tmp_path / "x.npy", x)
    labels = write([["", "x"], *enumerate(Y, 1)])
    np.testing.assert_array_equal(read(tmp_path / "x.npy", labels=labels, target="x").y, Y)


def test_pandas_rows_in_another_order_are_refused(x):
    frame = pd.DataFrame(x, index=[f"S{row:02}" for row in range(12)])
    moved = pd.Series(Y, frame.index).iloc[ORDER]
    for confounds in (moved, moved.to_frame("age"), {"age": moved}):
        with pytest.raises(InputError, match="different orders"):
            from_arrays(frame, Y, confounds=confounds)
    with pytest.raises(InputError, match=r"different orders.*lacks 'S03'"):
        from_arrays(frame, moved.rename({"S03": "S3"}))
