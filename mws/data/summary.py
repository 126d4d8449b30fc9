"""What a Dataset holds, for `mws check` and the head of `mws fit`."""

from typing import Any

import numpy as np

from mws.data.dataset import Dataset
from mws.data.duplicates import copy_labels
from mws.data.layout import Layout
from mws.data.matrix import count_gaps
from mws.data.messages import counted, listing, quoted

_MOST_NUMERIC_CLASSES = 2
_MOST_CLASSES_SHOWN = 12


def describe(dataset: Dataset) -> dict[str, Any]:
    """Returns counts, names and notes as plain JSON values."""
    examples, inputs = map(int, dataset.x.shape)
    summary: dict[str, Any] = {
        "examples": examples,
        "inputs": inputs,
        "kind": dataset.layout.kind,
        "input_block": _input_block(dataset.layout),
        "ignored": list(dataset.ignored),
        "targets": list(dataset.target_names),
        "classes": None,
        "target_range": None,
        "groups": None,
        "confounds": list(dataset.confounds),
        "duplicates": examples - 1 - int(copy_labels(dataset.x).max()),
        "gaps": int(count_gaps(dataset.x).sum()) if dataset.impute else 0,
        "notes": list(dataset.notes),
    }
    if (y := dataset.y) is not None:
        labels, counts = np.unique(y[y == y] if y.ndim == 2 else y, return_counts=True)
        if y.ndim == 1 and (y.dtype.kind in "Ub" or len(labels) <= _MOST_NUMERIC_CLASSES):
            summary["classes"] = dict(zip(map(str, labels.tolist()), counts.tolist(), strict=True))
        else:
            summary["target_range"] = [float(labels[0]), float(labels[-1])]
    if dataset.groups is not None:
        sizes = np.unique(dataset.groups, return_counts=True)[1].tolist()
        summary["groups"] = {
            "name": dataset.group_name,
            "count": len(sizes),
            "smallest": min(sizes),
            "largest": max(sizes),
        }
    return summary


def format_summary(summary: dict[str, Any]) -> str:
    """Returns `describe`'s result as aligned lines."""
    rows = [
        ("Examples", f"{summary['examples']:,}"),
        ("Inputs", f"{summary['inputs']:,}: {summary['input_block']}"),
    ]
    if summary["ignored"]:
        rows.append(("Ignored", listing(summary["ignored"], 20)))
    target = listing(summary["targets"]) or "none given"
    if summary["target_range"]:
        target += ", from {:.6g} to {:.6g}".format(*summary["target_range"])
    rows.append(("Target", target))
    if classes := summary["classes"]:
        shown = [f"{quoted(label)} ({count})" for label, count in classes.items()][:_MOST_CLASSES_SHOWN]
        rows.append(("Classes", f"{len(classes)}: {', '.join(shown)}{', ...' * (len(shown) < len(classes))}"))
    if groups := summary["groups"]:
        sizes = " to ".join(map(str, sorted({groups["smallest"], groups["largest"]})))
        rows.append(("Groups", f"{groups['count']} in {quoted(groups['name'])}, of size {sizes}"))
    if summary["confounds"]:
        kinds = {name: counted(count, "level") for name, count in summary.get("confound_levels", {}).items()}
        shown = [f"{quoted(name)} ({kinds.get(name, 'linear')})" for name in summary["confounds"]]
        rows.append(("Confounds", ", ".join(shown)))
    copies = summary["duplicates"]
    rows.append(
        ("Duplicates", f"{counted(copies, 'example')} with the exact inputs of another" if copies else "none")
    )
    rows.append(("Gaps", counted(summary["gaps"], "missing value") if summary["gaps"] else "none"))
    rows += [("Note", note) for note in summary["notes"]]
    return "\n".join(f"{label:<12}{text}" for label, text in rows)


def _input_block(layout: Layout) -> str:
    if layout.nodes is not None:
        return f"{'directed ' * layout.directed}edges between {len(layout.nodes):,} nodes"
    if layout.shape is not None:
        grid = " x ".join(f"{side:,}" for side in layout.shape)
        block = f"voxels of a {grid} grid" if layout.kind == "volume" else f"locations of {grid} on a surface"
        block += ", scaled to a global mean of 100" * layout.global_scaling
        return block + (f", smoothed by {layout.smooth:g} mm" if layout.smooth else "")
    lines = "rows" if layout.transposed else "columns"
    if layout.names is None:
        return f"unnamed {lines}"
    return f"{lines} {quoted(layout.names[0])} to {quoted(layout.names[-1])}"
