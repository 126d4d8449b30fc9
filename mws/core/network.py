"""The network of Lautrup et al., eq. 1."""

from typing import NamedTuple

import jax
import jax.numpy as jnp


class Network(NamedTuple):
    """One tanh layer and a linear output.

    The inputs may be voxels, eigen-coordinates, or rows of the Gram matrix. In the last case
    `hidden_weights` are the paper's gammas.
    """

    hidden_weights: jax.Array  # (units, inputs)
    hidden_bias: jax.Array  # (units,)
    output_weights: jax.Array  # (outputs, units)
    output_bias: jax.Array  # (outputs,)


def hidden_activations(network: Network, inputs: jax.Array) -> jax.Array:
    """Returns the hidden layer's activations, shape (examples, units)."""
    return jnp.tanh(jnp.matmul(inputs, network.hidden_weights.T, precision="highest") + network.hidden_bias)


def forward(network: Network, inputs: jax.Array) -> jax.Array:
    """Returns the outputs, shape (examples, outputs)."""
    return read_out(network, hidden_activations(network, inputs))


def read_out(network: Network, hidden: jax.Array) -> jax.Array:
    """Returns the outputs for hidden activations of shape (examples, units)."""
    return jnp.matmul(hidden, network.output_weights.T, precision="highest") + network.output_bias


def init_network(key: jax.Array, inputs: jax.Array, units: int = 3, outputs: int = 1) -> Network:
    """Returns a small random net whose hidden weights lie in the span of `inputs` (examples, inputs).

    The weights are random mixtures of the examples, so one key gives the same function whether the
    inputs are voxels or eigen-coordinates.
    """
    mixtures, output_weights = jnp.split(
        jax.random.normal(key, (units, len(inputs) + outputs), inputs.dtype), [len(inputs)], axis=1
    )
    weights = jnp.matmul(mixtures, inputs, precision="highest")
    spread = jnp.sqrt(
        jnp.mean(jnp.matmul(weights, inputs.T, precision="highest") ** 2, axis=1, keepdims=True)
    )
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
    fed, used = mask.hidden_weights.any(axis=1), mask.output_weights.any(axis=0)
    live = fed & used
    constant = jnp.sum(
        network.output_weights * jnp.where(fed, 0, jnp.tanh(network.hidden_bias))[None], axis=1
    )
    mask = Network(
        mask.hidden_weights & live[:, None],
        mask.hidden_bias & live,
        mask.output_weights & live[None],
        mask.output_bias | (constant != 0),
    )
    network = network._replace(output_bias=network.output_bias + constant)
    return jax.tree.map(lambda leaf, alive: jnp.where(alive, leaf, 0), network, mask), mask


def input_importance(network: Network, inputs: jax.Array) -> jax.Array:
    """Returns each input's summed |output weight × hidden weight| times its spread; zero if it is unused."""
    reach = jnp.abs(network.output_weights).sum(axis=0)[:, None] * jnp.abs(network.hidden_weights)
    return reach.sum(axis=0) * inputs.std(axis=0)
