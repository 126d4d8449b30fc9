"""Examples whose inputs are a matrix in a .npy, .npz or MATLAB file."""

from pathlib import Path
from typing import Any

import numpy as np

from mws.data import limits
from mws.data.arrays import table_layout
from mws.data.layout import Layout
from mws.data.matching import columns_by_name, columns_by_position
from mws.data.matrix import IN_MEMORY_BYTES, select, settle_gaps
from mws.data.messages import quoted
from mws.data.names import key
from mws.data.options import ReadOptions
from mws.data.sources import Request, Source, label_columns
from mws.data.table import table_from_columns
from mws.data.variables import read_variables
from mws.errors import InputError

_AXIS_NAMES = (
    "axis",
    "wavelength",
    "wavelengths",
    "wavenumber",
    "wavenumbers",
    "wl",
    "genes",
    "feature names",
)


def array_source(path: Path, options: ReadOptions, model: Layout | None, notes: list[str]) -> Source:
    variables = _short_names(read_variables(path, "x"))
    if options.ignore:
        raise InputError(f"--ignore applies to tables. Remove those columns from the matrix in {path}.")
    name = _matrix_name(path, variables, options, model)
    matrix = np.atleast_2d(variables.pop(name))
    defaults = {} if model is not None else _implied_options(variables, options)
    asked = [*(options.target or defaults.get("target", ())), options.groups or defaults.get("groups")]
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
    axis = next(
        (variables.pop(n).ravel() for n, v in variables.items() if key(n) in _AXIS_NAMES and v.size == width),
        None,
    )
    names = None if axis is None else [text.strip().removesuffix(".0") for text in axis.astype(str).tolist()]
    table = table_from_columns(str(path), label_columns(variables, count), count)

    def load(request: Request) -> tuple[Any, Layout, list[int]]:
        limits.check_shape(len(request.rows), width)
        if model is None:
            layout, columns = table_layout(width, names, transposed=transposed), None
        elif model.names is not None and names is not None:
            layout, columns = model, columns_by_name(model, names, str(path))
        else:
            layout, columns = model, columns_by_position(model, width, str(path))

        def place(row: int) -> str:
            return f"row {request.rows[row]} (from 0) of {path}"

        x = select(matrix, request.rows, columns)
        if isinstance(x, np.memmap) and x.nbytes <= IN_MEMORY_BYTES:
            x = np.array(x)  # so that the file may change
        return *settle_gaps(x, layout, place, notes, impute=options.impute, fixed=model is not None), []

    return Source(count, load, table, defaults=defaults)


def _short_names(variables: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Calls data.X simply X, where all the variables are fields of one struct."""
    structs = {name.partition(".")[0] if "." in name else None for name in variables}
    return (
        variables
        if len(structs) > 1 or None in structs
        else {n.partition(".")[2]: v for n, v in variables.items()}
    )


def _implied_options(variables: dict[str, np.ndarray], options: ReadOptions) -> dict[str, Any]:
    names = {key(name): name for name in variables}
    implied: dict[str, Any] = {}
    if "y" in names and not options.target and options.labels is None:
        implied["target"] = (names["y"],)
    if "groups" in names and not options.groups:
        implied["groups"] = names["groups"]
    return implied


def _matrix_name(
    path: Path, variables: dict[str, np.ndarray], options: ReadOptions, model: Layout | None
) -> str:
    matrices = [
        name
        for name, values in variables.items()
        if values.dtype.kind in "biuf"
        and (
            (values.ndim == 2 and min(values.shape) > 1)
            or (model is not None and values.ndim <= 2 and values.size == model.size)
        )
        and (options.labels is not None or key(name) not in map(key, options.target))
    ]
    wanted = options.inputs[0] if options.inputs else "x"
    named = [name for name in matrices if wanted in (name, f"{wanted.partition('.')[0]}.{name}")]
    if named := named or [name for name in matrices if key(name) == key(wanted)]:
        return named[0]
    matrices = [name for name in matrices if key(name) != "y"]
    if len(matrices) == 1 and not options.inputs:
        return matrices[0]
    held = (
        ", ".join(f"{name} {values.shape}" for name, values in list(variables.items())[:12])
        or "no plain arrays"
    )
    raise InputError(
        f"{path} holds no learning table that can be recognised: a 2-D matrix of examples x inputs, called "
        f"{quoted(wanted)} or standing alone. It has {held}. If one of these is the matrix, name it with "
        "--inputs."
    )
