"""Each message's remedies are followed, and work."""

import gzip
import shlex
from pathlib import Path

import nibabel
import numpy as np
import openpyxl
import pandas as pd
import pytest

from mws import InputError
from mws.data import align, from_arrays, limits, read, read_new

RNG = np.random.default_rng(0)
IDS = [f"s{i}" for i in range(12)]
X = pd.DataFrame(RNG.uniform(1, 2, (12, 10)).round(4), columns=[f"{letter}x" for letter in "ABCDEFGHIJ"])
LABELS = pd.DataFrame({"id": IDS, "y": RNG.uniform(5, 35, 12).round(2), "kind": ["ill", "well"] * 6})
TABLE = LABELS.join(X)
GENES = X.set_axis(IDS).T.rename_axis("gene").reset_index()
VOLUMES = RNG.uniform(1, 2, (4, 3, 2, 12)).astype("f4")
AXIS = np.arange(900, 940, 2)
SPECTRA = {f"f/{name}.txt": pd.DataFrame({"nm": AXIS, "A": RNG.random(20)}) for name in IDS}
SCANS = {f"i/{name}.nii": VOLUMES[..., i] for i, name in enumerate(IDS)}
LISTED = LABELS.assign(file=list(SCANS))
WIDE = pd.DataFrame(RNG.random((12, 32)), columns=[*AXIS, *(f"{letter}y" for letter in "ABCDEFGHIJKL")])
SURFACE = nibabel.MGHImage(VOLUMES.reshape(24, 1, 1, 12), np.eye(4))


def changed(frame, column, value, row=3):
    return frame.assign(**{column: [value if i == row else cell for i, cell in enumerate(frame[column])]})


def saved(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pd.DataFrame):
            content.to_csv(name, index=False)
        elif isinstance(content, bytes):
            Path(name).write_bytes(content)
        elif isinstance(content, np.ndarray):
            nibabel.Nifti1Image(content, np.eye(4)).to_filename(name)
        elif name.endswith(".npz"):
            np.savez(name, **content)
        elif name.endswith(".xlsx"):
            book = openpyxl.Workbook()
            for sheet, frame in content.items():
                page = book.create_sheet(sheet)
                for row in [list(frame), *frame.to_numpy().tolist()]:
                    page.append(row)
            book.save(name)
        else:
            content.to_filename(name)


def run(command):
    path, *flags = shlex.split(command)
    pairs = [flag.removeprefix("--").partition("=") for flag in flags]
    return read(path, **{name.replace("-", "_"): value or True for name, _, value in pairs})


def csv(frame, **options):
    return frame.to_csv(index=False, **options).encode()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved({"t.csv": TABLE, "x.csv": TABLE.drop(columns=["y", "kind"]), "y.csv": LABELS, "g.csv": GENES})


# The files, the command, and then for each remedy: its words, and the command or the files that follow it.
T, J, G = "t.csv --target=y", "x.csv --labels=y.csv --target=y", "g.csv --labels=y.csv --target=y"
CASES = [
    ({}, "t.csv --target=kinds", {"Did you mean 'kind'": "t.csv --target=kind"}),
    ({}, "x.csv --target=y", {"add a table with --labels": J}),
    ({}, f"{T} --ignore=Z", {"a range": f"{T} --ignore=Ax:Cx", "a pattern": f"{T} --ignore=A*"}),
    ({}, f"{T} --where=kind", {"like y!=rest": f"{T} --where=kind!=ill"}),
    ({}, f"{T} --where=kind>ill", {"use = or !=": f"{T} --where=kind=ill"}),
    ({}, f"{T} --where=kind>1", {"Use = or !=": f"{T} --where=kind=ill"}),
    ({}, f"{T} --where=kind=il", {"one of 'ill'": f"{T} --where=kind=ill"}),
    ({}, f"{T} --where=y>99", {"Loosen": f"{T} --where=y>9"}),
    ({}, f"{T} --groups=y", {"neither the groups": f"{T} --groups=kind"}),
    ({}, f"{T} --mask=m.nii", {"Drop them": T}),
    ({}, f"{T} --images=a --spectra=b", {"Drop --images": T}),
    ({}, f"{T} --separator=commas", {"one character": f"{T} --separator=,"}),
    ({}, f"{T} --decimal=dot", {"'point'": f"{T} --decimal=point"}),
    ({}, "t.csv --target=y,kind", {"Fit it alone": "t.csv --target=kind"}),
    ({}, "none*.csv", {"Check the folder and the pattern": "t*.csv"}),
    ({}, "none.csv", {"Check the path": "t.csv"}),
    ({}, "*.csv", {"give one table": "t.csv"}),
    (
        {"l.csv": LABELS.assign(ash=X.Ax)},
        "l.csv --target=y",
        {"as --labels": J, "--inputs": "l.csv --inputs=ash"},
    ),
    ({}, "y.csv --target=y", {"as --labels": J}),
    ({}, "g.csv", {"--transpose": "g.csv --transpose", "--id": "g.csv --id=gene"}),
    ({"t.csv": TABLE.assign(y="")}, T, {"another --target": "t.csv --target=kind"}),
    ({"t.csv": csv(TABLE, sep=":")}, "t.csv", {"--separator": f"{T} --separator=:"}),
    ({"t.csv": csv(TABLE)[:-30]}, T, {"remove that line": {"t.csv": TABLE[:-1]}}),
    ({"t.csv": csv(TABLE).replace(b"s3", b'"s3')}, T, {"Close it": {"t.csv": TABLE}}),
    ({"t.csv": gzip.compress(csv(TABLE))[:-30]}, T, {"export it again": {"t.csv": TABLE}}),
    *(({"t.csv": cut}, T, {"Export it again": {"t.csv": TABLE}}) for cut in (b"", csv(TABLE[:0]))),
    ({"t.csv": RNG.bytes(999)}, T, {"Export it as CSV": {"t.csv": TABLE}}),
    ({"t.rds": b"X"}, "t.rds", {"as CSV": T}),
    ({"t.csv": csv(TABLE).replace(b"kind", b"y")}, T, {"Rename": {"t.csv": TABLE}}),
    (
        {"t.csv": csv(TABLE).replace(b"kind", "脂肪".encode("gbk"))},
        "t.csv --target=脂肪",
        {"--encoding": "t.csv --target=脂肪 --encoding=gbk"},
    ),
    (
        {"t.csv": csv(X, sep="\t", decimal=",", float_format="%.3f")},
        "t.csv",
        {"--decimal": "t.csv --decimal=comma"},
    ),
    (
        {"t.csv": changed(TABLE, "Ex", "high")},
        T,
        {"Correct it": {"t.csv": TABLE}, "--ignore": f"{T} --ignore=Ex"},
    ),
    (
        {"t.csv": changed(TABLE, "Ex", "")},
        T,
        {"--impute": f"{T} --impute", "leave that example out": f"{T} --where=id!=s3"},
    ),
    (
        {"t.csv": changed(TABLE, "Ex", "-inf")},
        f"{T} --impute",
        {"leave it empty": {"t.csv": changed(TABLE, "Ex", "")}},
    ),
    (
        {"t.csv": changed(TABLE, "Ex", "<LOD")},
        T,
        {"--impute": f"{T} --impute", "--ignore": f"{T} --ignore=Ex"},
    ),
    (
        {"t.csv": changed(TABLE.assign(Ex=-X.Ex), "Ex", "<LOD")},
        f"{T} --impute",
        {"'<-2'": {"t.csv": changed(TABLE.assign(Ex=-X.Ex), "Ex", "<-2")}},
    ),
    ({"t.csv": changed(TABLE, "y", "<2")}, T, {"empty the cell": {"t.csv": changed(TABLE, "y", "")}}),
    (
        {"y.csv": LABELS[1:]},
        J,
        {"add rows with an empty label": {"y.csv": changed(LABELS, "y", "", 0)}},
    ),
    ({"y.csv": pd.concat([LABELS, LABELS[:1].assign(y=1)])}, J, {"Keep one": {"y.csv": LABELS}}),
    ({"y.csv": LABELS.assign(id=[f"t{i}" for i in range(12)])}, J, {"Spell them alike": {"y.csv": LABELS}}),
    (
        {"g.csv": GENES.rename(columns={"gene": "x"}), "y.csv": LABELS[["y"]]},
        G,
        {"--transpose": f"{G} --transpose"},
    ),
    ({"y.csv": LABELS[["y"]][1:]}, J, {"one row for each": {"y.csv": LABELS[["y"]]}}),
    (
        {"x.csv": TABLE.iloc[:, 2:], "y.csv": LABELS.iloc[::-1, 1:]},
        J,
        {"a column of IDs": {"x.csv": TABLE.drop(columns="y"), "y.csv": LABELS[::-1]}},
    ),
    (
        {"y.csv": changed(LABELS, "id", "s33")},
        G,
        {"Correct the IDs": {"y.csv": LABELS}, "--ignore": f"{G} --ignore=s3"},
    ),
    ({"y.cls": b"12 2 1"}, "x.csv --labels=y.cls", {"as a CSV": J}),
    (
        {"b.xlsx": {"one": TABLE, "two": TABLE}},
        "b.xlsx",
        {"--sheet": "b.xlsx --sheet=two"},
    ),
    ({"b.xlsx": {"one": TABLE}}, "b.xlsx --sheet=uno", {"'one'": "b.xlsx --sheet=one"}),
    ({"b.xlsx": {"one": TABLE}}, "b.xlsx --sheet=1", {"another sheet": "b.xlsx --sheet=2"}),
    ({"a.npz": {"a": X, "b": X}}, "a.npz", {"--inputs": "a.npz --inputs=b"}),
    ({"a.npz": {"x": X}}, "a.npz --ignore=1", {"Remove those columns": "a.npz"}),
    ({"a.npz": {"x": X}}, "a.npz --target=y", {"--labels": "a.npz --target=y --labels=y.csv"}),
    ({"a.npz": {"x": X, "y": IDS[1:]}}, "a.npz", {"one for each": {"a.npz": {"x": X, "y": IDS}}}),
    (
        {"a.npz": {"x": X, "y": np.array(IDS, object)}},
        "a.npz",
        {"astype(str)": {"a.npz": {"x": X, "y": np.array(IDS, object).astype(str)}}},
    ),
    ({f"top/{name}": scan for name, scan in SCANS.items()}, "top", {"'top/*/*'": "top/*/*"}),
    (SCANS, "y.csv --target=y --images=j", {"is no file": "y.csv --target=y --images=i"}),
    (SCANS, "i --inputs=a", {"--mask": "i --mask=i/s0.nii"}),
    (SCANS, "i --mask=t.csv", {"Give a NIfTI": "i --mask=i/s0.nii"}),
    (SCANS, "i --mask=i", {"Give one": "i --mask=i/s0.nii"}),
    (SCANS | {"m.nii": 0 * VOLUMES[..., 0]}, "i --mask=m.nii", {"or none": "i"}),
    (SCANS | {"i/s3.nii": VOLUMES[1:, ..., 0]}, "i", {"one grid": SCANS}),
    (
        SCANS | {"sub/l.csv": LISTED},
        "sub/l.csv",
        {"relative to": {"sub/l.csv": LISTED.assign(file="../" + LISTED.file)}},
    ),
    (SCANS | {"l.csv": LISTED.assign(again=LISTED.file)}, "l.csv", {"--images": "l.csv --images=again"}),
    (
        {"all.nii": VOLUMES, "l.csv": LABELS.assign(file="all.nii")},
        "l.csv --target=y",
        {"as --images": "l.csv --target=y --images=all.nii"},
    ),
    ({"a.mgh": SURFACE}, "a.mgh --left-right=mirrored", {"Drop it": "a.mgh"}),
    ({"lh.a.mgh": SURFACE, "rh.a.mgh": SURFACE, "lh.b.mgh": SURFACE}, "*.mgh", {"one side": "lh*.mgh"}),
    (SPECTRA | {"f/s3.txt": SPECTRA["f/s3.txt"][["A", "nm"]]}, "f", {"wavelengths first": SPECTRA}),
    (SPECTRA | {"f/s3.txt": changed(SPECTRA["f/s3.txt"], "A", "x")}, "f", {"Correct it": SPECTRA}),
    (SPECTRA | {"old.spc": b"\0M" + bytes(600)}, "old.spc", {"two columns of text": "f"}),
]


@pytest.mark.parametrize(("files", "command", "remedies"), CASES, ids=[case[1] for case in CASES])
def test_remedies_work(files, command, remedies):
    for words, remedy in remedies.items():
        saved(files)
        with pytest.raises(InputError) as error:
            run(command)
        assert words in str(error.value)
        saved({} if isinstance(remedy, str) else remedy)
        assert np.size(run(remedy if isinstance(remedy, str) else command).x)


@pytest.mark.parametrize(
    ("files", "command", "shapes"),
    [
        ({"t.csv": TABLE.assign(**{"y (2nd)": TABLE.y + 0.1})}, T, [(12, 10), (12, 11)]),
        ({"t.csv": LABELS.join(WIDE)}, T, [(12, 20), (12, 32)]),
        ({"t.csv": changed(TABLE, "kind", "ND")}, "t.csv --target=kind --ignore=y", [(11, 10), (12, 10)]),
        ({"t.csv": changed(TABLE, "y", -9)}, T, [(11, 10), (12, 10)]),
        ({"t.csv": TABLE.assign(y=[1, 2, 9] * 4)}, T, [(8, 10), (12, 10)]),
        ({"t.csv": TABLE.assign(y=["known", "unknown"] * 6)}, T, [(6, 10), (12, 10)]),
        *(
            ({"t.csv": changed(TABLE, "kind", gap)}, f"{T} --groups=kind", [(11, 10)])
            for gap in ("", "unknown")
        ),
        ({"t.csv": TABLE.assign(age=[999, *range(30, 41)])}, f"{T} --confounds=age", [(11, 10)]),
        (SPECTRA | {"f/s3.txt": SPECTRA["f/s3.txt"][:12]}, "f", [(12, 12)]),
    ],
)
def test_flags_that_a_message_spells_out_work_as_typed(files, command, shapes):
    saved(files)
    with pytest.raises(InputError) as error:
        run(command)
    spelled = [part.split(" ", 1) for part in str(error.value).replace("Pass", "pass").split("pass --")[1:]]
    flags = [f"--{flag}='{rest.split(chr(39))[1]}'" for flag, rest in spelled]
    assert [run(f"{command} {flag}").x.shape for flag in flags] == shapes


def test_remedies_for_new_examples():
    saved(SCANS | {"l.csv": LISTED.assign(again=LISTED.file), "few.csv": TABLE.drop(columns="Ex")})
    table, images = run(T).layout, run("i").layout
    with pytest.raises(InputError, match="--impute"):
        read_new("few.csv", table)
    assert np.isnan(read_new("few.csv", table, impute=True).x).sum() == 12
    with pytest.raises(InputError, match="--images COLUMN"):
        read_new("y.csv", images)
    assert read_new("l.csv", images, images="file").x.shape == (12, 24)
    with pytest.raises(InputError, match="Read it with smooth=None"):
        align(read("i", smooth=2), images)
    with pytest.raises(InputError, match="Pass the files"):
        align(masked := read("i", mask=VOLUMES[..., 0] > 1.5), images)
    np.testing.assert_array_equal(align("i", images), align(read("i", smooth=None), images))
    with pytest.warns(UserWarning, match="read without"):
        assert np.isfinite(align(masked, images, impute=True)).sum() == masked.x.size


def test_remedies_for_frames():
    with pytest.raises(InputError, match=r"drop them, or use mws\.read"):
        from_arrays(TABLE)
    assert from_arrays(TABLE.drop(columns=["id", "kind"])).x.shape == read(TABLE).x.shape
    y = TABLE.y[::-1]
    with pytest.raises(InputError, match=r"y\.loc\[x\.index\]"):
        from_arrays(X, y)
    np.testing.assert_array_equal(from_arrays(X, y.loc[X.index]).y, TABLE.y)


def test_remedies_for_limits(monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXAMPLES", 8)
    with pytest.raises(InputError, match="--where"):
        run(T)
    assert len(run(f"{T} --where=kind=ill").x) == 6
    monkeypatch.setattr(limits, "MAX_TABLE_CELLS", 100)
    with pytest.raises(InputError, match=r"\.npy.*--labels"):
        run(T)
    np.save("x.npy", X)
    assert len(run("x.npy --labels=y.csv --target=y --where=kind=ill").x) == 6
