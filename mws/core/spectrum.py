"""The principal components of the signal space, from the Gram matrix alone (Lautrup et al., section 3).

Shapes never depend on the rank: a null direction has eigenvalue zero and an eigenvector of zeros.
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp

from mws.core.eigen import column_signs, eigenpairs
from mws.core.metric import center_columns
from mws.core.network import Network
from mws.core.trees import widened


class Spectrum(NamedTuple):
    """gram = eigenvectors @ diag(eigenvalues) @ eigenvectors.T.

    Attributes:
        eigenvalues: (p,), descending.
        eigenvectors: (p, p), in columns.
    """

    eigenvalues: jax.Array
    eigenvectors: jax.Array


class Growth(NamedTuple):
    """A centred space with one more example, and how the old coordinates map into it.

    Attributes:
        spectrum: that of the p + 1 examples.
        rotation: (p, p + 1). Inside the old space, new coordinates = (old coordinates - shift) @ rotation.
        shift: (p,), the move of the mean, in the old coordinates.
    """

    spectrum: Spectrum
    rotation: jax.Array
    shift: jax.Array


def decompose(gram: jax.Array) -> Spectrum:
    """Diagonalises a Gram matrix, and cuts it at its numerical rank.

    Its gradient is finite where eigenvalues repeat, as those of padded rows do.

    Args:
        gram: (p, p), the Gram matrix of the training examples.

    Returns:
        A `Spectrum`. A null direction has the eigenvalue zero and an eigenvector of zeros.

    Examples:
        >>> import jax.numpy as jnp
        >>> from mws.core import decompose, gram_metric
        >>> decompose(gram_metric(jnp.array([[0.0, 0], [2, 4]]))).eigenvalues.round().tolist()
        [10.0, 0.0]

    References:
        Lautrup et al. (1994), section 3.
    """
    chex.assert_rank(gram, 2)
    values, vectors = eigenpairs(widened(gram))
    return Spectrum(values, vectors * (values > 0)[None])


def coordinates(spectrum: Spectrum) -> jax.Array:
    """Returns the training examples' coordinates along the eigen-images.

    Args:
        spectrum: from `decompose`.

    Returns:
        (p, p), with a row for each example.
    """
    return image_coefficients(spectrum) * spectrum.eigenvalues[None]


def image_coefficients(spectrum: Spectrum) -> jax.Array:
    """Returns (p, p): column k mixes the (centred) training examples into eigen-image k."""
    return spectrum.eigenvectors * _inverse_root(spectrum.eigenvalues)[None]


def project(spectrum: Spectrum, cross: jax.Array) -> jax.Array:
    """Returns new examples' coordinates along the eigen-images.

    Args:
        spectrum: from `decompose`.
        cross: (new, p), the products of new with training examples, about the training mean.

    Returns:
        (new, p).
    """
    return jnp.matmul(cross, image_coefficients(spectrum), precision="highest")


def to_gammas(spectrum: Spectrum, weights: jax.Array) -> jax.Array:
    """Turns weights on eigen-coordinates into gammas, the coefficients of the training examples.

    Args:
        spectrum: from `decompose`.
        weights: (units, p).

    Returns:
        (units, p).
    """
    return jnp.matmul(weights, image_coefficients(spectrum).T, precision="highest")


def from_gammas(gammas: jax.Array, x: jax.Array, center: bool = True) -> jax.Array:
    """Turns gammas, the coefficients of the training examples, into weights on the inputs.

    Args:
        gammas: (units, p).
        x: (p, inputs), the training examples.
        center: whether the Gram matrix was formed about their mean.

    Returns:
        (units, inputs).
    """
    return jnp.matmul(gammas, center_columns(x) if center else x, precision="highest")


def eigen_images(spectrum: Spectrum, x: jax.Array, center: bool = True) -> jax.Array:
    """Returns the principal components as orthonormal images.

    Args:
        spectrum: from `decompose`.
        x: (p, inputs), the training examples.
        center: whether the Gram matrix was formed about their mean.

    Returns:
        (p, inputs), with rows of zeros beyond the rank.

    References:
        Lautrup et al. (1994), section 3.
    """
    return from_gammas(image_coefficients(spectrum).T, x, center)


def add_example(spectrum: Spectrum, cross: jax.Array, squared_norm: jax.Array) -> Growth:
    """Grows a centred space by one example, through a rank-one update that needs none of the inputs.

    An example that lies in the old space adds no direction.

    Args:
        spectrum: from `decompose`.
        cross: (p,), the new example's products with the old ones, about the old mean.
        squared_norm: its product with itself.

    Returns:
        A `Growth`.
    """
    p = len(cross)
    inside = project(spectrum, cross)
    outside = squared_norm - jnp.sum(inside**2)
    new = jnp.append(inside, outside * _inverse_root(outside))
    scatter = jnp.diag(jnp.pad(spectrum.eigenvalues, (0, 1))) + p / (p + 1) * jnp.outer(new, new)
    values, rotation = decompose(scatter)
    centred = jnp.pad(coordinates(spectrum), (0, 1)).at[p].set(new) - new[None] / (p + 1)
    vectors = jnp.matmul(centred, rotation, precision="highest") * _inverse_root(values)[None]
    signs = column_signs(vectors)[None]
    return Growth(Spectrum(values, vectors * signs), rotation[:p] * signs, inside / (p + 1))


def carry_network(network: Network, growth: Growth) -> Network:
    """Rewrites a net on the old eigen-coordinates for the new ones, with the same outputs for every input.

    The rotation mixes the coordinates, so pruned weights do not stay zero.

    Args:
        network: a net whose hidden weights are (units, p).
        growth: from `add_example`.

    Returns:
        A net whose hidden weights are (units, p + 1).
    """
    weights = network.hidden_weights
    return network._replace(
        hidden_weights=jnp.matmul(weights, growth.rotation, precision="highest"),
        hidden_bias=network.hidden_bias + jnp.matmul(weights, growth.shift, precision="highest"),
    )


def _inverse_root(values: jax.Array) -> jax.Array:
    return jnp.where(values > 0, jax.lax.rsqrt(jnp.where(values > 0, values, 1)), 0)
