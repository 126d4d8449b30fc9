"""Wording shared by errors and notes."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from mws.errors import InputError

_DAMAGED = "It may be damaged or cut short: copy or export it again."


def quoted(text: object) -> str:
    """Returns a user's text, clipped, with control characters escaped."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(items: Sequence[Any] | Any, most: int = 6) -> str:
    """Returns the first few items, and how many more there are."""
    shown = ", ".join(quoted(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(count: int | Any, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextlib.contextmanager
def decoding(source: object, kind: str, remedy: str = _DAMAGED) -> Iterator[None]:
    """Turns whatever a format's library raises on a bad file into an InputError."""
    try:
        yield
    except InputError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"Cannot open {source}: {error.strerror or error}. Check the path.") from error
    except Exception as error:  # the libraries share no base class
        cause = " ".join(str(error).split())[:160] or type(error).__name__
        raise InputError(f"Cannot read {source} as {kind} ({cause}). {remedy}") from error
