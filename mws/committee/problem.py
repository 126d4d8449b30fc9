"""What a member's `train` function receives: one view of one training set, and tools to fit it."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from mws.committee.member import Candidate
from mws.committee.net import Net, Products, net_outputs
from mws.committee.splits import REFITS, refit_masks
from mws.core import ridge
from mws.core.arrays import matmul
from mws.core.batching import map_each


class EigenCoordinates(NamedTuple):
    """The leading principal components of a view, with columns of zeros beyond its rank.

    Attributes:
        values: (k,) eigenvalues, descending.
        projection: (p, k), from rows of the Gram matrix to coordinates.
        coordinates: (p, k), of every row.
    """

    values: jax.Array
    projection: jax.Array
    coordinates: jax.Array


@dataclasses.dataclass(frozen=True)
class Problem:
    """One view of one training set. The targets of other rows are not in it.

    Attributes:
        key: a random key.
        gram: (p, p), about the training mean, with a mean training diagonal of one.
        targets: (p, outputs), standardised, and zero outside the mask.
        mask: (p,) ones for the training rows.
        folds: (p,) each training row's inner fold, and -1 for the others.
        fold_rows: the same as lists of rows, for `mws.core.ridge`.
        classes: whether the targets are class indicators.
        basis: the eigensystem of `gram`.
        tuned: ridge regression on `gram`, from which other members can take their scales.
        refit_grams: (refits + 1, p, p), for a member with `learn_view`. It then has no `basis` or `tuned`.
    """

    key: jax.Array
    gram: jax.Array
    targets: jax.Array
    mask: jax.Array
    folds: jax.Array
    fold_rows: jax.Array
    classes: bool
    basis: Any = None
    tuned: Any = None
    refit_grams: Any = None

    @property
    def masks(self) -> jax.Array:
        """(refits + 1, p): the rows of each inner refit, and last all the training rows."""
        return refit_masks(self.folds).astype(self.gram.dtype)

    def refit(self, fit: Callable[[jax.Array], Net]) -> Candidate:
        """Trains a net on all the training rows, and again without each part of them to judge it.

        Args:
            fit: from a mask (p,) to a net on `gram`. It must read no target outside that mask.

        Returns:
            The net, with predictions of the rows that the refits left out.
        """

        def run(mask: jax.Array) -> tuple[Net, jax.Array]:
            net = fit(mask)
            return net, net_outputs(net, Products(self.gram, self.gram.diagonal()))

        nets, outputs = map_each(run, self.masks)
        return Candidate(jax.tree.map(lambda leaf: leaf[-1], nets), self.left_out(outputs))

    def left_out(self, outputs: jax.Array) -> jax.Array:
        """Picks each example's outputs from the refit that did not see it.

        Args:
            outputs: (refits + 1, p, ...).

        Returns:
            (p, ...).
        """
        return outputs[self.folds % REFITS, jnp.arange(len(self.folds))]

    def diagonalise(self, kernel: jax.Array) -> ridge.Basis:
        """Prepares a kernel for `tune_ridge`.

        Args:
            kernel: any (p, p) kernel matrix.

        Returns:
            Its eigensystem among the training rows.
        """
        return ridge.diagonalise(kernel, self.mask)

    def tune_ridge(self, basis: ridge.Basis, targets: jax.Array) -> ridge.TunedRidge:
        """Fits kernel ridge regression, with the inner folds left out in closed form.

        Args:
            basis: from `diagonalise`.
            targets: (p, outputs).

        Returns:
            The coefficients, the left-out residuals and the decays.
        """
        return ridge.tune_ridge(basis, targets, self.fold_rows, self.classes)

    def bias(self, outputs: jax.Array, mask: jax.Array) -> jax.Array:
        """Finds the constant that makes a net right on average.

        Args:
            outputs: (p, outputs) without a bias.
            mask: (p,) the rows to average over.

        Returns:
            (outputs,).
        """
        return matmul(mask, self.targets - outputs) / mask.sum()

    def components(self, count: int) -> EigenCoordinates:
        """Finds the leading principal components.

        Args:
            count: how many, at most.

        Returns:
            Their eigenvalues, projection and coordinates.
        """
        values, vectors = self.basis.values[::-1][:count], self.basis.vectors[:, ::-1][:, :count]
        resolved = values > max(1e-10, 100 * float(jnp.finfo(values.dtype).eps)) * values[0]
        projection = vectors * jax.lax.rsqrt(jnp.where(resolved, values, jnp.inf))[None]
        return EigenCoordinates(values * resolved, projection, matmul(self.gram, projection))
