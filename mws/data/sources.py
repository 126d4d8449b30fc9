"""Decides what kind of files a study's examples are in, and opens them and their labels."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from mws.data.arrays.annotated import annotated_source
from mws.data.arrays.instruments import format_of
from mws.data.arrays.memory import holds_images
from mws.data.arrays.source import array_source, array_table
from mws.data.arrays.spectra import spectra_among, spectra_source
from mws.data.arrays.variables import ARRAY_FILES
from mws.data.dataset import Reading
from mws.data.frames import is_frame, is_image
from mws.data.images.events import events_source
from mws.data.images.scans import open_scans
from mws.data.images.source import by_example, scans_source
from mws.data.matrices.files import holds_matrices
from mws.data.matrices.source import matrices_source
from mws.data.messages import quoted
from mws.data.options import ReadOptions
from mws.data.tables.header import without_extra_rows
from mws.data.tables.labels import positions
from mws.data.tables.listed import listed_files, listed_path, listed_source, locate
from mws.data.tables.names import axis_of
from mws.data.tables.opening import open_table
from mws.data.tables.orientation import oriented
from mws.data.tables.paths import expand, is_image_path, is_path, real_paths
from mws.data.tables.source import Source, table_source
from mws.data.tables.table import Table
from mws.errors import InputError

_MOST_COVARIATES = 50  # a table with more columns than this has inputs of its own


def labels_file(options: ReadOptions) -> tuple[Any, str | None]:
    """Returns what --labels names, and the sheet after any '#'."""
    if isinstance(options.labels, str) and "#" in options.labels and not Path(options.labels).exists():
        path, _, sheet = options.labels.rpartition("#")
        return path, sheet
    return options.labels, None


def open_labels(options: ReadOptions, notes: list[str]) -> Table | None:
    if options.labels is None:
        return None
    path, sheet = labels_file(options)
    table, samples = _open_table(path, dataclasses.replace(options, sheet=sheet), notes)
    if samples is not None or table is None:
        return samples
    if not table.headed and len(table.names) == len(options.target) == 1:
        table = dataclasses.replace(table, names=list(options.target))
    return without_extra_rows(table, notes)


def _open_table(path: Any, options: ReadOptions, notes: list[str]) -> tuple[Table | None, Table | None]:
    if is_path(path) and Path(path).suffix.lower() in ARRAY_FILES:
        return array_table(Path(path).expanduser(), options), None
    return open_table(path, options, notes)


def open_source(path: Any, labels: Table | None, job: Reading) -> tuple[Source, Table | None]:
    """Returns the examples and, if they are the files of --images or the like, the table about them."""
    options, model, notes = job
    given = next((getattr(options, name) for name in options.given("images", "spectra", "matrices")), None)
    matrices, folder = options.matrices is not None or (model and model.kind == "matrix"), Path()

    def open_files(files: Any, tables: Any = None) -> Source:
        """Each kind of file that holds examples has its line here. A folder may also hold `tables`."""
        if tables and holds_images(files) and not _are_images(files):
            others = real_paths(*tables, options.nodes)
            files = [one for one in files if real_paths(one)[0] not in others and Path(one).suffix != ".json"]
        if matrices:
            return matrices_source(files, job)
        if _are_images(files):
            runs = options.events is not None
            return events_source(files, None, folder, job) if runs else scans_source(open_scans(files), job)
        paths = list(map(Path, files))
        return spectra_source(spectra_among(paths, notes) if tables else paths, job)

    files, sheet = expand(path) if is_path(path) else path, labels_file(options)[0]
    if holds_images(files):  # or any other list of paths
        if (
            _are_images(files)
            or len(files) > 1
            or (matrices and given is None and holds_matrices(files[0], job))
        ):
            return open_files(files, is_path(path) and [sheet]), None
        path, folder = Path(files[0]), Path(files[0]).parent
        if given is None and path.suffix.lower() in (*ARRAY_FILES, ".h5ad"):
            return (annotated_source if path.suffix.lower() == ".h5ad" else array_source)(path, job), None
        # Two columns of numbers may as well be a small table, unless a model of spectra is asking.
        kind = format_of(path) if given is None else None
        if kind and (kind != "text" or (model is not None and model.axis is not None)):
            return open_files(files), None
    table, samples = _open_table(path, options, notes)
    if table is None:
        raise InputError(
            f"{path} describes its samples but holds no expression values, as is usual for sequencing "
            "studies. Give the series' supplementary table instead, with this file as --labels."
        )
    if samples is not None:
        return table_source(table, samples, job), None
    columns = _file_columns(table, given, folder, job)
    if not columns and given is None:
        table = oriented(table, labels, job)
    if not is_frame(path):
        table = without_extra_rows(table, notes)
    if columns:
        table, cells = by_example(table, columns, folder, job)
        if options.events is not None:
            runs = listed_files(table, cells, np.arange(len(table)), folder)
            return events_source(runs, table, folder, job), None
        return listed_source(table, columns, cells, folder, open_files), None
    if given is not None:
        return open_files(locate(given, folder, table), [sheet, path]), table
    return table_source(table, None, job), None


def _are_images(files: Any) -> bool:
    first = files[0] if isinstance(files, list | tuple) else files
    return is_image(first) or is_image_path(first)


def _file_columns(table: Table, given: Any, folder: Path, job: Reading) -> list[int]:
    """Returns the columns of paths that --images or the like names, or else that a narrow table has."""
    if given is not None:
        return positions(table, [given]) if isinstance(given, str) else []
    takes_images = job.model is not None and job.model.kind != "table"
    if not takes_images and (len(table.names) > _MOST_COVARIATES or axis_of(table.names[-4:]) is not None):
        return []
    columns, may_be_images = [], takes_images or not (job.model or job.options.inputs)
    for column in np.flatnonzero(table.is_text).tolist():
        cells = [cell for cell in table.text(column).tolist() if 0 < len(cell) < 255]
        images = sum(map(is_image_path, cells)) > len(cells) / 2 and may_be_images
        first = [listed_path(cell, folder) for cell in cells[:3]]
        if job.model and job.model.kind == "matrix":
            images = any(path.is_file() for path in first)
        if images or any(map(format_of, first)):
            columns.append(column)
            job.notes.append(f"Read the files listed in {quoted(table.names[column])}.")
    return columns
