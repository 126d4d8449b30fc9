"""Fitting and evaluation. The command line and the scikit-learn estimators both come through here."""

import dataclasses
from typing import Any

import numpy as np

from mws.compute.lazy import column_means
from mws.compute.precision import host_precision
from mws.compute.workers import blas_threads_for
from mws.data.arrays import from_arrays
from mws.data.dataset import Dataset
from mws.errors import InputError
from mws.growth import joined
from mws.model import Model
from mws.result import Result
from mws.settings import Settings, make_settings
from mws.study.calibration import calibrate
from mws.study.committee import fit_committee
from mws.study.design import Design, make_design, plan_folds
from mws.study.evaluation import cross_validate
from mws.study.problem import make_problem
from mws.study.views import Fold, make_fold

_DATA_OPTIONS = ("groups", "confounds", "mask", "smooth", "left_right", "impute")


def fit(x: Any, y: Any = None, **options: Any) -> Model:
    """Fits a model to a `Dataset`, or to examples × inputs and their targets.

    `options` are the fields of `Settings` and, with arrays or images, `groups`, `confounds`, `mask`,
    `smooth` and `impute`.
    """
    data, settings = _study(x, y, options)
    with host_precision(), blas_threads_for(len(data.ids)):
        return _fit_all(data, make_design(data, settings), settings)[0].trimmed()


def evaluate(x: Any, y: Any = None, *, progress: bool = False, **options: Any) -> Result:
    """Scores and tests `fit` by nested cross-validation, beside baselines. It takes the same arguments."""
    data, settings = _study(x, y, options)
    design = make_design(data, settings)
    folds = plan_folds(design, data, settings)
    with host_precision(), blas_threads_for(len(data.ids)):
        model, whole, measured, fitted = _fit_all(data, design, settings, progress)
        evaluation = cross_validate(data, design, settings, folds, whole, progress)
    problem = make_problem(whole, design, settings.seed)
    return Result(
        **vars(evaluation),
        data=data,
        design=design,
        settings=settings,
        model=model,
        problem=problem,
        measured=measured,
        fitted=fitted,
    )


def update(model: Model, x: Any, y: Any = None, **known: Any) -> Model:
    """Returns the model that `fit` gives for the model's own examples and these."""
    return fit(joined(model, x, y, **known), **vars(model.settings) | {"task": model.task})


def _study(x: Any, y: Any, options: dict[str, Any]) -> tuple[Dataset, Settings]:
    about_data = {name: value for name in _DATA_OPTIONS if (value := options.pop(name, None)) is not None}
    settings = make_settings(options)
    if not isinstance(x, Dataset):
        x = from_arrays(x, y, **about_data)
    elif y is not None or about_data:
        name = "y" if y is not None else next(iter(about_data))
        raise InputError(
            f"A Dataset is complete, so {name} has no place beside it. Give it to mws.read, or pass data.x."
        )
    # The model keeps its examples, so later writes to the caller's arrays must not reach it.
    held = {name: value.copy() for name, value in vars(x).items() if type(value) is np.ndarray}
    return dataclasses.replace(
        x, **held, confounds={name: v.copy() for name, v in x.confounds.items()}
    ), settings


def _fit_all(
    data: Dataset, design: Design, settings: Settings, progress: bool = False
) -> tuple[Model, Fold, Fold, np.ndarray]:
    """Returns the model, the folds of all examples as cleaned and as measured, and the fitted outputs."""
    fold, cleaning = make_fold(data, np.arange(len(data.ids)), settings.center_groups)
    committee, fitted = fit_committee(fold, design, settings, progress)
    # Removing confounds or group means ties the examples together, so that none can be left out.
    measured = fold
    if data.confounds or settings.center_groups:
        measured, _ = make_fold(dataclasses.replace(data, confounds={}), fold.train, center_groups=False)
    calibration = None
    if settings.screen:
        raw = measured.metric("raw")
        units = design.units if settings.new_examples_from == "new" else design.copies
        calibration = calibrate(raw.gram / raw.view.scale[0] ** 2, units)
    mean = column_means(fold.x)
    model = Model(
        committee, cleaning, data.layout, settings, design.classes, data.target_names, mean, data, calibration
    )
    return model, fold, measured, fitted
