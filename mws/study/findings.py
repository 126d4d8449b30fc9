"""What the held-out results show about a study itself: doubtful references, and confounds that stayed in."""

import numpy as np

from mws.data.messages import counted, listing, quoted
from mws.study.predictions import Scored

_GROSS = 4.5 * 1.48  # median absolute errors: 4.5 standard deviations of a normal distribution
_OUTSIDE = 2.0  # half-widths of the example's own 90% interval
_SPOILING = 0.8
_UNLIKELY, _GOOD_AUC = 0.02, 0.9


def doubtful_references(scored: Scored) -> np.ndarray:
    """Returns the rows whose reference the held-out prediction misses grossly, the worst first."""
    labels, (values, widths, _) = scored.labels, scored.held_out
    if widths is None:
        chances = (
            values[np.arange(len(values)), labels.codes]
            / np.bincount(labels.codes)[labels.codes]
            * len(values)
        )
        chances /= len(values.T)  # as if the classes were equally common, since a rare one is always unlikely
        sizes = _UNLIKELY / np.maximum(chances, 1e-300) * (scored.metrics["auc"] > _GOOD_AUC)
    else:
        errors = values - labels.targets
        errors = np.abs(errors - np.nanmedian(errors, axis=0))
        limits = np.maximum(_GROSS * np.nanmedian(errors, axis=0), _OUTSIDE * widths)
        sizes = np.nan_to_num(errors / np.where(limits > 0, limits, np.inf)).max(axis=1)
    rows = np.argsort(-sizes)[: np.count_nonzero(sizes > 1)]
    return rows if len(rows) <= max(2, len(sizes) / 10) else rows[:0]  # so many are the model's fault


def spoil_the_fit(scored: Scored, rows: np.ndarray) -> bool:
    """Whether these examples hold nearly all the squared error, and so must have misled training too."""
    if scored.labels.classes is not None:
        return False
    squared = np.nan_to_num(scored.held_out.values - scored.labels.targets) ** 2
    return bool((squared[rows].sum(axis=0) > _SPOILING * squared.sum(axis=0)).any())


def describe_references(
    scored: Scored, ids: np.ndarray, rows: np.ndarray, refitted: float | None
) -> list[str]:
    """`refitted` is the score of a whole evaluation without these rows, if one was run."""
    if not len(rows):
        return []
    them, others = "it" if len(rows) == 1 else "them", np.delete(np.arange(len(ids)), rows)
    without = f"fitted and scored without {them}" if refitted is not None else f"scored without {them}"
    score = scored.summary_of(others)["score"] if refitted is None else refitted
    noun = "reference value" if scored.labels.classes is None else "label"
    return [
        f"{counted(len(rows), noun)} may be wrong, since the held-out prediction misses {them} by far more "
        f"than the rest: {'example' if len(rows) == 1 else 'examples'} {listing(ids[rows], 10)}. Nothing "
        f"was dropped. The score is {scored.score:z.3f} with {them}, and {score:z.3f} when {without}."
    ]


def describe_uncorrected(uncorrected: dict[str, np.ndarray]) -> list[str]:
    """A level that a fold's training lacks cannot be removed from its held-out examples."""
    sentences = []
    for name, rows in uncorrected.items():
        if rows.all():
            sentences.append(
                f"The confound {quoted(name)} could not be removed from any held-out example, since each of "
                "its levels is held out whole. They were not corrected, so the score is that for new, "
                "uncorrected ones."
            )
        elif rows.any():
            sentences.append(
                f"The confound {quoted(name)} could not be removed from "
                f"{counted(rows.sum(), 'held-out example')}, whose level was not among that fold's training "
                "examples."
            )
    return sentences
