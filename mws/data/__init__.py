"""Users' files and arrays in, a `Dataset` out. NumPy, never JAX.

The names below load on first use, so that `mws --help` can import the options alone.
"""

from typing import TYPE_CHECKING

from mws._lazy import lazy_exports

if TYPE_CHECKING:
    from mws.data.arrays import from_arrays
    from mws.data.dataset import Dataset
    from mws.data.layout import Layout
    from mws.data.new_examples import align, read_new
    from mws.data.reading import read

__all__ = ["Dataset", "Layout", "align", "from_arrays", "read", "read_new"]
__getattr__, __dir__ = lazy_exports(__name__)
