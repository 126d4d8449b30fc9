"""Tests Kruschke's claim that a narrow layer gets stuck in local minima, and a distributed one does not.

python -m experiments.bottlenecks.minima --out DIR

The tasks are parities, of which XOR is the paper's example. n hidden units suffice for n bits, and all of
them can look along one direction, the sum of the bits.
"""

import itertools
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from absl import app, flags

from experiments.bottlenecks import training
from experiments.bottlenecks.tasks import Sample
from experiments.markdown import markdown_table
from mws import bottleneck, sweep

_WIDE = 16
_STRENGTHS = (0.0, 0.01, 0.1)
_DECAY = 1e-4


def parity(bits: int) -> Sample:
    """Returns all patterns of ±1, and whether each has an even number of -1s. Nothing is held out."""
    x = np.array(list(itertools.product([-1.0, 1.0], repeat=bits)), np.float32)
    y, share = (
        np.eye(2, dtype=np.float32)[(x.prod(axis=1) > 0).astype(int)],
        np.full(len(x), 1 / len(x), np.float32),
    )
    return Sample(x, y, share, x, y, share)


def _run(bits: int, width: int, steps: int, strength: jax.Array, seed: jax.Array) -> dict[str, jax.Array]:
    sample = parity(bits)
    params, *_ = training.train(
        sample,
        penalty="covariance",
        width=width,
        depth=1,
        loss="softmax",
        steps=steps,
        seed=seed,
        strength=strength,
        hidden_decay=_DECAY,
        output_decay=_DECAY,
    )
    outputs, _ = training.forward(params["hidden"], params["output"], jnp.asarray(sample.x))
    margins = jnp.sum(jax.nn.softmax(outputs) * sample.y, axis=1)
    return {
        "stuck": ~jnp.all(margins > 0.6),
        "rank": bottleneck.effective_rank(params["hidden"][0]["weights"]),
    }


def measure(all_bits: list[int], seeds: int, steps: int) -> list[dict[str, Any]]:
    """Returns how often each net ends without giving every pattern's class a probability above 0.6."""
    rows = []
    for bits in all_bits:
        for width, strengths in ((bits, _STRENGTHS[:1]), (_WIDE, _STRENGTHS)):
            settings = sweep.grid(
                bits=[bits], width=[width], steps=[steps], strength=strengths, seed=range(seeds)
            )
            table = sweep.sweep(_run, settings, static=("bits", "width", "steps"))
            for strength in strengths:
                runs = sweep.select(table, strength=strength)
                solved = runs["rank"][~runs["stuck"]]
                rows.append(
                    {
                        "bits": bits,
                        "units": width,
                        "strength": strength,
                        "stuck %": 100 * float(runs["stuck"].mean()),
                        "median effective rank when solved": float(np.median(solved))
                        if len(solved)
                        else None,
                    }
                )
    return rows


def main(_: list[str]) -> None:
    given = flags.FLAGS
    table = markdown_table(measure(given.bits, given.seeds, given.steps), ".3g")
    Path(given.out).mkdir(parents=True, exist_ok=True)
    (Path(given.out) / "minima.md").write_text(table, "utf-8")
    print(table)


if __name__ == "__main__":
    flags.DEFINE_string("out", None, "The folder for the table.", required=True)
    flags.DEFINE_multi_integer("bits", [2, 3, 4], "The size of a parity task; repeatable.", lower_bound=2)
    flags.DEFINE_integer("seeds", 256, "Initial nets for each row.", lower_bound=1)
    flags.DEFINE_integer("steps", 4000, "Full-batch steps of each run.", lower_bound=1)
    app.run(main)
