"""A fitted model. Predicting and screening need NumPy alone, so they start quickly."""

import dataclasses
import functools
import os
import warnings
from typing import Any, NamedTuple

import numpy as np

from mws.compute.blocks import Columns, read_block
from mws.compute.lazy import column_means, held_if_small, some_columns, spread
from mws.compute.projection import back_project, cross_gram
from mws.data.arrays import labels_for
from mws.data.dataset import Dataset
from mws.data.layout import Layout
from mws.data.new_examples import align
from mws.errors import InputError
from mws.settings import Settings
from mws.study import fitted
from mws.study.cleaning import Cleaning, clean, unseen_levels
from mws.study.fitted import Committee, Products, View
from mws.study.screening import Calibration, Screening, projection_coefficients, screen
from mws.study.transforms import pull_back, transform


class Weights(NamedTuple):
    """Stands in for the training examples of a single net: its weight vectors, in its view."""

    images: np.ndarray  # (vectors, columns)
    mean: np.ndarray  # (columns,)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Made by `mws.fit` and `mws.load`.

    New examples `x` may be an array, a frame, nibabel images or a `Dataset`. A model that removes confounds
    or centres groups predicts with the Dataset's, or with the keywords `confounds` and `groups`.
    """

    committee: Committee
    cleaning: Cleaning
    layout: Layout
    settings: Settings
    classes: np.ndarray | None  # in the order of `predict_proba`; None for regression
    target_names: tuple[str, ...]
    mean_example: np.ndarray  # (inputs,)
    training: Dataset | None  # None where `weights` stand in
    calibration: Calibration | None
    weights: Weights | None = None

    @property
    def task(self) -> str:
        return "regression" if self.classes is None else "classification"

    @property
    def output_names(self) -> list[str]:
        """Names the rows of a map: the targets, the classes, or the second of two classes."""
        if self.classes is None:
            return list(self.target_names)
        return [str(label) for label in self.classes[-len(self.committee.target_mean) :]]

    def __repr__(self) -> str:
        return f"Model({self.settings.method}, {self.task} of {', '.join(self.target_names)}, {self.layout})"

    def __getstate__(self) -> dict[str, Any]:
        """Leaves the cached views behind when scikit-learn or joblib copies a model."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def predict(self, x: Any, **known: Any) -> np.ndarray:
        """Returns values (new,) or (new, targets), or the original labels."""
        if self.classes is None:
            return self._shaped(self.outputs(x, **known))
        return self.classes[self.predict_proba(x, **known).argmax(axis=1)]

    def predict_proba(self, x: Any, **known: Any) -> np.ndarray:
        """Returns calibrated probabilities (new, classes)."""
        if self.classes is None:
            raise InputError("This model predicts values, not classes. Use predict or predict_interval.")
        return fitted.probabilities(self.committee, self.outputs(x, **known))

    def predict_interval(self, x: Any, level: float = 0.9, **known: Any) -> tuple[np.ndarray, np.ndarray]:
        """Returns the low and high ends of intervals that hold the target at the rate `level`."""
        if self.classes is not None:
            raise InputError("This model predicts classes, which have no intervals. Use predict_proba.")
        radius, outputs = fitted.interval_radius(self.committee, level), self.outputs(x, **known)
        return self._shaped(outputs - radius), self._shaped(outputs + radius)

    def outputs(self, x: Any, groups: Any = None, confounds: Any = None) -> np.ndarray:
        """Returns the targets, or the class indicators before calibration, as (new, outputs)."""
        return fitted.committee_outputs(self.committee, self._products(self._cleaned(x, groups, confounds)))

    def screen(self, x: Any, level: float = 0.05, groups: Any = None, confounds: Any = None) -> Screening:
        """Says whether each example is like the training examples, with false alarms at the rate `level`.

        It judges the inputs as measured, so the `groups` and `confounds` that `predict` takes have no effect.
        """
        return screen(self._calibration, *cross_gram(*self._measured(x)), level)

    def residual_images(self, x: Any) -> np.ndarray:
        """Returns the part (new, inputs) of each example that the training examples cannot make."""
        calibration, (new, known) = self._calibration, self._measured(x)
        coefficients = projection_coefficients(calibration, cross_gram(new, known)[0])
        return read_block(new, slice(None)) - column_means(known) - back_project(coefficients, known)

    def sensitivity(self) -> np.ndarray:
        """Returns the gradient (outputs, inputs) of `outputs` at `mean_example`, in the user's units."""
        committee, outputs = self.committee, len(self.committee.target_mean)
        total = np.zeros((outputs, self.layout.size))
        for name, products in self._products(self.mean_example[None]).items():
            view = committee.views[name]
            of_training, of_itself = np.zeros((outputs, products.cross.shape[1])), np.zeros((outputs, 1))
            for member, weights in zip(committee.members, committee.weights, strict=True):
                if member.view == name:
                    parts = fitted.member_gradient(member, view, products)
                    of_training += (weights * parts[0]).T
                    of_itself += (weights * parts[1])[:, None]
            if self.weights:
                gradients = of_training @ self.weights.images
            else:
                # The example enters about the training mean, so that mean is taken from it here.
                of_training -= of_training.mean(axis=1, keepdims=True) + of_itself / of_training.shape[1]
                gradients = back_project(of_training, self._rows_in(view), center=False)
                gradients += of_itself * view.of(transform(view.transform, self._varying_mean))[:, :]
            total += self._by_inputs(gradients, view)
        return committee.target_scale[:, None] * total

    def hidden_images(self, coefficients: np.ndarray, view_name: str) -> np.ndarray:
        """Returns the weights (k, inputs) on the inputs of directions (k, examples) in one view."""
        view = self.committee.views[view_name]
        return self._by_inputs(back_project(coefficients, self._rows_in(view)), view)

    def update(self, x: Any, y: Any = None, **known: Any) -> "Model":
        """Returns a new model, fitted to the stored examples and these. This one is unchanged."""
        from mws.api import update

        return update(self, x, y, **known)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one .npz file, atomically, that only its owner can read."""
        from mws.storage import save

        save(self, path)

    def trimmed(self) -> "Model":
        """Returns a single net that need not screen as its weights alone, and any other model as it is."""
        if self.settings.screen or self.settings.method == "committee" or self.weights:
            return self
        committee, member = self.committee, self.committee.members[0]
        view = committee.views[member.view]
        rows = self._rows_in(view)
        paths = [] if member.linear is None else [member.linear]
        paths += [member.hidden.gammas] if member.hidden else []
        coefficients = np.hstack(paths)
        # A bottleneck's many units share a few vectors, and only those are kept.
        lengths = np.linalg.norm(coefficients, axis=0) + np.finfo(float).tiny
        basis, sizes, mixing = np.linalg.svd(coefficients / lengths, full_matrices=False)
        kept = sizes > 1e-13 * sizes[0]
        weights = Weights(back_project(basis.T[kept], rows), column_means(rows))
        mixing = (sizes[:, None] * mixing * lengths)[kept]
        selectors = np.split(mixing, [paths[0].shape[1]], axis=1)[: len(paths)]
        member = member._replace(
            linear=None if member.linear is None else selectors[0],
            hidden=member.hidden and member.hidden._replace(gammas=selectors[-1]),
        )
        committee = committee._replace(
            members=(member,), views={member.view: view._replace(squared_norms=np.zeros(0))}
        )
        return dataclasses.replace(
            self, committee=committee, training=None, calibration=None, weights=weights
        )

    @property
    def _calibration(self) -> Calibration:
        if self.calibration is None:
            raise InputError(
                "This model was fitted with --screen=false. Fit it again without that to screen."
            )
        return self.calibration

    @property
    def _examples(self) -> Dataset:
        if self.training is None:
            raise InputError("This model holds weights alone. Fit it again without --screen=false.")
        return self.training

    @functools.cached_property
    def _transformed(self) -> dict[str, Columns]:
        data = self._examples
        return self._transform(clean(self.cleaning, data.x, data.groups, data.confounds))

    @property
    def _varying_mean(self) -> np.ndarray:
        return some_columns(self.mean_example[None], self.committee.varying)[:, :]

    def _rows_in(self, view: View) -> Columns:
        return view.of(self._transformed[view.transform])

    def _by_inputs(self, gradients: np.ndarray, view: View) -> np.ndarray:
        """Turns gradients by a view's columns into gradients by the inputs, at the mean example."""
        example = self._varying_mean
        gradients = spread(gradients * view.scale, view.columns, transform(view.transform, example).shape[1])
        return spread(pull_back(view.transform, gradients, example), self.committee.varying, self.layout.size)

    def _transform(self, x: Columns) -> dict[str, Columns]:
        varying = held_if_small(some_columns(x, self.committee.varying))
        return {
            name: transform(name, varying)
            for name in {view.transform for view in self.committee.views.values()}
        }

    def _products(self, x: Columns) -> dict[str, Products]:
        transformed, products = self._transform(x), {}
        for name, view in self.committee.views.items():
            new = view.of(transformed[view.transform])
            if self.weights:
                centred = read_block(new, slice(None)) - self.weights.mean
                products[name] = Products(centred @ self.weights.images.T, np.sum(centred**2, axis=1))
            else:
                products[name] = Products(*cross_gram(new, self._rows_in(view)))
        return products

    def _aligned(self, x: Any) -> np.ndarray:
        return align(x, self.layout, impute=self.cleaning.fill is not None)

    def _measured(self, x: Any) -> tuple[Columns, Columns]:
        """Returns the new and the training examples, with only their gaps filled."""
        filling = Cleaning(fill=self.cleaning.fill)
        return clean(filling, self._aligned(x), None, {}), clean(filling, self._examples.x, None, {})

    def _cleaned(self, x: Any, groups: Any, confounds: Any) -> Columns:
        rows = self._aligned(x)
        known = labels_for(x, len(rows), groups=groups, confounds=confounds)
        for sentence in unseen_levels(self.cleaning, known.confounds):
            warnings.warn(sentence, stacklevel=4)
        return clean(self.cleaning, rows, known.groups, known.confounds)

    def _shaped(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs
