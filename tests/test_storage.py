import json
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mws
from mws.settings import METHODS
from mws.storage import archive as storage

RNG = np.random.default_rng(0)
SOURCES = RNG.normal(size=(30, 3))
X, NEW = np.split(SOURCES @ RNG.normal(size=(3, 2000)) + 0.3 * RNG.normal(size=(30, 2000)), [24])
Y = SOURCES[:24, 0] + np.tanh(SOURCES[:24, 1])


@pytest.fixture(scope="module")
def model():
    return mws.fit(X, Y, method="linear")


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def answers(model):
    return np.array([model.predict(NEW), *model.predict_interval(NEW), *model.screen(NEW)[:-1]])


def rewrite(path, **changes):
    with np.load(path) as file:
        arrays = dict(file)
    np.savez(path, **arrays | {"metadata": json.dumps(json.loads(arrays["metadata"].item()) | changes)})


@pytest.mark.parametrize("method", METHODS)
def test_every_method_is_saved_exactly(method, tmp_path):
    model = mws.fit(X, Y, method=method)
    model.save(tmp_path / "model")
    loaded = mws.load(tmp_path / "model")
    assert_array_equal(answers(loaded), answers(model))
    assert_array_equal(loaded.sensitivity(), model.sensitivity())
    assert loaded.settings == model.settings and list(tmp_path.iterdir()) == [tmp_path / "model"]

    if method != "committee":
        mws.fit(X, Y, method=method, screen=False).save(tmp_path / "small")
        assert (tmp_path / "small").stat().st_size < (tmp_path / "model").stat().st_size / 2
        small = mws.load(tmp_path / "small")
        assert small.training is None
        assert_allclose(small.predict(NEW), model.predict(NEW), atol=1e-9)
        widths = [np.ptp(each.predict_interval(NEW), axis=0).mean() for each in (small, model)]
        assert widths[0] == pytest.approx(widths[1], rel=0.3)
        assert_allclose(small.sensitivity(), model.sensitivity(), atol=1e-9)


@pytest.mark.parametrize("labels", [(False, True), (-1, 7), (0.5, 1.5), ("größer", "../=1+1")])
def test_labels_and_users_names_survive(labels, tmp_path):
    known = {"confounds": {"../parts": np.arange(24.0), "array": np.tile(["a", "b"], 12)}}
    model = mws.fit(X, np.array(labels)[(Y > 0).astype(int)], method="linear", **known)
    model.save(tmp_path / "model.npz")
    loaded = mws.load(tmp_path / "model.npz")
    assert_array_equal(loaded.classes, np.array(sorted(labels)), strict=True)
    assert_array_equal(loaded.predict_proba(X, **known), model.predict_proba(X, **known))
    with zipfile.ZipFile(tmp_path / "model.npz") as archive:
        assert not [name for name in archive.namelist() if ".." in name]


def test_a_large_study_is_written_in_parts(model, path, monkeypatch):
    monkeypatch.setattr(storage, "_PART_VALUES", 7 * 2000)
    model.save(path)
    with np.load(path, allow_pickle=False) as arrays:
        assert [len(array) for name, array in arrays.items() if "/x/" in name] == [7, 7, 7, 3]
    assert_array_equal(mws.load(path).training.x, X)


def test_only_the_owner_can_read_it_even_through_a_link(model, path):
    path.chmod(0o666)
    (link := path.with_name("latest.npz")).symlink_to(path)
    model.save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("error", "raised"),
    [(OSError(28, "Disk full"), mws.InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_save_leaves_the_earlier_file(model, path, monkeypatch, error, raised):
    def fail(file, **arrays):
        file.write(b"half a model")
        raise error

    before = path.read_bytes()
    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(raised):
        model.save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_truncated_files_are_refused(path):
    whole = path.read_bytes()
    for length in [0, 1, *np.random.default_rng(1).integers(len(whole), size=20), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(mws.InputError, match="damaged"):
            mws.load(path)


def test_no_flipped_bit_changes_an_answer(model, path):
    whole, expected, rng = path.read_bytes(), answers(model), np.random.default_rng(2)
    header = whole.index(b"\x93NUMPY", whole.index(b"model/mean_example"))
    # A shorter header length shifts the values, and leaves the end of a long array unread.
    bits = [
        *range(8 * header + 64, 8 * header + 80),
        *rng.integers(8 * len(whole), size=60),
        *(8 * len(whole) - 1 - rng.integers(8 * 3000, size=120)),
    ]
    refusals = 0
    for bit in bits:
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        try:
            loaded = mws.load(path)
        except mws.InputError:
            refusals += 1
        else:
            assert_array_equal(answers(loaded), expected)
    assert refusals > 76


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": storage.FORMAT_VERSION + 1, "written_by": "9.9"}, r"newer mws \(9.9\)"),
        ({"model": None}, "damaged"),
        ({"model": {"record": "Path", "fields": {}}}, "damaged"),
    ],
)
def test_newer_and_foreign_descriptions_are_refused(path, changes, message):
    rewrite(path, **changes)
    with pytest.raises(mws.InputError, match=message):
        mws.load(path)


def test_other_archives_are_refused_and_never_unpickled(path):
    np.savez(path, x=X, y=Y)
    with pytest.raises(mws.InputError, match="not an mws model"):
        mws.load(path)
    np.savez(path, metadata=np.array({}, object))
    with pytest.raises(mws.InputError, match="allow_pickle=False"):
        mws.load(path)
