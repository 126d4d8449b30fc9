"""One fold's labels and inner splits, padded to the shapes that its compiled programs share."""

import dataclasses
import functools

import jax
import numpy as np

from mws.compute.compilation import compiled, jitted
from mws.compute.precision import working_dtype
from mws.compute.products import padded_size
from mws.core import ridge
from mws.study.design import Design, class_scores
from mws.study.folds import INNER_FOLDS, deal
from mws.study.views import Cache, Fold

REFITS = 5  # members with no closed form are trained again for this many inner folds
_SHARED_SIZE = 256  # up to here a compilation costs more than padding every fold to the whole study

diagonalise = jitted(ridge.diagonalise)  # its result stays on the device
_tune_ridge = compiled(ridge.tune_ridge)
_solve = compiled(lambda metric, targets, mask, decay: ridge.ridge_solver(metric, mask, decay)(targets))


@compiled
def _ridge_path(basis: ridge.Basis, targets: jax.Array) -> jax.Array:
    return jax.vmap(ridge.ridge_coefficients, (None, None, 0))(basis, targets, basis.decays)


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """What every member needs. The labels of held-out rows are not in it."""

    fold: Fold
    targets: np.ndarray  # (train, outputs), standardised
    target_mean: np.ndarray
    target_scale: np.ndarray
    units: np.ndarray  # (train,)
    inner: np.ndarray  # (train,): each example's inner fold
    rows_by_fold: np.ndarray  # (folds, rows), padded with `size`
    size: int
    is_classification: bool
    seed: int
    # Regressing a confound out of skewed inputs writes it into their shape, which a nonlinear net can read.
    linear_only: bool

    def pad(self, values: np.ndarray, axes: int = 1) -> np.ndarray:
        """Pads the leading axes from the training examples to `size`."""
        padded = np.zeros((self.size,) * axes + values.shape[axes:], working_dtype())
        padded[(slice(len(values)),) * axes] = values
        return padded

    def unpad(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values[: len(self.targets)], np.float64)

    @functools.cached_property
    def mask(self) -> np.ndarray:
        return self.pad(np.ones(len(self.targets)))

    @functools.cached_property
    def refit_masks(self) -> np.ndarray:
        """(refits + 1, size): the training rows of each inner refit, and last all of them."""
        count = min(REFITS, self.inner.max() + 1)
        return self.pad(self.inner[:, None] % REFITS != np.append(np.arange(count), -1)).T.copy()

    def held_out(self, outputs: np.ndarray) -> np.ndarray:
        """Picks each example's row of (refits + 1, examples, ...) from the refit that did not see it."""
        return np.asarray(outputs[self.inner % REFITS, np.arange(len(self.targets))], np.float64)

    def diagonalise(self, metric: np.ndarray) -> ridge.Basis:
        return diagonalise(self.pad(metric, 2), self.mask)

    def basis(self, view: str) -> ridge.Basis:
        return self.fold.own.get((view, "basis"), lambda: self.diagonalise(self.fold.metric(view).gram))

    def tune(self, basis: ridge.Basis, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns tuned ridge's coefficients, its held-out outputs, and its decay for each output."""
        tuned = _tune_ridge(basis, self.pad(targets), self.rows_by_fold, self.is_classification)
        return self.unpad(tuned.coefficients), targets - self.unpad(tuned.residuals), tuned.decay

    def linear(self, view: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns `tune` for the linear net, from which other members take their scales."""
        return self._tuned.get(view, lambda: self.tune(self.basis(view), self.targets))

    @functools.cached_property
    def _tuned(self) -> Cache:
        return Cache()

    def shared_decay(self, view: str) -> np.floating:
        """Returns one decay that suits the linear net on all outputs."""
        return np.exp(np.log(self.linear(view)[2]).mean())

    def ridge_path(self, basis: ridge.Basis) -> np.ndarray:
        """Returns ridge's coefficients (decays, train, outputs)."""
        return _ridge_path(basis, self.pad(self.targets))[:, : len(self.targets)]

    def solve(self, metric: np.ndarray, mask: np.ndarray, decay: np.floating) -> np.ndarray:
        """Returns ridge's coefficients (train, outputs) for the rows in a padded `mask`."""
        return self.unpad(_solve(self.pad(metric, 2), self.pad(self.targets), mask, decay))


def make_problem(fold: Fold, design: Design, seed: int, stratify: bool = True) -> Problem:
    """Takes the training rows of the design. Only array shapes depend on the others."""
    targets, units = design.targets[fold.train], design.units[fold.train]
    is_classification = design.classes is not None
    variances = targets.var(axis=0)
    scale = np.sqrt(np.full_like(variances, variances.mean()) if is_classification else variances)
    scale = np.where(np.ptp(targets, axis=0) + is_classification * scale > 0, scale, 1)
    strata = class_scores(targets).argmax(axis=1) if is_classification else targets[:, 0]
    inner = deal(units, INNER_FOLDS, seed, strata if stratify else None)

    size = padded_size(len(design.units) if len(design.units) <= _SHARED_SIZE else len(units))
    largest_unit = np.bincount(design.units).max()
    rows = max(size // 8, largest_unit, np.bincount(inner).max())
    rows_by_fold = np.full((min(INNER_FOLDS, design.units.max() + 1), -(-rows // 8) * 8), size, np.int32)
    for index, members in enumerate(np.flatnonzero(inner == index) for index in range(inner.max() + 1)):
        rows_by_fold[index, : len(members)] = members
    mean = targets.mean(axis=0)
    standardised = (targets - mean) / scale
    return Problem(
        fold,
        standardised,
        mean,
        scale,
        units,
        inner,
        rows_by_fold,
        size,
        is_classification,
        seed,
        design.confounded,
    )
