"""Turns a bottleneck into a smaller network. Shapes change, so nothing here is for jit.

Any layer fits: wrap its weights and those of the next layer in a `Network`, and pass its inputs.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mws.bottleneck.basis import virtual_basis
from mws.bottleneck.diagnostics import active_units
from mws.bottleneck.geometry import matmul, net_inputs
from mws.core.network import Network
from mws.errors import InputError

Activation = Callable[[jax.Array], jax.Array]


class Compression(NamedTuple):
    """A linear basis layer followed by a narrow network, and how far its outputs moved."""

    basis: jax.Array  # (rank, inputs)
    network: Network  # takes the `rank` basis outputs
    kept_units: np.ndarray  # their indices in the original layer
    change: float  # the RMS change of the outputs over their standard deviation
    activation: Activation

    def predict(self, inputs: jax.Array) -> jax.Array:
        """Returns the outputs, shape (patterns, outputs)."""
        return _outputs(self.network, net_inputs(self.basis, inputs), self.activation)

    @property
    def parameters(self) -> int:
        """Returns the number of weights and biases, the basis included."""
        return sum(array.size for array in (self.basis, *self.network))


def _hidden(network: Network, inputs: jax.Array, activation: Activation) -> jax.Array:
    return activation(net_inputs(network.hidden_weights, inputs) + network.hidden_bias[None, :])


def _outputs(network: Network, inputs: jax.Array, activation: Activation) -> jax.Array:
    return (
        net_inputs(network.output_weights, _hidden(network, inputs, activation)) + network.output_bias[None]
    )


def _relative_change(outputs: jax.Array | np.ndarray, original: jax.Array | np.ndarray) -> float:
    original = np.asarray(original, np.float64)
    spread = np.linalg.norm(original - original.mean(axis=0))
    return float(np.linalg.norm(np.asarray(outputs) - original) / (spread or 1.0))


def fold_dead_units(
    network: Network, inputs: jax.Array | None = None, *, activation: Activation = jnp.tanh
) -> Network:
    """Removes silent units and adds their constant output to the next layer's bias.

    Without `inputs` only units of exactly zero gain go, and the outputs do not change. With `inputs`
    (patterns, inputs), every unit that `active_units` rejects goes, replaced by its mean activation.
    """
    if inputs is None:
        alive, resting = jnp.any(network.hidden_weights != 0, axis=1), activation(network.hidden_bias)
    else:
        alive = active_units(network.hidden_weights)
        resting = jnp.mean(_hidden(network, inputs, activation), axis=0)
    return Network(
        network.hidden_weights[alive],
        network.hidden_bias[alive],
        network.output_weights[:, alive],
        network.output_bias + matmul(network.output_weights[:, ~alive], resting[~alive]),
    )


def _fewest_units(hidden: np.ndarray, outputs: np.ndarray, tolerance: float, rounding: float) -> np.ndarray:
    """Picks units greedily until a linear readout of them gives the outputs within `tolerance`."""
    unexplained, novel = outputs - outputs.mean(axis=0), hidden - hidden.mean(axis=0)
    allowed = tolerance * np.linalg.norm(unexplained)
    noise = rounding * np.linalg.norm(hidden, axis=0)
    chosen: list[int] = []
    while np.linalg.norm(unexplained) > allowed:
        lengths = np.linalg.norm(novel, axis=0)
        usable = lengths > noise
        if not usable.any():
            break
        explained = np.linalg.norm(unexplained.T @ novel, axis=0) / np.where(usable, lengths, 1)
        chosen.append(int(np.argmax(np.where(usable, explained, -1))))
        direction = novel[:, chosen[-1]] / lengths[chosen[-1]]
        unexplained = unexplained - np.outer(direction, direction @ unexplained)
        novel = novel - np.outer(direction, direction @ novel)
    return np.sort(np.array(chosen, int))


def compress(
    network: Network,
    inputs: jax.Array,
    *,
    tolerance: float = 0.01,
    check_inputs: jax.Array | None = None,
    activation: Activation = jnp.tanh,
) -> Compression:
    """Cuts the layer to its virtual basis, keeps few units, and refits the output weights to match.

    Args:
      network: the layer and the linear map that follows it.
      inputs: (patterns, inputs) on which the outputs are matched. They need no labels.
      tolerance: the RMS change of the outputs allowed on `inputs`, over their standard deviation.
      check_inputs: other patterns on which to report `change`. The default, `inputs`, flatters the
        result when they are few.
      activation: the layer's nonlinearity.
    """
    if not tolerance > 0:
        raise InputError(f"tolerance is {tolerance}. Pass a positive fraction, such as 0.01.")
    original = np.asarray(_outputs(network, inputs, activation), np.float64)
    if len(original) < 2 or not np.isfinite(original).all():
        raise InputError(
            "Compression needs finite outputs on two or more patterns. Check the run and inputs."
        )
    mixing, basis, _ = virtual_basis(network.hidden_weights, inputs, rank=min(network.hidden_weights.shape))
    projected = net_inputs(basis, inputs)
    for rank in range(1, len(basis) + 1):
        # Zeroing instead of slicing keeps one shape, and so one compilation, for every rank.
        truncated = network._replace(hidden_weights=jnp.where(np.arange(len(basis))[None] < rank, mixing, 0))
        if _relative_change(_outputs(truncated, projected, activation), original) <= tolerance / 2:
            break

    dtype = mixing.dtype
    hidden = np.asarray(_hidden(truncated, projected, activation), np.float64)
    kept = _fewest_units(hidden, original, tolerance, 100 * float(jnp.finfo(dtype).eps))
    readout = np.linalg.lstsq(np.column_stack([hidden[:, kept], np.ones(len(hidden))]), original)[0]
    narrow = Network(
        mixing[kept, :rank],
        network.hidden_bias[kept],
        jnp.asarray(readout[:-1].T, dtype),
        jnp.asarray(readout[-1], dtype),
    )
    smaller = Compression(basis[:rank], narrow, kept, 0.0, activation)
    checked = inputs if check_inputs is None else check_inputs
    change = _relative_change(smaller.predict(checked), _outputs(network, checked, activation))
    return smaller._replace(change=change)
