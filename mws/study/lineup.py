"""Which members are trained on which views, given what each costs."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from mws.settings import VIEWS, Settings
from mws.study.members import kernels, networks, recipes, reweighted
from mws.study.members.candidate import Candidate
from mws.study.problem import Problem

BUDGET = 6e11  # operations for one fit: a few seconds on one core


class Kind(NamedTuple):
    train: Callable[[Problem, str], list[Candidate]]
    views: tuple[int, int]  # how many of the most promising it gets by default: for values, and for classes
    diagonalisations: float  # its cost, with...
    per_output: float = 0  # ...this much more for each output...
    passes: int = 0  # ...and this many passes over the inputs


_LINEAR_VIEWS = ("standardised", "raw", "slope", "slope_noise")
_LINEAR_KINDS = ("linear", "selective", "reweighted")
_ALL = len(VIEWS)
# In order of what they add for their cost.
KINDS = {
    "linear": Kind(kernels.linear, (_ALL, _ALL), 1),
    "wide": Kind(partial(kernels.wide, kind="wide", sharpness=0.01), (_ALL, _ALL), 1),
    "rough": Kind(partial(kernels.wide, kind="rough", sharpness=0.3, rough=True), (4, 4), 1),
    "selective": Kind(reweighted.selective, (2, 3), 10, passes=1),
    "network": Kind(partial(networks.network, kind="network", style=networks.NEAR_LINEAR), (_ALL, 2), 0, 5),
    "reweighted": Kind(reweighted.reweighted, (1, 2), 12, passes=1),
    "local": Kind(partial(kernels.wide, kind="local", sharpness=0.1), (4, _ALL), 1),
    "robust": Kind(kernels.robust, (3, 0), 2),
    "whitened": Kind(kernels.whitened, (4, 0), 1),
    "adaptive": Kind(kernels.adaptive, (_ALL, 0), 12),
    "leading_network": Kind(networks.leading, (1, 0), 2, 20),
    "free_network": Kind(partial(networks.network, kind="free_network", style=networks.FREE), (1, 0), 0, 10),
    "pruned": Kind(recipes.pruned, (0, 0), 0),
    "bottleneck": Kind(recipes.bottleneck, (0, 0), 0),
}


def choose_views(problem: Problem, settings: Settings) -> list[str]:
    if settings.views:
        return list(settings.views)
    if settings.method == "pruned":
        return ["raw"]
    if settings.method in ("linear", "bottleneck"):
        return ["standardised", "raw"]  # both are linear in the inputs, so the maps are the model
    each = _operations(problem, diagonalisations=2, passes=2)
    views = [
        view for view in problem.fold.suitable_views() if view in _LINEAR_VIEWS or not problem.linear_only
    ]
    return views[: max(2, int(BUDGET / 2 / each))]


def choose_members(problem: Problem, settings: Settings, views: int) -> dict[str, int]:
    """Returns how many views each kind gets, in the order of training."""
    if settings.members:
        return dict.fromkeys(settings.members, views)
    if settings.method == "network":
        affordable = max(1, int(BUDGET / _cost(problem, KINDS["free_network"]) / 2))
        return dict.fromkeys(("network", "free_network"), min(views, affordable))
    if settings.method != "committee":
        return {settings.method: views}
    kinds = {name: kind for name, kind in KINDS.items() if name in _LINEAR_KINDS or not problem.linear_only}
    counts = {"linear": views, "wide": 1}
    left = BUDGET - (views + 1) * _cost(problem, KINDS["linear"])
    for count in range(1, views + 1):  # every kind gets its best view before any gets a second
        for name, kind in kinds.items():
            cost = _cost(problem, kind)
            if counts.get(name, 0) == count - 1 < kind.views[problem.is_classification] and cost <= left:
                counts[name], left = count, left - cost
    return {name: counts[name] for name in kinds if name in counts}


def is_linear_with_confounds(settings: Settings) -> bool:
    """Whether the user left the choice to us, or named only linear views and members."""
    members = settings.members or (() if settings.method == "committee" else (settings.method,))
    return set(members) <= set(_LINEAR_KINDS) and set(settings.views) <= set(_LINEAR_VIEWS)


def _cost(problem: Problem, kind: Kind) -> float:
    return _operations(
        problem, kind.diagonalisations + kind.per_output * problem.targets.shape[1], kind.passes
    )


def _operations(problem: Problem, diagonalisations: float, passes: int) -> float:
    examples, inputs = len(problem.targets), problem.fold.transformed("raw").shape[1]
    return diagonalisations * 30 * examples**3 + passes * examples * inputs * (examples + 400)
