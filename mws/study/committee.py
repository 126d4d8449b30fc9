"""The one fitting procedure. The final model, every outer fold and every permutation call it."""

import numpy as np

from mws.compute.devices import divide
from mws.compute.workers import with_progress
from mws.errors import InputError
from mws.settings import Settings
from mws.study.blending import blend_weights, calibrate_classes, held_out_residuals
from mws.study.design import Design
from mws.study.fitted import Committee, committee_outputs
from mws.study.lineup import KINDS, choose_members, choose_views
from mws.study.members.candidate import Candidate
from mws.study.problem import Problem, make_problem
from mws.study.views import Fold


def fit_committee(
    fold: Fold, design: Design, settings: Settings, progress: bool = False
) -> tuple[Committee, np.ndarray]:
    """Fits the fold's training rows. Returns the committee and its outputs (examples, outputs)."""
    problem = make_problem(fold, design, settings.seed)
    candidates = train_candidates(problem, settings, progress)
    residuals = np.array([candidate.held_out for candidate in candidates]) - problem.targets
    single = settings.method != "committee"
    weights = blend_weights(residuals, problem.is_classification, single)
    errors = (
        held_out_residuals(residuals, problem.inner, problem.is_classification, single) * problem.target_scale
    )

    used = np.flatnonzero(weights.sum(axis=1))
    chosen = [candidates[index] for index in used]
    metrics = {each.member.view: each.own_metric or fold.metric(each.member.view) for each in chosen}
    committee = Committee(
        members=tuple(candidate.member for candidate in chosen),
        views={name: metric.view for name, metric in metrics.items()},
        weights=weights[used],
        target_mean=problem.target_mean,
        target_scale=problem.target_scale,
        errors=np.sort(np.abs(errors), axis=0),
        tried=np.array([f"{each.member.kind} on {each.member.view}" for each in candidates]),
        varying=fold.varying,
    )
    if problem.is_classification:
        targets = design.targets[fold.train]
        temperature, offsets = calibrate_classes(targets + errors, targets)
        committee = committee._replace(temperature=temperature, offsets=offsets)
    return committee, committee_outputs(committee, {name: metric.rows for name, metric in metrics.items()})


def train_candidates(problem: Problem, settings: Settings, progress: bool = False) -> list[Candidate]:
    """Trains the kinds of member in turn, each on the views that have done best so far."""
    views = choose_views(problem, settings)
    for view in with_progress(views, "Gram matrices" if progress else None, len(views)):
        problem.fold.metric(view)  # here, all threads and processes share each pass over the inputs
    errors = dict.fromkeys(views, np.inf)
    candidates: list[Candidate] = []
    counts = choose_members(problem, settings, len(views))
    for kind, count in with_progress(counts.items(), "Final model" if progress else None, len(counts)):
        promising = sorted(views, key=errors.__getitem__)[:count]
        trained = divide(lambda view, kind=kind: KINDS[kind].train(problem, view), promising)  # type: ignore[misc]
        for view, results in zip(promising, trained, strict=True):
            for candidate in results:
                error = np.mean((candidate.held_out - problem.targets) ** 2)
                if np.isfinite(error):
                    candidates.append(candidate)
                    errors[view] = min(errors[view], error)
    if not candidates:
        raise InputError("None of the chosen members applies to these data. Add linear to --members.")
    return candidates
