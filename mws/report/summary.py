"""A result as JSON values, as lines for a terminal, and as a table of held-out predictions."""

import dataclasses
import platform
import textwrap
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

import mws
from mws.data.summary import describe
from mws.report.columns import prediction_columns
from mws.study.verdict import BASELINE_NAMES, METRIC_NAMES

if TYPE_CHECKING:
    from mws.result import Result


def summarise(result: "Result") -> dict[str, Any]:
    committee, test = result.model.committee, result.permutation
    shares = committee.weights.mean(axis=1)
    return {
        **describe(result.data),
        **result.plan,
        "metric": result.metric,
        "score": result.score,
        "interval": list(result.interval),
        "metrics": result.metrics,
        "baselines": result.baselines,
        "baseline_intervals": result.baseline_intervals,
        "gain_over_ridge": result.gain_over_ridge._asdict(),
        "p_value": result.p_value,
        "permutation_test": test and {**test._asdict(), "null": None, "permutations": len(test.null)},
        "has_skill": result.has_skill,
        "verdict": result.verdict,
        "reproducibility": dict(zip(result.model.output_names, result.reproducibility.tolist(), strict=True)),
        "suspects": result.data.ids[result.components.suspects].tolist(),
        "members": [
            {"kind": committee.members[k].kind, "view": committee.members[k].view, "weight": float(shares[k])}
            for k in np.argsort(-shares)
        ],
        "members_tried": committee.tried.tolist(),
        "settings": dataclasses.asdict(result.settings),
        "versions": {
            "mws": mws.__version__,
            "jax": jax.__version__,
            "numpy": np.__version__,
            "python": platform.python_version(),
        },
    }


def score_rows(result: "Result") -> list[tuple[str, float, float, float]]:
    """Returns the name, score and 95% interval of the model and of each baseline."""
    return [
        (f"mws {result.settings.method}", result.score, *result.interval),
        *(
            (BASELINE_NAMES[name], score, *result.baseline_intervals[name])
            for name, score in result.baselines.items()
        ),
    ]


def format_result(result: "Result") -> str:
    """Returns the score table, the members in use and the verdict."""
    committee = result.model.committee
    lines = [f"{'Held out':<18}{METRIC_NAMES[result.metric]:>9}   95% interval"]
    lines += [
        f"{name:<18}{score:>z9.3f}" + (f"   {low:z.3f} to {high:z.3f}" if high > low else "")
        for name, score, low, high in score_rows(result)
    ]
    extras = (
        f"{name} " + ", ".join(f"{value:.4g}" for value in np.ravel(values))
        for name, values in result.metrics.items()
        if name != "r2" or np.ndim(values)
    )
    kinds = ", ".join(dict.fromkeys(member.kind for member in committee.members))
    lines += [
        "; ".join(extras),
        f"Members: {len(committee.members)} of {len(committee.tried)} tried ({kinds})",
        "",
    ]
    return "\n".join([*lines, *(textwrap.fill(sentence, 100) for sentence in result.verdict)])


def held_out_columns(result: "Result") -> dict[str, np.ndarray]:
    data = result.data
    assert data.y is not None
    targets = data.y.reshape(len(data.y), -1).T
    answers = prediction_columns(
        result.model, result.predictions, result.probabilities, result.low, result.high
    )
    return {
        "id": data.ids,
        "target": targets[0],
        **answers,
        **{
            f"target_{name}": values
            for name, values in zip(data.target_names, targets, strict=True)
            if len(targets) > 1
        },
        **({} if data.groups is None else {"group": data.groups}),
        "fold": result.folds + 1,
    }
