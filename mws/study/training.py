"""Runs `mws.committee.fit` on folds: pads and stacks their Gram matrices, and keeps the nets in use."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from mws.committee.member import Member, ViewInputs
from mws.committee.net import Net
from mws.committee.splits import INNER_FOLDS, inner_folds, refit_masks, standardised
from mws.committee.stacks import trained_members
from mws.committee.training import Fitted, fit
from mws.compute.blocks import read_block
from mws.compute.lazy import spread
from mws.compute.precision import working_dtype
from mws.compute.products import padded_size
from mws.compute.programs import Program
from mws.compute.projection import back_project
from mws.core.batching import map_each
from mws.errors import InputError
from mws.study.ensemble import Answers, Ensemble, Voter, answer
from mws.study.fold import Fold, Metric
from mws.study.labels import Labels
from mws.study.plan import Plan
from mws.views.view import View

BY_SIZE = "signatures by size"
_SHARED_SIZE = 256  # up to here a compilation costs more than padding every fold to the whole study


class Trained(NamedTuple):
    """One fold's committee."""

    ensemble: Ensemble
    held_out: Answers  # for the fold's other rows
    fitted: np.ndarray  # (train, outputs), in-sample
    inner: Answers  # for the training rows, by the inner folds


class Padding(NamedTuple):
    """The shapes that the folds of a study share, so that they share compiled programs."""

    rows: int
    largest_fold: int

    @classmethod
    def of(cls, units: np.ndarray, most_training_rows: int) -> "Padding":
        rows = padded_size(len(units) if len(units) <= _SHARED_SIZE else most_training_rows)
        sizes = np.sort(np.bincount(units))
        return cls(rows, -(-max(rows // 8, int(sizes[-len(sizes) // INNER_FOLDS :].sum())) // 8) * 8)

    def __call__(self, values: np.ndarray, axes: int = 1, fill: int = 0) -> np.ndarray:
        """Pads the rows, or with two `axes` the last two."""
        dtype = np.int32 if values.dtype.kind == "i" else working_dtype()
        shape = (self.rows, *values.shape[1:]) if axes == 1 else (*values.shape[:-2], self.rows, self.rows)
        padded = np.full(shape, fill, dtype)
        padded[tuple(map(slice, values.shape))] = values
        return padded


def _fit_stack(*stacked: Any, **static: Any) -> Fitted:
    return map_each(lambda one: fit(*one[:5], learned=one[5], folds=one[6], **static), stacked)


fit_stack = Program(_fit_stack)


def train(
    jobs: Sequence[tuple[Fold, Labels]], plan: Plan, seed: int, padding: Padding, by_distance: bool
) -> list[Trained]:
    """Fits a committee to each fold's training rows, all in one call."""
    lineup, parts = plan.lineup, []
    for rows, outputs in plan.labels.patterns:
        prepared = [prepare(fold, labels, rows, outputs, plan, seed, padding) for fold, labels in jobs]
        stacked = jax.tree.map(
            lambda *leaves: leaves[0][None] if len(leaves) == 1 else np.stack(leaves),
            *(p[0] for p in prepared),
        )
        fitted = fit_stack(
            *stacked,
            members=lineup.members,
            classes=plan.labels.classes is not None,
            single=lineup.single,
            by_distance=by_distance,
            largest_fold=padding.largest_fold,
        )
        parts.append([(_item(fitted, index), metrics) for index, (_, metrics) in enumerate(prepared)])
    return [_assemble(fold, plan, own) for (fold, _), *own in zip(jobs, *parts, strict=True)]


def _item(stacked: Any, index: int) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], stacked)


def prepare(
    fold: Fold, labels: Labels, rows: np.ndarray, outputs: np.ndarray, plan: Plan, seed: int, pad: Padding
) -> tuple[tuple[Any, ...], list[Metric]]:
    """Returns the arguments of `fit` for some outputs and the `rows` that have them, and the metrics."""
    mask, targets, units = (
        1.0 * rows[fold.train],
        labels.filled[fold.train][:, outputs],
        plan.units[fold.train],
    )
    scaled = standardised(targets, mask, labels.classes is not None)[0]
    folds = inner_folds(targets, mask, units)
    metrics = [fold.metric(view) for view in plan.lineup.views]
    grams, learned = pad(np.array([metric.gram for metric in metrics]), 2), []
    for member in (member for member in plan.lineup.members if member.learn_view):
        for view in plan.lineup.views_read_by(member):
            refit_grams, metric = _learn_view(fold, view, member, scaled, 1.0 * refit_masks(folds))
            learned.append(refit_grams)
            metrics.append(metric)
    key = np.array([0, seed % 2**32], np.uint32)
    refits = pad(np.array(learned), 2) if learned else None
    return (key, grams, pad(targets), pad(mask), pad(units), refits, pad(folds, fill=-1)), metrics


def view_inputs(fold: Fold, view: View, targets: np.ndarray, masks: np.ndarray) -> ViewInputs:
    """Gives a member access to the training rows of one view."""
    base, x = fold.metric(view), fold.transformed(view.transform)

    def read(columns: np.ndarray) -> np.ndarray:
        block = read_block(base.view.of(x), columns)[fold.train]
        return block - block.mean(axis=0)

    def weight_sizes(coefficients: np.ndarray) -> np.ndarray:
        fits, count, outputs = coefficients.shape

        def sizes(images: np.ndarray, _: np.ndarray) -> np.ndarray:
            return np.sqrt(np.square(images).reshape(fits, outputs, -1).sum(axis=1))

        # The coefficients sum to zero and are zero for held-out rows, so the data need no copy or centring.
        flat = spread(coefficients.swapaxes(1, 2).reshape(-1, count), fold.train, x.shape[0])
        return base.view.scale * back_project(flat, x, False, sizes)

    return ViewInputs(base.gram, targets, masks, x.shape[1], read, weight_sizes)


def _learn_view(
    fold: Fold, view: View, member: Member, targets: np.ndarray, masks: np.ndarray
) -> tuple[np.ndarray, Metric]:
    """Returns the Gram matrix (fits, train, train) of each refit's own view, and the last one's metric."""
    assert member.learn_view is not None
    base = fold.metric(view).view
    columns, weights, by_size = member.learn_view(view_inputs(fold, view, targets, masks))
    if by_size:
        fold.own.get(
            BY_SIZE, lambda: by_size
        )  # the true labels come first, and permuted ones do not replace it
    needed = np.unique(columns)
    inputs = read_block(base.of(fold.transformed(view.transform)), needed)
    inputs = (inputs - inputs[fold.train].mean(axis=0)).T.copy()
    grams = []
    for own, roots in zip(columns, np.sqrt(weights), strict=True):
        scaled = inputs[np.searchsorted(needed, own)] * roots[:, None]
        products = scaled.T @ scaled
        grams.append(products[np.ix_(fold.train, fold.train)])
    metric = fold.metric_from(products, base._replace(scale=base.scale[own] * roots, columns=own))
    return np.array([*grams[:-1], metric.gram]), metric


def _assemble(fold: Fold, plan: Plan, parts: Sequence[tuple[Any, list[Metric]]]) -> Trained:
    """Joins the `Fitted` committees of the outputs that different examples have, without the padding."""
    count, every_output = len(fold.train), np.eye(plan.labels.targets.shape[1])
    members = trained_members(plan.lineup.members, len(plan.lineup.views))
    used: dict[int, tuple[int, Metric]] = {}
    voters, weights, votes, tried = [], [], [], []
    for (fitted, metrics), (_, outputs) in zip(parts, plan.labels.patterns, strict=True):
        if not np.isfinite(fitted.weights).all():
            raise InputError("None of the chosen members applies to these data. Add linear to --members.")
        places = [(stack, index) for stack in fitted.nets for index in range(len(stack.bias))]
        for number, (member, view, place) in enumerate(zip(members, fitted.views, places, strict=True)):
            metric = metrics[view]
            tried.append(f"{member.name} on {metric.view.name}")
            if fitted.weights[number].any() or fitted.votes[number].any():
                index = used.setdefault(id(metric), (len(used), metric))[0]
                whitening = None if fitted.whitening is None else fitted.whitening[:count].astype(float)
                net = _unpadded(_item(*place), count, every_output[outputs])
                voters.append(Voter(member.name, index, net, whitening))
                weights.append(fitted.weights[number] @ every_output[outputs])
                votes.append(fitted.votes[number] @ every_output[outputs])

    order = np.argsort(np.concatenate([outputs for _, outputs in plan.labels.patterns]))

    def joined(*leaves: np.ndarray) -> np.ndarray:
        return np.concatenate(leaves, axis=-1)[..., order].astype(float)

    by_output = (
        (
            f.target_mean,
            f.target_scale,
            f.intervals,
            f.outputs[:count],
            Answers(f.held_out[:count], f.uncertainty[:count]),
        )
        for f, _ in parts
    )
    mean, scale, intervals, outputs, inner = jax.tree.map(joined, *by_output)
    ensemble = Ensemble(
        *(
            tuple(voters),
            tuple(metric.view for _, metric in used.values()),
            np.array(weights),
            np.array(votes),
        ),
        *(mean, scale, np.array(tried), fold.varying),
        intervals and intervals._replace(scores=intervals.scores[:count]),
        jax.tree.map(lambda leaf: np.asarray(leaf, float), parts[0][0].softmax),
    )
    return Trained(
        ensemble,
        answer(ensemble, {index: metric.held_out for index, metric in used.values()}),
        outputs,
        inner,
    )


def _unpadded(net: Net, count: int, placement: np.ndarray) -> Net:
    """Returns the net on `count` examples, less its silent paths. `placement` sets its outputs among all."""
    net = jax.tree.map(lambda leaf: np.array(leaf, float if leaf.dtype.kind == "f" else None), net)
    linear, hidden, kernel = net.linear, net.hidden, net.kernel
    if kernel and kernel.coefficients.any():
        kernel = kernel._replace(
            coefficients=kernel.coefficients[:count] @ placement,
            anchors=kernel.anchors[:count],
            projection=None if kernel.projection is None else kernel.projection[:count],
        )
    else:
        kernel = None
    hidden = hidden and hidden._replace(
        hidden_weights=hidden.hidden_weights[:, :count],
        output_weights=placement.T @ hidden.output_weights,
        output_bias=hidden.output_bias @ placement,
    )
    linear = None if linear is None or (kernel and not linear.any()) else linear[:count] @ placement
    return Net(net.bias @ placement, linear, hidden, kernel, net.pruning)
