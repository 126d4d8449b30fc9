"""Marks for unknown and for below detection become neither classes nor numbers."""

import numpy as np
import pandas as pd
import pytest

from mws import InputError
from mws.data import from_arrays, read, read_new
from mws.data.arrays import labels_for
from mws.data.summary import describe


def labelled(spectra, cells):
    for row, cell in zip(spectra[1:], cells, strict=True):
        row[1] = cell
    return spectra


def test_a_pedigree_file_loses_its_fields_and_its_unknowns(write):
    snps = np.random.default_rng(0).integers(0, 3, (12, 20))
    status = [1, 2, -9] * 4
    rows = [[f"F{i}", f"I{i}", 0, 0, 1 + i % 2, status[i], *row] for i, row in enumerate(snps)]
    header = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE", *(f"rs{i * 37 % 101}_A" for i in range(20))]
    data = read(write([header, *rows], "geno.raw", " "), target="PHENOTYPE")
    np.testing.assert_array_equal(data.x, snps[np.arange(12) % 3 < 2])
    assert data.y.tolist() == [1, 2] * 4 and "marked '-9'" in " ".join(data.notes)


@pytest.mark.parametrize(
    ("real", "mark"),
    [
        *(
            (["ill", "well"], mark)
            for mark in ("Unknown", "[Not Available]", "not_reported", "--", "-9", ".")
        ),
        *(([0, 1], mark) for mark in (-9, -99, 999, "unknown", "ND", "-")),
        *(([12.5, 30.25], mark) for mark in (-999, "-999.0", 9999, -99.9, "missing")),
        ([True, False], "unknown"),
    ],
)
def test_sure_marks_leave_their_examples_out(write, spectra, real, mark):
    assert read(write(labelled(spectra, [*real, mark] * 4)), target="octane").y.tolist() == real * 4


@pytest.mark.parametrize(
    "labels", [[-1, 1], [-1, 0, 1], [7, 8, 9], [20, 60, 99], [-12.5, -9, 3], ["+", "-"], ["<50", ">=50"]]
)
def test_real_values_that_look_like_marks_stay(write, spectra, labels):
    cells = labels * (12 // len(labels))
    assert read(write(labelled(spectra, cells)), target="octane").y.tolist() == cells


@pytest.mark.parametrize("mark", ["<LOD", "< 0.1", "BDL", "below LOQ"])
@pytest.mark.parametrize("count", [1, 7, 10])
def test_a_target_below_detection_is_an_error_that_names_the_cell(write, spectra, mark, count):
    for row in spectra[1 : 1 + count]:
        row[1] = mark
    with pytest.raises(InputError, match=f"'octane' holds '{mark}' in line 2"):
        read(write(spectra), target="octane", impute=True)


@pytest.mark.parametrize(
    ("mark", "value"), [("<LOD", 0), ("<0.1 ng/ml", 0.05), ("n.d.", 0), ("≤ 1e-2", 0.005)]
)
@pytest.mark.parametrize("column", [0, 4, 9])
@pytest.mark.parametrize("turned", [False, True])
def test_an_input_below_detection_gets_a_value_of_its_own(write, x, mark, value, column, turned):
    x = np.abs(x) + 0.125
    rows = [["id", "y", *(f"{letter}x" for letter in "ABCDEFGHIJ")]]
    rows += [[f"s{i}", i % 5 + 0.5, *row] for i, row in enumerate(x)]
    for row in rows[1:10]:
        row[2 + column] = mark
    x[:9, column] = value
    path = write(zip(*rows, strict=True) if turned else rows)
    with pytest.raises(InputError, match=f"'{rows[0][2 + column]}' holds '{mark}' .* below detection"):
        read(path, target="y")
    data = read(path, target="y", impute=True)
    np.testing.assert_array_equal(data.x, x)
    # One new example alone gets the same value, so none depends on the others.
    np.testing.assert_array_equal(read_new(write(rows[:2]), data.layout, impute=True).x, x[:1])


def test_each_of_several_targets_keeps_its_examples(write, x):
    y = np.arange(24.0).reshape(12, 2) + 0.5
    y[[1, 5], 0] = y[[2, 5], 1] = np.nan
    rows = [[f"s{i}", *y[i], *row] for i, row in enumerate(x)]
    rows[2][2] = -999
    frame = pd.DataFrame(y, columns=["a", "b"])
    for data in (
        read(write([["id", "a", "b", *range(900, 920, 2)], *rows]), target="a,b"),
        from_arrays(x, frame, groups=np.arange(12)),
        from_arrays(x, frame.astype("Float64")),
        from_arrays(x, np.ma.masked_invalid(y)),
    ):
        np.testing.assert_array_equal(data.y, np.delete(y, 5, axis=0))
        np.testing.assert_array_equal(data.x, np.delete(x, 5, axis=0))
        assert len(data.ids) == 11 and describe(data)["target_range"] == [0.5, 23.5]
    with pytest.raises(InputError, match="none of the targets"):
        labels_for(x, 12, y)
    for bad in (np.where(np.isnan(y), np.inf, y), y * [1, np.nan]):
        with pytest.raises(InputError, match="y is missing"):
            from_arrays(x, bad)
