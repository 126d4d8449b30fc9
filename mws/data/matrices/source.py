"""Examples that are square matrices. Their inputs are the edges."""

import collections
import dataclasses
from typing import Any

import numpy as np

from mws.data import limits
from mws.data.dataset import Reading
from mws.data.layout import Layout
from mws.data.matrices.files import Stack, read_stack
from mws.data.matrix import float_type, settle_gaps
from mws.data.messages import counted, listing, quoted
from mws.data.tables.legends import read_legend
from mws.data.tables.names import match
from mws.data.tables.paths import file_ids, is_path
from mws.data.tables.source import Request, Source
from mws.errors import InputError

_ROUNDING = 2e-3  # of the largest edge: text with three decimals may round an edge's two copies apart


def matrices_source(given: Any, job: Reading) -> Source:
    """`given` is a list of paths, frames or arrays, or one array."""
    options, model, notes = job
    if model is not None and model.kind != "matrix":
        raise InputError("The model was not fitted on matrices. Drop --matrices, and give its own inputs.")
    if options.ignore:
        raise InputError("--ignore applies to tables. Drop it, and remove those nodes from the matrices.")
    items = given if isinstance(given, list | tuple) else [given]
    limits.check_shape(len(items))
    remarks: list[str] = []
    stacks = [read_stack(item, f"matrix {number}", options, remarks) for number, item in enumerate(items, 1)]
    notes += remarks[:1]
    headers = _shared_headers(stacks, model)
    sources, counts = [stack.source for stack in stacks], [len(stack.matrices) for stack in stacks]
    names = file_ids(sources, counts)
    examples = [(stack, index) for stack in stacks for index in range(len(stack.matrices))]

    def matrix(row: int) -> np.ndarray:
        stack, index = examples[row]
        values = np.asarray(stack.matrices[index], float_type(stack.matrices.dtype))
        if stack.headers in (None, headers) or headers is None:
            return values
        order = match(headers, stack.headers or [])
        return values[np.ix_(order, order)]

    def load(request: Request) -> tuple[Any, Layout, list[int]]:
        rows = request.rows.tolist()
        directed = [names[row] for row in rows if _as_symmetric(matrix(row)) is None]
        layout = model or _layout(len(matrix(0)), headers, directed, len(rows), job)
        if directed and not layout.directed:
            raise InputError(f"{directed[0]} is not symmetric, as the model's matrices were. Make it so.")
        limits.check_shape(len(rows), layout.size)
        x = np.empty(
            (len(rows), layout.size), np.result_type(*{float_type(s.matrices.dtype) for s in stacks})
        )
        for edges, values in zip(x, map(matrix, rows), strict=True):
            edges[:] = layout.from_volume(values if layout.directed else _as_symmetric(values))
        return *settle_gaps(x, layout, names[request.rows].item, job), []

    files = [str(one) for one in (*items, options.nodes) if is_path(one)]
    paths = np.array(sources) if len(names) == len(items) and is_path(items[0]) else None
    table = stacks[0].table if len(stacks) == 1 else None
    return Source(len(names), load, table, names=names, paths=paths, files=files)


def _shared_headers(stacks: list[Stack], model: Layout | None) -> list[str] | None:
    """Refuses matrices of different nodes, and returns the nodes' order in the first that names them."""
    sizes = collections.Counter(stack.matrices.shape[1] for stack in stacks)
    size = model.shape[0] if model and model.shape else sizes.most_common(1)[0][0]
    usual = next((stack.source for stack in stacks if stack.matrices.shape[1] == size), "")
    headers = next((stack.headers for stack in stacks if stack.headers), None)
    other = next((stack.source for stack in stacks if stack.headers), "")
    if model is not None and model.headers is not None:
        headers, other = model.headers.tolist(), "the model"
    for stack in stacks:
        if (nodes := stack.matrices.shape[1]) != size:
            raise InputError(
                f"{stack.source} is {nodes:,} x {nodes:,}, but {'the model' if model else usual} has "
                f"{size:,} x {size:,}. Give matrices of the same nodes, or leave that example out."
            )
    for stack in stacks:
        if (
            headers
            and stack.headers
            and (lacking := np.array(headers)[match(headers, stack.headers) < 0]).size
        ):
            raise InputError(
                f"{stack.source} lacks the nodes {listing(lacking)}, which {other} has. Name the nodes alike."
            )
    return headers


def _as_symmetric(matrix: np.ndarray) -> Any:
    """Returns a matrix whose upper triangle has the edges, or None if they differ between the two ways."""
    values = np.nan_to_num(matrix, posinf=0, neginf=0)
    upper, lower = np.triu(values, 1), np.triu(values.T, 1)
    if not upper.any():  # some programs write only one triangle
        return matrix.T if lower.any() else matrix
    return (
        matrix if not lower.any() or np.abs(upper - lower).max() <= _ROUNDING * np.abs(upper).max() else None
    )


def _layout(size: int, headers: list[str] | None, directed: list[str], count: int, job: Reading) -> Layout:
    options, _, notes = job
    numbers = np.arange(size) + 1
    nodes = headers or [f"node {number}" for number in numbers]
    if all(name.isdecimal() for name in nodes):
        nodes, numbers = [f"node {name}" for name in nodes], np.array(nodes, int)
    if options.nodes is not None:
        numbers = numbers + (numbers.min() == 0)  # pandas counts from 0
        legend = read_legend(options.nodes, np.sort(numbers), "node", notes)
        nodes = [legend.get(number) or name for number, name in zip(numbers.tolist(), nodes, strict=True)]
    kept = ~np.eye(size, dtype=bool) if directed else np.triu(np.ones((size, size), bool), 1)
    if not directed:
        kind = "are symmetric, so the inputs are the edges above the diagonal"
    else:
        which = (
            "are not"
            if len(directed) == count
            else f"include some, such as {quoted(directed[0])}, that are not"
        )
        kind = f"{which} symmetric, so each way of an edge is an input"
    notes.append(f"The matrices of {counted(size, 'node')} {kind}. The diagonal is left out.")
    layout = Layout("matrix", size**2, shape=(size, size), nodes=np.array(nodes), directed=bool(directed))
    return dataclasses.replace(layout, headers=np.array(headers) if headers else None).keeping(kept.ravel())
