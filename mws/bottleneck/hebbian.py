"""The local form of the covariance method: Hebbian lateral weights, learnt over minibatches."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from mws.bottleneck.covariance import concentration, lateral_shift
from mws.bottleneck.divergence import Progress, advance, start_progress
from mws.bottleneck.geometry import divide_or_zero, unit_products
from mws.bottleneck.layers import LayerInputs, Layers, add_to_layers, layer_arguments, select_layers
from mws.bottleneck.transform import Strength, Transformation, strength_at
from mws.errors import InputError


class HebbianState(NamedTuple):
    """Lateral weights by path, each (units, units)."""

    progress: Progress
    lateral: dict[str, jax.Array]  # eq. 4 over the last whole epoch; zero during the first
    accumulating: dict[str, jax.Array]  # eq. 4 over this epoch's minibatches so far


def _scale_free(lateral: jax.Array) -> jax.Array:
    """Returns the lateral weights for which eq. 8 is the descent direction of `covariance_penalty`."""
    total = jnp.trace(lateral)
    excitation = divide_or_zero(lateral, total * concentration(lateral))
    return 4 * divide_or_zero(excitation - jnp.eye(len(lateral), dtype=lateral.dtype), total)


def add_hebbian_rule(
    strength: Strength, layers: Layers, *, unit_axis: int, steps_per_epoch: int, literal: bool = False
) -> Transformation:
    """Applies eq. 8 to each minibatch, with the lateral weights that the last epoch accumulated.

    Chain it before the optimiser, and pass each minibatch's `layer_inputs=` to `update`.

    By default each unit also inhibits itself, so that an epoch's steps average to the gradient of
    `covariance_penalty` on all patterns. With `literal=True` they sum to eq. 8, which needs `recentre`
    and can diverge. The other arguments are `add_penalty`'s.
    """
    if steps_per_epoch < 1:
        raise InputError(f"steps_per_epoch is {steps_per_epoch}. Pass the number of minibatches in an epoch.")

    def init(params: Any) -> HebbianState:
        matrices = select_layers(params, layers, unit_axis=unit_axis)
        silent = {path: jnp.zeros((len(w), len(w)), w.dtype) for path, w in matrices.items()}
        return HebbianState(start_progress(), silent, jax.tree.map(jnp.copy, silent))

    def update(
        updates: Any, state: Any, params: Any = None, *, layer_inputs: LayerInputs = None, **_: Any
    ) -> tuple[Any, HebbianState]:
        arguments = layer_arguments(params, layers, layer_inputs, unit_axis=unit_axis)
        epoch_ends = (state.progress.count + 1) % steps_per_epoch == 0
        terms, lateral, accumulating, matrices = {}, {}, {}, {}
        for path, layer in arguments.items():
            if len(layer) == 1:
                raise InputError(f"The Hebbian rule needs the inputs of {path}. Pass layer_inputs to update.")
            matrices[path], learnt = layer[0], state.lateral[path]
            acting = learnt if literal else steps_per_epoch * _scale_free(learnt)
            terms[path] = -strength_at(strength, state.progress) * lateral_shift(acting, *layer)
            total = state.accumulating[path] + unit_products(*layer).astype(learnt.dtype)
            lateral[path] = jnp.where(epoch_ends, total, learnt)
            accumulating[path] = jnp.where(epoch_ends, 0, total)
        updates = add_to_layers(updates, terms, unit_axis=unit_axis)
        return updates, HebbianState(advance(state.progress, matrices), lateral, accumulating)

    return Transformation(init, update)
