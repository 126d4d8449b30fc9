"""Trains the network of eq. 1 by Gauss-Newton on the Gram matrix: one p × p Cholesky solve a step.

The net has a linear path beside its tanh units, so ridge regression is the case of silent units. Its
linearisation is ridge regression too, on the tangent kernel, so no step ever sees an input.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from mws.core.arrays import center_metric, center_rows, matmul
from mws.core.network import Network, forward
from mws.core.ridge import ridge_solver

STEP_LENGTHS = (1, 0.5, 0.25, 0.1, 0.03, 0)


class DualNet(NamedTuple):
    """A net with one output, whose weights are coefficients of the examples."""

    linear: jax.Array  # (p,)
    gammas: jax.Array  # (p, units)
    hidden_bias: jax.Array  # (units,)
    output_weights: jax.Array  # (units,)
    output_bias: jax.Array  # ()

    @property
    def network(self) -> Network:
        """All but the linear path, as the net of eq. 1 on rows of the Gram matrix."""
        return Network(self.gammas.T, self.hidden_bias, self.output_weights[None], self.output_bias[None])


class Prior(NamedTuple):
    """Variances. Those of the hidden biases and the output weights are one."""

    noise: jax.Array
    linear: jax.Array
    hidden: jax.Array


class Style(NamedTuple):
    """How a net differs from tuned ridge regression. All are traced, so styles share one program."""

    noise: float  # variances as multiples of ridge's
    linear: float
    hidden: float
    along_ridge: float  # the starting units' spread along the ridge solution
    at_random: float  # and along random directions that ridge can resolve
    from_ridge: bool  # start with ridge on the linear path and silent units, or the other way round
    steps: int


def dual_forward(net: DualNet, metric: jax.Array) -> jax.Array:
    """Runs the net of eq. 1, beside its linear path, on rows of the Gram matrix.

    Args:
        net: from `fit_dual_net`.
        metric: (new, p) products with the training examples.

    Returns:
        The outputs (new,).
    """
    return matmul(metric, net.linear) + forward(net.network, metric)[:, 0]


def dual_cost(
    net: DualNet, metric: jax.Array, targets: jax.Array, mask: jax.Array, prior: Prior
) -> jax.Array:
    """Returns twice the negative log posterior. The decay is on the weights, not on their coefficients."""
    return (
        matmul(mask, (targets - dual_forward(net, metric)) ** 2) / prior.noise
        + matmul(net.linear, matmul(metric, net.linear)) / prior.linear
        + jnp.sum(net.gammas * matmul(metric, net.gammas)) / prior.hidden
        + jnp.sum(net.hidden_bias**2 + net.output_weights**2)
    )


def gauss_newton_proposal(
    net: DualNet, metric: jax.Array, targets: jax.Array, mask: jax.Array, prior: Prior
) -> DualNet:
    """Returns the minimum of the cost for the net's linearisation."""
    net_inputs = matmul(metric, net.gammas) + net.hidden_bias[None]
    hidden = jnp.tanh(net_inputs)
    slopes = (1 - hidden**2) * net.output_weights[None]
    tangent = (
        prior.linear * metric
        + matmul(slopes, slopes.T) * (prior.hidden * metric + 1)
        + matmul(hidden, hidden.T)
    )
    shifted = targets + jnp.sum(slopes * net_inputs, axis=1)
    solution = ridge_solver(tangent, mask, prior.noise)(shifted[:, None])[:, 0]
    return DualNet(
        linear=prior.linear * solution,
        gammas=prior.hidden * solution[:, None] * slopes,
        hidden_bias=matmul(solution, slopes),
        output_weights=matmul(solution, hidden),
        output_bias=matmul(mask, shifted - matmul(tangent, solution)) / mask.sum(),
    )


def gauss_newton(
    net: DualNet, metric: jax.Array, targets: jax.Array, mask: jax.Array, prior: Prior, steps: int | jax.Array
) -> DualNet:
    """Takes steps toward the proposal, each of the best of a few lengths, so the cost never rises."""
    lengths = jnp.asarray(STEP_LENGTHS, metric.dtype)

    def step(_: jax.Array, net: DualNet) -> DualNet:
        proposal = jax.tree.map(jnp.nan_to_num, gauss_newton_proposal(net, metric, targets, mask, prior))

        def move(length: jax.Array) -> DualNet:
            return jax.tree.map(lambda old, new: old + length * (new - old), net, proposal)

        costs = jax.vmap(lambda length: dual_cost(move(length), metric, targets, mask, prior))(lengths)
        return move(lengths[jnp.nanargmin(costs)])

    return jax.lax.fori_loop(0, steps, step, net)


def fit_dual_net(
    noise: jax.Array,
    metric: jax.Array,
    targets: jax.Array,
    mask: jax.Array,
    decay: jax.Array,
    freedom: jax.Array,
    style: Style,
) -> DualNet:
    """Starts and trains a net whose scales all come from ridge regression on the rows in `mask`.

    Args:
        noise: (p + 2, units) standard normal numbers, which fix the start and the number of units.
        metric: (p, p) Gram matrix with a mean diagonal near one.
        targets: (p,), standardised.
        mask: (p,) ones and zeros.
        decay: ridge's decay.
        freedom: ridge's effective number of parameters, at least one.
        style: see `Style`.

    Returns:
        A net that takes rows of `metric` as they were given.
    """
    centred = center_metric(metric, mask)
    solve = ridge_solver(centred, mask, decay)
    first = solve(jnp.column_stack([targets, noise[2:]]))
    ridge = first[:, 0]
    directions = jnp.column_stack([ridge, solve(matmul(centred, first[:, 1:]))])
    spreads = jnp.sum(center_rows(matmul(centred, directions), mask) ** 2, axis=0) / mask.sum()
    directions *= jnp.where(spreads > 0, jax.lax.rsqrt(spreads), 0)[None]
    unit = matmul(directions[:, 0], matmul(centred, directions[:, 0])) / freedom + jnp.finfo(metric.dtype).eps
    prior = Prior(style.noise * decay * unit, style.linear * unit, style.hidden * unit)

    gains = jnp.sign(noise[0]) * (0.3 + 0.7 * jnp.abs(jnp.tanh(noise[0])))
    gammas = style.along_ridge * directions[:, :1] * gains[None] + style.at_random * directions[:, 1:]
    hidden_bias = noise[1] / 2
    hidden = center_rows(jnp.tanh(matmul(centred, gammas) + hidden_bias[None]), mask)
    # Regressing on each unit alone and sharing the credit is start enough, and needs no solve.
    alone = matmul(targets, hidden) / (jnp.sum(hidden**2, axis=0) + 0.1 * mask.sum()) / noise.shape[1]
    start = DualNet(
        linear=jnp.where(style.from_ridge, ridge, 0),
        gammas=gammas,
        hidden_bias=hidden_bias,
        output_weights=jnp.where(style.from_ridge, 0, alone),
        output_bias=matmul(mask, targets) / mask.sum(),
    )
    net = gauss_newton(start, centred, targets, mask, prior, style.steps)

    # Coefficients that sum to zero ignore the centre of the columns; the biases take that of the rows.
    weights = center_rows(jnp.column_stack([net.linear, net.gammas]), mask)
    shifts = matmul(matmul(mask, metric) / mask.sum(), weights)
    return DualNet(
        weights[:, 0],
        weights[:, 1:],
        net.hidden_bias - shifts[1:],
        net.output_weights,
        net.output_bias - shifts[0],
    )
