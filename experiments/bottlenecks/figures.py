"""Draws the bottleneck study's tables. Computes nothing beyond means and medians."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.bottlenecks.protocol import METHODS
from mws.sweep import Table, select

_COLOURS = {method: f"C{index}" for index, method in enumerate(METHODS)}


def _label(name: str) -> str:
    return name.replace("_", " ").replace("$", r"\$")


def _panels(figure: Figure, table: Table) -> Iterator[tuple[Axes, Table]]:
    """Yields one titled panel per task, with that task's rows."""
    tasks = list(dict.fromkeys(table["task"]))
    columns = min(4, len(tasks))
    rows = -(-len(tasks) // columns)
    figure.set_size_inches(max(4.2 * columns, 8), 3.8 * rows + 0.8)
    for index, task in enumerate(tasks):
        axes = figure.add_subplot(rows, columns, index + 1, title=_label(task))
        axes.spines[["top", "right"]].set_visible(False)
        yield axes, select(table, task=task)


def _method_legend(figure: Figure) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    unique = dict(zip(labels, handles, strict=True))
    figure.legend(unique.values(), unique.keys(), loc="outside lower center", ncols=5, frameon=False)


def draw_rank(runs: Table, width: int, path: Path) -> None:
    """Draws effective rank against strength. Methods without a strength are level lines."""
    figure = Figure(layout="constrained")
    for axes, task in _panels(figure, select(runs, width=width, best_decay=True, diverged=False)):
        for method in dict.fromkeys(task["method"]):
            rows = select(task, method=method)
            strengths = np.unique(rows["strength"])
            ranks = [np.median(select(rows, strength=s)["effective_rank"]) for s in strengths]
            if strengths[0] == 0:
                axes.axhline(ranks[0], color=_COLOURS[method], label=_label(method), linestyle="--")
            else:
                axes.plot(strengths, ranks, "o-", color=_COLOURS[method], label=_label(method))
        axes.set(xscale="log", xlabel="strength", ylabel="median effective rank", ylim=(0, None))
    figure.suptitle(f"Rank of a layer of {width} units, with the weight decay tuned at each strength")
    _method_legend(figure)
    figure.savefig(path)


def draw_test_error(accuracy: Table, path: Path) -> None:
    """Draws each tuned method's test error relative to tuned weight decay's."""
    figure = Figure(layout="constrained")
    for axes, task in _panels(figure, accuracy):
        places, colours = -np.arange(len(task["method"])), [_COLOURS[method] for method in task["method"]]
        axes.hlines(places, task["error_ratio_low"], task["error_ratio_high"], colors=colours)
        axes.scatter(task["error_ratio"], places, c=colours, s=18)
        axes.axvline(1, color="grey", linewidth=0.8)
        labels = [
            f"{_label(method)} {width}" + (f" ({diverged} diverged)" if diverged else "")
            for method, width, diverged in zip(task["method"], task["width"], task["diverged"], strict=True)
        ]
        axes.set_yticks(places, labels, fontsize=8)
        axes.set_xscale("log", base=2)
        low, high = axes.get_xlim()
        axes.set_xlim(min(low, 0.5), max(high, 2))  # so that a narrow panel still has ticks
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_xlabel("test error / tuned weight decay's")
    figure.suptitle("Test error by method and width, with paired 95% intervals")
    figure.savefig(path)


def draw_damage(runs: Table, path: Path) -> None:
    """Draws the error after the worst single deletion against the intact error, one point a setting."""
    figure = Figure(layout="constrained")
    for axes, task in _panels(figure, select(runs, diverged=False)):
        names = ("method", "width", "strength", "hidden_decay", "output_decay")
        for values in dict.fromkeys(zip(*(task[name] for name in names), strict=True)):
            rows, method = select(task, **dict(zip(names, values, strict=True))), values[0]
            point = rows["test_error"].mean(), rows["deletion_error"].mean()
            axes.scatter(*point, s=8 + 2 * values[1], color=_COLOURS[method], label=_label(method), alpha=0.7)
        axes.set(xlim=(0, None), ylim=(0, None), xlabel="test error", ylabel="after the worst unit is lost")
        axes.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    figure.suptitle("Damage. Larger points are wider layers, and the line marks no damage")
    _method_legend(figure)
    figure.savefig(path)


def draw_collapse(snapshots: Mapping[str, np.ndarray], direction: np.ndarray, path: Path) -> None:
    """Draws weight vectors (time, units, inputs) by their parts along and off the teacher's direction."""
    figure = Figure(figsize=(3.6 * len(snapshots), 4), layout="constrained")
    panels = figure.subplots(1, len(snapshots), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (method, weights) in zip(panels, snapshots.items(), strict=True):
        along = weights @ direction
        away = np.linalg.norm(weights - along[..., None] * direction, axis=-1)
        axes.plot(along, away, color="0.75", linewidth=0.8, zorder=1)
        axes.scatter(along[0], away[0], facecolors="none", edgecolors="0.4")
        axes.scatter(along[-1], away[-1], color=_COLOURS[method])
        axes.set(title=_label(method), xlabel="along the teacher's direction")
    panels[0].set_ylabel("length in the other directions")
    figure.suptitle("Weight vectors from the start (open) to the end (filled) of training")
    figure.savefig(path)
