"""Orthogonal components, elevations and the alarms built on them (Lautrup et al., section 4).

`center` says whether the Gram matrix was formed about the mean, and is static under `jit`. With
`center=False` and no groups these are the paper's formulas. They do not carry over to a centred matrix,
which is singular: there, distances are to the others' affine hull and angles are about the others' mean.
"""

import jax
import jax.numpy as jnp

from mws.core.arrays import center_metric
from mws.core.eigen import eigenpairs
from mws.core.position import (
    Position,
    inverse_metric,
    left_out_position,
    position,
    projected_position,
    ridge_for_rank,
)
from mws.core.spectrum import decompose, image_coefficients


def default_ridge(gram: jax.Array, center: bool = True) -> jax.Array:
    """Returns zero if no example lies in the space of the others, and otherwise 0.01 trace(gram) / p."""
    return ridge_for_rank(gram, eigenpairs(jax.lax.stop_gradient(gram))[0], center)


def leave_out(
    gram: jax.Array,
    groups: jax.Array | None = None,
    ridge: jax.Array | float | None = None,
    center: bool = True,
) -> Position:
    """Places each example relative to the space of the others, in closed form.

    Args:
        gram: (p, p), the Gram matrix of the training examples.
        groups: (p,) codes. An example's whole group is then left out with it.
        ridge: with one, the squared distance is the least of |residual|² + ridge |coefficients|², which
            exists at any rank. The default is zero at full rank, and otherwise 0.01 trace(gram) / p.
        center: whether the Gram matrix was formed about the mean. Static under `jit`.

    Returns:
        A `Position` of arrays (p,).

    Examples:
        >>> import jax.numpy as jnp
        >>> from mws.core import gram_metric, leave_out
        >>> corners = jnp.array([[0.0, 0], [3, 0], [0, 4]])
        >>> [round(float(distance), 1) for distance in leave_out(gram_metric(corners)).distance]
        [2.4, 3.0, 4.0]

    References:
        Lautrup et al. (1994), section 4.
    """
    gram = jnp.asarray(gram)
    ridge = default_ridge(gram, center) if ridge is None else ridge
    groups = None if groups is None else jnp.asarray(groups)
    return left_out_position(gram, inverse_metric(gram, ridge, center), groups, ridge, center)[0]


def place(
    gram: jax.Array,
    cross: jax.Array,
    squared_norms: jax.Array,
    ridge: jax.Array | float | None = None,
    center: bool = True,
) -> Position:
    """Places new examples relative to the space of the training examples.

    Args:
        gram: (p, p), the Gram matrix of the training examples.
        cross: (new, p), the products of new examples with those, about the same mean.
        squared_norms: (new,), the new examples' products with themselves.
        ridge: see `leave_out`.
        center: whether the Gram matrix was formed about the mean. Static under `jit`.

    Returns:
        A `Position` of arrays (new,).

    References:
        Lautrup et al. (1994), section 4.
    """
    inverse = inverse_metric(
        jnp.asarray(gram), default_ridge(gram, center) if ridge is None else ridge, center
    )
    return projected_position(jnp.matmul(cross, inverse, precision="highest"), cross, squared_norms)


def place_truncated(
    gram: jax.Array, cross: jax.Array, squared_norms: jax.Array, components: jax.Array | int
) -> Position:
    """Places new examples relative to the leading eigen-images.

    Args:
        gram: (p, p), the Gram matrix of the training examples.
        cross: (new, p), the products of new examples with those, about the same mean.
        squared_norms: (new,), the new examples' products with themselves.
        components: how many eigen-images span the space. It can be traced.

    Returns:
        A `Position` of arrays (new,).
    """
    images = image_coefficients(decompose(gram)) * (jnp.arange(len(gram)) < components)[None]
    along = jnp.matmul(cross, images, precision="highest")
    leverage = jnp.sum(along**2 * jnp.sum(images**2, axis=0)[None], axis=1)
    return position(squared_norms - jnp.sum(along**2, axis=1), squared_norms, leverage)


def leave_out_truncated(
    gram: jax.Array,
    components: jax.Array | int,
    groups: jax.Array | None = None,
    center: bool = True,
    chunk: int = 16,
) -> Position:
    """Places each example relative to the leading eigen-images of the others.

    No closed form is known, so each example costs an eigendecomposition. Residuals from the eigen-images of
    all examples are no substitute: they are far too small.

    Args:
        gram: (p, p), the Gram matrix of the training examples.
        components: how many eigen-images span the space. It can be traced.
        groups: see `leave_out`.
        center: whether the Gram matrix was formed about the mean. Static under `jit`.
        chunk: the examples that are vmapped together.

    Returns:
        A `Position` of arrays (p,).
    """

    gram = jnp.asarray(gram)

    def one(index: jax.Array, others: jax.Array) -> Position:
        others = others.astype(gram.dtype)
        metric = center_metric(gram, others) if center else gram
        found = place_truncated(
            metric * jnp.outer(others, others),
            (metric[index] * others)[None],
            metric[index, index][None],
            components,
        )
        return Position(*(value[0] for value in found))

    # Whole chunks only: a ragged tail would be a second copy of the program.
    rows = jnp.arange(len(gram) + -len(gram) % chunk) % len(gram)
    others = ~_same_group(groups, len(gram))
    found = jax.lax.map(lambda row: one(row, others[row]), rows, batch_size=chunk)
    return Position(*(value[: len(gram)] for value in found))


def exceeds_largest(left_out: jax.Array, new: jax.Array) -> jax.Array:
    """The paper's alarm, which sounds for a score above every one that training gave.

    Args:
        left_out: (p,), a score of each training example, such as its elevation from `leave_out`.
        new: (new,), the same score of new examples.

    Returns:
        (new,), True for an alarm.
    """
    return new > left_out.max()


def p_value(left_out: jax.Array, new: jax.Array) -> jax.Array:
    """The significance test: (1 + the number of training scores at least as large) / (p + 1).

    It assumes only that the examples are exchangeable. The paper's alarm is its smallest value.

    Args:
        left_out: (p,), a score of each training example, from `leave_out`.
        new: (new,), the same score of new examples.

    Returns:
        (new,) p-values.
    """
    return (1 + jnp.sum(left_out[None] >= new[:, None], axis=1)).astype(left_out.dtype) / (len(left_out) + 1)


def exact_p_value(gram: jax.Array, cross: jax.Array, squared_norms: jax.Array) -> jax.Array:
    """The exact conformal p-value of each new example's distance, for a centred Gram matrix of rank p - 1.

    `p_value` is slightly conservative, since the training examples were measured against one example
    fewer. Here their distances are updated as if the new example had joined them.

    Args:
        gram: (p, p), the Gram matrix of the training examples.
        cross: (new, p), the products of new examples with those, about the same mean.
        squared_norms: (new,), the new examples' products with themselves.

    Returns:
        (new,) p-values.
    """
    inverse = inverse_metric(jnp.asarray(gram))
    coefficients = jnp.matmul(cross, inverse, precision="highest")
    squared_distance = projected_position(coefficients, cross, squared_norms).distance[:, None] ** 2
    farther = jnp.diag(inverse)[None] * squared_distance + (coefficients + 1 / len(gram)) ** 2 <= 1
    return (1 + farther.sum(axis=1)).astype(gram.dtype) / (len(gram) + 1)


def _same_group(groups: jax.Array | None, examples: int) -> jax.Array:
    labels = jnp.arange(examples) if groups is None else jnp.asarray(groups)
    return labels[:, None] == labels[None]
