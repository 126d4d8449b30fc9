"""Examples in an AnnData file: its matrix X, with its labels in `obs`."""

import dataclasses
import warnings
from pathlib import Path

import numpy as np

from mws.data import limits
from mws.data.arrays.source import matrix_source
from mws.data.dataset import Reading
from mws.data.messages import decoding, listing
from mws.data.tables.columns import named_inputs
from mws.data.tables.source import Source
from mws.data.tables.table import table_from_columns
from mws.errors import InputError


def annotated_source(path: Path, job: Reading) -> Source:
    options, _, notes = job
    try:
        import anndata
    except ImportError as error:
        raise InputError(f"Reading {path} takes the anndata package. Run: pip install anndata") from error
    with decoding(path, "an AnnData file"), warnings.catch_warnings(action="ignore"):
        limits.check_bytes(path, path.stat().st_size, limits.MAX_LOADED_BYTES)
        data = anndata.read_h5ad(path)
    if data.X is None or options.transpose:
        raise InputError(f"{path} needs an X with the examples as rows, and no --transpose. Save it so.")
    if layers := [name for name in data.layers if name]:
        notes.append(f"Read the matrix X of {path}, and not its layers {listing(layers)}.")
    names = list(map(str, data.var_names))
    columns = [(str(name), np.asarray(values)) for name, values in data.obs.items()]
    index = str(data.obs.index.name or "")
    if index not in data.obs:
        columns.insert(0, (index, np.asarray(data.obs_names, str)))
    table = table_from_columns(str(path), columns, data.n_obs)
    table = dataclasses.replace(table, has_ids=index not in data.obs)
    chosen = named_inputs(names, options, str(path))
    matrix = data.X if len(chosen) == len(names) else data.X[:, chosen]
    return matrix_source(matrix, [names[column] for column in chosen], table, job)
