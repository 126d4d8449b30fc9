"""Decides whether a table's examples are its rows or its columns."""

import re

import numpy as np

from mws.data.columns import select_columns
from mws.data.ids import label_keys
from mws.data.layout import Layout
from mws.data.messages import listing, quoted
from mws.data.names import axis_of, bare, key, runs_one_way
from mws.data.options import ReadOptions
from mws.data.table import Table
from mws.errors import InputError

_AXIS = re.compile(
    r".*\b(wave ?(length|number)s?|raman|shift|nm|cm-1|1/cm|m/?z|ppm|lambda|wl|freq\w*|hz)\b.*|λ.*"
)
_FEATURE = re.compile(
    r"(gene|probe|feature|transcript|protein|metabolite|otu|asv|mirna|cpg|ensembl|entrez|hugo|hgnc|symbol)"
    r"s?[ .]?(set|gene)?[ .]?(id|name|symbol)?s?|id ref|#otu id"
)
_FEATURE_ID = re.compile(r"ENS[A-Z]*[GT]\d{6}.*|.*_at|ILMN_\d+|cg\d{8}|A_\d+_P\d+|gene.?\d+|probe.?\d+", re.I)
_SAMPLE_ID = re.compile(
    r"(s|sample|patient|subject|sub|mouse|gsm|[sed]rr|tcga)[ _.-]?\d+.*|.*rep[ _.-]?\d+", re.I
)
_ANNOTATION = re.compile(
    r"(gene )?(length|start|end|width)|chr\w*|strand|position|basemean|(row )?(total|mean|sum)"
)
_LEADING = 8  # the columns that may name a row


def oriented(
    table: Table, options: ReadOptions, labels: Table | None, model: Layout | None, notes: list[str]
) -> Table:
    """Returns the table with its examples as rows."""
    if not options.transpose:
        if not (reason := _why_transposed(table, options, labels, model)):
            return table
        notes.append(f"Read the examples from the columns of {table.source}, because {reason}.")
    name_column = _name_column(table, model)
    examples = ~table.is_text & ~np.isnan(table.numbers).all(axis=0)
    for column, name in enumerate(map(key, table.names)):
        describes = _AXIS.fullmatch(name) and _is_axis(table, column)
        if describes or _FEATURE.fullmatch(name) or _ANNOTATION.fullmatch(name) or table.counts_rows(column):
            examples[column] = False
    examples[select_columns(table, options.ignore, None)] = False
    aside = [
        name
        for column, name in enumerate(table.names)
        if name and not examples[column] and column != name_column
    ]
    if name_column is not None:
        examples[name_column] = False
    if aside:
        notes.append(f"These columns are not examples: {listing(aside)}.")
    if not examples.any():
        raise InputError(f"{table.source} has no column of numbers to take as an example. Check --transpose.")
    return table.turned(name_column, np.flatnonzero(examples))


def _why_transposed(
    table: Table, options: ReadOptions, labels: Table | None, model: Layout | None
) -> str | None:
    first = _name_column(table, model)
    if model is not None and model.names is not None:
        known = set(model.names.tolist())
        across = sum(name in known for name in table.names)
        if across > len(known) / 2 or first is None:
            return None
        known = set(map(key, known))
        down, across = (len(known & set(map(key, names))) for names in (table.text(first), table.names))
        return "its rows have the model's input names" if down > max(across, len(known) / 2) else None
    if labels is not None and _header_holds_ids(table, labels):
        return f"its header has the IDs of {labels.source}"
    for target in options.target:
        if (column := table.find(target)) is not None:
            return (
                f"its header is the row {quoted(target)}"
                if column == 0 and _header_is_labels(table)
                else None
            )
        if first is not None and key(target) in map(key, table.text(first)):
            return f"{quoted(target)} is one of its rows"
    if first is None or options.inputs or (options.id and table.find(options.id) is not None):
        return None
    name = key(table.names[first])
    if _AXIS.fullmatch(name) and _is_axis(table, first):
        return f"{quoted(table.names[first])} runs down its rows"
    if model is not None:
        return (
            "it has one row for each of the model's inputs"
            if model.transposed and len(table) == model.size
            else None
        )
    if options.target and labels is None:
        return None  # that the target is missing is the plainer fault
    row_names = table.text(first)[:50].tolist()
    if labels is not None and set(map(key, row_names)) & label_keys(labels):
        return None
    longer = len(table) >= len(table.names) - 1
    if longer and _looks_like_wavelengths(table, first):
        return f"its first column runs like wavelengths, from {row_names[0]}"
    samples = longer and sum(bool(_SAMPLE_ID.fullmatch(name)) for name in table.names) > 0.8 * max(
        3, len(table.names) - 1
    )
    features = (
        _FEATURE.fullmatch(name) or np.mean([bool(_FEATURE_ID.fullmatch(row)) for row in row_names]) > 0.8
    )
    tall = len(table) > max(200, 5 * len(table.names)) and len(table.names) > 5 and not options.target
    if features or tall or samples:
        unmatched = (
            ""
            if labels is None
            else f" No IDs in {labels.source} match its header, {listing(table.names[1:], 3)}."
        )
        raise InputError(
            f"The rows of {table.source} ({listing(row_names[:3])}, ...) look like inputs, not "
            f"examples.{unmatched} Pass --transpose if the examples are its columns; if they are its rows, "
            "name their column with --id."
        )
    return None


def _name_column(table: Table, model: Layout | None) -> int | None:
    """Returns the column that would name the inputs, were they the rows."""
    leading = range(min(_LEADING, len(table.names) - 1))
    texts = [column for column in leading if table.is_text[column]]
    if model is not None and model.names is not None and len(texts) > 1:
        known = model.names
        return max(texts, key=lambda column: np.isin(table.text(column), known).sum())
    for column in leading:
        name = key(table.names[column])
        if table.counts_rows(column) and column == 0 and not _FEATURE.fullmatch(name):
            continue
        named = name in ("", "id", "name") or _FEATURE.fullmatch(name) or _AXIS.fullmatch(name)
        if named or table.words[:, column].sum() > table.words[:, -1].sum() or table.is_text[column]:
            return column
        if _is_axis(table, column) and len(table) > 7 and not _is_axis(table, column + 1):
            return column
        break
    if table.is_text.any():
        return int(np.argmax(table.is_text))
    return 0 if table.counts_rows(0) else None


def _is_axis(table: Table, column: int) -> bool:
    values = table.numbers[~table.words[:, column], column]
    return runs_one_way(values[~np.isnan(values)]) and not table.counts_rows(column)


def _looks_like_wavelengths(table: Table, column: int) -> bool:
    """IDs go up in ones, and a sorted measurement in uneven steps."""
    values = table.numbers[:, column]
    if (
        len(values) < 20
        or not runs_one_way(values)
        or values.min() < 100
        or (table.headed and axis_of(table.names[1:] or [""]) is not None)
    ):
        return False
    steps = np.abs(np.diff(values))
    return bool(steps.max() < 3 * steps.min() and (steps.min() != 1 or len(values) > 10 * len(table.names)))


def _header_holds_ids(table: Table, labels: Table) -> bool:
    if not table.headed or len(table.names) > 20 * len(labels):
        return False
    known = label_keys(labels)
    # R's inputs X1, X2, ... are not the examples 1, 2, ...
    shared = [
        name
        for name in map(key, table.names)
        if name in known or (bare(name) in known and not name[1:].isdecimal())
    ]
    if all(name.isdecimal() for name in shared) and len(table) == len(labels):
        return False  # columns numbered from 0 match any list of numbered examples
    down = max(len(known & set(map(key, table.text(column)))) for column in range(min(2, len(table.names))))
    return len(shared) >= max(2, min(len(table.names) - 1, len(labels)) / 2) and (
        len(shared) > down or not any(name.isdecimal() for name in shared)
    )


def _header_is_labels(table: Table) -> bool:
    """Whether the first row is the target, with its name in the corner over the names of the inputs."""
    header = table.names[1:]
    if len(header) < 4 or len(set(table.text(0))) < len(table):
        return False
    if table.is_text[0] or _is_axis(table, 0):
        if len(set(header)) <= len(header) / 2 and len(set(header)) > 1 and "" not in header:
            return True
        values = table.turned(0, np.arange(1, len(table.names))).numbers[:, 0]
        return bool(np.isfinite(values).all() and (values % 1).any() and not runs_one_way(values))
    return False
