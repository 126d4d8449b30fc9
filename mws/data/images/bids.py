"""What the names of fMRI runs say, and the files that go with them: events and repetition times."""

import itertools
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mws.data.images.scans import Scan
from mws.data.messages import counted, decoding, listing
from mws.data.tables.names import words
from mws.errors import InputError

_SUBJECT = re.compile(r"(?<![a-z])(sub-[a-z\d]+|(?:subj?|subject|participant)[-_]?\d+)", re.I)
_SECONDS = {8: 1.0, 16: 1e-3, 24: 1e-6}  # by NIfTI's codes
_LONGEST_TR = 30  # seconds; more is a time in another unit


def entities(path: str | Path) -> set[tuple[str, str]]:
    """Returns the key-value pairs in a BIDS name, in which run-01 is run-1."""
    parts = (part.partition("-") for part in Path(path).name.partition(".")[0].split("_"))
    return {(name, value.lstrip("0")) for name, dash, value in parts if dash}


def subject_of(path: str | Path) -> str | None:
    """Returns the subject that a file's name gives, or else the nearest of its folders."""
    found = (_SUBJECT.search(part) for part in reversed(Path(path).absolute().parts))
    return next((match[0] for match in found if match), None)


def pair_events(runs: Sequence[str], events: Sequence[Path], notes: list[str]) -> list[Path]:
    """Returns each run's file of events: as in BIDS, the one that shares the most of its name."""
    if len(runs) == len(events) == 1:
        return list(events)
    named = [(entities(path), path) for path in events]
    alike = len({frozenset(pairs) for pairs, _ in named}) == 1
    if len(events) > 1 and (alike or not any(map(entities, runs))):
        return _pair_in_order(runs, events, notes)
    paired = []
    for run in runs:
        own, subjects = entities(run), (None, subject_of(run))
        fitting = sorted(
            (len(pairs), path) for pairs, path in named if pairs <= own and subject_of(path) in subjects
        )
        best = [path for shared, path in fitting if shared == fitting[-1][0]]
        if len(best) != 1:
            found = f"both {best[0]} and {best[1]} fit" if best else f"none of {listing(events, 3)} fits"
            raise InputError(
                f"The run {run} needs one file of events, but {found} its name. Name them as BIDS does, or "
                "list each run and its events in two columns of a table, given as --images and --events."
            )
        paired.append(best[0])
    if len(set(paired)) < len(runs):
        notes.append(f"The {counted(len(runs), 'run')} share {counted(len(set(paired)), 'file')} of events.")
    return paired


def _pair_in_order(runs: Sequence[str], events: Sequence[Path], notes: list[str]) -> list[Path]:
    """Other names pair up in order, if the numbers or words that tell them apart agree."""

    def numbers(paths: Sequence[str | Path]) -> set[tuple[int, ...]]:
        found = [
            [int("".join(run)) for digits, run in itertools.groupby(str(path), str.isdigit) if digits]
            for path in paths
        ]
        return {column for column in zip(*found, strict=False) if len(set(column)) > 1}

    def own_words(paths: Sequence[str | Path]) -> list[set[str]]:
        found = [set(words(str(path))) for path in paths]
        return [own - set.intersection(*found) for own in found]

    told_apart = numbers(runs) or all(map(set.intersection, own_words(runs), own_words(events)))
    if len(runs) != len(events) or numbers(runs) != numbers(events) or not told_apart:
        raise InputError(
            f"The names of the runs ({listing(runs, 2)}) and of the events ({listing(events, 2)}) do not "
            "pair up. List each run and its events in two columns of a table, given as --images and --events."
        )
    notes.append(f"Paired the runs with their events in order, from {runs[0]} with {events[0]}.")
    return list(events)


def repetition_time(scan: Scan, notes: list[str]) -> tuple[float, list[Path]]:
    """Returns the seconds between volumes, from a JSON sidecar or else the header, and the sidecars read."""
    seconds, read = _in_header(scan), []
    for sidecar in _sidecars(Path(scan.name).absolute()):
        read.append(sidecar)
        with decoding(sidecar, "JSON", "Correct it, or give the repetition time with --tr."):
            if stated := float(json.loads(sidecar.read_bytes()).get("RepetitionTime", 0)):
                if seconds and abs(stated - seconds) > 0.01:
                    notes.append(f"Took a repetition time of {stated:g} s from JSON, not the header's.")
                seconds = stated
                break
    if not 0 < seconds <= _LONGEST_TR:
        fault = f"a repetition time of '{seconds:g}' s" if seconds else "no repetition time"
        raise InputError(
            f"{scan.name} has {fault}, in its header or in a JSON file beside it. Give it in seconds with "
            "--tr."
        )
    return seconds, read


def _in_header(scan: Scan) -> float:
    header: Any = getattr(scan.image, "header", None)
    if hasattr(scan.image, "nifti_header"):
        return float(getattr(scan.image.header.get_axis(0), "step", 0))
    if not hasattr(header, "get_zooms") or len(zooms := header.get_zooms()) < 4:
        return 0
    step = float(str(zooms[3]))  # float32 holds 0.72 as 0.72000003
    if "goodRASFlag" in header:
        return step / 1000
    unit = _SECONDS.get(int(header.get("xyzt_units", 0)) & 56)
    return step * unit if unit else step * (step != 1)  # 1 with no unit is what writers leave there


def _sidecars(run: Path) -> list[Path]:
    """Returns the run's own JSON file, then those that it inherits from its BIDS data set, nearest first."""
    own = run.with_name(run.name.removesuffix(".gz").rpartition(".")[0] + ".json")
    roots = [folder for folder in run.parents[:5] if (folder / "dataset_description.json").exists()]
    folders = run.parents[: run.parents.index(roots[0]) + 1 if roots else 1]
    shared = (sorted(folder.glob("*bold.json"), key=lambda path: -len(entities(path))) for folder in folders)
    inherited = [path for paths in shared for path in paths if entities(path) <= entities(run)]
    return [own] * own.is_file() + inherited
