"""Users' files and arrays in, a `Dataset` out. NumPy, never JAX.

The names below load on first use, so that `mws --help` can import the options alone.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mws.data.arrays import from_arrays
    from mws.data.dataset import Dataset
    from mws.data.layout import Layout
    from mws.data.new_examples import align, read_new
    from mws.data.reading import read

__all__ = ["Dataset", "Layout", "align", "from_arrays", "read", "read_new"]
_HOMES = {
    "Dataset": "dataset",
    "Layout": "layout",
    "align": "new_examples",
    "from_arrays": "arrays",
    "read": "reading",
    "read_new": "new_examples",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
