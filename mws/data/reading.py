"""Reads a study: opens its source, joins its labels, chooses its rows, then loads its inputs."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np

from mws.data import limits
from mws.data.array_source import array_source
from mws.data.arrays import holds_images, real_paths, row_numbers
from mws.data.dataset import Dataset
from mws.data.frames import is_frame
from mws.data.header import without_extra_rows
from mws.data.ids import id_columns, is_row_index, namesakes, shared_columns
from mws.data.image_source import column_source, files_source, image_column, in_volume_order, locate
from mws.data.join import join_by_several, join_rows, require_same_order
from mws.data.labels import Column, find_columns, look_for, meeting
from mws.data.layout import Layout
from mws.data.messages import counted, listing, quoted
from mws.data.options import ReadOptions, read_options
from mws.data.orientation import oriented
from mws.data.scans import expand, is_image_path
from mws.data.sources import Request, Source, open_table
from mws.data.table import Table
from mws.data.table_source import table_source
from mws.data.variables import ARRAY_FILES
from mws.errors import InputError

_MOST_DESCRIPTORS = 60  # --inputs can leave thousands of measurements out, and none of them names a subject


def read(path: Any, **options: Any) -> Dataset:
    """Reads a table, an array file, images or a data frame. The options are those of `ReadOptions`."""
    return read_study(path, read_options(options), None)


@np.errstate(invalid="ignore")  # infinite cells are refused by name, after the columns are chosen
def read_study(path: Any, options: ReadOptions, model: Layout | None) -> Dataset:
    """Reads a study, or new examples for the `model` layout."""
    notes: list[str] = []
    labels = _open_labels(options, notes)
    source, series_labels = _open_source(path, options, labels, model, notes)
    if source.count > limits.MAX_EXAMPLES and not (options.where or options.target):
        limits.check_shape(source.count)
    options = dataclasses.replace(options, **source.defaults)
    tables = [table for table in (source.extra, source.table) if table is not None]
    links = []  # the columns that joined the tables
    label_rows = None
    for table in (series_labels, labels):
        if table is not None:
            joined, names = _joined(source, tables, table, options, notes)
            if any(look_for([joined], part) for name in options.target for part in (name, *name.split(","))):
                label_rows = joined.places
            for name in names:
                links += look_for(tables, name) if name else [Column(tables[-1], 0)]
            tables = [joined, *tables]
    if labels is not None and not options.target and model is None:
        options = _with_lone_target(tables[0], options, notes)

    targets = find_columns(tables, options.target, "--target")
    groups = find_columns(tables, [options.groups] if options.groups else [], "--groups")
    confounds = find_columns(tables, options.confounds, "--confounds")
    conditions = [meeting(tables, condition) for condition in options.where]
    if len(groups) > 1 or set(targets) & {*groups, *confounds}:
        raise InputError(
            "--groups takes one column, and the target can be neither the groups nor a confound."
        )
    named = links[0] if links and not options.id else _id_column(source, tables, options, targets + confounds)
    ids = named.table.text(named.position) if named else source.names
    ids = row_numbers(source.count) if ids is None else np.where(ids == "", row_numbers(source.count), ids)
    rows = _choose_rows(ids, targets, [met for _, met in conditions], options, notes)
    y = _targets(targets, rows, notes)

    roles = [*targets, *groups, *confounds, *links, *([named] if named else [])]
    roles = [
        namesake
        for column in roles
        if column.name and column.table.headed
        for namesake in look_for(tables, column.name)
    ] + roles
    # A column that only selects rows is no input either, unless --inputs says that it is.
    withheld = roles if options.inputs else roles + [column for column, _ in conditions]
    taken = {column.position for column in withheld if column.table is source.table}
    group_values = _complete(groups[0], rows, ids, notes, nominal=True) if groups else None
    confound_values = {column.name: _complete(column, rows, ids, notes) for column in confounds}
    x, layout, used = source.load(Request(rows, ids[rows], taken, y))
    for_images = options.mask is not None or options.smooth or options.left_right
    if layout.kind == "table" and model is None and for_images:
        raise InputError(
            "--mask, --smooth and --left-right apply to images, and these inputs are a table. Pass --images "
            "too."
        )
    spoken_for = {column.name for column in (*targets, *groups, *confounds)}
    table_paths = (
        expand(path) if isinstance(path, str | os.PathLike) else path if isinstance(path, list) else []
    )
    return Dataset(
        x=x,
        y=y,
        groups=group_values,
        ids=ids[rows],
        layout=layout,
        confounds=confound_values,
        target_names=tuple(column.name for column in targets),
        group_name=groups[0].name if groups else None,
        notes=tuple(notes),
        impute=options.impute,
        ignored=_ignored(source.table, [*used, *(c.position for c in roles if c.table is source.table)]),
        descriptors=_descriptors(tables, source.table, used, spoken_for, rows),
        label_rows=None if label_rows is None else label_rows[rows],
        files=real_paths(*table_paths, _labels_file(options)[0], options.mask, *source.files),
    )


def _descriptors(
    tables: list[Table], own: Table | None, inputs: Any, spoken_for: set[str], rows: np.ndarray
) -> dict[str, np.ndarray]:
    """Returns the columns that are neither inputs nor labels, and whose values repeat."""
    found = {}
    for table in tables:
        columns = np.delete(np.arange(len(table.names)), np.array(inputs if table is own else [], int))
        for column in columns[np.argsort(~table.is_text[columns], kind="stable")][
            :_MOST_DESCRIPTORS
        ].tolist():
            name = table.names[column] or f"column {column + 1}"
            text = np.where(Column(table, column).absent(), "", table.text(column))[rows]
            if name not in spoken_for and 1 < len(set(text.tolist())) < len(rows):
                found[name] = text
    return found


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
    table, samples = open_table(path, dataclasses.replace(options, sheet=sheet), notes)
    if samples is not None or table is None:
        return samples
    if not table.headed and len(table.names) == len(options.target) == 1:
        table = dataclasses.replace(table, names=list(options.target))
    return without_extra_rows(table, notes)


def _open_source(
    path: Any, options: ReadOptions, labels: Table | None, model: Layout | None, notes: list[str]
) -> tuple[Source, Table | None]:
    """Returns the examples, and the table that describes them if they are the files of --images."""
    folder = Path()
    if isinstance(path, str | os.PathLike):
        path = expand(path)
    if (
        isinstance(path, list | tuple)
        and path
        and isinstance(path[0], str | os.PathLike)
        and not is_image_path(path[0])
    ):
        if len(path) > 1:
            raise InputError(
                f"{listing(path, 3)} are not images. Give one table, with all the examples in it."
            )
        path = Path(path[0])
        folder = path.parent
        if path.suffix.lower() in ARRAY_FILES and options.images is None:
            return array_source(path, options, model, notes), None
    elif holds_images(path):
        return files_source(path, options, model, notes), None
    table, samples = open_table(path, options, notes)
    if table is None:
        raise InputError(
            f"{path} describes its samples but holds no expression values, as is usual for sequencing "
            "studies. Give the series' supplementary table instead, with this file as --labels."
        )
    if samples is not None:
        return table_source(table, samples, options, model, notes), None
    column = image_column(table, options, model, notes)
    if column is None and options.images is None:
        table = oriented(table, options, labels, model, notes)
    if not is_frame(path):
        table = without_extra_rows(table, notes)
    if column is not None:
        return column_source(table, column, folder, options, model, notes), None
    if options.images is not None:
        return files_source(locate(options.images, folder, table), options, model, notes), table
    return table_source(table, None, options, model, notes), None


def _joined(
    source: Source, tables: list[Table], labels: Table, options: ReadOptions, notes: list[str]
) -> tuple[Table, list[str]]:
    """Returns the labels in the order of the examples, and the names of the columns that found them."""
    taken = [column.position for name in options.target for column in look_for([labels], name)]
    shared = [(table, namesakes(table, labels, taken)) for table in tables]
    for table, pairs in [] if options.id and labels.find(options.id) is not None else shared:
        if (rows := join_by_several(table, labels, pairs, notes)) is not None:
            return labels.take(rows), [table.names[ours] for ours, _ in pairs]
    ways = [("", source.paths, False)] if source.paths is not None else []
    for table in tables:
        chosen = table.find(options.id) if options.id else None
        targets = [column.position for name in options.target for column in look_for([table], name)]
        columns = [*id_columns(table, targets)[:5], *shared_columns(table, labels, targets)]
        columns = list(dict.fromkeys(columns)) if chosen is None else [chosen]
        found = [(table.names[column], table.text(column), is_row_index(table, column)) for column in columns]
        ways = found if chosen is not None else found + ways
    images = source.names is not None
    if images and not ways:
        labels = in_volume_order(labels, notes)
    rows, way = join_rows(ways, source.count, labels, options.id, taken, notes, files=images and not tables)
    if way is None or ways[way][2]:  # by order, or by a row counter
        for table, pairs in shared:
            require_same_order(table, labels.take(rows), pairs)
    return labels.take(rows), [] if way is None or ways[way][1] is source.paths else [ways[way][0]]


def _with_lone_target(labels: Table, options: ReadOptions, notes: list[str]) -> ReadOptions:
    if len(labels.names) > 1 or options.groups or options.id or options.confounds:
        return options
    notes.append(f"Took {quoted(labels.names[0])}, the only column of {labels.source}, as the target.")
    return dataclasses.replace(options, target=(labels.names[0],))


def _id_column(
    source: Source, tables: list[Table], options: ReadOptions, others: list[Column]
) -> Column | None:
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


def _choose_rows(
    ids: np.ndarray,
    targets: list[Column],
    conditions: list[np.ndarray],
    options: ReadOptions,
    notes: list[str],
) -> np.ndarray:
    keep = np.all([np.ones(len(ids), bool), *conditions], axis=0)
    if conditions:
        if not keep.any():
            raise InputError(f"No row meets --where {listing(options.where)}. Loosen the condition.")
        notes.append(
            f"Kept {keep.sum():,} of {counted(len(ids), 'example')}, where {' and '.join(options.where)}."
        )
    for column in targets:
        if (unlabelled := keep & column.absent()).any():
            keep &= ~unlabelled
            if not keep.any():
                raise InputError(f"{quoted(column.name)} is empty in every row. Choose another --target.")
            notes.append(
                f"Left out {counted(unlabelled.sum(), 'example')} with no {quoted(column.name)}: "
                f"{listing(ids[unlabelled], 20)}."
            )
    limits.check_shape(int(keep.sum()))
    return np.flatnonzero(keep)


def _targets(columns: list[Column], rows: np.ndarray, notes: list[str]) -> np.ndarray | None:
    values = [column.values(rows, notes) for column in columns]
    if len(values) < 2:
        return values[0] if values else None
    if text := [
        column.name for column, value in zip(columns, values, strict=True) if value.dtype.kind == "U"
    ]:
        raise InputError(
            f"Several targets must all be numbers, but {listing(text)} holds text. Fit one at a time."
        )
    return np.column_stack(values).astype(float)


def _complete(
    column: Column, rows: np.ndarray, ids: np.ndarray, notes: list[str], *, nominal: bool = False
) -> np.ndarray:
    if (lacking := rows[column.absent()[rows]]).size:
        raise InputError(
            f"{quoted(column.name)} is missing in {column.table.places[lacking[0]]} of {column.table.source} "
            f"(for {listing(ids[lacking])}). Fill it in, or leave those examples out with --where."
        )
    return column.values(rows, notes, nominal=nominal)


def _ignored(table: Table | None, used: list[int]) -> tuple[str, ...]:
    if table is None:
        return ()
    columns = np.delete(np.arange(len(table.names)), np.array(used, int)).tolist()
    empty = [
        not table.names[c] and np.isnan(table.numbers[:, c]).all() and not table.words[:, c].any()
        for c in columns
    ]
    return tuple(
        table.names[c] or f"column {c + 1}" for c, skip in zip(columns, empty, strict=True) if not skip
    )
