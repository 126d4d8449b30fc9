"""Divides work over devices and processes. One device in one process is the smallest case."""

import pickle
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mws.compute.precision import host_precision
from mws.compute.workers import inside_worker, thread_map, with_progress

Item = TypeVar("Item")
Result = TypeVar("Result")

_thread = threading.local()


def usable_devices() -> list[jax.Device]:
    """Returns this process's devices, or the one that `divide` gave to this thread."""
    device = getattr(_thread, "device", None)
    return [device] if device else jax.local_devices()


def shard_columns(block: np.ndarray, devices: Sequence[jax.Device]) -> jax.Array:
    """Splits a block's columns, whose number the devices must divide, over the devices."""
    mesh = Mesh(np.array(devices), ("inputs",))
    return jax.device_put(block, NamedSharding(mesh, PartitionSpec(None, "inputs")))


def own_share() -> slice:
    """Returns which items of a list are this process's. Work that is already divided is not divided again."""
    return slice(None) if inside_worker() else slice(jax.process_index(), None, jax.process_count())


def gather(value: Result) -> list[Result]:
    """Returns the value from each process that took a share."""
    if inside_worker() or jax.process_count() == 1:
        return [value]
    # Folds differ in shape, so they travel as bytes, between the processes of one job only.
    message = np.frombuffer(pickle.dumps(value), np.uint8)
    lengths = np.ravel(multihost_utils.process_allgather(np.int32(len(message))))
    messages = multihost_utils.process_allgather(np.pad(message, (0, lengths.max() - len(message))))
    return [pickle.loads(row[:length].tobytes()) for row, length in zip(messages, lengths, strict=True)]


def divide(
    function: Callable[[Item], Result], items: Sequence[Item], title: str | None = None
) -> list[Result]:
    """Returns `function` of every item, with the items dealt out to processes, devices and threads.

    A `title` asks for a progress bar.
    """
    devices = usable_devices()

    def run(numbered: tuple[int, Item]) -> Result:
        _thread.device = devices[numbered[0] % len(devices)]
        # Naming a lone device would make JAX trace again what it has traced outside this function.
        with host_precision(), jax.default_device(_thread.device if jax.local_device_count() > 1 else None):
            return function(numbered[1])

    mine = list(enumerate(items[own_share()]))
    shares = gather(list(with_progress(thread_map(run, mine), title, len(mine))))
    return [shares[index % len(shares)][index // len(shares)] for index in range(len(items))]
