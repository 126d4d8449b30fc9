"""The one loop over column blocks. Arrays, files on disk and lazy views differ only in `x[:, columns]`."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar

import numpy as np

from mws.compute.workers import thread_map

Result = TypeVar("Result")

BLOCK_VALUES = 1 << 17  # a megabyte of float64 stays in a core's cache
NARROWEST_BLOCK = 1024  # below this a product is limited by writing its result


class Columns(Protocol):
    """A matrix of examples × inputs that can hand out some of its columns."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, index: Any, /) -> Any: ...


def read_block(x: Columns, columns: slice | np.ndarray, center: bool = False) -> np.ndarray:
    """Returns a float64 copy of some columns, about their means if asked."""
    is_new = getattr(x, "makes_new_blocks", False)
    block = np.array(x[:, columns], dtype=np.float64, order="C", copy=None if is_new else True)
    if center:
        block -= block.mean(axis=0)
    return block


def map_blocks(
    function: Callable[[slice], Result], x: Columns, share: slice = slice(None), values: int = BLOCK_VALUES
) -> Iterator[Result]:
    """Yields `function(columns)` for each block of about `values` numbers, or for a `share` of the blocks."""
    examples, inputs = x.shape
    width = max(NARROWEST_BLOCK, values // max(examples, 1))
    blocks = [slice(start, min(start + width, inputs)) for start in range(0, inputs, width)][share]
    return thread_map(function, blocks) if len(blocks) > 1 else map(function, blocks)
