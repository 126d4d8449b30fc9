"""Named sets of inputs: an atlas's regions, gene sets, or bands of a spectrum."""

from typing import NamedTuple

import numpy as np


class Parts(NamedTuple):
    """Parts may overlap, and none is empty."""

    numbers: np.ndarray  # (parts,): an atlas's integers, or places from 1
    names: list[str]
    columns: list[np.ndarray]  # each part's inputs, ascending
    notes: tuple[str, ...] = ()
    files: tuple[str, ...] = ()  # that were read
