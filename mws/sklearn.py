"""scikit-learn estimators over `mws.fit` and `mws.signal_space`."""

import dataclasses
import numbers
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    MultiOutputMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from mws import api
from mws.data.arrays import from_arrays, table_layout
from mws.errors import InputError
from mws.space import signal_space
from mws.study.plan import FEWEST_EXAMPLES
from mws.study.screening import Screening

__all__ = ["MWSClassifier", "MWSRegressor", "SignalSpace"]

_FLOATS = (np.float64, np.float32)


def _new_examples(estimator: BaseEstimator, X: Any) -> np.ndarray:
    check_is_fitted(estimator)
    return validate_data(estimator, X, reset=False, dtype=_FLOATS)


class _Predictor(BaseEstimator):
    # Asked for by default, as a group splitter does: the inner splits must keep groups whole too.
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        method: str = "committee",
        *,
        views: tuple[str, ...] = (),
        members: tuple[Any, ...] = (),
        keep: int | None = None,
        infer_groups: bool = True,
        depth: str = "auto",
        screening: bool = True,
        new_examples_from: str = "new",
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.views = views
        self.members = members
        self.keep = keep
        self.infer_groups = infer_groups
        self.depth = depth
        self.screening = screening
        self.new_examples_from = new_examples_from
        self.random_state = random_state

    def screen(self, X: Any, level: float = 0.05) -> Screening:
        """Says whether each example is like the training examples.

        Args:
            X: (new, inputs).
            level: how often an ordinary example may be rejected.

        Returns:
            What `mws.Model.screen` gives.
        """
        examples = _new_examples(self, X)
        return self.model_.screen(examples, level)

    def _fit(self, x: np.ndarray, y: np.ndarray, groups: Any, task: str) -> Self:
        settings, seed = self.get_params(deep=False), self.random_state
        del settings["random_state"], settings["screening"]
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        layout = table_layout(x.shape[1], getattr(self, "feature_names_in_", None))
        data = dataclasses.replace(from_arrays(x, y, groups=groups), layout=layout)
        self.model_ = api.fit(data, task=task, screen=self.screening, seed=seed, **settings)
        return self


class MWSRegressor(MultiOutputMixin, RegressorMixin, _Predictor):
    """`mws.fit` for one or several numeric targets. `model_` is the fitted `mws.Model`.

    The parameters are those of `mws.fit`, where `screening` is its `screen` and `random_state` its `seed`.
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fits the model.

        Args:
            X: (examples, inputs).
            y: (examples,) or (examples, targets).
            groups: (examples,), kept whole in every split that tunes the model. By default, inferred.

        Returns:
            The estimator.
        """
        x, y = validate_data(
            self, X, y, dtype=_FLOATS, ensure_min_samples=FEWEST_EXAMPLES, multi_output=True, y_numeric=True
        )
        self._target_shape = y.shape[1:]
        return self._fit(x, y, groups, "regression")

    def predict(self, X: Any) -> np.ndarray:
        """Predicts the targets.

        Args:
            X: (new, inputs).

        Returns:
            (new,) or (new, targets), as `y` was.
        """
        examples = _new_examples(self, X)
        return self.model_.predict(examples).reshape(-1, *self._target_shape)

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Gives each example an interval.

        Args:
            X: (new, inputs).
            level: how often the intervals should hold the target.

        Returns:
            The low and the high ends, each shaped like the predictions.
        """
        examples = _new_examples(self, X)
        low, high = self.model_.predict_interval(examples, level)
        return low.reshape(-1, *self._target_shape), high.reshape(-1, *self._target_shape)


class MWSClassifier(ClassifierMixin, _Predictor):
    """`mws.fit` for two or more classes. Parameters and `model_` are as for `MWSRegressor`."""

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fits the model.

        Args:
            X: (examples, inputs).
            y: (examples,) labels.
            groups: (examples,), kept whole in every split that tunes the model. By default, inferred.

        Returns:
            The estimator.
        """
        x, y = validate_data(self, X, y, dtype=_FLOATS, ensure_min_samples=FEWEST_EXAMPLES)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        return self._fit(x, y, groups, "classification")

    def predict(self, X: Any) -> np.ndarray:
        """Names the likeliest classes.

        Args:
            X: (new, inputs).

        Returns:
            Labels (new,).
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Gives calibrated probabilities.

        Args:
            X: (new, inputs).

        Returns:
            (new, classes), in the order of `classes_`.
        """
        examples = _new_examples(self, X)
        return self.model_.predict_proba(examples)


class SignalSpace(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Eigen-coordinates: PCA by way of the Gram matrix. `space_` is the fitted `mws.SignalSpace`.

    It keeps the leading `n_components`, or all, but never more than the numerical rank.
    """

    def __init__(self, n_components: int | None = None, *, center: bool = True) -> None:
        self.n_components = n_components
        self.center = center

    def fit(self, X: Any, y: Any = None) -> Self:
        """Finds the space.

        Args:
            X: (examples, inputs).
            y: ignored.

        Returns:
            The estimator.
        """
        count = self.n_components
        if count is not None and not (isinstance(count, numbers.Integral) and count > 0):
            raise InputError(f"n_components is {count!r}. Give a whole number above zero, or None for all.")
        self.space_ = signal_space(validate_data(self, X, dtype=_FLOATS, ensure_min_samples=2), self.center)
        self.eigenvalues_ = self.space_.eigenvalues[:count]
        self.n_components_ = self._n_features_out = len(self.eigenvalues_)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Finds the space and the coordinates, in one pass over the inputs.

        Args:
            X: (examples, inputs).
            y: ignored.

        Returns:
            (examples, components).
        """
        return self.fit(X).space_.coordinates[:, : self.n_components_]

    def transform(self, X: Any) -> np.ndarray:
        """Projects examples on the eigen-images.

        Args:
            X: (new, inputs).

        Returns:
            (new, components).
        """
        examples = _new_examples(self, X)
        return self.space_.transform(examples)[:, : self.n_components_]

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Finds the points that have some coordinates.

        Args:
            X: (new, components).

        Returns:
            (new, inputs).
        """
        check_is_fitted(self)
        return self.space_.inverse_transform(check_array(X))

    @property
    def components_(self) -> np.ndarray:
        """The eigen-images (components, inputs), computed on each use."""
        check_is_fitted(self)
        return self.space_.eigen_images(self.n_components_)
