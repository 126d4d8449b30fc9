"""Opens a text file, a workbook or a data frame as a table."""

from pathlib import Path
from typing import Any

from mws.data.frames import is_frame
from mws.data.messages import decoding, listing, quoted
from mws.data.options import ReadOptions
from mws.data.tables import geo
from mws.data.tables.grids import find_separator, read_lines, read_sheets, split_lines
from mws.data.tables.header import table_from_grid
from mws.data.tables.names import key, vocabulary
from mws.data.tables.paths import is_path
from mws.data.tables.table import Table, table_from_frame
from mws.errors import InputError

_OTHER_FORMATS = vocabulary(".zip .parquet .feather .h5 .loom .rds .rdata .rda .pkl .json .dcm .spa .wdf")
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # many an .xls is a text table


def open_table(given: Any, options: ReadOptions, notes: list[str]) -> tuple[Table | None, Table | None]:
    """Returns a file's table as it is laid out and, for a GEO series matrix, its samples' labels."""
    if is_frame(given):
        return table_from_frame(given), None
    if not is_path(given):
        raise InputError(
            f"Expected a path or a data frame, not {type(given).__name__}. Pass arrays to mws.fit."
        )
    path = Path(given).expanduser()
    asked = [*options.target, *options.confounds, options.groups, options.id, options.images, options.spectra]
    wanted = [part for name in asked if isinstance(name, str) for part in {name, *name.split(",")}]
    if (suffix := path.suffix.lower()) in _OTHER_FORMATS:
        raise InputError(
            f"{path}: {suffix} files are not read. Export the data as CSV, .xlsx, .npz or NIfTI."
        )
    with decoding(path, "a table"), path.open("rb") as file:
        signature = file.read(4) if path.is_file() else b""  # a pipe can be read only once
    if signature in _WORKBOOK_SIGNATURES:
        return _open_sheet(path, options, wanted, notes), None
    lines = read_lines(path, options.encoding, notes)
    if suffix == ".cls":
        return geo.read_classes(str(path), lines), None
    if geo.is_series_matrix(lines):
        return geo.read_series_matrix(str(path), lines)
    separator = "\t" if _is_one_column(lines, wanted) else find_separator(lines, options.separator)
    return table_from_grid(split_lines(str(path), lines, separator), wanted, options.decimal, notes), None


def _is_one_column(lines: list[str], wanted: list[str]) -> bool:
    """Under a header that is one wanted name, spaces and commas belong to the cells."""
    first, *rest = [line[:300] for line in lines[:20] if line] or [""]
    name, breaks = key(first.strip('"')), str.maketrans(';\t|"', ",,,,")
    return name in map(key, wanted) and not any(
        name in map(key, line.translate(breaks).split(","))
        or (line.startswith('"') and line[1:].partition('"')[2].strip(",; "))  # R's row names
        for line in rest
    )


def _open_sheet(path: Path, options: ReadOptions, wanted: list[str], notes: list[str]) -> Table:
    """Of several sheets, takes the one that holds a table. A cover sheet or a few notes do not count."""
    sheets = read_sheets(path, options)
    sizes = [
        sum(len(line.split("\t")) - line.split("\t").count("") for line in grid.lines) for _, grid in sheets
    ]
    digits = [sum(any(map(str.isdigit, line)) for line in grid.lines) for _, grid in sheets]
    tables = [
        sheet
        for sheet, size, rows in zip(sheets, sizes, digits, strict=True)
        if size == max(sizes) or (size > max(sizes) / 5 and rows > 2)
    ]
    if len(tables) > 1:
        raise InputError(
            f"{path} has tables in {listing([name for name, _ in tables])}. Choose one with --sheet."
        )
    name, grid = tables[0]
    if len(sheets) > 1:
        others = [other for other, _ in sheets if other != name]
        notes.append(
            f"Read sheet {quoted(name)} of {path}, and not {listing(others)}; --sheet chooses another."
        )
    return table_from_grid(grid, wanted, options.decimal, notes)
