"""Genomics' own text formats: GEO series matrices, which hold their samples' labels, and CLS files."""

import dataclasses

import numpy as np

from mws.data.tables.grids import Grid, split_lines
from mws.data.tables.header import table_from_grid
from mws.data.tables.table import Table, table_from_columns
from mws.errors import InputError

_BEGIN, _END = "!series_matrix_table_begin", "!series_matrix_table_end"


def is_series_matrix(lines: list[str]) -> bool:
    return bool(lines) and lines[0][:20].lstrip('"').lower().startswith(("!series_", "!sample_"))


def read_classes(source: str, lines: list[str]) -> Table:
    """Reads a CLS file: its counts, its classes' names, and each sample's class by name or from 0."""
    parts = [line.replace("#", " ").split() for line in lines if line.strip()]
    if len(parts) < 3:
        raise InputError(f"{source} lacks the three lines of a CLS file. Give the labels as a CSV.")
    names, cells = parts[1], [cell for line in parts[2:] for cell in line]
    if parts[0] != ["numeric"] and not set(cells) <= set(names):
        codes = list(dict.fromkeys(cells))  # other codes take the names in order of appearance
        codes = sorted(codes, key=int) if set(codes) == set(map(str, range(len(codes)))) else codes
        cells = [dict(zip(codes, names, strict=False)).get(cell, cell) for cell in cells]
    table = table_from_columns(source, [("class", cells)], len(cells))
    return dataclasses.replace(table, headed=False, originals={})


def read_series_matrix(source: str, lines: list[str]) -> tuple[Table | None, Table]:
    """Returns the expression table with samples as rows, if the file has values, and the samples' labels."""
    grid = split_lines(source, lines, "\t")
    marks = [line.split("\t", 1)[0].strip().lower() for line in grid.lines]
    if _BEGIN not in marks or _END not in marks:
        raise InputError(
            f"{source} is a GEO series matrix that is cut short: {_END} is missing. Download it again."
        )
    begin, end = marks.index(_BEGIN) + 1, marks.index(_END)
    samples = grid.lines[begin].rstrip().split("\t")[1:]
    columns = {"geo_accession": samples} | _sample_fields(source, grid.lines[:begin], len(samples))
    labels = table_from_columns(source, list(columns.items()), len(samples))
    places = np.array([f"sample {sample}" for sample in samples])
    labels = dataclasses.replace(labels, places=places, originals={})
    if end - begin < 2:
        return None, labels
    table = table_from_grid(
        Grid(source, grid.lines[begin:end], grid.numbers[begin:end]), ["ID_REF"], None, []
    )
    return table.turned(0, np.arange(1, len(table.names))), labels


def _sample_fields(source: str, lines: list[str], count: int) -> dict[str, list[str]]:
    """Characteristics go by each cell's own key, since GEO does not keep one key to a line."""
    traits: dict[str, list[str]] = {}
    others: dict[str, list[str]] = {}
    for line in lines:
        field, *cells = line.split("\t")
        if not field.startswith("!Sample_"):
            continue
        if len(cells) < count:
            raise InputError(
                f"{field} in {source} has {len(cells)} values for {count} samples. Download it again."
            )
        field = field.removeprefix("!Sample_")
        if not field.startswith("characteristics"):
            others.setdefault(field, cells[:count])
            continue
        channel = "" if field.endswith("ch1") else field.removeprefix("characteristics")
        for sample, cell in enumerate(cells[:count]):
            name, colon, value = cell.partition(":")
            name, value = (name.strip() + channel, value) if colon else (field, cell)
            while value and traits.setdefault(name, [""] * count)[sample]:
                name += "+"  # the same key again for this sample
            if value:
                traits[name][sample] = value.strip()
    return traits | {name: cells for name, cells in others.items() if name not in traits}
