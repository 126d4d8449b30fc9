"""A prediction interval for each example. For NumPy or JAX arrays.

Members disagree where the model is unsure. With a² their weighted variance about the blend, an interval is
sqrt(1 + gain × a²) times a conformal quantile of the inner residuals, each divided by its own such factor.
A single net has nobody to disagree with, so ridge's posterior variance stands in for a².
"""

import statistics
from typing import NamedTuple

from mws.committee.net import Products
from mws.core.arrays import Array, matmul, namespace

LEVEL = 0.9
# The gain times the mean a² of the inner folds. Zero is not offered: the inner folds hold no shifted
# examples, so they cannot see what it would cost.
_STRENGTHS = (1.0, 2.0, 4.0)
# Decays, views and the gain are all chosen by the inner residuals, which are therefore too small by about
# this many degrees of freedom. It was set on simulated studies of 30 examples.
_CHOICES = 3.5
_LEAST_VOTE = 0.02  # a member with less is not worth storing for its opinion alone


class Intervals(NamedTuple):
    """What turns an uncertainty into an interval.

    Attributes:
        gain: (outputs,).
        scores: (p, outputs) sizes of the scaled inner residuals, ascending, then infinity for other rows.
        freedom: (outputs,) how many independent residuals they are worth.
        typical: (outputs,) the mean a² of the inner folds.
    """

    gain: Array
    scores: Array
    freedom: Array
    typical: Array


def votes(errors: Array) -> Array:
    """Weighs each member's opinion (members, outputs) by (least RMSE / its RMSE)⁴, from squared errors."""
    xp = namespace(errors)
    tiny = xp.finfo(errors.dtype).tiny
    shares = ((errors.min(axis=0)[None] + tiny) / (errors + tiny)) ** 2
    shares = xp.where(shares >= _LEAST_VOTE, shares, 0)
    return shares / shares.sum(axis=0)[None]


def disagreement(outputs: Array, blended: Array, opinions: Array) -> Array:
    """Returns a² (new, outputs), from the members' outputs (members, new, outputs) and their `votes`."""
    return (opinions[:, None] * (outputs - blended[None]) ** 2).sum(axis=0)


def posterior_variance(whitening: Array, new: Products) -> Array:
    """Returns ridge's variance (new, 1). `whitening` is a root of the inverse regularised Gram matrix."""
    return (new.squared_norms - (matmul(new.cross, whitening) ** 2).sum(axis=1)).clip(min=0)[:, None]


def calibrate(residuals: Array, uncertainty: Array, mask: Array, units: Array) -> Intervals:
    """Fits intervals to the inner folds' residuals and a², both (p, outputs), on the rows in `mask`."""
    xp = namespace(residuals)
    used, count = mask[:, None] > 0, mask.sum()
    typical = matmul(mask, uncertainty) / count
    gains = xp.asarray(_STRENGTHS, typical.dtype)[:, None] / xp.where(typical > 0, typical, xp.inf)[None]
    factors = xp.sqrt(1 + gains[:, None] * uncertainty[None])  # (strengths, p, outputs)
    scores = xp.sort(xp.where(used[None], abs(residuals)[None] / factors, xp.inf), axis=1)
    radii = factors * scores[:, xp.ceil(LEVEL * count - 1).astype(int)][:, None]
    losses = radii + xp.maximum(abs(residuals)[None] - radii, 0) / (1 - LEVEL)  # the interval score
    best, outputs = matmul(mask, losses).argmin(axis=0), xp.arange(residuals.shape[1])
    scaled = xp.where(used, residuals / factors[best, :, outputs].T, 0)
    freedom = _freedom(scaled, mask, units)
    optimism = 1 + _CHOICES / freedom
    return Intervals(gains[best, outputs], scores[best, :, outputs].T * optimism[None], freedom, typical)


def _freedom(residuals: Array, mask: Array, units: Array) -> Array:
    """Satterthwaite's degrees of freedom, where the residuals of one unit share an offset."""
    xp = namespace(residuals)
    together = (units[:, None] == units[None]) * mask[:, None] * mask[None]
    count, squares = mask.sum(), (residuals**2).sum(axis=0)
    pairs = together.sum() - count
    shared = ((residuals * matmul(together, residuals)).sum(axis=0) - squares) / xp.maximum(pairs, 1)
    correlation = xp.clip(shared * count / xp.where(squares > 0, squares, 1), 0, 1)
    return count**2 / (count + correlation**2 * pairs)


def half_widths(intervals: Intervals, uncertainty: Array, level: float = LEVEL) -> Array:
    """Returns the half-widths (new, outputs) of intervals that hold the target at the rate `level`."""
    xp = namespace(intervals.scores, uncertainty)
    count = xp.isfinite(intervals.scores).sum(axis=0).astype(intervals.scores.dtype)
    rank = xp.maximum(xp.ceil(level * (count + 1) - 1e-4), 1)
    quantile = intervals.scores[xp.minimum(rank, count).astype(int) - 1, xp.arange(len(count))]
    # The largest residual covers count / (count + 1). Beyond it, assume an exponential tail.
    quantile = quantile * xp.where(rank > count, -xp.log(1 - level) / xp.log(count + 1), 1)
    # The quantile allows for `count` independent residuals, and few units are worth fewer.
    widening = student_quantile(level, intervals.freedom) / student_quantile(level, count)
    return (quantile * widening)[None] * xp.sqrt(1 + intervals.gain[None] * uncertainty)


def student_quantile(level: float, freedom: Array) -> Array:
    """Returns the t that |Student's t| stays below at the rate `level`, by Wallace's (1959) approximation."""
    xp = namespace(freedom)
    normal = statistics.NormalDist().inv_cdf((1 + level) / 2) * (8 * freedom + 3) / (8 * freedom + 1)
    return xp.sqrt(freedom * xp.expm1(normal**2 / freedom))
