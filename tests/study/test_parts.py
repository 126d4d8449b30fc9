"""Signatures, parts and spheres, against brute force."""

import jax
import nibabel
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score, roc_auc_score

import mws
from mws.core import held_out_ridge
from mws.study.parts import PART_DECAYS, SPHERE_DECAY

P = 48
GROUPS = np.arange(P) // 12
RNG = np.random.default_rng(0)
X = RNG.normal(size=(P + 100, 120))
Y = 3 * X[:, 17] - 2 * X[:, 47] + 0.3 * RNG.normal(size=P + 100)
AFFINE = np.diag([2.0, 2, 3, 1])
LINEAR = {"groups": GROUPS, "method": "linear", "permutations": 99}


def images():
    return nibabel.Nifti1Image(X[:P].T.reshape(4, 5, 6, P), AFFINE)


def ridge(x, y, train, decay):
    """The decay is relative to the examples' mean squared distance from their mean."""
    return Ridge(decay * x.var(axis=0).sum(), solver="svd").fit(x[train], y[train]).predict(x)


def held_out(x, y, decay):
    return np.concatenate([ridge(x, y, k != GROUPS, decay)[k == GROUPS] for k in range(4)])


def test_a_signature_finds_the_inputs_and_needs_no_others(tmp_path):
    frame = pd.DataFrame(X).add_prefix("gene")
    result = mws.evaluate(frame[:P], Y[:P], groups=GROUPS, keep=2, permutations=0)
    result.save(tmp_path)
    model, table = mws.load(tmp_path / "model.npz"), pd.read_csv(tmp_path / "signature.csv")
    assert model.kept_inputs.tolist() == [17, 47] and result.score > 0.95 > result.baselines["ridge"]
    assert table["input"].tolist() == ["gene17", "gene47"] and (table["kept_share"] == 1).all()
    assert_allclose(table["weight"], [3, -2], atol=0.15)
    whole = model.predict(X[P:])
    for x in (
        X[P:, [17, 47]],
        frame[["gene47", "gene17"]][P:],
        np.where(np.isin(range(120), [17, 47]), X[P:], np.nan),
    ):
        assert_array_equal(model.predict(x), whole)
        assert model.screen(x).accepted.mean() > 0.8
    assert result.scores_by_size[1].value < 0.8 and 'id="sizes"' in (tmp_path / "report.html").read_text(
        "utf-8"
    )
    with pytest.raises(mws.InputError, match="gene17"):
        model.predict(frame[["gene47", "gene3"]])


def test_a_signature_of_noise_scores_at_chance():
    results = [
        mws.evaluate(X[:P, 1:], X[k : k + P, 0], groups=GROUPS, keep=2, permutations=0) for k in range(5)
    ]
    assert np.mean([result.score for result in results]) < 0.02


def test_a_signature_of_a_curve_cancels_an_interference():
    rng, axis = np.random.default_rng(1), np.linspace(0, 1, 120)
    amounts = rng.normal(size=(P + 100, 2))
    x = amounts @ np.array([np.exp(-(((axis - 0.3) / 0.05) ** 2)), 10 + 0 * axis]) + rng.normal(
        0, 0.01, X.shape
    )
    model = mws.fit(x[:P], amounts[:P, 0], keep=2)
    assert r2_score(amounts[P:, 0], model.predict(x[P:, model.kept_inputs])) > 0.99


def test_a_signature_of_counts_needs_only_their_total_beside_it():
    rng = np.random.default_rng(2)
    counts = rng.poisson(
        rng.lognormal(3, 1.5, 600) * rng.gamma(4, 1 / 4, (P, 600)) * rng.lognormal(0, 0.3, (P, 1))
    )
    model = mws.fit(counts, 1000 * counts[:, 5] / counts.sum(axis=1), keep=2)
    short = np.column_stack([counts[:, model.kept_inputs], counts.sum(axis=1)])
    assert_allclose(model.predict(short), model.predict(counts))
    with pytest.raises(mws.InputError, match="'total'"):
        model.predict(short[:, :2])


def test_the_public_function_is_ridge_on_each_fold_and_works_under_vmap():
    parts = X[:P].reshape(P, 2, 3, 20).transpose(1, 2, 0, 3)
    with jax.enable_x64(True):
        each = jax.vmap(held_out_ridge, (0, None, None, None))
        found = each(parts @ parts.mT, Y[:P, None, None], np.arange(P).reshape(4, 12), np.array([0.3]))
    expected = [[held_out(part, Y[:P], 0.3) for part in stack] for stack in parts]
    assert_allclose(np.reshape(found, (2, 3, P)), expected, atol=1e-8)


def test_regions_score_as_ridge_on_their_voxels(tmp_path):
    nibabel.save(
        nibabel.Nifti1Image(np.repeat([2, 5, 7, 0], 30).reshape(4, 5, 6).astype("i2"), AFFINE),
        tmp_path / "a.nii",
    )
    (tmp_path / "names.csv").write_text("index,name\n2,front\n5,middle\n7,back\n")
    result = mws.evaluate(
        images(), Y[:P], parts=tmp_path / "a.nii", part_names=tmp_path / "names.csv", **LINEAR
    )
    result.save(tmp_path / "run")
    table = pd.read_csv(tmp_path / "run" / "parts.csv")
    assert table[["part", "name", "inputs"]].values.tolist() == [
        [2, "front", 30],
        [5, "middle", 30],
        [7, "back", 30],
    ]
    for k, score in enumerate(table["score"]):
        scores = [
            r2_score(Y[:P], held_out(X[:P, 30 * k : 30 * k + 30], Y[:P], decay)) for decay in PART_DECAYS
        ]
        assert max(scores) - 0.15 < score < max(scores) + 0.05
    assert table["corrected_p"][0] <= 0.05 < table["corrected_p"][2]
    assert table["behind_best"].argmin() == table["loss_without"].argmax() == 0
    assert_allclose(
        nibabel.load(tmp_path / "run/maps/parts.nii.gz").get_fdata()[:3, 0, 0], table["score"], rtol=1e-6
    )


@pytest.mark.parametrize("classes", [False, True])
def test_spheres_score_as_ridge_on_their_voxels(classes):
    y = 1.0 * (Y[:P] > 0) if classes else Y[:P]
    found = mws.evaluate(images(), y, searchlight=3, searchlight_permutations=39, **LINEAR).searchlight
    places = np.indices((4, 5, 6)).reshape(3, -1).T * AFFINE.diagonal()[:3]
    for voxel in (0, 17, 52, 119):
        predicted = held_out(X[:P, np.linalg.norm(places - places[voxel], axis=1) <= 3], y, SPHERE_DECAY)
        expected = np.mean((predicted > 0.5) == y) if classes else r2_score(y, predicted)
        assert found.score[voxel] == pytest.approx(expected, abs=1e-6)
        assert found.statistic[voxel] == pytest.approx(
            roc_auc_score(y, predicted) if classes else expected, abs=1e-6
        )
    assert found.corrected_p[17] <= 0.05 < found.corrected_p[119]


def test_overlapping_gene_sets_and_a_confound(tmp_path):
    (tmp_path / "s.gmt").write_text(
        "both\t\tgene17\tgene47\tunknown\none\t\tgene47\tgene3\nnone\t\tgene5\tgene6\n"
    )
    x = pd.DataFrame(X[:P]).add_prefix("gene")
    found = mws.evaluate(x, Y[:P], parts=tmp_path / "s.gmt", **LINEAR).part_scores
    assert [round(each.value, 1) > 0.9 for each in found.alone] == [True, False, False]
    assert found.alone[1].value > 0.1 and "unknown" in " ".join(found.parts.notes)
    removed = mws.evaluate(
        x, Y[:P], parts=tmp_path / "s.gmt", confounds={"c": X[:P, 47] + X[:P, 0] / 100}, **LINEAR
    )
    assert removed.part_scores.alone[1].value < 0.05


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"keep": 121}, "only 120 inputs"), ({"keep": 0}, "above zero"), ({"searchlight": 6}, "needs volumes")],
)
def test_bad_requests_are_refused(settings, message):
    with pytest.raises(mws.InputError, match=message):
        mws.evaluate(X[:P], Y[:P], **settings)
