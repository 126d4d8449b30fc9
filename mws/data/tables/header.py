"""Finds a table's header among titles, units and totals."""

import collections
import dataclasses
import functools
import itertools
import re
from collections.abc import Collection

import numpy as np

from mws.data import limits
from mws.data.messages import counted, quoted
from mws.data.tables.cells import Notation, find_notation, parse_cells, parse_lines
from mws.data.tables.grids import Grid
from mws.data.tables.lines import cell_count, edge_cells, first_cells
from mws.data.tables.names import evenly_spaced, key, runs_one_way, vocabulary, words
from mws.data.tables.paths import is_image_path
from mws.data.tables.table import Table, made_up_names
from mws.errors import InputError

_SEARCHED_LINES = 200
_TYPE_OR_UNIT = re.compile(
    r"|-+|[\[(<].*[\])>]|(u?int|float|str|bool)\w*|text|char\w*|num\w*|real|double|object|factor|categor\w+"
    r"|discrete|continuous|nominal|class|meta|label|name|id|path|file|units?|types?|#.*",
    re.I,
)
_TOTALS = vocabulary("total totals sum summe gesamt mean average median std stdev sd")
# Max may be a dog, so these are summaries only beside one of the above.
_STATISTICS = vocabulary("grand dev min minimum max maximum range count n se sem var variance cv rsd q1 q3")
_SLACK = 0.1  # the share of an axis' steps that may go back, as where two detectors overlap


def table_from_grid(grid: Grid, wanted: Collection[str], decimal: str | None, notes: list[str]) -> Table:
    """`wanted` holds names that the header is expected to have."""
    if not grid.lines:
        raise InputError(f"{grid.source} holds no rows. Export it again.")
    widths = [cell_count(line) for line in grid.lines]
    width = max(collections.Counter(widths).items(), key=lambda item: item[0] * item[1])[0]
    limits.check_cells(grid.source, len(widths), width)
    notation = find_notation(grid.source, grid.lines, grid.separator, decimal)
    keys = {key(name) for name in wanted}
    top = _find_header(grid, widths, width, keys, notation)
    names = _split(grid.lines[top])
    headed = _names_any(grid.lines[top], keys) or not _is_data(grid.lines[top:], notation)
    if headed:
        if names[0] == "#" and len(names) == width + 1:  # NumPy's comment sign, before a space
            del names[0]
        names = _complete_names(grid, top, names, keys)
    elif top and _filled(grid.lines[top - 1]) > max(2, width / 4):
        raise InputError(_ragged(grid, top, widths[top], widths[top - 1]))
    else:
        names = made_up_names(len(grid.lines[top].rstrip("\t ").split("\t")))
        notes.append(f"{grid.source} has no header, so its columns are called column1, column2 and so on.")
    if top:
        notes.append(f"Skipped {counted(top, grid.unit)} above the table in {grid.source}.")
    body = [
        row
        for row in range(top + headed, len(widths))
        if not (grid.lines[row].startswith("#") and widths[row] < len(names))  # a comment
        and not (headed and grid.lines[row] == grid.lines[top])  # the header again, where files were pasted
    ]
    if not body:
        raise InputError(f"{grid.source} has a header but no rows of data. Export it again.")
    names, lines = _squared(grid, names, body, widths)

    @functools.lru_cache(64)
    def text(column: int) -> np.ndarray:
        return np.array([first_cells(line, column + 1)[-1].strip() for line in lines], str)

    places = np.array([f"{grid.unit} {grid.numbers[row]}" for row in body])
    cells = parse_lines(lines, len(names), notation)
    row_text = functools.lru_cache(8)(lambda row: _split(lines[row]))
    return Table(grid.source, names, *cells, places, text, row_text, notation, headed)


def _split(line: str) -> list[str]:
    return [cell.strip() for cell in line.split("\t")]


def _filled(line: str) -> int:
    return sum(bool(cell.strip()) for cell in edge_cells(line))


def _names_any(line: str, keys: set[str], start: int = 0) -> bool:
    return bool(keys) and any(key(cell.lstrip("# ")) in keys for cell in edge_cells(line)[start:])


def _find_header(grid: Grid, widths: list[int], width: int, keys: set[str], notation: Notation) -> int:
    lines = grid.lines
    full = max(map(_filled, [*lines[-5:], lines[len(lines) // 2]]))
    top = next(
        row
        for row, line in enumerate(lines)
        if _filled(line) > full / 2 or (full == 2 and _filled(line) == 1 and _names_any(line, keys))
    )
    if _names_any(lines[top], keys) and widths[top] >= width - 1 and _filled(lines[top]) >= full - 1:
        return top
    for row in range(top + 1, min(top + _SEARCHED_LINES, len(lines) - 1)):
        if widths[row] < width - 1:
            continue
        cells = edge_cells(lines[row])
        numbers, worded = parse_cells(cells, notation)
        # A wanted name in the first cell of a wide row may start a row of labels, in a transposed table.
        start = int(full > 3 and worded.sum() < len(set(cells)) - 1)
        if _names_any(lines[row], keys, start) and len(set(cells)) > len(cells) / 2:
            return row
        narrower = widths[top] < widths[row] - 1 or _filled(lines[top]) < _filled(lines[row]) - 1
        apart = grid.numbers[row] > grid.numbers[row - 1] + 1 or widths[top] < widths[row]
        header_like = max(_filled(lines[row]), full - 1) <= worded.sum() <= len(set(cells))
        if (narrower and (header_like or runs_one_way(numbers[~np.isnan(numbers)]))) or (
            apart and header_like and np.isfinite(parse_cells(edge_cells(lines[-1]), notation)[0]).any()
        ):
            top = row
        elif np.isfinite(numbers).sum() > max(3, full / 2):
            break
    return top


def _is_data(lines: list[str], notation: Notation) -> bool:
    """Whether a first row is an example: numbers wherever the rows below have them, and of their kind."""
    line, *below = lines
    first, worded = parse_cells(edge_cells(line), notation)
    rows = [parse_cells(edge_cells(row), notation)[0] for row in below[:: max(1, len(below) // 12)]]
    rows = [row for row in rows if len(row) == len(first)]
    if not rows:
        return not below and worded.sum() <= 1 < len(worded) and not runs_one_way(first[~worded])
    body = np.array(rows)
    numeric = np.isfinite(body).mean(axis=0) > 0.5
    if not numeric.any():
        # Among words alone, a label recurs down its column and a name does not.
        others = [edge_cells(row) for row in below[:50] if row != line or "\t" not in line]
        cells = edge_cells(line)
        recurs = any(cell == other for row in others for cell, other in zip(cells, row, strict=False) if cell)
        return recurs or any(map(is_image_path, cells))
    unnamed = np.isnan(first) & ~worded
    if worded[numeric].any() or (unnamed[0] and np.isfinite(body[:, 0]).all()):
        return False
    numeric &= np.isfinite(first)
    first, body = first[numeric], body[:, numeric]
    if len(first) < 2 or len(set(first)) < 0.7 * len(first):
        return not _is_axis(first, body)
    whole, counts = (not (values % 1 > 0).any() for values in (first, body))
    if whole and (not counts or (len(first) > 2 and (np.diff(first) == 1).all())):
        return False
    like_names = runs_one_way(first, _SLACK) or (whole and len(set(first)) == len(first))
    return not (like_names and _stands_apart(first, body)) and not _is_axis(first, body)


def _stands_apart(row: np.ndarray, body: np.ndarray) -> bool:
    low, high = np.fmin.reduce(body), np.fmax.reduce(body)
    return bool(np.mean((row < 2 * low - high) | (row > 2 * high - low)) > 0.8)


def _is_axis(row: np.ndarray, body: np.ndarray) -> bool:
    """Whether a row of numbers runs one way, as wavelengths do, while the examples below it do not."""
    slack = _SLACK if len(row) > 20 and evenly_spaced(row) else 0
    if not runs_one_way(row, slack) or len(np.unique(row)) < max(8, len(row) / 4):
        return False
    return sum(runs_one_way(example, 2 * slack) for example in body[:20]) < 0.4 * len(body[:20])


def _complete_names(grid: Grid, top: int, names: list[str], keys: set[str]) -> list[str]:
    """Takes blank names from the row above, for a header in two tiers, and drops NumPy's comment sign."""
    names[0] = names[0].removeprefix("# ").strip()
    above = grid.lines[top - 1]
    adjacent = top and grid.numbers[top - 1] == grid.numbers[top] - 1
    if adjacent and (_filled(above) > 1 or _names_any(above, keys)):
        for column, name in enumerate(_split(above)[: len(names)]):
            names[column] = names[column] or name
    return names


def _squared(grid: Grid, names: list[str], body: list[int], widths: list[int]) -> tuple[list[str], list[str]]:
    """Returns names and lines of one width, without the empty columns that trailing separators make."""
    used = [widths[row] - grid.lines[row].count("\t", len(grid.lines[row].rstrip())) for row in body]
    written = len(names)
    while len(names) > max(used) and not names[-1]:
        names.pop()
    one_more = max(used) == written + 1 == min(widths[row] for row in body)
    split_number = written == 1 and grid.separator == "," and not any(map(str.isalpha, grid.lines[body[0]]))
    row_names = {first_cells(grid.lines[row], 1)[0] for row in body}
    if one_more and not split_number and len(row_names) == len(body):
        names = ["", *names]  # R writes no name over its row names
    lines: list[str] = []
    for row, filled in zip(body, used, strict=True):
        line = grid.lines[row]
        # Under a row of types, as Orange writes them, a row of roles may stop at its last word.
        heading = len(lines) == 1 and not any(map(str.isdigit, line + lines[0][:1000]))
        if (widths[row] < len(names) and not (heading and len(names) > 5)) or filled > len(names):
            raise InputError(_ragged(grid, row, widths[row], len(names)))
        spare = widths[row] - len(names)
        lines.append(line.rsplit("\t", spare)[0] if spare >= 0 else line + "\t" * -spare)
    return names, lines


def _ragged(grid: Grid, row: int, fields: int, expected: int) -> str:
    cause = "The file may be cut short" if fields < expected else "A cell may hold an unquoted separator"
    split = ", or name the --separator" * (grid.unit == "line")
    return (
        f"{grid.unit.capitalize()} {grid.numbers[row]} of {grid.source} has {counted(fields, 'field')}, but "
        f"the header has {expected:,}. {cause}: correct or remove that {grid.unit}{split}."
    )


def without_extra_rows(table: Table, notes: list[str]) -> Table:
    """Leaves out further header rows, of units, types or a second axis, and rows of totals."""
    numeric = np.flatnonzero(~table.is_text & ~np.isnan(table.numbers[-10:]).all(axis=0))
    start = 0
    while table.headed and start < min(3, len(table) - 1) and _is_header_row(table, start, numeric):
        notes.append(f"Took {table.places[start]} of {table.source} for a second header, not an example.")
        start += 1
    if start and len(set(table.names)) < len(table.names) / 2:  # "absorbance" over every wavelength
        lower, repeats = table.row_text(0), collections.Counter(table.names)
        names = [low if repeats[name] > 1 else name for name, low in zip(table.names, lower, strict=True)]
        table = dataclasses.replace(table, names=names)
    return without_totals(table.take(np.arange(start, len(table))), notes)


def without_totals(table: Table, notes: list[str], needed: Collection[str] = ()) -> Table:
    """Leaves out the closing rows of totals and statistics, unless a model has such an input."""
    stop = len(table)
    closing = (_summary_label(table, row) for row in range(stop - 1, 0, -1))
    labels = list(itertools.takewhile(lambda label: label and label not in needed, closing))
    # "sd" is also a gene and a subject's initials, so alone it counts only if the numbers bear it out.
    if not any((_TOTALS - {"sd"}).intersection(words(label)) for label in labels):
        computed = _summarises(table.numbers[:, :: 1 + len(table.names) // 200], max(1, len(labels)))
        unclear = not labels or "sd" in map(key, labels)
        labels = (labels or [table.row_text(stop - 1)[0]]) if computed and unclear else []
    for label in labels:
        stop -= 1
        notes.append(f"Left out {table.places[stop]} of {table.source}, {quoted(label)}, as a summary.")
    return table.take(np.arange(stop))


def _summarises(numbers: np.ndarray, closing: int) -> bool:
    """Whether one of the closing rows is the mean, sum or spread of the rows above, whatever it is called."""
    numbers = numbers[:, np.isfinite(numbers).all(axis=0)]
    body, rows = numbers[:-closing], numbers[-closing:]
    if len(body) < 5 or (varies := np.ptp(body, axis=0) > 0).sum() < 10:
        return False
    spreads = body.std(axis=0, ddof=1)
    statistics = np.array([body.mean(axis=0), body.sum(axis=0), spreads])
    close = np.abs(rows[:, None] - statistics)[..., varies] < 0.01 * spreads[varies]
    return bool((close.mean(axis=2) > 0.9).any())


def _is_header_row(table: Table, row: int, numeric: np.ndarray) -> bool:
    values = table.numbers[row, numeric]
    present = ~np.isnan(values)
    if present.any():
        if np.mean(present) < 0.8 or not runs_one_way(values[present]):
            return False
        body = table.numbers[row + 1 : row + 41, numeric[present]]
        return len(body) > 2 and _is_axis(values[present], body) and _stands_apart(values[present], body)
    worded = table.words[row, numeric].any()
    if not worded and not (row and table.words[row].any()):
        return False
    cells = table.row_text(row)
    return (worded and len(numeric) >= 5) or all(
        _TYPE_OR_UNIT.fullmatch(cells[column]) for column in np.flatnonzero(table.is_text)
    )


def _summary_label(table: Table, row: int) -> str:
    columns = np.flatnonzero(table.words[row])
    if not 0 < len(columns) <= 3:
        return ""
    for cells in map(table.text, columns.tolist()):
        # A class may well be called "average" or "SD", but then other rows have that name too.
        parts = words(cells[row])
        named = set(parts) <= _TOTALS | _STATISTICS or cells[row] in ("25%", "50%", "75%")
        if parts and named and np.sum(cells == cells[row]) == 1:
            return str(cells[row])
    return ""
