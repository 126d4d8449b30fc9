"""Sanger's unsupervised rule in signal space, where the weights are `gammas @ examples`."""

import jax
import jax.numpy as jnp


def sanger_step(gammas: jax.Array, gram: jax.Array, rate: jax.Array | float) -> jax.Array:
    """Takes one batch step on `gammas` (components, p): the step that Sanger's rule takes on the weights."""
    with jax.default_matmul_precision("highest"):
        outputs = gammas @ gram
        return gammas + rate * (outputs - jnp.tril(outputs @ outputs.T) @ gammas)


def train_sanger(
    key: jax.Array, gram: jax.Array, components: int, steps: int = 2000, rate: jax.Array | float | None = None
) -> jax.Array:
    """Returns gammas (components, p) whose weights approach the leading eigen-images, in order.

    The rule is stable while `rate` times the largest eigenvalue is below 1, which the default of
    0.5 / trace(gram) ensures. A component takes about 1 / (rate × the gap to the next eigenvalue) steps
    for each factor of e in accuracy.
    """
    total = jnp.trace(gram)
    step_size = 0.5 / total if rate is None else rate
    start = 0.1 * jax.random.normal(key, (components, len(gram)), gram.dtype) / jnp.sqrt(total)
    return jax.lax.fori_loop(0, steps, lambda _, gammas: sanger_step(gammas, gram, step_size), start)
