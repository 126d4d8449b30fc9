"""How every output is written: whole or not at all, and never over an input."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from mws.errors import InputError

PRIVATE = 0o600  # the mode of a file that holds single examples' data


def refuse_inputs(paths: Iterable[Path], inputs: Iterable[str | Path]) -> None:
    """Not even --overwrite lets an output replace a file that is being read, under any of its names."""
    if existing := [path for path in paths if path.exists()]:
        read = {_identity(Path(name)) for name in inputs if Path(name).exists()}
        for path in existing:
            if _identity(path) in read:
                raise InputError(
                    f"The output {path} is an input, so it is never replaced. Choose another --out."
                )


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def check_destination(path: Path, overwrite: bool = True) -> None:
    """Refuses a folder, pipe or device, which a rename must never replace, and a file unless `overwrite`."""
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it exists and is not an ordinary file. Give a file's name.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Pass --overwrite to replace it, or choose another --out.")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path in a private folder, whose file takes the place of `path` only if the block finishes."""
    try:
        check_destination(path)
        target = Path(os.path.realpath(path))  # a link stays a link
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".mws-") as folder:
            yield Path(folder, target.name)
            Path(folder, target.name).replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
