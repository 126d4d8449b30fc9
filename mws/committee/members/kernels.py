"""The linear net and the infinitely wide nets: ridge regression on some function of the Gram matrix."""

from typing import TYPE_CHECKING, NamedTuple

from mws.committee.member import Candidate, Member
from mws.committee.net import Kernel, Net
from mws.core.arrays import Array, matmul, namespace
from mws.core.wide import distances_between, distances_from, wide_metric

if TYPE_CHECKING:
    from mws.committee.problem import Problem

_OUTLYING = 3.5 * 1.48  # median absolute residuals: 3.5 standard deviations of a normal distribution
_WHITENED_COMPONENTS = 12


class KernelSetting(NamedTuple):
    sharpness: float
    rough: bool = False
    outlier_rounds: int = 0  # how many times outlying targets are pulled in


def _train_linear(problem: "Problem", _: None) -> Candidate:
    tuned = problem.tuned
    return Candidate(Net(0 * tuned.decay, tuned.coefficients), problem.targets - tuned.residuals)


def _train_kernel(problem: "Problem", setting: KernelSetting) -> Candidate:
    import jax
    import jax.numpy as jnp

    from mws.committee.blend import masked_median

    norms, truth = problem.gram.diagonal(), problem.targets
    kernel = wide_metric(distances_from(problem.gram, norms, norms), setting.sharpness, setting.rough)
    basis = problem.diagonalise(kernel)

    def refit(_: int, state: tuple[Array, ...]) -> tuple[Array, ...]:
        targets = state[0]
        tuned = problem.tune_ridge(basis, targets)
        held_out = targets - tuned.residuals
        misses = truth - held_out
        limit = _OUTLYING * masked_median(abs(misses), problem.mask > 0)[None]
        pulled_in = jnp.where(abs(misses) > limit, held_out + jnp.sign(misses) * limit / 2, truth)
        bias = matmul(problem.mask, targets - matmul(kernel, tuned.coefficients)) / problem.mask.sum()
        return pulled_in, tuned.coefficients, bias, held_out

    start = (truth, truth, truth[0], truth)
    _, coefficients, bias, held_out = jax.lax.fori_loop(0, 1 + setting.outlier_rounds, refit, start)
    return Candidate(
        Net(bias, kernel=Kernel(coefficients, setting.sharpness, setting.rough, norms)), held_out
    )


def _train_whitened(problem: "Problem", _setting: None) -> Candidate:
    xp, mask = namespace(problem.gram), problem.mask
    values, projection, coordinates = problem.components(40)
    floor = values[min(_WHITENED_COMPONENTS, len(values) - 1)]
    scales = xp.where(values > 0, values + floor, xp.inf) ** -0.5
    size = matmul(mask, xp.sum((coordinates * scales[None]) ** 2, axis=1)) / mask.sum()
    scales = scales[None] / xp.sqrt(xp.where(size > 0, size, 1))
    points, share, sharpness = coordinates * scales, 0.1, xp.asarray(0.05, mask.dtype)
    kernel = problem.gram + share * wide_metric(distances_between(points, points), sharpness, True)
    coefficients, residuals, _ = problem.tune_ridge(problem.diagonalise(kernel), problem.targets)
    layer = Kernel(share * coefficients, sharpness, xp.asarray(True), points, projection * scales)
    net = Net(problem.bias(matmul(kernel, coefficients), mask), coefficients, kernel=layer)
    return Candidate(net, problem.targets - residuals)


def train_on_learned_view(problem: "Problem", sharpness: Array) -> Candidate:
    """Ridge where each refit has its own Gram matrix: linear for a sharpness of zero, or else Gaussian."""
    import jax
    import jax.numpy as jnp

    from mws.core import ridge
    from mws.core.batching import map_each

    targets, mask, is_linear = problem.targets, problem.mask, sharpness == 0
    sharpness = jnp.where(is_linear, 1, sharpness)

    def path(refit: tuple[Array, Array]) -> tuple[Array, Array, Array]:
        gram, rows = refit
        norms = gram.diagonal()
        kernel = jnp.where(is_linear, gram, wide_metric(distances_from(gram, norms, norms), sharpness))
        coefficients = ridge.ridge_path(ridge.diagonalise(kernel, rows), targets)  # (p, decays, outputs)
        outputs = jnp.tensordot(kernel, coefficients, 1, precision="highest")
        biases = jnp.tensordot(rows, targets[:, None] - outputs, 1, precision="highest") / rows.sum()
        return coefficients, biases, outputs + biases[None]

    coefficients, biases, outputs = map_each(path, (problem.refit_grams, problem.masks))
    held_out = problem.left_out(outputs)
    errors = jnp.sum(mask[:, None, None] * (held_out - targets[:, None]) ** 2, axis=0)
    errors = (errors.sum(axis=1, keepdims=True) if problem.classes else errors) + jnp.finfo(mask.dtype).eps
    shares = jax.nn.softmax(
        -mask.sum() / 4 * jnp.log(errors), axis=0
    )  # half the log likelihood of each decay
    chosen = jnp.sum(coefficients[-1] * shares[None], axis=1)
    layer = Kernel(chosen * ~is_linear, sharpness, jnp.asarray(False), problem.gram.diagonal())
    net = Net(jnp.sum(biases[-1] * shares, axis=0), chosen * is_linear, kernel=layer)
    return Candidate(net, jnp.sum(held_out * shares[None], axis=1))


LINEAR = Member("linear", "A linear net: ridge regression.", _train_linear, linear_settings=(None,), cost=0)
WIDE = Member(
    "wide",
    "An infinitely wide layer: kernel ridge regression with a broad Gaussian kernel.",
    _train_kernel,
    (KernelSetting(0.01),),
    cost=1.6,
)
LOCAL = Member(
    "local",
    "Kernel ridge regression with a narrower Gaussian kernel.",
    _train_kernel,
    (KernelSetting(0.1),),
    cost=1.6,
)
ROUGH = Member(
    "rough",
    "Kernel ridge regression with a Matérn 3/2 kernel.",
    _train_kernel,
    (KernelSetting(0.3, rough=True),),
    cost=1.6,
)
ROBUST = Member(
    "robust",
    "Kernel ridge regression with a broad Gaussian kernel, on targets whose outliers are pulled in.",
    _train_kernel,
    (KernelSetting(0.01, outlier_rounds=3),),
    cost=3.5,
)
WHITENED = Member(
    "whitened",
    "A linear net beside a wide one that weighs the leading principal components alike.",
    _train_whitened,
    cost=1.6,
)
