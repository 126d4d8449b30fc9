"""Where an example lies relative to a signal space.

These formulas take NumPy or JAX arrays and import neither, so that screening starts without JAX.
"""

from typing import Any, NamedTuple, TypeAlias

Array: TypeAlias = Any

RIDGE = 0.01  # below full rank, this share of the mean squared norm is added to the metric's diagonal


class Position(NamedTuple):
    """One value per example."""

    distance: Array  # from the space, not squared; with a ridge, it includes the penalty
    elevation: Array  # the angle with the space, in radians
    leverage: Array  # the squared distance inside the space, in units of the training spread


def position(squared_distance: Array, squared_norm: Array, leverage: Array) -> Position:
    """Returns the position that has these squares."""
    xp = squared_distance.__array_namespace__()

    def root(square: Array) -> Array:
        # Rounding can leave a square negative, and the root of zero has no finite gradient.
        return xp.where(square <= 0, 0, xp.sqrt(xp.where(square <= 0, 1, square)))

    distance, along = root(squared_distance), root(squared_norm - squared_distance)
    return Position(distance, xp.atan2(distance, xp.where(distance == 0, 1, along)), xp.maximum(leverage, 0))


def projected_position(coefficients: Array, cross: Array, squared_norms: Array) -> Position:
    """Places new examples, given the `coefficients = cross @ inverse` (new, p) of their projections."""
    return position(squared_norms - (coefficients * cross).sum(-1), squared_norms, (coefficients**2).sum(-1))


def left_out_position(
    gram: Array,
    same_group: Array,
    block_diagonal: Array,
    squared_coefficients: Array,
    ridge: Array,
    center: bool,
) -> Position:
    """Places each training example relative to the examples outside its group S.

    With P the inverse metric and M = inv(P[S, S]), `block_diagonal` (p,) is the diagonal of M, and
    `squared_coefficients` (p,) sums the squares of each row of M P[S, :]. `same_group` is (p, p).
    """
    squared_norm, leverage = gram.diagonal(), squared_coefficients - 1  # the example's own coefficient is 1
    if not center:
        return position(block_diagonal - ridge, squared_norm, leverage)
    others = (~same_group).sum(-1).astype(gram.dtype)
    with_group = (gram * same_group).sum(-1)
    squared_norm = squared_norm + 2 * with_group / others + (same_group * with_group).sum(-1) / others**2
    return position(block_diagonal - ridge * (1 + 1 / others), squared_norm, leverage - 1 / others)
