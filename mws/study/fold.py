"""The inputs as one training set sees them: its views, and their Gram matrices about its mean."""

import functools
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mws.committee.net import Products
from mws.compute.blocks import Columns, map_blocks
from mws.compute.lazy import held_if_small, per_column, scaled, some_columns, some_rows, squares
from mws.compute.products import gram, scaled_grams
from mws.compute.projection import back_project
from mws.core.eigen import eigenpairs
from mws.data.dataset import Dataset
from mws.errors import InputError
from mws.study.cleaning import Cleaning, clean, fit_estimates, fit_means, fit_removal, measure
from mws.study.plan import Plan
from mws.views.transforms import transform
from mws.views.view import FittedView, View

Value = TypeVar("Value")

_EXPLAINED = 1e-4  # of an input's range
_SIGNAL_COMPONENTS = 10  # what these leave of an input counts as its noise
_SHARED_PASS_VALUES = 1 << 22  # Gram matrices of this many entries in all are formed in one pass


class Metric(NamedTuple):
    """One view in one fold."""

    view: FittedView
    gram: np.ndarray  # (train, train), centred, with a mean diagonal of one
    held_out: Products  # of the other rows


class Cache:
    """Computes each value once, whichever thread asks first."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Pickles as an empty cache, since locks and lazy views cannot travel."""
        return Cache, ()

    def get(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._values:
                self._values[key] = compute()
            return self._values[key]


class Fold:
    """Everything here is learned from the rows `train` alone, and none of it from labels."""

    def __init__(
        self,
        x: Columns,
        train: np.ndarray,
        curve: bool = False,
        parent: "Fold | None" = None,
        floors: np.ndarray | None = None,
    ) -> None:
        """A `parent` on the same `x` lends what no training set changes.

        An input counts as constant unless its range exceeds its entry in `floors`.
        """
        self.x, self.train, self.curve = x, train, curve
        self.test = np.setdiff1d(np.arange(x.shape[0]), train)
        self.varying = _varying_inputs(x, train, floors)
        self.own = Cache()
        same_inputs = parent and parent.x is x and np.array_equal(parent.varying, self.varying)  # type: ignore[arg-type]
        self.shared: Cache = parent.shared if parent and same_inputs else Cache()

    def transformed(self, name: str) -> Columns:
        """Returns all rows of the varying inputs, transformed one by one."""
        if name == "raw":
            return self.shared.get(name, lambda: held_if_small(some_columns(self.x, self.varying)))
        return self.shared.get(name, lambda: transform(name, self.transformed("raw")))

    def products(self, name: str = "raw") -> np.ndarray:
        """Returns the Gram matrix of all rows under a transform, about their mean and in its own units."""
        return self.shared.get((name, "gram"), lambda: _finite(gram(self.transformed(name))))

    @functools.cached_property
    def eigenpairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Those of the raw `products`. Rounding the inputs to float32 leaves directions below the floor."""
        return eigenpairs(self.products(), floor=1e-13)

    def metric(self, view: View) -> Metric:
        return self.own.get(view, lambda: self._make_metric(view))

    def _make_metric(self, view: View) -> Metric:
        x = self.transformed(view.transform)
        if view.scaling == "none":
            products, scale = self.products(view.transform), np.broadcast_to(1.0, x.shape[1])
        elif view.scaling == "spread":
            ((products, scale),) = scaled_grams(x, [self._inverse_spreads])
        else:
            scale = self._inverse_noise(view.transform)
            products = gram(scaled(x, scale))
        return self.metric_from(products, FittedView(view.name, view.transform, scale))

    def metric_from(self, products: np.ndarray, view: FittedView) -> Metric:
        """Centres and scales the products of all rows by the training rows."""
        known = _finite(products)[:, self.train]
        means = known.mean(axis=1)
        known -= means[:, None] + means[self.train] - means[self.train].mean()
        norms = np.maximum(products.diagonal() - 2 * means + means[self.train].mean(), 0)
        size = norms[self.train].mean() or 1.0
        held_out = Products(known[self.test] / size, norms[self.test] / size)
        return Metric(view._replace(scale=view.scale / np.sqrt(size)), known[self.train] / size, held_out)

    @functools.cached_property
    def _shares(self) -> np.ndarray:
        return np.bincount(self.train, minlength=self.x.shape[0]) / len(self.train)

    def _inverse_spreads(self, block: np.ndarray, squared: np.ndarray) -> np.ndarray:
        mean_squares = self._shares @ squared
        variances = mean_squares - (self._shares @ block) ** 2
        return 1 / np.sqrt(np.where(variances > 1e-14 * mean_squares, variances, np.inf))

    def _inverse_noise(self, name: str) -> np.ndarray:
        rows = some_rows(self.transformed(name), self.train)
        count = max(1, min(_SIGNAL_COMPONENTS, len(self.train) // 4, rows.shape[1] // 4))
        own = self.metric_from(self.products(name), FittedView(name, name, np.ones(1))).gram
        leading = eigenpairs(own)[1][:, :count]
        noise = back_project(
            leading.T, rows, summarise=lambda images, block: squares(block - leading @ images)
        )
        if self.curve:
            window = np.ones(max(3, len(noise) // 50))
            noise = np.convolve(noise, window, "same") / np.convolve(np.ones(len(noise)), window, "same")
        noise += 0.1 * np.median(noise) + 1e-6 * noise.mean()
        return 1 / np.sqrt(np.where(noise > 0, noise, np.inf))


def standardise_together(folds: Sequence[Fold], view: View) -> None:
    """Forms the Gram matrices of a view with the scaling "spread" for several folds in one pass.

    Reading the inputs costs as much as multiplying them. Folds with inputs of their own are left for later.
    """
    together = [fold for fold in folds if fold.shared is folds[0].shared]
    x = folds[0].transformed(view.transform)
    together = together[: max(1, _SHARED_PASS_VALUES // x.shape[0] ** 2)]
    for fold, (products, scale) in zip(
        together, scaled_grams(x, [f._inverse_spreads for f in together]), strict=True
    ):
        metric = fold.metric_from(products, FittedView(view.name, view.transform, scale))
        fold.own.get(view, lambda metric=metric: metric)  # type: ignore[misc]


def make_fold(
    data: Dataset, plan: Plan, train: np.ndarray, parent: Fold | None = None
) -> tuple[Fold, Cleaning]:
    """Returns the fold that trains on the rows `train`, and the cleaning that it learned."""
    cleaning = fit_means(data, train, plan.cleaning)
    if plan.estimates_gaps:
        cleaning = fit_estimates(data, train, cleaning, plan.units[train], plan.labels.targets[train])
    cleaning = fit_removal(data, train, cleaning, plan.confound_kinds)
    x = parent.x if parent and not cleaning.is_learned else clean(cleaning, data)
    floors = None
    if data.confounds:  # of an input that they explain wholly, only rounding is left
        measured = some_rows(measure(cleaning, data.x), train)
        floors = _EXPLAINED * per_column(lambda block: np.ptp(block, axis=0), measured)
    return Fold(x, train, plan.traits.curve, parent, floors), cleaning


def _finite(products: np.ndarray) -> np.ndarray:
    if not np.isfinite(products).all():
        raise InputError("The inputs are too large to square. Rescale them.")
    return products


def _varying_inputs(x: Columns, train: np.ndarray, floors: np.ndarray | None) -> np.ndarray | None:
    def varies(columns: slice) -> np.ndarray:
        block = x[:, columns]
        if floors is not None:
            return np.ptp(block[train], axis=0) > floors[columns]
        differ = block[train[0]] != block[train[-1]]
        doubtful = np.flatnonzero(~differ)
        differ[doubtful] = np.ptp(block[:, doubtful][train], axis=0) > 0
        return differ

    varying = np.concatenate(list(map_blocks(varies, x, values=1 << 22)))
    if not varying.any():
        raise InputError(
            "No input varies among the training examples, so there is nothing to learn from. Check what was "
            "read, with mws check."
        )
    return None if varying.all() else np.flatnonzero(varying)
