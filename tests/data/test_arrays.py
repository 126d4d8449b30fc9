"""Arrays in memory and in files, and new examples that must line up with them."""

import ast
import csv
import graphlib
import json
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.io

from mws import InputError
from mws.data import align, from_arrays, matrix, read, read_new
from mws.data.duplicates import copy_labels
from mws.data.layout import layout_from_arrays
from mws.data.summary import describe, format_summary
from mws.data.writing import write_table

NAMES = [f"g{i}" for i in range(10)]
LABELS = ["ill", "well"] * 6


def test_float_arrays_are_not_copied_and_integers_lose_nothing(x):
    assert from_arrays(x).x is x
    assert from_arrays(x.astype(np.int16)).x.dtype == np.float32
    assert from_arrays(np.array([[2**24 + 1, 0]])).x[0, 0] == 2**24 + 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": np.arange(11)}, "12 examples but 11 values in y"),
        ({"groups": np.arange(13)}, "12 examples but 13 values in groups"),
        ({"y": [1.0] * 11 + [np.nan]}, "y is missing .* row 11"),
        ({"y": ["a"] * 11 + [np.nan]}, "y is missing .* row 11"),
        ({"y": pd.Series(["a", None] * 6, dtype="string")}, "y is missing .* row 1 "),
        ({"confounds": {"age": [None] * 12}}, "confound 'age' is missing"),
        ({"x": [[1, np.nan], [2, 3]]}, "Column 1 .* NaN.* row 0"),
        ({"x": [[1, np.inf], [2, 3]], "impute": True}, "infinite"),
        ({"x": [[1, 2], [3]]}, "equal length"),
        ({"x": np.ones(5)}, "2-D"),
        ({"x": np.ones((0, 5))}, "nothing to use"),
        ({"x": np.ones((3, 2), complex)}, "real numbers"),
        ({"x": pd.DataFrame({"a": [1, 2], "name": ["p", "q"]})}, "'name'"),
        ({"x": pd.DataFrame({"a": [1, 2], "y": [3, 4]}), "y": pd.Series([3, 4], name="y")}, "also a column"),
        ({"x": pd.DataFrame({"a": [1, 2]}), "y": pd.Series([3, 4], index=[1, 0])}, "different orders"),
    ],
)
def test_bad_arrays_name_their_cause(x, arguments, message):
    with pytest.raises(InputError, match=message):
        from_arrays(**{"x": x} | arguments)


def test_npz_brings_its_target_groups_and_axis(tmp_path, x):
    np.savez(tmp_path / "a.npz", x=x, y=LABELS, groups=np.arange(12) // 3, axis=np.arange(900.0, 910))
    data = read(tmp_path / "a.npz")
    np.testing.assert_array_equal(data.x, x)
    assert (data.y.tolist(), data.groups[-1], data.layout.axis[1]) == (LABELS, 3, 901)
    assert read_new(tmp_path / "a.npz", data.layout).y is None
    np.savez(tmp_path / "a.npz", x=x, y=x[:, :2])
    np.testing.assert_array_equal(read(tmp_path / "a.npz").y, x[:, :2])
    np.savez(tmp_path / "a.npz", x=x, y=LABELS[:11])
    with pytest.raises(InputError, match=r"12 examples .* 11 values"):
        read(tmp_path / "a.npz")
    np.savez(tmp_path / "a.npz", x=x, y=np.array(LABELS, object))
    with pytest.raises(InputError, match="pickled"):
        read(tmp_path / "a.npz")


def test_a_large_npy_stays_on_disk(tmp_path, write, x, monkeypatch):
    monkeypatch.setattr(matrix, "IN_MEMORY_BYTES", 100)
    x[:, 3] = np.nan
    np.save(tmp_path / "x.npy", x)
    labels = write([["y", "keep"], *([label, int(i != 4)] for i, label in enumerate(LABELS))])
    lazy = read(tmp_path / "x.npy", labels=labels, target="y", where="keep=1").x
    expected = np.delete(np.delete(x, 4, axis=0), 3, axis=1)
    assert isinstance(lazy.source, np.memmap)
    for key in (
        np.s_[:, 1:3],
        np.s_[:, 1:7],
        np.s_[[5, 2]],
        np.s_[3],
        np.s_[2:, 4],
        np.s_[expected[:, 0] > 0],
    ):
        np.testing.assert_array_equal(lazy[key], expected[key])
    np.save(tmp_path / "y.npy", np.arange(10))
    with pytest.raises(InputError, match=r"12 examples but 10 rows.*--transpose"):
        read(tmp_path / "x.npy", labels=tmp_path / "y.npy")


def test_matlab_v5(tmp_path, x):
    scipy.io.savemat(path := tmp_path / "a.mat", {"data": {"spectra": x.T, "kind": np.array(LABELS, object)}})
    data = read(path, target="kind")
    np.testing.assert_array_equal(data.x, x)
    assert data.y.tolist() == LABELS
    scipy.io.savemat(path, {"first": x, "second": 2 * x})
    with pytest.raises(InputError, match=r"first \(12, 10\), second .*--inputs"):
        read(path)
    np.testing.assert_array_equal(read(path, inputs="second").x, 2 * x)


def test_matlab_v73(tmp_path, x):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file["X"] = x.T
        texts = [
            file.create_dataset(f"#refs#/{i}", data=np.array([[ord(letter)] for letter in label], np.uint16))
            for i, label in enumerate(LABELS)
        ]
        for text in texts:
            text.attrs["MATLAB_class"] = np.bytes_("char")
        cells = file.create_dataset("Y", data=[[text.ref for text in texts]], dtype=h5py.ref_dtype)
        cells.attrs["MATLAB_class"] = np.bytes_("cell")
    data = read(tmp_path / "a.mat")
    np.testing.assert_array_equal(data.x, x)
    assert data.y.tolist() == LABELS


def test_new_tables_are_aligned_by_name(write, spectra, x):
    layout = layout_from_arrays(read(write(spectra), target="octane").layout.to_arrays())
    spectra[0][2:] = [f"{name}.0" for name in spectra[0][2:]]
    backwards = write([row[::-1] for row in spectra], "new.csv")
    data = read_new([backwards, write(spectra[:2], "one.csv")], layout)
    np.testing.assert_array_equal(data.x, [*x, x[0]])
    assert data.ids[[1, -1]].tolist() == ["s1", "s0"]
    np.testing.assert_array_equal(read_new(write(zip(*spectra, strict=True)), layout).x, x)
    np.testing.assert_array_equal(read_new(write(x[:1]), layout).x, x[:1])
    with pytest.raises(InputError, match=r"lacks 2 .*'916', '918'"):
        read_new(write([row[:-2] for row in spectra]), layout)


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_are_aligned_by_name(library, x):
    frame = library.DataFrame(dict(zip(NAMES, x.T, strict=True)))
    layout = from_arrays(frame).layout
    np.testing.assert_array_equal(align(frame[NAMES[::-1]], layout), x)
    np.testing.assert_array_equal(align(from_arrays(frame[NAMES[::-1]]), layout), x)
    np.testing.assert_array_equal(align(x[3], layout), x[3:4])
    with pytest.raises(InputError, match="'g0'"):
        align(frame[NAMES[1:]], layout)


def test_new_arrays_may_keep_the_inputs_that_training_left_out(x):
    training = x.copy()
    training[:, 2] = np.nan
    layout = from_arrays(training).layout
    np.testing.assert_array_equal(align(x, layout), np.delete(x, 2, axis=1))
    with pytest.raises(InputError, match=r"8 inputs .* has 9"):
        align(x[:, :8], layout)
    x[0, 0] = np.nan
    with pytest.raises(InputError, match="missing"):
        align(x[0], layout)
    assert np.isnan(align(x[0], layout, impute=True)[0, 0])


def test_copy_labels_match_brute_force():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6, 500))[rng.integers(6, size=30)]
    x[:, 0], x[::2, 1], x[1::2, 1], x[:4, 3] = np.nan, 0.0, -0.0, np.arange(4)
    labels = copy_labels(x)
    equal = [[np.array_equal(a, b, equal_nan=True) for a in x] for b in x]
    np.testing.assert_array_equal(labels[:, None] == labels, equal)


def test_summary_counts(x):
    x[5], x[0, 0] = x[4], np.nan
    summary = json.loads(json.dumps(describe(from_arrays(x, LABELS, groups=np.arange(12) // 5, impute=True))))
    assert [summary[name] for name in ("examples", "inputs", "duplicates", "gaps")] == [12, 10, 1, 1]
    assert summary["classes"] == {"ill": 6, "well": 6}
    assert "3 in 'group', of size 2 to 5" in format_summary(summary)


def test_written_text_stays_text_and_numbers_round_trip(tmp_path):
    numbers = np.array([-0.1, 1 / 3, 1e-300, 2.5, 7])
    write_table(tmp_path / "out.csv", {"=id": ["=1+1", "@a", "-b", "-1", 'x,"é"'], "value": numbers})
    with (tmp_path / "out.csv").open(encoding="utf-8") as file:
        ids, values = zip(*csv.reader(file), strict=True)
    assert ids == ("'=id", "'=1+1", "'@a", "'-b", "-1", 'x,"é"')
    assert list(map(float, values[1:])) == numbers.tolist()


def test_table_maps_go_by_wavelength(write, spectra, x, tmp_path):
    path = read(write(spectra)).layout.write_map(x[:2], ["a", "b"], tmp_path / "map")
    np.testing.assert_array_equal(np.loadtxt(path, delimiter=",", skiprows=1).T, [range(900, 920, 2), *x[:2]])


def test_imports_stay_light(write, spectra):
    code = (
        "import sys, mws.data.options; assert 'numpy' not in sys.modules; import mws.data.summary;"
        f"mws.data.summary.describe(mws.data.read({str(write(spectra))!r}));"
        "assert not {'jax', 'nibabel', 'scipy', 'h5py', 'pandas', 'anndata', 'chardet'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_readers_import_each_other_in_no_circle():
    root, graph = Path(matrix.__file__).parents[2], {}
    for path in root.glob("mws/data/**/*.py"):
        imports = [
            node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if type(node) is ast.ImportFrom
        ]
        graph[".".join(path.relative_to(root).with_suffix("").parts)] = {
            name
            for node in imports
            for one in node.names
            for name in (node.module, f"{node.module}.{one.name}")
        }
    assert "mws.data.reading" in list(graphlib.TopologicalSorter(graph).static_order())  # a circle raises
