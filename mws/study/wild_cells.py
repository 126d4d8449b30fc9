"""Finds single input values that cannot be measurements, such as -999 for "missing". No JAX."""

import numpy as np

from mws.compute.blocks import Columns, read_block
from mws.compute.lazy import Cells, per_column
from mws.data.dataset import Dataset
from mws.data.matrix import input_name
from mws.data.messages import counted, quoted

_WILD = 25  # times the upper quartile of an input's distances from its median: 29 standard deviations
_APART = 10  # times the largest score of a typical example, since heavy tails are no slip
_SAMPLED_ROWS = 16
_MOST_COLUMNS = 4096
_MOST_NAMED = 3


def find_wild_cells(x: Columns) -> Cells | None:
    """Returns the wild cells, the wildest first, each with its input's median as the value to put there."""
    examples = x.shape[0]
    some_rows = np.linspace(0, examples - 1, min(examples, _SAMPLED_ROWS)).astype(int)

    def reach(block: np.ndarray) -> np.ndarray:
        """A quick score of each column: its range, over the middle one of some steps between rows."""
        steps = np.abs(np.diff(block[some_rows], axis=0))
        steps = np.minimum.reduce([part.sum(axis=0) for part in np.array_split(steps, 3)])
        return np.where(steps > 0, np.ptp(block, axis=0) / np.where(steps > 0, steps, 1), 0)

    reaches = per_column(reach, x)
    columns = np.flatnonzero(reaches > 1.5)
    columns = np.sort(columns[np.argsort(-reaches[columns])[:_MOST_COLUMNS]])
    if not columns.size:
        return None
    block = read_block(x, columns)
    medians = np.median(block, axis=0)
    distances = np.abs(block - medians)
    usual = np.quantile(distances, 0.75, axis=0)
    scores = distances / np.where(usual > 1e-9 * np.abs(medians), usual, np.inf)
    common = np.sort(scores.max(axis=1))[examples // 2]
    rows, places = np.nonzero(scores > max(_WILD, _APART * common))
    order = np.argsort(-scores[rows, places])
    return Cells(rows[order], columns[places[order]], medians[places[order]]) if rows.size else None


def describe_wild_cells(cells: Cells | None, data: Dataset) -> list[str]:
    if cells is None:
        return []
    named = [
        f"{input_name(data.layout, column)} is {data.x[row, column]:g} in example {quoted(data.ids[row])}"
        for row, column in zip(cells.rows[:_MOST_NAMED].tolist(), cells.columns.tolist(), strict=False)
    ]
    more = f"; and {len(cells.rows) - len(named):,} more" * (len(cells.rows) > len(named))
    return [
        f"{counted(len(cells.rows), 'value')} {'lies' if len(cells.rows) == 1 else 'lie'} very far from all "
        f"others of the same input: {'; '.join(named)}{more}. Screening ignores such values, but the model "
        "uses them. Correct them, or empty them and pass --impute."
    ]
