"""Examples whose inputs are in files that a table lists, whatever kind of file they are."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mws.data import limits
from mws.data.layout import Layout
from mws.data.messages import listing, quoted
from mws.data.tables.paths import expand, spm_volume
from mws.data.tables.source import Request, Source
from mws.data.tables.table import Table
from mws.errors import InputError


def _exists(path: Path) -> bool:
    return Path(spm_volume(path)[0]).is_file()


def listed_path(cell: str, folder: Path) -> Path:
    path = folder / Path(cell).expanduser()
    return path if _exists(path) else folder / cell.replace("\\", "/")  # written on Windows


def listed_files(table: Table, cells: np.ndarray, rows: np.ndarray, folder: Path) -> list[Path]:
    """Returns the files that some rows of `cells`, shape (rows, files), name."""
    limits.check_shape(len(rows))
    paths = []
    for row in rows:
        for cell in cells[row].tolist():
            paths.append(listed_path(cell, folder))
            if not _exists(paths[-1]):
                raise InputError(
                    f"{quoted(cell)} in {table.places[row]} of {table.source} is not a file. Paths are "
                    f"relative to the table's folder, {folder.resolve()}."
                )
    return paths


def listed_source(
    table: Table, columns: list[int], cells: np.ndarray, folder: Path, open_files: Callable[[Any], Source]
) -> Source:
    """`cells`, shape (rows, files), has each example's paths. Only the chosen rows' files are opened."""
    files: list[str] = []

    def load(request: Request) -> tuple[Any, Layout, Sequence[int]]:
        source = open_files(listed_files(table, cells, request.rows, folder))
        if source.count != len(request.rows):
            raise InputError(
                f"The files of {len(request.rows):,} rows of {table.source} hold {source.count:,} examples. "
                "List files that hold one each, or pass a file that holds several as --images, --spectra "
                "or --matrices, with a row for each. 4-D runs need --events."
            )
        files.extend(source.files)
        return *source.load(request._replace(rows=np.arange(source.count)))[:2], columns

    return Source(len(table), load, table, names=cells[:, 0], paths=cells[:, 0], files=files)


def locate(given: Any, folder: Path, table: Table | None) -> Any:
    """Finds what --images or the like names, from the working folder or else from the table's."""
    if not isinstance(given, str):
        return given
    for path in (Path(given).expanduser(), folder / given):
        try:
            if _exists((paths := expand(path))[0]):
                return paths
        except InputError:
            if path.is_dir():
                raise
    if table is None:
        raise InputError(f"No files match {quoted(given)}. Check the folder and the pattern.")
    raise InputError(
        f"{quoted(given)} is no file, nor a column of {table.source}. Name one of {listing(table.names)}."
    )
