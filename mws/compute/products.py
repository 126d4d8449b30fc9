"""The Gram matrix of data of any size, on whatever devices and processes there are."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mws.compute.blocks import BLOCK_VALUES, Columns, map_blocks
from mws.compute.devices import computing_on, devices_for, gather, own_share
from mws.compute.precision import working_dtype
from mws.core.arrays import center_metric
from mws.core.metric import gram_metric

DEVICE_BLOCK_VALUES = 1 << 23  # a transfer to a device has a fixed cost

_MANY_EXAMPLES, _MANY_INPUTS = 200, 50_000

_device_product = jax.jit(gram_metric, static_argnames=("center", "block"))


def padded_size(size: int) -> int:
    """Rounds up a little, so that similar problems share compiled programs."""
    step = 16 if size <= 128 else 32 if size <= 512 else 64
    return -(-size // step) * step


def gram(x: Columns, center: bool = True) -> np.ndarray:
    """Returns the float64 Gram matrix (examples, examples), about the mean example if `center`."""
    total = scaled_grams(x, [None], center)[0][0]
    return center_metric(total, np.ones(len(total))) if center else total


def scaled_grams(
    x: Columns, scalings: list[Callable[[np.ndarray, np.ndarray], np.ndarray] | None], shift: bool = True
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Returns a Gram matrix and the columns' scales for each scaling, all from one pass over the inputs.

    A scaling gives the scales of a block's columns, from the block and its squares. With `shift`, the first
    example is subtracted from all, which is exact and spares the digits that a large baseline would take.
    """
    devices = devices_for(x.shape[0])
    # XLA on a CPU ignores the symmetry, which BLAS uses to halve the work.
    on_host = len(devices) == 1 and devices[0].platform == "cpu" and working_dtype() == np.float64
    scales = np.zeros((len(scalings), x.shape[1] if any(scalings) else 0))

    # With so many standardised inputs, the roundings of the blocks average out far below the inputs' own
    # noise.
    dtype = (
        np.float32
        if all(scalings) and x.shape[1] >= _MANY_INPUTS and x.shape[0] >= _MANY_EXAMPLES
        else np.float64
    )

    def products(columns: slice) -> np.ndarray:
        block = x[:, columns]
        block = np.subtract(block, block[:1] if shift else 0, dtype=np.float64, order="C")
        squared, scaled = (block * block, np.empty(block.shape, dtype)) if any(scalings) else (block, block)
        found = np.empty((len(scalings), len(block), len(block)), dtype)
        for index, scaling in enumerate(scalings):
            factor = block
            if scaling:
                scales[index, columns] = scaling(block, squared)
                factor = np.multiply(block, scales[index, columns], scaled)
            if on_host:
                np.matmul(factor, factor.T, out=found[index])
            else:
                found[index] = _product_on(devices, factor)
        return found

    # Adding up a block's products must cost little beside forming them, so many examples get wide blocks.
    values = max(BLOCK_VALUES, min(4 * x.shape[0] ** 2, 1 << 21)) if on_host else DEVICE_BLOCK_VALUES
    total = np.zeros((len(scalings), x.shape[0], x.shape[0]))
    total = functools.reduce(np.ndarray.__iadd__, map_blocks(products, x, own_share(), values), total)
    shares = zip(*gather((total, scales)), strict=True)
    return list(zip(*(functools.reduce(np.add, parts) for parts in shares), strict=True))


def _product_on(devices: list[Any], block: np.ndarray) -> np.ndarray:
    """Splits the block's columns over the devices."""
    rows, width = block.shape
    columns_each = padded_size(-(-width // len(devices)))
    padded = np.zeros((padded_size(rows), columns_each * len(devices)), working_dtype())
    padded[:rows, :width] = block
    sharding = NamedSharding(Mesh(np.array(devices), ("inputs",)), PartitionSpec(None, "inputs"))
    with computing_on(devices[0]):
        product = _device_product(jax.device_put(padded, sharding), center=False, block=padded.shape[1] + 1)
    return np.asarray(product, np.float64)[:rows, :rows]
