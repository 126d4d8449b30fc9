"""Training with any optax optimiser: any pytree under a mask, and eq. 1 in its three parametrisations."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from mws.core.least_squares import solve_output_weights
from mws.core.masks import apply_mask
from mws.core.network import Network, forward, read_out
from mws.core.objective import Objective, squared_error
from mws.core.trees import Parameters, PyTree, is_parameter


class MaskedState(NamedTuple):
    """The mask is saved with the state. Prune further with `state._replace(mask=...)`."""

    mask: PyTree
    inner: optax.OptState


class Trained(NamedTuple):
    """The parameters after the last step, and the cost before each step.

    Attributes:
        params: the parameters.
        costs: (steps,).
    """

    params: PyTree
    costs: jax.Array


def keep_pruned(
    optimizer: optax.GradientTransformation, mask: PyTree
) -> optax.GradientTransformationExtraArgs:
    """Wraps an optimiser so that pruned parameters stay exactly zero, whatever momentum or noise it adds.

    Their gradients are hidden from it too, so clipping and line searches see only the live parameters.

    Args:
        optimizer: any optax optimiser.
        mask: True for the live parameters, in their structure and shapes.

    Returns:
        An optax optimiser, whose state holds the mask as `state.mask`.

    Examples:
        >>> import jax.numpy as jnp, optax
        >>> from mws.core import keep_pruned
        >>> weights = jnp.array([1.0, 0.0])
        >>> optimizer = keep_pruned(optax.sgd(0.5), weights != 0)
        >>> updates, _ = optimizer.update(jnp.ones(2), optimizer.init(weights), weights)
        >>> optax.apply_updates(weights, updates).tolist()
        [0.5, 0.0]
    """
    inner = optax.with_extra_args_support(optimizer)

    def update(
        updates: PyTree, state: MaskedState, params: PyTree = None, **extra: Any
    ) -> tuple[PyTree, MaskedState]:
        if "grad" in extra:
            extra["grad"] = apply_mask(extra["grad"], state.mask)
        if "value_fn" in extra:
            value = extra["value_fn"]
            # `wraps` keeps the signature, from which optax learns what else to pass.
            extra["value_fn"] = functools.wraps(value)(
                lambda at, **more: value(apply_mask(at, state.mask), **more)
            )
        updates, inner_state = inner.update(apply_mask(updates, state.mask), state.inner, params, **extra)
        if params is None:
            return apply_mask(updates, state.mask), MaskedState(state.mask, inner_state)
        updates = jax.tree.map(
            lambda alive, step, leaf: jnp.where(alive, step, -leaf), state.mask, updates, params
        )
        return updates, MaskedState(state.mask, inner_state)

    return optax.GradientTransformationExtraArgs(lambda params: MaskedState(mask, inner.init(params)), update)


def train(
    cost: Callable[[PyTree], jax.Array],
    params: PyTree,
    optimizer: optax.GradientTransformation,
    steps: int,
    mask: PyTree = None,
    *,
    value_and_gradient: Callable[[PyTree], tuple[jax.Array, PyTree]] | None = None,
    after_step: Callable[[PyTree], PyTree] = lambda params: params,
) -> Trained:
    """Takes full-batch steps on a cost, in one `lax.scan`. Line searches such as L-BFGS work.

    Args:
        cost: maps the parameters to a scalar.
        params: any pytree. Its floating-point leaves are trained.
        optimizer: any optax optimiser.
        steps: the number of steps.
        mask: True for the live parameters, in the shapes of `params`. The others stay zero.
        value_and_gradient: replaces `jax.value_and_grad(cost)`.
        after_step: edits the parameters after every step.

    Returns:
        `(params, costs)`, with the cost before each step.
    """
    whole = params if mask is None else apply_mask(params, mask)

    def trainable(tree: PyTree) -> PyTree:
        return jax.tree.map(lambda leaf, value: value if is_parameter(leaf) else None, whole, tree)

    def rejoined(point: PyTree) -> PyTree:
        return Parameters(whole).with_leaves(jax.tree.leaves(point))

    def cost_at(point: PyTree) -> jax.Array:
        return cost(rejoined(point))

    rule = (
        optax.with_extra_args_support(optimizer) if mask is None else keep_pruned(optimizer, trainable(mask))
    )

    def step(
        carry: tuple[PyTree, optax.OptState], _: None
    ) -> tuple[tuple[PyTree, optax.OptState], jax.Array]:
        params, state = carry
        if value_and_gradient:
            value, gradient = value_and_gradient(rejoined(params))
            gradient = trainable(gradient)
        else:
            value, gradient = jax.value_and_grad(cost_at)(params)
        updates, state = rule.update(gradient, state, params, value=value, grad=gradient, value_fn=cost_at)
        return (trainable(after_step(rejoined(optax.apply_updates(params, updates)))), state), value

    params = trainable(whole)
    (params, _), costs = jax.lax.scan(step, (params, rule.init(params)), length=steps)
    return Trained(rejoined(params), costs)


def train_weights(
    network: Network,
    inputs: jax.Array,
    targets: jax.Array,
    optimizer: optax.GradientTransformation,
    steps: int,
    decay: jax.Array | float = 0.0,
    solve_output: bool = False,
) -> Trained:
    """Trains the net of eq. 1 on the examples themselves, or on their eigen-coordinates.

    From a start inside the signal space, descent with or without momentum follows one trajectory in both.
    Optimisers that scale each parameter, such as Adam, do not.

    Args:
        network: the net.
        inputs: (examples, inputs).
        targets: (examples, outputs).
        optimizer: any optax optimiser.
        steps: the number of full-batch steps.
        decay: the weight decay, beside half the summed squared error.
        solve_output: whether to set the output layer to its global minimum after every step.

    Returns:
        `(params, costs)`, with the cost before each step.
    """
    cost = Objective(forward, inputs, targets, decay=decay).cost
    return train(
        cost, network, optimizer, steps, after_step=_output_rule(inputs, targets, decay, solve_output)
    )


def train_gammas(
    network: Network,
    gram: jax.Array,
    targets: jax.Array,
    optimizer: optax.GradientTransformation,
    steps: int,
    decay: jax.Array | float = 0.0,
    *,
    paper_rule: bool = False,
    solve_output: bool = False,
) -> Trained:
    """Trains the net of eq. 1 on the Gram matrix, with one weight for each example.

    By default the gammas follow `weight_descent_gradient`, and so the trajectory of `train_weights`.

    Args:
        network: a net whose `hidden_weights` (units, p) are the gammas.
        gram: (p, p), the Gram matrix of the training examples.
        targets: (examples, outputs).
        optimizer: any optax optimiser.
        steps: the number of full-batch steps.
        decay: the weight decay, beside half the summed squared error.
        paper_rule: follow the true gradient in the gammas, as the paper does and line searches need. That is
            the same step multiplied by the metric, which squares the condition number.
        solve_output: whether to set the output layer to its global minimum after every step.

    Returns:
        `(params, costs)`, with the cost before each step.

    References:
        Lautrup et al. (1994), section 2.
    """

    def cost(point: Network) -> jax.Array:
        return gamma_cost(point, gram, targets, decay)

    def as_weights(point: Network) -> tuple[jax.Array, Network]:
        return weight_descent_gradient(point, gram, targets, decay)

    rule, after = None if paper_rule else as_weights, _output_rule(gram, targets, decay, solve_output)
    return train(cost, network, optimizer, steps, value_and_gradient=rule, after_step=after)


def gamma_cost(
    network: Network, gram: jax.Array, targets: jax.Array, decay: jax.Array | float = 0.0
) -> jax.Array:
    """Returns the cost of the weights that the gammas stand for: their squared norm is gamma' g gamma."""
    return _cost_at(_products(network, gram), network, targets, decay)


def weight_descent_gradient(
    network: Network, gram: jax.Array, targets: jax.Array, decay: jax.Array | float = 0.0
) -> tuple[jax.Array, Network]:
    """Returns the cost, and its gradient in the weights written as gammas: decay gamma - c.

    Args:
        network: a net whose `hidden_weights` (units, p) are the gammas.
        gram: (p, p), the Gram matrix of the training examples.
        targets: (p, outputs).
        decay: the weight decay.

    Returns:
        The cost, and a `Network` of gradients.

    References:
        Lautrup et al. (1994), eq. 2.
    """
    products = _products(network, gram)
    value, (by_product, gradient) = jax.value_and_grad(_cost_at, (0, 1))(products, network, targets, decay)
    # The decay term is bilinear in the products and the gammas, so half of it is in `by_product` already.
    return value, gradient._replace(hidden_weights=by_product + 0.5 * decay * network.hidden_weights)


def _products(network: Network, gram: jax.Array) -> jax.Array:
    return jnp.matmul(network.hidden_weights, gram, precision="highest")


def _cost_at(
    products: jax.Array, network: Network, targets: jax.Array, decay: jax.Array | float
) -> jax.Array:
    outputs = read_out(network, jnp.tanh(products.T + network.hidden_bias[None]))
    squared_norm = jnp.sum(products * network.hidden_weights) + sum(jnp.sum(leaf**2) for leaf in network[1:])
    return jnp.sum(squared_error(outputs, targets)) + 0.5 * decay * squared_norm


def _output_rule(
    inputs: jax.Array, targets: jax.Array, decay: jax.Array | float, solve: bool
) -> Callable[[Network], Network]:
    return lambda network: solve_output_weights(network, inputs, targets, decay) if solve else network
