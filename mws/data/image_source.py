"""Examples whose inputs are images: listed in a table's column, or given as files."""

from pathlib import Path
from typing import Any

import numpy as np

from mws.data import limits
from mws.data.images import load_images
from mws.data.layout import Layout
from mws.data.messages import listing, quoted
from mws.data.names import key
from mws.data.options import ReadOptions
from mws.data.scans import Scan, expand, files_of, is_image_path, open_scan, open_scans, volume_ids
from mws.data.sources import Request, Source
from mws.data.table import Table
from mws.errors import InputError

_MOST_COVARIATES = 50  # a table with more columns than this has inputs of its own


def files_source(files: Any, options: ReadOptions, model: Layout | None, notes: list[str]) -> Source:
    scans = open_scans(files)
    names = volume_ids(scans)
    paths = np.array([scan.name for scan in scans]) if len(scans) == len(names) else None

    def load(request: Request) -> tuple[Any, Layout, list[int]]:
        return *_load(scans, request.rows, options, model, notes), []

    return Source(len(names), load, names=names, paths=paths, files=files_of(scans))


def _load(
    scans: list[Scan], rows: np.ndarray | None, options: ReadOptions, model: Layout | None, notes: list[str]
) -> tuple[Any, Layout]:
    if options.inputs:
        raise InputError("--inputs applies to tables. Choose the voxels of images with --mask.")
    return load_images(
        scans,
        rows,
        notes,
        mask=options.mask,
        smooth=options.smooth,
        left_right=options.left_right,
        impute=options.impute,
        model=model,
    )


def image_column(table: Table, options: ReadOptions, model: Layout | None, notes: list[str]) -> int | None:
    """Returns the column of image paths that --images names or, without it, the table's only one."""
    if options.images is not None:
        return table.find(options.images) if isinstance(options.images, str) else None
    if options.inputs or (len(table.names) > _MOST_COVARIATES if model is None else model.kind == "table"):
        return None
    texts = np.flatnonzero(table.is_text).tolist()
    columns = [
        column for column in texts if np.mean([is_image_path(cell) for cell in table.text(column)]) > 0.5
    ]
    if len(columns) > 1:
        raise InputError(
            f"{table.source} has images in {listing([table.names[c] for c in columns])}. Choose with "
            "--images."
        )
    if columns:
        notes.append(f"Read the images listed in {quoted(table.names[columns[0]])}.")
    return columns[0] if columns else None


def column_source(
    table: Table, column: int, folder: Path, options: ReadOptions, model: Layout | None, notes: list[str]
) -> Source:
    cells = table.text(column)
    files: list[str] = []

    def load(request: Request) -> tuple[Any, Layout, list[int]]:
        limits.check_shape(len(request.rows))
        scans = []
        for row in request.rows:
            path = folder / Path(cells[row]).expanduser()
            if not path.is_file():
                path = folder / cells[row].replace("\\", "/")  # written on Windows
            if not path.is_file():
                raise InputError(
                    f"The image {quoted(cells[row])} in {table.places[row]} of {table.source} is not a "
                    f"file. Paths are relative to the table's folder, {folder.resolve()}."
                )
            scans.append(scan := open_scan(path))
            if scan.count != 1:
                raise InputError(
                    f"{path} holds {scan.count} volumes, but {table.places[row]} of {table.source} is one "
                    "example. Pass a 4-D file as --images, with one row for each volume."
                )
        files.extend(files_of(scans))
        return *_load(scans, None, options, model, notes), [column]

    return Source(len(table), load, table, names=cells, paths=cells, files=files)


def locate(images: Any, folder: Path, table: Table) -> Any:
    """Finds the file or glob that --images gives, from the working folder or else from the table's."""
    if not isinstance(images, str):
        return images
    for base in (Path(), folder):
        try:
            paths = expand(base / Path(images).expanduser())
        except InputError:
            continue
        if paths[0].exists():
            return paths
    raise InputError(
        f"--images {quoted(images)} is neither a file nor a column of {table.source}, which has "
        f"{listing(table.names)}."
    )


def in_volume_order(table: Table, notes: list[str]) -> Table:
    """Sorts the labels of a 4-D file by their column of volume numbers, if they have one."""
    for column, name in enumerate(table.names):
        if key(name) in ("volume", "vol", "frame", "volume index", "volume number"):
            order = np.argsort(table.numbers[:, column])
            ordered = table.take(order)
            if ordered is not table and ordered.counts_rows(column):
                notes.append(f"Sorted the rows of {table.source} by {quoted(name)}.")
                return ordered
    return table
