"""A run's results as JSON values, and as lines for a terminal."""

import textwrap
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from mws.data.summary import describe
from mws.report.labels import clipped, format_findings
from mws.report.score_summary import format_scores, summarise_scores
from mws.study.analysis import Analysis
from mws.study.plan import describe_plan
from mws.study.verdict import BASELINE_NAMES


def summarise(result: Analysis) -> dict[str, Any]:
    ensemble, halves = result.model.ensemble, result.split_half

    scored = summarise_scores(result, result.permutation)
    scored["versions"]["jax"] = jax.__version__

    def by_output(values: np.ndarray) -> dict[str, float]:
        return dict(zip(result.model.output_names, values.tolist(), strict=True))

    return {
        **describe(result.data),
        **describe_plan(result.plan, result.data, result.folds),
        **scored,
        "notes": [*result.data.notes, *(result.parts.notes if result.parts else ())],
        "findings": list(result.findings),
        "has_skill": result.has_skill,
        "verdict": result.verdict,
        "threshold": result.model.threshold,
        "baselines": result.baselines,
        "baseline_intervals": result.baseline_intervals,
        "gain_over_ridge": result.gain_over_ridge._asdict(),
        "reproducibility": by_output(halves.correlation),
        "reproducibility_by_chance": by_output(halves.chance),
        "reproducibility_p": by_output(halves.p_value),
        "suspects": result.data.ids[result.components.suspects].tolist(),
        "doubtful_references": result.data.ids[result.doubtful].tolist(),
        "score_without_doubtful": result.score_without_doubtful,
        "scores_by_size": {str(size): found.value for size, found in result.scores_by_size.items()},
        "members": [
            {"kind": voter.kind, "view": ensemble.views[voter.view].name, "weight": float(weights.mean())}
            for voter, weights in ensemble.blended
        ],
        "members_tried": ensemble.tried.tolist(),
        "settings": result.settings.as_plain(),
    }


def score_rows(result: Analysis) -> list[tuple[str, float, float, float]]:
    """Returns the name, score and 95% interval of the model and of each baseline."""
    intervals = result.baseline_intervals
    others = [(BASELINE_NAMES[name], score, *intervals[name]) for name, score in result.baselines.items()]
    return [
        (
            f"mws, {keep} inputs" if (keep := result.settings.keep) else f"mws {result.settings.method}",
            result.score,
            *result.interval,
        ),
        *others,
    ]


def format_result(result: Analysis, said: Iterable[str] = ()) -> str:
    """Returns the findings but for those already `said`, the scores, the members in use and the verdict."""
    ensemble = result.model.ensemble
    kinds = ", ".join(dict.fromkeys(voter.kind for voter, _ in ensemble.blended))
    return "\n".join(
        [
            *format_findings([finding for finding in result.findings if finding not in said]),
            *format_scores(result, "Held out", score_rows(result)),
            f"Members: {len(ensemble.blended)} of {len(ensemble.tried)} tried ({kinds})",
            *_best_parts(result),
            "",
            *(textwrap.fill(sentence, 100) for sentence in result.verdict),
        ]
    )


def _best_parts(result: Analysis) -> list[str]:
    lines: list[str] = []
    if found := result.part_scores:
        best = np.argsort([-estimate.value for estimate in found.alone], kind="stable")[:3]
        lines += found.parts.notes
        lines.append(
            "Best parts: "
            + "; ".join(f"{clipped(found.parts.names[k])} {found.alone[k].value:z.3f}" for k in best)
        )
    if result.searchlight:
        lines.append(f"Best sphere: {result.searchlight.score.max():z.3f}")
    return lines
