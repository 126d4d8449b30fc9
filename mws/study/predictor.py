"""What a fitted model holds, and how it answers. NumPy alone, so that predicting starts quickly."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from mws.committee.net import Products, mixed
from mws.committee.probabilities import probabilities
from mws.compute.blocks import Columns, read_block
from mws.compute.lazy import column_means, held_if_small, some_columns, spread, transformed
from mws.compute.projection import back_project, cross_gram
from mws.data.dataset import Dataset
from mws.data.layout import Layout
from mws.data.messages import listing, quoted
from mws.errors import InputError
from mws.settings import Settings
from mws.study import screening
from mws.study.cleaning import Cleaning, remove
from mws.study.confounds import uncorrected
from mws.study.ensemble import Answers, Ensemble, answer, balanced_choice, blend_outputs, half_widths
from mws.study.intake import Intake, NewExamples, allowing_for_gaps
from mws.study.labels import Labels, labels_like
from mws.study.predictions import fields_of, one_column_flat
from mws.views.transforms import transform


class Weights(NamedTuple):
    """Stands in for the training examples of a single net: its weight vectors, in its view."""

    images: np.ndarray  # (vectors, columns)
    mean: np.ndarray  # (columns,)


class Correction(NamedTuple):
    """How a model was moved to a new instrument.

    Attributes:
        name: "none", "mean difference", "bias" or "slope and bias".
        standards: how many it was chosen on.
        paired: whether they were measured on both instruments, and the errors are against the old one's
            answers.
        error_before: the root mean square error on the standards, with no correction.
        error_after: the same with it, each standard left out in turn.
        offset: (inputs,) by which the new instrument differs. Screening always allows for it.
        prediction_offset: (inputs,) what prediction subtracts, if anything.
        inputs: (standards, inputs) of this and any earlier transfer, so that `validate` can leave them out.
    """

    name: str
    standards: int
    paired: bool
    error_before: float
    error_after: float
    offset: np.ndarray | None
    prediction_offset: np.ndarray | None
    inputs: np.ndarray | None = None


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """The part of `mws.Model` that needs neither files nor fitting."""

    ensemble: Ensemble
    cleaning: Cleaning
    layout: Layout
    settings: Settings
    classes: np.ndarray | None  # in the order of `predict_proba`; None for regression
    target_names: tuple[str, ...]
    mean_example: np.ndarray  # (inputs,), of the cleaned training examples
    training: Dataset | None  # None where `weights` stand in
    calibration: screening.Calibration | None
    weights: Weights | None = None
    kept_inputs: np.ndarray | None = None  # of a signature, ascending
    correction: Correction | None = None

    @classmethod
    def of(cls, other: "Predictor") -> Self:
        return cls(**other.__getstate__())

    def __getstate__(self) -> dict[str, Any]:
        """Leaves the cached views behind when scikit-learn or joblib copies a model."""
        return fields_of(self)

    def __repr__(self) -> str:
        return f"Model({self.settings.method}, {self.task} of {', '.join(self.target_names)}, {self.layout})"

    @property
    def task(self) -> str:
        """ "regression" or "classification"."""
        return "regression" if self.classes is None else "classification"

    @property
    def output_names(self) -> list[str]:
        """Names the columns of `outputs` and a map's rows: the targets, the classes, or the positive one."""
        if self.classes is None:
            return list(self.target_names)
        return [str(label) for label in self.classes[-len(self.ensemble.target_mean) :]]

    @property
    def threshold(self) -> float | None:
        """For two classes, the positive one's probability above which `predict(balanced=True)` chooses it."""
        softmax = self.ensemble.softmax
        return float(softmax.usual[1]) if softmax and len(softmax.usual) == 2 else None

    def predict(self, x: Any, *, balanced: bool = False, **known: Any) -> np.ndarray:
        """Predicts new examples.

        Args:
            x: (new, inputs) as an array or a frame; or nibabel images, paths or a `Dataset`.
            balanced: choose the class that would be likeliest if all were equally common in training. It
                finds a rare class far more often, at the price of more false alarms.
            **known: `groups`, `confounds` and `impute`, as for `outputs`.

        Returns:
            Values (new,) or (new, targets), or the original labels (new,).
        """
        if self.classes is None and not balanced:
            return one_column_flat(self.outputs(x, **known))
        chances = self.predict_proba(x, **known)
        assert self.classes is not None
        return self.classes[balanced_choice(self.ensemble, chances) if balanced else chances.argmax(axis=1)]

    def predict_proba(self, x: Any, **known: Any) -> np.ndarray:
        """Gives each class a calibrated probability.

        Args:
            x: new examples, as for `predict`.
            **known: `groups`, `confounds` and `impute`, as for `outputs`.

        Returns:
            (new, classes), in the order of `classes`.
        """
        if self.ensemble.softmax is None:
            raise InputError("This model predicts values, not classes. Use predict or predict_interval.")
        return probabilities(self.ensemble.softmax, self.outputs(x, **known))

    def predict_interval(self, x: Any, level: float = 0.9, **known: Any) -> tuple[np.ndarray, np.ndarray]:
        """Gives each example an interval, which is wider where the model is less sure.

        Args:
            x: new examples, as for `predict`.
            level: how often the intervals should hold the target.
            **known: `groups`, `confounds` and `impute`, as for `outputs`.

        Returns:
            The low and the high ends, each shaped like the predictions.
        """
        if self.classes is not None:
            raise InputError("This model predicts classes, which have no intervals. Use predict_proba.")
        answers = self.answers(self.intake.take(x, **known))
        outputs, radii = answers.outputs, half_widths(self.ensemble, answers, level)
        return one_column_flat(outputs - radii), one_column_flat(outputs + radii)

    def outputs(self, x: Any, groups: Any = None, confounds: Any = None, impute: bool = False) -> np.ndarray:
        """Runs the committee.

        Args:
            x: new examples, as for `predict`.
            groups: (new,), for a model that centres groups. A `Dataset` brings its own.
            confounds: a dict or a frame of columns (new,), for a model that removes them.
            impute: estimate absent and NaN inputs from the others.

        Returns:
            (new, outputs): the targets, or the class indicators before calibration.
        """
        return self._outputs(self.intake.take(x, groups, confounds, impute))

    def screen(
        self, x: Any, level: float = 0.05, groups: Any = None, confounds: Any = None, impute: bool = False
    ) -> screening.Screening:
        """Says whether each prediction can be trusted, and if not, why.

        It judges the inputs as they were measured, and rejects a prediction well outside the training
        targets' range. That last test is skipped if the model needs groups or confounds and lacks them.

        Args:
            x: new examples, as for `predict`.
            level: how often an ordinary example may be rejected for its distance or its leverage.
            groups: as for `outputs`.
            confounds: as for `outputs`.
            impute: as for `outputs`.

        Returns:
            The `distance`, `leverage`, `elevation`, `p_value`, `accepted` and `reason` of each example.
        """
        return self.screened(self.intake.take(x, groups, confounds, impute), level)

    def residual_images(self, x: Any, impute: bool = False) -> np.ndarray:
        """Shows what is unfamiliar in new examples.

        Args:
            x: new examples, as for `predict`.
            impute: as for `outputs`.

        Returns:
            (new, inputs): the part of each example that the training examples cannot make.
        """
        calibration = self._calibration
        images = screening.residual_images(calibration, *self._measured(self.intake.take(x, impute=impute)))
        return spread(images, self.kept_inputs, self.layout.size)

    @functools.cached_property
    def intake(self) -> Intake:
        offset = self.correction.offset if self.correction else None
        targets = self.labels_of(self.training).targets if self.training else None
        return Intake(self.layout, self.cleaning, self.training, targets, self.kept_inputs, offset)

    def labels_of(self, data: Dataset) -> Labels:
        assert data.y is not None
        return labels_like(data.y, self.classes, self.settings.positive)

    @property
    def prediction_offset(self) -> np.ndarray | None:
        return self.correction.prediction_offset if self.correction else None

    def answers(self, new: NewExamples) -> Answers:
        cleaned = self._cleaned(new)
        found = self._answer(cleaned)
        if not new.estimates or self.classes is not None:
            return found
        return allowing_for_gaps(found, read_block(cleaned, slice(None)), new.estimates, self._answer)

    def screened(
        self, new: NewExamples, level: float, outputs: np.ndarray | None = None
    ) -> screening.Screening:
        calibration, regressors = self._calibration, self.cleaning.regressors
        lacks_confounds = regressors and not set(regressors.names.tolist()) <= set(new.confounds)
        lacks_groups = self.cleaning.center_groups and new.groups is None
        if outputs is None and calibration.target_range is not None and not (lacks_confounds or lacks_groups):
            outputs = self._outputs(new)
        return screening.screen(calibration, *self._measured(new), level, outputs)

    def products(self, x: Columns, views: Iterable[int]) -> dict[int, Products]:
        """Returns the products of cleaned examples with the training examples, in some of the views."""
        varying, products = held_if_small(some_columns(x, self.ensemble.varying)), {}
        once = functools.cache(lambda name: transform(name, varying))
        for index in views:
            view = self.ensemble.views[index]
            new = view.of(once(view.transform))
            if self.weights:
                centred = read_block(new, slice(None)) - self.weights.mean
                products[index] = Products(centred @ self.weights.images.T, np.sum(centred**2, axis=1))
            else:
                products[index] = Products(*cross_gram(new, self.rows_in(index)))
        return products

    def rows_in(self, index: int) -> Columns:
        """Returns the training examples in one of the views."""
        view = self.ensemble.views[index]
        return view.of(self.transformed(view.transform))

    def trimmed(self) -> Self:
        """Returns a single net that need not screen as its weights alone, and any other model as it is."""
        ensemble = self.ensemble
        if not self.settings.keeps_weights_alone or self.weights or len(ensemble.views) > 1:
            return self
        nets = [voter.net for voter in ensemble.voters]
        paths = [net.linear for net in nets if net.linear is not None]
        coefficients = np.hstack([*paths, *(net.hidden.hidden_weights.T for net in nets if net.hidden)])
        # A bottleneck's many units share a few vectors, and only those are kept.
        lengths = np.linalg.norm(coefficients, axis=0) + np.finfo(float).tiny
        basis, sizes, _ = np.linalg.svd(coefficients / lengths, full_matrices=False)
        basis, rows = basis[:, sizes > 1e-13 * sizes[0]], self.rows_in(0)
        no_whitening = np.zeros((basis.shape[1], 1))
        voters = tuple(
            voter._replace(net=mixed(voter.net, basis.T), whitening=no_whitening) for voter in ensemble.voters
        )
        weights = Weights(back_project(basis.T, rows), column_means(rows))
        return dataclasses.replace(
            self, ensemble=ensemble._replace(voters=voters), training=None, calibration=None, weights=weights
        )

    def held_examples(self, purpose: str = "do that") -> Dataset:
        if self.training is None:
            raise InputError(
                f"This model holds weights alone, so it cannot {purpose}. Fit it again without "
                "--screen=false."
            )
        return self.training

    def _answer(self, cleaned: Columns) -> Answers:
        return answer(self.ensemble, self.products(cleaned, range(len(self.ensemble.views))))

    def _outputs(self, new: NewExamples) -> np.ndarray:
        views = {voter.view for voter, _ in self.ensemble.blended}
        return blend_outputs(self.ensemble, self.products(self._cleaned(new), views))

    @property
    def _calibration(self) -> screening.Calibration:
        if self.calibration is None:
            raise InputError(
                "This model was fitted with --screen=false. Fit it again without that to screen."
            )
        return self.calibration

    @functools.cached_property
    def transformed(self) -> Callable[[str], Columns]:
        """Gives the cleaned training examples' varying inputs under the transform of a name."""
        data = self.held_examples()
        cleaned = remove(self.cleaning, self.intake.known, data.groups, data.confounds)
        varying = held_if_small(some_columns(cleaned, self.ensemble.varying))
        return functools.cache(lambda name: transform(name, varying))

    def _measured(self, new: NewExamples) -> tuple[Columns, Columns]:
        """Returns the new and the training examples, as screening compares them."""
        pair = _less(new.x, self.intake.offset), self.intake.known
        return some_columns(pair[0], self.kept_inputs), some_columns(pair[1], self.kept_inputs)

    def _cleaned(self, new: NewExamples) -> Columns:
        for name, rows in uncorrected(self.cleaning.regressors, new.confounds).items():
            levels = listing(np.unique(new.confounds[name][rows]))
            warnings.warn(
                f"Training had no {quoted(name)} of {levels}, so its effect stays in those examples.",
                stacklevel=5,
            )
        return remove(self.cleaning, _less(new.x, self.prediction_offset), new.groups, new.confounds)


def _less(x: Columns, offset: np.ndarray | None) -> Columns:
    return (
        x if offset is None else held_if_small(transformed(x, lambda block, columns: block - offset[columns]))
    )
