"""The network of Lautrup et al., eq. 1. Its forward pass takes NumPy arrays too, and imports no JAX."""

from typing import NamedTuple

from mws.core.arrays import Array, matmul, namespace


class Network(NamedTuple):
    """One tanh layer and a linear output.

    The inputs may be voxels, eigen-coordinates, or rows of the Gram matrix. In the last case
    `hidden_weights` are the paper's gammas.

    Attributes:
        hidden_weights: (units, inputs).
        hidden_bias: (units,).
        output_weights: (outputs, units).
        output_bias: (outputs,).
    """

    hidden_weights: Array
    hidden_bias: Array
    output_weights: Array
    output_bias: Array


def hidden_activations(network: Network, inputs: Array) -> Array:
    """Runs the tanh layer.

    Args:
        network: the net.
        inputs: (examples, inputs).

    Returns:
        (examples, units).
    """
    return namespace(inputs, *network).tanh(matmul(inputs, network.hidden_weights.T) + network.hidden_bias)


def forward(network: Network, inputs: Array) -> Array:
    """Runs the net.

    Args:
        network: the net.
        inputs: (examples, inputs).

    Returns:
        (examples, outputs).

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from mws.core import forward, init_network
        >>> x = jnp.eye(4)
        >>> forward(init_network(jax.random.key(0), x, units=3, outputs=2), x).shape
        (4, 2)

    References:
        Lautrup et al. (1994), eq. 1.
    """
    return read_out(network, hidden_activations(network, inputs))


def read_out(network: Network, hidden: Array) -> Array:
    """Returns the outputs for hidden activations of shape (examples, units)."""
    return matmul(hidden, network.output_weights.T) + network.output_bias


def init_network(key: Array, inputs: Array, units: int = 3, outputs: int = 1) -> Network:
    """Makes a small random net whose hidden weights lie in the span of the examples.

    The weights are random mixtures of the examples, so one key gives the same function whether the
    inputs are voxels or eigen-coordinates.

    Args:
        key: a JAX random key.
        inputs: (examples, inputs).
        units: the number of hidden units.
        outputs: the number of outputs.

    Returns:
        A `Network`.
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

    Args:
        network: the net, zero where it is pruned.
        mask: a `Network` of booleans, True for the live parameters.

    Returns:
        The net and its mask, in the same shapes.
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
    """Scores each input by its summed |output weight × hidden weight|, times its spread.

    Args:
        network: the net.
        inputs: (examples, inputs).

    Returns:
        (inputs,), zero for an input that the net does not use.
    """
    reach = abs(network.output_weights).sum(axis=0)[:, None] * abs(network.hidden_weights)
    return reach.sum(axis=0) * inputs.std(axis=0)
