"""The floating-point type of the p × p arithmetic, and where it is worth running. No JAX."""

import os

import numpy as np

from mws.errors import InputError

# Below this a factorisation takes a CPU some milliseconds, and starting an accelerator takes seconds.
FEWEST_FOR_ACCELERATOR = 1000


def working_dtype() -> np.dtype:
    """Returns float64, unless the variable MWS_PRECISION asks for float32."""
    name = os.environ.get("MWS_PRECISION") or "float64"
    if name not in ("float32", "float64"):
        raise InputError(f"MWS_PRECISION is {name!r}. Set it to float32 or float64, or unset it.")
    return np.dtype(name)


def suits_accelerator(examples: int, platform: str = "gpu") -> bool:
    """Whether an accelerator would do work on this many examples faster than the CPU, and as exactly.

    A TPU has no float64 factorisations, so it is used only where float32 was asked for.
    """
    return examples >= FEWEST_FOR_ACCELERATOR and (platform != "tpu" or working_dtype() == np.float32)
