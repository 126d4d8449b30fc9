"""Any table in any spelling reads back equal, and damaged files are refused."""

import csv
import gzip
import io

import nibabel
import numpy as np
import openpyxl
import pytest
import scipy.io

from mws import InputError
from mws.data import read


def spelled_table(rng, folder):
    """Writes a random table in a random spelling. Returns its path, inputs, target and IDs."""

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    examples, inputs = rng.integers(6, 25), rng.integers(8, 30)
    x = (rng.normal(size=(examples, inputs)) * pick(0.01, 1, 5000)).round(pick(4, 6))
    classes = pick(None, ["control", "café au lait"], ["a, b", 'the "other"'])
    y = (
        rng.normal(50, 9, examples).round(2).tolist()
        if classes is None
        else [classes[i % 2] for i in range(examples)]
    )
    ids = [pick("s{}", "Müller {}", "lot;{}").format(i) for i in range(examples)]
    names = [pick("{}", "X{}", "{} nm", "wl_{}")] * inputs
    rows = [["Sample ID", pick("target", " Target ", "TARGET"), "water"]]
    rows[0] += [name.format(900 + 2 * i) for i, name in enumerate(names)]
    rows += [[ids[i], y[i], round(rng.normal(), 2), *x[i].tolist()] for i in range(examples)]
    if rng.random() < 0.3:
        rows.insert(1, ["", "", "%", *["AU"] * inputs])
    if rng.random() < 0.3:
        rows = [list(row) for row in zip(*rows, strict=True)]
    if rng.random() < 0.3:
        rows.insert(rng.integers(1, len(rows)), [])
    rows = pick([], [["Exported table"], []], [["Instrument", "NIR 5000"], ["Scans", 32]]) + rows
    if rng.random() < 0.15:
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(folder / "table.xlsx")
        return folder / "table.xlsx", x, y, ids
    separator, style, mark = pick(",", ";", "\t", "|"), pick("{!r}", "{:.12E}"), pick(".", ".", ",")
    rows = [[style.format(c).replace(".", mark) if isinstance(c, float) else c for c in row] for row in rows]
    text = io.StringIO()
    quoting, ending = pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL), pick("\n", "\r\n", "\r")
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=ending).writerows(rows)
    raw = text.getvalue().encode(pick("utf-8", "utf-8-sig", "utf-16", "cp1252"))
    path = folder / pick("table.csv", "table.TXT", "table.tsv.gz")
    path.write_bytes(gzip.compress(raw) if path.suffix == ".gz" else raw)
    return path, x, y, ids


@pytest.mark.parametrize("seed", range(120))
def test_any_spelling_reads_back_equal(seed, tmp_path):
    path, x, y, ids = spelled_table(np.random.default_rng(seed), tmp_path)
    data = read(path, target="target")
    np.testing.assert_array_equal(data.x, x)
    assert (data.y.tolist(), data.ids.tolist(), data.ignored) == (y, ids, ("water",))


def write_kind(path, x, rows):
    if path.name.endswith(".csv.gz"):
        path.write_bytes(gzip.compress("\n".join(",".join(map(str, row)) for row in rows).encode()))
    elif path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    elif path.suffix == ".npz":
        np.savez(path, x=x)
    elif path.suffix == ".npy":
        np.save(path, x)
    elif path.suffix == ".mat":
        scipy.io.savemat(path, {"X": x}, do_compression=True)
    elif path.suffix == ".gii":
        nibabel.GiftiImage(darrays=[nibabel.gifti.GiftiDataArray(row) for row in x.astype("f4")]).to_filename(
            path
        )
    else:
        nibabel.save(nibabel.Nifti1Image(x.T.reshape(5, 2, 1, 12), np.eye(4)), path)


@pytest.mark.parametrize("suffix", ["csv.gz", "xlsx", "npz", "npy", "mat", "gii", "nii", "nii.gz", "img"])
def test_truncated_files_are_refused(suffix, tmp_path, x, spectra):
    write_kind(path := tmp_path / f"data.{suffix}", x, spectra)
    np.testing.assert_allclose(read(path).x, x, rtol=1e-6)
    whole = path.read_bytes()
    for length in [0, *np.random.default_rng(0).integers(1, len(whole) - 1, 12)]:
        path.write_bytes(whole[:length])
        with pytest.raises(InputError):
            read(path)


@pytest.mark.parametrize("suffix", ["csv.gz", "xlsx", "npz", "nii.gz"])
def test_a_flipped_bit_in_a_checksummed_file_is_refused_or_harmless(suffix, tmp_path, x, spectra):
    write_kind(path := tmp_path / f"data.{suffix}", x, spectra)
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for position in rng.integers(0, len(whole), 25):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            np.testing.assert_array_equal(read(path).x, x)
        except InputError:
            refused += 1
    assert refused > 12


def test_a_text_table_cut_before_its_last_field_is_refused(write, spectra):
    path = write(spectra)
    whole = path.read_bytes()
    for length in range(whole.rindex(b"s11") + 1, whole.rindex(b",") + 2, 3):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError):
            read(path, target="octane")


def test_random_bytes_are_refused(tmp_path):
    for seed in range(10):
        (tmp_path / "noise.csv").write_bytes(np.random.default_rng(seed).bytes(3000))
        with pytest.raises(InputError):
            read(tmp_path / "noise.csv")
