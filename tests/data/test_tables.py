"""Choosing rows and columns by flags, and what a cell means."""

import numpy as np
import pytest

from mws import InputError
from mws.data import read

GENES = "TP53 BRCA1 EGFR MYC KRAS PTEN AKT1 SEPT2 GAPDH C1orf43".split()  # noqa: SIM905
OCTANE = [80.5 + i * 7 % 12 for i in range(12)]


def notes(data):
    return " ".join(data.notes)


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({"inputs": "902:908"}, [1, 2, 3, 4]),
        ({"inputs": "901-905"}, [1, 2]),
        ({"inputs": ["900", "91*"]}, [0, 5, 6, 7, 8, 9]),
        ({"inputs": "900,904"}, [0, 2]),
        ({"ignore": "904:"}, [0, 1]),
        ({"inputs": "*", "ignore": "900:914"}, [8, 9]),
    ],
)
def test_inputs_and_ignore(write, spectra, x, options, columns):
    np.testing.assert_array_equal(read(write(spectra), target="octane", **options).x, x[:, columns])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "octan"}, "Did you mean 'octane'"),
        ({"ignore": "water"}, "--ignore 'water' matches no column"),
        ({"where": "sample!=s99"}, "is never 's99'"),
        ({"where": "octane>1000"}, "No row meets"),
        ({"where": "octane"}, "not a condition"),
        ({"target": "octane", "groups": "octane"}, "neither the groups"),
        ({"mask": "brain.nii"}, "apply to images"),
        ({"taget": "octane"}, "Unknown setting 'taget'"),
    ],
)
def test_bad_options_name_their_cause(write, spectra, options, message):
    with pytest.raises(InputError, match=message):
        read(write(spectra), **options)


def test_where_several_targets_groups_and_confounds(write, x):
    header = ["kind", "a", "b", "subject", "age", "site", *GENES]
    rows = [
        [("rest", "face", "cat")[i % 3], i / 2, -i, f"0{i // 2}", 20 + i, "NS"[i % 2], *x[i]]
        for i in range(12)
    ]
    options = {"target": "a,b", "groups": "subject", "confounds": ["age", "site"]}
    data = read(write([header, *rows]), where=["kind!=Rest", "age<30"], **options)
    kept = np.array([1, 2, 4, 5, 7, 8])
    np.testing.assert_array_equal(data.x, x[kept])
    np.testing.assert_array_equal(data.y, np.column_stack([kept / 2, -kept]))
    np.testing.assert_array_equal(data.confounds["age"], 20 + kept)
    assert data.groups.tolist() == ["00", "01", "02", "02", "03", "04"]
    assert data.confounds["site"].tolist() == [*"SNNSSN"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["TRUE", "false"], [True, False]),
        (["1", "2"], [1, 2]),
        (["1.0", "2.5"], [1.0, 2.5]),
        (["None", "drug"], ["None", "drug"]),
        (["+", "-"], ["+", "-"]),
        (["Aa", "AA", "aa"], ["Aa", "AA", "aa"]),
        (["tumour", " Tumour", "tumour", "normal"], ["tumour", "tumour", "tumour", "normal"]),
        (["1", "2", "3a", "3b"], ["1", "2", "3a", "3b"]),
        (["1", "2", "control"], ["1", "2", "control"]),
    ],
)
def test_labels_keep_their_kind(write, spectra, cells, expected):
    for i, row in enumerate(spectra[1:]):
        row[1] = cells[i % len(cells)]
    y = read(write(spectra), target="octane").y.tolist()
    assert y == expected * (12 // len(cells))
    assert type(y[0]) is type(expected[0])


@pytest.mark.parametrize("cell", ["<0.1", "about 80", "inf"])
def test_a_stray_word_does_not_turn_a_measurement_into_classes(write, spectra, cell):
    spectra[4][1] = cell
    with pytest.raises(InputError, match=f"'{cell}' in line 5"):
        read(write(spectra), target="octane")


def test_a_row_with_no_label_is_left_out_and_named(write, spectra, x):
    spectra[3][1], spectra[3][4] = "", "broken"
    data = read(write(spectra), target="octane")
    np.testing.assert_array_equal(data.x, np.delete(x, 2, axis=0))
    assert "no 'octane': 's2'" in notes(data)


@pytest.mark.parametrize("row", [1, 6, 12])
@pytest.mark.parametrize("change", [-11, -1, 1])
def test_a_row_of_another_length_is_an_error(write, spectra, row, change):
    spectra[row] = [*spectra[row], 1.5][: 12 + change]
    with pytest.raises(InputError, match=f"Line {row + 1} .* has {12 + change} field"):
        read(write(spectra), target="octane")


def test_gaps(write, spectra, x):
    for row in spectra[1:]:
        row[3] = "NA"
    spectra[5][6] = ""
    with pytest.raises(InputError, match=r"'908' is missing .* line 6 .*'s4'.*--impute"):
        read(write(spectra), target="octane")
    data = read(write(spectra), target="octane", impute=True)
    x[4, 4] = np.nan
    np.testing.assert_array_equal(data.x, np.delete(x, 1, axis=1))
    assert "1 input missing in every example: '902'" in notes(data)


@pytest.mark.parametrize("cell", ["high", "1_000", "(0.5)", "inf"])
def test_an_input_that_is_no_number_is_named_even_with_impute(write, spectra, cell):
    spectra[1][5] = cell
    with pytest.raises(InputError, match=r"'906'.* line 2"):
        read(write(spectra), target="octane", impute=True)


def test_an_ambiguous_comma_needs_the_decimal_flag(write):
    rows = [["y", *GENES], *([i, *(f"{i + 1},{j}50" for j in range(10))] for i in range(6))]
    path = write(rows, separator="\t")
    with pytest.raises(InputError, match="--decimal"):
        read(path, target="y")
    assert read(path, target="y", decimal="comma").x[0, 2] == 1.25
    assert read(path, target="y", decimal="point").x[0, 2] == 1250


@pytest.mark.parametrize("cell", ["1,234.5", "1.234,5", "1 234,5", "1'234.5"])
def test_thousands_separators(write, cell):
    rows = [["y", *GENES], *([i, *[cell] * 10] for i in range(6))]
    assert (read(write(rows, separator=";"), target="y").x == 1234.5).all()


def test_closing_statistics_are_no_examples_but_max_alone_is(write, spectra, x):
    closing = [[name, 86, *x.mean(axis=0)] for name in ("Mean", "SD", "CV %", "Min", "Max")]
    np.testing.assert_array_equal(read(write([*spectra, *closing]), target="octane").x, x)
    assert read(write([*spectra, closing[-1]]), target="octane").ids[-1] == "Max"


def test_a_wavelength_in_full_width_digits_stays_in_its_series(write, spectra, x):
    spectra[0][2] = "９００"
    np.testing.assert_array_equal(read(write(spectra), target="octane").x, x)


def test_dotted_groups_stay_apart(write, spectra):
    rows = [[group, *row] for group, row in zip(["plot", *["1.1", "1.10", "1.2"] * 4], spectra, strict=True)]
    assert len(set(read(write(rows), target="octane", groups="plot").groups)) == 3
