import jax
import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (JAX calls its LAPACK, which must be loaded before it can be limited)
from threadpoolctl import threadpool_limits


@pytest.fixture
def x64():
    with jax.enable_x64(True), threadpool_limits(1, "blas"):
        yield


@pytest.fixture
def wide():
    """12 correlated examples of 40 inputs, away from the origin."""
    rng = np.random.default_rng(0)
    return 2 + rng.normal(size=(12, 3)) @ rng.normal(size=(3, 40)) + 0.3 * rng.normal(size=(12, 40))
