"""Results as JSON values, and as lines for a terminal."""

import importlib.metadata
import platform
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np

from mws._version import __version__
from mws.data.summary import describe
from mws.report.labels import clipped, format_findings
from mws.study.analysis import Analysis
from mws.study.permutation import PermutationTest
from mws.study.plan import describe_plan
from mws.study.predictions import Scored
from mws.study.verdict import BASELINE_NAMES, METRIC_NAMES

_MOST_GROUPS_PRINTED = 12


def summarise_scores(scored: Scored, test: PermutationTest | None) -> dict[str, Any]:
    """Returns what a run and a validation both report."""
    return {
        "task": scored.task,
        "metric": scored.metric,
        "score": scored.score,
        "interval": list(scored.interval),
        "metrics": scored.metrics,
        "auc_interval": scored.auc and list(scored.auc[1:]),
        "by_group": scored.by_group,
        "p_value": test and test.p_value,
        "permutation_test": test and {**test._asdict(), "null": None, "permutations": len(test.null)},
        "versions": {
            "mws": __version__,
            "jax": importlib.metadata.version("jax"),
            "numpy": np.__version__,
            "python": platform.python_version(),
        },
    }


def summarise(result: Analysis) -> dict[str, Any]:
    ensemble, halves = result.model.ensemble, result.split_half

    def by_output(values: np.ndarray) -> dict[str, float]:
        return dict(zip(result.model.output_names, values.tolist(), strict=True))

    return {
        **describe(result.data),
        **describe_plan(result.plan, result.data, result.folds),
        **summarise_scores(result, result.permutation),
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
    return [(f"mws {result.settings.method}", result.score, *result.interval), *others]


def format_result(result: Analysis, said: Iterable[str] = ()) -> str:
    """Returns the findings but for those already `said`, the scores, the members in use and the verdict."""
    ensemble = result.model.ensemble
    kinds = ", ".join(dict.fromkeys(voter.kind for voter, _ in ensemble.blended))
    return "\n".join(
        [
            *format_findings([finding for finding in result.findings if finding not in said]),
            *format_scores(result, "Held out", score_rows(result)),
            f"Members: {len(ensemble.blended)} of {len(ensemble.tried)} tried ({kinds})",
            "",
            *(textwrap.fill(sentence, 100) for sentence in result.verdict),
        ]
    )


def format_scores(scored: Scored, heading: str, rows: Iterable[tuple[str, float, float, float]]) -> list[str]:
    """Returns a table of scores, the other metrics, and the scores of a few groups."""
    lines = [f"{heading:<18}{METRIC_NAMES[scored.metric]:>9}   95% interval"]
    lines += [
        f"{name:<18}{score:>z9.3f}" + (f"   {low:z.3f} to {high:z.3f}" if high > low else "")
        for name, score, low, high in rows
    ]
    extras = (
        f"{name} " + ", ".join(f"{value:.4g}" for value in np.ravel(values))
        for name, values in scored.metrics.items()
        if name != "r2" or np.ndim(values)
    )
    lines.append(textwrap.fill("; ".join(extras), 100))
    groups = [row for row in scored.by_group if np.isfinite(row["score"])]
    if 1 < len(groups) <= _MOST_GROUPS_PRINTED:
        listed = "; ".join(f"{clipped(row['group'])} {row['score']:z.2f}" for row in groups)
        lines.append(textwrap.fill(f"By group: {listed}", 100))
    return lines
