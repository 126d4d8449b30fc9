"""The comparison as Markdown and as a figure."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from experiments.accuracy.measures import WHOLE, Measures
from experiments.accuracy.tasks import Task
from experiments.markdown import markdown_table

ERROR_FLOOR = 0.02  # below this share of the target's spread, models differ by the reference method's noise
_SHARES = {
    "coverage": "Coverage of 90% intervals",
    "rejected": "Rejected at 5%",
    "rejected_shuffled": "Rejected with inputs shuffled",
    "seconds": "Seconds per fit",
}


class Row(NamedTuple):
    task: Task
    ours: dict[str, float]
    peers: Measures
    ablation: Measures

    @property
    def best_peer(self) -> str:
        return min(self.peers, key=lambda name: self.peers[name]["error"])

    @property
    def ratio(self) -> float:
        return _ratio(self.ours, self.peers[self.best_peer])


def _ratio(ours: dict[str, float], other: dict[str, float]) -> float:
    return max(ours["error"], ERROR_FLOOR) / max(other["error"], ERROR_FLOOR)


def _geometric_mean(values: Sequence[float]) -> float:
    return float(np.exp(np.mean(np.log(values))))


def _of_kind(rows: Sequence[Row], *kinds: str) -> list[Row]:
    return [row for row in rows if row.task.kind in kinds]


def summarise(rows: Sequence[Row]) -> dict[str, float]:
    """Regression meets each set's best peer, and classification the one peer that is best over all sets."""
    summary = {}
    if ratios := [row.ratio for row in _of_kind(rows, "regression") if row.peers]:
        summary["Regression: geometric mean ratio to the best peer"] = _geometric_mean(ratios)
        summary["Regression: median ratio"] = float(np.median(ratios))
        summary["Regression: worst ratio"] = max(ratios)
    if labelled := _of_kind(rows, "classification"):
        summary["Mean label error"] = float(np.mean([row.ours["error"] for row in labelled]))
        summary["Mean log loss"] = float(np.mean([row.ours["log_loss"] for row in labelled]))
        if shared := set.intersection(*(set(row.peers) for row in labelled)):
            error, peer = min((np.mean([row.peers[p]["error"] for row in labelled]), p) for p in shared)
            summary[f"Mean label error of the best single peer, {peer}"] = float(error)
            losses = [row.peers["logistic"]["log_loss"] for row in labelled]
            summary["Mean log loss of tuned logistic regression"] = float(np.mean(losses))
    if noise := [row.ours["against_mean"] for row in _of_kind(rows, "noise")]:
        summary["Pure noise: error over that of the training mean"] = _geometric_mean(noise)
    for measure, title in _SHARES.items():
        scored = _of_kind(rows, "regression", "classification")
        if values := [row.ours[measure] for row in scored if measure in row.ours]:
            summary[f"{title}, mean over sets"] = float(np.mean(values))
    return summary


def _set_line(row: Row) -> dict[str, Any]:
    line = {"Set": row.task.name, "Task": row.task.kind, "Size": "{} × {}".format(*row.task.study.x.shape)}
    found: dict[str, Any] = {"Error": row.ours["error"]}
    if row.peers:
        best = row.best_peer
        found |= {"Best peer": best, "Its error": row.peers[best]["error"], "Ratio": row.ratio}
    found |= {"Log loss": row.ours.get("log_loss")}
    found |= {"Logistic regression's": row.peers.get("logistic", {}).get("log_loss")}
    return line | found | {title: row.ours.get(measure) for measure, title in _SHARES.items()}


def _published_line(row: Row) -> dict[str, Any]:
    line = {"Set": row.task.name, "RMSE": row.ours["rmse"], "Published": row.task.published}
    if row.peers:
        line |= {"Best peer": row.best_peer, "Its RMSE": row.peers[row.best_peer]["rmse"]}
    return line


def _ablation_line(change: str, rows: Sequence[Row]) -> dict[str, Any]:
    def pairs(kind: str) -> list[tuple[dict[str, float], dict[str, float]]]:
        return [(r.ablation.get(change, r.ablation[WHOLE]), r.ablation[WHOLE]) for r in _of_kind(rows, kind)]

    ratios = [_ratio(*pair) for pair in pairs("regression")]
    rises = [changed["error"] - whole["error"] for changed, whole in pairs("classification")]
    return {
        "Committee": change,
        "Sets that have it": sum(change in row.ablation for row in rows),
        "Regression error over the default's": _geometric_mean(ratios) if ratios else None,
        "At most": max(ratios, default=None),
        "Rise in label error": float(np.mean(rises)) if rises else None,
    }


def report(rows: Sequence[Row]) -> str:
    ablated = [row for row in _of_kind(rows, "regression", "classification") if row.ablation]
    changes = sorted({change for row in ablated for change in row.ablation} - {WHOLE})
    tables = {
        "Summary": [{"Measure": name, "Value": value} for name, value in summarise(rows).items()],
        "Sets": [_set_line(row) for row in _of_kind(rows, "regression", "classification", "noise")],
        "Published splits": [_published_line(row) for row in _of_kind(rows, "published")],
        "Ablation": [_ablation_line(change, ablated) for change in changes],
    }
    key = (
        "Error is the RMSE over the target's standard deviation, or the share of wrong labels. "
        f"In ratios, an error below {ERROR_FLOOR} counts as {ERROR_FLOOR}.\n"
    )
    return "\n".join([key, *(f"## {name}\n\n{markdown_table(t)}" for name, t in tables.items() if t)])


def draw(rows: Sequence[Row], path: Path) -> None:
    figure = Figure(figsize=(7.5, 1.4 + 0.27 * len(rows)), layout="constrained")
    axes, places = figure.subplots(), range(len(rows))
    peers = [(peer["error"], place) for place, row in enumerate(rows) for peer in row.peers.values()]
    if peers:
        axes.scatter(*zip(*peers, strict=True), marker="|", color="0.45", label="tuned peers")
    axes.scatter([row.ours["error"] for row in rows], places, s=22, color="C3", label="mws, untuned")
    axes.set_yticks(places, [row.task.name for row in rows], parse_math=False)
    axes.set_xscale("symlog", linthresh=ERROR_FLOOR, linscale=0.3)
    ticks = [0, 0.02, 0.05, 0.1, 0.2, 0.5, 1]
    axes.set_xticks(ticks, map(str, ticks))
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel="Held-out RMSE over the target's spread, or label error")
    axes.grid(axis="y", color="0.93")
    axes.set_axisbelow(True)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path, dpi=150)
