"""Runs one JAX function over a table of settings: vmapped, in batches, on every device."""

import contextlib
import csv
import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mws.errors import InputError

__all__ = ["Table", "concatenate", "grid", "select", "sweep", "write_csv"]

Table = dict[str, np.ndarray]  # columns of equal length; pandas and polars take it as it is
Run = Callable[..., Mapping[str, Any]]
_Fixed = tuple[tuple[str, Hashable], ...]
_RUNS = PartitionSpec("runs")


def grid(**axes: Iterable[Any]) -> Table:
    """Makes a table of every combination of some values.

    Args:
        **axes: the values of each setting. The last varies fastest.

    Returns:
        A dict of equally long columns.
    """
    rows = list(itertools.product(*axes.values()))
    return {name: _column([row[column] for row in rows]) for column, name in enumerate(axes)}


def _column(values: Any) -> np.ndarray:
    """Returns numbers or text as such, and anything else, such as optimisers or a mixture, untouched."""
    if isinstance(values, np.ndarray | str) or not isinstance(values, Iterable):
        return np.asarray(values)
    values = values if isinstance(values, jax.Array) else list(values)
    if any(
        isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
        for value in values
    ):
        raise InputError(
            "A table cannot hold random keys. Sweep over seeds, and call jax.random.key in the run."
        )
    with contextlib.suppress(ValueError):  # rows of unequal length
        column = np.asarray(values)
        if column.dtype.kind in "biufc" or all(isinstance(value, str) for value in values):
            return column
    return np.fromiter(values, object)


def concatenate(tables: Sequence[Table]) -> Table:
    """Stacks tables.

    Args:
        tables: tables that have the same columns.

    Returns:
        One table with all their rows.
    """
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def select(table: Table, **values: Any) -> Table:
    """Picks rows of a table.

    Args:
        table: a dict of columns.
        **values: the value that each named column must have.

    Returns:
        A table of the rows that match.
    """
    matches = (
        [np.array_equal(cell, value) for cell in table[name]] if np.ndim(value) else table[name] == value
        for name, value in values.items()
    )
    rows = np.all(list(matches), axis=0)
    return {name: column[rows] for name, column in table.items()}


def write_csv(table: Table, path: str | Path) -> None:
    """Writes the columns that hold one value a row, or a few whole numbers, such as a shape.

    Args:
        table: a dict of columns.
        path: the file to write.
    """
    columns = {
        name: column.tolist() if column.ndim > 1 else column
        for name, column in table.items()
        if column.ndim == 1 or (column.ndim == 2 and column.dtype.kind in "iu" and column.shape[1] <= 8)
    }
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


@functools.lru_cache(maxsize=128)
def _batch_program(run: Run, fixed: _Fixed, mesh: Mesh) -> Callable[[dict[str, jax.Array]], Any]:
    """Returns the jitted batch. The cache lets later sweeps of the same `run` reuse its compilation."""
    runs = jax.vmap(lambda settings: run(**dict(fixed), **settings))
    # Runs never communicate, so there is nothing for check_vma to prove.
    divided = jax.shard_map(runs, mesh=mesh, in_specs=_RUNS, out_specs=_RUNS, check_vma=False)
    return jax.jit(divided, out_shardings=NamedSharding(mesh, PartitionSpec()))


def _run_batch(program: Callable[..., Any], settings: Table, mesh: Mesh) -> Table:
    sharding = NamedSharding(mesh, _RUNS)
    results = program(
        {
            name: jax.make_array_from_callback(column.shape, sharding, column.__getitem__)
            for name, column in settings.items()
        }
    )
    if not isinstance(results, Mapping) or not all(isinstance(r, jax.Array) for r in results.values()):
        raise InputError("The swept function must return a flat dict of arrays, such as {'error': error}.")
    return {name: np.asarray(result.addressable_data(0)) for name, result in results.items()}


def _check_settings(settings: Table, static: Sequence[str]) -> None:
    lengths = {name: len(column) if column.ndim else 0 for name, column in settings.items()}
    if len(set(lengths.values())) != 1 or 0 in lengths.values():
        raise InputError(
            f"The settings' columns have lengths {lengths}. Pass equal, non-empty ones: see grid."
        )
    if unknown := sorted(set(static) - set(settings)):
        raise InputError(f"static names {unknown}, but the settings are {list(settings)}.")
    traced = [name for name in settings if name not in static]
    if not traced:
        raise InputError("Every setting is static, so nothing can be vmapped. Add a column such as seed.")
    if text := [name for name in traced if settings[name].dtype.kind not in "biufc"]:
        raise InputError(
            f"The settings {text} are not numbers, so JAX cannot trace them. List them in static."
        )


def _check_results(results: Table, first: Table, settings: Table) -> None:
    if clashes := sorted(set(results) & set(settings)):
        raise InputError(f"The results {clashes} have the names of settings. Rename them.")
    shapes, expected = ({name: column.shape[1:] for name, column in t.items()} for t in (results, first))
    if shapes != expected:
        raise InputError(
            f"One run returned {expected} and another {shapes}. Return the same names and shapes."
        )


def _rows_by_static_values(settings: Table, static: Sequence[str]) -> dict[_Fixed, list[int]]:
    # A row of a two-dimensional column, such as layer widths, becomes a hashable tuple.
    values = {
        name: [tuple(value) if isinstance(value, list) else value for value in settings[name].tolist()]
        for name in static
    }
    groups: dict[_Fixed, list[int]] = {}
    for row in range(len(next(iter(settings.values())))):
        groups.setdefault(tuple((name, values[name][row]) for name in static), []).append(row)
    return groups


def sweep(
    run: Run,
    settings: Mapping[str, Any],
    *,
    static: str | Sequence[str] = (),
    batch_size: int = 64,
    devices: Sequence[Any] | None = None,
) -> Table:
    """Calls `run(**row)` for each row of `settings`, and returns the settings with the results beside them.

    Under `jax.distributed`, every process makes the same call and receives the whole table.

    Args:
      run: a pure function that returns a dict of arrays, usually scalars.
      settings: columns of equal length, such as `grid` makes.
      static: the settings that `run` needs as Python values: shapes, names and functions. It compiles
        once for each combination of them. All others are traced.
      batch_size: the most runs that one device holds at a time, which bounds the memory.
      devices: where to run. The default is every device of every process.

    Returns:
      A table with the settings' columns, and one more for each result.

    Examples:
      >>> from mws import sweep
      >>> table = sweep.sweep(lambda a, b: {"total": a + b}, sweep.grid(a=[1, 2], b=[10, 20]))
      >>> table["total"].tolist()
      [11, 21, 12, 22]
    """
    static = [static] if isinstance(static, str) else static
    table = {name: _column(column) for name, column in settings.items()}
    _check_settings(table, static)
    if batch_size < 1:
        raise InputError(f"batch_size is {batch_size}. Pass a positive number of runs.")
    mesh = Mesh(np.array(jax.devices() if devices is None else devices), ("runs",))

    groups = _rows_by_static_values(table, static)
    batches: list[Table] = []
    for fixed, rows in groups.items():
        program = _batch_program(run, fixed, mesh)
        size = mesh.size * min(batch_size, math.ceil(len(rows) / mesh.size))
        for start in range(0, len(rows), size):
            batch = rows[start : start + size]
            padded = np.resize(batch, size)  # repeats real rows, so that the tail needs no new compilation
            results = _run_batch(program, {n: c[padded] for n, c in table.items() if n not in static}, mesh)
            _check_results(results, batches[0] if batches else results, table)
            batches.append({name: result[: len(batch)] for name, result in results.items()})
    order = np.argsort(np.concatenate(list(groups.values())))
    return table | {name: column[order] for name, column in concatenate(batches).items()}
