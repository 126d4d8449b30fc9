"""Examples whose inputs are a matrix in a .npy, .npz or MATLAB file."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from mws.data import limits
from mws.data.arrays.memory import as_matrix
from mws.data.arrays.variables import read_variables, vectors_of
from mws.data.dataset import Reading
from mws.data.layout import Layout, table_layout
from mws.data.matrix import IN_MEMORY_BYTES, select, settle_gaps
from mws.data.messages import quoted
from mws.data.options import ReadOptions
from mws.data.tables.matching import find_inputs
from mws.data.tables.names import AXIS_WORDS, key
from mws.data.tables.source import Request, Source
from mws.data.tables.table import Table
from mws.errors import InputError

_AXIS_NAMES = AXIS_WORDS | {"axis", "genes", "feature names"}


def array_source(path: Path, job: Reading) -> Source:
    options, model, notes = job
    variables = read_variables(path, "x")
    if len({name.partition(".")[0] for name in variables}) == 1 and all("." in name for name in variables):
        variables = {name.partition(".")[2]: values for name, values in variables.items()}  # one struct
    if options.ignore:
        raise InputError(f"--ignore applies to tables. Remove those columns from the matrix in {path}.")
    name = _matrix_name(path, variables, job)
    matrix = np.atleast_2d(variables.pop(name))
    known = {key(name): name for name in variables if model is None}
    defaults: dict[str, Any] = {"groups": options.groups or known.get("groups")}
    defaults["target"] = options.target or ([known["y"]] if "y" in known and options.labels is None else [])
    asked = [*defaults["target"], defaults["groups"]]
    labels = {label: values for label, values in variables.items() if key(label) in map(key, asked)}
    sides = [side for values in labels.values() for side in values.shape]
    transposed = options.transpose or (matrix.shape[0] not in sides and matrix.shape[1] in sides)
    if transposed:
        matrix = matrix.T
        if not options.transpose:
            notes.append(f"Read the examples from the columns of {quoted(name)}, to match its labels.")
    count, width = matrix.shape
    for label, values in labels.items():
        if values.ndim == 2 and len(values) != count:
            values = variables[label] = values.T
        if values.shape[:1] != (count,):
            raise InputError(
                f"{path} has {count:,} examples in {quoted(name)} but {max(values.shape, default=1):,} "
                f"values in {quoted(label)}. Save one for each example."
            )
    axes = [name for name, values in variables.items() if key(name) in _AXIS_NAMES and values.size == width]
    names = axes and [text.strip().removesuffix(".0") for text in variables.pop(axes[0]).astype(str).flat]
    source = matrix_source(matrix, names, vectors_of(path, variables, count), job, transposed)
    return dataclasses.replace(source, defaults=defaults)


def matrix_source(matrix: Any, names: list[str], table: Table, job: Reading, turned: bool = False) -> Source:
    """The examples are the rows of a dense or sparse `matrix`, and `table` has their labels."""

    def load(request: Request) -> tuple[Any, Layout, list[int]]:
        rows, width = request.rows, matrix.shape[1]
        limits.check_shape(len(rows), width)
        x = as_matrix(matrix[rows]) if hasattr(matrix, "toarray") else select(matrix, rows)
        if job.model is not None:
            x = find_inputs(names or width, table.source, job).inputs(x)
        if isinstance(x, np.memmap) and x.nbytes <= IN_MEMORY_BYTES:
            x = np.array(x)  # so that the file may change
        layout = job.model or table_layout(width, names or None, transposed=turned)
        return *settle_gaps(x, layout, lambda row: f"row {rows[row]} (from 0) of {table.source}", job), []

    return Source(len(table), load, table)


def array_table(path: Path, options: ReadOptions) -> Table:
    """Opens an array file that holds labels alone."""
    variables = read_variables(path, options.target[0] if options.target else "y")
    lengths = [len(values) for values in map(np.squeeze, variables.values()) if values.ndim]
    return vectors_of(path, variables, max(lengths, default=0))


def _matrix_name(path: Path, variables: dict[str, np.ndarray], job: Reading) -> str:
    options, model, _ = job
    targets = [key(name) for name in options.target if options.labels is None]
    matrices = [
        name
        for name, values in variables.items()
        if values.dtype.kind in "biuf" and key(name) not in targets
        if (values.ndim == 2 and min(values.shape) > 1) or (model and values.size == model.size)
    ]
    wanted = options.inputs[0] if options.inputs else "x"
    named = [name for name in matrices if wanted in (name, f"{wanted.partition('.')[0]}.{name}")]
    if named := named or [name for name in matrices if key(name) == key(wanted)]:
        return named[0]
    matrices = [name for name in matrices if key(name) != "y"]
    if len(matrices) == 1 and not options.inputs:
        return matrices[0]
    held = ", ".join(f"{name} {values.shape}" for name, values in list(variables.items())[:12])
    raise InputError(
        f"{path} holds no learning table: a matrix of examples x inputs, called {quoted(wanted)} or standing "
        f"alone. It has {held or 'no plain arrays'}. If one of these is the matrix, name it with --inputs."
        + " For a stack of square matrices, give the table of labels, and this file as --matrices."
        * any(values.ndim == 3 for values in variables.values())
    )
