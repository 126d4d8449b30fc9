"""The inputs as one fold sees them: its views, and their Gram matrices about its training mean."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mws.compute.blocks import Columns, map_blocks
from mws.compute.lazy import KEPT_VALUES, held_if_small, per_column, some_columns, some_rows, transformed
from mws.compute.products import gram
from mws.compute.projection import back_project
from mws.data.dataset import Dataset
from mws.errors import InputError
from mws.study.cleaning import Cleaning, clean, fit_cleaning
from mws.study.fitted import Products, View
from mws.study.transforms import transform

Value = TypeVar("Value")

_SMOOTH = 0.9  # the correlation of neighbouring inputs above which derivatives make sense
_SKEWED = 1.5
_EXPLAINED = 1e-4  # of an input's range
_SIGNAL_COMPONENTS = 10  # what these leave of an input counts as its noise


class Metric(NamedTuple):
    """One view in one fold."""

    view: View
    gram: np.ndarray  # (train, train), centred, with a mean diagonal of one
    rows: Products  # of all rows, held out or not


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
        ordered: bool = False,
        parent: "Fold | None" = None,
        floors: np.ndarray | None = None,
    ) -> None:
        """`ordered` inputs may be a curve. A `parent` on the same `x` lends what no training set changes.

        An input counts as constant unless its range exceeds its entry in `floors`.
        """
        self.x, self.train, self.ordered = x, train, ordered
        self.test = np.setdiff1d(np.arange(x.shape[0]), train)
        self.varying = _varying_inputs(x, train, floors)
        self.own = Cache()
        same_inputs = parent and parent.x is x and np.array_equal(parent.varying, self.varying)  # type: ignore[arg-type]
        self._shared: Cache = parent._shared if parent and same_inputs else Cache()

    def transformed(self, name: str) -> Columns:
        """Returns all rows of the varying inputs, transformed one by one."""
        if name == "raw":
            return self._shared.get(name, lambda: held_if_small(some_columns(self.x, self.varying)))
        return self._shared.get(name, lambda: transform(name, self.transformed("raw")))

    def metric(self, name: str) -> Metric:
        return self.own.get(name, lambda: self._make_metric(name))

    def _make_metric(self, name: str) -> Metric:
        base = "raw" if name == "standardised" else name.removesuffix("_noise")
        x = self.transformed(base)
        if name == base:
            products = self._shared.get((base, "gram"), lambda: gram(x))
            return self.metric_from(products, base, np.ones(x.shape[1]))
        rows = some_rows(x, self.train)
        if name == "standardised":
            variances = per_column(_squares, rows, center=True)
        else:
            variances = self._noise(self.metric(base).gram, rows)
        scale = 1 / np.sqrt(np.where(variances > 0, variances, np.inf))
        scaled = transformed(x, lambda block, columns: np.multiply(block, scale[columns], block))
        return self.metric_from(gram(scaled), base, scale)

    def metric_from(
        self, products: np.ndarray, base: str, scale: np.ndarray, columns: np.ndarray | None = None
    ) -> Metric:
        """Centres and scales the products of all rows by the training rows."""
        if not np.isfinite(products).all():
            raise InputError("The inputs are too large to square. Rescale them.")
        known = products[:, self.train]
        means = known.mean(axis=1)
        known = known - means[:, None] - means[self.train] + means[self.train].mean()
        norms = np.maximum(products.diagonal() - 2 * means + means[self.train].mean(), 0)
        size = norms[self.train].mean() or 1.0
        view = View(base, scale / np.sqrt(size), norms[self.train] / size, columns)
        return Metric(view, known[self.train] / size, Products(known / size, norms / size))

    def _noise(self, metric: np.ndarray, rows: Columns) -> np.ndarray:
        count = max(1, min(_SIGNAL_COMPONENTS, len(metric) // 4, rows.shape[1] // 4))
        leading = np.linalg.eigh(metric)[1][:, -count:]
        noise = back_project(
            leading.T, rows, summarise=lambda images, block: _squares(block - leading @ images)
        )
        if self.is_curve:
            window = np.ones(max(3, len(noise) // 50))
            noise = np.convolve(noise, window, "same") / np.convolve(np.ones(len(noise)), window, "same")
        return noise + 0.1 * np.median(noise) + 1e-6 * noise.mean()

    @functools.cached_property
    def is_curve(self) -> bool:
        x = self.transformed("raw")
        if not self.ordered or x.shape[1] < 20 or len(self.train) * x.shape[1] > KEPT_VALUES:
            return False
        rows = np.asarray(x[:, :][self.train], float)
        rows -= rows.mean(axis=0)
        rows /= np.sqrt(_squares(rows)) + np.finfo(float).tiny
        return bool(np.median(np.einsum("ij,ij->j", rows[:, 1:], rows[:, :-1])) > _SMOOTH)

    def suitable_views(self) -> list[str]:
        """Returns the views that suit the training inputs, the most useful first."""
        x = self.transformed("raw")
        if x.shape[1] < 8:
            return ["standardised", "raw"]
        sample = np.asarray(x[:, np.arange(0, x.shape[1], 1 + x.shape[1] // 2048)][self.train], float)
        sample -= sample.mean(axis=1, keepdims=True)
        squares = sample * sample
        skews = (squares * sample).mean(axis=1) / (squares.mean(axis=1) ** 1.5 + np.finfo(float).tiny)
        return [
            *("standardised", "raw"),
            *["arcsinh"] * bool(np.median(skews) > _SKEWED),
            *(("slope", "snv", "curvature", "snv_noise", "slope_noise") if self.is_curve else ("snv",)),
        ]


def make_fold(
    data: Dataset, train: np.ndarray, center_groups: bool, parent: Fold | None = None
) -> tuple[Fold, Cleaning]:
    """Returns the fold that trains on the rows `train`, and the cleaning that it learned."""
    cleaning = fit_cleaning(data, train, center_groups)
    learned_nothing = cleaning.fill is None and cleaning.slopes is None
    x = parent.x if parent and learned_nothing else clean(cleaning, data.x, data.groups, data.confounds)
    floors = None
    if data.confounds:  # of an input that they explain wholly, only rounding is left
        floors = _EXPLAINED * per_column(
            lambda block: np.fmax.reduce(block) - np.fmin.reduce(block), some_rows(data.x, train)
        )
    return Fold(x, train, data.layout.kind == "table", parent, floors), cleaning


def _squares(block: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", block, block)


def _varying_inputs(x: Columns, train: np.ndarray, floors: np.ndarray | None) -> np.ndarray | None:
    def varies(columns: slice) -> np.ndarray:
        block = x[:, columns]
        if floors is not None:
            return np.ptp(block[train], axis=0) > floors[columns]
        differ = block[train[0]] != block[train[-1]]
        return differ if differ.all() else (block[train] != block[train[0]]).any(axis=0)

    varying = np.concatenate(list(map_blocks(varies, x, values=1 << 20)))
    if not varying.any():
        raise InputError(
            "No input varies among the training examples, so there is nothing to learn from. Check what was "
            "read, with mws check."
        )
    return None if varying.all() else np.flatnonzero(varying)
