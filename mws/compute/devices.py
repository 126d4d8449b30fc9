"""Chooses devices, and divides work over them and over processes. One CPU is the smallest case."""

import contextlib
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

from mws.compute.precision import suits_accelerator, working_dtype
from mws.compute.workers import thread_map, with_progress

Item = TypeVar("Item")
Result = TypeVar("Result")

_thread = threading.local()


def devices_for(examples: int) -> list[Any]:
    """Returns the devices for work on this many examples, or the one that `divide` gave to this thread."""
    if device := getattr(_thread, "device", None):
        return [device]
    devices = jax.local_devices()
    if devices[0].platform == "cpu" or suits_accelerator(examples, devices[0].platform):
        return devices
    try:
        return jax.local_devices(backend="cpu")
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out, which is how a user insists
        return devices


@contextlib.contextmanager
def computing_on(device: Any) -> Iterator[None]:
    """Makes JAX compute on `device` in the working precision, in this thread only."""
    # Naming the usual device would make JAX trace again what it has traced outside this context.
    usual = device == jax.local_devices()[0] and jax.config.values["jax_default_device"] is None
    with jax.enable_x64(working_dtype() == np.float64), jax.default_device(None if usual else device):
        yield


@contextlib.contextmanager
def with_all_processes() -> Iterator[None]:
    """Marks work that every process of a job is doing at once, so that it may be divided among them.

    Outside it nothing waits for another process, so one process alone can go on to draw maps or predict.
    """
    before, _thread.shared = _is_shared(), jax.process_count() > 1
    try:
        yield
    finally:
        _thread.shared = before


def _is_shared() -> bool:
    return getattr(_thread, "shared", False)


def own_share() -> slice:
    """Returns which items of a list are this process's."""
    return slice(jax.process_index(), None, jax.process_count()) if _is_shared() else slice(None)


def gather(value: Result) -> list[Result]:
    """Returns the value from each process that took a share."""
    if not _is_shared():
        return [value]
    from jax.experimental import multihost_utils

    # Folds differ in shape, so they travel as bytes, between the processes of one job only.
    message = np.frombuffer(pickle.dumps(value), np.uint8)
    lengths = np.ravel(multihost_utils.process_allgather(np.int32(len(message))))
    messages = multihost_utils.process_allgather(np.pad(message, (0, lengths.max() - len(message))))
    return [pickle.loads(row[:length].tobytes()) for row, length in zip(messages, lengths, strict=True)]


def divide(
    function: Callable[[Item], Result], items: Sequence[Item], devices: list[Any], title: str | None = None
) -> list[Result]:
    """Returns `function` of every item, with the items shared among processes, devices and threads.

    A `title` asks for a progress bar.
    """

    def run(numbered: tuple[int, Item]) -> Result:
        _thread.device = devices[numbered[0] % len(devices)]
        with computing_on(_thread.device):
            return function(numbered[1])

    mine = list(enumerate(items[own_share()]))
    shares = gather(list(with_progress(thread_map(run, mine), title, len(mine))))
    return [shares[index % len(shares)][index // len(shares)] for index in range(len(items))]
