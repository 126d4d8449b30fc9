"""Decides whether a table's examples are its rows or its columns, and which columns."""

import collections
import difflib
from typing import Any

import numpy as np

from mws.data.dataset import Reading
from mws.data.messages import listing, quoted
from mws.data.tables.columns import select_columns
from mws.data.tables.header import without_totals
from mws.data.tables.ids import is_file_name, look_up
from mws.data.tables.join import namings
from mws.data.tables.names import AXIS_WORDS, NO_DIGITS, axis_of, key, runs_one_way, vocabulary, words
from mws.data.tables.table import Table
from mws.errors import InputError

_FEATURES = vocabulary("gene probe feature transcript protein metabolite otu asv mirna cpg entrez symbol ref")
_ANNOTATIONS = _FEATURES | vocabulary(
    "id name set length start end width chr chrom chromosome strand position row total mean sum basemean "
    "ensembl hugo hgnc probeset"
)


def oriented(table: Table, labels: Table | None, job: Reading) -> Table:
    """Returns the table with its examples as rows."""
    options, _, notes = job
    usable = ~table.is_padding
    usable[select_columns(table.names, options.ignore, "", table.source)] = False
    sheets = [] if labels is None else namings(labels, options)
    examples = _listed_columns(table, usable, [sheet.ids for sheet in sheets], options.transpose)
    first = _name_column(table, job)
    if not options.transpose:
        known = [name for sheet in sheets if sheet.certainty for name in sheet.ids]
        reason = "the labels name them" if examples is not None else _why_transposed(table, first, known, job)
        if not reason:
            return table
        notes.append(f"Read the examples from the columns of {table.source}, because {reason}.")
    table = without_totals(
        table, notes, () if job.model is None or job.model.names is None else job.model.names
    )
    if examples is None:
        examples = usable & ~table.is_text & ~np.isnan(table.numbers).all(axis=0)
        examples &= [column != first and not _annotates(table, column) for column in range(len(usable))]
    if aside := [name for c, name in enumerate(table.names) if name and not examples[c] and c != first]:
        notes.append(f"These columns are not examples: {listing(aside, 12)}.")
    if not examples.any():
        raise InputError(f"{table.source} has no column of numbers to take as an example. Drop --transpose.")
    return table.turned(None if first is None or examples[first] else first, np.flatnonzero(examples))


def _listed_columns(table: Table, usable: np.ndarray, sheets: list[list[str]], transpose: bool) -> Any:
    """Returns which columns one of a sample sheet's lists of IDs names, or None if it names the rows."""
    if not (sheets and table.headed) or len(table.names) > 200 + 20 * len(sheets[0]):
        return None
    names = np.where(usable, table.names, "").tolist()
    ids, listed = max(((ids, _spelling(names, ids)) for ids in sheets), key=lambda pair: len(pair[1]))
    uses = collections.Counter(listed.values())
    down = max(sum(map(bool, look_up(table.text(c).tolist(), ids))) for c in range(min(2, len(names))))
    # Columns numbered from 0 match any list of numbered examples.
    numbers = all(ids[row].isdecimal() for row in uses)
    unclear = down > len(uses) or (numbers and len(table) in (len(ids), down))
    if len(uses) < max(2, min(len(names) - 1, len(ids)) / 2) or (unclear and not transpose):
        return None
    if rivals := [name for name, row in listed.items() if uses[row] > 1 and not is_file_name(name)]:
        raise InputError(
            f"One ID of the labels is in several columns of {table.source}: {listing(rivals)}. Write the "
            "columns' whole names as the IDs, or leave the others out with --ignore."
        )
    spare = [name for row, name in enumerate(ids) if row not in uses]
    unlisted = [name for c, name in enumerate(names) if name and name not in listed and not table.is_text[c]]
    if slips := [name for name in unlisted if _is_named_like(name, listed, spare)]:
        unused = f" Their IDs {listing(spare)} match no column." if spare else ""
        raise InputError(
            f"The labels do not list {listing(slips)}, named like the other samples of {table.source}."
            f"{unused} Correct the IDs, or leave those columns out with --ignore."
        )
    return np.isin(names, list(listed))


def _spelling(names: list[str], ids: list[str]) -> dict[str, int]:
    """Returns the ID that each name spells or, among the IDs that no name spells, holds."""
    whole = {name: rows[0] for name, rows in zip(names, look_up(names, ids), strict=True) if rows}
    free = {row for row, name in enumerate(ids) if not name.isdecimal()} - {*whole.values()}
    held = zip(names, look_up(names, ids, within=True), strict=True)
    return whole | {name: rows[0] for name, rows in held if len(rows) == 1 and rows[0] in free}


def _is_named_like(name: str, listed: Any, spare: list[str]) -> bool:
    """Whether a name differs from a sample's only in its digits, in a few letters, or by a slip."""
    return bool(difflib.get_close_matches(name, spare, 1, 0.7)) or any(
        name.translate(NO_DIGITS).casefold() == other.translate(NO_DIGITS).casefold()
        or (len(name) == len(other) and sum(map(str.__eq__, name, other)) > 0.6 * len(name))
        for other in listed
    )


def _why_transposed(table: Table, first: int | None, ids: list[str], job: Reading) -> str | None:
    """`first` is the column that would name the inputs, and `ids` are those of the labels."""
    options, model, _ = job
    row_names = [] if first is None else table.text(first).tolist()
    if model is not None and model.names is not None:
        if len(set(model.names.tolist()).intersection(table.names)) > model.size / 2:
            return None
        known = set(map(key, model.names.tolist()))
        if len(known & set(map(key, row_names))) > max(2, len(known & set(map(key, table.names)))):
            return "its rows have the model's input names"
    for target in options.target:
        if (column := table.find(target)) is not None:
            return "its header is the target" if column == 0 and _header_is_labels(table) else None
        if key(target) in map(key, row_names):
            return f"{quoted(target)} is one of its rows"
    if first is None or (options.id and table.find(options.id) is not None):
        return None
    if _names_axis(table, first):
        return f"{quoted(table.names[first])} runs down its rows"
    if model is not None and model.transposed and model.names is None and len(table) == model.size:
        return "it has a row for each of the model's inputs"
    if options.inputs or (options.target and options.labels is None) or any(look_up(row_names[:50], ids)):
        return None
    axis, heading = axis_of(row_names), axis_of(table.names[1:])
    if axis is not None and axis.min() >= 100 and (heading is None or heading.min() <= 1):
        like_ids = np.ptp(axis) == len(axis) - 1  # they go up in ones
        if len(axis) >= max(0 if model else 20, len(table.names) * (10 if like_ids else 1) - 1):
            return f"its first column runs like wavelengths, from {row_names[0]}"
    tall = len(table) > max(200, 5 * len(table.names)) and len(table.names) > 5 and not options.target
    if model is None and (tall or _names_features(table.names[first])):
        unmatched = " No IDs of the labels match its header." * (options.labels is not None)
        raise InputError(
            f"The rows of {table.source} ({listing(row_names, 3)}) look like inputs.{unmatched} Pass "
            "--transpose if the examples are its columns; if they are its rows, name their column with --id."
        )
    return None


def _nouns(name: str) -> set[str]:
    """Returns a name's words, with 'Genes' and 'GeneID' as 'gene'."""
    return {word.removesuffix("s").removesuffix("id") or "id" for word in words(name)}


def _names_features(name: str) -> bool:
    return bool(_nouns(name) & _FEATURES) and _nouns(name) <= _ANNOTATIONS


def _annotates(table: Table, column: int) -> bool:
    """Whether a column of numbers describes the rows, as a gene's length does, and is no example."""
    nouns = _nouns(table.names[column])
    return bool(nouns and nouns <= _ANNOTATIONS) or _names_axis(table, column) or table.counts_rows(column)


def _names_axis(table: Table, column: int) -> bool:
    name = table.names[column].lower().replace("m/z", "mz")
    return not AXIS_WORDS.isdisjoint(words(name)) and _runs_down(table, column)


def _runs_down(table: Table, column: int) -> bool:
    values = table.numbers[:, column]
    return runs_one_way(values[~np.isnan(values)], slack=0.02) and not table.counts_rows(column)


def _name_column(table: Table, job: Reading) -> int | None:
    """Returns the column that would name the inputs, were they the rows."""
    texts = np.flatnonzero(table.is_text).tolist()
    if job.model is not None and (known := job.model.names) is not None and len(texts) > 1:
        return max(texts[:8], key=lambda column: np.isin(table.text(column), known).sum())
    column = int(table.counts_rows(0) and not _names_features(table.names[0]))
    if column < len(table.names) - 1:
        worded = table.is_text[column] or table.words[:, column].sum() > table.words[:, -1].sum()
        rising = len(table) > 7 and _runs_down(table, column) and not _runs_down(table, column + 1)
        if worded or rising or not table.names[column] or _annotates(table, column):
            return column
    return texts[0] if texts else 0 if table.counts_rows(0) else None


def _header_is_labels(table: Table) -> bool:
    """Whether the first row is the target, with its name in the corner over the names of the inputs."""
    header, named = table.names[1:], table.is_text[0] or _runs_down(table, 0)
    if len(header) < 4 or not named or len(set(table.text(0))) < len(table) or "" in header:
        return False
    values = table.turned(0, np.arange(1, len(table.names))).numbers[:, 0]
    if 1 < (distinct := len(set(header))) <= len(header) / 2:
        return not runs_one_way(values[:distinct]) or distinct < 8  # blocks on one axis repeat names too
    return bool(np.isfinite(values).all() and (values % 1).any() and not runs_one_way(values, slack=0.1))
