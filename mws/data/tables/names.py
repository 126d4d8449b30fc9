"""Names that people spell in more than one way, and the wavelengths that names may spell."""

import collections
import contextlib
import itertools
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

_PLAIN_NUMBER = re.compile(r"[+-]?\d{1,15}([.,]\d*)?(e[+-]?\d{1,2})?")
# A prefix, a number and a unit. After a letter, as in X-11000, a dash is no minus sign.
_NUMBERED = re.compile(
    r"(.*?)((?:(?<![^\W_])-)?\d+(?:[.,]\d+)?(?:e[+-]?\d+)?)[ ._(\[]*(cm[-−.]1|[^\W\d]*)[)\].]?",
    re.I,
)
NO_DIGITS = str.maketrans("", "", "0123456789")
_AXIS_UNITS = ("nm", "cm-1", "μm", "um", "ppm", "hz")


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


AXIS_WORDS = vocabulary(
    "wave wavelength wavelengths wavenumber wavenumbers wl wn lambda λ nm cm ppm mz raman shift frequency hz"
)
_AXIS_PREFIXES = AXIS_WORDS | vocabulary(
    "x w a r ir nir mir abs absorbance reflectance transmittance spc spec spectra spectrum band"
)


def key(name: object) -> str:
    """Returns a name without its letter case, stray spaces or number format: ' 900.0' is '900'."""
    text = " ".join(unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split())
    return f"{float(text.replace(',', '.')):.15g}" if _PLAIN_NUMBER.fullmatch(text) else text


def words(name: str) -> list[str]:
    """Returns a name's runs of letters and digits, in lower case."""
    return ["".join(run) for inside, run in itertools.groupby(key(name), str.isalnum) if inside]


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


def numbered(names: Sequence[str]) -> tuple[list[tuple[str, str]], np.ndarray]:
    """Splits names such as 'NIR.900.nm' into their (prefix, unit) and their number, which may be NaN."""
    if len(names) > 100 and (first := _NUMBERED.fullmatch(names[0])):  # most wide tables have one style
        start, end, joined = first[1], names[0][first.end(2) :], "\0".join(names)
        numbers = f"{end}\0{joined}\0{start}".split(f"{end}\0{start}")[1:-1]
        with contextlib.suppress(ValueError):
            if len(numbers) == len(names) and "_" not in "".join(numbers):  # float() reads 1_2 as twelve
                return numbered(names[:1])[0] * len(names), np.array(numbers, float)
    found = [_NUMBERED.fullmatch(unicodedata.normalize("NFKC", name).casefold()) for name in names]
    parts = [one.groups() if one else ("?", "nan", "") for one in found]
    styles = [(start.strip(" ._(["), "cm-1" if end.endswith("1") else end) for start, _, end in parts]
    return styles, np.array([number.replace(",", ".") for _, number, _ in parts], float)


def spells_axis(style: tuple[str, str], values: np.ndarray) -> bool:
    """Whether names of this (prefix, unit), with these numbers in order, are wavelengths and not IDs."""
    prefix, unit = style
    if not runs_one_way(values) or (unit and unit not in _AXIS_UNITS):
        return False
    if unit or not prefix:  # filters and peaks come at uneven steps, and so do genes' far higher numbers
        like_genes = not unit and values.max() > 5000 and not (values % 1).any()
        return evenly_spaced(values) or (len(values) >= 8 and not like_genes)
    counts = np.median(np.abs(np.diff(values))) == 1 and not 100 < values.min() < 5000  # X1, X2 or X11000
    accessions = len(prefix) == 1 and values.max() > 20_000  # X63527 is past any infrared wavenumber
    return prefix in _AXIS_PREFIXES and evenly_spaced(values) and not (counts or accessions)


def axis_of(names: Sequence[str]) -> np.ndarray | None:
    """Returns the wavelengths that names such as '900', 'X900' or '900 nm' spell, if they form one axis."""
    for some in (names[:50], names):  # the first few settle most tables
        styles, values = numbered(some)
        if len(set(styles)) != 1 or not (spells_axis(styles[0], values) and evenly_spaced(values)):
            return None
    return values


def wavelengths(names: Sequence[str]) -> tuple[np.ndarray, np.ndarray, str]:
    """Returns the columns of the one axis among any names, in any order, their wavelengths and their unit."""
    styles, values = numbered(names)
    known = collections.Counter(itertools.compress(styles, np.isfinite(values)))
    (style, count), *others = known.most_common(2) or [(("?", ""), 0)]
    columns = np.flatnonzero([other == style for other in styles])
    rival = others and others[0][1] > count / 2  # a second block, which could as well be meant
    if rival or not spells_axis(style, np.unique(values[columns])):
        columns = columns[:0]
    return columns, values[columns], style[1]


def evenly_spaced(values: np.ndarray) -> bool:
    """An instrument's steps change slowly. Those between sorted gene numbers do not."""
    steps = np.abs(np.diff(values))
    return bool(np.median(np.abs(np.diff(steps))) <= 0.3 * np.median(steps))


def runs_one_way(values: np.ndarray, slack: float = 0.0) -> bool:
    """Whether the values rise or fall in all steps but a share `slack`. Rounding may make ties."""
    if len(values) < 3 or not np.isfinite(values).all() or values[0] == values[-1]:
        return False
    steps = np.diff(values)
    return bool(min(np.mean(steps < 0), np.mean(steps > 0)) <= slack)
