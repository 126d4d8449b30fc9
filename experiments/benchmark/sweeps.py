"""The vmapped sweep beside a Python loop over the same jitted run."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from experiments.benchmark.case import Case
from experiments.bottlenecks import protocol, tasks, training
from mws import sweep

_WIDTH = 12


def _case(name: str, seeds: int, steps: int) -> Case:
    """Ablates strength × seed on one draw of a task, as a researcher would on a data set of their own."""
    task = tasks.TASKS[name]
    sample = {field: jnp.asarray(array) for field, array in task.draw(0)._asdict().items()}
    settings = sweep.grid(strength=protocol.METHODS["covariance"].strengths, seed=range(seeds))
    fixed = {
        "penalty": "covariance",
        "width": _WIDTH,
        "depth": task.depth,
        "loss": task.loss,
        "steps": steps,
    }

    def run(strength: jax.Array, seed: jax.Array) -> dict[str, jax.Array]:
        return training.measure(
            **sample, **fixed, strength=strength, seed=seed, hidden_decay=0.003, output_decay=0.003
        )

    jitted = jax.jit(run)
    errors = {}

    def swept() -> None:
        errors["swept"] = sweep.sweep(run, settings)["test_error"]

    def looped() -> None:
        results = [jitted(*row) for row in zip(*settings.values(), strict=True)]
        errors["looped"] = np.array([result["test_error"] for result in results])

    return Case(
        f"sweep of {len(settings['seed'])} runs, {name.replace('_', ' ')}",
        swept,
        looped,
        "Python loop over the jitted run",
        target=2,
        note=lambda: f"mean test error {errors['swept'].mean():.4f} and {errors['looped'].mean():.4f}",
    )


def cases(folder: Path, quick: bool) -> list[Case]:
    """Returns a task of 8 patterns, where overhead dominates, and one of 100, where arithmetic does."""
    seeds, steps = (2, 10) if quick else (32, 1000)
    return [_case(name, seeds, steps) for name in ("encoder", "one_direction")]
