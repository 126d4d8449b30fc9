import dataclasses

import nibabel
import numpy as np
import pandas as pd
import pytest
from nilearn.reporting import get_clusters_table
from scipy import ndimage, stats

from experiments import null_clusters
from mws import Settings
from mws.data import from_arrays
from mws.data.parts import read_parts
from mws.report.map_files import cluster_columns
from mws.study import clusters
from mws.study.fold import make_fold
from mws.study.maps import Seen, input_significance
from mws.study.permutation import permuted_orders
from mws.study.plan import make_plan


def significance(data, settings):
    plan = make_plan(data, settings)
    seen = Seen.of(make_fold(data, plan, np.arange(len(data.ids)))[0], plan)
    return input_significance(seen, plan, data, settings), plan


@pytest.mark.parametrize("turn", ["RAS", "LAS", "oblique"])
def test_sizes_and_peaks_are_nilearn_s(result, images, turn):
    image, y = images(turn)
    r = stats.pearsonr(image.get_fdata(), y, axis=-1).statistic
    t = nibabel.Nifti1Image(r * np.sqrt(22 / (1 - r**2)), image.affine)
    theirs = get_clusters_table(t, stats.t.isf(0.0005, 22), two_sided=True)
    theirs = theirs[theirs["Cluster Size (mm3)"] != ""].astype({"Cluster Size (mm3)": float})
    ours = pd.DataFrame(cluster_columns(result(turn)))
    assert len(ours) > 3
    theirs = theirs.sort_values("Peak Stat")[["X", "Y", "Z", "Cluster Size (mm3)"]]
    np.testing.assert_allclose(ours.sort_values("peak_r")[["x", "y", "z"]], theirs.iloc[:, :3], atol=1e-3)
    np.testing.assert_allclose(ours.sort_values("peak_r").size_mm3, theirs.iloc[:, 3], atol=1.01)


@pytest.mark.parametrize("seed", range(4))
def test_each_permutation_s_largest_cluster_is_that_of_whole_volumes(seed, monkeypatch):
    """With a ragged mask, constant voxels, several blocks and batches, and two targets, one with gaps."""
    monkeypatch.setattr(clusters, "_LABELLED_AT_ONCE", 3000)
    rng = np.random.default_rng(seed)
    shape = [(30, 22, 19), (1, 90, 130), (130, 90, 1), (23, 23, 23)][seed]
    scans = ndimage.gaussian_filter(rng.normal(size=(*shape, 20)), 1, axes=(0, 1, 2))
    scans[rng.random(shape) < 0.05] = 1
    y = rng.normal(size=(20, 2))
    y[: 3 * (seed % 2), 1] = np.nan
    data = from_arrays(nibabel.Nifti1Image(scans, np.eye(4)), y, mask=rng.random(shape) < 0.9)
    test, plan = significance(data, Settings(permutations=139, cluster_p=0.02, seed=seed))
    sizes = []
    for order in permuted_orders(plan.exchange, 139, seed):
        sizes.append([])
        for target in y[order].T:
            known = ~np.isnan(target)
            with np.errstate(invalid="ignore"):
                x = data.x[known] - data.x[known].mean(axis=0)
                r = stats.zscore(target[known]) @ (x / x.std(axis=0)) / known.sum()
            t = data.layout.to_volume(r * np.sqrt((known.sum() - 2) / (1 - r**2)))
            for side in (t, -t):
                labels = ndimage.label(side > stats.t.isf(0.01, known.sum() - 2))[0]
                sizes[-1] += np.bincount(labels.ravel())[1:].tolist()
    null = np.array([max(some) for some in sizes[1:]])
    assert test.clusters.sizes.tolist() == sorted(sizes[0], reverse=True)
    assert np.mean(test.clusters.null == null) > 0.98  # float32 counts a near tie against the result
    assert (test.clusters.null >= null).all()
    expected = (1 + np.sum(test.clusters.null >= test.clusters.sizes[:, None], axis=1)) / 140
    np.testing.assert_allclose(test.clusters.corrected_p, expected)
    assert np.bincount(test.clusters.labels.ravel())[1:].tolist() == test.clusters.sizes.tolist()


def test_repeated_scans_do_not_loosen_the_forming_threshold():
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(12), 4)
    scans = rng.normal(size=(12, 12, 12, 12))[..., subjects] + 0.01 * rng.normal(size=(12, 12, 12, 48))
    data = from_arrays(nibabel.Nifti1Image(scans, np.eye(4)), rng.normal(size=12)[subjects], groups=subjects)
    assert significance(data, Settings())[0].clusters.freedom[0] == pytest.approx(10, abs=0.3)


def test_no_cluster_and_regions(result, blob):
    whole = result("RAS")
    right = whole.data.layout.positions(slice(None))[:, 0] > 0
    parts = read_parts(1 + right, ["Left", "Right"], whole.data.layout)
    whole = dataclasses.replace(whole, plan=dataclasses.replace(whole.plan, parts=parts))
    table = pd.DataFrame(cluster_columns(whole))
    assert table.region.tolist() == np.where(table.x > 0, "Right", "Left").tolist()
    strict = dataclasses.replace(whole, settings=Settings(permutations=19, cluster_p=1e-60))
    assert pd.DataFrame(cluster_columns(strict)).shape == (0, table.shape[1])


def test_the_null_study_runs(tmp_path):
    summary = null_clusters.run(tmp_path, studies=10, permutations=99)
    assert np.mean([rates["null"]["any_cluster"] for rates in summary.values()]) <= 0.15
    assert np.mean([rates["blob"]["any_cluster"] for rates in summary.values()]) >= 0.5
    assert len(pd.read_csv(tmp_path / "trials.csv")) == 48
