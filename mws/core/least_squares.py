"""Second-order training for squared error."""

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_factor, cho_solve

from mws.core.curvature import output_jacobian
from mws.core.masks import apply_mask, full_mask
from mws.core.network import Network, hidden_activations
from mws.core.objective import Objective, squared_error
from mws.core.trees import Parameters, PyTree
from mws.errors import InputError

_STEP_LENGTHS = (0.0, 1.0, 0.5, 0.25, 1 / 16)
_DAMPING_FACTORS = (30.0, 0.2, 1.0, 3.0, 10.0)  # by the step length that won


def solve_output_weights(
    network: Network,
    inputs: jax.Array,
    targets: jax.Array,
    decay: jax.Array | float = 0.0,
    weights: jax.Array | float = 1.0,
) -> Network:
    """Sets the output weights and bias to the global minimum of the cost, which is quadratic in them.

    Where the minimum is not unique, as with two equal units and no decay, this is the shortest solution.

    Args:
        network: the net, whose hidden layer stays as it is.
        inputs: (examples, inputs).
        targets: (examples, outputs).
        decay: the weight decay, beside half the summed squared error.
        weights: a scalar or (examples,), which weighs the examples.

    Returns:
        The net with its new output layer.

    References:
        Lautrup et al. (1994), section 2.
    """
    design = jnp.pad(hidden_activations(network, inputs), ((0, 0), (0, 1)), constant_values=1)
    root = jnp.sqrt(jnp.broadcast_to(weights, len(design)).astype(design.dtype))[:, None]
    size = design.shape[1]
    stacked = jnp.concatenate([root * design, decay**0.5 * jnp.eye(size, dtype=design.dtype)])
    wanted = jnp.pad(root * targets.reshape(len(design), -1), ((0, size), (0, 0)))
    with jax.default_matmul_precision("highest"):
        solution = jnp.linalg.pinv(stacked) @ wanted
    return network._replace(output_weights=solution[:-1].T, output_bias=solution[-1])


def levenberg_marquardt(objective: Objective, params: PyTree, mask: PyTree = None, steps: int = 30) -> PyTree:
    """Minimises a squared-error cost over the live parameters. No step raises the cost.

    A step solves one system whose size is the lesser of the parameters and examples × outputs.

    Args:
        objective: with the default loss, `squared_error`.
        params: any pytree, from which to start.
        mask: True for the live parameters, in the shapes of `params`. The default is all.
        steps: how many steps to take. About five retrain a net after pruning.

    Returns:
        The trained parameters.
    """
    if objective.loss is not squared_error:
        raise InputError("Levenberg-Marquardt needs the squared error. Train other losses with `train`.")
    mask = full_mask(params) if mask is None else mask
    space = Parameters(apply_mask(params, mask))
    start, unravel = space.vector(), space.with_vector
    dtype = start.dtype
    alive = space.ravel(mask).astype(dtype)
    decay = space.ravel(objective.decay).astype(dtype)
    lengths, factors = jnp.array(_STEP_LENGTHS, dtype), jnp.array(_DAMPING_FACTORS, dtype)
    tiny = float(jnp.finfo(dtype).eps) ** 0.5

    def step(_: int, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        flat, damping = state
        jacobian = output_jacobian(objective.predict, unravel(flat), objective.inputs)
        root = jnp.sqrt(jnp.broadcast_to(objective.weights, len(jacobian)).astype(dtype))
        jacobian = (root[:, None, None] * jacobian * alive[None, None]).reshape(-1, flat.size)
        gradient = alive * jax.grad(lambda point: objective.cost(unravel(point)))(flat)
        scale = jnp.sum(jacobian**2) / jnp.maximum(alive.sum(), 1) + tiny
        direction = _solve_normal_equations(jacobian, decay + damping * scale, gradient)
        trials = flat[None] - lengths[:, None] * jnp.where(jnp.isfinite(direction), direction, 0)[None]
        costs = jax.vmap(lambda point: objective.cost(unravel(point)))(trials)
        best = jnp.argmin(jnp.where(jnp.isnan(costs), jnp.inf, costs))
        return trials[best], jnp.clip(damping * factors[best], tiny, 1 / tiny)

    with jax.default_matmul_precision("highest"):
        return unravel(jax.lax.fori_loop(0, steps, step, (start, jnp.array(1e-3, dtype)))[0])


def _solve_normal_equations(jacobian: jax.Array, diagonal: jax.Array, gradient: jax.Array) -> jax.Array:
    """Solves (J'J + diag(diagonal)) x = gradient, through the rows of J if they are fewer."""
    rows, size = jacobian.shape
    if rows >= size:
        return cho_solve(cho_factor(jacobian.T @ jacobian + jnp.diag(diagonal), lower=True), gradient)
    scaled = jacobian / diagonal[None]
    factor = cho_factor(scaled @ jacobian.T + jnp.eye(rows, dtype=jacobian.dtype), lower=True)
    return gradient / diagonal - cho_solve(factor, scaled @ gradient) @ scaled
