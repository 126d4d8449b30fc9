"""Fits the final model, to all of a study's examples."""

import contextlib
import dataclasses
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401 (jaxlib calls its BLAS, whose threads can be limited only once it is loaded)

from mws.committee.intervals import LEVEL, student_quantile
from mws.committee.members import MEMBERS
from mws.compute.blocks import read_block
from mws.compute.devices import computing_on, devices_for, with_all_processes
from mws.compute.lazy import column_means
from mws.compute.workers import blas_threads_for, with_progress
from mws.data.dataset import Dataset
from mws.data.messages import listing
from mws.errors import InputError
from mws.settings import Settings
from mws.study.cleaning import measure
from mws.study.ensemble import half_widths, kept_inputs, wider
from mws.study.examples import joined
from mws.study.fold import Fold, make_fold
from mws.study.plan import Plan, make_plan
from mws.study.predictor import Predictor
from mws.study.screening_limits import calibrate
from mws.study.training import Padding, Trained, train
from mws.study.wild_cells import find_wild_cells

_SURPRISING = 1.5  # half-widths of the 90% interval, which 1% of ordinary errors exceed
_FEWEST_TO_CHOOSE = 5  # new examples, to judge between two ways of updating


@contextlib.contextmanager
def computing(examples: int) -> Iterator[None]:
    """The setting in which every process of a job fits a study."""
    with computing_on(devices_for(examples)[0]), blas_threads_for(examples), with_all_processes():
        yield


def fit_model(data: Dataset, settings: Settings) -> tuple[Predictor, Trained]:
    """Plans a study and fits it."""
    with computing(len(data.ids)):
        final = FinalFit(data, make_plan(data, settings), settings)
        final.form_grams()
        return final.model(trained := final.train()), trained


def update_model(model: Predictor, x: Any, y: Any, groups: Any, confounds: Any) -> Predictor:
    """Fits the stored examples and these. If they are of a new kind, the intervals must hold for them too."""
    data, known = joined(model, x, y, groups, confounds), len(model.held_examples().ids)
    if unknown := [name for name in model.settings.members if isinstance(name, str) and name not in MEMBERS]:
        raise InputError(
            f"A model file holds no code, so it cannot train your member {listing(unknown)} again. Pass all "
            "the examples and the member to mws.fit."
        )
    settings = dataclasses.replace(
        model.settings, task=model.task, depth="on" if model.cleaning.shares else "off"
    )
    added, targets = len(data.ids) - known, np.reshape(np.asarray(data.y), (len(data.ids), -1))[known:]
    fits = [fit_model(each, settings) for each in _versions(model, data, known)]
    grown, trained = min(fits, key=lambda fit: _error_on(slice(known, None), *fit))
    if model.classes is not None or added < 2:
        return grown
    confounds = {name: values[known:] for name, values in data.confounds.items()}
    new = model.intake.take(data.x[known:], None if data.groups is None else data.groups[known:], confounds)
    with warnings.catch_warnings(action="ignore"):  # a new level of a confound is no slip here
        before = model.answers(new)
    strange = (np.abs(before.outputs - targets) > _SURPRISING * half_widths(model.ensemble, before)).any(
        axis=1
    )
    if model.calibration:
        strange |= ~model.screened(new, 0.05, before.outputs).accepted
    if strange.sum() < max(2, added / 2) and not model.correction:
        return grown
    # A few examples hardly move a quantile of all the residuals, so theirs are judged by themselves.
    ratios = (trained.inner.outputs[known:] - targets) / half_widths(grown.ensemble, trained.inner)[known:]
    needed = np.sqrt(np.nanmean(ratios**2, axis=0)) * student_quantile(LEVEL, np.float64(added))
    return dataclasses.replace(grown, ensemble=wider(grown.ensemble, np.fmax(needed, 1)))


def _versions(model: Predictor, data: Dataset, known: int) -> list[Dataset]:
    """For a moved model, the first `known` examples may be taken as the new instrument would measure them.

    With enough new examples, a fit may do better to learn the two instruments as they are.
    """
    if (offset := model.intake.offset) is None:
        return [data]
    x = np.array(data.x, np.result_type(data.x.dtype, np.float32))
    if model.cleaning.shares:
        # Another platform multiplies each gene's counts, and adding would make the small ones negative.
        means = column_means(model.intake.known)
        x[:known] *= (1 + offset / np.where(means > 0, means, np.inf)).clip(0)
    else:
        x[:known] += offset
    return [dataclasses.replace(data, x=x), *[data] * (len(x) - known >= _FEWEST_TO_CHOOSE)]


def _error_on(rows: slice, model: Predictor, trained: Trained) -> float:
    """Returns the inner folds' squared error on some of the training examples."""
    targets = model.labels_of(model.held_examples()).targets
    return float(np.nansum(((trained.inner.outputs - targets)[rows] / model.ensemble.target_scale) ** 2))


class FinalFit:
    """The steps of a fit, apart, so that an evaluation can run them beside its outer folds."""

    def __init__(self, data: Dataset, plan: Plan, settings: Settings) -> None:
        self.data, self.plan, self.settings = data, plan, settings
        self.fold, self.cleaning = make_fold(data, plan, np.arange(len(data.ids)))
        self.measured = self.fold  # the inputs with their confounds and group means
        if data.confounds or settings.center_groups:
            self.measured = Fold(measure(self.cleaning, data.x), self.fold.train)

    def form_grams(self, progress: bool = False) -> None:
        """Here all threads and processes share each pass over the inputs."""
        views = self.plan.lineup.views
        for view in with_progress(views, "Gram matrices" if progress else None, len(views)):
            self.fold.metric(view)

    def train(self) -> Trained:
        padding, by_distance = (
            Padding.of(self.plan.units, len(self.plan.units)),
            self.settings.keeps_weights_alone,
        )
        return train([(self.fold, self.plan.labels)], self.plan, self.settings.seed, padding, by_distance)[0]

    def model(self, trained: Trained) -> Predictor:
        data, plan, calibration, kept = self.data, self.plan, None, None
        measured, wild_cells = self.measured, plan.wild_cells
        if self.settings.keep:
            kept = kept_inputs(trained.ensemble)
            measured = Fold(read_block(measured.x, kept), measured.train)
            wild_cells = wild_cells and find_wild_cells(measured.x)
        if self.settings.screen:
            units = plan.units if self.settings.new_examples_from == "new" else plan.copies
            calibration = calibrate(measured, units, wild_cells, data.layout.kind == "table")
            calibration = calibration._replace(target_range=_trusted_range(plan, trained))
        return Predictor(
            trained.ensemble,
            self.cleaning,
            data.layout,
            dataclasses.replace(self.settings, parts=None, part_names=None),
            plan.labels.classes,
            data.target_names,
            column_means(self.fold.x),
            data,
            calibration,
            kept_inputs=kept,
        )


def _trusted_range(plan: Plan, trained: Trained) -> np.ndarray | None:
    """Returns the targets' range (2, outputs), widened by a typical held-out error. Classes have none."""
    if plan.labels.classes is not None:
        return None
    targets = plan.labels.targets
    error = np.nanmean(np.abs(trained.inner.outputs - targets), axis=0)
    return np.array([np.nanmin(targets, axis=0) - error, np.nanmax(targets, axis=0) + error])
