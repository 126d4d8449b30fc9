"""Turns a bottleneck into a smaller network. Shapes change, so nothing here is for jit."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, overload

import jax
import jax.numpy as jnp
import numpy as np

from mws.bottleneck.basis import VirtualBasis, virtual_basis
from mws.bottleneck.diagnostics import active_units
from mws.bottleneck.factoring import all_directions, truncated
from mws.bottleneck.geometry import net_inputs
from mws.core.arrays import matmul
from mws.core.capture import capture_inputs
from mws.core.layer_hessian import layers_and_hessians
from mws.core.network import Network, read_out
from mws.core.trees import Parameters, Paths, PyTree
from mws.errors import InputError

Activation = Callable[[jax.Array], jax.Array]
Predict = Callable[[PyTree, Any], PyTree]
_SEARCH_STEPS = 12


class Compression(NamedTuple):
    """A linear basis layer followed by a narrow network, and how far its outputs moved.

    Attributes:
        basis: (rank, inputs), a linear layer.
        network: the narrow net, which takes that layer's outputs.
        kept_units: its units' indices in the original layer.
        change: the RMS change of the outputs over their standard deviation.
        activation: the hidden layer's nonlinearity.
    """

    basis: jax.Array
    network: Network
    kept_units: np.ndarray
    change: float
    activation: Activation

    def predict(self, inputs: jax.Array) -> jax.Array:
        """Runs the compressed net.

        Args:
            inputs: (patterns, inputs).

        Returns:
            (patterns, outputs).
        """
        return _outputs(self.network, net_inputs(self.basis, inputs), self.activation)

    @property
    def parameters(self) -> int:
        """Returns the number of weights and biases, the basis included."""
        return sum(array.size for array in (self.basis, *self.network))


class CompressedModel(NamedTuple):
    """Any model with layers of low rank, and how far its outputs moved.

    Attributes:
        params: the parameters in their old structure and shapes, for your own function.
        factors: the `VirtualBasis` of each layer that became smaller, by path.
        parameters: the model's size when those layers are stored as their factors.
        change: the RMS change of your function's outputs over their standard deviation.
    """

    params: PyTree
    factors: dict[str, VirtualBasis]
    parameters: int
    change: float


def _hidden(network: Network, inputs: jax.Array, activation: Activation) -> jax.Array:
    return activation(net_inputs(network.hidden_weights, inputs) + network.hidden_bias[None, :])


def _outputs(network: Network, inputs: jax.Array, activation: Activation) -> jax.Array:
    return read_out(network, _hidden(network, inputs, activation))


def _relative_change(outputs: jax.Array | np.ndarray, original: jax.Array | np.ndarray) -> float:
    original = np.asarray(original, np.float64)
    spread = np.linalg.norm(original - original.mean(axis=0))
    return float(np.linalg.norm(np.asarray(outputs) - original) / (spread or 1.0))


def fold_dead_units(
    network: Network, inputs: jax.Array | None = None, *, activation: Activation = jnp.tanh
) -> Network:
    """Removes silent units and adds their constant output to the next layer's bias.

    Args:
        network: the layer and the linear map that follows it.
        inputs: (patterns, inputs). With them, every unit that `active_units` rejects is replaced by its mean
            activation. Without them only units of exactly zero gain go, and the outputs do not change.
        activation: the layer's nonlinearity.

    Returns:
        A narrower `Network`.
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


@overload
def compress(
    network: Network,
    inputs: jax.Array,
    *,
    tolerance: float = ...,
    check_inputs: Any = ...,
    activation: Activation = ...,
) -> Compression: ...


@overload
def compress(
    network: PyTree,
    inputs: Any,
    *,
    predict: Predict,
    layers: Paths | None = ...,
    tolerance: float = ...,
    check_inputs: Any = ...,
) -> CompressedModel: ...


def compress(
    network: PyTree,
    inputs: Any,
    *,
    predict: Predict | None = None,
    layers: Paths | None = None,
    tolerance: float = 0.01,
    check_inputs: Any = None,
    activation: Activation = jnp.tanh,
) -> Compression | CompressedModel:
    """Makes a model as small as it can while its outputs stay within a tolerance. No labels are needed.

    For your own model, pass `predict`. Its layers are cut to their virtual bases, and the ranks are found by
    running that function. For a `Network` with no `predict`, the hidden layer also loses units, and the
    output weights are refitted.

    Args:
        network: any pytree of parameters, with `predict`; or a `Network`.
        inputs: a batch on which the outputs are matched: (patterns, inputs) for a `Network`.
        predict: your model, called as `predict(network, inputs)`.
        layers: with `predict`, the paths or patterns of the layers that may change. The default is all.
        tolerance: the RMS change of the outputs allowed on `inputs`, over their standard deviation.
        check_inputs: another batch on which to report `change`. The default, `inputs`, flatters the
            result when they are few.
        activation: with no `predict`, the nonlinearity of the `Network`.

    Returns:
        A `CompressedModel` with `predict`, and otherwise a `Compression`.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from mws.bottleneck import compress
        >>> params = {"first": jnp.outer(jnp.ones(8), jnp.arange(-8.0, 8)), "second": jnp.ones((16, 1))}
        >>> def predict(params, x):
        ...     return jax.nn.relu(x @ params["first"]) @ params["second"]
        >>> small = compress(params, jax.random.normal(jax.random.key(0), (100, 8)), predict=predict)
        >>> small.factors["first"].basis.shape, small.parameters, small.change < 0.01
        ((1, 8), 40, True)

    References:
        Kruschke (1989), section 3.
    """
    if not tolerance > 0:
        raise InputError(f"tolerance is '{tolerance}'. Pass a positive fraction, such as 0.01.")
    checked = inputs if check_inputs is None else check_inputs
    if predict is not None:
        return _compress_model(predict, network, inputs, checked, layers, tolerance)
    if not isinstance(network, Network) or layers is not None:
        raise InputError("compress must run your model. Pass predict=, a function of (parameters, inputs).")
    return _compress_network(network, inputs, checked, activation, tolerance)


def _as_table(outputs: PyTree) -> np.ndarray:
    """Returns all outputs as (examples, outputs)."""
    return np.column_stack(
        [np.asarray(leaf, np.float64).reshape(len(leaf), -1) for leaf in jax.tree.leaves(outputs)]
    )


def _require_usable(original: np.ndarray) -> np.ndarray:
    if len(original) < 2 or not np.isfinite(original).all():
        raise InputError(
            "Compression needs finite outputs on two or more patterns. Check the run and inputs."
        )
    return original


def _compress_model(
    predict: Predict, params: PyTree, inputs: Any, checked: Any, layers: Paths | None, tolerance: float
) -> CompressedModel:
    original = _require_usable(_as_table(predict(params, inputs)))
    captured = capture_inputs(predict, params, inputs, layers=layers)
    found, hessians = layers_and_hessians(params, captured, None, None, None)
    directions = all_directions(found, hessians)

    def saving(path: str, rank: int) -> int:
        stack, units, fan_in = found[path].weights.shape
        return stack * (units * fan_in - rank * (units + fan_in))

    @functools.cache
    def passes(*ranks: tuple[str, int]) -> bool:
        outputs = predict(truncated(params, found, directions, dict(ranks)).params, inputs)
        return _relative_change(_as_table(outputs), original) <= tolerance

    # Every layer may lose the same share of its variance. Bisect for the largest that the outputs allow.
    best: dict[str, int] = {}
    low, high = -12.0, 0.0
    for _ in range(_SEARCH_STEPS):
        middle = (low + high) / 2
        ranks = {path: layer.rank_within(10**middle) for path, layer in directions.items()}
        ranks = {path: rank for path, rank in ranks.items() if saving(path, rank) > 0}
        best, low, high = (ranks, middle, high) if passes(*ranks.items()) else (best, low, middle)
    smaller = truncated(params, found, directions, best)
    change = _relative_change(*(_as_table(predict(point, checked)) for point in (smaller.params, params)))
    size = Parameters(params).size - sum(saving(path, rank) for path, rank in best.items())
    return CompressedModel(*smaller, size, change)


def _compress_network(
    network: Network, inputs: jax.Array, checked: jax.Array, activation: Activation, tolerance: float
) -> Compression:
    original = _require_usable(_as_table(_outputs(network, inputs, activation)))
    mixing, basis, _ = virtual_basis(network.hidden_weights, inputs, rank=min(network.hidden_weights.shape))
    projected = net_inputs(basis, inputs)
    for rank in range(1, len(basis) + 1):
        # Zeroing instead of slicing keeps one shape, and so one compilation, for every rank.
        cut = network._replace(hidden_weights=jnp.where(np.arange(len(basis))[None] < rank, mixing, 0))
        if _relative_change(_outputs(cut, projected, activation), original) <= tolerance / 2:
            break

    dtype = mixing.dtype
    hidden = np.asarray(_hidden(cut, projected, activation), np.float64)
    kept = _fewest_units(hidden, original, tolerance, 100 * float(jnp.finfo(dtype).eps))
    readout = np.linalg.lstsq(np.column_stack([hidden[:, kept], np.ones(len(hidden))]), original)[0]
    narrow = Network(
        mixing[kept, :rank],
        network.hidden_bias[kept],
        jnp.asarray(readout[:-1].T, dtype),
        jnp.asarray(readout[-1], dtype),
    )
    smaller = Compression(basis[:rank], narrow, kept, 0.0, activation)
    change = _relative_change(smaller.predict(checked), _outputs(network, checked, activation))
    return smaller._replace(change=change)
