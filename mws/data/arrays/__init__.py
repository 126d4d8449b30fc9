"""Inputs that come as a matrix: in memory, in array files, or as an instrument's spectra."""

from mws.data.arrays.memory import as_matrix, from_arrays, label_array, labels_for
from mws.data.layout import table_layout

__all__ = ["as_matrix", "from_arrays", "label_array", "labels_for", "table_layout"]
