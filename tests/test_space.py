import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

from mws import InputError
from mws.space import signal_space

RNG = np.random.default_rng(0)
WIDE = 3 + RNG.normal(size=(14, 3)) @ RNG.normal(size=(3, 2500)) + RNG.normal(size=(14, 2500))
KINDS = {
    "wide": (WIDE, 13),
    "copies": (WIDE[[*range(12), 0, 0]], 11),
    "tall": (WIDE[:, :5], 5),
    "low rank": (RNG.normal(size=(14, 2)) @ WIDE[:2], 2),
    "low rank float32": ((RNG.normal(size=(14, 2)) @ WIDE[:2]).astype(np.float32), 2),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_space_matches_pca_at_any_rank(kind):
    x, rank = KINDS[kind]
    space, peer = signal_space(x), PCA(rank, svd_solver="full").fit(x.astype(float))
    np.testing.assert_allclose(space.eigenvalues, peer.singular_values_**2)
    signs = np.sign(np.sum(space.eigen_images() * peer.components_, axis=1))
    np.testing.assert_allclose(space.eigen_images(), signs[:, None] * peer.components_, atol=1e-9)
    new = x[:3] + np.random.default_rng(1).normal(size=x[:3].shape)
    np.testing.assert_allclose(space.transform(new), signs * peer.transform(new), atol=1e-8)
    np.testing.assert_allclose(space.inverse_transform(space.coordinates), x, atol=1e-5)
    np.testing.assert_allclose(space.eigen_images(1), space.eigen_images()[:1], atol=1e-12)


def test_the_plain_span():
    space = signal_space(WIDE, center=False)
    np.testing.assert_allclose(space.eigenvalues, np.linalg.svd(WIDE, compute_uv=False) ** 2)
    np.testing.assert_allclose(space.transform(WIDE) @ space.eigen_images(), WIDE, atol=1e-9)
    np.testing.assert_allclose(space.leave_out().distance ** -2, np.diag(np.linalg.inv(WIDE @ WIDE.T)))


def test_float32_on_a_large_baseline():
    x = (10_000 + WIDE).astype(np.float32)
    np.testing.assert_allclose(
        signal_space(x).eigenvalues, signal_space(x - np.float32(10_000)).eigenvalues, rtol=1e-9
    )


def test_leaving_out_named_groups():
    groups = np.array(list("aaabbbbccccddd"))
    expected = []
    for row, group in zip(WIDE, groups, strict=True):
        first, *others = WIDE[groups != group]
        expected.append(np.sqrt(np.linalg.lstsq((others - first).T, row - first)[1][0]))
    np.testing.assert_allclose(signal_space(WIDE).leave_out(groups).distance, expected)


def test_a_copy_lies_close_to_the_others():
    distance = signal_space(KINDS["copies"][0]).leave_out().distance
    assert distance[[0, 12, 13]].max() < 0.2 * distance[1:12].min()


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("kind", ["wide", "copies", "tall"])
def test_an_update_matches_a_rebuild(kind, center):
    x = KINDS[kind][0]
    grown, rebuilt = signal_space(x[:9], center).update(x[9]).update(x[10:]), signal_space(x, center)
    np.testing.assert_allclose(grown.eigenvalues, rebuilt.eigenvalues)
    np.testing.assert_allclose(grown.eigen_images(), rebuilt.eigen_images(), atol=1e-8)


def test_later_writes_do_not_reach_the_space_and_files_are_not_copied(tmp_path):
    x = WIDE.copy()
    space = signal_space(x)
    x[:] = 0
    np.save(tmp_path / "x.npy", WIDE)
    on_disk = signal_space(np.load(tmp_path / "x.npy", mmap_mode="r"))
    assert isinstance(on_disk.x, np.memmap)
    np.testing.assert_allclose(space.eigen_images(), on_disk.eigen_images(), atol=1e-12)


def test_new_sizes_compile_nothing(caplog):
    with jax.log_compiles():
        for examples in range(5, 12):
            signal_space(WIDE[:examples]).update(WIDE[-1]).leave_out()
    assert caplog.text.count("Compiling") <= (jax.default_backend() != "cpu" or jax.device_count() > 1) * 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: signal_space(np.where(np.eye(4, 6, 2), np.nan, 1)), "row 0, column 2"),
        (lambda: signal_space(np.full((7, 6), 0.1)), "same inputs"),
        (lambda: signal_space(WIDE[:1]), "two or more"),
        (lambda: signal_space(WIDE[0]), "2-D"),
        (lambda: signal_space(WIDE).transform(WIDE[:, :9]), "2500 inputs, but x has 9"),
        (lambda: signal_space(WIDE).update(WIDE[0] * np.nan), "NaN"),
        (lambda: signal_space(WIDE).leave_out(np.zeros(14)), "one group"),
        (lambda: signal_space(WIDE).back_project(np.ones(14)), "13 coordinates"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_frame_is_aligned_by_its_names():
    frame = pd.DataFrame(WIDE[:, :40], columns=[f"gene{number}" for number in range(40)])
    space = signal_space(frame[:10]).update(frame.iloc[10:, ::-1])
    np.testing.assert_allclose(space.transform(frame.iloc[:, ::-1]), space.coordinates, atol=1e-9)
    np.testing.assert_allclose(space.eigenvalues, signal_space(frame.to_numpy()).eigenvalues)
