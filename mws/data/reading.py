"""Reads a study: opens its source, joins its labels, chooses its rows, then loads its inputs."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from mws.data import limits
from mws.data.arrays.annotated import annotated_source
from mws.data.arrays.instruments import format_of
from mws.data.arrays.memory import holds_images
from mws.data.arrays.source import array_source, array_table
from mws.data.arrays.spectra import spectra_among, spectra_source
from mws.data.arrays.variables import ARRAY_FILES
from mws.data.dataset import Dataset, Reading
from mws.data.frames import is_frame, is_image
from mws.data.images.source import by_example, image_source, in_volume_order
from mws.data.messages import counted, listing, quoted
from mws.data.options import ReadOptions, read_options
from mws.data.tables.header import without_extra_rows
from mws.data.tables.join import id_columns, join
from mws.data.tables.labels import Column, find_columns, look_for, meeting, positions
from mws.data.tables.leaks import check_leaks
from mws.data.tables.listed import listed_path, listed_source, locate
from mws.data.tables.names import axis_of
from mws.data.tables.opening import open_table
from mws.data.tables.orientation import oriented
from mws.data.tables.paths import expand, is_image_path, is_path, real_paths, row_numbers
from mws.data.tables.source import Request, Source, table_source
from mws.data.tables.table import Table
from mws.errors import InputError

_MOST_DESCRIPTORS = 60  # --inputs can leave thousands of measurements out, and none of them names a subject
_MOST_COVARIATES = 50  # a table with more columns than this has inputs of its own


def read(path: Any, **options: Any) -> Dataset:
    """Reads a study's examples and labels.

    Args:
        path: A table, an array file, a data frame, or images or spectra: a file, folder, glob or list.
        **options: The fields of `ReadOptions`, which are the commands' reading flags.

    Returns:
        A `Dataset` with (examples, inputs) `x`, whose `notes` say what was guessed and what was left out.
    """
    return read_study(path, Reading(read_options(options), None, []))


@np.errstate(invalid="ignore")  # infinite cells are refused by name, after the columns are chosen
def read_study(path: Any, job: Reading) -> Dataset:
    options, model, notes = job
    labels = _open_labels(options, notes)
    source, listing_table = _open_source(path, labels, job)
    if source.count > limits.MAX_EXAMPLES and not (options.where or options.target):
        limits.check_shape(source.count)
    options = dataclasses.replace(options, **source.defaults)
    tables = [table for table in (source.extra, source.table) if table is not None]
    links: list[Column] = []  # the columns that joined the tables
    label_rows = None
    for table in filter(None, (listing_table, labels)):
        table = in_volume_order(table, notes) if source.paths is None and not tables else table
        rows, found = join(tables, source.paths, source.count, table, options, notes)
        tables, links = [table.take(rows), *tables], links + found
        label_rows = tables[0].places if positions(table, options.target) else label_rows
    lone = labels is not None and len(labels.names) == 1 and model is None
    if lone and not (options.target or options.groups or options.id or options.confounds):
        notes.append(f"Took {listing(tables[0].names)}, the only column of the labels, as the target.")
        options = dataclasses.replace(options, target=tuple(tables[0].names))

    targets = find_columns(tables, options.target, "--target")
    groups = find_columns(tables, [options.groups] if options.groups else [], "--groups")
    confounds = find_columns(tables, options.confounds, "--confounds")
    conditions = [meeting(tables, condition) for condition in options.where]
    if len(groups) > 1 or set(targets) & {*groups, *confounds}:
        raise InputError("Give --groups one column, and a target that is neither the groups nor a confound.")
    named = links[0] if links and not options.id else _id_column(source, tables, options, targets + confounds)
    ids = named.text if named else source.names
    ids = row_numbers(source.count) if ids is None else np.where(ids == "", row_numbers(source.count), ids)
    rows, y = _labelled_rows(ids, targets, [met for _, met in conditions], job)

    roles = [*targets, *groups, *confounds, *links, *([named] if named else [])]
    roles += [twin for one in roles if one.name and one.table.headed for twin in look_for(tables, one.name)]
    # A column that only selects rows is no input either, unless --inputs says that it is.
    withheld = roles if options.inputs else roles + [column for column, _ in conditions]
    taken = {column.position for column in withheld if column.table is source.table}
    group_values = _complete(groups[0], rows, ids, job, nominal=True) if groups else None
    confound_values = {column.name: _complete(column, rows, ids, job) for column in confounds}
    x, layout, used = source.load(Request(rows, ids[rows], taken))
    for_images = options.mask is not None or options.smooth or options.left_right
    if for_images and layout.kind == "table" and model is None:
        raise InputError("--mask, --smooth and --left-right apply to images alone. Drop them.")
    names = tuple(column.name for column in targets)
    beside_target = source.guessed and any(column.table is source.table for column in targets)
    own = expand(path) if is_path(path) else path if isinstance(path, list | tuple) else []
    return Dataset(
        x=x,
        y=y,
        groups=group_values,
        ids=ids[rows],
        layout=layout,
        confounds=confound_values,
        target_names=names,
        group_name=groups[0].name if groups else None,
        notes=tuple(notes),
        impute=options.impute,
        ignored=_ignored(
            source.table,
            [*np.asarray(used).tolist(), *(c.position for c in roles if c.table is source.table)],
        ),
        descriptors=_descriptors(tables, source.table, used, [*targets, *groups, *confounds], rows),
        label_rows=None if label_rows is None else label_rows[rows],
        files=real_paths(*(own if len(own) == 1 else ()), _labels_file(options)[0], *source.files),
        findings=() if model else check_leaks(x, layout, y, names, ask=beside_target),
    )


def _labels_file(options: ReadOptions) -> tuple[Any, str | None]:
    """Returns what --labels names, and the sheet after any '#'."""
    if isinstance(options.labels, str) and "#" in options.labels and not Path(options.labels).exists():
        path, _, sheet = options.labels.rpartition("#")
        return path, sheet
    return options.labels, None


def _open_labels(options: ReadOptions, notes: list[str]) -> Table | None:
    if options.labels is None:
        return None
    path, sheet = _labels_file(options)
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


def _open_source(path: Any, labels: Table | None, job: Reading) -> tuple[Source, Table | None]:
    """Returns the examples and, if they are the files of --images or --spectra, the table about them."""
    options, model, notes = job
    given, folder = options.spectra if options.images is None else options.images, Path()

    def open_files(files: Any, tables: Any = None) -> Source:
        """Each kind of file that holds examples has its line here. A folder may also hold `tables`."""
        if _are_images(files):
            return image_source(files, job)
        paths = list(map(Path, files))
        return spectra_source(spectra_among(paths, tables, notes) if tables else paths, job)

    files, sheet = expand(path) if is_path(path) else path, _labels_file(options)[0]
    if holds_images(files):  # or any other list of paths
        if _are_images(files) or len(files) > 1:
            return open_files(files, is_path(path) and [sheet]), None
        path, folder = Path(files[0]), Path(files[0]).parent
        if given is None and path.suffix.lower() in (*ARRAY_FILES, ".h5ad"):
            return (annotated_source if path.suffix.lower() == ".h5ad" else array_source)(path, job), None
        # Two columns of numbers may as well be a small table, unless a model of spectra is asking.
        kind = None if given else format_of(path)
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
        return listed_source(table, columns, cells, folder, open_files), None
    if given is not None:
        return open_files(locate(given, folder, table), [sheet, path]), table
    return table_source(table, None, job), None


def _are_images(files: Any) -> bool:
    first = files[0] if isinstance(files, list | tuple) else files
    return is_image(first) or is_image_path(first)


def _file_columns(table: Table, given: Any, folder: Path, job: Reading) -> list[int]:
    """Returns the columns of paths that --images or --spectra names, or else that a narrow table has."""
    if given is not None:
        return positions(table, [given]) if isinstance(given, str) else []
    takes_images = job.model is not None and job.model.kind != "table"
    if not takes_images and (len(table.names) > _MOST_COVARIATES or axis_of(table.names[-4:]) is not None):
        return []
    columns, may_be_images = [], takes_images or not (job.model or job.options.inputs)
    for column in np.flatnonzero(table.is_text).tolist():
        cells = [cell for cell in table.text(column).tolist() if 0 < len(cell) < 255]
        images = sum(map(is_image_path, cells)) > len(cells) / 2 and may_be_images
        if images or any(format_of(listed_path(cell, folder)) for cell in cells[:3]):
            columns.append(column)
            job.notes.append(f"Read the files listed in {quoted(table.names[column])}.")
    return columns


def _id_column(source: Source, tables: list[Table], options: ReadOptions, others: list[Column]) -> Any:
    if options.id:
        return find_columns(tables, [options.id], "--id")[0]
    if source.table is not None and source.table.has_ids and Column(source.table, 0) not in others:
        return Column(source.table, 0)
    for table in sorted(tables, key=lambda table: table is not source.table):
        for position in id_columns(table, [column.position for column in others if column.table is table]):
            distinct = len(set(table.text(position).tolist()))
            if source.paths is not None and table.counts_rows(position):
                continue  # a file's name says more
            if distinct == len(table) or (source.names is None and distinct > len(table) / 4):
                return Column(table, position)
    return None


def _labelled_rows(ids: np.ndarray, targets: list[Column], conditions: list[np.ndarray], job: Reading) -> Any:
    """Returns the rows that meet the conditions and have any target, and their targets, with NaN in gaps."""
    options, _, notes = job
    keep = np.all([np.ones(len(ids), bool), *conditions], axis=0)
    if not keep.any():
        raise InputError(f"No row meets --where {listing(options.where)}. Loosen the condition.")
    if conditions:
        notes.append(f"Kept {keep.sum():,} of {len(ids):,} examples, where {' and '.join(options.where)}.")
    known, values = np.tile(keep, (len(targets), 1)), []
    for column, has in zip(targets, known, strict=True):
        marked = keep & column.unknown(keep, options.where, ask=True)
        has &= ~(marked | column.absent())
        if not has.any():
            raise InputError(f"{quoted(column.name)} is empty in every row. Choose another --target.")
        if (lacking := ids[keep & ~has]).size:
            marks = f" (marked {listing(np.unique(column.text[marked]))})" * bool(marked.any())
            notes.append(
                f"Left out {counted(len(lacking), 'example')} with no {quoted(column.name)}{marks}"
                f"{', for that target alone' * (len(targets) > 1)}: {listing(lacking, 20)}."
            )
        values.append(column.values(np.flatnonzero(has), notes))
    rows = np.flatnonzero(known.any(axis=0) if targets else keep)
    limits.check_shape(len(rows))
    if len(values) < 2:
        return rows, values[0] if values else None
    if text := [column.name for column, one in zip(targets, values, strict=True) if one.dtype.kind == "U"]:
        raise InputError(f"Several targets must all be numbers, but {listing(text)} is text. Fit it alone.")
    y = np.full(known.shape, np.nan)
    y[known] = np.concatenate(values)
    return rows, y.T[rows]


def _complete(column: Column, rows: np.ndarray, ids: np.ndarray, job: Reading, nominal: bool = False) -> Any:
    """Returns a column of groups or a confound, which every example must have."""
    gaps = column.absent()
    if not nominal or column.table.is_text[column.position]:  # a subject may be number 999
        gaps |= column.unknown(np.isin(np.arange(len(ids)), rows), job.options.where)
    if (lacking := rows[gaps[rows]]).size:
        raise InputError(
            f"{column.table.cell(lacking[0], column.position)}, so it is missing for {listing(ids[lacking])}."
            f" Fill it in, or pass --where {f'{column.name}!={column.text[lacking[0]]}'!r}."
        )
    return column.values(rows, job.notes, nominal=nominal)


def _ignored(table: Table | None, used: list[int]) -> tuple[str, ...]:
    if table is None:
        return ()
    columns = np.delete(np.arange(len(table.names)), np.array(used, int))
    return tuple(table.title(column) for column in columns.tolist() if not table.is_padding[column])


def _descriptors(
    tables: list[Table], own: Table | None, inputs: Any, labels: list[Column], rows: np.ndarray
) -> dict[str, np.ndarray]:
    """Returns the columns that are neither inputs nor labels, and whose values repeat."""
    found, spoken_for = {}, [column.name for column in labels]
    for table in tables:
        columns = np.delete(np.arange(len(table.names)), np.array(inputs if table is own else [], int))
        columns = columns[np.argsort(~table.is_text[columns], kind="stable")]
        for column in columns[:_MOST_DESCRIPTORS].tolist():
            text = np.where(Column(table, column).absent(), "", table.text(column))[rows]
            if table.names[column] not in spoken_for and 1 < len(set(text.tolist())) < len(rows):
                found[table.title(column)] = text
    return found
