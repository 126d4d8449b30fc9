"""Examples whose inputs are images."""

from pathlib import Path
from typing import Any

import numpy as np

from mws.data.dataset import Reading
from mws.data.images.scans import Scan, files_of, open_scans, volume_ids
from mws.data.images.stacking import load_images
from mws.data.images.surfaces import hemisphere_pairs
from mws.data.layout import Layout
from mws.data.messages import listing, quoted
from mws.data.tables.join import SEARCHED_COLUMNS
from mws.data.tables.labels import positions
from mws.data.tables.listed import listed_path
from mws.data.tables.names import key
from mws.data.tables.paths import spm_volume
from mws.data.tables.source import Request, Source
from mws.data.tables.table import Table
from mws.errors import InputError


def scans_source(scans: list[Scan], job: Reading) -> Source:
    if job.options.inputs:
        raise InputError("--inputs applies to tables. Drop it, and choose the voxels of images with --mask.")
    names = volume_ids(scans)
    paths = np.array([scan.name for scan in scans]) if len(scans) == len(names) else None

    def load(request: Request) -> tuple[Any, Layout, list[int]]:
        return *load_images(scans, request.rows, job), []

    return Source(len(names), load, names=names, paths=paths, files=files_of(scans, job.options.mask))


def by_example(table: Table, columns: list[int], folder: Path, job: Reading) -> tuple[Table, np.ndarray]:
    """Returns a row for each example, and its (rows, 1) files, or (rows, 2) if each has two hemispheres."""
    cells = np.concatenate([table.text(column) for column in columns])
    pairs = np.array(hemisphere_pairs(cells.tolist()), int)
    if not pairs.size or len(open_scans([listed_path(cell, folder) for cell in cells[pairs[0]]])) > 1:
        if len(columns) > 1:
            names = listing([table.names[column] for column in columns])
            raise InputError(f"{table.source} lists files in {names}. Choose one with --images or --spectra.")
        return table, cells[:, None]
    left, right = pairs.T % len(table)
    for column in positions(table, job.options.target):
        for row in np.flatnonzero(table.text(column)[left] != table.text(column)[right]):
            raise InputError(
                f"{table.cell(left[row], column)}, but its other hemisphere, in {table.places[right[row]]}, "
                "has another value. Correct it, or list one hemisphere alone."
            )
    return table.take(left), cells[pairs]


def in_volume_order(table: Table, job: Reading) -> Table:
    """Sorts the labels of a 4-D file by their column of volume numbers, and asks about one that may be so."""
    doubtful = []
    for column, name in enumerate(table.names[:SEARCHED_COLUMNS]):
        spm = [spm_volume(cell)[1] for cell in table.text(column)] if table.is_text[column] else [None]
        numbers = table.numbers[:, column] if None in spm else np.array(spm)
        order = np.argsort(numbers)
        if len(table) < 3 or numbers[order[0]] not in (0, 1) or (np.diff(numbers[order]) != 1).any():
            continue
        shuffled = (np.diff(order) < 0).any()
        if None not in spm or key(name) in ("volume", "vol", "frame", "volume index", "volume number"):
            if shuffled:
                job.notes.append(f"Sorted the rows of {table.source} by {quoted(name)}.")
            return table.take(order)
        if shuffled and len(table) > 7 and column not in positions(table, job.options.target):
            doubtful.append(table.title(column))
    if doubtful:
        raise InputError(
            f"The column {quoted(doubtful[0])} of {table.source} numbers the examples in another order than "
            "its rows. If it gives their places in the data, call it 'volume'. If the rows are in the right "
            "order, add a column 'volume' that counts them."
        )
    return table
