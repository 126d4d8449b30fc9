"""Moves a model to a new instrument, site or batch, from a few standards. No JAX."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from mws.committee.intervals import LEVEL, student_quantile
from mws.compute.blocks import read_block
from mws.compute.lazy import column_means, some_columns, spread
from mws.compute.projection import back_project
from mws.data.dataset import Dataset
from mws.data.frames import index_of, is_frame
from mws.data.messages import counted, listing
from mws.errors import InputError
from mws.study.ensemble import Answers, Ensemble, half_widths, wider
from mws.study.examples import are_names, checked_labels, opened
from mws.study.intake import NewExamples
from mws.study.labels import Labels
from mws.study.predictor import Correction, Predictor
from mws.study.screening import widened_for

FEWEST_STANDARDS, _FEWEST_FOR_A_SLOPE = 3, 6
_NONE, _OFFSET = "none", "mean difference"
_SLOPED = "slope and bias"
# A correction must leave at most this much of a simpler one's error, or it may have fitted noise. A slope
# from a few standards is the least sure, and harms most outside their range.
_CLEAR_GAIN, _SLOPE_GAIN = 0.85, 0.5


def transfer(model: Predictor, x_new: Any, x_old: Any, y: Any, groups: Any, confounds: Any) -> Predictor:
    """Chooses a correction by leaving out each standard, and recalibrates intervals and screening."""
    alone = groups is None and confounds is None
    x_new, x_old = (
        opened(model, x_new, alone, x_old is None and y is None),
        opened(model, x_old, False, False),
    )
    if x_old is None and y is None and getattr(x_new, "y", None) is None:
        raise InputError(
            "A transfer needs the standards as the old instrument measured them, or their reference values. "
            "Give --old or --target, or x_old= or y=."
        )
    new = model.intake.take(x_new, groups, confounds)
    new = new._replace(x=(rows := read_block(new.x, slice(None))))
    if len(rows) < FEWEST_STANDARDS:
        raise InputError(
            f"Too few standards: {counted(len(rows), 'example')}. Choosing a correction takes at least "
            f"{FEWEST_STANDARDS}, and ten are better."
        )
    plain = model.answers(new).outputs
    if x_old is None:
        labels = model.labels_of(checked_labels(model, x_new, len(rows), y))
        wanted, differences = labels.targets, _beyond_labels(model, rows, labels)
    else:
        old = read_block(model.intake.take(x_old).x, slice(None))
        old = old[_pairing(x_new, x_old, len(rows), len(old))]
        wanted = model.answers(new._replace(x=old)).outputs
        _require_alike(rows, old, plain, wanted)
        differences = rows - old + (0 if model.intake.offset is None else model.intake.offset)
    if differences is not None and model.kept_inputs is not None:  # the other inputs need not have been given
        differences = spread(differences[:, model.kept_inputs], model.kept_inputs, model.layout.size)

    name, errors, correct = _choose(model, new, plain, wanted, differences)
    moved = correct(np.ones(len(rows), bool))
    if moved.ensemble.intervals:
        missed = np.sqrt(np.nanmean(errors[name] ** 2, axis=0)) * student_quantile(
            LEVEL, np.float64(len(rows) - 1)
        )
        moved = dataclasses.replace(
            moved, ensemble=_recalibrated(moved, new, missed, paired=x_old is not None)
        )
    if moved.calibration and differences is not None:
        left_out = rows - (differences.sum(axis=0) - differences) / (len(rows) - 1)
        known, kept = model.intake.known, model.kept_inputs
        calibration = widened_for(moved.calibration, some_columns(left_out, kept), some_columns(known, kept))
        moved = dataclasses.replace(moved, calibration=calibration)
    before, after = (float(np.sqrt(np.nanmean(errors[key] ** 2))) for key in (_NONE, name))
    offset = None if differences is None else differences.mean(axis=0)
    earlier = model.correction.inputs if model.correction else None
    used = None if model.training is None else rows if earlier is None else np.vstack([earlier, rows])
    record = Correction(
        name, len(rows), x_old is not None, before, after, offset, moved.prediction_offset, used
    )
    return dataclasses.replace(moved, correction=record)


def _choose(
    model: Predictor, new: NewExamples, plain: np.ndarray, wanted: np.ndarray, differences: np.ndarray | None
) -> tuple[str, dict[str, np.ndarray], Callable[[np.ndarray], Predictor]]:
    """Returns the best correction's name, every one's left-out errors, and the best one's maker."""
    others = ~np.eye(len(wanted), dtype=bool)

    def shifted(rows: np.ndarray) -> Predictor:
        assert differences is not None
        offset = differences[rows].mean(axis=0)
        return dataclasses.replace(model, correction=Correction(_OFFSET, 0, True, 0, 0, offset, offset))

    def line(rows: np.ndarray, sloped: bool) -> tuple[np.ndarray, np.ndarray]:
        """Returns the intercepts and slopes (outputs,) that bring the plain outputs to the wanted ones."""
        ours = np.where(np.isnan(wanted), np.nan, plain)[rows]
        centre, target = np.nanmean(ours, axis=0), np.nanmean(wanted[rows], axis=0)
        squares = np.nansum((ours - centre) ** 2, axis=0)
        products = np.nansum((ours - centre) * (wanted[rows] - target), axis=0)
        slopes = products / np.where(squares > 0, squares, np.inf)
        slopes = np.where(sloped & (slopes > 0), slopes, 1)
        return target - slopes * centre, slopes

    def lined(rows: np.ndarray, sloped: bool) -> Predictor:
        (intercepts, slopes), ensemble = line(rows, sloped), model.ensemble
        mean, scale = intercepts + slopes * ensemble.target_mean, slopes * ensemble.target_scale
        return dataclasses.replace(model, ensemble=ensemble._replace(target_mean=mean, target_scale=scale))

    makers: dict[str, Callable[[np.ndarray], Predictor]] = {_NONE: lambda _: model}
    outputs = {_NONE: plain}
    if differences is not None:
        own = 0 if model.prediction_offset is None else model.prediction_offset  # `answers` takes that off
        with contextlib.suppress(InputError):  # a logarithmic view cannot take inputs that became negative
            outputs[_OFFSET] = model.answers(
                new._replace(x=new.x[:, :] + own - others @ differences / (len(others) - 1))
            ).outputs
            makers[_OFFSET] = shifted
    if model.classes is None and (~np.isnan(wanted)).sum(axis=0).min() >= FEWEST_STANDARDS:
        for name, sloped in {"bias": False, _SLOPED: True}.items():
            if len(others) >= _FEWEST_FOR_A_SLOPE or not sloped:
                intercepts, slopes = np.array([line(rows, sloped) for rows in others]).swapaxes(0, 1)
                outputs[name], makers[name] = (
                    intercepts + slopes * plain,
                    functools.partial(lined, sloped=sloped),
                )
    errors, best = {name: values - wanted for name, values in outputs.items()}, _NONE
    sizes = {
        name: np.sqrt(np.nanmean((values / model.ensemble.target_scale) ** 2))
        for name, values in errors.items()
    }
    for name in sizes:
        if sizes[name] < (_SLOPE_GAIN if name == _SLOPED else _CLEAR_GAIN) * sizes[best]:
            best = name
    return best, errors, makers[best]


def _recalibrated(moved: Predictor, new: NewExamples, missed: np.ndarray, paired: bool) -> Ensemble:
    """Scales the intervals so that the standards get the usual width, with what the transfer adds to it."""
    ensemble = moved.ensemble
    assert ensemble.intervals is not None
    usual = half_widths(ensemble, Answers(missed[None], ensemble.intervals.typical[None]))[0]
    # Against references the error already holds the model's own. Against the old instrument it does not.
    needed = np.hypot(usual, missed) if paired else np.fmax(usual, missed)
    return wider(ensemble, needed / np.median(half_widths(ensemble, moved.answers(new)), axis=0))


def _beyond_labels(model: Predictor, rows: np.ndarray, labels: Labels) -> np.ndarray | None:
    """Returns how each example (standards, inputs) differs from the training examples that have its label.

    Matching the plain means would take a difference between the labels for one between the instruments.
    """
    if model.training is None:
        return None
    known = model.labels_of(model.training)
    centre = known.filled.mean(axis=0)
    mixtures = np.nan_to_num(labels.targets - centre) @ np.linalg.pinv(known.filled - centre, rcond=1e-8)
    return rows - column_means(model.intake.known) - back_project(mixtures, model.intake.known)


def _require_alike(new: np.ndarray, old: np.ndarray, answers: np.ndarray, old_answers: np.ndarray) -> None:
    """Refuses pairs whose inputs and answers both show that they are not the same standards."""

    def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        centred = [each - each.mean(axis=0) for each in (first, second)]
        ours, theirs = (each / (np.linalg.norm(each, axis=1, keepdims=True) + 1e-300) for each in centred)
        return ours @ theirs.T

    alike, agreement = cosines(new, old), cosines(answers, old_answers).diagonal().mean()
    best = alike.max(axis=1).mean()
    if len(new) >= _FEWEST_FOR_A_SLOPE and best > 0.8 and max(alike.diagonal().mean(), agreement) < best / 2:
        row = alike.diagonal().argmin()
        raise InputError(
            f"The standards seem to be paired wrongly: new standard {row + 1} resembles another one's old "
            "measurement, and not its own. Give them in the same order, or with the same IDs."
        )


def _pairing(x_new: Any, x_old: Any, count: int, old_count: int) -> np.ndarray:
    """Returns the old row of each new standard: by ID where both sides have IDs, and otherwise by order."""
    new, old = (
        x.ids if isinstance(x, Dataset) else index_of(x) if is_frame(x) else None for x in (x_new, x_old)
    )
    if not (are_names(new) and are_names(old)) or np.array_equal(new, old):  # type: ignore[arg-type]
        if count != old_count:
            raise InputError(
                f"The standards are unmatched: {count} on the new instrument and {old_count} on the old, "
                "and no IDs pair them. Give the same standards in the same order, or name them in both."
            )
        return np.arange(count)
    assert new is not None and old is not None
    matches = new[:, None] == old
    if (unmatched := new[matches.sum(axis=1) != 1]).size:
        raise InputError(
            f"The standards {listing(unmatched)} are unmatched: each needs exactly one example of the same "
            f"ID on the old instrument, which has {listing(old)}. Correct the IDs, or name their column "
            "with --id."
        )
    return matches.argmax(axis=1)
