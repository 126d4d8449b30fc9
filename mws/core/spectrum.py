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


class Spectrum(NamedTuple):
    """gram = eigenvectors @ diag(eigenvalues) @ eigenvectors.T."""

    eigenvalues: jax.Array  # (p,), descending
    eigenvectors: jax.Array  # (p, p), in columns


class Growth(NamedTuple):
    """A centred space with one more example, and how the old coordinates map into it."""

    spectrum: Spectrum  # of p + 1 examples
    rotation: (
        jax.Array
    )  # (p, p + 1): new coordinates = (old coordinates - shift) @ rotation, inside the old space
    shift: jax.Array  # (p,): the move of the mean, in the old coordinates


def decompose(gram: jax.Array) -> Spectrum:
    """Diagonalises a Gram matrix (p, p), and cuts it at its numerical rank."""
    chex.assert_rank(gram, 2)
    values, vectors = eigenpairs(jnp.asarray(gram))
    return Spectrum(values, vectors * (values > 0)[None])


def coordinates(spectrum: Spectrum) -> jax.Array:
    """Returns the training examples' eigen-coordinates, shape (p, p)."""
    return image_coefficients(spectrum) * spectrum.eigenvalues[None]


def image_coefficients(spectrum: Spectrum) -> jax.Array:
    """Returns (p, p): column k mixes the (centred) training examples into eigen-image k."""
    return spectrum.eigenvectors * _inverse_root(spectrum.eigenvalues)[None]


def project(spectrum: Spectrum, cross: jax.Array) -> jax.Array:
    """Returns eigen-coordinates, from the products `cross` (new, p) of new with training examples."""
    return jnp.matmul(cross, image_coefficients(spectrum), precision="highest")


def to_gammas(spectrum: Spectrum, weights: jax.Array) -> jax.Array:
    """Turns weights on eigen-coordinates (k, p) into coefficients of the training examples (k, p)."""
    return jnp.matmul(weights, image_coefficients(spectrum).T, precision="highest")


def from_gammas(gammas: jax.Array, x: jax.Array, center: bool = True) -> jax.Array:
    """Back-projects coefficients (k, p) onto the training examples `x` (p, inputs): shape (k, inputs)."""
    return jnp.matmul(gammas, center_columns(x) if center else x, precision="highest")


def eigen_images(spectrum: Spectrum, x: jax.Array, center: bool = True) -> jax.Array:
    """Returns the orthonormal eigen-images, shape (p, inputs). `center` must match the Gram matrix."""
    return from_gammas(image_coefficients(spectrum).T, x, center)


def add_example(spectrum: Spectrum, cross: jax.Array, squared_norm: jax.Array) -> Growth:
    """Grows a centred space by a rank-one update, without its inputs.

    `cross` (p,) and `squared_norm` are the new example's products, about the old mean. One that lies in
    the old space adds no direction.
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
    """
    weights = network.hidden_weights
    return network._replace(
        hidden_weights=jnp.matmul(weights, growth.rotation, precision="highest"),
        hidden_bias=network.hidden_bias + jnp.matmul(weights, growth.shift, precision="highest"),
    )


def _inverse_root(values: jax.Array) -> jax.Array:
    return jnp.where(values > 0, jax.lax.rsqrt(jnp.where(values > 0, values, 1)), 0)
