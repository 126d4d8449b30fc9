"""Fits the final model, to all of a study's examples."""

import contextlib
from collections.abc import Iterator

import numpy as np
import scipy.linalg  # noqa: F401 (jaxlib calls its BLAS, whose threads can be limited only once it is loaded)

from mws.compute.devices import computing_on, devices_for, with_all_processes
from mws.compute.lazy import column_means
from mws.compute.workers import blas_threads_for, with_progress
from mws.data.dataset import Dataset
from mws.settings import Settings
from mws.study.cleaning import clean
from mws.study.fold import Fold, make_fold
from mws.study.plan import Plan, make_plan
from mws.study.predictor import Predictor, keeps_weights_alone
from mws.study.screening_limits import calibrate
from mws.study.training import Padding, Trained, train


@contextlib.contextmanager
def computing(examples: int) -> Iterator[None]:
    """The setting in which every process of a job fits a study."""
    with computing_on(devices_for(examples)[0]), blas_threads_for(examples), with_all_processes():
        yield


def fit_model(data: Dataset, settings: Settings) -> Predictor:
    """Plans a study and fits it."""
    with computing(len(data.ids)):
        final = FinalFit(data, make_plan(data, settings), settings)
        final.form_grams()
        return final.model(final.train())


class FinalFit:
    """The steps of a fit, apart, so that an evaluation can run them beside its outer folds."""

    def __init__(self, data: Dataset, plan: Plan, settings: Settings) -> None:
        self.data, self.plan, self.settings = data, plan, settings
        self.fold, self.cleaning = make_fold(data, plan, np.arange(len(data.ids)))
        self.measured = self.fold  # the inputs with their confounds and group means
        if data.confounds or settings.center_groups:
            self.measured = Fold(clean(self.cleaning.as_measured, data.x, None, {}), self.fold.train)

    def form_grams(self, progress: bool = False) -> None:
        """Here all threads and processes share each pass over the inputs."""
        views = self.plan.lineup.views
        for view in with_progress(views, "Gram matrices" if progress else None, len(views)):
            self.fold.metric(view)

    def train(self) -> Trained:
        padding, by_distance = (
            Padding.of(self.plan.units, len(self.plan.units)),
            keeps_weights_alone(self.settings),
        )
        return train([(self.fold, self.plan.labels)], self.plan, self.settings.seed, padding, by_distance)[0]

    def model(self, trained: Trained) -> Predictor:
        data, plan, calibration = self.data, self.plan, None
        if self.settings.screen:
            units = plan.units if self.settings.new_examples_from == "new" else plan.copies
            calibration = calibrate(self.measured, units, plan.wild_cells, data.layout.kind == "table")
            calibration = calibration._replace(target_range=_trusted_range(plan, trained))
        return Predictor(
            trained.ensemble,
            self.cleaning,
            data.layout,
            self.settings,
            plan.labels.classes,
            data.target_names,
            column_means(self.fold.x),
            data,
            calibration,
        )


def _trusted_range(plan: Plan, trained: Trained) -> np.ndarray | None:
    """Returns the targets' range (2, outputs), widened by a typical held-out error. Classes have none."""
    if plan.labels.classes is not None:
        return None
    targets = plan.labels.targets
    error = np.nanmean(np.abs(trained.inner - targets), axis=0)
    return np.array([np.nanmin(targets, axis=0) - error, np.nanmax(targets, axis=0) + error])
