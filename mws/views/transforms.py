"""Preprocessings of one example at a time. They learn nothing, so all folds can share their Gram matrices.

Each takes a JAX array, for gradients and export, or columns on the host, which it transforms block by block.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from mws.compute.blocks import Columns, read_block
from mws.compute.lazy import held_if_small, row_means, transformed
from mws.core.arrays import Array, namespace, safe_sqrt
from mws.errors import InputError

_ARCSINH_KNEE = 0.25  # of an example's mean absolute value: arcsinh is linear below it, and a logarithm above


def _means(function: Callable[[Array], Array], x: Any) -> Array:
    return row_means(function, x) if namespace(x) is np else function(x).mean(axis=1, keepdims=True)


def _mapped(function: Callable[[Array], Array], x: Any) -> Any:
    return transformed(x, lambda block, _: function(block)) if namespace(x) is np else function(x)


def _snv(x: Columns) -> Columns:
    xp, means = namespace(x), _means(lambda block: block, x)
    deviations = safe_sqrt(_means(lambda block: (block - means) ** 2, x))
    scales = 1 / xp.where(deviations > 1e-14 * abs(means), deviations, xp.inf)
    return _mapped(lambda block: (block - means) * scales, x)


def _arcsinh(x: Columns) -> Columns:
    xp, sizes = namespace(x), _means(lambda block: block * namespace(block).sign(block), x)
    knees = xp.where(sizes > 0, _ARCSINH_KNEE * sizes, 1)
    return _mapped(lambda block: xp.arcsinh(block / knees), x)


def _subprofile(x: Columns) -> Columns:
    """The Scaled Subprofile Model's logarithm and row centring. The Gram matrix centres the columns."""

    def logarithm(block: Array) -> Array:
        if namespace(block) is np and (block <= 0).any():
            raise InputError(
                f"The ssm view takes logarithms, but an input is {block.min():g}. Use a mask within which "
                "all values are positive, or another view."
            )
        return namespace(block).log(block)

    means = _means(logarithm, x)
    return _mapped(lambda block: logarithm(block) - means, x)


def _derivative(x: Columns, order: int, windows: int) -> Columns:
    """Savitzky-Golay on a parabola. The ends, where the window does not fit, are left out."""
    xp, inputs = namespace(x), x.shape[1]
    reach = max(3, inputs // windows // 2)
    if inputs < 2 * reach + 3:
        raise InputError(f"Derivatives need at least 9 inputs, not {inputs}. Choose another view.")
    taps = np.linalg.pinv(np.vander(np.arange(-reach, reach + 1) / reach, 3, increasing=True))[order]
    values: Array = read_block(x, slice(None)) if xp is np else x
    padded = 1 << (inputs + 2 * reach).bit_length()
    spectrum = xp.fft.rfft(values - values[:, :1], padded) * np.fft.rfft(taps[::-1], padded)[None]
    return xp.fft.irfft(spectrum, padded)[:, 2 * reach : inputs]


# Saved models name these, so what each computes is part of the model format.
TRANSFORMS: dict[str, Callable[[Any], Any]] = {
    "raw": lambda x: x,
    "snv": _snv,
    "arcsinh": _arcsinh,
    "ssm": _subprofile,
    "slope": functools.partial(_derivative, order=1, windows=50),
    "curvature": lambda x: _snv(_derivative(x, order=2, windows=30)),
}


LINEAR_TRANSFORMS = ("raw", "slope")


def transform(name: str, x: Any) -> Any:
    """Applies the transform of that name to examples × inputs."""
    return held_if_small(TRANSFORMS[name](x))
