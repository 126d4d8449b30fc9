"""The record that defines a kind of member. It imports no JAX, so that `--help` can list the members."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mws.committee.net import Net
from mws.core.arrays import Array


class Candidate(NamedTuple):
    """What training a member on one view yields.

    Attributes:
        net: fitted to all the training rows.
        held_out: (p, outputs) predictions, each by a fit that did not see the example's inner fold.
    """

    net: Net
    held_out: Array


class ViewInputs(NamedTuple):
    """One view of the training examples, on the host, for a member that reads the inputs again."""

    gram: np.ndarray  # (p, p), centred, with a mean diagonal of one
    targets: np.ndarray  # (p, outputs), standardised
    masks: np.ndarray  # (fits, p): the rows of each inner refit, and last all rows
    width: int  # the view's number of columns
    read: Callable[[np.ndarray], np.ndarray]  # some columns -> (p, columns), centred
    # Coefficients (fits, p, outputs) that sum to zero -> each column's weight (fits, width), over all outputs
    weight_sizes: Callable[[np.ndarray], np.ndarray]


class InputWeights(NamedTuple):
    """A view learned from the labels: each fit's columns, and how much each counts in its Gram matrix."""

    columns: np.ndarray  # (fits, kept), ascending
    weights: np.ndarray  # (fits, kept)
    by_size: dict[int, np.ndarray] | None = None  # of a signature: the last fit's columns at other sizes


@dataclasses.dataclass(frozen=True)
class Member:
    """A kind of net that a committee can hold.

    Attributes:
        name: for flags, summaries and the report.
        description: a sentence for the report.
        train: a pure JAX function from a `Problem` and one of the `settings` to a `Candidate`.
        settings: one net is trained for each. They are traced, so they are numbers or tuples of numbers,
            and members that share `train` share its compiled code.
        views: how many views it gets, starting with those that have done best so far. None is all.
        linear_settings: the settings that give a net that is linear in the inputs. Only these are trained by
            default where a nonlinear net could recover a confound.
        cost: roughly how many eigendecompositions of the Gram matrix one net takes.
        cost_per_output: how many more for each target or class.
        learn_view: for a member that must read the inputs again, a NumPy function that weighs them. It runs
            on the host, and `train` then finds a Gram matrix for each refit in `Problem.refit_grams`.
        preferred_views: the views that such a member reads, as far as the study has them.
    """

    name: str
    description: str
    train: Callable[[Any, Any], Candidate]
    settings: tuple[Any, ...] = (None,)
    views: int | None = None
    linear_settings: tuple[Any, ...] = ()
    cost: float = 1
    cost_per_output: float = 0
    learn_view: Callable[[ViewInputs], InputWeights] | None = None
    preferred_views: tuple[str, ...] = ()

    @property
    def is_linear(self) -> bool:
        """Whether all its nets are linear in the inputs."""
        return set(self.settings) <= set(self.linear_settings)

    def on(self, views: int | None) -> "Member":
        """Changes how many views the member gets.

        Args:
            views: the number, or None for all.

        Returns:
            A new record.
        """
        return dataclasses.replace(self, views=views)
