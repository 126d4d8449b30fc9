"""The public functions on studies of other kinds, with no peer. Times are those once compiled."""

import dataclasses
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import jax
import numpy as np

import mws
from experiments.benchmark.case import Case
from experiments.benchmark.studies import factor_study
from mws.settings import METHODS

_COMPILATION = "/jax/core/compile/backend_compile_duration"


def _labels(y: np.ndarray, classes: int) -> np.ndarray:
    return (np.argsort(np.argsort(y)) * classes // len(y)).astype(str)


def cases(folder: Path, quick: bool) -> Iterator[Case]:
    compilations: list[str] = []
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: compilations.append(event))

    def case(name: str, job: Callable[[], object]) -> Case:
        calls: list[tuple[float, int]] = []

        def counted() -> None:
            start, before = time.perf_counter(), compilations.count(_COMPILATION)
            job()
            calls.append((time.perf_counter() - start, compilations.count(_COMPILATION) - before))

        return Case(
            name, counted, repeats=1, note=lambda: "first call {:.3g} s, {} compilations".format(*calls[0])
        )

    def study(examples: int, inputs: int) -> tuple[np.ndarray, np.ndarray, str]:
        x, y = factor_study(*((30, 50) if quick else (examples, inputs)))
        return x, y, f"{len(x):,} × {x.shape[1]:,}"

    # First, so that no other case has compiled its programs.
    x, y, _ = study(140, 1000)
    sizes = range(28, 31) if quick else range(60, 140, 4)
    name = f"fit on each of {len(sizes)} sizes, {sizes[0]} to {sizes[-1]} × {x.shape[1]:,}"
    yield case(name, lambda: [mws.fit(x[:size], y[:size]) for size in sizes])

    x, y, size = study(120, 5000)
    yield case(f"evaluate, 2 classes, {size}", partial(mws.evaluate, x, _labels(y, 2)))
    for method in METHODS:
        yield case(f"fit, method {method}, {size}", partial(mws.fit, x, y, method=method))
    x, y, size = study(300, 2000)
    classes = len(y) // 15
    yield case(f"fit, {classes} classes, {size}", partial(mws.fit, x, _labels(y, classes)))
    yield case(f"fit, 8 targets, {size}", partial(mws.fit, x[:, 8:], x[:, :8]))
    groups = np.arange(len(y)) // 3
    yield case(f"evaluate, {groups[-1] + 1} groups, {size}", partial(mws.evaluate, x, y, groups=groups))

    x, y, size = study(100, 20_000)
    table = folder / "genes.csv"
    header = ",".join(["y", *(f"gene_{number}" for number in range(x.shape[1]))])
    counts = np.random.default_rng(0).poisson(np.exp(x + np.linspace(0, 6, x.shape[1])))
    np.savetxt(table, np.column_stack([y > 0, counts]), "%d", ",", header=header, comments="")
    yield case(
        f"read and evaluate a table of gene counts, {size}", lambda: mws.evaluate(mws.read(table, target="y"))
    )

    x, y, size = study(100, 100_000)
    result, path = mws.evaluate(x, y), folder / "model.npz"
    model, (new, new_y) = result.model, factor_study(20 if quick else 1000, x.shape[1])
    yield case(f"maps, {size}", lambda: dataclasses.replace(result).maps)
    yield case(f"save the run with its report, {size}", partial(result.save, folder / "run", overwrite=True))
    yield case(f"save the model, {size}", partial(model.save, path))
    yield case(f"load the model and predict one example, {size}", lambda: mws.load(path).predict(new[:1]))
    yield case(f"predict {len(new):,} examples, {size}", partial(model.predict, new))
    yield case(f"screen {len(new):,} examples, {size}", partial(model.screen, new))
    yield case(f"update with 10 examples, {size}", partial(model.update, new[:10], new_y[:10]))
