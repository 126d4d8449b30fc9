"""Examples whose inputs are in files that a table lists, whatever kind of file they are."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mws.data import limits
from mws.data.layout import Layout
from mws.data.messages import listing, quoted
from mws.data.tables.paths import expand
from mws.data.tables.source import Request, Source
from mws.data.tables.table import Table
from mws.errors import InputError


def listed_path(cell: str, folder: Path) -> Path:
    path = folder / Path(cell).expanduser()
    return path if path.is_file() else folder / cell.replace("\\", "/")  # written on Windows


def listed_source(
    table: Table, columns: list[int], cells: np.ndarray, folder: Path, open_files: Callable[[Any], Source]
) -> Source:
    """`cells`, shape (rows, files), has each example's paths. Only the chosen rows' files are opened."""
    files: list[str] = []

    def load(request: Request) -> tuple[Any, Layout, Sequence[int]]:
        limits.check_shape(len(request.rows))
        paths = []
        for row in request.rows:
            for cell in cells[row].tolist():
                paths.append(listed_path(cell, folder))
                if not paths[-1].is_file():
                    raise InputError(
                        f"{quoted(cell)} in {table.places[row]} of {table.source} is not a file. Paths are "
                        f"relative to the table's folder, {folder.resolve()}."
                    )
        source = open_files(paths)
        if source.count != len(request.rows):
            raise InputError(
                f"The files of {len(request.rows):,} rows of {table.source} hold {source.count:,} examples. "
                "List files that hold one each, or pass a file that holds several as --images or --spectra, "
                "with a row for each."
            )
        files.extend(source.files)
        return *source.load(request._replace(rows=np.arange(source.count)))[:2], columns

    return Source(len(table), load, table, names=cells[:, 0], paths=cells[:, 0], files=files)


def locate(given: Any, folder: Path, table: Table) -> Any:
    """Finds what --images or --spectra names, from the working folder or else from the table's."""
    if not isinstance(given, str):
        return given
    for path in (Path(given).expanduser(), folder / given):
        try:
            if (paths := expand(path))[0].exists():
                return paths
        except InputError:
            if path.is_dir():
                raise
    raise InputError(
        f"{quoted(given)} is no file, nor a column of {table.source}. Name one of {listing(table.names)}."
    )
