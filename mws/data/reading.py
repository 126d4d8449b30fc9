"""Reads a study: opens its source, joins its labels, chooses its rows, then loads its inputs."""

import dataclasses
from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np

from mws.data import limits
from mws.data.dataset import Dataset, Reading
from mws.data.images.source import in_volume_order
from mws.data.layout import Layout
from mws.data.messages import counted, listing, quoted
from mws.data.options import ReadOptions, flag
from mws.data.sources import labels_file, open_labels, open_source
from mws.data.tables.join import id_columns, join
from mws.data.tables.labels import Column, find_columns, look_for, meeting, positions
from mws.data.tables.leaks import check_leaks
from mws.data.tables.paths import expand, is_path, real_paths, row_numbers
from mws.data.tables.source import Request, Source
from mws.data.tables.table import Table
from mws.errors import InputError, names_its_keywords

_MOST_DESCRIPTORS = 60  # --inputs can leave thousands of measurements out, and none of them names a subject
_FOR_IMAGES = ("mask", "smooth", "left_right", "global_scaling", "events", "anatomy", "space", "mesh")


@names_its_keywords
def read(
    path: Any,
    *,
    target: str | Sequence[str] = (),
    groups: str | None = None,
    images: Any = None,
    spectra: Any = None,
    matrices: Any = None,
    nodes: Any = None,
    events: str | PathLike[str] | None = None,
    tr: float | None = None,
    lag: float | None = None,
    mask: Any = None,
    labels: Any = None,
    id: str | None = None,
    inputs: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    sheet: str | int | None = None,
    transpose: bool = False,
    where: str | Sequence[str] = (),
    smooth: float | None = None,
    global_scaling: bool = False,
    anatomy: Any = None,
    space: str | None = None,
    mesh: str | PathLike[str] | Sequence[str | PathLike[str]] = (),
    left_right: str | None = None,
    impute: bool = False,
    confounds: str | Sequence[str] = (),
    decimal: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
) -> Dataset:
    """Reads a study's examples and labels, as the commands do. Each keyword is one of their flags.

    Args:
        path: a table, an array file or a data frame; or images or spectra, as a file, folder, glob or list.
        target: the column to predict, or several numeric columns.
        groups: the column of subjects or batches that stay whole in every split.
        images: a column of image paths; or a 4-D file, a folder, a glob, or nibabel images.
        spectra: a column of paths to spectra; or their folder, glob or list.
        matrices: a column of paths to square matrices; their folder, glob or list; or one stack of them, as
            a file or an array (examples, nodes, nodes).
        nodes: the names of the matrices' nodes: a table's path, a frame or a list.
        events: the BIDS events of 4-D runs: a column of paths, a file, a folder or a glob. Each block or
            trial becomes an example.
        tr: the runs' repetition time in seconds, in place of the one in their sidecars or headers.
        lag: the seconds by which the response follows an event; 5 by default.
        mask: an image, on any grid, or an array, whose non-zero voxels are the inputs.
        labels: a second table or frame that holds the target, joined by ID or by row order.
        id: the column that names the examples.
        inputs: the input columns, as names, ranges ("900:1700") or patterns ("gene_*"). For .mat and .npz
            files, the variable.
        ignore: columns that are not inputs, in the same forms.
        sheet: the workbook's sheet, by name or by number from 1.
        transpose: the examples are the table's columns.
        where: conditions that rows must meet, such as "kind!=rest" or "age>=18".
        smooth: the FWHM, in mm, of a Gaussian smoothing of each volume.
        global_scaling: scale each image to a global mean of 100, as is usual for PET.
        anatomy: a volume, registered to the images, to draw the maps over.
        space: "mni" or "native". By default, it is inferred from the header and the mask's outline.
        mesh: the files of the surfaces to draw on; or "left" or "right", for that side of fsaverage.
        left_right: for volumes whose headers give no orientation, "as-stored" or "mirrored".
        impute: accept missing inputs and cells below detection.
        confounds: columns whose effect is removed inside each fold.
        decimal: "point" or "comma", where 1,234 could be either.
        separator: what parts a text table's cells: a character, "tab" or "space".
        encoding: the code page of text that is neither Unicode nor cp1252.

    Returns:
        A `Dataset` with `x` (examples, inputs), whose `notes` say what was guessed and what was left out.

    Examples:
        >>> import pathlib, tempfile, mws
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     table = pathlib.Path(folder, "spectra.csv")
        ...     _ = table.write_text("sample,fat,900,902,904\\nA,8.5,0.1,0.2,0.4\\nB,9.5,0.2,0.3,0.6\\n")
        ...     data = mws.read(table, target="fat")
        >>> data.x.shape, data.y.tolist(), data.ids.tolist()
        ((2, 3), [8.5, 9.5], ['A', 'B'])
    """
    options = {name: value for name, value in locals().items() if name != "path"}
    return read_study(path, Reading(ReadOptions(**options), None, []))


@np.errstate(invalid="ignore")  # infinite cells are refused by name, after the columns are chosen
def read_study(path: Any, job: Reading) -> Dataset:
    options, model, notes = job
    labels = open_labels(options, notes)
    source, listing_table = open_source(path, labels, job)
    if source.count > limits.MAX_EXAMPLES and not (options.where or options.target):
        limits.check_shape(source.count)
    options = dataclasses.replace(options, **source.defaults)
    tables = [table for table in (source.extra, source.table) if table is not None]
    links: list[Column] = []  # the columns that joined the tables
    label_rows = None
    for table in filter(None, (listing_table, labels)):
        table = in_volume_order(table, job) if source.paths is None and not tables else table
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
    _refuse_idle_options(job, layout)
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
        files=real_paths(
            *(own if len(own) == 1 else ()), labels_file(options)[0], *source.files, *layout.backdrop.files
        ),
        findings=() if model else check_leaks(x, layout, y, names, ask=beside_target),
    )


def _refuse_idle_options(job: Reading, layout: Layout) -> None:
    idle = [] if layout.kind == "matrix" else job.options.given("nodes")
    if layout.kind in ("table", "matrix"):
        idle += job.options.given(*_FOR_IMAGES)
    if idle and job.model is None:
        kind = "matrices" if idle[0] == "nodes" else "images"
        raise InputError(f"Flags such as {flag(idle[0])} apply to {kind} alone. Drop them.")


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
