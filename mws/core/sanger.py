"""Sanger's unsupervised rule in signal space, where the weights are `gammas @ examples`."""

import jax
import jax.numpy as jnp


def sanger_step(gammas: jax.Array, gram: jax.Array, rate: jax.Array | float) -> jax.Array:
    """Takes the batch step on the gammas that Sanger's rule takes on the weights.

    Args:
        gammas: (components, p).
        gram: (p, p), the Gram matrix of the training examples.
        rate: the learning rate.

    Returns:
        The new gammas.
    """
    with jax.default_matmul_precision("highest"):
        outputs = gammas @ gram
        return gammas + rate * (outputs - jnp.tril(outputs @ outputs.T) @ gammas)


def train_sanger(
    key: jax.Array, gram: jax.Array, components: int, steps: int = 2000, rate: jax.Array | float | None = None
) -> jax.Array:
    """Learns gammas whose weights approach the leading eigen-images, in order.

    A component takes about 1 / (rate × the gap to the next eigenvalue) steps to come e times closer.

    Args:
        key: seeds the start.
        gram: (p, p), the Gram matrix of the training examples.
        components: how many to learn.
        steps: how many batch steps to take.
        rate: the learning rate, stable below one over the largest eigenvalue. The default is
            0.5 / trace(gram).

    Returns:
        The gammas, (components, p).

    References:
        Lautrup et al. (1994), section 2.
    """
    total = jnp.trace(gram)
    step_size = 0.5 / total if rate is None else rate
    start = 0.1 * jax.random.normal(key, (components, len(gram)), gram.dtype) / jnp.sqrt(total)
    return jax.lax.fori_loop(0, steps, lambda _, gammas: sanger_step(gammas, gram, step_size), start)
