"""The one fitting procedure. The final model, every outer fold and every permutation run it."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mws.committee import intervals, probabilities
from mws.committee.blend import blend
from mws.committee.intervals import Intervals
from mws.committee.member import Member
from mws.committee.members import default_members, resolve_members
from mws.committee.net import Net, Products
from mws.committee.probabilities import Softmax
from mws.committee.problem import Problem
from mws.committee.splits import INNER_FOLDS, inner_folds, rows_by_fold, standardised
from mws.committee.stacks import normalised, train_members
from mws.core import ridge
from mws.core.arrays import center_metric
from mws.core.batching import safe_under_vmap
from mws.errors import InputError


class Fitted(NamedTuple):
    """A fitted committee, and its answers for every row.

    Attributes:
        outputs: (n, outputs), in the targets' units. Those of the training rows are in-sample.
        low: (n, outputs) lower ends of the 90% intervals, or None for classes.
        high: the upper ends.
        probabilities: (n, classes), or None for values.
        held_out: (n, outputs) the inner folds' predictions of the training rows, and NaN elsewhere.
        uncertainty: (n, outputs) what sets each interval's width: for the training rows, in the inner folds.
        nets: the trained nets in stacks, in the order of `trained_members`. They take rows of the Gram
            matrices as given, and predict standardised targets.
        views: (nets,) the index of each net's Gram matrix. The learned views follow those of `grams`.
        weights: (nets, outputs) of the blend. Each column sums to one.
        residuals: (nets, n, outputs) each net's standardised errors on the inner folds; zero for other rows.
        votes: (nets, outputs) the weight of each net in the uncertainty.
        target_mean: (outputs,).
        target_scale: (outputs,).
        intervals: what calibrates the intervals, in standardised units, or None for classes.
        softmax: what calibrates the probabilities, or None for values.
        whitening: (n, n), for the posterior variance of a single net; None for a blend.
    """

    outputs: jax.Array
    low: jax.Array | None
    high: jax.Array | None
    probabilities: jax.Array | None
    held_out: jax.Array
    uncertainty: jax.Array
    nets: tuple[Net, ...]
    views: jax.Array
    weights: jax.Array
    residuals: jax.Array
    votes: jax.Array
    target_mean: jax.Array
    target_scale: jax.Array
    intervals: Intervals | None
    softmax: Softmax | None
    whitening: jax.Array | None


def fit(
    key: jax.Array,
    grams: jax.Array,
    targets: jax.Array,
    mask: jax.Array,
    units: jax.Array | None = None,
    *,
    members: Sequence[Member | str] | None = None,
    classes: bool = False,
    single: bool = False,
    by_distance: bool = False,
    learned: jax.Array | None = None,
    folds: jax.Array | None = None,
    largest_fold: int | None = None,
) -> Fitted:
    """Trains small nets on Gram matrices, blends them, and calibrates the blend.

    It is pure, and works under `jit` and `vmap`, with `members`, `classes`, `single`, `by_distance` and
    `largest_fold` static. It follows the dtype of `grams`; smooth spectra need float64.

    Args:
        key: seeds the nets' starts.
        grams: (views, n, n), one for each preprocessing. They are centred on the training rows here, but
            take out a large mean before you form them, or rounding will have lost the rest.
        targets: (n, outputs). Those outside the mask are never read, and may be NaN.
        mask: (n,) ones for the training rows, of which there must be two units or more.
        units: (n,) integer codes. Rows with one code stay together in every inner split.
        members: records or names. The default is the line-up of `mws.fit`, less those that need `learned`.
        classes: whether the targets are class indicators: one column for two classes, or one for each.
        single: keep the best net alone, in place of a blend.
        by_distance: let the intervals grow with the distance from the mean alone, which needs no examples.
        learned: (learned views, 6, n, n), for the members with `learn_view`, in their order, each with as
            many as its `views`: a Gram matrix for each inner refit, and last one for all the training rows.
        folds: (n,) inner folds from 0 to 9, and -1 outside the mask, where `learned` was made for them.
        largest_fold: a bound on an inner fold's rows, which saves much time where `units` are traced. Rows
            beyond it are never held out, so it must be a true bound.

    Returns:
        The committee, with its answers for all n rows.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from mws import committee
        >>> causes = jax.random.normal(jax.random.key(0), (40, 3))
        >>> x, y = causes @ jax.random.normal(jax.random.key(1), (3, 500)), jnp.tanh(causes[:, :1])
        >>> fitted = committee.fit(jax.random.key(2), (x @ x.T)[None], y, jnp.arange(40) < 30)
        >>> bool(jnp.mean((fitted.outputs - y)[30:] ** 2) < 0.1 * y.var())
        True

    References:
        Lautrup et al. (1994), Massive Weight Sharing, sections 2 and 3.
    """
    _check_shapes(grams, targets, mask, units)
    if units is not None and not isinstance(units, jax.Array):  # JAX would cut large codes to 32 bits
        units = np.unique(units, return_inverse=True)[1].astype(np.int32)
    _check_values(grams, targets, mask, units, classes)
    lineup = default_members(classes) if members is None else resolve_members(members)
    if members is None and learned is None:
        lineup = tuple(member for member in lineup if not member.learn_view)
    needed = sum(member.views or 1 for member in lineup if member.learn_view)
    if (found := 0 if learned is None else len(learned)) != needed:
        raise InputError(
            f"The members need {needed} learned views, and {found} were given. Pass them as learned, or use "
            "mws.fit, which learns them from the inputs."
        )
    bound = largest_fold or _largest_fold(len(mask), units, folds)
    return _fit(key, grams, targets, mask, units, learned, folds, lineup, classes, single, by_distance, bound)


@functools.partial(jax.jit, static_argnums=(7, 8, 9, 10, 11))
def _fit(*arguments: Any) -> Fitted:
    return safe_under_vmap(lambda *arrays: _fit_one(*arrays, *arguments[7:]))(*arguments[:7])


def _fit_one(
    key: jax.Array,
    grams: jax.Array,
    given_targets: jax.Array,
    mask: jax.Array,
    units: jax.Array | None,
    learned: jax.Array | None,
    folds: jax.Array | None,
    members: tuple[Member, ...],
    classes: bool,
    single: bool,
    by_distance: bool,
    largest_fold: int,
) -> Fitted:
    grams = grams.astype(jnp.result_type(grams, jnp.float32))
    mask = (mask > 0).astype(grams.dtype)
    targets, mean, scale = standardised(given_targets.astype(grams.dtype), mask, classes)
    units = jnp.arange(len(mask)) if units is None else units
    folds = inner_folds(targets, mask, units) if folds is None else folds
    shared = Problem(key, grams[0], targets, mask, folds, rows_by_fold(folds, largest_fold), classes)
    every_gram = grams if learned is None else jnp.concatenate([grams, learned[:, -1].astype(grams.dtype)])

    nets, views, outputs, held_out = train_members(shared, members, every_gram, len(grams), learned)
    residuals = jnp.where(mask[None, :, None] > 0, held_out - targets[None], 0)
    usable = jnp.isfinite(residuals).all(axis=(1, 2)) & jnp.isfinite(
        jnp.where(mask[:, None], outputs, 0)
    ).all((1, 2))
    residuals, outputs = (jnp.where(usable[:, None, None], part, 0) for part in (residuals, outputs))
    errors = jnp.where(usable[:, None], jnp.sum(residuals**2, axis=1) / mask.sum(), jnp.inf)
    weights, missed = blend(residuals, usable, folds, classes, single)
    blended = jnp.sum(weights[:, None] * outputs, axis=0)

    def in_units(values: jax.Array) -> jax.Array:
        return mean[None] + scale[None] * values

    answers, inner = in_units(blended), in_units(targets + missed)
    low = high = chances = calibrated = softmax = whitening = None
    votes, uncertainty = jnp.zeros_like(weights), jnp.zeros_like(missed)
    if classes:
        softmax = probabilities.calibrate(inner, in_units(targets), mask)
        chances = probabilities.probabilities(softmax, answers)
    else:
        best_gram = every_gram[views[jnp.argmax(weights[:, 0])]]
        if by_distance:
            votes, whitening = weights, jnp.zeros((len(mask), 1), mask.dtype)
            known = new = center_metric(best_gram, mask).diagonal()[:, None]
        elif single or len(weights) == 1:
            votes = weights
            whitening, known, new = _ridge_variances(shared, best_gram)
        else:
            votes = intervals.votes(errors)
            known = intervals.disagreement(residuals, missed, votes)
            new = intervals.disagreement(outputs, blended, votes)
        uncertainty += jnp.where(mask[:, None] > 0, known, new)
        calibrated = intervals.calibrate(missed, uncertainty, mask, units)
        radii = intervals.half_widths(calibrated, new)
        low, high = in_units(blended - radii), in_units(blended + radii)
    inner = jnp.where(mask[:, None] > 0, inner, jnp.nan)
    return Fitted(
        *(answers, low, high, chances, inner, uncertainty, nets, views, weights, residuals, votes),
        *(mean, scale, calibrated, softmax, whitening),
    )


def _ridge_variances(shared: Problem, gram: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Returns a whitening matrix for `gram`, and each row's variance (n, 1) when left out and when not."""
    centred, size = normalised(gram, shared.mask)
    basis = shared.diagonalise(centred)
    decay = ridge.likeliest_decay(basis, shared.targets)
    whitening = basis.vectors * jax.lax.rsqrt(size * (basis.values + decay))[None]
    left_out = size * ridge.left_out_variances(basis, shared.fold_rows, decay)[:, None]
    products = Products(size * centred, size * centred.diagonal())
    return whitening, left_out, intervals.posterior_variance(whitening, products)


def _largest_fold(rows: int, units: Any, folds: Any) -> int:
    """Returns the most rows that an inner fold can hold, whatever the mask and the targets."""
    if folds is not None or isinstance(units, jax.core.Tracer):
        return rows
    sizes = np.ones(rows, int) if units is None else np.unique(np.asarray(units), return_counts=True)[1]
    return int(np.sort(sizes)[-len(sizes) // INNER_FOLDS :].sum())


def _check_values(grams: Any, targets: Any, mask: Any, units: Any, classes: bool) -> None:
    """Traced values cannot be checked. Faults in them show as NaN."""
    if any(isinstance(each, jax.core.Tracer) for each in (grams, targets, mask, units)):
        return
    rows = np.flatnonzero(np.asarray(mask) > 0)
    seen = np.asarray(targets)[rows]
    if len(np.unique(rows if units is None else np.asarray(units)[rows])) < 2:
        raise InputError("The mask leaves fewer than two units, and tuning takes two. Train on more rows.")
    if not (np.isfinite(seen).all() and np.isfinite(grams).all()):
        raise InputError("A Gram matrix or a training row's target is not finite. Leave those examples out.")
    if classes and not 0 <= seen.min() <= seen.max() <= 1:
        raise InputError("With classes=True, the targets are indicators. Pass jax.nn.one_hot of the labels.")


def _check_shapes(grams: Any, targets: Any, mask: Any, units: Any) -> None:
    shapes = [np.shape(each) for each in (grams, targets, mask, mask if units is None else units)]
    rows = shapes[2]
    if len(rows) != 1 or shapes[0][1:] != rows * 2 or shapes[1][:-1] != rows or shapes[3] != rows:
        raise InputError(
            f"grams, targets, mask and units have shapes {', '.join(map(str, shapes))}. Give (views, n, n), "
            "(n, outputs), (n,) and (n,)."
        )
