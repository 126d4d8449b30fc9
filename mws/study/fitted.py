"""A fitted committee, and its outputs from products with the training examples. NumPy only.

Evaluation reads those products from the Gram matrix and a saved model computes them, but both predict here.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mws.compute.blocks import Columns
from mws.compute.lazy import some_columns, transformed
from mws.core.wide import distances_between, distances_from, wide_metric, wide_slope
from mws.errors import InputError
from mws.study.design import class_scores


class View(NamedTuple):
    """A preprocessing: `transform` of each example, then `columns` of that, each times its `scale`."""

    transform: str
    scale: np.ndarray  # (columns,), such that the centred training examples have a mean squared norm of one
    squared_norms: np.ndarray  # (p,), of those examples
    columns: np.ndarray | None = None

    def of(self, transformed_examples: Columns) -> Columns:
        chosen = some_columns(transformed_examples, self.columns)
        return transformed(chosen, lambda block, columns: np.multiply(block, self.scale[columns], block))


class Products(NamedTuple):
    """New examples in one view, about the training mean."""

    cross: np.ndarray  # (new, p)
    squared_norms: np.ndarray  # (new,)


class Hidden(NamedTuple):
    """The tanh layer of eq. 1."""

    gammas: np.ndarray  # (p, units)
    bias: np.ndarray  # (units,)
    output_weights: np.ndarray  # (units, outputs)


class Wide(NamedTuple):
    """An infinitely wide layer, on distances in the view or after a projection of it."""

    coefficients: np.ndarray  # (p, outputs)
    sharpness: float
    rough: bool = False
    projection: np.ndarray | None = None  # (p, k), from products to points
    anchors: np.ndarray | None = None  # (p, k), the training examples' points

    def distances(self, new: Products, view: View) -> np.ndarray:
        if self.projection is None:
            return distances_from(new.cross, new.squared_norms, view.squared_norms)
        return distances_between(new.cross @ self.projection, self.anchors)


class Pruning(NamedTuple):
    """How a pruned net was reached, and its weights on the eigen-coordinates."""

    parameters: np.ndarray  # (rounds,)
    training_error: np.ndarray
    validation_error: np.ndarray
    selected: int
    hidden_weights: np.ndarray  # (units, components); exactly zero where pruned
    spread: np.ndarray  # (components,): the coordinates' standard deviations


class Member(NamedTuple):
    """One net. Its output is the sum of a bias and of the paths that it has."""

    kind: str
    view: str
    bias: np.ndarray  # (outputs,)
    linear: np.ndarray | None = None  # (p, outputs)
    hidden: Hidden | None = None
    wide: Wide | None = None
    pruning: Pruning | None = None


class Committee(NamedTuple):
    """Members that predict standardised targets, and what turns their blend into an answer."""

    members: tuple[Member, ...]
    views: dict[str, View]
    weights: np.ndarray  # (members, outputs); each column sums to one
    target_mean: np.ndarray  # (outputs,)
    target_scale: np.ndarray  # (outputs,)
    errors: np.ndarray  # (p, outputs): the sizes of the held-out residuals, ascending
    tried: np.ndarray  # "kind on view" of every member that was trained
    varying: np.ndarray | None = None  # the indices of the inputs that vary in training; None is all
    temperature: float | None = None  # class probabilities = softmax((scores + offsets) / temperature)
    offsets: np.ndarray | None = None  # (classes,)


def member_outputs(member: Member, view: View, new: Products) -> np.ndarray:
    """Returns standardised outputs (new, outputs)."""
    outputs = np.tile(member.bias, (len(new.cross), 1))
    if member.linear is not None:
        outputs += new.cross @ member.linear
    if hidden := member.hidden:
        outputs += np.tanh(new.cross @ hidden.gammas + hidden.bias) @ hidden.output_weights
    if wide := member.wide:
        outputs += wide_metric(wide.distances(new, view), wide.sharpness, wide.rough) @ wide.coefficients
    return outputs


def member_gradient(member: Member, view: View, new: Products) -> tuple[np.ndarray, np.ndarray]:
    """Returns one example's gradient in the view, as coefficients of the centred training examples
    (p, outputs) and of the centred example itself (outputs,)."""
    of_training, of_itself = np.zeros((new.cross.shape[1], len(member.bias))), np.zeros(len(member.bias))
    if member.linear is not None:
        of_training += member.linear
    if hidden := member.hidden:
        slopes = 1 - np.tanh(new.cross @ hidden.gammas + hidden.bias) ** 2
        of_training += (hidden.gammas * slopes) @ hidden.output_weights
    if wide := member.wide:
        pulls = 2 * wide_slope(wide.distances(new, view), wide.sharpness, wide.rough).T * wide.coefficients
        if wide.projection is None:
            return of_training - pulls, pulls.sum(axis=0)
        of_training += wide.projection @ (new.cross @ wide.projection - wide.anchors).T @ pulls
    return of_training, of_itself


def committee_outputs(committee: Committee, new: Mapping[str, Products]) -> np.ndarray:
    """Returns the predicted targets or class indicators (new, outputs), from the products in each view."""
    blend = sum(
        weights * member_outputs(member, committee.views[member.view], new[member.view])
        for member, weights in zip(committee.members, committee.weights, strict=True)
    )
    return committee.target_mean + committee.target_scale * blend


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def probabilities(committee: Committee, outputs: np.ndarray) -> np.ndarray:
    """Returns calibrated class probabilities (new, classes)."""
    return softmax((class_scores(outputs) + committee.offsets) / committee.temperature)


def interval_radius(committee: Committee, level: float) -> np.ndarray:
    """Returns the conformal half-width (outputs,) of a prediction interval."""
    if not 0 < level < 1:
        raise InputError(f"The interval's level is {level}. Give a coverage between 0 and 1, such as 0.9.")
    count = len(committee.errors)
    rank = int(np.ceil(level * (count + 1) - 1e-9))
    if rank <= count:
        return committee.errors[max(rank, 1) - 1]
    # The largest residual covers count / (count + 1). Beyond it, assume an exponential tail.
    return committee.errors[-1] * np.log(1 - level) / -np.log(count + 1)
