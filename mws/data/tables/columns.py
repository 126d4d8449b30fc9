"""Decides which columns of a table are inputs.

Every column of numbers is one, unless it has a role, is bookkeeping at an edge, or stands beside an axis.
"""

import fnmatch
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from mws.data.messages import listing, quoted
from mws.data.options import ReadOptions
from mws.data.tables.cells import almost_number
from mws.data.tables.names import (
    evenly_spaced,
    key,
    match,
    numbered,
    spells_axis,
    vocabulary,
    wavelengths,
    words,
)
from mws.data.tables.table import Table
from mws.errors import InputError

_COVARIATES = vocabulary(
    "age sex gender bmi batch site plate cohort group class label labels target outcome diagnosis phenotype "
    "status condition treatment visit session replicate date time year day fold split"
)
# NO is also a gas, and MAT a gene, so these are bookkeeping only where they hold whole numbers.
_CODES = vocabulary(
    "n no nr number index idx row order run rep code pat mat train test is type classes response "
    "years months days of birth injection scan sample subject patient participant animal family"
)
_ID_WORDS = vocabulary(
    "sample sub subj subject patient specimen scan example participant animal mouse file geo case spectrum "
    "name samplename filename sampleno no nr number code accession barcode identifier index"
)
_ID_PREFIXES = _ID_WORDS | vocabulary("r e f i p pt s u")  # as in RID and PTID
_MEASUREMENTS_IN_A_ROW = 3  # an edge ends where these begin
_SHORTEST_AXIS = 8  # unless it is most of the table


def names_an_id(name: str) -> bool:
    """Whether a column is called something like 'ID', 'lab_id', 'Sample no.' or 'PTID'."""
    parts = [word.removesuffix("s") for word in words(name)]
    if set(parts) <= _ID_WORDS or parts == ["unnamed", "0"] or parts[-1] == "id":
        return True
    return parts[-1].endswith("id") and parts[-1][:-2] in _ID_PREFIXES


def select_columns(names: list[str], selectors: Sequence[str], flag: str, source: str) -> list[int]:
    """Returns the columns given by names, ranges and patterns. With a `flag`, each must match."""
    chosen: list[int] = []
    for selector in selectors:
        found = _matching(names, selector)
        if not found and "," in selector:
            parts = [part.strip() for part in selector.split(",") if part.strip()]
            found = select_columns(names, parts, flag, source)
        if not found and flag:
            raise InputError(
                f"{flag} {quoted(selector)} matches no column of {source}, which has {listing(names)}. Give "
                "names, a range such as 900:1700, or a pattern such as gene_*."
            )
        chosen += found
    return sorted(set(chosen))


def named_inputs(names: list[str], options: ReadOptions, source: str, strict: bool = True) -> np.ndarray:
    """Returns the columns that --inputs and --ignore leave. If `strict`, --ignore must match."""
    chosen = select_columns(names, options.inputs, "--inputs", source) or np.arange(len(names))
    return np.setdiff1d(chosen, select_columns(names, options.ignore, "--ignore" * strict, source), True)


def _matching(names: list[str], selector: str) -> list[int]:
    for spelling in (str, key):
        wanted = spelling(selector)
        if found := [column for column, name in enumerate(names) if spelling(name) == wanted]:
            return found
    text = selector.replace("..", ":")
    mark = ":" if ":" in text else "-"
    for ends in ((text[:cut], text[cut + 1 :]) for cut, letter in enumerate(text) if letter == mark):
        places = np.where([bool(end) for end in ends], match(ends, names), (0, len(names) - 1))
        if places.min() >= 0:
            return list(range(places.min(), places.max() + 1))
        styles, bounds = numbered(ends)
        if set(styles) == {("", "")}:
            values = numbered(names)[1]
            return np.flatnonzero((values >= bounds.min()) & (values <= bounds.max())).tolist()
    pattern = selector.casefold()
    return [column for column, name in enumerate(names) if fnmatch.fnmatchcase(name.casefold(), pattern)]


def choose_inputs(table: Table, candidates: np.ndarray, notes: list[str]) -> np.ndarray:
    """Returns the inputs among the columns that have no other role, and notes the rest."""
    free = np.zeros(len(table.names), bool)
    free[candidates] = ~table.is_padding[candidates]
    order = range(len(free))
    edges = {*_edge(table, free, order), *_edge(table, free, order[::-1])}
    worded = np.flatnonzero(free & table.is_text).tolist()
    text = [column for column in worded if _is_text(table, column, at_edge=column in edges)]
    bookkeeping = [column for column in sorted(edges.difference(text)) if free[column]]
    free[text + bookkeeping] = False
    columns = np.flatnonzero(free)
    on_axis = _on_axis(table, columns, notes) if table.headed else np.ones(len(columns), bool)
    for left_out, reason in (
        (text, "text"),
        (bookkeeping, "bookkeeping at the edge of the table"),
        (columns[~on_axis].tolist(), "other measurements beside the axis"),
    ):
        if left_out:
            names = [table.title(column) for column in left_out]
            notes.append(f"Left out {listing(names, 20)}, as {reason}; --inputs chooses otherwise.")
    return columns[on_axis]


def _edge(table: Table, free: np.ndarray, order: range) -> Iterator[int]:
    """Yields the columns that are no measurements, from one end of the table to where those begin."""
    run, fractions = 0, np.sum(table.numbers[:1] % 1 > 0) > free.sum() / 2
    for column in order:
        if free[column] and not _is_text(table, column, True) and not _is_bookkeeping(table, column):
            # Among fractions, a column of whole numbers stays an input, but may be one more code.
            if (run := run + (not (fractions and table.is_whole(column)))) == _MEASUREMENTS_IN_A_ROW:
                return
        else:
            run = 0
            yield column


def _is_text(table: Table, column: int, at_edge: bool) -> bool:
    """Words beside measurements are not text: they must end in an error that names the cell."""
    if not table.is_text[column]:
        return False
    values = table.numbers[np.isfinite(table.numbers[:, column]), column]
    measured = np.sum(values % 1 > 0) >= 3 if at_edge else len(values)  # IDs and stages mix words and numbers
    return not measured and not almost_number(table.row_text(int(np.argmax(table.words[:, column])))[column])


def _is_bookkeeping(table: Table, column: int) -> bool:
    name, values = table.names[column], table.numbers[:, column]
    parts, whole = words(name), table.is_whole(column)
    if whole and len(table) > 3:
        counts = (np.diff(np.sort(values)) == 1).all()
        first = column == 0 and len(set(values.tolist())) == len(table) > 7
        if counts or (first and np.mean(table.numbers[0, 1:50] % 1 > 0) > 0.5):  # an ID before fractions
            return True
    if not parts:
        return table.names.count(name) < len(table.names) / 2
    if set(parts) <= _COVARIATES | _CODES:
        return whole or not _COVARIATES.isdisjoint(parts)
    return (whole and names_an_id(name)) or (parts[0] == "age" and "".join(parts).isalpha())


def _on_axis(table: Table, columns: np.ndarray, notes: list[str]) -> np.ndarray:
    """Returns which of the columns lie along an axis of wavelengths. With no axis, all of them do."""
    inside = np.ones(len(columns), bool)
    middle = len(columns) // 2
    if middle > 1000 and not _blocks(table, columns[middle - 50 : middle + 50])[1]:
        return inside  # parsing every name of a gene table would be slow
    blocks, along = _blocks(table, columns)
    if len(blocks) > 1:
        ranges = [_range(table, block) for block in blocks]
        notes.append(
            f"The inputs hold {len(blocks)} blocks, which were joined end to end: {listing(ranges)}. To use "
            "one, pass its range as --inputs."
        )
    if not along:
        return inside
    span = (columns >= along[0]) & (columns <= along[-1])
    size, beside = span.sum(), np.sum(~span)
    if size < beside / 4:
        return inside
    if beside > max(10, size / 2):
        raise InputError(
            f"{table.source} has {size:,} columns like wavelengths, and {beside:,} others, such as "
            f"{listing([table.names[column] for column in columns[~span][:3]])}. For the wavelengths alone, "
            f"pass --inputs {_range(table, along)!r}; for all, pass --inputs {_range(table, columns)!r}."
        )
    return span


def _range(table: Table, columns: Sequence[int] | np.ndarray) -> str:
    return f"{table.names[columns[0]]}:{table.names[columns[-1]]}"


def _blocks(table: Table, columns: np.ndarray) -> tuple[list[np.ndarray], list[int]]:
    """Returns the runs of numbered columns that are an axis or repeat one another, and the axes' columns."""
    styles, values = numbered(names := [table.names[column] for column in columns.tolist()])
    steps = np.sign(np.diff(values))
    changes = np.array([one != other for one, other in itertools.pairwise(styles)], bool)
    cuts = np.flatnonzero(changes | ~(steps * np.sign(np.nansum(steps)) >= 0)) + 1
    shortest = min(_SHORTEST_AXIS, max(3, len(columns) / 2))
    runs = [run for run in np.split(np.arange(len(columns)), cuts) if len(run) >= shortest]
    axes = [
        run
        for run in runs
        if spells_axis(styles[run[0]], values[run])
        or (len(run) >= 20 and evenly_spaced(values[run]) and _is_smooth(table.numbers[:50, columns[run]]))
    ]
    longest = values[max(axes or runs, key=len, default=[])]
    repeats = [run for run in runs if np.array_equal(values[run], longest)]
    blocks = {run[0]: run for run in axes + repeats}
    kinds = {styles[start] for start in blocks} if axes else set()
    if not axes and len(shuffled := wavelengths(names)[0]) >= max(_SHORTEST_AXIS, len(columns) / 2):
        kinds = {styles[shuffled[0]]}
    along = [column for column, style in zip(columns.tolist(), styles, strict=True) if style in kinds]
    return [columns[blocks[start]] for start in sorted(blocks)], along


def _is_smooth(values: np.ndarray) -> bool:
    """Whether neighbouring columns vary together, as along a spectrum, whatever they are called."""
    values = np.nan_to_num(values - values.mean(axis=0), posinf=0, neginf=0)
    values /= np.maximum(values.std(axis=0), 1e-300)
    return bool(np.mean(np.diff(values) ** 2) < 0.4 * values.var(axis=1).mean())
