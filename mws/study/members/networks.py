"""Small tanh nets, one for each output, trained by Gauss-Newton."""

import jax
import numpy as np

from mws.compute.compilation import compiled
from mws.core.gauss_newton import DualNet, Style, dual_forward, fit_dual_net
from mws.core.ridge import Basis
from mws.study.fitted import Hidden, Member
from mws.study.members.candidate import Candidate, leading_components
from mws.study.problem import Problem

UNITS = 5
_LEAST_DECAY = 0.03  # of the smallest eigenvalue
_LEADING_COMPONENTS = (6, 12)
NEAR_LINEAR = Style(
    noise=1.0, linear=1.0, hidden=1.0, along_ridge=1.0, at_random=0.3, from_ridge=True, steps=8
)
FREE = Style(noise=0.05, linear=0.01, hidden=0.12, along_ridge=0.3, at_random=0.5, from_ridge=False, steps=16)


@compiled
def _refit(
    noise: jax.Array, metric: jax.Array, targets: jax.Array, masks: jax.Array, *scales: jax.Array
) -> tuple:
    def fit(mask: jax.Array) -> tuple[DualNet, jax.Array]:
        net = fit_dual_net(noise, metric, targets, mask, *scales)  # type: ignore[arg-type]
        return net, dual_forward(net, metric)

    return jax.lax.map(fit, masks)


def network(problem: Problem, view: str, *, kind: str, style: Style) -> list[Candidate]:
    gram, decays = problem.fold.metric(view).gram, problem.linear(view)[2]
    return [_train(problem, view, kind, style, gram, problem.basis(view), decays)]


def leading(problem: Problem, view: str) -> list[Candidate]:
    """Free nets on a few leading eigen-coordinates, where the noise of the others cannot blur a curve."""
    candidates = []
    for count in _LEADING_COMPONENTS:
        _, projection, coordinates = leading_components(problem, view, count)
        size = np.mean(np.sum(coordinates**2, axis=1)) or 1
        gram = coordinates @ coordinates.T / size
        basis = problem.diagonalise(gram)
        decays = problem.tune(basis, problem.targets)[2]
        member, held_out, _ = _train(problem, view, "leading_network", FREE, gram, basis, decays)
        assert member.linear is not None and member.hidden is not None
        # Projected on those components, the coefficients give the same net on the whole view.
        linear, gammas = (
            projection @ (coordinates.T @ each) / size for each in (member.linear, member.hidden.gammas)
        )
        member = member._replace(linear=linear, hidden=member.hidden._replace(gammas=gammas))
        candidates.append(Candidate(member, held_out))
    return candidates


def _train(
    problem: Problem, view: str, kind: str, style: Style, gram: np.ndarray, basis: Basis, decays: np.ndarray
) -> Candidate:
    """`basis` and `decays` are those of ridge regression on `gram`."""
    metric = problem.pad(gram, 2)
    # Ridge cannot tell apart decays far below its weakest direction, but they leave a net ill-conditioned.
    decays = np.maximum(decays, _LEAST_DECAY * np.asarray(basis.values)[-(len(gram) - 1)])
    rng = np.random.default_rng([problem.seed, *f"{kind} {view}".encode()])
    nets, outputs = [], []
    for targets, decay in zip(problem.targets.T, decays, strict=True):
        noise = np.zeros((problem.size + 2, UNITS), metric.dtype)
        noise[: len(targets) + 2] = rng.standard_normal((len(targets) + 2, UNITS))
        freedom = metric.dtype.type(max(1, np.sum(np.asarray(basis.values) > decay)))
        refits, predicted = _refit(
            noise, metric, problem.pad(targets), problem.refit_masks, decay, freedom, style
        )
        nets.append(DualNet(*(leaf[-1] for leaf in refits)))
        outputs.append(problem.held_out(predicted))
    linear, gammas, hidden_bias, output_weights, bias = (
        np.array(part, float) for part in zip(*nets, strict=True)
    )
    hidden = Hidden(
        problem.unpad(np.hstack(list(gammas))),
        hidden_bias.ravel(),
        output_weights.reshape(-1, 1) * np.repeat(np.eye(len(nets)), UNITS, axis=0),
    )
    return Candidate(Member(kind, view, bias, problem.unpad(linear.T), hidden), np.column_stack(outputs))
