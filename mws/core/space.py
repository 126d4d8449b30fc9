"""The signal space as a pytree: Lautrup's first layer, for any net."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from mws.core.arrays import matmul
from mws.core.checks import require
from mws.core.metric import gram_metric
from mws.core.spectrum import Spectrum, decompose, eigen_images
from mws.core.trees import widened
from mws.errors import InputError


class SignalSpace(NamedTuple):
    """The span of some examples. It is a pytree, so it passes through `jit`, `vmap` and `grad`.

    Attributes:
        mean: (inputs,), the mean example; zeros if the space is not centred.
        images: (components, inputs), the orthonormal eigen-images. Those beyond the rank are zero.
        eigenvalues: (components,), those of the Gram matrix, descending.
    """

    mean: jax.Array
    images: jax.Array
    eigenvalues: jax.Array

    def transform(self, x: jax.Array) -> jax.Array:
        """Returns the eigen-coordinates of examples, on which to train a net in place of its inputs.

        Args:
            x: (..., inputs).

        Returns:
            (..., components).
        """
        if jnp.shape(x)[-1:] != self.mean.shape:
            raise InputError(
                f"The examples have shape '{jnp.shape(x)}', but the space has {len(self.mean)} inputs. Pass "
                "examples × inputs, with each image flattened."
            )
        return matmul(x - jnp.broadcast_to(self.mean, jnp.shape(x)), self.images.T)

    def to_weights(self, weights: jax.Array, *, unit_axis: int | None = None) -> jax.Array:
        """Turns a first layer's weights on the coordinates into weights on the inputs.

        The result gives the same net inputs from `x - mean`. For `x` itself, also use `to_bias`.

        Args:
            weights: (units, components), a Flax kernel (components, units), or one unit's (components,).
            unit_axis: the axis that counts units. Needed only if there are as many units as components.

        Returns:
            The same array with the inputs in place of the components.
        """
        weights = jnp.asarray(weights)
        if self._units_last(weights, unit_axis):
            return matmul(self.images.T, weights)
        return matmul(weights, self.images)

    def to_bias(self, weights: jax.Array, bias: jax.Array, *, unit_axis: int | None = None) -> jax.Array:
        """Returns the bias with which `to_weights(weights)` takes the inputs as they are, uncentred.

        Args:
            weights: as for `to_weights`.
            bias: (units,), the layer's bias on the coordinates.
            unit_axis: as for `to_weights`.

        Returns:
            (units,).
        """
        weights = jnp.asarray(weights)
        rows = weights.T if self._units_last(weights, unit_axis) else weights
        return bias - matmul(rows, matmul(self.images, self.mean))

    def _units_last(self, weights: jax.Array, unit_axis: int | None) -> bool:
        axes = [axis for axis, length in enumerate(weights.shape) if length == len(self.images)]
        if unit_axis is not None:
            axes = [axis for axis in axes if axis != unit_axis % 2]
        if len(axes) != 1 or weights.ndim > 2:
            raise InputError(
                f"The weights have shape '{weights.shape}'. Pass a matrix with one axis for the "
                f"{len(self.images)} components; if it is square, add unit_axis=-1 for Flax or 0 for Equinox."
            )
        return weights.ndim == 2 and axes == [0]


def signal_space(x: jax.Array, components: int | None = None, *, center: bool = True) -> SignalSpace:
    """Finds the space that the examples span, at a cost of examples² × inputs.

    Descent on a first layer never leaves this space. So a net that is trained on `space.transform(x)`
    needs one weight for each example in place of one for each input, and loses nothing. Unlike
    `mws.signal_space`, this is pure JAX, and its shapes do not depend on the rank.

    Args:
        x: (examples, inputs).
        components: how many leading eigen-images to keep. The default is all that there can be. Static
            under `jit`.
        center: whether to subtract the mean example. Static under `jit`.

    Returns:
        A `SignalSpace`.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from mws.core import signal_space
        >>> x = jax.random.normal(jax.random.key(0), (6, 1000))
        >>> space = jax.jit(signal_space)(x)
        >>> space.transform(x).shape
        (6, 5)
        >>> space.to_weights(jnp.ones((3, 5))).shape
        (3, 1000)

    References:
        Lautrup et al. (1994), sections 2 and 3.
    """
    x = widened(x)
    if x.ndim != 2 or len(x) <= center:
        raise InputError(
            f"x has shape '{x.shape}'. Pass two or more examples × inputs, each image flattened."
        )
    most = min(len(x) - center, x.shape[1])
    if components is not None and not 1 <= components <= most:
        raise InputError(f"components is '{components}'. These examples allow 1 to {most}.")
    gram = gram_metric(x, center)
    require(jnp.isfinite(gram).all(), "x holds NaN or infinity. Remove or fill those values.")
    leading = Spectrum(*(part[..., : components or most] for part in decompose(gram)))
    mean = x.mean(axis=0) if center else jnp.zeros_like(x[0])
    return SignalSpace(mean, eigen_images(leading, x, center), leading.eigenvalues)
