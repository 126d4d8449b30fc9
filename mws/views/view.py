"""A view is a preprocessing of the inputs, and so one more Gram matrix. Each is defined here alone."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from mws.compute.blocks import Columns
from mws.compute.lazy import some_columns, transformed
from mws.core.arrays import namespace
from mws.errors import InputError
from mws.views.traits import Traits


@dataclasses.dataclass(frozen=True)
class View:
    """A `transform` of each example, and then a `scaling` of each column that the training rows decide."""

    name: str
    description: str
    transform: str
    scaling: Literal["none", "spread", "noise"]
    suits: Callable[[Traits], bool]  # whether it is tried by default

    @property
    def is_linear(self) -> bool:
        return self.transform in ("raw", "slope")


class FittedView(NamedTuple):
    """A view as one training set made it: `transform`, then `columns` of that, each times its `scale`."""

    name: str
    transform: str
    scale: np.ndarray  # (columns,), such that the centred training examples have a mean squared norm of one
    columns: np.ndarray | None = None

    def of(self, transformed_examples: Any) -> Columns:
        if namespace(transformed_examples) is not np:
            return (
                transformed_examples[:, slice(None) if self.columns is None else self.columns]
                * self.scale[None]
            )
        chosen = some_columns(transformed_examples, self.columns)
        return transformed(chosen, lambda block, columns: np.multiply(block, self.scale[columns], block))


def _for_curves(traits: Traits) -> bool:
    return traits.curve


# In order of what they add: a large study gets only the first few.
VIEWS = {
    view.name: view
    for view in (
        View("standardised", "Each input divided by its spread.", "raw", "spread", lambda _: True),
        View("raw", "The inputs as they are.", "raw", "none", lambda _: True),
        View(
            "arcsinh",
            "Large values compressed by the inverse hyperbolic sine.",
            "arcsinh",
            "none",
            lambda traits: traits.skewed,
        ),
        View("slope", "The first Savitzky–Golay derivative.", "slope", "none", _for_curves),
        View(
            "snv",
            "Each example centred and scaled: the standard normal variate.",
            "snv",
            "none",
            lambda traits: traits.inputs >= 8,
        ),
        View(
            "curvature",
            "The second Savitzky–Golay derivative, then the standard normal variate.",
            "curvature",
            "none",
            _for_curves,
        ),
        View(
            "snv_noise",
            "The standard normal variate, with each input divided by its noise.",
            "snv",
            "noise",
            _for_curves,
        ),
        View(
            "slope_noise",
            "The first derivative, with each input divided by its noise.",
            "slope",
            "noise",
            _for_curves,
        ),
        View(
            "ssm",
            "Logarithms, centred in each example: the Scaled Subprofile Model.",
            "ssm",
            "none",
            lambda _: False,
        ),
    )
}


def resolve_views(names: Sequence[str]) -> tuple[View, ...]:
    for name in names:
        if name not in VIEWS:
            raise InputError(f"--views cannot be {name!r}. Choose from {', '.join(VIEWS)}.")
    return tuple(VIEWS[name] for name in names)
