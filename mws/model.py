"""The model that users hold. What needs JAX is imported only when it is asked for."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from mws.storage import schema
from mws.study.predictor import Predictor


class Model(Predictor):
    """A fitted model, from `mws.fit`, `mws.load` or a result's `model`. It never changes.

    Attributes:
        classes: the labels in the order of `predict_proba`, or None for values.
        target_names: the targets' names.
        settings: the `Settings` that it was fitted with.
        layout: the inputs' names or grid. `layout.to_volume(values)` puts a map on the grid.
        mean_example: (inputs,) the mean of the cleaned training examples.
        training: the `Dataset` that it was fitted to, or None if it holds weights alone.
    """

    def sensitivity(self) -> np.ndarray:
        """Differentiates `outputs` at `mean_example`. For a linear model, this gives its weights.

        Returns:
            (outputs, inputs), per unit of each input; or per share of the total, where depth was taken out.
        """
        from mws.study.gradients import sensitivity

        return sensitivity(self)

    def as_jax(self, *, groups: Any = None, confounds: Any = None) -> Callable[[Any], Any]:
        """Turns the model into a pure function, for `jit`, `vmap`, `grad` and `jax.export`.

        It computes in JAX's default precision. Smooth spectra need `jax_enable_x64` to match every digit.

        Args:
            groups: (new,) of the examples that it will get, for a model that centres groups.
            confounds: the same, for a model that removes confounds.

        Returns:
            The function from inputs (..., inputs) to what `outputs` gives, (..., outputs).

        Examples:
            >>> import jax, numpy as np, mws
            >>> x = np.random.default_rng(0).normal(size=(30, 5))
            >>> forward = mws.fit(x, 2 * x[:, 0], method="linear").as_jax()
            >>> round(float(jax.grad(lambda example: forward(example)[0])(x[0])[0]), 2)
            2.0
        """
        from mws.study.gradients import as_jax

        return as_jax(self, groups, confounds)

    def update(self, x: Any, y: Any = None, *, groups: Any = None, confounds: Any = None) -> "Model":
        """Fits a new model to the stored examples and these, with the same settings.

        Args:
            x: new examples, as for `predict`.
            y: their targets (new,) or (new, targets). A `Dataset` brings its own, and the next two.
            groups: (new,), if the model was fitted with groups.
            confounds: a dict or a frame of columns (new,), if it removes confounds.

        Returns:
            The new model.
        """
        from mws.study.examples import joined
        from mws.study.fitting import fit_model

        depth = "on" if self.cleaning.shares else "off"
        settings = dataclasses.replace(self.settings, task=self.task, depth=depth)
        return Model.of(fit_model(joined(self, x, y, groups, confounds), settings).trimmed())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one .npz file, atomically. It holds the training examples, so only its owner can read it.

        Args:
            path: the file. One that the model was read from is refused, and any other is replaced.
        """
        schema.save(self, path)


def load(path: str | os.PathLike[str]) -> Model:
    """Opens a model that this release or an earlier one saved. It runs no code from the file.

    Args:
        path: a file from `Model.save`, or a run's model.npz.

    Returns:
        The model.
    """
    return Model.of(schema.load(path))
