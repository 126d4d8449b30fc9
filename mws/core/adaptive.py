"""A wide net that learns a distributed bottleneck: it keeps the directions along which its output changes.

Each round fits the net, and stretches the coordinates by the mean outer product of its gradients, in the
manner of the recursive feature machines of Radhakrishnan et al. (2024).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from mws.core.arrays import center_rows, matmul
from mws.core.eigen import eigenpairs
from mws.core.ridge import diagonalise, likeliest_decay, ridge_coefficients
from mws.core.wide import distances_between, wide_metric

SHARPNESS = 0.05
ROUNDS = 3


class AdaptiveNet(NamedTuple):
    projection: jax.Array  # (k, k), from eigen-coordinates to the space where distances are taken
    coefficients: jax.Array  # (p, outputs)
    bias: jax.Array  # (outputs,)
    outputs: jax.Array  # (p, outputs), for every row


def fit_adaptive_net(coordinates: jax.Array, targets: jax.Array, mask: jax.Array) -> AdaptiveNet:
    """Fits Gaussian kernel ridge regression on the directions along which its own output changes most.

    Args:
        coordinates: (p, k) eigen-coordinates.
        targets: (p, outputs).
        mask: (p,) ones for the training rows.

    Returns:
        The projection on those directions, the kernel's coefficients and bias, and every row's outputs.
    """
    tiny = jnp.finfo(coordinates.dtype).tiny

    def refit(projection: jax.Array, _: None) -> tuple[jax.Array, AdaptiveNet]:
        spread = jnp.sum(center_rows(matmul(coordinates, projection), mask) ** 2) / mask.sum()
        projection = projection * jnp.where(spread > tiny, jax.lax.rsqrt(spread), 0)
        points = matmul(coordinates, projection)
        metric = wide_metric(distances_between(points, points), SHARPNESS)
        basis = diagonalise(metric, mask)
        decay = likeliest_decay(basis, targets)
        coefficients = ridge_coefficients(basis, targets, decay)
        outputs = matmul(metric, coefficients)
        bias = matmul(mask, targets - outputs) / mask.sum()

        def net_output(point: jax.Array) -> jax.Array:
            return matmul(wide_metric(distances_between(point[None], points), SHARPNESS)[0], coefficients)

        gradients = jax.vmap(jax.jacrev(net_output))(points) * mask[:, None, None]
        gradients = matmul(gradients.reshape(-1, len(projection)), projection.T)
        energies, directions = eigenpairs(matmul(gradients.T, gradients))
        # The fourth root moves half-way to the gradients' own metric, which would overfit at once.
        stretch = jnp.maximum(energies / (energies[0] + tiny), 1e-8) ** 0.25
        return directions * stretch[None], AdaptiveNet(projection, coefficients, bias, outputs + bias[None])

    _, nets = jax.lax.scan(refit, jnp.eye(coordinates.shape[1], dtype=coordinates.dtype), length=ROUNDS)
    return jax.tree.map(lambda leaf: leaf[-1], nets)
