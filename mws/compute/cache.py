"""Compiled programs on disk, so that a second command neither traces nor compiles them.

JAX's own cache is found by the traced program, and tracing takes longer than a small study. It also never
replaces a damaged entry, and has no size limit.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import platform
import re
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np
from jax.experimental import serialize_executable

MOST_BYTES = 256 << 20  # some hundreds of programs
_SUFFIX = ".mws-program"


class ProgramCache:
    """A folder of programs. Any fault in it costs a compilation, and never a result."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def run(
        self, name: str, compile_program: Callable[[], Any], call: Callable[[Any], Any]
    ) -> tuple[Any, Any]:
        """Returns the named program and `call` of it. One that is absent or fails is compiled and kept."""
        stable = re.sub(r" at 0x[0-9a-f]+", "", name)  # a function's address changes with each process
        path = self.folder / (hashlib.sha256((_environment() + stable).encode()).hexdigest() + _SUFFIX)
        with contextlib.suppress(Exception):  # a bad entry can surface from zlib, pickle or XLA
            return (program := _load(path)), call(program)
        program = compile_program()
        with contextlib.suppress(OSError, ValueError, pickle.PicklingError):
            self._store(path, program)
        return program, call(program)

    def _store(self, path: Path, program: Any) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=self.folder, suffix=_SUFFIX, delete=False) as file:
            file.write(zlib.compress(pickle.dumps(serialize_executable.serialize(program)), 1))
        Path(file.name).replace(path)
        entries = sorted(((entry.stat(), entry) for entry in self.folder.glob(f"*{_SUFFIX}")), key=_newest)
        for total, (_, entry) in zip(
            np.cumsum([status.st_size for status, _ in entries]), entries, strict=True
        ):
            if total > MOST_BYTES:
                entry.unlink(missing_ok=True)


def _newest(entry: tuple[os.stat_result, Path]) -> float:
    return -entry[0].st_mtime


def _load(path: Path) -> Any:
    if hasattr(os, "getuid") and path.stat().st_uid != os.getuid():
        raise PermissionError("A program is code, so only the user's own are run.")
    program = pickle.loads(zlib.decompress(path.read_bytes()))  # zlib tests a checksum
    _link_lapack()
    path.touch()
    return serialize_executable.deserialize_and_load(*program)


@functools.cache
def _link_lapack() -> None:
    """jaxlib finds LAPACK when it first lowers a call to it, which a loaded program would skip."""
    jax.jit(jax.lax.linalg.cholesky).lower(np.eye(2, dtype=np.float32))


@functools.cache
def _environment() -> str:
    """Returns all that a program depends on beside its arguments: the code, the libraries and the machine."""
    sources = [(path, path.stat()) for path in sorted(Path(__file__).parents[1].rglob("*.py"))]
    features = np.show_config("dicts")["SIMD Extensions"]
    settings = sorted(item for item in os.environ.items() if item[0].startswith(("XLA_FLAGS", "JAX_")))
    return repr(
        (
            [(str(path), status.st_size, status.st_mtime_ns) for path, status in sources],
            (jax.__version__, jaxlib.__version__, np.__version__, platform.python_version()),
            (platform.node(), platform.machine(), features, jax.devices()[0].device_kind, settings),
        )
    )
