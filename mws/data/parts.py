"""Named sets of inputs: an atlas's regions, gene sets, or bands of a spectrum."""

import collections
import numbers
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mws.data.frames import is_image
from mws.data.images.atlases import Atlas, read_atlas, region_numbers
from mws.data.layout import Layout
from mws.data.messages import counted, listing, quoted
from mws.data.tables.grids import read_lines
from mws.data.tables.legends import read_legend
from mws.data.tables.names import key
from mws.data.tables.paths import is_image_path, is_path, real_paths
from mws.errors import InputError


class Parts(NamedTuple):
    """Parts may overlap, and none is empty."""

    numbers: np.ndarray  # (parts,): an atlas's integers, or places from 1
    names: list[str]
    columns: list[np.ndarray]  # each part's inputs, ascending
    notes: tuple[str, ...] = ()
    files: tuple[str, ...] = ()  # that were read


def read_parts(given: Any, names: Any, layout: Layout) -> Parts:
    """Divides a study's inputs into named parts.

    Args:
        given: an atlas, as a path or a nibabel image; a .gmt file of gene sets; a number of equal bands; a
            dict from each part's name to its inputs' names or indices; or integers (inputs,). In an atlas
            and in such integers, 0 means no part.
        names: None, or the names of an atlas's regions: a table's path, a frame, a dict or a list.
        layout: the inputs.

    Returns:
        The parts that hold any input. Their `notes` name the others.
    """
    notes: list[str] = []
    text = str(given).strip() if is_path(given) or isinstance(given, numbers.Number) else ""
    if is_image(given) or is_image_path(given):
        parts = _regions(read_atlas(given, layout, notes), names, notes)
    elif not text and not isinstance(given, Mapping):
        parts = _regions(_listed_regions(given, layout, notes), names, notes)
    elif names is not None:
        raise InputError("A table of names belongs to an atlas, and these parts have their own. Drop it.")
    elif isinstance(given, Mapping):
        parts = _sets(list(given.items()), "The dict of parts", layout, notes)
    elif text.lower().removesuffix(".gz").endswith(".gmt"):
        sets = _gene_sets(Path(text).expanduser(), notes)
        parts = _sets(sets, text, layout, notes)._replace(files=(text,))
    else:
        parts = _bands(text, layout)
    return parts._replace(notes=tuple(notes), files=real_paths(*parts.files, names))


def _listed_regions(given: Any, layout: Layout, notes: list[str]) -> Atlas:
    values = np.asarray(given)
    if values.dtype.kind not in "biuf" or values.shape not in ((layout.size,), layout.shape):
        raise InputError(
            f"The parts are {values.dtype} of shape {values.shape}. Give a whole number for each of the "
            f"{counted(layout.size, 'input')}, or a dict from each part's name to its inputs."
        )
    values = region_numbers(values, "The array of parts")
    regions = values if values.shape == (layout.size,) else layout.from_volume(values)
    if outside := np.sum(regions == 0):
        notes.append(f"0 means no part, so {counted(outside, 'input')} belong to none.")
    return Atlas(regions, np.setdiff1d(values, [0]), {}, [])


def _regions(atlas: Atlas, names: Any, notes: list[str]) -> Parts:
    legend = atlas.names if names is None else read_legend(names, atlas.numbers, "region", notes)
    titles = np.array([legend.get(number) or f"region {number}" for number in atlas.numbers.tolist()])
    order = np.argsort(atlas.regions, kind="stable")
    starts, stops = (np.searchsorted(atlas.regions[order], atlas.numbers, side) for side in ("left", "right"))
    held = stops > starts
    if not held.any():
        raise InputError("No region of the atlas has an input inside the mask. Give another atlas or mask.")
    if not held.all():
        notes.append(
            f"Left out {counted(np.sum(~held), 'region')} with no input inside the mask: "
            f"{listing(titles[~held], 20)}."
        )
    columns = [order[start:stop] for start, stop in zip(starts[held], stops[held], strict=True)]
    return Parts(atlas.numbers[held], titles[held].tolist(), columns, files=tuple(atlas.files))


def _bands(text: str, layout: Layout) -> Parts:
    if not (text.isascii() and text.isdecimal() and int(text)):
        raise InputError(
            f"--parts is {quoted(text)}. Give an atlas image, a .gmt file of gene sets, or a whole number of "
            "bands from 1."
        )
    if int(text) > layout.size:
        raise InputError(
            f"--parts asks for {quoted(text)} bands, but there are only {counted(layout.size, 'input')}. "
            f"Give at most {layout.size}."
        )
    columns, titles = np.array_split(np.arange(layout.size), int(text)), layout.titles
    ends = ([titles[band[0]], titles[band[-1]]][: len(band)] for band in columns)
    return Parts(np.arange(len(columns)) + 1, [" to ".join(map(str, pair)) for pair in ends], columns)


def _gene_sets(path: Path, notes: list[str]) -> list[tuple[str, list[str]]]:
    """A line of a GMT file has a name, a description and then genes, which Enrichr follows with weights."""
    sets = []
    for number, line in enumerate(read_lines(path, None, notes), 1):
        name, *cells = (cell.strip().strip('"') for cell in line.split("\t"))
        if name and not name.startswith("#"):
            if not cells:
                raise InputError(
                    f"Line {number} of {path}, {quoted(line)}, has no tabs. Write a set's name, a "
                    "description and its genes, with a tab after each."
                )
            sets.append((name, [cell.removesuffix(",1.0") for cell in cells[1:] if cell]))
    return sets


def _sets(sets: list[tuple[Any, Any]], source: str, layout: Layout, notes: list[str]) -> Parts:
    exact, spelled = collections.defaultdict(list), collections.defaultdict(list)
    members = [list(some) if isinstance(some, Iterable) and not is_path(some) else [some] for _, some in sets]
    wanted = dict.fromkeys(member for some in members for member in some if isinstance(member, str))
    if wanted and layout.titles.dtype.kind != "U":
        raise InputError(
            f"{source} lists inputs by name, but these inputs have none. Read them from a table with a "
            "header, or give an atlas or a number of bands."
        )
    for column, name in enumerate(layout.titles.tolist() if wanted else ()):  # a gene may have several probes
        exact[name].append(column)
        spelled[key(name)].append(column)
    found = {name: exact.get(name) or spelled.get(key(name), []) for name in wanted}
    columns = [
        _columns(name, some, found, layout.size) for (name, _), some in zip(sets, members, strict=True)
    ]
    names, held = np.array([str(name) for name, _ in sets]), np.flatnonzero(list(map(len, columns)))
    if not held.size:
        raise InputError(
            f"{source} names none of the inputs: it has {listing(list(wanted), 4) or 'no members'}, and they "
            f"are {listing(layout.titles, 4)}. Give sets that use the same kind of name."
        )
    if unknown := [name for name in wanted if not found[name]]:
        notes.append(
            f"{source} has {counted(len(unknown), 'unknown name')} among its {len(wanted):,}, which no input "
            f"has: {listing(unknown)}."
        )
    if len(empty := np.delete(names, held)):
        notes.append(f"Left out {counted(len(empty), 'set')} with no known input: {listing(empty, 20)}.")
    return Parts(held + 1, names[held].tolist(), [columns[index] for index in held])


def _columns(name: Any, members: list[Any], found: dict[str, list[int]], size: int) -> np.ndarray:
    if len(members) == size and all(isinstance(member, bool | np.bool_) for member in members):
        return np.flatnonzero(members)
    columns: list[Any] = []
    for member in members:
        if isinstance(member, str):
            columns += found[member]
        elif np.ndim(member) == 0 and np.asarray(member).dtype.kind in "iu" and 0 <= member < size:
            columns.append(member)
        else:
            raise InputError(
                f"The part {quoted(name)} holds {quoted(member)}. Give the inputs' names, or their indices "
                f"from 0 to {size - 1}."
            )
    return np.unique(np.array(columns, int))
