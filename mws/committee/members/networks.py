"""The paper's small tanh net, one for each output, trained by Gauss-Newton on the Gram matrix."""

from typing import TYPE_CHECKING, Any

from mws.committee.member import Candidate, Member
from mws.committee.net import Net
from mws.core.arrays import Array, matmul
from mws.core.network import Network

if TYPE_CHECKING:
    from mws.committee.problem import Problem

_UNITS = 5
_LEAST_DECAY = 0.03  # of the smallest eigenvalue
_MOST_LEADING = 12

# The fields of `mws.core.gauss_newton.Style`.
_NEAR_LINEAR = (1.0, 1.0, 1.0, 1.0, 0.3, True, 8)
_FREE = (0.05, 0.01, 0.12, 0.3, 0.5, False, 16)


def _train(problem: "Problem", style: tuple[Any, ...]) -> Candidate:
    return problem.refit(_trainer(problem, problem.gram, problem.basis.values, problem.tuned.decay, style))


def _train_on_leading(problem: "Problem", count: Array) -> Candidate:
    """On a few leading eigen-coordinates, the noise of the others cannot blur a curve."""
    import jax.numpy as jnp

    values, projection, coordinates = problem.components(_MOST_LEADING)
    kept = jnp.arange(len(values)) < count
    coordinates, size = coordinates * kept[None], jnp.sum(values * kept) / problem.mask.sum()
    gram = matmul(coordinates, coordinates.T) / size
    basis = problem.diagonalise(gram)
    train = _trainer(problem, gram, basis.values, problem.tune_ridge(basis, problem.targets).decay, _FREE)

    def fit(mask: Array) -> Net:
        net = train(mask)
        # Projected on those components, the coefficients give the same net on the whole view.
        linear, gammas = (
            matmul(projection, matmul(coordinates.T, each)) / size
            for each in (net.linear, net.hidden.hidden_weights.T)
        )
        return net._replace(linear=linear, hidden=net.hidden._replace(hidden_weights=gammas.T))

    return problem.refit(fit)


def _trainer(problem: "Problem", gram: Array, values: Array, decays: Array, style: tuple[Any, ...]) -> Any:
    """Returns the function from a mask to a net. `values` and `decays` are those of ridge on `gram`."""
    import jax
    import jax.numpy as jnp

    from mws.core.batching import map_each
    from mws.core.gauss_newton import Style, fit_dual_net

    rows, outputs = problem.targets.shape
    # Ridge cannot tell apart decays far below its weakest direction, but they leave a net ill-conditioned.
    decays = jnp.maximum(decays, _LEAST_DECAY * values[rows + 1 - problem.mask.sum().astype(int)])
    freedom = jnp.maximum(1, jnp.sum(values[:, None] > decays[None], axis=0)).astype(gram.dtype)
    # A row's random numbers follow its place among the training rows, so other rows change nothing.
    places = jnp.concatenate([jnp.arange(2), 1 + jnp.cumsum(problem.mask).astype(int)])
    noise = jax.random.normal(problem.key, (rows + 2, outputs, _UNITS), jnp.float32)[places]
    noise = noise.swapaxes(0, 1).astype(gram.dtype)

    def fit(mask: Array) -> Net:
        nets = map_each(
            lambda one: fit_dual_net(one[0], gram, one[1], mask, *one[2:], Style(*style)),  # type: ignore[call-arg]
            (noise, problem.targets.T, decays, freedom),
        )
        own_units = jnp.repeat(jnp.eye(outputs, dtype=gram.dtype), _UNITS, axis=1)
        gammas, read_out = nets.gammas.mT.reshape(-1, rows), own_units * nets.output_weights.reshape(1, -1)
        hidden = Network(gammas, nets.hidden_bias.ravel(), read_out, jnp.zeros_like(nets.output_bias))
        return Net(nets.output_bias, nets.linear.T, hidden)

    return fit


NETWORK = Member(
    "network",
    "The tanh net of Lautrup et al. beside a linear path, started from ridge regression.",
    _train,
    (_NEAR_LINEAR,),
    cost=0,
    cost_per_output=9,
)
FREE_NETWORK = Member(
    "free_network",
    "The tanh net from a random start, with a weak linear path.",
    _train,
    (_FREE,),
    cost=0,
    cost_per_output=18,
)
LEADING_NETWORK = Member(
    "leading_network",
    "The tanh net from a random start, on the leading principal components.",
    _train_on_leading,
    (6, _MOST_LEADING),
    cost=2,
    cost_per_output=18,
)
