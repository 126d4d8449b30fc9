"""Prunes the feed-forward layers of a pretrained transformer, beside SparseGPT, Wanda and magnitude.

python -m experiments.pruning.transformer --out DIR

The first run downloads the model from the Hugging Face Hub.
"""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import app, flags, logging

from experiments.markdown import markdown_table
from experiments.pruning import baselines, cost, minilm
from mws import InputError, core

SPARSITIES = (0.5, "2:4")
DAMPINGS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
_HELD_OUT = 4096  # tokens
_FEED_FORWARD = ("*.intermediate.dense.weight", "*[0-9].output.dense.weight")


def layer_inputs(encoder: minilm.Encoder, tokens: np.ndarray) -> dict[str, np.ndarray]:
    """Returns the inputs (tokens, inputs) of each feed-forward layer."""
    encode = functools.partial(minilm.encode, layers=encoder.layers, heads=encoder.heads)
    found = jax.jit(functools.partial(core.capture_inputs, encode, layers=_FEED_FORWARD))(
        encoder.arrays, tokens
    )
    return {path: np.asarray(inputs.patterns[0]) for path, inputs in found.items()}


def compare(
    weights: np.ndarray, known: np.ndarray, new: np.ndarray, sparsity: float | str
) -> dict[str, float]:
    """Returns each method's squared error on `new` inputs, over the layer's squared outputs.

    SparseGPT gets the damping that does best on those same inputs. `prune_layer` runs with its defaults.
    """
    products = new.T @ new

    def error(sparse: np.ndarray) -> float:
        change = np.asarray(sparse - weights, products.dtype)
        return float(np.sum(change @ products * change) / np.sum(weights @ products * weights))

    hessian = np.asarray(known.T @ known, float)
    by_damping = {
        damping: error(baselines.sparse_gpt(weights, hessian, sparsity, damping)) for damping in DAMPINGS
    }
    ours = error(np.asarray(core.prune_layer(weights, known, sparsity).params))  # type: ignore[arg-type]
    return {
        "magnitude": error(baselines.magnitude(weights, sparsity)),
        "Wanda": error(baselines.wanda(weights, known, sparsity)),
        "SparseGPT": min(by_damping.values()),
        "its damping": min(by_damping, key=by_damping.__getitem__),
        "prune_layer": ours,
        "over SparseGPT": ours / min(by_damping.values()),
    }


def _seconds(weights: Any, inputs: Any) -> dict[str, float]:
    return {
        f"seconds at {sparsity}": cost.seconds(
            functools.partial(core.prune_layer, weights, inputs, sparsity), 3
        )
        for sparsity in SPARSITIES
    }


def costs(encoder: minilm.Encoder, inputs: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    """Times the first block's two layers, each in a process of its own."""
    rows = []
    for path in list(inputs)[:2]:
        weights = encoder.arrays[path]
        times, peak = cost.in_new_process(_seconds, weights, inputs[path])
        shape = " × ".join(map(str, weights.shape))
        rows.append({"units × inputs": shape, "tokens": len(inputs[path]), **times, "peak GB": peak})
    return rows


def errors(encoder: minilm.Encoder, known: np.ndarray, new: np.ndarray, counts: Sequence[int]) -> list[dict]:
    """Compares the methods on every layer, at each sparsity and each number of calibrating tokens."""
    calibrating, held_out = layer_inputs(encoder, known), layer_inputs(encoder, new)
    rows = []
    for count in counts:
        for sparsity in SPARSITIES:
            for path, inputs in calibrating.items():
                logging.info("Pruning %s at %s from %d tokens", path, sparsity, count)
                found = compare(encoder.arrays[path], inputs[:count], held_out[path], sparsity)
                rows.append({"tokens": count, "sparsity": str(sparsity), "layer": path, **found})
    return rows


def summarise(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Averages over the layers."""
    summary = []
    for tokens, sparsity in dict.fromkeys((row["tokens"], row["sparsity"]) for row in rows):
        layers = [row for row in rows if (row["tokens"], row["sparsity"]) == (tokens, sparsity)]
        names = ("magnitude", "Wanda", "SparseGPT", "prune_layer", "over SparseGPT")
        ratios = [row["over SparseGPT"] for row in layers]
        means = {name: float(np.mean([row[name] for row in layers])) for name in names}
        summary.append(
            {"tokens": tokens, "sparsity": sparsity, **means, "best": min(ratios), "worst": max(ratios)}
        )
    return summary


def main(_: list[str]) -> None:
    given = flags.FLAGS
    try:
        text = Path(given.text).read_text("utf-8") if given.text else minilm.python_manual()
        encoder, passages = minilm.load(given.model, text)
        known, new = minilm.split(passages, [max(given.tokens), _HELD_OUT])
    except (InputError, OSError) as error:
        raise app.UsageError(str(error), exitcode=2) from error
    tables = {"costs": costs(encoder, layer_inputs(encoder, known))}
    if not given.costs_only:
        rows = errors(encoder, known, new, given.tokens)
        tables |= {"errors": summarise(rows), "layers": rows}
    Path(given.out).mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        (Path(given.out) / f"{name}.md").write_text(markdown_table(table, ".3g"), "utf-8")
        print(markdown_table(table, ".3g"))


if __name__ == "__main__":
    flags.DEFINE_string("out", None, "The folder for the tables.", required=True)
    flags.DEFINE_string("model", minilm.MODEL, "The name of a BERT encoder on the Hugging Face Hub.")
    flags.DEFINE_string(
        "text", None, "A UTF-8 file to run it on. The default is Python's language reference."
    )
    flags.DEFINE_multi_integer("tokens", [16384, 1024], "Calibrating tokens; repeatable.", lower_bound=1)
    flags.DEFINE_bool("costs_only", False, "Measure time and memory, and skip the comparison.")
    app.run(main)
