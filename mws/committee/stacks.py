"""Trains the members of a committee. Nets that share their code form a stack, which compiles once."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mws.committee.member import Member
from mws.committee.net import Net, Products, net_outputs
from mws.committee.problem import Problem
from mws.core import ridge
from mws.core.arrays import center_metric, center_rows, matmul
from mws.core.batching import map_each


def trained_members(members: Sequence[Member], views: int) -> list[Member]:
    """Says which member each of a committee's nets belongs to.

    Args:
        members: the records that `fit` was given.
        views: the number of Gram matrices that it was given.

    Returns:
        A member for each row of `Fitted.weights`.
    """
    return [slot.member for stack in _stacks(members, views) for slot in stack]


class _Slot(NamedTuple):
    """One net to train."""

    member: Member
    setting: Any
    view: int  # the view's rank so far, or the index of a learned view


def _stacks(members: Sequence[Member], views: int) -> list[list[_Slot]]:
    """Groups the nets that share their code, and so can be one loop or one batch."""
    stacks: dict[Any, list[_Slot]] = {}
    learned = 0
    for member in members:
        indices = range(min(member.views or views, views))
        if member.learn_view:
            indices = range(learned, learned := learned + (member.views or 1))
        slots = [_Slot(member, setting, index) for index in indices for setting in member.settings]
        stacks.setdefault((member.train, bool(member.learn_view)), []).extend(slots)
    return list(stacks.values())


def train_members(
    shared: Problem, members: tuple[Member, ...], grams: jax.Array, plain: int, learned: jax.Array | None
) -> tuple[tuple[Net, ...], jax.Array, jax.Array, jax.Array]:
    """Trains the stacks in turn, each on the views that have done best so far.

    Returns their nets, and each net's view, outputs and held-out outputs. `grams` ends with the learned
    views.
    """
    mask, targets = shared.mask, shared.targets
    centred, sizes = jax.vmap(normalised, (0, None))(grams, mask)

    def start(gram: jax.Array) -> tuple[ridge.Basis, ridge.TunedRidge]:
        basis = shared.diagonalise(gram)
        return basis, shared.tune_ridge(basis, targets)

    starts = map_each(start, centred[:plain])
    view_errors = jnp.nan_to_num(jnp.sum(starts[1].residuals ** 2, axis=(1, 2)), nan=jnp.inf)

    def train_one(member: Member, row: tuple[Any, ...]) -> tuple[Any, ...]:
        view, setting, number = row
        problem = dataclasses.replace(shared, gram=centred[view], key=jax.random.fold_in(shared.key, number))
        if learned is not None and member.learn_view:
            refit_grams = learned[view - plain].astype(mask.dtype)
            problem = dataclasses.replace(
                problem, refit_grams=jax.vmap(normalised)(refit_grams, shared.masks)[0]
            )
        else:
            basis, tuned = jax.tree.map(lambda leaf: leaf[view], starts)
            problem = dataclasses.replace(problem, basis=basis, tuned=tuned)
        net, held_out = member.train(problem, setting)
        outputs = net_outputs(net, Products(problem.gram, problem.gram.diagonal()))
        return _on_given_gram(net, grams[view], mask, sizes[view]), view, outputs, held_out

    results = []
    for stack in _stacks(members, plain):
        member, places = stack[0].member, np.array([slot.view for slot in stack])
        views = plain + places if member.learn_view else jnp.argsort(view_errors)[places]
        settings = jax.tree.map(
            lambda *values: _column(values, mask.dtype), *(slot.setting for slot in stack)
        )
        numbers = np.arange(len(stack), dtype=np.uint32)
        results.append(map_each(functools.partial(train_one, member), (views, settings, numbers)))
        errors = jnp.sum(mask[None, :, None] * (results[-1][3] - targets[None]) ** 2, axis=(1, 2))
        view_errors = view_errors.at[views].min(jnp.nan_to_num(errors, nan=jnp.inf), mode="drop")
    nets, *columns = zip(*results, strict=True)
    views, outputs, held_out = map(jnp.concatenate, columns)
    return nets, views, outputs, held_out


def _column(values: Sequence[Any], dtype: Any) -> np.ndarray:
    column = np.array(values)
    return column.astype(dtype) if column.dtype.kind == "f" else column


def normalised(gram: jax.Array, mask: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns the Gram matrix about the training mean, over its mean training diagonal, and that mean."""
    centred = center_metric(gram, mask)
    size = matmul(mask, centred.diagonal()) / mask.sum()
    size = jnp.where(size > 0, size, 1)
    return centred / size, size


def _on_given_gram(net: Net, gram: jax.Array, mask: jax.Array, size: jax.Array) -> Net:
    """Rewrites a net on the normalised Gram matrix as the same function of the matrix as it was given."""
    mean_row = matmul(mask, gram) / mask.sum()

    def path(coefficients: jax.Array) -> tuple[jax.Array, jax.Array]:
        # Coefficients that sum to zero ignore the centre of the columns, and a bias takes that of the rows.
        coefficients = center_rows(coefficients, mask) / size
        return coefficients, matmul(mean_row, coefficients)

    if net.linear is not None:
        linear, shift = path(net.linear)
        net = net._replace(linear=linear, bias=net.bias - shift)
    if hidden := net.hidden:
        gammas, shift = path(hidden.hidden_weights.T)
        net = net._replace(
            hidden=hidden._replace(hidden_weights=gammas.T, hidden_bias=hidden.hidden_bias - shift)
        )
    if (kernel := net.kernel) and kernel.projection is None:
        scaled = kernel._replace(coefficients=kernel.coefficients / size, sharpness=kernel.sharpness / size)
        net = net._replace(kernel=scaled._replace(anchors=gram.diagonal()))
    elif kernel and kernel.projection is not None:
        projection, shift = path(kernel.projection)
        net = net._replace(
            kernel=kernel._replace(projection=projection, anchors=kernel.anchors + shift[None])
        )
    return net
