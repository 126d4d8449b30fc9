"""Tuned ridge and PLS in one fold. Each picks raw or standardised inputs by its inner folds."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mws.committee.probabilities import class_scores
from mws.committee.splits import INNER_FOLDS, REFITS, refit_masks, rows_by_fold, standardised
from mws.compute.products import padded_size
from mws.compute.programs import Program
from mws.core import ridge
from mws.core.arrays import Array, matmul
from mws.core.batching import map_each
from mws.core.pls import pls_path
from mws.study.fold import Metric
from mws.study.splits import random_folds
from mws.study.training import Padding

_MOST_COMPONENTS = 60
_LABEL_COLUMNS = 8192  # permuted labels that are tuned at once
_JUDGES = 128  # held-out rows that choose the decay of each permutation: more would only cost time


class Path(NamedTuple):
    """A model for each of its settings, such as decays."""

    held_out: Array  # (settings, train, outputs), by the inner folds
    test: Array  # (settings, test, outputs)


class Permuted(NamedTuple):
    """Ridge, tuned anew for each set of labels."""

    predictions: Array  # (test, sets, outputs)
    contrasts: Array  # the same without the intercept, on a scale that all folds share


def _ridge(
    grams: jax.Array,
    crosses: jax.Array,
    labels: jax.Array,
    mask: jax.Array,
    folds: jax.Array,
    *,
    pooled: bool,
) -> tuple[Path, Permuted]:
    """`labels` is (train, sets, outputs), and the path is for the first set."""
    size, sets, outputs = labels.shape
    columns = labels.reshape(size, -1)
    mean = matmul(mask, columns) / mask.sum()
    judges = jnp.argsort(folds.ravel() == size)[: size : -(-size // _JUDGES)]

    def one_view(view: tuple[jax.Array, jax.Array]) -> tuple[Path, tuple[jax.Array, ...]]:
        gram, cross = view
        basis = ridge.diagonalise(gram, mask)
        projected = matmul(basis.vectors.T, columns - mean[None])
        along = matmul(cross - matmul(mask, gram)[None] / mask.sum(), basis.vectors)
        # The product with all the sets is well scaled and only ranks the decays, so it is taken in float32.
        rounded = projected.astype(jnp.float32)

        def one_decay(decay: jax.Array) -> tuple[Path, jax.Array]:
            operator, first = ridge.left_out_operator(basis, folds, decay), projected[:, :outputs]
            held_out = columns[:, :outputs].at[folds.ravel()].add(-matmul(operator, first), mode="drop")
            test = mean[None, :outputs] + matmul(along, first / (basis.values + decay)[:, None])
            squared = matmul(operator[judges].astype(jnp.float32), rounded) ** 2
            return Path(held_out, test), matmul(jnp.ones(len(squared), jnp.float32), squared)

        path, errors = jax.lax.map(one_decay, basis.decays)
        if pooled:
            errors = jnp.repeat(errors.reshape(-1, sets, outputs).sum(axis=2), outputs, axis=1)
        # Fused with the errors, the choice made XLA compile for ever at some shapes.
        errors = jax.lax.optimization_barrier(jnp.nan_to_num(errors, nan=jnp.inf))
        shrunk = projected / (basis.values[:, None] + basis.decays[errors.argmin(axis=0)][None])
        spread = jnp.sqrt(matmul(basis.values**2, shrunk**2))
        return path, (errors.min(axis=0), matmul(along, shrunk), spread)

    paths, (errors, contrasts, spreads) = map_each(one_view, (grams, crosses))
    second = errors[-1] < errors[0]
    contrast, spread = (
        jnp.where(second[None], contrasts[-1], contrasts[0]),
        jnp.where(second, spreads[-1], spreads[0]),
    )
    scaled = contrast / jnp.where(spread > 0, spread, jnp.inf)[None]
    permuted = Permuted(*(each.reshape(-1, sets, outputs) for each in (mean[None] + contrast, scaled)))
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), paths), permuted


def _pls(grams: jax.Array, crosses: jax.Array, targets: jax.Array, folds: jax.Array) -> Path:
    masks, components = (
        refit_masks(folds).astype(grams.dtype),
        min(15 + 5 * targets.shape[1], _MOST_COMPONENTS),
    )

    def one_view(view: tuple[jax.Array, jax.Array]) -> Path:
        def one_fit(mask: jax.Array) -> jax.Array:
            path = pls_path(view[0], targets, mask, components)
            outputs = jnp.einsum("np,cpk->nck", jnp.concatenate(view), path, precision="highest")
            misses = targets[:, None] - outputs[: len(mask)]
            return outputs + jnp.tensordot(mask, misses, 1, precision="highest")[None] / mask.sum()

        outputs = map_each(one_fit, masks)
        held_out = outputs[folds % REFITS, jnp.arange(len(folds))]
        return Path(held_out.swapaxes(0, 1), outputs[-1, len(folds) :].swapaxes(0, 1))

    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), map_each(one_view, (grams, crosses)))


ridge_program, pls_program = Program(_ridge), Program(_pls)


class Baselines:
    """One fold's baselines, for the outputs that the training rows in `mask` have."""

    def __init__(
        self,
        metrics: Sequence[Metric],
        mask: np.ndarray,
        units: np.ndarray,
        seed: int,
        pad: Padding,
        tested: int,
    ) -> None:
        """`tested` is the most rows that any fold tests."""
        self.mask, self.pad, self.count = mask, pad, len(metrics[0].held_out.cross)
        self.grams = pad(np.array([metric.gram for metric in metrics]), 2)
        self.crosses = np.zeros((len(metrics), padded_size(tested), pad.rows), self.grams.dtype)
        self.crosses[:, : self.count, : len(mask)] = [metric.held_out.cross for metric in metrics]
        # Inner folds that ignore the labels treat their true order like any other.
        self.folds = np.full(len(mask), -1)
        self.folds[mask] = random_folds(units[mask], INNER_FOLDS, seed)

    def ridge(self, labels: np.ndarray, classes: bool) -> tuple[np.ndarray, Permuted]:
        """Fits sets of labels (train, sets, outputs). Returns the first one's predictions, and everyone's."""
        _, centre, scale = standardised(labels[:, 0], 1.0 * self.mask, classes)
        labels, sets = (labels - centre) / scale, labels.shape[1]
        fold_rows = rows_by_fold(self.pad(self.folds, fill=-1), self.pad.largest_fold).astype(np.int32)
        count = -(-sets * labels.shape[2] // _LABEL_COLUMNS)  # equal batches share one compiled program
        paths, results = zip(
            *(
                ridge_program(
                    self.grams,
                    self.crosses,
                    self.pad(labels[:, batch]),
                    self.pad(self.mask),
                    fold_rows,
                    pooled=classes,
                )
                for batch in np.resize(np.arange(sets), (count, -(-sets // count)))
            ),
            strict=True,
        )
        predictions, contrasts = (
            np.hstack(parts)[: self.count, :sets] for parts in zip(*results, strict=True)
        )
        best = self._best(paths[0], labels[:, 0], centre, scale, classes)
        return best, Permuted(centre + scale * predictions, contrasts)

    def pls(self, targets: np.ndarray, classes: bool) -> np.ndarray:
        """Returns predictions (test, outputs)."""
        scaled, centre, scale = standardised(targets, 1.0 * self.mask, classes)
        path = pls_program(self.grams, self.crosses, self.pad(scaled), self.pad(self.folds, fill=-1))
        return self._best(path, scaled, centre, scale, classes)

    def _best(
        self, path: Path, targets: np.ndarray, centre: np.ndarray, scale: np.ndarray, classes: bool
    ) -> np.ndarray:
        """Chooses each target's setting by its squared error. Classes share the one with fewest errors."""
        held_out, targets = path.held_out[:, np.flatnonzero(self.mask)], targets[self.mask]
        errors = np.nan_to_num(np.sum((held_out - targets) ** 2, axis=1), nan=np.inf)
        best = errors.argmin(axis=0)
        if classes:  # squared error alone would choose too large a decay
            chosen = (
                class_scores(centre + scale * outputs).argmax(axis=-1) for outputs in (held_out, targets)
            )
            best[:] = np.lexsort((errors.sum(axis=1), np.not_equal(*chosen).sum(axis=1)))[0]
        return centre + scale * path.test[best, : self.count, np.arange(len(best))].T
