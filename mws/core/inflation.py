"""Cures for variance inflation.

The eigen-images are fitted to the training examples, so those spread further along them than new examples
do. Train on corrected coordinates, with weight decay, and leave the coordinates of new examples as they are.
Each function takes the spectrum of a centred Gram matrix, of any rank.
"""

import jax
import jax.numpy as jnp

from mws.core.spectrum import Spectrum, coordinates, image_coefficients


def left_out_coordinates(spectrum: Spectrum) -> jax.Array:
    """Gives each training example the coordinates of its projection onto the affine hull of the others.

    Args:
        spectrum: from `decompose`, of a centred Gram matrix.

    Returns:
        (p, p), to train on in place of `coordinates`.
    """
    return coordinates(spectrum) - image_coefficients(spectrum) * _squared_distances(spectrum)[:, None]


def left_out_scale(spectrum: Spectrum) -> jax.Array:
    """Finds the factor that gives each coordinate the spread of `left_out_coordinates`.

    Args:
        spectrum: from `decompose`, of a centred Gram matrix.

    Returns:
        (p,), by which to multiply the training coordinates.
    """
    values = spectrum.eigenvalues
    share = jnp.sum(left_out_coordinates(spectrum) ** 2, axis=0) / jnp.where(values > 0, values, 1)
    return jnp.where(share > 0, jnp.sqrt(jnp.where(share > 0, share, 1)), 0)


def clipped_scale(spectrum: Spectrum) -> jax.Array:
    """Finds the slope of the left-out coordinates on the training ones, clipped at zero.

    Args:
        spectrum: from `decompose`, of a centred Gram matrix.

    Returns:
        (p,), by which to multiply the training coordinates. A component with zero drops out of training.
    """
    lost = jnp.sum(image_coefficients(spectrum) ** 2 * _squared_distances(spectrum)[:, None], axis=0)
    return jnp.where(spectrum.eigenvalues > 0, jnp.maximum(1 - lost, 0), 0)


def _squared_distances(spectrum: Spectrum) -> jax.Array:
    """Returns 1 / P_ii, or zero for an example that takes part in a linear dependence."""
    vectors = spectrum.eigenvectors
    in_null_space = 1 - 1 / len(vectors) - jnp.sum(vectors**2, axis=1)
    independent = in_null_space < jnp.finfo(vectors.dtype).eps ** 0.5
    return jnp.where(
        independent, 1 / jnp.where(independent, jnp.sum(image_coefficients(spectrum) ** 2, axis=1), 1), 0
    )
