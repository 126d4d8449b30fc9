"""A whole study: its held-out results, its final model, and their maps on demand."""

import dataclasses
import functools
from typing import Any

import jax.numpy as jnp
import numpy as np

from mws.compute.devices import computing_on, devices_for
from mws.compute.projection import back_project
from mws.compute.workers import blas_threads_for
from mws.data.dataset import Dataset
from mws.data.parts import Parts
from mws.errors import InputError
from mws.settings import Settings
from mws.study import findings, maps, verdict
from mws.study.components import Components, find_components
from mws.study.evaluation import CrossValidation, Evaluation
from mws.study.examples import take_examples
from mws.study.fitting import FinalFit, computing
from mws.study.fold import Fold, make_fold
from mws.study.gradients import by_inputs, central_example, sensitivity
from mws.study.parts import PartScores, Searchlight, score_parts, searchlight
from mws.study.permutation import SIGNIFICANCE
from mws.study.plan import Plan, make_plan, plan_folds
from mws.study.predictions import fields_of
from mws.study.predictor import Predictor

_EIGEN_IMAGES = 10
_RESIDUAL_IMAGES = 5


@dataclasses.dataclass(frozen=True, eq=False)
class Map:
    """Some images over the inputs."""

    values: np.ndarray  # (images, inputs)
    names: list[str]
    background: float = 0.0  # what an image file holds outside the mask
    private: bool = False  # it may show one example's own data


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Analysis(Evaluation):
    """The part of `mws.Result` that writes and draws nothing."""

    data: Dataset
    plan: Plan
    settings: Settings
    model: Predictor  # fitted to all examples, and still holding them
    fold: Fold  # that fit's inputs
    measured: Fold  # the same with their confounds and group means, which `components` describes
    fitted: np.ndarray  # (examples, outputs): its outputs for its own training examples
    findings: tuple[str, ...]
    doubtful: np.ndarray  # the rows whose reference values look wrong
    score_without_doubtful: float | None  # of a whole evaluation without them, where they spoil the fit
    part_scores: PartScores | None
    searchlight: Searchlight | None

    @property
    def has_skill(self) -> bool:
        """Whether the model beats chance, by R² or by the AUC, beyond what luck would give."""
        return verdict.has_skill(self, self.permutation)

    @property
    def verdict(self) -> list[str]:
        """The conclusion as sentences, of which the first says whether there is skill."""
        sentences = verdict.score_sentences(self, self.permutation)
        if self.has_skill:
            sentences.append(verdict.against_ridge(self.gain_over_ridge, self.metric))
        if (alone := self.baselines.get("confounds")) is not None:
            sentences += verdict.about_confounds(
                alone, self.metric, self.uncorrected, self.plan.lineup.is_linear
            )
        return sentences

    @property
    def parts(self) -> Parts | None:
        return self.plan.parts

    def part_values(self, outside: float) -> np.ndarray:
        """Returns each input's part's score (inputs,): the best, where parts overlap."""
        assert self.part_scores is not None
        values = np.full(self.data.layout.size, np.nan)
        for columns, estimate in zip(self.part_scores.parts.columns, self.part_scores.alone, strict=True):
            values[columns] = np.fmax(values[columns], estimate.value)
        return np.where(np.isnan(values), outside, values)

    @functools.cached_property
    def components(self) -> Components:
        """The principal components, and the examples that lie far from the others."""
        with blas_threads_for(len(self.units)):
            return find_components(self.measured, self.plan)

    @functools.cached_property
    def significance(self) -> maps.Significance | None:
        """Each input's correlation with the target and its corrected p-value; None without permutations."""
        if not self.settings.permutations:
            return None
        return maps.input_significance(self.seen, self.plan, self.data, self.settings)

    @functools.cached_property
    def split_half(self) -> maps.Reproducibility:
        """The agreement of independent halves of the study, with its `chance` level and its `p_value`."""
        with blas_threads_for(len(self.units)):
            return maps.reproducibility(self.seen, self.plan, self.settings.seed)

    @property
    def reproducibility(self) -> np.ndarray:
        """The correlation (outputs,) between those halves' maps. Judge it by `split_half.p_value`."""
        return self.split_half.correlation

    @property
    def seen(self) -> maps.Seen:
        return maps.Seen.of(self.fold, self.plan)

    @functools.cached_property
    def maps(self) -> dict[str, Map]:
        """The images that `save` writes, by file name. Each has `values` (images, inputs) and `names`."""
        outputs, components = self.model.output_names, self.components
        found = {
            "pattern": Map(maps.pattern(self.seen, self.labels, self.fitted), outputs),
            "reproducible_z": Map(self.split_half.z, outputs),
        }
        leading, residuals = components.image_coefficients[:_EIGEN_IMAGES], components.residual_coefficients
        images = back_project(np.vstack([leading, residuals[:_RESIDUAL_IMAGES]]), self.measured.x)
        names = [f"component {k + 1}" for k in range(len(leading))]
        found["eigen_images"] = Map(images[: len(leading)], names, private=True)
        if suspects := self.data.ids[components.suspects[:_RESIDUAL_IMAGES]].tolist():
            found["residuals"] = Map(images[len(leading) :], suspects, private=True)
        found["sensitivity"] = Map(sensitivity(self.model), outputs)
        if test := self.significance:
            found["correlation"] = Map(test.correlation, outputs)
            found["corrected_p"] = Map(test.corrected_p, outputs, background=1.0)
            significant = test.corrected_p <= SIGNIFICANCE
            found["pattern_significant"] = Map(np.where(significant, found["pattern"].values, 0), outputs)
        if self.part_scores and self.data.layout.kind != "table":
            found["parts"] = Map(self.part_values(0)[None], [self.metric])
        if spheres := self.searchlight:
            found["searchlight"] = Map(spheres.score[None], [self.metric])
            tested = "auc" if self.auc else self.metric
            if self.auc:
                found["searchlight_auc"] = Map(spheres.statistic[None], [tested])
            if spheres.corrected_p is not None:
                found["searchlight_corrected_p"] = Map(spheres.corrected_p[None], [tested], background=1.0)
        if self.settings.method == "bottleneck":
            found["basis"] = self._basis_images()
        return found

    def _basis_images(self) -> Map:
        from mws.bottleneck import virtual_basis

        voter = self.model.ensemble.voters[0]
        assert voter.net.hidden is not None
        name = self.model.ensemble.views[voter.view].name
        gram = self.fold.metric(next(view for view in self.plan.lineup.views if view.name == name)).gram
        with computing_on(devices_for(0)[0]):
            basis = np.asarray(
                virtual_basis(voter.net.hidden.hidden_weights, jnp.asarray(gram)).basis, np.float64
            )
        in_view = {voter.view: back_project(basis, self.model.rows_in(voter.view))}
        images = by_inputs(self.model, in_view, central_example(self.model))
        return Map(images, [f"basis {k + 1}" for k in range(len(basis))])


def analyse(data: Dataset, plan: Plan, settings: Settings, progress: bool = False) -> dict[str, Any]:
    """Cross-validates and fits a study. Returns the fields of an `Analysis`."""
    folds = plan_folds(plan, data, settings)
    with computing(len(data.ids)):
        final = FinalFit(data, plan, settings)
        validation = CrossValidation(data, plan, settings, folds, final.fold)
        validation.share_passes()
        final.form_grams(progress)
        evaluation, (trained,) = validation.run([final.train], progress)
        model = final.model(trained)
        doubtful = findings.doubtful_references(evaluation)
        spoiled = len(doubtful) and findings.spoil_the_fit(evaluation, doubtful)
        without = _score_without(doubtful, data, plan, settings) if spoiled else None
        part_scores = plan.parts and score_parts(plan.parts, validation, evaluation, progress)
        spheres = searchlight(validation, progress) if settings.searchlight else None
    return fields_of(evaluation) | {
        "data": data,
        "plan": plan,
        "settings": settings,
        "model": model,
        "fold": final.fold,
        "measured": final.measured,
        "fitted": trained.fitted,
        "findings": (
            *plan.findings,
            *findings.describe_uncorrected(evaluation.uncorrected),
            *findings.describe_references(evaluation, data.ids, doubtful, without),
        ),
        "doubtful": doubtful,
        "part_scores": part_scores,
        "searchlight": spheres,
        "score_without_doubtful": without,
    }


def _score_without(rows: np.ndarray, data: Dataset, plan: Plan, settings: Settings) -> float | None:
    """Evaluates the study again without some examples, if enough are left."""
    rest = take_examples(data, np.delete(np.arange(len(data.ids)), rows))
    settings = dataclasses.replace(
        settings, task=plan.labels.task, permutations=0, parts=None, part_names=None
    )
    try:
        plan = make_plan(rest, settings)
        whole = make_fold(rest, plan, np.arange(len(rest.ids)))[0]
        return CrossValidation(rest, plan, settings, plan_folds(plan, rest, settings), whole).run()[0].score
    except InputError:
        return None
