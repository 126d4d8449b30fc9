"""The Gram matrix of data of any size, on whatever devices and processes there are."""

import functools

import jax
import numpy as np

from mws.compute.blocks import BLOCK_VALUES, Columns, map_blocks, read_block
from mws.compute.devices import gather, own_share, shard_columns, usable_devices
from mws.compute.precision import host_precision, working_dtype
from mws.compute.projection import back_project, cross_gram
from mws.core.metric import gram_metric

__all__ = ["back_project", "cross_gram", "gram"]

DEVICE_BLOCK_VALUES = 1 << 23  # a transfer to a device has a fixed cost
_device_product = jax.jit(gram_metric, static_argnames=("center", "block"))


def padded_size(size: int) -> int:
    """Rounds up a little, so that similar problems share compiled programs."""
    step = 16 if size <= 128 else 32 if size <= 512 else 64
    return -(-size // step) * step


def _product_on(devices: list[jax.Device], block: np.ndarray) -> np.ndarray:
    rows, width = block.shape
    columns_each = padded_size(-(-width // len(devices)))
    padded = np.zeros((padded_size(rows), columns_each * len(devices)), working_dtype())
    padded[:rows, :width] = block
    with host_precision():
        product = _device_product(shard_columns(padded, devices), center=False, block=padded.shape[1] + 1)
    return np.asarray(product, np.float64)[:rows, :rows]


def gram(x: Columns, center: bool = True) -> np.ndarray:
    """Returns the float64 Gram matrix (examples, examples), centred before the product."""
    devices = usable_devices()
    # XLA on a CPU ignores the symmetry, which BLAS uses to halve the work.
    on_host = len(devices) == 1 and devices[0].platform == "cpu" and working_dtype() == np.float64

    def product(columns: slice) -> np.ndarray:
        if not on_host:
            return _product_on(devices, read_block(x, columns, center))
        # One pass removes the baseline. The rest of the mean is small, and leaves with the sum's own.
        block = x[:, columns]
        block = np.subtract(block, block[:1] if center else 0, dtype=np.float64, order="C")
        return block @ block.T

    products = map_blocks(product, x, own_share(), BLOCK_VALUES if on_host else DEVICE_BLOCK_VALUES)
    total = functools.reduce(np.ndarray.__iadd__, products, np.zeros((x.shape[0],) * 2))
    total = functools.reduce(np.add, gather(total))
    if center:
        means = total.mean(axis=0)
        total -= means[:, None] + means - means.mean()
    return total
