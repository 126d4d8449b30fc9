"""The inner folds, by which a committee judges its members. For NumPy or JAX arrays."""

from mws.core.arrays import Array, namespace

INNER_FOLDS = 10
REFITS = 5  # members with no closed form are trained again without each of this many pairs of folds


def inner_folds(targets: Array, mask: Array, units: Array) -> Array:
    """Returns each row's fold (p,), or -1 outside `mask`.

    The units are ranked by their mean target, or class, and take the folds in turn. So every fold spans the
    targets' range, and no unit is split.
    """
    xp = namespace(targets, mask, units)
    rows, used = xp.arange(len(mask)), mask > 0
    strata = targets[:, 0] if targets.shape[1] == 1 else targets.argmax(axis=1)
    together = (units[:, None] == units[None]) & used[None]
    leaders = together.argmax(axis=1)
    means = (xp.where(together, strata[None], 0).sum(axis=1) / xp.maximum(together.sum(axis=1), 1))[leaders]
    before = (means[None] < means[:, None]) | (
        (means[None] == means[:, None]) & (rows[None] < leaders[:, None])
    )
    ranks = (before & (used & (leaders == rows))[None]).sum(axis=1)
    return xp.where(used, ranks % INNER_FOLDS, -1)


def refit_masks(folds: Array) -> Array:
    """Returns (REFITS + 1, p) booleans: the rows of each refit, and last all the training rows."""
    return (folds >= 0)[None] & (folds[None] % REFITS != namespace(folds).arange(REFITS + 1)[:, None])


def rows_by_fold(folds: Array, largest: int) -> Array:
    """Returns (INNER_FOLDS, largest): the rows of each fold, padded with p."""
    xp = namespace(folds)
    inside = folds[None] == xp.arange(INNER_FOLDS)[:, None]
    ranks = xp.arange(largest)
    # Row r is a fold's j-th where exactly r rows have at most j of its members up to them.
    return (inside.cumsum(axis=1)[:, None] <= ranks[None, :, None]).sum(axis=2)


def standardised(targets: Array, mask: Array, classes: bool) -> tuple[Array, Array, Array]:
    """Returns the targets (p, outputs), zero outside `mask`, with the mean and scale that were taken out.

    Class indicators share one scale, so that rare classes are not magnified.
    """
    xp = namespace(targets, mask)
    used = mask[:, None] > 0
    first = targets[mask.argmax()]
    shifted = xp.where(used, targets - first[None], 0)  # exactly zero for a constant target
    mean = shifted.sum(axis=0) / mask.sum()
    centred = xp.where(used, shifted - mean[None], 0)
    variances = (centred**2).sum(axis=0) / mask.sum()
    variances = xp.ones_like(variances) * variances.mean() if classes else variances
    scale = xp.sqrt(xp.where(variances > 0, variances, 1))
    return centred / scale[None], first + mean, scale
