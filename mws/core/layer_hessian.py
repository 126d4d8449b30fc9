"""The Hessian that all units of a layer share: the summed products of the layer's inputs."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp

from mws.core.arrays import matmul
from mws.core.checks import require
from mws.core.layers import Inputs, Layer, find_layers
from mws.core.layouts import Axes
from mws.core.trees import Paths, PyTree, widened
from mws.errors import InputError

Batches: TypeAlias = Inputs | Iterable[Inputs]
# The default damping over (inputs / patterns × the median eigenvalue). On the layers of a small transformer
# the held-out error changes by a few percent between 1 and 4.
_SHRINKAGE = 2.0
_SILENT = 1e-3  # an input counts as having at least this share of the median input's power


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class LayerHessian:
    """All that pruning needs to know of a layer's inputs. Add two of them to join their batches.

    The mean is kept apart, so that inputs far from zero lose no digits.

    Attributes:
        scatter: (inputs, inputs), the summed products of the inputs about their mean.
        mean: (inputs,).
        count: the number of patterns.
    """

    scatter: jax.Array
    mean: jax.Array
    count: jax.Array

    @property
    def matrix(self) -> jax.Array:
        """X'X, shape (inputs, inputs): the Hessian of half of any unit's summed squared error."""
        return self.scatter + _outer(self.mean, self.count)

    def __add__(self, other: "LayerHessian") -> "LayerHessian":
        share, shift = other.count / jnp.maximum(self.count + other.count, 1), other.mean - self.mean
        scatter = self.scatter + other.scatter + _outer(shift, self.count * share)
        return LayerHessian(scatter, self.mean + share[..., None] * shift, self.count + other.count)

    def __radd__(self, zero: Any) -> "LayerHessian":  # for `sum`
        return self if zero == 0 else NotImplemented


def _outer(vector: jax.Array, scale: jax.Array) -> jax.Array:
    return (scale[..., None] * vector)[..., :, None] * vector[..., None, :]


def input_hessian(inputs: jax.Array) -> LayerHessian:
    """Reduces a batch of a layer's inputs to their Hessian, which can be summed over batches.

    Args:
        inputs: (..., inputs). All leading axes, such as examples and tokens, count as patterns.

    Returns:
        A `LayerHessian`, which `prune_layer` takes in place of the inputs.

    Examples:
        >>> import jax
        >>> from mws.core import input_hessian
        >>> batches = jax.random.normal(jax.random.key(0), (5, 100, 8))
        >>> hessian = sum(input_hessian(batch) for batch in batches)
        >>> hessian.matrix.shape, int(hessian.count)
        ((8, 8), 500)
    """
    inputs = widened(inputs)
    if inputs.ndim < 2 or not inputs.size:
        raise InputError(f"The inputs have shape '{inputs.shape}'. Pass patterns × inputs.")
    return _reduce(inputs.reshape(-1, inputs.shape[-1]))


@jax.jit
def _reduce(patterns: jax.Array) -> LayerHessian:
    mean = patterns.mean(axis=0)
    centred = patterns - mean[None]
    return LayerHessian(matmul(centred.T, centred), mean, jnp.asarray(len(patterns), patterns.dtype))


def each_batch(inputs: Any) -> Iterator[Inputs]:
    """Iterates over several batches of inputs, or over the only one."""
    single = isinstance(inputs, Mapping) or hasattr(inputs, "shape") or not isinstance(inputs, Iterable)
    return iter([inputs] if single else inputs)


def layers_and_hessians(
    params: PyTree, inputs: Batches, layers: Paths | None, unit_axis: Axes, stack_axis: Axes
) -> tuple[dict[str, Layer], dict[str, LayerHessian]]:
    """Returns the chosen layers, and their stacked Hessians. Only one batch is held at a time."""
    found: dict[str, Layer] = {}
    hessians: dict[str, Any] = {}
    for batch in each_batch(inputs):
        for path, layer in find_layers(params, layers, batch, unit_axis, stack_axis).items():
            if layer.patterns is None:
                raise InputError(
                    f"No inputs were given for '{layer.name}'. Add them, or leave the layer out."
                )
            found[path] = layer._replace(patterns=None)
            hessians[path] = hessians.get(path, 0) + jax.vmap(input_hessian)(layer.patterns)
    if not found:
        raise InputError("No layer has inputs. Pass a dict by path, such as capture_inputs returns.")
    for path, layer in found.items():
        require_finite(layer.weights, hessians[path], f"'{layer.name}'")
    return found, hessians


def require_finite(weights: jax.Array, hessian: LayerHessian, name: str) -> jax.Array | bool:
    """Checks a layer's weights and inputs; see `require`."""
    finite = jnp.isfinite(weights).all() & jnp.isfinite(hessian.scatter).all()
    return require(finite, f"The weights or inputs of {name} hold NaN or infinity. Remove those values.")


def damped(matrix: jax.Array, count: jax.Array, damping: jax.Array | float | None) -> jax.Array:
    """Makes a Hessian of `count` patterns positive definite, and fitter for patterns that it has not seen.

    A sample underrates the inputs' weakest directions, and the more so the fewer patterns it has for each
    input. The default damping grows in step. A number replaces it, as a share of a typical diagonal entry.
    """
    power = matrix.diagonal()
    live = power > 0
    typical = jnp.nan_to_num(jnp.nanmedian(jnp.where(live, power, jnp.nan)), nan=1.0)
    power = power + _SILENT * typical
    scale = jax.lax.rsqrt(power)
    strengths = jnp.linalg.eigvalsh(matrix * scale[:, None] * scale[None])[::-1]
    if damping is None:
        median = strengths[jnp.minimum(count, live.sum()).astype(int) // 2]
        damping = _SHRINKAGE * live.sum() / count * jnp.maximum(median, 0)
    rounding = 10 * jnp.finfo(matrix.dtype).eps * jnp.maximum(strengths[0], 1)
    # Halfway between damping all inputs alike and each by its own power: a weak input may only have been
    # quiet in this sample.
    return matrix + jnp.diag(damping * jnp.sqrt(power * typical) + rounding * power).astype(matrix.dtype)


def positive_inverse(matrix: jax.Array) -> jax.Array:
    """Inverts a positive definite matrix."""
    with jax.default_matmul_precision("highest"):
        factor = jax.scipy.linalg.cho_factor(matrix, lower=True)
        return jax.scipy.linalg.cho_solve(factor, jnp.eye(len(matrix), dtype=matrix.dtype))
