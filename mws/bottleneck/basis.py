"""The rank of a layer, and the paper's virtual basis layer W = UV.

Weights are (units, inputs). With `inputs` or `metric`, rank is measured as in `unit_products`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from mws.bottleneck.covariance import concentration
from mws.bottleneck.geometry import divide_or_zero, sqrt_or_zero, unit_products, unit_scale
from mws.core.arrays import matmul
from mws.core.eigen import eigenpairs
from mws.errors import InputError


class VirtualBasis(NamedTuple):
    """A layer of `rank` linear units that stands in for the weights: W ≈ mixing @ basis.

    Attributes:
        mixing: U, (units, rank).
        basis: V, (rank, inputs). The rows are orthonormal under the metric, and the strongest comes first.
        energy: (rank,), each row's share of the layer's squared weights.
    """

    mixing: jax.Array
    basis: jax.Array
    energy: jax.Array


def energy_shares(
    weights: jax.Array, inputs: jax.Array | None = None, *, metric: jax.Array | None = None
) -> jax.Array:
    """Returns the squared singular values as shares of their sum.

    Args:
        weights: (units, inputs).
        inputs: (patterns, inputs), with any further leading axes. Without them the inputs count as white.
        metric: (inputs, inputs), in place of white inputs: the Gram matrix, if the weights are gammas.

    Returns:
        (units,), descending.
    """
    products = unit_products(unit_scale(weights), inputs, metric=metric)
    energies = jnp.maximum(jnp.linalg.eigvalsh(products)[::-1], 0)
    return divide_or_zero(energies, jnp.sum(energies))


def check_energy(energy: float) -> None:
    """Refuses a share of the energy that is no fraction."""
    if not 0 < energy <= 1:
        raise InputError(f"energy is '{energy}'. Pass a fraction above 0 and at most 1, such as 0.99.")


def rank_holding(shares: jax.Array, energy: float) -> jax.Array:
    """Returns how many of the descending `shares` hold `energy`, never counting rounding noise."""
    check_energy(energy)
    held_before = jnp.cumsum(shares) - shares
    significant = shares > 10 * jnp.finfo(shares.dtype).eps * shares[0]
    return jnp.sum(significant & (held_before < energy))


def effective_rank(
    weights: jax.Array, inputs: jax.Array | None = None, *, metric: jax.Array | None = None
) -> jax.Array:
    """Returns (Σ s²)² / Σ s⁴ over the singular values s. It discounts weak directions: see `energy_rank`.

    Args:
        weights: (units, inputs).
        inputs: (patterns, inputs), with any further leading axes. Without them the inputs count as white.
        metric: (inputs, inputs), in place of white inputs: the Gram matrix, if the weights are gammas.

    Returns:
        A scalar from 1 to the rank, or 0 for a layer of zeros.
    """
    share = concentration(unit_products(unit_scale(weights), inputs, metric=metric))
    return divide_or_zero(jnp.ones_like(share), share)


def energy_rank(
    weights: jax.Array,
    inputs: jax.Array | None = None,
    *,
    metric: jax.Array | None = None,
    energy: float = 0.99,
) -> jax.Array:
    """Counts the fewest directions that hold a share of the squared singular values.

    Args:
        weights: (units, inputs).
        inputs: (patterns, inputs), with any further leading axes. Without them the inputs count as white.
        metric: (inputs, inputs), in place of white inputs: the Gram matrix, if the weights are gammas.
        energy: that share.

    Returns:
        An integer scalar.
    """
    return rank_holding(energy_shares(weights, inputs, metric=metric), energy)


def virtual_basis(
    weights: jax.Array,
    inputs: jax.Array | None = None,
    *,
    metric: jax.Array | None = None,
    energy: float = 0.99,
    rank: int | None = None,
) -> VirtualBasis:
    """Factors the weights into the few directions that the layer uses, and how each unit mixes them.

    Args:
        weights: (units, inputs).
        inputs: (patterns, inputs), to rank directions by the net input that they carry.
        metric: the examples' Gram matrix, if `weights` are coefficients on examples. The basis rows are then
            coefficients too, and `basis @ examples` are orthonormal images.
        energy: the share of the squared singular values to keep. At least one row is returned.
        rank: a fixed number of rows instead, which `jit` and `vmap` need.

    Returns:
        A `VirtualBasis`.

    Examples:
        >>> import jax.numpy as jnp
        >>> from mws.bottleneck import virtual_basis
        >>> mixing, basis, _ = virtual_basis(jnp.outer(jnp.arange(1.0, 7), jnp.ones(4)))
        >>> mixing.shape, basis.round(3).tolist()
        ((6, 1), [[0.5, 0.5, 0.5, 0.5]])

    References:
        Kruschke (1989), section 3.
    """
    if rank is None:
        rank = max(1, int(energy_rank(weights, inputs, metric=metric, energy=energy)))
    if not 1 <= rank <= len(weights):
        raise InputError(f"rank is {rank}, for a layer of {len(weights)} units. Pass 1 to {len(weights)}.")
    products = unit_products(weights, inputs, metric=metric)
    vectors = eigenpairs(products)[1][:, :rank]
    # Not its eigenvalues, whose cautious cut would drop real directions beside a large mean input.
    energies = jnp.sum(vectors * matmul(products, vectors), axis=0)
    lengths = sqrt_or_zero(energies, jnp.finfo(energies.dtype).eps * energies[0])
    return VirtualBasis(
        mixing=vectors * lengths[None, :],
        basis=divide_or_zero(matmul(vectors.T, weights), lengths[:, None]),
        energy=divide_or_zero(lengths**2, jnp.trace(products)),
    )
