"""Factors a whole model's layers through Kruschke's virtual basis."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp

from mws.bottleneck.basis import VirtualBasis, check_energy, virtual_basis
from mws.core.arrays import matmul
from mws.core.layer_hessian import Batches, LayerHessian, layers_and_hessians
from mws.core.layers import Layer, map_layers, replace_layers
from mws.core.layouts import Axes
from mws.core.trees import Paths, PyTree, by_path, widened
from mws.errors import InputError

_UNSEEN = 1e-4  # the weight of directions that no pattern has, so that they rank last and are not lost


class Factored(NamedTuple):
    """A model whose layers have low rank.

    Attributes:
        params: the parameters in their old structure and shapes, with `mixing @ basis` as each layer.
        factors: each layer's `VirtualBasis` by path, with a leading axis for a stack. Store these, or run
            them as two thin layers, to save memory and time.
    """

    params: PyTree
    factors: dict[str, VirtualBasis]


class Directions(NamedTuple):
    """All of a layer's directions, strongest first."""

    factors: VirtualBasis  # stacked
    # (layers, directions): the squared error of keeping only those before each, over the outputs' variance
    loss: jax.Array

    def rank_within(self, allowed: float) -> int:
        """Returns the fewest directions with which no layer of the stack loses more than `allowed`."""
        return max(1, int(jnp.sum(self.loss > allowed, axis=1).max()))


def factor_model(
    params: PyTree,
    inputs: Batches,
    rank: int | Mapping[str, int] | None = None,
    *,
    energy: float = 0.99,
    layers: Paths | None = None,
    unit_axis: Axes = None,
    stack_axis: Axes = None,
) -> Factored:
    """Replaces dense, convolution, attention and stacked layers by their `virtual_basis`.

    Each layer becomes the matrix of its rank that changes its outputs least on these inputs. To choose the
    ranks by the change in the whole model's outputs, use `compress`.

    Args:
        params: any pytree.
        inputs: what `mws.core.capture_inputs` returns, or a dict from each weight array's path to the array
            that its layer received. A list or generator of such dicts is summed batch by batch.
        rank: the most directions that a layer keeps: one number, or a dict by path. `jit` needs it.
        energy: for a layer with no rank, the share of the variance of its outputs to keep.
        layers: paths, shell patterns or a predicate. The default is every layer that has inputs.
        unit_axis: see `select_layers`.
        stack_axis: see `select_layers`.

    Returns:
        `(params, factors)`. Your own code runs the parameters as they are.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from mws import bottleneck, core
        >>> params = {"w": jnp.outer(jnp.arange(8.0), jnp.ones(6))}
        >>> x = jax.random.normal(jax.random.key(0), (100, 8))
        >>> inputs = core.capture_inputs(lambda params, x: x @ params["w"], params, x)
        >>> low, factors = bottleneck.factor_model(params, inputs)
        >>> factors["w"].mixing.shape, factors["w"].basis.shape, low["w"].shape
        ((6, 1), (1, 8), (8, 6))

    References:
        Kruschke (1989), section 3.
    """
    check_energy(energy)
    found, hessians = layers_and_hessians(params, inputs, layers, unit_axis, stack_axis)
    directions = all_directions(found, hessians)
    given = by_path(found, rank) if isinstance(rank, Mapping) else dict.fromkeys(found, rank)
    if any(value is not None and (value < 1 or value != int(value)) for value in given.values()):
        raise InputError(f"rank is '{rank}'. Pass a whole number of directions, at least 1.")
    ranks = {path: int(given.get(path) or directions[path].rank_within(1 - energy)) for path in found}
    return truncated(params, found, directions, ranks)


def all_directions(found: Mapping[str, Layer], hessians: Mapping[str, LayerHessian]) -> dict[str, Directions]:
    """Factors each layer at full rank."""
    return {path: map_layers(_directions, layer.weights, hessians[path]) for path, layer in found.items()}


def truncated(
    params: PyTree, found: Mapping[str, Layer], directions: Mapping[str, Directions], ranks: Mapping[str, int]
) -> Factored:
    """Cuts the layers that `ranks` names, and leaves the others as they are."""
    factors, products = {}, {}
    for path, rank in ranks.items():
        mixing, basis, energy = directions[path].factors
        cut = VirtualBasis(mixing[..., :rank], basis[:, :rank], energy[:, :rank])
        factors[found[path].name] = jax.tree.map(found[path].unstacked, cut)
        products[path] = matmul(cut.mixing, cut.basis)
    return Factored(replace_layers(params, found, products), factors)


@jax.jit
def _directions(weights: jax.Array, hessian: LayerHessian) -> Directions:
    weights, metric = widened(weights), hessian.matrix
    metric += _UNSEEN * jnp.mean(hessian.scatter.diagonal()) * jnp.eye(len(metric), dtype=metric.dtype)
    factor = functools.partial(virtual_basis, metric=metric, rank=min(weights.shape))
    if len(weights) > weights.shape[1]:  # a readout to a large vocabulary must not cost units³
        units, triangle = jnp.linalg.qr(weights)
        factors = factor(triangle)
        factors = factors._replace(mixing=matmul(units, factors.mixing))
    else:
        factors = factor(weights)
    # Measured against the variance, since a large mean output would make every other direction look small.
    variance = jnp.sum(matmul(weights, hessian.scatter) * weights)
    lost = jnp.cumsum(jnp.sum(factors.mixing**2, axis=0)[::-1])[::-1]
    return Directions(factors, lost / jnp.maximum(variance, jnp.finfo(variance.dtype).tiny))
