"""What each member and view adds. One sweep over the splits trains the committee and blends its subsets."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from experiments.accuracy.measures import WHOLE, Measures, score
from experiments.accuracy.tasks import Task
from mws import committee
from mws.committee.blend import blend
from mws.committee.probabilities import class_scores
from mws.data.arrays import from_arrays
from mws.settings import Settings
from mws.study.fitting import computing
from mws.study.fold import make_fold
from mws.study.plan import Plan, make_plan
from mws.study.training import Padding, prepare
from mws.sweep import sweep


def measure_ablation(task: Task) -> Measures:
    """No net is trained again for a subset, so none moves to another view when its own is left out."""
    data = from_arrays(task.study.x, task.study.y, groups=task.study.groups)
    plan = make_plan(data, Settings())
    lineup, classes = plan.lineup, plan.labels.classes is not None
    padding = Padding.of(plan.units, len(plan.units))
    kinds = np.array([member.name for member in committee.trained_members(lineup.members, len(lineup.views))])
    learned = [
        view for member in lineup.members if member.learn_view for view in lineup.views_read_by(member)
    ]
    views = np.array([view.name for view in (*lineup.views, *learned)])
    changes = {WHOLE: ("", "")} | {f"without member {kind}": (kind, "") for kind in kinds}
    changes |= {f"without view {view}": ("", view) for view in views}
    kept_kinds = np.array([kinds != kind for kind, _ in changes.values()])
    kept_views = np.array([views != view for _, view in changes.values()])

    def run(**split: jax.Array) -> dict[str, jax.Array]:
        fitted = committee.fit(
            *(split[name] for name in ("key", "grams", "targets", "mask", "units")),
            members=lineup.members,
            classes=classes,
            learned=split.get("learned"),
            folds=split["folds"],
            largest_fold=padding.largest_fold,
        )
        outputs, start = [], 0
        for stack in fitted.nets:
            own = fitted.views[start : (start := start + len(stack.bias))]
            products = committee.Products(split["cross"][own], split["norms"][own])
            outputs.append(jax.vmap(committee.net_outputs)(stack, products))

        def blended(kept: jax.Array) -> jax.Array:
            weights, _ = blend(fitted.residuals, kept, split["folds"], classes, single=False)
            values = jnp.sum(weights[:, None] * jnp.concatenate(outputs), axis=0)
            return fitted.target_mean + fitted.target_scale * values

        return {"outputs": jax.vmap(blended)(kept_kinds & jnp.asarray(kept_views)[:, fitted.views])}

    with computing(len(data.ids)):
        splits = [_split(data, plan, test, padding, max(map(np.sum, task.tests))) for test in task.tests]
        table = sweep(run, {name: np.array([split[name] for split in splits]) for name in splits[0]})
    blends = np.hstack([own[:, : test.sum()] for own, test in zip(table["outputs"], task.tests, strict=True)])
    return {
        name: score(task, class_scores(values) if classes else values)
        for name, values in zip(changes, blends, strict=True)
    }


def _split(data: Any, plan: Plan, test: np.ndarray, padding: Padding, most: int) -> dict[str, np.ndarray]:
    """Returns the arguments of `committee.fit`, and each view's products for `most` held-out rows."""
    fold, _ = make_fold(data, plan, np.flatnonzero(~test))
    arguments, metrics = prepare(fold, plan.labels, *plan.labels.patterns[0], plan, 0, padding)
    cross, norms = np.zeros((len(metrics), most, padding.rows)), np.zeros((len(metrics), most))
    cross[:, : len(fold.test), : len(fold.train)] = [metric.held_out.cross for metric in metrics]
    norms[:, : len(fold.test)] = [metric.held_out.squared_norms for metric in metrics]
    names = ("key", "grams", "targets", "mask", "units", "learned", "folds")
    given = {name: value for name, value in zip(names, arguments, strict=True) if value is not None}
    return given | {"cross": cross, "norms": norms}
