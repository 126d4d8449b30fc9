"""One file for each spectrum, and AnnData files."""

import os
import struct
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from mws import InputError
from mws.data import read, read_new

AXIS = np.arange(1000.0, 1080, 2)
X = np.random.default_rng(0).integers(100, 4000, (6, 40)) / 4096
Y = np.arange(6) + 0.5


def text(header=(), footer=(), separator=",", mark=".", encoding="utf-8"):
    def save(path, axis, values):
        rows = [f"{a}{separator}{value}".replace(".", mark) for a, value in zip(axis, values, strict=True)]
        path.write_text("\r\n".join([*header, *rows, *footer, ""]), encoding)

    return save


def jcamp(path, axis, values, quantity="ABSORBANCE"):
    fields = {"TITLE": "a", "JCAMP-DX": 4.24, "YUNITS": quantity, "XFACTOR": 1, "YFACTOR": 1 / 4096}
    fields |= {"FIRSTX": axis[0], "LASTX": axis[-1], "NPOINTS": len(axis), "XYDATA": "(X++(Y..Y))"}
    counts = (values * 4096).astype(int).astype(str)
    rows = [f"{axis[start]} {' '.join(counts[start : start + 8])}" for start in range(0, len(axis), 8)]
    path.write_text("\n".join([*(f"##{name}={value}" for name, value in fields.items()), *rows, "##END="]))


def spc(path, axis, values):
    rows = np.atleast_2d(values).astype("<f4")
    flags = 4 * (len(rows) > 1)
    header = struct.pack("<BBBbIddIBB", flags, 0x4B, 0, -128, len(axis), axis[0], axis[-1], len(rows), 3, 2)
    parts = [struct.pack("<Bb", 0, -128).ljust(32, b"\0") + row.tobytes() for row in rows]
    path.write_bytes(header.ljust(512, b"\0") + b"".join(parts))


FORMATS = {
    "bare.dpt": text(),
    "header.csv": text(["Wavelength (nm),Absorbance"]),
    "european.csv": text(["Probe;µ", "Scans;32", "nm;A"], separator=";", mark=",", encoding="cp1252"),
    "spaces.asc": text(separator="   ", mark=","),
    "logged.txt": text(["Pixels: 40", "12\t3", ">>Begin<<"], [">>End<<"], "\t", encoding="utf-16"),
    "a.jdx": jcamp,
    "a.SPC": spc,
}


@pytest.fixture
def folder(tmp_path, write):
    """Saves six spectra, and a sheet that names them in another order."""

    def folder(kind, axes=(AXIS,) * 6):
        (tmp_path / "scans").mkdir()
        for i, axis in enumerate(axes):
            FORMATS[kind](tmp_path / "scans" / f"s{i + 8}.{kind.split('.')[1]}", axis, X[i, : len(axis)])
        return tmp_path / "scans", write([["id", "y"], *([f"s{i + 8}", Y[i]] for i in range(5, -1, -1))])

    return folder


@pytest.mark.parametrize("kind", FORMATS)
def test_spectra_by_folder_glob_or_column(folder, write, kind):
    scans, sheet = folder(kind)
    files = [f"s{i + 8}.{kind.split('.')[1]}" for i in range(6)]
    column = write([["path", "y"], *([f"scans\\{files[i]}", Y[i]] for i in range(6))], "paths.csv")
    for data in (
        read(scans, labels=sheet, target="y"),
        read(scans / "s*", labels=sheet, target="y"),
        read(sheet, spectra="scans", target="y"),
        read(column, spectra="path", target="y"),
        read(column, target="y"),
    ):
        np.testing.assert_array_equal(data.x, X)
        np.testing.assert_array_equal(data.y, Y)
        np.testing.assert_array_equal(data.layout.axis, AXIS)
        assert {os.path.realpath(scans / name) for name in files} < set(data.files)
    for given, rows in ((scans, 6), ([scans / name for name in files[:2]], 2), (scans / files[0], 1)):
        new = read_new(given, data.layout)
        np.testing.assert_array_equal(new.x, X[:rows])
        assert new.ids.tolist() == files[:rows]
    np.testing.assert_array_equal(read_new(column, data.layout).x, X)
    np.testing.assert_array_equal(read(scans, inputs="1009:1021").x, X[:, 5:11])


def test_a_folder_may_hold_its_sheet_and_other_files(folder):
    scans, sheet = folder("header.csv")
    (scans / "README.txt").write_text("Measured in the spring.\n")
    data = read(scans, labels=sheet.rename(scans / "sheet.csv"), target="y")
    assert data.x.shape == X.shape and "Left out 'README.txt', as" in " ".join(data.notes)


def test_a_drifted_spectrum_is_interpolated_and_never_extrapolated(folder):
    data = read(folder("bare.dpt", [AXIS + 0.5, *[AXIS] * 5])[0])
    np.testing.assert_allclose(data.x, [np.interp(AXIS[1:], AXIS + 0.5, X[0]), *X[1:, 1:]])
    assert "'1000', which not every" in data.notes[0] and "interpolated" in data.notes[1]


def test_a_file_of_several_spectra_takes_its_labels_in_order(tmp_path, write):
    spc(tmp_path / "all.spc", AXIS, X)
    data = read(tmp_path / "all.spc", labels=write([["y"], *zip(Y)]))
    np.testing.assert_array_equal(data.x, X)
    assert (data.y.tolist(), data.ids[1]) == (Y.tolist(), "all.spc:2")


def test_quantities_are_not_mixed(folder):
    scans, _ = folder("a.jdx")
    jcamp(scans / "s9.jdx", AXIS, X[1], "TRANSMITTANCE")
    with pytest.raises(InputError, match=r"'s9\.jdx' holds transmittance"):
        read(scans)


@pytest.mark.parametrize("kind", ["a.jdx", "a.SPC", "bare.dpt"])
def test_a_spectrum_that_is_cut_short_is_refused(folder, kind):
    scans, _ = folder(kind)
    path = next(scans.glob("s9.*"))
    path.write_bytes(path.read_bytes()[:-120])
    with pytest.raises(InputError, match=r"s9\."):
        read(scans)


@pytest.mark.parametrize("line", [2, 20, 39])
def test_a_word_among_a_spectrum_s_values_is_named(folder, line):
    scans, _ = folder("bare.dpt")
    text()(scans / "s9.dpt", AXIS, [*X[1, : line - 1], "high", *X[1, line:]])
    with pytest.raises(InputError, match=f"Line {line} of .*high"):
        read(scans)


@pytest.mark.parametrize("store", [np.array, scipy.sparse.csr_matrix, scipy.sparse.csc_matrix])
def test_anndata(tmp_path, x, store, monkeypatch):
    import anndata

    obs = pd.DataFrame({"kind": pd.Categorical(["a", "b", None] * 4), "donor": np.arange(12) // 2})
    genes = pd.DataFrame(index=[f"g{i}" for i in range(10)])
    saved = anndata.AnnData(store(x), obs.set_axis([f"c{i}" for i in range(12)]), genes)
    anndata.settings.allow_write_nullable_strings = True
    saved.write_h5ad(path := tmp_path / "a.h5ad")
    data = read(path, target="kind", ignore="g9")
    np.testing.assert_array_equal(data.x, x[np.arange(12) % 3 < 2, :9])
    assert (data.y.tolist(), data.ids[2], list(data.descriptors)) == (["a", "b"] * 4, "c3", ["donor"])
    saved[:, ::-1].copy().write_h5ad(path)
    np.testing.assert_array_equal(read_new(path, data.layout).x, x[:, :9])
    monkeypatch.setitem(sys.modules, "anndata", None)
    with pytest.raises(InputError, match="pip install anndata"):
        read(path)
