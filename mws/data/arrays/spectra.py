"""Examples that are spectra, each in a file of its own."""

import collections
from pathlib import Path
from typing import Any

import numpy as np

from mws.data import limits
from mws.data.arrays.instruments import Spectrum, format_of, read_spectra
from mws.data.dataset import Reading
from mws.data.layout import Layout
from mws.data.matrix import narrowed, settle_gaps
from mws.data.messages import counted, listing, quoted
from mws.data.tables.columns import named_inputs
from mws.data.tables.matching import find_inputs
from mws.data.tables.names import runs_one_way
from mws.data.tables.paths import file_ids
from mws.data.tables.source import Request, Source
from mws.errors import InputError

_MOST_TRIMMED = 0.02  # the share of the points that drift between files may cost without a question


def spectra_among(paths: list[Path], notes: list[str]) -> list[Path]:
    """Of a folder's or a pattern's files, leaves out whatever is no spectrum."""
    spectra = list(filter(format_of, paths))
    if spectra and (others := sorted(set(paths) - set(spectra))):
        notes.append(f"Left out {listing([path.name for path in others])}, as no spectrum.")
    return spectra or paths


def spectra_source(paths: list[Path], job: Reading) -> Source:
    options, model, notes = job
    if model is not None and model.kind != "table":
        raise InputError(f"The model was fitted on images, but {paths[0]} is not one. Give it images.")
    limits.check_shape(len(paths))
    remarks: list[str] = []
    held = [read_spectra(path, options, remarks) for path in paths]
    notes += remarks[:1]  # one instrument's files are all alike
    files, counts = list(map(str, paths)), list(map(len, held))
    spectra, names = [spectrum for some in held for spectrum in some], file_ids(files, counts)

    def load(request: Request) -> tuple[Any, Layout, list[int]]:
        chosen = {row: spectra[row] for row in request.rows.tolist()}
        _note_quantity({one.quantity: names[row] for row, one in chosen.items()}, notes)
        layout = model or _common_grid(chosen, names, job)
        grids = collections.defaultdict(list)
        for index, spectrum in enumerate(chosen.values()):
            grids[spectrum.axis.tobytes()].append(index)
        x, aside = np.empty((len(chosen), layout.size)), Reading(options, layout, [])
        for indices in grids.values():
            rows = request.rows[indices]
            lookup = find_inputs(_names(spectra[rows[0]].axis), names[rows[0]], aside)
            x[indices] = lookup.inputs(np.array([spectra[row].values for row in rows], float))
        notes.extend(aside.notes[:2])
        if len(aside.notes) > 2:
            notes.append(f"The like holds for the spectra on {counted(len(aside.notes) - 2, 'more grid')}.")
        return *settle_gaps(narrowed(x), layout, names[request.rows].item, job), []

    # The spectra of a lone file take their labels in order. Among several files, they share their file's.
    each = None if len(files) == 1 < len(spectra) else np.repeat(files, counts)
    return Source(len(spectra), load, names=names, paths=each, files=files)


def _names(axis: np.ndarray) -> list[str]:
    return [f"{value:.10g}" for value in axis.tolist()]


def _note_quantity(examples: dict[str, str], notes: list[str]) -> None:
    """`examples` has an example's name for each quantity. Formats word them differently, but start alike."""
    examples.pop("", None)
    if len({quantity[:5] for quantity in examples if not quantity.startswith("arbitrary")}) > 1:
        held = " and ".join(f"{quoted(name)} holds {quantity}" for quantity, name in examples.items())
        raise InputError(f"{held}. Export all the spectra as one quantity.")
    notes += [f"The spectra hold {quantity}." for quantity in list(examples)[:1]]


def _common_grid(spectra: dict[int, Spectrum], ids: np.ndarray, job: Reading) -> Layout:
    """Returns the commonest grid, less any points at its ends that some spectrum does not reach."""
    grids = collections.Counter(one.axis.tobytes() for one in spectra.values())
    axis = max(spectra.values(), key=lambda one: grids[one.axis.tobytes()]).axis
    axis = axis[named_inputs(_names(axis), job.options, "the spectra")]
    reach = {row: (axis >= one.axis.min()) & (axis <= one.axis.max()) for row, one in spectra.items()}
    covered = np.all(list(reach.values()), axis=0)
    if np.sum(~covered) > max(2, _MOST_TRIMMED * len(axis)):
        row = min(reach, key=lambda row: reach[row].sum())
        shared = _names(axis[covered])
        remedy = f"Pass --inputs '{shared[0]}:{shared[-1]}', which all cover, or leave" if shared else "Leave"
        raise InputError(
            f"{quoted(ids[row])} runs from {spectra[row].axis.min():g} to {spectra[row].axis.max():g}, but "
            f"most spectra from {axis.min():g} to {axis.max():g}. {remedy} it out."
        )
    if not covered.all():
        job.notes.append(f"Left out {listing(_names(axis[~covered]))}, which not every spectrum reaches.")
    names = np.array(_names(axis[covered]))
    return Layout("table", len(names), names, names.astype(float) if runs_one_way(axis) else None)
