"""What kind of bottleneck a trained layer is. Everything here works under jit and vmap.

Weights are (units, inputs) and a metric is (inputs, inputs) throughout.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from mws.bottleneck.basis import effective_rank, rank_holding
from mws.bottleneck.geometry import divide_or_zero, gains_and_cosines, unit_scale
from mws.core.arrays import matmul, safe_sqrt
from mws.core.checks import require
from mws.core.eigen import eigenpairs
from mws.core.trees import widened

VERDICTS = ("none", "local", "distributed")
_SILENT = 0.01  # a weight vector shorter than this fraction of the longest is not in use
# Even a random square matrix holds 99% of its energy in about 0.7 of its directions.
_BEYOND_CHANCE = 2 / 3
_ROUNDING = 5  # epsilons of the largest singular value, below which one is no direction


class Diagnosis(NamedTuple):
    """A layer's size, counted in four ways, and the paper's verdict on it.

    Attributes:
        effective_rank: see `effective_rank`.
        energy_rank: the directions that hold 99% of the squared singular values.
        active_units: how many `active_units` marks.
        clusters: how many `unit_clusters` finds.
        verdict_index: an index into `VERDICTS`, for use under `jit`.
    """

    effective_rank: jax.Array
    energy_rank: jax.Array
    active_units: jax.Array
    clusters: jax.Array
    verdict_index: jax.Array

    @property
    def verdict(self) -> str:
        """Returns "none", "local" or "distributed". Not for jit."""
        return VERDICTS[int(self.verdict_index)]


def active_units(weights: jax.Array, *, metric: jax.Array | None = None) -> jax.Array:
    """Marks the units whose weight vector is over 1% as long as the longest.

    Args:
        weights: (units, inputs).
        metric: (inputs, inputs), in place of white inputs: the Gram matrix, if the weights are gammas.

    Returns:
        (units,) booleans.
    """
    gains, _ = gains_and_cosines(unit_scale(weights), metric=metric)
    return gains > _SILENT * jnp.max(gains)


def unit_clusters(
    weights: jax.Array, *, metric: jax.Array | None = None, similarity: float = 0.95
) -> jax.Array:
    """Groups the active units by the directions of their weights, with complete linkage.

    Args:
        weights: (units, inputs).
        metric: (inputs, inputs), in place of white inputs: the Gram matrix, if the weights are gammas.
        similarity: the least absolute cosine between two units of one cluster.

    Returns:
        (units,) labels: the lowest index in each unit's cluster, or -1 for an inactive unit.
    """
    _, cosines = gains_and_cosines(unit_scale(weights), metric=metric)
    active, units = active_units(weights, metric=metric), jnp.arange(len(weights))
    pairs = active[:, None] & active[None, :] & (units[:, None] != units[None, :])

    def merge_closest(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        links, labels = carry
        pair = jnp.stack(jnp.unravel_index(jnp.argmax(links), links.shape))
        kept, merged = jnp.min(pair), jnp.max(pair)
        weakest = jnp.minimum(links[kept], links[merged])
        links = links.at[kept].set(weakest).at[:, kept].set(weakest)
        links = links.at[merged].set(-jnp.inf).at[:, merged].set(-jnp.inf)
        return links, jnp.where(labels == merged, kept, labels)

    start = jnp.where(pairs, jnp.abs(cosines), -jnp.inf), jnp.where(active, units, -1)
    return jax.lax.while_loop(lambda carry: jnp.max(carry[0]) >= similarity, merge_closest, start)[1]


def diagnose(weights: jax.Array, *, metric: jax.Array | None = None) -> Diagnosis:
    """Measures a layer and applies the definitions of the paper's section 3.

    The layer is a bottleneck if its rank R is below its number of inputs: a local one if R equals its
    number of active units, and a distributed one if R is lower. R is the 99%-energy rank where that is
    lower than random weights would give, and the exact rank otherwise. In a layer of under about ten units
    or inputs, random weights sometimes pass for a bottleneck.

    Args:
        weights: (units, inputs).
        metric: (inputs, inputs), in place of white inputs: the Gram matrix, if the weights are gammas.

    Returns:
        A `Diagnosis`.

    Examples:
        >>> import jax.numpy as jnp
        >>> from mws.bottleneck import diagnose
        >>> diagnose(jnp.eye(4)).verdict, diagnose(jnp.eye(4)[:2]).verdict, diagnose(jnp.ones((6, 4))).verdict
        ('none', 'local', 'distributed')

    References:
        Kruschke (1989), section 3.
    """
    require(jnp.isfinite(weights).all(), "The weights are not finite. Training diverged: lower its rate.")
    active = active_units(weights, metric=metric)
    units, inputs = jnp.sum(active), weights.shape[1]
    singular = _singular_values(jnp.where(active[:, None], unit_scale(weights), 0), metric)
    energy_rank = rank_holding(divide_or_zero(singular**2, jnp.sum(singular**2)), 0.99)
    exact_rank = jnp.sum(singular > _ROUNDING * jnp.finfo(singular.dtype).eps * singular[0])
    compressed = energy_rank <= _BEYOND_CHANCE * jnp.minimum(units, inputs)
    rank = jnp.where(compressed, energy_rank, exact_rank)
    return Diagnosis(
        effective_rank=effective_rank(weights, metric=metric),
        energy_rank=energy_rank,
        active_units=units,
        clusters=jnp.sum(unit_clusters(weights, metric=metric) == jnp.arange(len(weights))),
        verdict_index=jnp.where(rank >= inputs, 0, jnp.where(rank == units, 1, 2)),
    )


def _singular_values(weights: jax.Array, metric: jax.Array | None) -> jax.Array:
    # Not from the units' products: a large random matrix has singular values whose squares are rounding.
    if metric is not None:
        values, vectors = eigenpairs(widened(metric))
        weights = matmul(weights, vectors * safe_sqrt(values)[None])
    return jnp.linalg.svd(weights, compute_uv=False)
