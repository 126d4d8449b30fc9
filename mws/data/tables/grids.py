"""Text files and workbooks as rows of cells, before any row is taken for a header."""

import collections
import csv
import io
import itertools
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mws.data import limits
from mws.data.messages import decoding, listing, quoted
from mws.data.options import ReadOptions
from mws.data.tables.cells import Notation, to_number
from mws.data.tables.lines import swapped
from mws.data.tables.names import match
from mws.errors import InputError

# Nothing tells other code pages from Windows' Western one in a table's few words, so they need --encoding.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


class Grid(NamedTuple):
    source: str
    lines: list[str]  # each non-blank row's cells, unquoted and joined by tabs
    numbers: list[int]  # where each row is in the file, from 1
    separator: str = "\t"
    unit: str = "line"


def read_lines(path: Path, encoding: str | None, notes: list[str]) -> list[str]:
    from isal import igzip

    with decoding(path, "a text table"), path.open("rb") as file:
        limits.check_bytes(path, path.stat().st_size, limits.MAX_TEXT_BYTES)
        raw = file.read()
        if raw.startswith(b"\x1f\x8b"):
            with igzip.open(io.BytesIO(raw)) as stream:  # measure first, keeping nothing
                size = 0
                while piece := stream.read(2**22):
                    limits.check_bytes(path, size := size + len(piece), limits.MAX_TEXT_BYTES)
            raw = igzip.decompress(raw)
    if not raw or raw.isspace():
        raise InputError(f"{path} is empty. Export it again.")
    encoding = encoding or ("ascii" if raw.isascii() else _detected_encoding(path, raw, notes))
    try:
        text = io.TextIOWrapper(io.BytesIO(raw), encoding)
        lines = [_tidied(line) for line in itertools.islice(text, limits.MAX_TABLE_SIDE + 1)]
    except (UnicodeError, LookupError) as error:
        raise InputError(f"Cannot read {path} as {encoding} text. Name another with --encoding.") from error
    limits.check_cells(path, len(lines), 1)
    return lines


def _tidied(line: str) -> str:
    line = (line.replace("\0", "") if "\0" in line else line).strip("\n\ufeff\x1a")
    return line if line.isascii() else unicodedata.normalize("NFC", line)


def _detected_encoding(path: Path, raw: bytes, notes: list[str]) -> str:
    import chardet

    if not (encoding := chardet.detect(raw, include_encodings=_ENCODINGS, max_bytes=len(raw))["encoding"]):
        raise InputError(
            f"{path} is not text, or in any other format that is read. Export it as CSV, or give a workbook, "
            "an array file, images or spectra."
        )
    if not encoding.lower().startswith("utf"):
        notes.append(f"Read {path} as cp1252 (Western Windows) text. If it looks garbled, pass --encoding.")
    return encoding


def split_lines(source: str, lines: list[str], separator: str) -> Grid:
    """Empties `lines` as it goes, so that a large table is not held twice."""
    lines.reverse()
    numbered = enumerate((lines.pop() for _ in range(len(lines))), 1)
    rows = ((number, _cells_of(source, number, line, numbered, separator)) for number, line in numbered)
    return _grid(source, rows, separator, "line")


def find_separator(lines: list[str], named: str | None = None) -> str:
    """Returns the `named` separator or a tab if the rows have one, else what splits them most alike."""
    rows = (line for line in reversed(lines) if line.strip(" ,;\t") and not line.startswith("```"))
    last = list(itertools.islice(rows, 7))  # the first lines may be titles
    last = [line for line in last if not line.startswith("#")] or last
    sample = ["q".join(line.split('"')[::2]) if '"' in line else line for line in (*last, *lines[:3])]

    def merit(separator: str) -> tuple[bool, int, float]:
        counts = [len(line.split()) if separator == " " else line.count(separator) for line in sample]
        cells = [cell for cell in sample[0][:500].split(separator) if cell.strip()] or [""]
        numbers = np.mean([to_number(cell.replace(",", "."), Notation()) is not None for cell in cells])
        agreeing = collections.Counter(count for count in counts if count).most_common(1)[0][1]
        return separator != " " or bool(numbers > 0.5), agreeing, float(numbers)

    present = [
        separator
        for separator in (named or "\t", *"\t;,| ")
        if sum(separator in line.strip(" ") for line in sample[: len(last)]) > len(last) / 2
    ]
    if len(present) < 2 or present[0] in (named, "\t"):
        return present[0] if present else named or "\t"
    return max(present, key=merit)


def _cells_of(
    source: str, number: int, line: str, following: Iterator[tuple[int, str]], separator: str
) -> str:
    if separator == " ":
        line = " ".join(line.split())
    elif separator != "\t":
        line = line.replace("\t", " ")
    if '"' not in line:
        return swapped(line, separator, "\t")
    # Past the last closing quote nothing needs the csv module, and that is most of a wide row.
    end = line.rindex('"') + 1 if line.count('"') % 2 == 0 else len(line)
    pieces = itertools.chain([line[:end]], (f"\n{more}" for _, more in following), _unclosed(source, number))
    with decoding(f"line {number} of {source}", "CSV"):
        cells = next(csv.reader(pieces, delimiter=separator, skipinitialspace=True))
    return _joined(cells) + swapped(line[end:], separator, "\t")


def _unclosed(source: str, number: int) -> Iterator[str]:
    yield from ()
    raise InputError(
        f"A quote opened on line {number} of {source} is never closed. Close it, or export again."
    )


def _joined(cells: list[str]) -> str:
    line = "\t".join(cells)
    if line.count("\t") >= len(cells) or "\n" in line or "\r" in line:
        line = "\t".join(" ".join(cell.split()) for cell in cells)
    return line


def _grid(source: str, rows: Iterable[tuple[int, str]], separator: str, unit: str) -> Grid:
    kept = [
        (number, line) for number, line in rows if line and not line.isspace() and not line.startswith("```")
    ]
    return Grid(source, [line for _, line in kept], [number for number, _ in kept], separator, unit)


def read_sheets(path: Path, options: ReadOptions) -> list[tuple[str, Grid]]:
    """Returns the chosen sheet, or else every visible sheet that is not empty, by name."""
    import python_calamine as calamine

    with decoding(path, "a workbook"):
        raw = io.BytesIO(path.read_bytes())
        if zipfile.is_zipfile(raw):
            with zipfile.ZipFile(raw) as archive:
                limits.check_bytes(
                    path, sum(part.file_size for part in archive.infolist()), limits.MAX_TEXT_BYTES
                )
                if damaged := archive.testzip():
                    raise ValueError(f"{damaged} fails its checksum")
        raw.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(raw)
        names = [
            sheet.name for sheet in book.sheets_metadata if sheet.visible == calamine.SheetVisibleEnum.Visible
        ]
        if options.sheet:
            names = [_chosen_sheet(path, book.sheet_names, options.sheet)]
        merged = path.suffix.lower() != ".ods"
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=merged) for name in names}
        grids = [(name, _sheet_grid(f"{path}, sheet {quoted(name)}", sheets[name])) for name in names]
    if not (grids := [(name, grid) for name, grid in grids if grid.lines]):
        raise InputError(f"{path} has nothing in {listing(names)}. Choose another sheet with --sheet.")
    return grids


def _chosen_sheet(path: Path, names: list[str], wanted: str) -> str:
    (found,) = match([wanted], names)
    if found < 0 and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        found = int(wanted) - 1
    if found < 0:
        raise InputError(f"{path} has no sheet {quoted(wanted)}. Give --sheet one of {listing(names, 12)}.")
    return names[found]


def _sheet_grid(source: str, sheet: Any) -> Grid:
    limits.check_cells(source, sheet.total_height, sheet.total_width)
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        if left == right and top < len(rows) and left < len(rows[top]):  # one label merged down several rows
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    lines = (
        _joined([repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row])
        for row in rows
    )
    return _grid(source, enumerate((_tidied(line) for line in lines), 1), "\t", "row")
