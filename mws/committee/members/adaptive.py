"""A wide net that learns its own bottleneck."""

from typing import TYPE_CHECKING

from mws.committee.member import Candidate, Member
from mws.committee.net import Kernel, Net
from mws.core.arrays import Array, matmul

if TYPE_CHECKING:
    from mws.committee.problem import Problem

_COMPONENTS = 40


def _train(problem: "Problem", _setting: None) -> Candidate:
    import jax.numpy as jnp

    from mws.core.adaptive import SHARPNESS, fit_adaptive_net

    _, projection, coordinates = problem.components(_COMPONENTS)
    shape = jnp.asarray(SHARPNESS, coordinates.dtype), jnp.asarray(False)

    def fit(mask: Array) -> Net:
        net = fit_adaptive_net(coordinates, problem.targets, mask)
        points = matmul(coordinates, net.projection)
        return Net(
            net.bias, kernel=Kernel(net.coefficients, *shape, points, matmul(projection, net.projection))
        )

    return problem.refit(fit)


ADAPTIVE = Member(
    "adaptive",
    "Gaussian kernel ridge regression on the directions along which its own output changes most.",
    _train,
    cost=20,
)
