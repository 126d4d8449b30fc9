"""Matching names that people spell in more than one way."""

import collections
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

_PLAIN_NUMBER = re.compile(r"[+-]?\d{1,15}([.,]\d*)?(e[+-]?\d{1,2})?")
WAVELENGTH = re.compile(
    r"(?:(?:x|w|wl|wn|nm|nir|ir|abs\w*?|wave\w*?|spec\w*?|spc|band|mz|ppm|a|r)[ ._]?)?"
    r"(-?\d+(?:[.,]\d+)?(?:e[+-]?\d+)?)[ ._]?\(?(?:nm|cm-1|[µu]m|ppm)?\)?",
    re.I,
)


_CODED = re.compile(r"(.* )?(site|batch|scanner|plate|cent(er|re)|cohort|study|session|run|id|code)( .*)?")
_MOST_CODES = 12


def key(name: object) -> str:
    """Returns a name without its letter case, stray spaces or number format: ' 900.0' is '900'."""
    text = " ".join(unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split())
    return f"{float(text.replace(',', '.')):.15g}" if _PLAIN_NUMBER.fullmatch(text) else text


def bare(name: str) -> str:
    """R turns TCGA-01 into TCGA.01, and 1A into X1A."""
    return re.sub(r"^x(?=\d)", "", re.sub(r"[\W_]+", ".", key(name)))


def match(wanted: Sequence[str], present: Sequence[str]) -> np.ndarray:
    """Returns the position of each wanted name in `present`, or -1. Repeated names pair up in order."""
    found = np.full(len(wanted), -1)
    for spelling in (str, key):
        open_names = np.flatnonzero(found < 0)
        if not open_names.size:
            break
        places: dict[str, collections.deque[int]] = collections.defaultdict(collections.deque)
        for place in np.setdiff1d(np.arange(len(present)), found).tolist():
            places[spelling(present[place])].append(place)
        for index in open_names.tolist():
            if queue := places.get(spelling(wanted[index])):
                found[index] = queue.popleft()
    return found


def holds_levels(name: str, values: np.ndarray) -> bool:
    """Whether a confound's values are names, as text is and as sites numbered 1, 2, 3 are."""
    if values.dtype.kind == "U":
        return True
    count = len(np.unique(values))
    few = count <= min(_MOST_CODES, len(values) / 5) or bool(_CODED.fullmatch(key(name)))
    return count > 2 and few and bool((values % 1 == 0).all())


def axis_of(names: Iterable[str]) -> np.ndarray | None:
    """Returns the wavelengths that names such as '900', 'X900' or '900 nm' spell, if they run one way."""
    names = list(names)
    first = WAVELENGTH.fullmatch(names[0])
    if not first or (first[1].lstrip("0") in ("", "1") and not names[0][0].isdigit()):
        return None  # x1, x2, ... only count the columns
    try:
        axis = np.array(names, float)
    except ValueError:
        found = [WAVELENGTH.fullmatch(name) for name in names]
        axis = np.array([number[1].replace(",", ".") if number else "nan" for number in found], float)
    if not runs_one_way(axis):
        return None
    steps = np.abs(np.diff(axis))
    # An instrument's steps change slowly. Those between sorted gene numbers do not.
    return axis if np.median(np.abs(np.diff(steps))) <= 0.3 * np.median(steps) else None


def runs_one_way(values: np.ndarray) -> bool:
    """Whether the values rise or fall throughout. Ties are allowed, since rounding makes some."""
    if len(values) < 3 or not np.isfinite(values).all() or values[0] == values[-1]:
        return False
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())
