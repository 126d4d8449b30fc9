"""Task fMRI: one example for each block or trial of 4-D runs."""

import collections
import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mws.data.dataset import Reading
from mws.data.images.bids import pair_events, repetition_time, subject_of
from mws.data.images.scans import Scan, open_scans, volume_ids
from mws.data.images.source import scans_source
from mws.data.messages import counted, listing
from mws.data.options import ReadOptions
from mws.data.tables.columns import names_an_id
from mws.data.tables.ids import is_file_name
from mws.data.tables.labels import positions
from mws.data.tables.listed import listed_files, locate
from mws.data.tables.names import NO_DIGITS, key
from mws.data.tables.opening import open_table
from mws.data.tables.paths import natural_order
from mws.data.tables.source import Source
from mws.data.tables.table import Table, table_from_columns
from mws.errors import InputError

_LAG = 5.0  # seconds: the haemodynamic response peaks about then
_SUBJECT_COLUMNS = ("subject", "subject id", "participant id", "participant", "sub", "subj")


class _Events(NamedTuple):
    """The events of one file of volumes."""

    table: Table
    runs: np.ndarray  # (events,) the run of each, from 0, where the file holds several
    windows: tuple[np.ndarray, ...]  # for each run, (events, volumes) bool


def events_source(files: Any, listing_table: Table | None, folder: Path, job: Reading) -> Source:
    """`listing_table` has a row for each run, if a table lists them. Paths are relative to `folder`."""
    options, model, notes = job
    lag = model.lag if model else _LAG if options.lag is None else options.lag
    if lag is None:
        raise InputError("The model was fitted on whole images, not on the events of runs. Drop --events.")
    scans, remarks = open_scans(files), list[str]()
    if listing_table is not None and len(scans) != len(listing_table):
        raise InputError(f"{listing_table.source} lists a run twice in a row. Give each run one row.")
    paths = _event_files(scans, listing_table, folder, job)
    timings = [(options.tr, []) if options.tr else repetition_time(scan, remarks) for scan in scans]
    events = [
        _read_events(path, scan, seconds, lag, options, remarks)
        for path, scan, (seconds, _) in zip(paths, scans, timings, strict=True)
    ]
    scans = [dataclasses.replace(scan, windows=own.windows) for scan, own in zip(scans, events, strict=True)]
    owner = np.repeat(np.arange(len(scans)), [scan.examples for scan in scans])
    times = " or ".join(dict.fromkeys(f"{seconds:g}" for seconds, _ in timings))
    notes += dict.fromkeys(remarks)
    notes.append(
        f"Each of {counted(len(owner), 'event')} is the mean of its volumes, {lag:g} s later, at a "
        f"repetition time of {times} s. Each run was first detrended and standardised, voxel by voxel."
    )
    table, defaults = _labels(scans, events, listing_table, owner, job)
    source = scans_source(scans, job._replace(options=dataclasses.replace(options, lag=lag)))
    return dataclasses.replace(
        source,
        table=table,
        extra=None if listing_table is None else listing_table.take(owner),
        paths=np.array([scan.name for scan in scans])[owner],
        defaults={} if model else defaults,
        files=[*source.files, *map(str, paths), *(str(path) for _, read in timings for path in read)],
    )


def _event_files(scans: list[Scan], table: Table | None, folder: Path, job: Reading) -> list[Path]:
    given = str(job.options.events)
    if table is not None and (columns := positions(table, [given])):
        return listed_files(table, table.text(columns[0])[:, None], np.arange(len(table)), folder)
    for root in (Path(given).expanduser(), folder / given):
        if root.is_dir() and any(root.rglob("*events.tsv")):
            given = str(root.absolute() / "**" / "*events.tsv")
            break
    return pair_events([scan.name for scan in scans], locate(given, folder, table), job.notes)


def _read_events(
    path: Path, scan: Scan, seconds: float, lag: float, options: ReadOptions, notes: list[str]
) -> _Events:
    asked = ReadOptions(target=("onset",), decimal=options.decimal or "point", encoding=options.encoding)
    table = open_table(path, asked, notes)[0]
    if table is None or len(columns := positions(table, ["onset", "duration"])) < 2:
        raise InputError(f"{path} lacks a column 'onset' or 'duration'. Give both in seconds, as BIDS does.")
    onsets, durations = table.numbers[:, columns].T
    durations = np.where(np.isnan(durations) & ~table.words[:, columns[1]], 0, durations)  # "n/a"
    for column, sound in zip(columns, (np.isfinite(onsets), durations >= 0), strict=True):
        if not sound.all():
            raise InputError(f"{table.cell(int(np.argmin(sound)), column)}. Write a time in seconds there.")
    runs, volumes, onsets = _runs_within(table, scan, onsets, seconds)
    length = volumes * seconds
    if (late := (onsets >= length) | (onsets + durations > length + seconds)).any():
        row = int(np.argmax(late))
        raise InputError(
            f"The event in {table.places[row]} of {path} ends at '{onsets[row] + durations[row]:g}' s, but "
            f"its run in {scan.name} ends at {length:g} s ({counted(volumes, 'volume')} of {seconds:g} s). "
            "Write times in seconds from the run's start, remove the event, or correct --tr."
        )
    times, starts = np.arange(volumes), (onsets + lag)[:, None] / seconds - 1e-6
    stops = starts + durations[:, None] / seconds
    # A brief trial may fall between two volumes, and takes the nearer.
    windows = ((times >= starts) & (times < stops)) | (times == np.rint((starts + stops) / 2))
    if not (seen := windows.any(axis=1)).all():
        notes.append(
            f"Left out {listing(table.places[~seen])} of {path}, whose response lies outside the run."
        )
    if not seen.any() or volumes < 3:
        raise InputError(f"No event of {path} has its response in {scan.name}. Give the whole 4-D run.")
    rows = np.flatnonzero(seen)[np.argsort(runs[seen], kind="stable")]
    by_run = tuple(windows[seen & (runs == run)] for run in range(runs.max() + 1))
    return _Events(table.take(rows), runs[rows], by_run)


def _runs_within(table: Table, scan: Scan, onsets: np.ndarray, seconds: float) -> tuple[np.ndarray, int, Any]:
    """A column 'run' divides a file into equal runs. Returns each event's, their length and its onset."""
    column = table.find("run")
    if column is None or len(set(table.text(column))) == 1:
        return np.zeros(len(table), int), scan.count, onsets
    names = table.text(column)
    if np.isfinite(table.numbers[:, column]).all():
        names = table.numbers[:, column]
    order = list(dict.fromkeys(names) if names.dtype.kind == "U" else np.unique(names))
    if names.dtype.kind == "U" and len({name.translate(NO_DIGITS) for name in order}) == 1:
        order.sort(key=lambda name: natural_order(Path(name)))
    elif names.dtype.kind == "U" and np.sum(names[1:] != names[:-1]) >= len(order):
        raise InputError(
            f"The rows of {table.source} mix the runs {listing(order)}, so nothing shows their order in "
            f"{scan.name}. Number the runs, or list the events run by run."
        )
    runs, (volumes, spare) = np.array([order.index(name) for name in names]), divmod(scan.count, len(order))
    restarted = onsets.max() < volumes * seconds
    if spare or not (restarted or np.array_equal(onsets // (volumes * seconds), runs)):
        raise InputError(
            f"{table.source} names {len(order)} runs, which are not equal parts of the {scan.count:,} "
            f"volumes of {scan.name}. Save each run and its events in files of their own, or correct --tr."
        )
    return runs, volumes, onsets if restarted else onsets - runs * volumes * seconds


def _labels(
    scans: list[Scan], events: list[_Events], listed: Table | None, owner: np.ndarray, job: Reading
) -> tuple[Table, dict[str, Any]]:
    """Returns a table with a row for each event, and the target and groups that it implies."""
    options, model, notes = job
    ids = volume_ids(scans)
    files = [name.rpartition(":")[0] or name for name in ids[np.unique(owner, return_index=True)[1]].tolist()]
    runs = [
        name if len(own.windows) == 1 else f"{name} run {run + 1}"
        for name, own in zip(files, events, strict=True)
        for run in own.runs
    ]
    columns: dict[str, Any] = collections.defaultdict(lambda: np.full(len(ids), "", object))
    subjects = [subject_of(scan.name) for scan in scans]
    columns |= {"event": ids, "run": runs} | ({"subject": np.array(subjects)[owner]} if all(subjects) else {})
    ours = set(columns)
    for number, own in enumerate(events):
        for column, name in enumerate(own.table.names):
            if key(name) not in ours:
                columns[name][owner == number] = own.table.text(column)
    table = table_from_columns("the events", list(columns.items()), len(ids))
    places = [f"{place} of {own.table.source}" for own in events for place in own.table.places]
    table = dataclasses.replace(table, places=np.array(places), has_ids=True, originals={})
    named = [(one, c) for one in filter(None, (listed, table)) for c in positions(one, _SUBJECT_COLUMNS)]
    if listed is not None and not named:  # an ID that repeats in a table of runs is a subject's
        named = [
            (listed, column)
            for column, name in enumerate(listed.names)
            if name
            and names_an_id(name)
            and 1 < len(set(cells := listed.text(column))) < len(listed)
            and not is_file_name(cells[0])
        ]
    people = len(set(named[0][0].text(named[0][1]))) if named else 1
    groups = named[0][0].names[named[0][1]] if people > 1 else "run" if len(set(runs)) > 1 else None
    if not (options.groups or model):
        notes.append(_about_groups(people, len(set(runs)), bool(named)))
    target = options.target or ("trial_type",) * (table.find("trial_type") is not None)
    return table, {"groups": options.groups or groups, "target": target}


def _about_groups(people: int, runs: int, named: bool) -> str:
    if people > 1:
        return "The subjects are the groups." + " Testing takes three; --groups run holds out runs." * (
            people < 3
        )
    if runs == 1:
        return "There is one run, so a score holds only within it."
    whose = "There is one subject" if named else "No file name or column gives a subject"
    remedy = " Testing takes three; --groups event holds out single events." * (runs < 3)
    return f"{whose}, so the runs are the groups, and a score holds for new runs of the same subject.{remedy}"
