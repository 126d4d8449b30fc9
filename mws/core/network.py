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
    hidden = hidden_activations(network, inputs)
    return jnp.matmul(hidden, network.output_weights.T, precision="highest") + network.output_bias
