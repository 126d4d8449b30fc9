"""Learning from few examples with very many correlated inputs.

Names load on first use, so that commands which need no JAX never import it.
"""

from typing import TYPE_CHECKING

from mws._lazy import lazy_exports
from mws._version import __version__
from mws.errors import InputError

if TYPE_CHECKING:
    from mws import bottleneck, committee, core, sweep
    from mws.api import evaluate, fit
    from mws.data.dataset import Dataset
    from mws.data.reading import read
    from mws.model import Model, load
    from mws.result import Result
    from mws.settings import Settings
    from mws.space import SignalSpace, signal_space
    from mws.validation import Validation

__all__ = [
    "Dataset",
    "InputError",
    "Model",
    "Result",
    "Settings",
    "SignalSpace",
    "Validation",
    "__version__",
    "bottleneck",
    "committee",
    "core",
    "evaluate",
    "fit",
    "load",
    "read",
    "signal_space",
    "sweep",
]
__getattr__, __dir__ = lazy_exports(__name__)
