"""A model, its data and its loss: what training and curvature are computed from."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp

from mws.core.trees import Parameters, PyTree
from mws.errors import InputError


def squared_error(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """Half the squared error of each output: the paper's E, and an `Objective`'s default loss.

    Args:
        outputs: (examples, ...).
        targets: as many values, in any shape.

    Returns:
        The losses, in the shape of `outputs`.
    """
    return 0.5 * (outputs - targets.reshape(outputs.shape)) ** 2


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Objective:
    """cost = sum over examples of weight * loss + sum over parameters of decay * parameter² / 2.

    Attributes:
        predict: maps (params, a batch of inputs) to one array of outputs. Examples must not interact.
        inputs: an array or pytree whose first axis runs over the examples.
        targets: likewise.
        loss: maps (outputs, targets) to losses whose first axis runs over the examples, as optax's do.
        weights: a scalar or (examples,). Zeros leave examples out, and 1 / examples gives the mean.
        decay: a scalar, or a pytree prefix of the parameters with a strength for each part.
    """

    predict: Callable[[PyTree, PyTree], jax.Array] = dataclasses.field(metadata={"static": True})
    inputs: PyTree
    targets: PyTree
    loss: Callable[[jax.Array, PyTree], jax.Array] = dataclasses.field(
        default=squared_error, metadata={"static": True}
    )
    weights: jax.Array | float = 1.0
    decay: PyTree = 0.0

    def error(self, params: PyTree) -> jax.Array:
        """Returns the weighted loss, without decay.

        Args:
            params: the model's parameters.

        Returns:
            A scalar.
        """
        losses = self.loss(self.predict(params, self.inputs), self.targets)
        if not losses.ndim or jnp.shape(self.weights) not in ((), losses.shape[:1]):
            raise InputError(
                f"The losses have shape {losses.shape} and the weights {jnp.shape(self.weights)}. Return a "
                "loss for each example, and give one weight for each, or a scalar."
            )
        return jnp.sum(self.weights * losses.reshape(len(losses), -1).sum(axis=1))

    def cost(self, params: PyTree) -> jax.Array:
        """Returns the error plus the decay term.

        Args:
            params: the model's parameters.

        Returns:
            A scalar.
        """
        space = Parameters(params)
        return self.error(params) + 0.5 * jnp.sum(space.ravel(self.decay) * space.vector() ** 2)
