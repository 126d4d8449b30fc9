"""The local form of the covariance method: Hebbian lateral weights, learnt over minibatches."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from mws.bottleneck.covariance import concentration, lateral_shift
from mws.bottleneck.divergence import Progress, start_progress
from mws.bottleneck.geometry import divide_or_zero, unit_products
from mws.bottleneck.transform import Found, Selection, Strength, Transformation, add_to_gradient
from mws.core.checks import require
from mws.core.layers import Inputs, map_layers
from mws.core.layouts import Axes
from mws.core.trees import Paths
from mws.errors import InputError


class HebbianState(NamedTuple):
    """Lateral weights by path, each (units, units) or a stack of those."""

    progress: Progress
    lateral: dict[str, jax.Array]  # eq. 4 over the last whole epoch; zero during the first
    accumulating: dict[str, jax.Array]  # eq. 4 over this epoch's minibatches so far


def _scale_free(lateral: jax.Array) -> jax.Array:
    """Returns the lateral weights for which eq. 8 is the descent direction of `covariance_penalty`."""
    total = jnp.trace(lateral)
    excitation = divide_or_zero(lateral, total * concentration(lateral))
    return 4 * divide_or_zero(excitation - jnp.eye(len(lateral), dtype=lateral.dtype), total)


def add_hebbian_rule(
    strength: Strength,
    layers: Paths,
    *,
    unit_axis: Axes = None,
    stack_axis: Axes = None,
    steps_per_epoch: int,
    literal: bool = False,
) -> Transformation:
    """Applies eq. 8 to each minibatch, with the lateral weights that the last epoch accumulated.

    Chain it before the optimiser, and pass each minibatch's `layer_inputs=` to `update`. By default each unit
    also inhibits itself, so that an epoch's steps average to the gradient of `covariance_penalty`.

    Args:
        strength: a number, which may be traced, or an optax schedule such as `ramp`.
        layers: see `select_layers`.
        unit_axis: see `select_layers`.
        stack_axis: see `select_layers`.
        steps_per_epoch: the number of minibatches in an epoch.
        literal: make the steps sum to eq. 8 as printed, which needs `recentre` and can diverge.

    Returns:
        An optax transformation.

    References:
        Kruschke (1989), eqs 4 and 8.
    """
    require(
        steps_per_epoch >= 1,
        f"steps_per_epoch is '{steps_per_epoch}'. Pass the number of minibatches in an epoch.",
    )
    chosen = Selection(layers, unit_axis, stack_axis)

    def silent(found: Found) -> dict[str, jax.Array]:
        return {
            path: layer.unstacked(
                jnp.zeros((*layer.weights.shape[:2], layer.weights.shape[1]), layer.weights.dtype)
            )
            for path, layer in found.items()
        }

    def init(params: Any) -> HebbianState:
        return HebbianState(start_progress(), chosen.run(silent, params), chosen.run(silent, params))

    def local_step(lateral: jax.Array, weights: jax.Array, inputs: jax.Array) -> tuple[jax.Array, jax.Array]:
        acting = lateral if literal else steps_per_epoch * _scale_free(lateral)
        return -lateral_shift(acting, weights, inputs), unit_products(weights, inputs).astype(lateral.dtype)

    def update(
        updates: Any, state: Any, params: Any = None, *, layer_inputs: Inputs = None, **_: Any
    ) -> tuple[Any, HebbianState]:
        def step(found: Found) -> tuple[Any, HebbianState]:
            epoch_ends = (state.progress.count + 1) % steps_per_epoch == 0
            terms, lateral, accumulating = {}, {}, {}
            for path, like in silent(found).items():
                layer, learnt = found[path], state.lateral[path]
                if layer.patterns is None:
                    raise InputError(
                        f"The Hebbian rule needs the inputs of '{path}'. Pass layer_inputs to update."
                    )
                if learnt.shape != like.shape:
                    raise InputError(
                        f"The inputs of '{path}' show other units than its shape suggested. Pass "
                        f"unit_axis={layer.layout.units}, stack_axis={layer.layout.stack}."
                    )
                stacked = learnt.reshape(-1, *learnt.shape[-2:])
                terms[path], products = map_layers(local_step, stacked, *layer.arguments)
                total = state.accumulating[path] + layer.unstacked(products)
                lateral[path] = jnp.where(epoch_ends, total, learnt)
                accumulating[path] = jnp.where(epoch_ends, 0, total)
            changed, progress = add_to_gradient(updates, state.progress, found, terms, strength)
            return changed, HebbianState(progress, lateral, accumulating)

        return chosen.run(step, params, layer_inputs)

    return Transformation(init, update)
