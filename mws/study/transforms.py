"""Preprocessings of one example at a time. They learn nothing, so all folds can share their Gram matrices.

Each has a pull-back, which turns gradients (k, outputs of the step) at an example (1, inputs) into
gradients by its inputs. That is how maps return to the user's units.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mws.compute.blocks import Columns, read_block
from mws.compute.lazy import held_if_small, row_means, transformed
from mws.errors import InputError

_ARCSINH_KNEE = 0.25  # of an example's mean absolute value


class Step(NamedTuple):
    apply: Callable[[Columns], Columns]
    pull_back: Callable[[np.ndarray, np.ndarray], np.ndarray]


def _nonzero(scales: np.ndarray) -> np.ndarray:
    return np.where(scales > 0, scales, 1)


def _snv(x: Columns) -> Columns:
    means = row_means(lambda block: block, x)
    deviations = np.sqrt(row_means(lambda block: (block - means) ** 2, x))
    scales = 1 / np.where(deviations > 1e-14 * np.abs(means), deviations, np.inf)
    return transformed(x, lambda block, _: np.multiply(np.subtract(block, means, block), scales, block))


def _snv_back(gradients: np.ndarray, example: np.ndarray) -> np.ndarray:
    deviation = _nonzero(example.std())
    scores = (example - example.mean()) / deviation
    along = (gradients * scores).mean(axis=1, keepdims=True)
    return (gradients - gradients.mean(axis=1, keepdims=True) - along * scores) / deviation


def _arcsinh(x: Columns) -> Columns:
    knees = _nonzero(_ARCSINH_KNEE * row_means(np.abs, x))
    return transformed(x, lambda block, _: np.arcsinh(block / knees))


def _arcsinh_back(gradients: np.ndarray, example: np.ndarray) -> np.ndarray:
    direct = gradients / np.hypot(example, _nonzero(_ARCSINH_KNEE * np.abs(example).mean()))
    return direct - (direct @ example.T) * np.sign(example) / _nonzero(np.abs(example).sum())


def _subprofile(x: Columns) -> Columns:
    """The Scaled Subprofile Model's logarithm and row centring. The Gram matrix centres the columns."""

    def logarithm(block: np.ndarray) -> np.ndarray:
        if (block <= 0).any():
            raise InputError(
                f"The ssm view takes logarithms, but an input is {block.min():g}. Use a mask within which "
                "all values are positive, or another view."
            )
        return np.log(block)

    means = row_means(logarithm, x)
    return transformed(x, lambda block, _: logarithm(block) - means)


def _subprofile_back(gradients: np.ndarray, example: np.ndarray) -> np.ndarray:
    return (gradients - gradients.mean(axis=1, keepdims=True)) / example


def _convolve(rows: np.ndarray, taps: np.ndarray) -> np.ndarray:
    length = rows.shape[1] + len(taps) - 1
    padded = 1 << length.bit_length()
    return np.fft.irfft(np.fft.rfft(rows, padded) * np.fft.rfft(taps, padded), padded)[:, :length]


def _derivative(order: int, windows: int) -> Step:
    """Savitzky-Golay on a parabola. The ends, where the window does not fit, are left out."""

    def taps(inputs: int) -> np.ndarray:
        reach = max(3, inputs // windows // 2)
        if inputs < 2 * reach + 3:
            raise InputError(f"Derivatives need at least 9 inputs, not {inputs}. Choose another view.")
        return np.linalg.pinv(np.vander(np.arange(-reach, reach + 1) / reach, 3, increasing=True))[order]

    def apply(x: Columns) -> Columns:
        weights, values = taps(x.shape[1]), read_block(x, slice(None))
        return _convolve(values - values[:, :1], weights[::-1])[:, len(weights) - 1 : x.shape[1]]

    return Step(apply, lambda gradients, example: _convolve(gradients, taps(example.shape[1])))


_SNV = Step(_snv, _snv_back)
TRANSFORMS: dict[str, tuple[Step, ...]] = {
    "raw": (),
    "snv": (_SNV,),
    "arcsinh": (Step(_arcsinh, _arcsinh_back),),
    "ssm": (Step(_subprofile, _subprofile_back),),
    "slope": (_derivative(1, 50),),
    "curvature": (_derivative(2, 30), _SNV),
}


def transform(name: str, x: Columns) -> Columns:
    for step in TRANSFORMS[name]:
        x = step.apply(x)
    return held_if_small(x)


def pull_back(name: str, gradients: np.ndarray, example: np.ndarray) -> np.ndarray:
    """Returns the gradients (k, inputs) at `example` (1, inputs), from those by its transform."""
    examples = [example]
    for step in TRANSFORMS[name][:-1]:
        examples.append(read_block(step.apply(examples[-1]), slice(None)))
    for step, point in reversed(list(zip(TRANSFORMS[name], examples, strict=False))):
        gradients = step.pull_back(gradients, point)
    return gradients
