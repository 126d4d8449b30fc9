import numpy as np
import pytest

from experiments.pruning import __main__ as pruning
from experiments.pruning import baselines, cost, minilm, transformer


def test_the_comparison_runs(tmp_path, monkeypatch):
    # Each method is a program to compile, and the core's tests cover them all.
    monkeypatch.setattr(pruning, "PHANTOM_METHODS", {"OBS": pruning.PHANTOM_METHODS["OBS"]})
    monkeypatch.setattr(pruning, "DIGIT_METHODS", {"Magnitude": pruning.DIGIT_METHODS["Magnitude"]})
    summary = pruning.run(tmp_path, seeds=2, digit_seeds=2, shape=(9, 17, 21), hidden=(4,), fraction=0.8)
    assert len(list(tmp_path.glob("*.png"))) == 5
    assert (
        summary["saliency_error"]["OBD, exact"] < 0.02 < summary["saliency_error"]["OBD, decay term left out"]
    )
    retrained, raw = (
        summary[name]["Magnitude"][62]["mean"] for name in ("digits_retrained", "digits_not_retrained")
    )
    assert retrained < raw


@pytest.mark.parametrize("sparsity", [0.5, "2:4"])
def test_sparse_gpt_refits_the_later_columns_after_each_removal(sparsity):
    rng = np.random.default_rng(0)
    weights, x = rng.normal(size=(3, 16)), rng.normal(size=(50, 16)) @ rng.normal(size=(16, 16))
    sparse = baselines.sparse_gpt(weights, x.T @ x, sparsity, damping=0.0, block=8)
    assert np.count_nonzero(sparse) == 24
    for row, found in zip(weights.copy(), sparse, strict=True):
        for column in np.flatnonzero(found == 0):
            row[column + 1 :] += np.linalg.lstsq(x[:, column + 1 :], x[:, column] * row[column])[0]
            row[column] = 0
        np.testing.assert_allclose(found, row, atol=1e-6)


def test_wanda_weighs_by_the_inputs_and_compares_within_a_unit():
    weights, x = np.array([[1.0, 2, 3, 4], [50, 60, 70, 80]]), np.diag([10.0, 10, 1, 1])
    assert baselines.wanda(weights, x, 0.5).tolist() == [[1, 2, 0, 0], [50, 60, 0, 0]]
    assert baselines.magnitude(weights, 0.5).tolist() == [[0, 0, 0, 0], [50, 60, 70, 80]]
    assert baselines.magnitude(weights, "1:2").tolist() == [[0, 2, 0, 4], [0, 60, 0, 80]]


def test_the_transformer_comparison_runs_on_a_random_encoder():
    block, shapes = "encoder.layer.0", {}
    for name, rows in (("word", 12), ("position", 64), ("token_type", 2)):
        shapes[f"embeddings.{name}_embeddings.weight"] = (rows, 16)
    layers = {
        f"{block}.attention.{name}": (16, 16)
        for name in ("self.query", "self.key", "self.value", "output.dense")
    }
    layers |= {f"{block}.intermediate.dense": (32, 16), f"{block}.output.dense": (16, 32)}
    layers |= {
        f"{name}.LayerNorm": (16,) for name in ("embeddings", f"{block}.attention.output", f"{block}.output")
    }
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    rng = np.random.default_rng(0)
    encoder = minilm.Encoder(
        {name: np.float32(rng.normal(size=shape)) for name, shape in shapes.items()}, 1, 2
    )
    known, new = minilm.split(rng.integers(12, size=(20, 64)), [640, 640])
    assert set(map(tuple, known)).isdisjoint(map(tuple, new))
    rows = transformer.errors(encoder, known, new, [640])
    assert [row["layer"] for row in rows[:2]] == [
        f"{block}.intermediate.dense.weight",
        f"{block}.output.dense.weight",
    ]
    for mean in transformer.summarise(rows):
        assert mean["worst"] < 1 and mean["SparseGPT"] < min(mean["Wanda"], mean["magnitude"])


def test_a_trained_net_loses_less_by_saliency_than_by_magnitude():
    large_net = pytest.importorskip("experiments.pruning.large_net")
    state, training, test = large_net.trained(0, 24)
    whole, ours, theirs = (
        large_net.scores(test, net)["cross-entropy"]
        for net in (
            state,
            large_net.halved_by_saliency(state, training),
            large_net.halved_by_magnitude(state, training),
        )
    )
    assert ours - whole < (theirs - whole) / 2


def test_the_peak_memory_is_that_of_the_new_process():
    _, peak = cost.in_new_process(exec, "b'x' * (5 * 10**8)")
    assert peak is None or 0.5 < peak < 1
