"""Where an example lies relative to a signal space (Lautrup et al., section 4), for NumPy or JAX arrays."""

from typing import NamedTuple

from mws.core.arrays import Array, center_metric, matmul, namespace, safe_sqrt

RIDGE = 0.01  # below full rank, this share of the mean squared norm is added to the metric's diagonal


class Position(NamedTuple):
    """Where some examples lie, with one value for each.

    Attributes:
        distance: from the space, not squared. With a ridge, it includes the penalty.
        elevation: the angle with the space, in radians.
        leverage: the squared distance inside the space, in units of the training spread.
    """

    distance: Array
    elevation: Array
    leverage: Array


def position(squared_distance: Array, squared_norm: Array, leverage: Array) -> Position:
    """Returns the position that has these squares."""
    xp = namespace(squared_distance)
    distance, along = safe_sqrt(squared_distance), safe_sqrt(squared_norm - squared_distance)
    return Position(distance, xp.atan2(distance, xp.where(distance == 0, 1, along)), xp.maximum(leverage, 0))


def ridge_for_rank(gram: Array, eigenvalues: Array, center: bool = True) -> Array:
    """Returns zero if no example lies in the space of the others, and otherwise 0.01 trace(gram) / p.

    `eigenvalues` are those that `eigenpairs` gives.
    """
    xp = namespace(gram)
    return xp.where(eigenvalues[-1 - center] > 0, 0, RIDGE * xp.trace(gram) / len(gram))


def inverse_metric(gram: Array, ridge: Array = 0.0, center: bool = True) -> Array:
    """Inverts gram + ridge I, which must have full rank; if centred, on the vectors that sum to zero."""
    xp = namespace(gram, ridge)
    regular = gram + ridge * xp.eye(len(gram), dtype=gram.dtype)
    if not center:
        return xp.linalg.inv(regular)
    # Centring leaves the constant vector with eigenvalue 0: lift it, and take it out of the inverse.
    inverse = xp.linalg.inv(regular + xp.trace(gram) / len(gram) ** 2)
    return center_metric(inverse, xp.ones(len(gram), gram.dtype))


def projected_position(coefficients: Array, cross: Array, squared_norms: Array) -> Position:
    """Places new examples, given the `coefficients = cross @ inverse` (new, p) of their projections."""
    return position(squared_norms - (coefficients * cross).sum(-1), squared_norms, (coefficients**2).sum(-1))


def left_out_position(
    gram: Array, inverse: Array, groups: Array | None, ridge: Array, center: bool = True
) -> tuple[Position, Array]:
    """Places each example relative to the examples outside its group, given the `inverse_metric`.

    Also returns coefficients (p, p): row i mixes the examples into what the others cannot make of example i.
    """
    xp = namespace(gram, inverse)
    if groups is None:
        same_group, own = xp.eye(len(gram), dtype=bool), 1 / inverse.diagonal()
        coefficients = own[:, None] * inverse
    else:
        same_group = groups[:, None] == groups[None]
        blocks = xp.linalg.inv(xp.where(same_group, inverse, 0))
        own, coefficients = blocks.diagonal(), matmul(blocks, inverse)
    squared_norm, leverage = (
        gram.diagonal(),
        (coefficients**2).sum(-1) - 1,
    )  # an example's own coefficient is 1
    if not center:
        return position(own - ridge, squared_norm, leverage), coefficients
    others = (~same_group).sum(-1).astype(gram.dtype)
    with_group = (gram * same_group).sum(-1)
    squared_norm = (
        squared_norm + 2 * with_group / others + (same_group * with_group[None]).sum(-1) / others**2
    )
    return position(own - ridge * (1 + 1 / others), squared_norm, leverage - 1 / others), coefficients
