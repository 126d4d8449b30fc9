"""To and from the signal space. Each way is one pass that memory limits, so the host does it."""

from collections.abc import Callable

import numpy as np

from mws.compute.blocks import Columns, map_blocks, read_block
from mws.compute.lazy import per_column


def cross_gram(new: Columns, x: Columns, center: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Returns the products (new, examples) and squared norms (new,), both about the mean of `x`."""

    def products(columns: slice) -> np.ndarray:
        known, unknown = read_block(x, columns), read_block(new, columns)
        if center:
            mean = known.mean(axis=0)
            known -= mean
            unknown -= mean
        return np.column_stack([unknown @ known.T, np.einsum("ij,ij->i", unknown, unknown)])

    total = sum(map_blocks(products, x), np.zeros((new.shape[0], x.shape[0] + 1)))
    return total[:, :-1], total[:, -1]


def back_project(
    coefficients: np.ndarray,
    x: Columns,
    center: bool = True,
    summarise: Callable[[np.ndarray, np.ndarray], np.ndarray] = lambda images, block: images,
) -> np.ndarray:
    """Returns the images (k, inputs) that the coefficients (k, examples) make of the examples.

    Where they are too many to hold, `summarise(images, block)` reduces each block of them as it is made.
    """
    coefficients = np.asarray(coefficients, np.float64)
    return per_column(lambda block: summarise(coefficients @ block, block), x, center)
