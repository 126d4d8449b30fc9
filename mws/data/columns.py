"""Decides which columns of a table are inputs."""

import fnmatch
import re
import unicodedata
from collections.abc import Collection, Sequence

import numpy as np

from mws.data.cells import almost_number
from mws.data.messages import listing, quoted
from mws.data.names import WAVELENGTH, key
from mws.data.table import Table
from mws.errors import InputError

_NUMBER = re.compile(r"[0-9]++(?:[.,][0-9]++)*+(?:[eE][+-][0-9]++)?")
_SPECTRAL = re.compile(r"(x|wl|nm|w|wave\w*)?[ ._]?#[ ._]?\(?(nm|cm-#|[µμu]m|ppm)?\)?")
_BOOKKEEPING = re.compile(
    r"|unnamed: ?\d+|index|idx|row|n[or]\.?|#|y|age|sex|gender|bmi|labels|classes|outcome|response|status"
    r"|(.*[ .])?(id|no|nr|number|label|class|target|group|batch|fold|split)|diagnosis|condition|treatment"
    r"|subject|patient|sample|replicate|rep|run|session|site|plate|visit|order|date|time|year|day"
    r"|train|test|is .*"
)
_EDGE = 30  # how far from either end of the inputs other measurements are looked for
_MOST_STRANGERS = 100


def select_columns(table: Table, selectors: Sequence[str], flag: str | None) -> list[int]:
    """Returns the columns given by names, ranges and patterns. With a `flag`, each must match."""
    chosen: list[int] = []
    for selector in selectors:
        found = _matching(table, selector)
        if not found and "," in selector:
            found = select_columns(
                table, [part.strip() for part in selector.split(",") if part.strip()], flag
            )
        if not found and flag:
            raise InputError(
                f"{flag} {quoted(selector)} matches no column of {table.source}, which has "
                f"{listing(table.names)}. Give names, a range such as 900:1700, or a pattern such as gene_*."
            )
        chosen += found
    return sorted(set(chosen))


def _matching(table: Table, selector: str) -> list[int]:
    keys, wanted = [key(name) for name in table.names], key(selector)
    if found := [column for column, name in enumerate(keys) if name == wanted]:
        return [column for column in found if table.names[column] == selector] or found
    if re.search(r"[*?\[]", selector):
        pattern = re.compile(fnmatch.translate(selector), re.I)
        return [column for column, name in enumerate(table.names) if pattern.match(name)]
    ends = re.split(r":|\.\.", selector) if re.search(r":|\.\.", selector) else selector.split("-")
    if len(ends) != 2:
        return []
    first, last = (
        table.find(end) if end else edge for end, edge in zip(ends, (0, len(keys) - 1), strict=True)
    )
    if first is not None and last is not None:
        return list(range(min(first, last), max(first, last) + 1))
    try:
        low, high = sorted(float(end) for end in ends)
    except ValueError:
        return []
    numbers = (WAVELENGTH.fullmatch(name) for name in table.names)
    return [column for column, n in enumerate(numbers) if n and low <= float(n[1].replace(",", ".")) <= high]


def choose_inputs(table: Table, taken: Collection[int], y: np.ndarray | None, notes: list[str]) -> np.ndarray:
    """Returns the input columns, among those not `taken` for another role.

    They are the one series of numbered names if the table has one, else its block of numbers.
    """
    free = np.ones(len(table.names), bool)
    free[list(taken)] = False
    numeric = free & ~table.is_text
    for column in np.flatnonzero(free & table.is_text)[:1000]:
        # These must end in an error that names the cell, not slip away as text.
        numeric[column] = almost_number(table.row_text(int(np.argmax(table.words[:, column])))[column])
    blank = np.array(table.names, object) == ""
    if blank.sum() < len(blank) / 2:
        numeric &= ~blank
    if not numeric.any():
        return np.flatnonzero(numeric)
    series = _series(table, numeric, free) if table.headed else None
    if series is None:
        columns = _block(table, np.flatnonzero(numeric))
    else:  # a last column of classes may carry on the numbering
        first, last = np.flatnonzero(numeric[series])[[0, -1]]
        columns = series[first : last + 1]
    if len(columns) > 1 and len(table) > 3 and table.counts_rows(columns[0]):
        columns = columns[1:]
    if y is not None and len(columns) > 1:
        edges = np.union1d(columns[:_EDGE], columns[-_EDGE:]) if series is None else columns[[0, -1]]
        if copies := [column for column in edges if _restates(table.numbers[:, column], y)]:
            notes.append(f"Ignored {listing([table.names[c] for c in copies])}: the target in another form.")
            columns = np.setdiff1d(columns, copies)
    return columns


def _series(table: Table, numeric: np.ndarray, free: np.ndarray) -> np.ndarray | None:
    """Returns the columns of a numbered series, such as 900, 902, ... or V1, V2, ..., if it dominates."""
    joined = _NUMBER.sub("#", unicodedata.normalize("NFKC", "\0".join(table.names))).casefold()
    spelled = f"\0{joined}".replace("\0-#", "\0#").split("\0")[1:]  # -0.2 belongs with 0.2
    codes = {shape: code for code, shape in enumerate(dict.fromkeys(spelled))}
    shapes = np.fromiter(map(codes.__getitem__, spelled), int)
    counts = np.bincount(shapes[numeric], minlength=len(codes)).tolist()
    sizes = {shape: count for shape, count in zip(codes, counts, strict=True) if count and "#" in shape}
    if not sizes:
        return None
    main, total = max(sizes, key=sizes.__getitem__), int(numeric.sum())
    spectral = [
        shape for shape in sizes if _SPECTRAL.fullmatch(shape) and sizes[shape] >= max(3, sizes[main] / 20)
    ]
    if main in spectral and (sizes[main] >= total / 2 or total - sizes[main] <= _EDGE):
        return np.flatnonzero(np.isin(shapes, [codes[shape] for shape in spectral]) & free)
    member = (
        np.isin(shapes, [codes[shape] for shape in sizes if sizes[shape] >= max(4, sizes[main] / 4)]) & free
    )
    if member.sum() < total / 2:
        return None
    first, last = np.flatnonzero(member)[[0, -1]]
    between = np.flatnonzero((numeric & ~member)[first:last]) + first
    if len(between) <= _EDGE:  # a few plain words among the series are other measurements
        between = between[np.array(["#" in spelled[column] for column in between], bool)]
    if len(between) > 3:  # probes of several kinds, interleaved
        member |= np.isin(shapes, shapes[between]) & numeric
    family = {_family(shape) for shape in {spelled[column] for column in np.flatnonzero(member)}} - {""}
    member |= np.isin(shapes, [codes[shape] for shape in sizes if _family(shape) in family]) & numeric
    strangers = [table.names[column] for column in np.flatnonzero(numeric & ~member)]
    if len(strangers) > _MOST_STRANGERS or _are_symbols(table.names[first], strangers):
        return None
    return np.flatnonzero(member)


def _family(shape: str) -> str:
    """Returns what hsa-let-7a shares with hsa-miR-21, or the lipid SM(d18:1/16:0) with PC(34:1)."""
    mark = re.search(r"^[a-z]{3}-(?=[a-z]+-#)|#:#", shape)
    return mark[0] if mark else ""


def _are_symbols(member: str, strangers: list[str]) -> bool:
    """Whether a seeming series, such as KRT1, KRT5, KRT8, is only part of a panel with TP53 and EGFR."""
    symbols = [name for name in strangers if name.isupper() and not _BOOKKEEPING.fullmatch(key(name))]
    return bool(re.fullmatch(r"[A-Z]{2,5}\d{1,3}", member)) and any(
        re.search(r"\d", name) for name in symbols
    )


def _block(table: Table, columns: np.ndarray) -> np.ndarray:
    """Trims numeric columns, such as genes by symbol, of the other measurements at either end."""
    runs = np.split(columns, np.flatnonzero(np.diff(columns) > 1) + 1)
    longest = max(runs, key=len)
    if len(columns) - len(longest) <= min(_EDGE, len(columns) / 10):  # a few stand beyond the labels
        columns = longest
    names = [table.names[column] for column in columns]
    values = np.nan_to_num(table.numbers[:200, columns])
    odd = [
        (values % 1 == 0).all(axis=0) & (np.ptp(values, axis=0) > 0) & (len(table) > 4)
    ]  # counts and codes
    if table.headed:
        wordlike = np.array([not _NUMBER.search(name) for name in names])
        odd += [
            wordlike & [name.islower() for name in names],
            wordlike & [not name.isupper() for name in names],
            _far_larger(values),
        ]
    other = np.zeros(len(names), bool)
    for flags in odd:
        other |= _only_at_ends(flags)
    reach = min(_EDGE, len(names) // 2) if table.headed and any(names) else 0
    for index in (*range(reach), *range(len(names) - reach, len(names))):
        other[index] |= bool(_BOOKKEEPING.fullmatch(key(names[index])))
    return columns[~other]


def _far_larger(values: np.ndarray) -> np.ndarray:
    """Flags months of survival beside log expression, but nothing among counts of all sizes."""
    sizes = np.median(np.abs(values), axis=0)
    large = sizes > 3 * np.median(sizes)
    return large & (sizes[~large].max() < 2 * np.median(sizes))


def _only_at_ends(odd: np.ndarray) -> np.ndarray:
    """Returns the flags if they are few and crowd at the ends. Scattered ones are just variety."""
    places, middle = np.flatnonzero(odd), len(odd) / 2
    for depths in (places[places < middle], len(odd) - 1 - places[places >= middle]):
        if depths.size and depths.max() > 2 * depths.size + 2:
            return np.zeros_like(odd)
    return odd & (len(places) <= min(2 * _EDGE, len(odd) / 3))


def _restates(values: np.ndarray, y: np.ndarray) -> bool:
    """Whether a column is a class code of the target, or the target in other units."""
    if y.ndim == 2:
        return any(_restates(values, target) for target in y.T)
    if len(y) < 8 or not np.isfinite(values).all() or np.ptp(values) == 0:
        return False
    classes = len(set(y.tolist()))
    if classes <= len(y) / 3:
        return len(set(zip(values.tolist(), y.tolist(), strict=True))) == len(set(values.tolist())) == classes
    return y.dtype.kind in "iuf" and bool(abs(np.corrcoef(values, y)[0, 1]) > 1 - 1e-9)


def check_numbers(table: Table, columns: np.ndarray) -> None:
    """Refuses input columns that hold words, naming the first such cell."""
    wordy = np.intersect1d(columns, np.flatnonzero(table.words.any(axis=0)), assume_unique=True)
    if wordy.size:
        row = int(np.argmax(table.words[:, wordy[0]]))
        raise InputError(
            not_a_number(table, row, wordy[0]) + " Correct it, or leave the input out with --ignore."
        )


def not_a_number(table: Table, row: int, column: int) -> str:
    cell = str(table.text(column)[row])
    unclear = re.fullmatch(r"[+-]?\d+[.,]\d+", cell)
    return (
        f"{quoted(table.names[column])} holds {quoted(cell)} in {table.places[row]} of {table.source}, "
        "which is not "
        + ("clearly one number: pass --decimal point or --decimal comma." if unclear else "a plain number.")
    )
