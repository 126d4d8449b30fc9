"""Loads a package's names on first use, so that a program imports only what it needs."""

import ast
import functools
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable
from typing import Any


def lazy_exports(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Returns `__getattr__` and `__dir__` for a package's `__init__.py`.

    The package lists its names once, as imports under `if TYPE_CHECKING:`, where static tools see them too.
    Every submodule is an attribute as well. Python binds a submodule's name when it imports it, so no
    exported function may share one.
    """

    @functools.cache
    def homes() -> dict[str, str]:
        nodes = ast.walk(ast.parse(inspect.getsource(sys.modules[package])))
        imports = (node for node in nodes if isinstance(node, ast.ImportFrom))
        return {alias.name: str(node.module) for node in imports for alias in node.names}

    def load(name: str) -> Any:
        if name.isidentifier() and not name.startswith("_"):
            if importlib.util.find_spec(f"{package}.{name}"):
                return importlib.import_module(f"{package}.{name}")
            if name in homes():
                value = getattr(importlib.import_module(homes()[name]), name)
                setattr(sys.modules[package], name, value)
                return value
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return load, lambda: sorted(sys.modules[package].__all__)
