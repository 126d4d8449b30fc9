"""The scores that a run and a validation both report, as JSON values and as lines for a terminal."""

import platform
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np

from mws._version import __version__
from mws.report.labels import clipped
from mws.study.permutation import PermutationTest
from mws.study.predictions import Scored
from mws.study.verdict import METRIC_NAMES

_MOST_GROUPS_PRINTED = 12


def summarise_scores(scored: Scored, test: PermutationTest | None) -> dict[str, Any]:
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
            "numpy": np.__version__,
            "python": platform.python_version(),
        },
    }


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
