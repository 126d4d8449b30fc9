"""Migrates the tree of a format 1 model, from release 0.1.0, to format 2. Its answers stay as they were."""

from typing import Any

import numpy as np

from mws.committee.probabilities import class_scores


def from_format_1(tree: Any) -> dict[str, Any]:
    model = _plain(tree)
    cleaning, calibration, training = model["cleaning"], model["calibration"], model["training"]
    regressors = None
    if (names := cleaning["confounds"]) is not None:
        regressors = {"names": names, "levels": cleaning["levels"], "means": cleaning["means"]}
        regressors |= {"trends": np.full(len(names), np.nan), "centres": np.zeros(len(names))}
    slopes = None if regressors is None else np.nan_to_num(cleaning["slopes"])
    if training:
        training |= {"confounds": training["confounds"].items(), "descriptors": (), "label_rows": None}
    return model | {
        "kept_inputs": None,
        "correction": None,
        "committee": _committee(model["committee"]),
        "cleaning": cleaning
        | {
            "thinned_to": None,
            "shares": False,
            "estimates": None,
            "slopes": slopes,
            "regressors": regressors,
        },
        "screening": calibration and calibration | {"repairs": None, "profile": None, "target_range": None},
    }


def _plain(node: Any) -> Any:
    """Format 1 wrapped each record with the name of its class."""
    match node:
        case {"record": _, "fields": fields} | {"layout": fields} if len(node) <= 2:
            return {key: _plain(item) for key, item in fields.items()}
        case {"keys": keys, "values": values}:
            return dict(zip(keys, _plain(values), strict=True))
        case tuple():
            return tuple(_plain(item) for item in node)
    return node


def _committee(old: dict[str, Any]) -> dict[str, Any]:
    names, (count, outputs) = list(old["views"]), old["errors"].shape
    members = []
    for member in old["members"]:
        learned = member["view"].partition(", ")[2].replace("selected", "selective")
        net = _net(member, old["views"][member["view"]]["squared_norms"])
        members.append(
            {
                "kind": learned or member["kind"],
                "view": names.index(member["view"]),
                "net": net,
                "whitening": None,
            }
        )
    # With no gain, the intervals have one width.
    intervals = {
        "gain": np.zeros(outputs),
        "scores": old["errors"] / old["target_scale"],
        "freedom": np.full(outputs, count),
        "typical": np.zeros(outputs),
    }
    is_classification = old["temperature"] is not None
    softmax = {key: old[key] for key in ("temperature", "offsets")} | {
        "usual": class_scores(old["target_mean"])
    }
    return old | {
        "members": tuple(members),
        "views": tuple(view | {"name": name.partition(", ")[0]} for name, view in old["views"].items()),
        "votes": np.zeros_like(old["weights"]),
        "intervals": None if is_classification else intervals,
        "softmax": softmax if is_classification else None,
    }


def _net(member: dict[str, Any], squared_norms: np.ndarray) -> dict[str, Any]:
    hidden, wide = member["hidden"], member["wide"]
    if hidden:
        hidden = {
            "hidden_weights": hidden["gammas"].T,
            "hidden_bias": hidden["bias"],
            "output_weights": hidden["output_weights"].T,
            "output_bias": np.zeros_like(member["bias"]),
        }
    if wide and wide["projection"] is None:
        wide = wide | {"anchors": squared_norms}
    return member | {"hidden": hidden, "kernel": wide}
