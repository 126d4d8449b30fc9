"""`jit` for the study's small programs, which take longer to compile than to run."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

_first_use = threading.Lock()


def _compiler_options() -> dict[str, Any]:
    """Returns the options that shorten compiling for a CPU, in the releases known to have them."""
    if jax.default_backend() != "cpu" or jax.__version_info__ >= (0, 13):
        return {}
    options = {"xla_backend_optimization_level": 1, "xla_cpu_parallel_codegen_split_count": 2}
    return options | ({"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {})


def jitted(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns `function` under `jit`. The backend starts only at the first call, after any cluster."""
    make = functools.cache(lambda: jax.jit(function, compiler_options=_compiler_options()))

    def call(*arguments: Any) -> Any:
        with _first_use:
            program = make()
        return program(*arguments)

    return call


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns `jitted(function)` with NumPy results."""
    program = jitted(function)
    return lambda *arguments: jax.tree.map(np.asarray, program(*arguments))
