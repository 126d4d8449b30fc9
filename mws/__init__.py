"""Learning from few examples with very many correlated inputs.

Names load on first use, so that commands which need no JAX never import it.
"""

import importlib
from typing import TYPE_CHECKING, Any

from mws.errors import InputError

if TYPE_CHECKING:
    from mws import bottleneck
    from mws.api import evaluate, fit
    from mws.data.dataset import Dataset
    from mws.data.reading import read
    from mws.model import Model
    from mws.result import Result
    from mws.settings import Settings
    from mws.space import SignalSpace, signal_space
    from mws.storage import load

__version__ = "0.1.0"
__all__ = [
    "Dataset",
    "InputError",
    "Model",
    "Result",
    "Settings",
    "SignalSpace",
    "bottleneck",
    "evaluate",
    "fit",
    "load",
    "read",
    "signal_space",
]
_HOMES = {
    "Dataset": "data.dataset",
    "Model": "model",
    "Result": "result",
    "Settings": "settings",
    "SignalSpace": "space",
    "evaluate": "api",
    "fit": "api",
    "load": "storage",
    "read": "data.reading",
    "signal_space": "space",
}


def __getattr__(name: str) -> Any:
    if name in ("bottleneck", "core", "data", "sklearn", "sweep"):
        return importlib.import_module(f"mws.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"mws.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'mws' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
