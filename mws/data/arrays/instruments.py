"""One file of spectra, as an instrument or its software saves it."""

import contextlib
import io
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mws.data.messages import decoding, quoted
from mws.data.options import ReadOptions
from mws.data.tables.cells import find_notation, parse_cells
from mws.data.tables.grids import find_separator, read_lines, split_lines
from mws.data.tables.names import key, runs_one_way
from mws.errors import InputError

# OPUS keeps raw and reference spectra beside the result. The sample's own channel is the last resort.
_OPUS_RESULTS = ("a", "t", "r", "km", "atr", "logr", "ra", "pas", "e", "pw", "sm")
_LONGEST_STEP = 20  # times the next one
_QUANTITIES = (
    ("abs", "absorbance"),
    (("%t", "t%", "transmi"), "transmittance"),
    (("%r", "r%", "refl"), "reflectance"),
)
_EXPORT = "Export it as two columns of text."


class Spectrum(NamedTuple):
    axis: np.ndarray  # (points,)
    values: np.ndarray  # (points,)
    quantity: str = ""  # such as "absorbance", where the file says


def format_of(path: Path) -> str | None:
    """Returns the format of a file of spectra, or None for any other file."""
    if not path.is_file():
        return None
    with decoding(path, "a spectrum"), path.open("rb") as file:
        start = file.read(200)
        samples = []
        for place in (0, 0.25, 0.5, 0.75, 1):  # a header or a footer may be longer than the numbers
            file.seek(int(place * max(0, path.stat().st_size - 2000)))
            samples.append(file.read(2000).translate(None, b'\0"').decode("latin-1").splitlines()[1:])
    if start.startswith(b"\n\n\xfe\xfe"):
        return "OPUS"
    if path.suffix.lower() in (".jdx", ".dx", ".jcamp", ".jcm") or b"##JCAMP" in start.upper():
        return "JCAMP-DX"
    if path.suffix.lower() == ".spc":
        return "SPC"
    return "text" if any(map(_holds_pairs, samples[::-1])) else None


def _numeric(lines: list[str]) -> list[str]:
    return [line for line in lines if line.strip().lstrip('"+-')[:1].isdigit()]


def _holds_pairs(sample: list[str]) -> bool:
    numeric = _numeric(sample)
    rows = [line.strip().split("\t") for line in split_lines("", numeric, find_separator(numeric)).lines]
    pairs = sum(len(row) == 2 for row in rows)
    return pairs > 3 and pairs >= len(rows) - 3


def read_spectra(path: Path, options: ReadOptions, notes: list[str]) -> list[Spectrum]:
    """Returns the spectra in a file. Most files hold one."""
    if (kind := format_of(path)) is None:
        raise InputError(
            f"{path} is no image, and no spectrum as two columns of numbers, JCAMP-DX, SPC or OPUS. For "
            "examples that are rows of tables, give one table that holds them all. For square matrices, "
            "give the table of labels, and these files as --matrices."
        )
    with decoding(path, f"a spectrum in {kind}", "It may be cut short, or of a rare kind. " + _EXPORT):
        readers = {"OPUS": _opus, "JCAMP-DX": _jcamp, "SPC": _spc}
        spectra = readers[kind](path) if kind in readers else _text(path, options, notes)
        if not spectra or any(len(one.axis) != len(one.values) or len(one.axis) < 3 for one in spectra):
            raise ValueError("it holds no whole spectrum")
    return spectra


def _opus(path: Path) -> list[Spectrum]:
    from brukeropus import read_opus

    file = read_opus(str(path))
    blocks = [getattr(file, name) for name in _OPUS_RESULTS if name in file.all_data_keys][:1]
    return [Spectrum(one.x, values, one.label.lower()) for one in blocks for values in np.atleast_2d(one.y)]


def _jcamp(path: Path) -> list[Spectrum]:
    import jcamp

    with contextlib.redirect_stdout(io.StringIO()) as complaints:  # it prints the format's failed checks
        file = jcamp.readfile(str(path))
    if "Y-Check" in complaints.getvalue():
        raise ValueError("its lines fail their checks")
    blocks = [block for block in file.get("children", [file]) if "xydata" in block or "xypoints" in block]
    if any(len(block["y"]) != block.get("npoints", len(block["y"])) for block in blocks):
        raise ValueError("it holds another number of points than it declares")
    return [Spectrum(block["x"], block["y"], str(block.get("yunits", "")).lower()) for block in blocks]


def _spc(path: Path) -> list[Spectrum]:
    from spcfile import SPCFile

    file = SPCFile(path)
    return [Spectrum(one.x, one.y, file.y_unit.lower()) for one in file]


def _text(path: Path, options: ReadOptions, notes: list[str]) -> list[Spectrum]:
    """Takes the longest run of lines that start with a number, so that any header or footer is skipped."""
    lines = read_lines(path, options.encoding, notes)
    grid = split_lines(str(path), lines, find_separator(_numeric(lines) or lines, options.separator))
    notation = find_notation(grid.source, grid.lines, grid.separator, options.decimal)
    pairs = [[*line.lstrip().split("\t"), "label"][:2] for line in grid.lines]
    numbers, words = (part.reshape(-1, 2) for part in parse_cells(np.ravel(pairs).tolist(), notation))
    rows = np.flatnonzero(np.isfinite(numbers[:, 0]) & [("\t" in line.lstrip()) for line in grid.lines])
    run = max(np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1), key=len)
    if len(rows) - len(run) > 0.1 * len(run) or not run.size or words[run[1:], 1].any():
        body = np.arange(rows[0], rows[-1] + 1) if rows.size else np.array([len(pairs) - 1])
        row = body[np.argmax(words[body].any(axis=1))]
        raise InputError(
            f"Line {grid.numbers[row]} of {path}, {quoted(' '.join(pairs[row]))}, is not plainly two "
            "numbers. Correct it, or pass --decimal point or --decimal comma."
        )
    axis, values = numbers[run[int(words[run[0], 1]) :]].T  # a header may end in a line such as "512 points"
    steps = np.diff(axis)
    if len(steps) > 8 and not 0 < steps[0] / (steps[1] or np.inf) < _LONGEST_STEP and np.all(steps[1:]):
        notes.append(
            f"Took line {grid.numbers[run[0]]} of {path} for a header, since it is far off the axis."
        )
        axis, values = axis[1:], values[1:]
    if not runs_one_way(axis, slack=0.02):
        raise InputError(f"The first column of {path} neither rises nor falls. Put the wavelengths first.")
    heading = key(pairs[run[0] - 1][1]) if run[0] else ""
    return [
        Spectrum(axis, values, next((name for start, name in _QUANTITIES if heading.startswith(start)), ""))
    ]
