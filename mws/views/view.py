"""A view is a preprocessing of the inputs, and so one more Gram matrix. Each is defined here alone."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from mws.compute.blocks import Columns
from mws.compute.lazy import scaled, some_columns
from mws.core.arrays import namespace, taken
from mws.errors import InputError
from mws.views.traits import Traits
from mws.views.transforms import LINEAR_TRANSFORMS


@dataclasses.dataclass(frozen=True)
class View:
    """A `transform` of each example, and then a `scaling` of each column that the training rows decide."""

    name: str
    description: str
    transform: str
    scaling: Literal["none", "spread", "noise"]
    suits: Literal["all", "skewed", "curve", "wide", "none"]  # the inputs for which it is tried by default

    def is_default(self, traits: Traits) -> bool:
        return {"all": True, "none": False, "wide": traits.inputs >= 8, **traits._asdict()}[self.suits]

    @property
    def is_linear(self) -> bool:
        return self.transform in LINEAR_TRANSFORMS


class FittedView(NamedTuple):
    """A view as one training set made it: `transform`, then `columns` of that, each times its `scale`."""

    name: str
    transform: str
    scale: np.ndarray  # (columns,), such that the centred training examples have a mean squared norm of one
    columns: np.ndarray | None = None

    def of(self, transformed_examples: Any) -> Columns:
        if namespace(transformed_examples) is not np:
            return taken(transformed_examples, self.columns) * self.scale[None]
        return scaled(some_columns(transformed_examples, self.columns), self.scale)


_SNV = "the standard normal variate"
# In order of what they add: a large study gets only the first few.
VIEWS = {
    view.name: view
    for view in (
        View("standardised", "Each input divided by its spread.", "raw", "spread", "all"),
        View("raw", "The inputs as they are.", "raw", "none", "all"),
        View(
            "arcsinh", "Large values compressed by the inverse hyperbolic sine.", "arcsinh", "none", "skewed"
        ),
        View("slope", "The first Savitzky–Golay derivative.", "slope", "none", "curve"),
        View("snv", f"Each example centred and scaled: {_SNV}.", "snv", "none", "wide"),
        View(
            "curvature", f"The second Savitzky–Golay derivative, then {_SNV}.", "curvature", "none", "curve"
        ),
        View("snv_noise", f"Each input of {_SNV} divided by its noise.", "snv", "noise", "curve"),
        View("slope_noise", "Each input of the derivative divided by its noise.", "slope", "noise", "curve"),
        View(
            "ssm", "Logarithms centred in each example: the Scaled Subprofile Model.", "ssm", "none", "none"
        ),
    )
}


def resolve_views(names: Sequence[str]) -> tuple[View, ...]:
    for name in names:
        if name not in VIEWS:
            raise InputError(f"--views cannot be {name!r}. Choose from {', '.join(VIEWS)}.")
    return tuple(VIEWS[name] for name in names)
