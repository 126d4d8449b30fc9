"""The floating-point type of the p × p arithmetic."""

import contextlib
import os

import jax
import numpy as np

from mws.errors import InputError


def working_dtype() -> np.dtype:
    """Returns float64, or float32 on a TPU or where the variable MWS_PRECISION asks for it."""
    name = os.environ.get("MWS_PRECISION") or ("float32" if jax.default_backend() == "tpu" else "float64")
    if name not in ("float32", "float64"):
        raise InputError(f"MWS_PRECISION is {name!r}. Set it to float32 or float64, or unset it.")
    return np.dtype(name)


def host_precision() -> contextlib.AbstractContextManager[object]:
    """Returns a context, local to this thread, in which JAX computes in the working type."""
    return jax.enable_x64(working_dtype() == np.float64)
