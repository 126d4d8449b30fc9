"""Fitting and evaluation from Python."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from mws.committee.member import Member
from mws.data.arrays import from_arrays
from mws.data.dataset import Dataset
from mws.errors import InputError, names_its_keywords
from mws.model import Model
from mws.result import Result, result_of
from mws.settings import Settings
from mws.study.fitting import fit_model
from mws.study.plan import make_plan

_ABOUT_THE_DATA = ("groups", "confounds", "mask", "smooth", "left_right", "impute")


@names_its_keywords
def fit(
    x: Any,
    y: Any = None,
    *,
    groups: Any = None,
    confounds: Any = None,
    mask: Any = None,
    smooth: float | None = None,
    left_right: str | None = None,
    impute: bool | None = None,
    method: str = "committee",
    task: str = "auto",
    positive: Any = None,
    views: str | Sequence[str] = (),
    members: str | Sequence[str | Member] = (),
    keep: int | None = None,
    infer_groups: bool = True,
    depth: str = "auto",
    center_groups: bool = False,
    screen: bool = True,
    new_examples_from: str = "new",
    permutations: int = 1000,
    permute_full_model: bool = False,
    seed: int = 0,
) -> Model:
    """Fits a model. The defaults need no tuning.

    Args:
        x: examples × inputs, as an array or a frame; matrices (examples, nodes, nodes); nibabel images; or a
            `Dataset` from `mws.read`, which brings the arguments up to `impute`.
        y: (examples,) values or labels, or (examples, targets) values with NaN where one is unknown.
        groups: (examples,) subjects or batches, which stay whole in every split.
        confounds: a dict, frame or array of columns (examples,), whose effect is removed from the inputs.
        mask: for images, an image or array whose non-zero voxels are the inputs.
        smooth: for images, the FWHM of a Gaussian smoothing, in mm.
        left_right: for images with no orientation, "as-stored" or "mirrored".
        impute: allow NaN in `x`, and estimate those inputs.
        method: "committee" for a blend of nets; or one net: "linear", "network", "pruned" or "bottleneck".
        task: "regression" or "classification". With "auto", text, boolean and two-valued targets are classes.
        positive: the class that sensitivity and the maps' sign refer to.
        views: the names of the preprocessings to try. By default, all that suit the data.
        members: the committee's nets, as names or as `mws.committee.Member` records.
        keep: fit a model that needs only this many inputs. `Model.kept_inputs` has their indices.
        infer_groups: find examples that depend on each other, such as replicates, and keep them together.
        depth: "on" divides each example by its total, and "off" does not. "auto" does so for counts.
        center_groups: remove each group's mean input. Prediction then needs whole groups.
        screen: keep what it takes to reject unfamiliar examples. Without it a single net keeps no examples.
        new_examples_from: whether examples to screen will come from "new" groups or from "known" ones.
        permutations: has no effect here. It is accepted so that one set of settings serves `evaluate` too.
        permute_full_model: likewise.
        seed: fixes the folds and the nets' starts.

    Returns:
        The model.

    Examples:
        >>> import numpy as np, mws
        >>> rng = np.random.default_rng(0)
        >>> causes = rng.normal(size=(44, 3))
        >>> x, y = causes @ rng.normal(size=(3, 500)) + rng.normal(size=(44, 500)), causes[:, 0]
        >>> model = mws.fit(x[:40], y[:40])
        >>> bool(np.abs(model.predict(x[40:]) - y[40:]).max() < 0.3)
        True

    References:
        Lautrup et al. (1994), Massive Weight Sharing: A Cure for Extremely Ill-Posed Problems.
    """
    return Model.of(fit_model(*_study(locals()))[0].trimmed())


@names_its_keywords
def evaluate(
    x: Any,
    y: Any = None,
    *,
    groups: Any = None,
    confounds: Any = None,
    mask: Any = None,
    smooth: float | None = None,
    left_right: str | None = None,
    impute: bool | None = None,
    method: str = "committee",
    task: str = "auto",
    positive: Any = None,
    views: str | Sequence[str] = (),
    members: str | Sequence[str | Member] = (),
    keep: int | None = None,
    infer_groups: bool = True,
    depth: str = "auto",
    center_groups: bool = False,
    screen: bool = True,
    new_examples_from: str = "new",
    permutations: int = 1000,
    permute_full_model: bool = False,
    parts: Any = None,
    part_names: Any = None,
    searchlight: float | None = None,
    searchlight_permutations: int = 0,
    cluster_p: float = 0.001,
    seed: int = 0,
    progress: bool = False,
) -> Result:
    """Checks a study, and scores and tests `fit` on it by nested cross-validation, beside baselines.

    Args:
        x: examples × inputs, images or a `Dataset`, as for `fit`.
        y: (examples,) values or labels, or (examples, targets) values.
        groups: (examples,) subjects or batches. Without them, dependent examples are looked for.
        confounds: columns (examples,) whose effect is removed inside each fold.
        mask: as for `fit`.
        smooth: as for `fit`.
        left_right: as for `fit`.
        impute: as for `fit`.
        method: as for `fit`.
        task: as for `fit`.
        positive: as for `fit`.
        views: as for `fit`.
        members: as for `fit`.
        keep: as for `fit`. The inputs are chosen again inside each fold.
        infer_groups: as for `fit`.
        depth: as for `fit`.
        center_groups: as for `fit`.
        screen: as for `fit`.
        new_examples_from: as for `fit`.
        permutations: the size of the permutation test; 0 skips it.
        permute_full_model: refit the whole model in each permutation, not tuned ridge. Each then costs a
            cross-validation.
        parts: score each part of the inputs alone: an atlas, a .gmt file of gene sets, a number of equal
            bands, or a dict from names to inputs.
        part_names: a table of the atlas's numbers and names.
        searchlight: for volumes, score a sphere of this radius, in mm, around every voxel.
        searchlight_permutations: how many permutations give the spheres corrected p-values.
        cluster_p: for volumes, the uncorrected p-value below which voxels form clusters.
        seed: fixes the folds, the nets' starts and the permutations.
        progress: show a bar on a terminal.

    Returns:
        The held-out results, the findings, the maps, and the model fitted to all the examples.

    Examples:
        >>> import numpy as np, mws
        >>> rng = np.random.default_rng(0)
        >>> y = rng.normal(size=30)
        >>> x = rng.normal(size=(30, 100)) + 2 * np.outer(y, np.arange(100) < 5)
        >>> result = mws.evaluate(x, y, method="linear", permutations=99)
        >>> result.has_skill, result.p_value
        (True, 0.01)
    """
    data, settings = _study(locals())
    return result_of(data, make_plan(data, settings), settings, progress)


def _study(given: dict[str, Any]) -> tuple[Dataset, Settings]:
    settings = Settings(
        **{field.name: given[field.name] for field in dataclasses.fields(Settings) if field.name in given}
    )
    x, about_data = (
        given["x"],
        {name: given[name] for name in ("y", *_ABOUT_THE_DATA) if given[name] is not None},
    )
    if not isinstance(x, Dataset):
        x = from_arrays(x, **about_data)
    elif about_data:
        raise InputError(
            f"A Dataset is complete, so {next(iter(about_data))} has no place beside it. Give it to "
            "mws.read, or pass data.x."
        )
    # The model keeps its examples, so later writes to the caller's arrays must not reach it.
    held: dict[str, Any] = {
        name: value.copy() for name, value in vars(x).items() if type(value) is np.ndarray
    }
    confounds = {name: values.copy() for name, values in x.confounds.items()}
    return dataclasses.replace(x, **held, confounds=confounds), settings
