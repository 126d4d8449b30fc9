"""Where a table starts, which way round it is, and how its rows find their labels."""

import gzip

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from mws import InputError
from mws.data import limits, read

GENES = "TP53 BRCA1 EGFR MYC KRAS PTEN AKT1 SEPT2 GAPDH C1orf43".split()  # noqa: SIM905
OCTANE = [80.5 + i * 7 % 12 for i in range(12)]


def notes(data):
    return " ".join(data.notes)


def test_rows_around_the_data(write, spectra, x):
    titles = ["Instrument,NIR 5000", "Target,octane", "Range,900,918", ""]
    units, total = ["", "RON", *["AU"] * 10], ["Mean", 86, *x.mean(axis=0)]
    rows = [*titles, spectra[0], units, *spectra[1:7], "", spectra[0], *spectra[7:], total, "# end"]
    for options in ({"target": "octane"}, {}):
        np.testing.assert_array_equal(read(write(rows), **options).x, x)


def test_a_second_numeric_header_is_no_example(write, spectra, x):
    spectra.insert(1, ["cm-1", "", *(1e7 / np.arange(900, 920, 2))])
    np.testing.assert_array_equal(read(write(spectra)).x, x)


def test_a_header_in_two_tiers(write, spectra, x):
    rows = [["sample", "octane", "Absorbance", *[""] * 9], ["", "", *spectra[0][2:]], *spectra[1:]]
    data = read(write(rows), target="octane")
    np.testing.assert_array_equal(data.x, x)
    assert data.y.tolist() == OCTANE


def test_r_row_names_and_numpy_headers(write, spectra, x, tmp_path):
    data = read(write([spectra[0][1:], *spectra[1:]], separator=" "), target="octane")
    assert (data.ids[0], data.y.tolist()) == ("s0", OCTANE)
    np.savetxt(tmp_path / "x.txt", np.column_stack([OCTANE, x]), header=" ".join(["y", *GENES]))
    data = read(tmp_path / "x.txt", target="y")
    np.testing.assert_array_equal(data.x, x)
    assert data.y.tolist() == OCTANE


@pytest.mark.parametrize("shape", ["noise", "rising", "counts"])
def test_without_a_header_the_first_row_is_an_example(write, x, shape):
    x = {"noise": x, "rising": np.sort(x), "counts": (x * 300).round() + 1000}[shape]
    np.testing.assert_array_equal(read(write(x)).x, x)
    np.testing.assert_array_equal(read(write([f"s{i}", *row] for i, row in enumerate(x))).x, x)
    for header in (range(10), np.linspace(900.5, 2010, 10) * 9):
        np.testing.assert_array_equal(read(write([header, *x])).x, x)


def test_examples_as_columns(write, spectra, x):
    turned = list(zip(*spectra, strict=True))
    data = read(write(turned), target="octane")
    np.testing.assert_array_equal(data.x, x)
    assert (data.ids[1], data.y.tolist(), data.layout.transposed) == ("s1", OCTANE, True)
    data = read(write(turned[1:]), target="octane")
    np.testing.assert_array_equal(data.x, x)
    assert data.y.tolist() == OCTANE
    np.testing.assert_array_equal(read(write([["Wavelength (nm)", *turned[0][1:]], *turned[2:]])).x, x)


def test_genes_as_rows_need_labels_or_the_flag(write, x):
    ids = [f"P{i}" for i in range(12)]
    rows = [[gene, "kinase", 900 + i * i, *x[:, i]] for i, gene in enumerate(GENES)]
    path = write([["gene", "description", "Length", *ids], *rows], "genes.tsv", "\t")
    with pytest.raises(InputError, match="--transpose"):
        read(path)
    with pytest.raises(InputError, match="--transpose"):
        read(path, labels=write([["y"], *zip(OCTANE[:10])]), target="y")
    np.testing.assert_array_equal(read(path, transpose=True).x, x)
    data = read(path, labels=write([["id", "y"], *list(zip(ids, OCTANE, strict=True))[::-1]]), target="y")
    np.testing.assert_array_equal(data.x, x)
    assert (data.y.tolist(), data.layout.names.tolist(), data.ids.tolist()) == (OCTANE, GENES, ids)


def test_labels_join_by_id_not_by_the_row_counter(write, spectra):
    path = write(
        [["", *spectra[0][:1], *spectra[0][2:]], *([i, r[0], *r[2:]] for i, r in enumerate(spectra[1:]))]
    )
    rows = [[11 - i, f" S{i}", OCTANE[i]] for i in range(11, -1, -1)]
    data = read(path, labels=write([["", "name", "y"], *rows, [12, "extra", 1]], "y.csv"), target="y")
    assert data.y.tolist() == OCTANE
    assert "'extra'" in notes(data)
    with pytest.raises(InputError, match=r"12 examples and 11 rows.*'s11'"):
        read(path, labels=write([["", "name", "y"], *rows[1:]], "y.csv"), target="y")
    with pytest.raises(InputError, match="'s3' has 2 different rows"):
        read(path, labels=write([["", "name", "y"], *rows, [12, "S3", 0]], "y.csv"), target="y")
    with pytest.raises(InputError, match="No IDs match"):
        read(
            path,
            labels=write([["", "name", "y"], *([i, f"t{i}", i] for i in range(12))], "y.csv"),
            target="y",
        )


def test_numeric_ids_join_and_stay_out_of_the_inputs(write, x):
    path = write([["specimen_ref", *GENES], *([f"00{7 * i}", *row] for i, row in enumerate(x))])
    labels = write([["y", "specimen_ref"], *([OCTANE[i], 7 * i] for i in range(11, -1, -1))], "y.csv")
    data = read(path, labels=labels, target="y")
    np.testing.assert_array_equal(data.x, x)
    assert data.y.tolist() == OCTANE


def test_a_table_of_labels_alone_says_so(write):
    with pytest.raises(InputError, match="--labels"):
        read(
            write([["ID", "dm", "ash", "cp"], *([f"s{i}", 90 + i * i, i % 4, i / 3] for i in range(9))]),
            target="cp",
        )


def test_workbook_sheets(tmp_path, spectra, x):
    book = openpyxl.Workbook()
    book.active.append(["Measured in the spring"])
    sheet = book.create_sheet("NIR")
    for row in spectra:
        sheet.append([None, *row])
    sheet.merge_cells("C2:C4")
    book.save(path := tmp_path / "book.xlsx")
    data = read(path, target="octane")
    np.testing.assert_array_equal(data.x, x)
    assert data.y.tolist() == [80.5] * 3 + OCTANE[3:]
    book.copy_worksheet(sheet).title = "Raman"
    book.save(path)
    with pytest.raises(InputError, match=r"'NIR', 'Raman'.*--sheet"):
        read(path)
    np.testing.assert_array_equal(read(path, sheet="raman").x, x)
    np.testing.assert_array_equal(read(path, sheet=2, labels=f"{path}#Raman", target="octane").x, x)


def test_geo_series_matrix(write, x):
    ids = [f'"GSM{i}"' for i in range(12)]
    traits = [['"strain: a"', '"age: 3"'] if i % 2 else ['"age: 5"', '"strain: b"'] for i in range(12)]
    head = [
        '!Series_title\t"A study"',
        *(["!Sample_characteristics_ch1", *row] for row in zip(*traits, strict=True)),
    ]
    head += ["!series_matrix_table_begin", ['"ID_REF"', *ids]]
    values, end = [[i + 1, *x[:, i]] for i in range(10)], "!series_matrix_table_end"
    data = read(write([*head, *values, end], "GSE.txt", "\t"), target="strain", confounds="age")
    np.testing.assert_array_equal(data.x, x)
    assert (data.y.tolist(), data.confounds["age"].tolist(), data.ids[1]) == ([*"ba"] * 6, [5, 3] * 6, "GSM1")
    with pytest.raises(InputError, match="cut short"):
        read(write([*head, *values], "GSE.txt", "\t"))
    with pytest.raises(InputError, match="no expression values"):
        read(empty := write([*head, end], "GSE.txt", "\t"))
    counts = write([["gene", *ids], *([GENES[i], *x[:, i]] for i in range(10))])
    assert read(counts, labels=empty, target="strain").y.tolist() == [*"ba"] * 6


@pytest.mark.parametrize("library", [pd, pl])
def test_frames(library, x):
    columns = {"name": [f"s{i}" for i in range(12)], "ill": [True, False] * 6, "age": range(30, 54, 2)}
    data = read(library.DataFrame(columns | dict(zip(GENES, x.T, strict=True))), target="ill")
    np.testing.assert_array_equal(data.x, x)
    assert (data.y.dtype, data.layout.names.tolist(), data.ids[2]) == (bool, GENES, "s2")


def test_limits_refuse_before_memory_is_spent(tmp_path, monkeypatch, write, spectra):
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 10_000)
    (tmp_path / "big.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 10_000))
    with pytest.raises(InputError, match="limit"):
        read(tmp_path / "big.csv.gz")
    monkeypatch.setattr(limits, "MAX_TABLE_CELLS", 100)
    with pytest.raises(InputError, match="limit for a table is 100"):
        read(write(spectra))


@pytest.mark.parametrize("header", [[], [["y"]]])
@pytest.mark.parametrize("cells", [["very ill", "very well"], ["1,5", "2,25"], ["3", "4"]])
def test_a_single_column_of_labels(write, x, header, cells):
    if not header and not cells[0].isdigit():
        cells = ["ill", "well"]  # with no header, nothing says that a space or comma is no separator
    data = read(write(x), labels=write([*header, *cells * 6], "y.txt"), target="y")
    np.testing.assert_array_equal(data.x, x)
    assert [str(label).replace(".", ",") for label in data.y] == cells * 6


@pytest.mark.parametrize("header", [[], [["", "a", "b", "c"]]])
def test_unnamed_wavelengths_down_the_first_column(write, header):
    x = np.random.default_rng(0).random((3, 30))
    np.testing.assert_array_equal(read(write([*header, *np.column_stack([range(900, 960, 2), x.T])])).x, x)


def test_wide_rows_with_quotes_gaps_and_decimal_commas(write):
    x = np.random.default_rng(0).random((5, 2000)).round(4)
    x[3, 1500] = np.nan
    rows = [[f'"é;{i}"', *(str(value).replace(".", ",") for value in row)] for i, row in enumerate(x)]
    data = read(write([["id", *range(400, 2400)], *rows], separator=";"), impute=True)
    np.testing.assert_array_equal(data.x, x)
    assert data.ids[4] == "é;4"


def test_counts_with_points_between_thousands_are_not_taken_for_fractions(write):
    rows = [["y", *GENES], *([i, *[("567", "1.234")[i % 2]] * 10] for i in range(9))]
    with pytest.raises(InputError, match=r"1\.234 among whole numbers"):
        read(path := write(rows, separator=";"), target="y")
    assert read(path, target="y", decimal="comma").x[:2, 0].tolist() == [567, 1234]


def test_gene_names_may_stand_after_the_samples(write, x):
    ids = [f"P{i}" for i in range(12)]
    data = read(write([[*ids, "gene"], *([*x[:, i], GENES[i]] for i in range(10))]), transpose=True)
    np.testing.assert_array_equal(data.x, x)
    assert (data.layout.names.tolist(), data.ids.tolist()) == (GENES, ids)


def test_a_short_row_of_roles_under_a_row_of_types(write, x):
    rows = [["kind", *range(900, 920, 2)], ["d", *"c" * 10], "class"]
    data = read(write([*rows, *(["ab"[i % 2], *row] for i, row in enumerate(x))]), target="kind")
    np.testing.assert_array_equal(data.x, x)
    assert data.y.tolist() == [*"ab"] * 6


def test_a_row_of_totals_under_genes_is_no_input(write, x):
    rows = [["gene", *"abcdefghijkl"], *([GENES[i], *x[:, i]] for i in range(10)), ["Total", *x.sum(axis=1)]]
    np.testing.assert_array_equal(read(write(rows), transpose=True).x, x)


def test_a_windows_code_page_is_read_and_reported(write, spectra):
    spectra[0][1] = "µg"
    path = write(spectra)
    path.write_bytes(path.read_text("utf-8").encode("cp1252"))
    data = read(path, target="µg")
    assert data.target_names == ("µg",) and "cp1252" in notes(data)


def test_a_text_table_that_is_called_a_workbook(write, spectra, x):
    np.testing.assert_array_equal(read(write(spectra, "export.xls", "\t"), target="octane").x, x)


@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
@pytest.mark.parametrize("other", [",", ";", "|", " "])
def test_other_separators_inside_cells(write, spectra, x, separator, other):
    for row in spectra[1:]:
        row[0] += f"{other}7" * 30 * (other != separator)
    np.testing.assert_array_equal(read(write(spectra, separator=separator), target="octane").x, x)
