"""The model that users hold. What needs JAX is imported only when it is asked for."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from mws.storage import schema
from mws.study.predictor import Predictor

if TYPE_CHECKING:
    from mws.validation import Validation


class Model(Predictor):
    """A fitted model, from `mws.fit`, `mws.load` or a result's `model`. It never changes.

    Attributes:
        classes: the labels in the order of `predict_proba`, or None for values.
        target_names: the targets' names.
        settings: the `Settings` that it was fitted with.
        layout: the inputs' names or grid. `layout.to_volume(values)` puts a map on the grid.
        mean_example: (inputs,) the mean of the cleaned training examples.
        training: the `Dataset` that it was fitted to, or None if it holds weights alone.
        kept_inputs: (keep,) the indices of a signature's inputs, or None. New examples need only those.
        correction: how `transfer` moved it, or None.
    """

    def sensitivity(self) -> np.ndarray:
        """Differentiates `outputs` at `mean_example`. For a linear model, this gives its weights.

        Centred inputs have a mean of zero, where some views have no gradient. A training example of median
        size then stands in for it.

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

        If they are of a new kind, such as from another instrument, the intervals are widened to hold for
        them.

        Args:
            x: new examples, as for `predict`.
            y: their targets (new,) or (new, targets). A `Dataset` brings its own, and the next two.
            groups: (new,), if the model was fitted with groups.
            confounds: a dict or a frame of columns (new,), if it removes confounds.

        Returns:
            The new model.
        """
        from mws.study.fitting import update_model

        return Model.of(update_model(self, x, y, groups, confounds).trimmed())

    def validate(
        self,
        x: Any,
        y: Any = None,
        *,
        groups: Any = None,
        confounds: Any = None,
        impute: bool = False,
        permutations: int = 1000,
        level: float = 0.05,
    ) -> "Validation":
        """Scores the model on an independent set. Copies of training examples are named and left out.

        Args:
            x: new examples, as for `predict`.
            y: their targets (new,) or (new, targets). A `Dataset` brings its own, and the next two.
            groups: (new,) subjects or sites. Without them, dependent examples are looked for.
            confounds: a dict or a frame of columns (new,), if the model removes confounds.
            impute: estimate absent and NaN inputs from the others.
            permutations: the size of the permutation test; 0 skips it.
            level: how often screening may reject an ordinary example.

        Returns:
            The score with its interval and p-value, other metrics, and the results by group.

        Examples:
            >>> import numpy as np, mws
            >>> x = np.random.default_rng(0).normal(size=(60, 5))
            >>> model = mws.fit(x[:30], x[:30, 0], method="linear")
            >>> checked = model.validate(x[28:], x[28:, 0])
            >>> round(checked.score, 2), checked.copies.tolist()
            (1.0, ['1', '2'])
        """
        from mws.study.validation import validate
        from mws.validation import Validation

        return Validation(**validate(self, x, y, groups, confounds, impute, permutations, level))

    def transfer(
        self, x_new: Any, x_old: Any = None, y: Any = None, *, groups: Any = None, confounds: Any = None
    ) -> "Model":
        """Moves the model to a new instrument, site or batch, from three standards or more.

        It chooses among no correction, subtracting the mean difference of the inputs, a bias, and a slope
        with a bias, by leaving out each standard in turn. Intervals and screening are calibrated again.

        Args:
            x_new: the standards as the new instrument measured them, in any form that `predict` takes.
            x_old: the same standards on the old instrument, in the same order or with the same IDs.
            y: in place of `x_old`, their reference values (standards,) or labels.
            groups: (standards,), for a model that centres groups.
            confounds: a dict or a frame of columns (standards,), for a model that removes them.

        Returns:
            A model for the new instrument. Its `correction` says what was done, and the error before and
            after.

        Examples:
            >>> import numpy as np, mws
            >>> x = np.random.default_rng(0).normal(size=(30, 5))
            >>> model = mws.fit(x, x[:, 0], method="linear")
            >>> model.transfer(x[:5] + 1, x_old=x[:5]).correction.name
            'mean difference'
        """
        from mws.study.transfer import transfer

        return Model.of(transfer(self, x_new, x_old, y, groups, confounds))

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
