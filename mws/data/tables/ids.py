"""Matches IDs however they are spelled, and finds them inside the names of files and columns."""

import collections
import itertools
from collections.abc import Callable, Sequence
from pathlib import PureWindowsPath

from mws.data.tables.names import key, vocabulary, words

_FILE_ENDINGS = vocabulary(
    "nii img hdr gii mgh mgz gz bz2 spc jdx dx dpt txt csv tsv dat asc bam sam cram fastq fq cel raw mzml"
)

_Hits = dict[int, str]  # the ID that stands in each name, by the name's index


def is_file_name(name: str) -> bool:
    return "." in name and name.rpartition(".")[2].lower() in _FILE_ENDINGS


def _stem(name: str) -> str:
    """Takes the folder and the format off a file's name."""
    name = PureWindowsPath(name).name if is_file_name(name) else name
    while is_file_name(name):
        name = name.rpartition(".")[0]
    return key(name)


def _bare(name: str) -> str:
    """R turns TCGA-01 into TCGA.01, and 1A into X1A."""
    text = " ".join(key(word) for word in words(name))
    return text[1:] if text[:1] == "x" and text[1:2].isdigit() else text


def look_up(ids: Sequence[str], cells: Sequence[str], within: bool = False) -> list[list[int]]:
    """Returns, for each ID, the rows of `cells` that spell it most closely, or else stand `within` it."""
    found: list[list[int]] = [[] for _ in ids]
    spellings: list[Callable[[str], str]] = [str, key, _stem, _bare]
    for spelling in spellings:
        rows = collections.defaultdict(list)
        for row, cell in enumerate(cells):
            if spelled := spelling(cell):
                rows[spelled].append(row)
        claimed = {row for hits in found for row in hits}  # "s1" has its own row, so "S1" is someone else
        found = [
            hits or [row for row in rows.get(spelling(name), ()) if row not in claimed]
            for hits, name in zip(found, ids, strict=True)
        ]
        if all(found):
            return found
    names = {i: name for i, name in enumerate(ids) if not found[i] and (within or is_file_name(name))}
    inside = max(
        (_rows_within(names, cells, split) for split in (_words, _letters_and_digits)),
        key=lambda rows: len({row for own in rows.values() for row in own}),
    )
    return [inside.get(index, rows) for index, rows in enumerate(found)]


def _words(name: str) -> list[str]:
    return _bare(name).split()


def _letters_and_digits(name: str) -> list[str]:
    return [key("".join(run)) for word in words(name) for _, run in itertools.groupby(word, str.isdigit)]


def _rows_within(
    names: dict[int, str], cells: Sequence[str], split: Callable[[str], list[str]]
) -> dict[int, list[int]]:
    """Finds sub-01 in both sub-01_pet.nii and sub-01/pet.nii. An unclear name gets several rows."""
    rows = collections.defaultdict(list)
    for row, cell in enumerate(cells if names else ()):
        rows[" ".join(split(cell))].append(row)
    places: dict[tuple[int, int], _Hits] = collections.defaultdict(dict)
    for index, name in names.items():
        path = PureWindowsPath(name)
        base = path.stem if path.suffix[1:].isdigit() else _stem(path.name)  # OPUS counts in the suffix
        levels = [split(part) for part in (*path.parts[-3:-1], base)]
        tokens = [token for level in levels for token in level]
        where = [(depth - len(levels), at) for depth, level in enumerate(levels) for at in range(len(level))]
        reached = 0
        for start in range(len(tokens)):
            stop = next(
                (end for end in range(len(tokens), start, -1) if " ".join(tokens[start:end]) in rows), 0
            )
            if stop > reached:
                places[where[start]][index], reached = " ".join(tokens[start:stop]), stop
    chosen = _telling([places[place] for place in sorted(places)], len(names))
    return {
        index: sorted({row for hits in chosen if index in hits for row in rows[hits[index]]})
        for index in names
    }


def _telling(places: list[_Hits], count: int) -> list[_Hits]:
    """Of the places in the names where IDs stand, from the left, keeps those that tell the names apart.

    The 1 of visit_1 or con_0001 is also subject 1's ID, but the subject's place has more different ones.
    """
    varying = [hits for hits in places if len(hits) < count or len(set(hits.values())) > 1] or places[-1:]
    if sum(map(len, varying)) == len({index for hits in varying for index in hits}):
        return varying
    best = max(varying, key=lambda hits: len(set(hits.values())))
    unique = [hits for hits in varying if len(set(hits.values())) == count]
    if len(unique) > 1:
        return unique
    # An inner number may outnumber the subjects too, as ten scans of three do, so it must be the outermost.
    outermost = next(hits for hits in varying if hits is best or len(hits) >= len(best))
    return [best] if unique or best is outermost else varying
