"""The network of Lautrup et al., eq. 1. Its forward pass takes NumPy arrays too, and imports no JAX."""

from typing import NamedTuple

from mws.core.arrays import Array, matmul, namespace


class Network(NamedTuple):
    """One tanh layer and a linear output.

    The inputs may be voxels, eigen-coordinates, or rows of the Gram matrix. In the last case
    `hidden_weights` are the paper's gammas.
    """

    hidden_weights: Array  # (units, inputs)
    hidden_bias: Array  # (units,)
    output_weights: Array  # (outputs, units)
    output_bias: Array  # (outputs,)


def hidden_activations(network: Network, inputs: Array) -> Array:
    """Returns the hidden layer's activations, shape (examples, units)."""
    return namespace(inputs, *network).tanh(matmul(inputs, network.hidden_weights.T) + network.hidden_bias)


def forward(network: Network, inputs: Array) -> Array:
    """Returns the outputs, shape (examples, outputs)."""
    return read_out(network, hidden_activations(network, inputs))


def read_out(network: Network, hidden: Array) -> Array:
    """Returns the outputs for hidden activations of shape (examples, units)."""
    return matmul(hidden, network.output_weights.T) + network.output_bias


def init_network(key: Array, inputs: Array, units: int = 3, outputs: int = 1) -> Network:
    """Returns a small random net whose hidden weights lie in the span of `inputs` (examples, inputs).

    The weights are random mixtures of the examples, so one key gives the same function whether the
    inputs are voxels or eigen-coordinates.
    """
    import jax
    import jax.numpy as jnp

    mixtures, output_weights = jnp.split(
        jax.random.normal(key, (units, len(inputs) + outputs), inputs.dtype), [len(inputs)], axis=1
    )
    weights = matmul(mixtures, inputs)
    spread = jnp.sqrt(jnp.mean(matmul(weights, inputs.T) ** 2, axis=1, keepdims=True))
    return Network(
        0.3 * weights / jnp.where(spread > 0, spread, 1),
        jnp.zeros(units, inputs.dtype),
        0.5 * output_weights.T,
        jnp.zeros(outputs, inputs.dtype),
    )


def drop_dead_units(network: Network, mask: Network) -> tuple[Network, Network]:
    """Prunes units with no live input or no live output, leaving the net's function as it was.

    A unit with no input is a constant, which moves into the output bias.
    """
    xp = namespace(*network, *mask)
    fed, used = mask.hidden_weights.any(axis=1), mask.output_weights.any(axis=0)
    live = fed & used
    constant = xp.sum(network.output_weights * xp.where(fed, 0, xp.tanh(network.hidden_bias))[None], axis=1)
    mask = Network(
        mask.hidden_weights & live[:, None],
        mask.hidden_bias & live,
        mask.output_weights & live[None],
        mask.output_bias | (constant != 0),
    )
    network = network._replace(output_bias=network.output_bias + constant)
    return Network(*(xp.where(alive, leaf, 0) for leaf, alive in zip(network, mask, strict=True))), mask


def input_importance(network: Network, inputs: Array) -> Array:
    """Returns each input's summed |output weight × hidden weight| times its spread; zero if it is unused."""
    reach = abs(network.output_weights).sum(axis=0)[:, None] * abs(network.hidden_weights)
    return reach.sum(axis=0) * inputs.std(axis=0)
