"""What `mws.evaluate` returns: the held-out results, the final model, and their maps on demand."""

import dataclasses
import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np

from mws.compute.precision import host_precision
from mws.compute.projection import back_project
from mws.data.dataset import Dataset
from mws.model import Model
from mws.settings import Settings
from mws.study import maps, verdict
from mws.study.components import Components, find_components
from mws.study.design import Design, describe_plan
from mws.study.evaluation import Evaluation
from mws.study.permutation import permuted_orders
from mws.study.problem import Problem
from mws.study.views import Fold

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EIGEN_IMAGES = 10
_RESIDUAL_IMAGES = 5


@dataclasses.dataclass(frozen=True, eq=False)
class Map:
    """Some images over the inputs."""

    values: np.ndarray  # (images, inputs)
    names: list[str]
    background: float = 0.0  # what an image file holds outside the mask


def _back_projected(fold: Fold, **wanted: tuple[np.ndarray, list[str]]) -> dict[str, Map]:
    """Makes maps from (coefficients, names), all in one pass over the inputs."""
    images = iter(back_project(np.vstack([rows for rows, _ in wanted.values()]), fold.x))
    return {
        key: Map(np.array([next(images) for _ in names]), names)
        for key, (_, names) in wanted.items()
        if names
    }


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Result(Evaluation):
    data: Dataset
    design: Design
    settings: Settings
    model: Model  # fitted to all examples, and still holding them
    problem: Problem  # that fit's Gram matrices
    measured: Fold  # the inputs with their confounds and group means, which `components` describes
    fitted: np.ndarray  # (examples, outputs): its outputs for its own training examples

    @property
    def has_skill(self) -> bool:
        return verdict.has_skill(self)

    @property
    def verdict(self) -> list[str]:
        return verdict.verdict(self, self.settings)

    @functools.cached_property
    def components(self) -> Components:
        with host_precision():
            return find_components(dataclasses.replace(self.problem, fold=self.measured), self.design)

    @functools.cached_property
    def significance(self) -> maps.Significance | None:
        """Each input's corrected p-value; None without permutations."""
        if not self.settings.permutations:
            return None
        orders = permuted_orders(self.design, self.settings.permutations, self.settings.seed)
        return maps.input_significance(self.problem.fold, self.design, orders)

    @property
    def reproducibility(self) -> np.ndarray:
        """The correlation (outputs,) between the patterns of independent halves of the study."""
        return self._split_half[0]

    @functools.cached_property
    def maps(self) -> dict[str, Map]:
        """The images that `save` writes, by file name."""
        outputs, components = self.model.output_names, self.components
        count = min(_EIGEN_IMAGES, len(components.image_coefficients))
        suspects = self.data.ids[components.suspects[:_RESIDUAL_IMAGES]].tolist()
        found = _back_projected(
            self.problem.fold,
            pattern=(maps.pattern_coefficients(self.design, self.fitted), outputs),
            reproducible_z=(self._split_half[1], outputs),
        )
        found |= _back_projected(
            self.measured,
            eigen_images=(
                components.image_coefficients[:count],
                [f"component {k + 1}" for k in range(count)],
            ),
            residuals=(components.residual_coefficients[:_RESIDUAL_IMAGES], suspects),
        )
        found["sensitivity"] = Map(self.model.sensitivity(), outputs)
        if test := self.significance:
            found["correlation"] = Map(test.correlation, outputs)
            found["corrected_p"] = Map(test.corrected_p, outputs, background=1.0)
            significant = test.corrected_p <= verdict.SIGNIFICANCE
            found["pattern_significant"] = Map(np.where(significant, found["pattern"].values, 0), outputs)
        if self.settings.method == "bottleneck":
            found["basis"] = self._basis_images()
        return found

    def summary(self) -> dict[str, Any]:
        """Returns the results as plain JSON values."""
        from mws.report.summary import summarise

        return summarise(self)

    def figures(self) -> dict[str, "Figure"]:
        """Returns the report's matplotlib figures by name."""
        from mws.report.figures import draw_figures

        return draw_figures(self)

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Writes what `mws fit` writes: the model, the summary, held-out predictions, maps and the report."""
        from mws.report.run import write_run

        write_run(self, Path(folder), overwrite)

    @property
    def plan(self) -> dict[str, Any]:
        return describe_plan(self.design, self.folds)

    def __repr__(self) -> str:
        from mws.report.summary import format_result

        return format_result(self)

    def _repr_html_(self) -> str:
        from mws.report.page import notebook_html

        return notebook_html(self)

    @functools.cached_property
    def _split_half(self) -> tuple[np.ndarray, np.ndarray]:
        with host_precision():
            return maps.split_half(self.problem)

    def _basis_images(self) -> Map:
        from mws.bottleneck import virtual_basis

        member = self.model.committee.members[0]
        assert member.hidden is not None
        with host_precision():
            gammas, gram = map(
                jnp.asarray, (member.hidden.gammas.T, self.problem.fold.metric(member.view).gram)
            )
            basis = np.asarray(virtual_basis(gammas, gram).basis)
        return Map(
            self.model.hidden_images(basis, member.view), [f"basis {k + 1}" for k in range(len(basis))]
        )
