"""New examples whose inputs are spelled differently, lie on another grid, or are absent."""

import numpy as np
import pandas as pd
import pytest

from mws import InputError
from mws.data import align, from_arrays, read, read_new

AXIS = np.arange(900.0, 960, 2)
LAYOUT = from_arrays(pd.DataFrame(np.eye(30), columns=AXIS.astype(int))).layout


def curves(axis):
    return np.sin(np.add.outer(np.arange(3), axis / 9))


def frame(axis, pattern="{:g}"):
    return pd.DataFrame(curves(axis), columns=[pattern.format(value) for value in axis])


@pytest.fixture(params=["rows", "columns", "frame", "dataset"])
def line_up(request, tmp_path):
    """Lines a frame up with the model by each of the ways in, and returns the values and the notes."""

    def line_up(new, impute=False):
        if request.param in ("rows", "columns"):
            new = new.set_axis(["a", "b", "c"])
            (new if request.param == "rows" else new.T).to_csv(tmp_path / "new.csv")
            data = read_new(tmp_path / "new.csv", LAYOUT, impute=impute)
            return data.x, " ".join(data.notes)
        warned.clear()
        x = align(new if request.param == "frame" else from_arrays(new), LAYOUT, impute=impute)
        return x, " ".join(str(warning.message) for warning in warned)

    warned = request.getfixturevalue("recwarn")
    return line_up


@pytest.mark.parametrize("pattern", ["X{:g}", "{:g} nm", "wl_{:.2f}"])
def test_wavelengths_match_however_they_are_spelled(line_up, pattern):
    x, notes = line_up(frame(AXIS[::-1], pattern))
    np.testing.assert_array_equal(x, curves(AXIS))
    assert "interpolated" not in notes


@pytest.mark.parametrize("axis", [AXIS + 0.3, AXIS[::-1] - 0.3, np.arange(897.5, 963, 1.5)])
def test_a_slightly_different_grid_is_interpolated(line_up, axis):
    x, notes = line_up(frame(axis))
    rising = np.sort(axis)
    np.testing.assert_allclose(x, [np.interp(AXIS, rising, row) for row in curves(rising)], atol=1e-12)
    assert "interpolated" in notes


@pytest.mark.parametrize(("axis", "absent"), [(AXIS + 4.3, [0, 1]), (np.delete(AXIS, 7), [7])])
def test_nothing_is_extrapolated_or_bridged(line_up, axis, absent):
    with pytest.raises(InputError, match=f"lacks {len(absent)} of .*--impute"):
        line_up(frame(axis))
    x, notes = line_up(frame(axis), impute=True)
    assert np.flatnonzero(np.isnan(x).any(axis=0)).tolist() == absent and f"lacks {len(absent)} of" in notes


def test_none_of_the_inputs_is_an_error_even_with_impute(line_up):
    with pytest.raises(InputError, match="lacks 30 of the model's 30"):
        line_up(frame(AXIS + 500), impute=True)


def test_other_units_and_numbered_genes_are_not_matched():
    for ours, theirs in (("{:g} nm", "{:g} cm-1"), ("gene_{:g}", "probe_{:g}")):
        with pytest.raises(InputError, match="lacks 30"):
            align(frame(AXIS, theirs), from_arrays(frame(AXIS, ours)).layout)


@pytest.mark.parametrize("shift", [0, 0.25])
@pytest.mark.parametrize("count", [1, 10])
def test_two_detectors_that_overlap(write, shift, count):
    axis = np.r_[900:970:2, 960:1010:2] + shift
    x = np.random.default_rng(0).normal(10, 2, (12, 60)).round(4)
    layout = read(
        write([["id", "y", *axis], *([f"s{i}", i % 5, *x[i]] for i in range(12))]), target="y"
    ).layout
    for pattern in ("{:g}", "X{:g}"):
        new = write([["id", *map(pattern.format, axis)], *([f"s{i}", *x[i]] for i in range(count))])
        np.testing.assert_array_equal(read_new(new, layout).x, x[:count])


def test_a_few_genes_as_rows_are_enough_with_impute(write, x):
    layout = from_arrays(pd.DataFrame(x, columns=[f"g{i}" for i in range(10)])).layout
    new = write([["gene", "a", "b"], *([f"g{i}", *x[:2, i]] for i in (7, 2, 4, 0))])
    expected = np.where(np.isin(range(10), (7, 2, 4, 0)), x[:2], np.nan)
    np.testing.assert_array_equal(read_new(new, layout, impute=True).x, expected)
