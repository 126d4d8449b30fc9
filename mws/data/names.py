"""Tells a confound's codes from its measurements."""

import re

import numpy as np

from mws.data.tables.names import key

_CODED = re.compile(r"(.* )?(site|batch|scanner|plate|cent(er|re)|cohort|study|session|run|id|code)( .*)?")
_MOST_CODES = 12


def holds_levels(name: str, values: np.ndarray) -> bool:
    """Whether a confound's values are names, as text is and as sites numbered 1, 2, 3 are."""
    if values.dtype.kind == "U":
        return True
    count = len(np.unique(values))
    few = count <= min(_MOST_CODES, len(values) / 5) or bool(_CODED.fullmatch(key(name)))
    return count > 2 and few and bool((values % 1 == 0).all())
