"""`jit` for the study's few programs, which take longer to trace and compile than to run."""

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import jax
import numpy as np

from mws.compute.cache import ProgramCache
from mws.core.batching import runs_on_cpu

_caches: list[ProgramCache] = []


@contextlib.contextmanager
def caching_in(cache: ProgramCache) -> Iterator[None]:
    """Keeps the programs that are compiled meanwhile, on any thread, and uses those kept before."""
    _caches.append(cache)
    try:
        yield
    finally:
        _caches.remove(cache)


def compiler_options() -> dict[str, Any]:
    """Returns the options that make a CPU compile and run sooner, in the releases known to have them."""
    if not runs_on_cpu() or jax.__version_info__ >= (0, 13):
        return {}
    options = {"xla_backend_optimization_level": 1, "xla_cpu_parallel_codegen_split_count": 2}
    if jax.__version_info__ >= (0, 11):
        return options
    # Left to fuse sums too, YNNPACK takes minutes to centre a Gram matrix of thousands of examples.
    only_products = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}
    return options | only_products | {"xla_cpu_use_fusion_emitters": False}


class Program:
    """A pure function with NumPy results. Its keywords are static, and its other arguments are arrays."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._ready: dict[Hashable, Callable[..., Any]] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def __call__(self, *arrays: Any, **static: Hashable) -> Any:
        leaves, structure = jax.tree.flatten(arrays)
        shapes = tuple((np.shape(leaf), np.result_type(leaf).name) for leaf in leaves)
        setup = str(jax.config.values["jax_default_device"]), jax.config.values["jax_enable_x64"]
        key = (tuple(static.items()), structure, shapes, setup)

        def call(program: Callable[..., Any]) -> Any:
            return jax.tree.map(np.asarray, program(*arrays))

        # The first caller compiles, and the others wait for that and do not compile the same again.
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._ready:
                program = jax.jit(
                    lambda *each: self.function(*each, **static), compiler_options=compiler_options()
                )
                if _caches and jax.device_count() == 1:
                    name = repr((self.function.__qualname__, key))
                    program, results = _caches[-1].run(name, lambda: program.lower(*arrays).compile(), call)
                else:
                    results = call(program)
                self._ready[key] = program
                return results
        return call(self._ready[key])
