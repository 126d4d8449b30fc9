"""Second-order pruning of large layers, each by the one Hessian that its units share."""

import functools
import re
from typing import TypeAlias

import jax
import jax.numpy as jnp

from mws.core.arrays import matmul
from mws.core.checks import nan_unless, require
from mws.core.layer_hessian import (
    Batches,
    LayerHessian,
    damped,
    input_hessian,
    layers_and_hessians,
    positive_inverse,
    require_finite,
)
from mws.core.layers import map_layers, replace_layers
from mws.core.layouts import Axes
from mws.core.masks import Pruned, full_mask
from mws.core.trees import Paths, PyTree, widened
from mws.errors import InputError

Sparsity: TypeAlias = jax.Array | float | str
# The pull between the dense and the sparse copy grows in stages, since each new value costs an inversion.
# It is in units of the inputs' unexplained power. A weak pull explores masks, and a strong one settles.
_PULLS, _STAGES, _STEPS_PER_STAGE = (0.3, 6.0), 7, 7
_REFIT_STEPS = 20


def prune_layer(
    weights: jax.Array,
    inputs: jax.Array | LayerHessian,
    sparsity: Sparsity,
    *,
    damping: jax.Array | float | None = None,
) -> Pruned:
    """Sets many of a layer's weights to zero, and moves the others so that its outputs change little.

    It minimises the squared change of `inputs @ weights.T`, which is the aim of Optimal Brain Surgeon for
    one layer. Memory grows as inputs² + units × inputs. It is pure, and works under `jit` and `vmap`;
    there a pattern such as "2:4" must be a static argument, and bad values give NaN in place of an error.

    Args:
        weights: (units, inputs). Transpose a Flax kernel, or use `prune_model`.
        inputs: (patterns, inputs), with any further leading axes; or a sum of `input_hessian`s. Ten or
            more patterns for each input are best.
        sparsity: the fraction of the layer's weights to remove, which may be traced. Or "N:M", to keep N
            of every M consecutive weights of each unit. A shorter last group also keeps N.
        damping: how strongly the weights are held near their old values, as a share of the Hessian's
            typical diagonal entry. The default is stronger the fewer patterns there are.

    Returns:
        `(sparse, mask)`, both (units, inputs): the new weights, and True where one is kept.

    Examples:
        >>> import jax
        >>> from mws.core.pruning import prune_layer
        >>> weights = jax.random.normal(jax.random.key(0), (3, 8))
        >>> inputs = jax.random.normal(jax.random.key(1), (100, 8))
        >>> sparse, mask = prune_layer(weights, inputs, "2:4")
        >>> mask.reshape(3, 2, 4).sum(axis=-1).tolist()
        [[2, 2], [2, 2], [2, 2]]

    References:
        The alternating direction method of multipliers (ADMM), as in Boža (2024), "Fast and effective
        weight update for pruned large language models".
    """
    hessian = inputs if isinstance(inputs, LayerHessian) else input_hessian(inputs)
    weights = jnp.asarray(weights, jnp.result_type(weights, float))
    if weights.ndim != 2 or hessian.mean.shape != weights.shape[1:]:
        raise InputError(
            f"The weights have shape '{weights.shape}', and each pattern has '{hessian.mean.shape[-1]}' "
            "inputs. Pass weights as units × inputs, which is the transpose of a Flax kernel."
        )
    valid = require_finite(weights, hessian, "the layer")
    if damping is not None:
        valid &= require(damping >= 0, f"damping is '{damping}'. Pass a positive number, such as 0.01.")
    pattern = _read_pattern(sparsity) if isinstance(sparsity, str) else None
    fraction = 0.0 if isinstance(sparsity, str) else sparsity
    valid &= require(
        jnp.ndim(fraction) == 0 and (fraction >= 0) & (fraction <= 1),
        f"sparsity is '{sparsity}'. Pass a fraction from 0 to 1, or a pattern such as '2:4'.",
    )
    removed: jax.Array | int
    if isinstance(fraction, int | float):  # float32 would miscount a large layer
        removed = round(fraction * weights.size)
    else:
        removed = jnp.round(widened(fraction) * weights.size).astype(int)
    sparse, mask = _prune(weights, hessian, weights.size - removed, damping, pattern)
    return Pruned(nan_unless(valid, sparse), mask)


def prune_model(
    params: PyTree,
    inputs: Batches,
    sparsity: Sparsity,
    *,
    layers: Paths | None = None,
    unit_axis: Axes = None,
    stack_axis: Axes = None,
    damping: jax.Array | float | None = None,
) -> Pruned:
    """Applies `prune_layer` to a model's dense, convolution, attention and stacked layers.

    Args:
        params: any pytree.
        inputs: what `capture_inputs` returns, or a dict from each weight array's path to the array that its
            layer received. A list or generator of such dicts is summed batch by batch.
        sparsity: a fraction to remove from each layer, or "N:M" along each unit's weights as they are stored.
        layers: paths, shell patterns or a predicate. The default is every layer that has inputs.
        unit_axis: the axis or axes that count units. Needed only for plain arrays of inputs whose shapes
            leave a doubt, and then an error says so.
        stack_axis: likewise, the axis that counts stacked layers, or `()` for none.
        damping: see `prune_layer`.

    Returns:
        `(params, mask)`, both with the structure and shapes of `params`. Pass the mask to `keep_pruned` to
        train further.

    Examples:
        >>> import jax
        >>> from mws.core import capture_inputs, prune_model
        >>> params = {"w": jax.random.normal(jax.random.key(0), (8, 4))}
        >>> x = jax.random.normal(jax.random.key(1), (100, 8))
        >>> inputs = capture_inputs(lambda params, x: x @ params["w"], params, x)
        >>> sparse, mask = prune_model(params, inputs, 0.75)
        >>> int((sparse["w"] != 0).sum())
        8
    """
    found, hessians = layers_and_hessians(params, inputs, layers, unit_axis, stack_axis)
    prune = functools.partial(prune_layer, sparsity=sparsity, damping=damping)
    pruned = {path: map_layers(prune, layer.weights, hessians[path]) for path, layer in found.items()}
    return Pruned(
        replace_layers(params, found, {path: layer.params for path, layer in pruned.items()}),
        replace_layers(full_mask(params), found, {path: layer.mask for path, layer in pruned.items()}),
    )


def _read_pattern(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*:\s*(\d+)\s*", text)
    if not match or not 0 < int(match[1]) <= int(match[2]):
        raise InputError(
            f"sparsity is '{text}'. Pass a number, or 'N:M' to keep N of every M, such as '2:4'."
        )
    return int(match[1]), int(match[2])


def _largest(sizes: jax.Array, count: jax.Array, exact: bool) -> jax.Array:
    """Marks the `count` largest of non-negative sizes; unless `exact`, also those within 1% of the last."""
    # Such floats are ordered as their bits are. Finding the cut bit by bit is many times faster than a sort.
    bits = jax.lax.bitcast_convert_type(sizes.astype(jnp.float32), jnp.int32)

    def refine(index: jax.Array, cut: jax.Array) -> jax.Array:
        higher = cut | (1 << (30 - index)).astype(jnp.int32)
        return jnp.where(jnp.sum(bits >= higher) >= count, higher, cut)

    cut = jax.lax.fori_loop(0, 31 if exact else 16, refine, jnp.int32(0))
    if not exact:
        return bits >= cut
    tied = bits == cut
    return (bits > cut) | (tied & (jnp.cumsum(tied).reshape(tied.shape) <= count - jnp.sum(bits > cut)))


def _largest_in_groups(sizes: jax.Array, kept: int, group: int) -> jax.Array:
    """Marks the `kept` largest among each `group` consecutive sizes of a row."""
    padded = jnp.pad(sizes, ((0, 0), (0, -sizes.shape[1] % group)), constant_values=-1)
    own, others = padded.reshape(-1, group, 1), padded.reshape(-1, 1, group)
    beaten_by = jnp.where(jnp.tri(group, k=-1, dtype=bool)[None], others >= own, others > own).sum(axis=-1)
    return (beaten_by < kept).reshape(padded.shape)[:, : sizes.shape[1]]


@functools.partial(jax.jit, static_argnames="pattern")
def _prune(
    weights: jax.Array,
    hessian: LayerHessian,
    kept: jax.Array,
    damping: jax.Array | None,
    pattern: tuple[int, int] | None,
) -> tuple[jax.Array, jax.Array]:
    matrix = damped(hessian.matrix, hessian.count, damping)
    # On this scale a weight's square is its saliency in Optimal Brain Surgeon.
    scale = jnp.sqrt(positive_inverse(matrix).diagonal())
    matrix, start = matrix * scale[:, None] * scale[None], weights.astype(matrix.dtype) / scale[None]

    def choose(values: jax.Array, exact: bool = False) -> jax.Array:
        return _largest_in_groups(abs(values), *pattern) if pattern else _largest(abs(values), kept, exact)

    def stage(
        state: tuple[jax.Array, jax.Array], pull: jax.Array
    ) -> tuple[tuple[jax.Array, jax.Array], None]:
        inverse = positive_inverse(matrix + pull * jnp.eye(len(matrix), dtype=matrix.dtype))

        def step(_: int, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            sparse, multipliers = state
            dense = start + matmul(pull * (sparse - start) - multipliers, inverse)
            wanted = dense + multipliers / pull
            sparse = jnp.where(choose(wanted), wanted, 0)
            return sparse, pull * (wanted - sparse)

        return jax.lax.fori_loop(0, _STEPS_PER_STAGE, step, state), None

    pulls = jnp.geomspace(*_PULLS, _STAGES, dtype=matrix.dtype)
    (sparse, multipliers), _ = jax.lax.scan(stage, (start, jnp.zeros_like(start)), pulls)
    mask = choose(sparse + multipliers / pulls[-1], exact=True)
    change = _refit(jnp.where(mask, sparse, 0) - start, mask, matrix)
    return jnp.where(mask, weights + change * scale[None], 0).astype(weights.dtype), mask


def _refit(change: jax.Array, mask: jax.Array, matrix: jax.Array) -> jax.Array:
    """Minimises each row's change' matrix change over its kept entries, by conjugate gradients."""

    def ratio(above: jax.Array, below: jax.Array) -> jax.Array:
        above, below = above.sum(axis=1, keepdims=True), below.sum(axis=1, keepdims=True)
        # A row that has converged stops, or its gradient would divide by rounding errors.
        return jnp.where(below > settled, above / jnp.where(below > settled, below, 1), 0)

    def step(_: int, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        change, residual, direction = state
        curved = mask * matmul(direction, matrix)
        length = ratio(residual**2, direction * curved)
        left = residual - length * curved
        return change + length * direction, left, left + ratio(left**2, residual**2) * direction

    slope = matmul(change, matrix)
    residual, settled = (
        -(mask * slope),
        jnp.finfo(slope.dtype).eps ** 2 * jnp.sum(slope**2, axis=1, keepdims=True),
    )
    return jax.lax.fori_loop(0, _REFIT_STEPS, step, (change, residual, residual))[0]
