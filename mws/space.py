"""The signal space of a set of examples, with NumPy arrays in and out."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mws.compute import products, projection
from mws.compute.devices import with_all_processes
from mws.compute.precision import working_dtype
from mws.compute.workers import blas_threads_for
from mws.core.arrays import center_metric
from mws.core.eigen import eigenpairs, rank_threshold
from mws.core.position import Position, inverse_metric, left_out_position, ridge_for_rank
from mws.data.arrays import as_matrix, label_array, table_layout
from mws.data.dataset import Dataset
from mws.data.frames import is_frame
from mws.data.layout import Layout
from mws.data.matrix import column_blocks
from mws.data.new_examples import align
from mws.errors import InputError
from mws.study.splits import codes_of

_NULL_SHARE = 1e-13  # of the largest eigenvalue: rounding the inputs to float32 leaves directions this weak


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SignalSpace:
    """The space that some examples span, cut at its numerical rank. `signal_space` makes one.

    Attributes:
        gram: (examples, examples).
        eigenvalues: (rank,) of the Gram matrix, descending.
        eigenvectors: (examples, rank). The largest entry of each is positive.
    """

    x: Any  # (examples, inputs)
    center: bool
    gram: np.ndarray  # (examples, examples)
    eigenvalues: np.ndarray  # (rank,), of the Gram matrix, descending
    eigenvectors: np.ndarray  # (examples, rank); the largest entry of each is positive
    layout: Layout | None = None  # where the inputs have names or a grid, by which new examples are aligned

    @property
    def rank(self) -> int:
        """The number of dimensions."""
        return len(self.eigenvalues)

    @property
    def coordinates(self) -> np.ndarray:
        """The examples' own eigen-coordinates, shape (examples, rank), without a pass over the inputs."""
        return self.eigenvectors * np.sqrt(self.eigenvalues)

    def eigen_images(self, count: int | None = None) -> np.ndarray:
        """Forms the principal components as images.

        Args:
            count: how many of the leading ones; by default all.

        Returns:
            Orthonormal images (count, inputs).
        """
        if count is not None and count < 0:
            raise InputError(f"count is {count}. Ask for zero or more eigen-images.")
        return self.back_project(np.eye(self.rank)[:count])

    def transform(self, x: Any) -> np.ndarray:
        """Projects examples on the eigen-images.

        Args:
            x: (new, inputs), in any form that `signal_space` takes.

        Returns:
            The eigen-coordinates (new, rank).
        """
        cross, _ = self._products(self._new_examples(x))
        return cross @ self.eigenvectors / np.sqrt(self.eigenvalues)

    def back_project(self, weights: ArrayLike) -> np.ndarray:
        """Turns weights on the eigen-coordinates into weights on the inputs.

        Args:
            weights: (k, up to rank), on the leading coordinates.

        Returns:
            (k, inputs).
        """
        return projection.back_project(self._gammas(weights), self.x, self.center)

    def inverse_transform(self, coordinates: ArrayLike) -> np.ndarray:
        """Finds the points that have some coordinates.

        Args:
            coordinates: (new, up to rank), the leading ones.

        Returns:
            (new, inputs), with the mean added back.
        """
        mean = 1 / len(self.gram) if self.center else 0
        return projection.back_project(self._gammas(coordinates) + mean, self.x, center=False)

    def leave_out(self, groups: ArrayLike | None = None) -> Position:
        """Places each example relative to the space of the other examples or groups.

        It is exact at full rank. Below that some example lies in the space of the others, and the squared
        distance is the least of |residual|² + ridge |coefficients|², with ridge = 0.01 trace(gram) / p.

        Args:
            groups: (examples,) labels. Each group is left out whole.

        Returns:
            The `distance`, `elevation` and `leverage`, each (examples,).
        """
        examples = len(self.gram)
        units = None if groups is None else codes_of(label_array(groups, "groups", examples))
        if units is not None and not units.any():
            raise InputError(
                "There is only one group, so none can be left out. Give two or more, or no groups."
            )
        ridge = ridge_for_rank(self.gram, np.pad(self.eigenvalues, (0, examples - self.rank)), self.center)
        with blas_threads_for(examples):
            inverse = inverse_metric(self.gram, ridge, self.center)
            return left_out_position(self.gram, inverse, units, ridge, self.center)[0]

    def update(self, x: Any) -> "SignalSpace":
        """Grows the space. Only the products of the new examples are computed.

        Args:
            x: (new, inputs).

        Returns:
            The space of all the examples, which it holds in memory.
        """
        new = self._new_examples(x)
        cross, _ = self._products(new)
        with with_all_processes():
            among = products.gram(_AboutMean(new, self.x) if self.center else new, center=False)
        joined = np.concatenate([np.asarray(self.x), np.asarray(new)])
        return _from_gram(joined, np.block([[self.gram, cross.T], [cross, among]]), self.center, self.layout)

    def __repr__(self) -> str:
        examples, inputs = self.x.shape
        return f"SignalSpace({examples} examples x {inputs} inputs, rank={self.rank}, center={self.center})"

    def _new_examples(self, x: Any) -> Any:
        new = _matrix(x, one_example=True) if self.layout is None else align(x, self.layout)
        if new.shape[1] != self.x.shape[1]:
            raise InputError(
                f"The space has {self.x.shape[1]} inputs, but x has {new.shape[1]}. Give the same inputs."
            )
        return new

    def _products(self, new: Any) -> tuple[np.ndarray, np.ndarray]:
        cross, squared_norms = projection.cross_gram(new, self.x, self.center)
        _check_finite(squared_norms, new)
        return cross, squared_norms

    def _gammas(self, weights: ArrayLike) -> np.ndarray:
        rows = np.atleast_2d(np.asarray(weights, np.float64))
        if rows.ndim != 2 or rows.shape[1] > self.rank:
            raise InputError(f"The space has {self.rank} coordinates. Rows of shape {rows.shape} do not fit.")
        return rows @ (self.eigenvectors / np.sqrt(self.eigenvalues))[:, : rows.shape[1]].T


@dataclasses.dataclass(frozen=True)
class _AboutMean:
    """The columns of `new`, less the mean of the same columns of `old`."""

    new: Any
    old: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return self.new.shape

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.new[index] - self.old[index].mean(axis=0, dtype=np.float64)


def signal_space(x: Any, center: bool = True, copy: bool = True) -> SignalSpace:
    """Finds the space that some examples span, through their Gram matrix.

    Args:
        x: examples × inputs, as an array, a frame or a `Dataset`.
        center: take out the mean example. False gives the paper's plain span.
        copy: copy an array that is in memory, since every projection reads it again. Data on disk is never
            copied. Where there is no copy, leave the data unchanged while the space is in use.

    Returns:
        The space.

    Examples:
        >>> import numpy as np, mws
        >>> space = mws.signal_space(np.random.default_rng(0).normal(size=(10, 5000)))
        >>> space.rank, space.eigen_images(2).shape
        (9, (2, 5000))

    References:
        Lautrup et al. (1994), Massive Weight Sharing, section 3.
    """
    matrix = _matrix(x)
    if len(matrix) < 2 or matrix.shape[1] < 1:
        raise InputError(
            f"x has shape {matrix.shape}. A signal space needs two or more examples, and an input."
        )
    if copy and isinstance(matrix, np.ndarray) and not isinstance(matrix, np.memmap):
        matrix = matrix.copy(order="K")
    with with_all_processes():
        gram = products.gram(matrix, center)
    _check_finite(gram, matrix)
    layout = (
        x.layout
        if isinstance(x, Dataset)
        else table_layout(matrix.shape[1], x.columns)
        if is_frame(x)
        else None
    )
    return _from_gram(matrix, gram, bool(center), layout)


def _from_gram(x: Any, gram: np.ndarray, center: bool, layout: Layout | None) -> SignalSpace:
    # LAPACK on the host, so that a new number of examples compiles nothing.
    size = np.trace(gram)
    gram = center_metric(gram, np.ones(len(gram))) if center else gram
    with blas_threads_for(len(gram)):
        values, vectors = eigenpairs(gram, floor=_NULL_SHARE)
    if not values[0] > _NULL_SHARE * size:
        raise InputError("All examples have the same inputs, so they span no space. Check what was read.")
    relative = values / values[0]
    rank = min(x.shape[1], np.count_nonzero(relative > rank_threshold(relative.astype(working_dtype()))))
    return SignalSpace(x, center, gram, values[:rank], vectors[:, :rank], layout)


def _matrix(x: Any, one_example: bool = False) -> Any:
    return as_matrix(x.x if isinstance(x, Dataset) else x, one_example=one_example)


def _check_finite(product: np.ndarray, x: Any) -> None:
    """Any bad value spoils the product, so good data needs no pass of its own."""
    if np.isfinite(product).all():
        return
    for columns, block in column_blocks(x):
        for row, column in np.argwhere(~np.isfinite(block))[:1]:
            raise InputError(
                f"x is NaN or infinite in row {row}, column {columns.start + column} (from 0). "
                "Fill the gaps, or leave those examples or inputs out."
            )
    raise InputError("The values of x are too large to square. Rescale them.")
