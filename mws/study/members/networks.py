"""Small tanh nets, one for each output, trained by Gauss-Newton."""

import jax
import numpy as np

from mws.compute.compilation import compiled
from mws.core.gauss_newton import DualNet, Style, dual_forward, fit_dual_net
from mws.study.fitted import Hidden, Member
from mws.study.members.candidate import Candidate
from mws.study.problem import Problem

UNITS = 5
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
    basis, metric = problem.basis(view), problem.pad(problem.fold.metric(view).gram, 2)
    decays = problem.linear(view)[2]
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
    return [Candidate(Member(kind, view, bias, problem.unpad(linear.T), hidden), np.column_stack(outputs))]
