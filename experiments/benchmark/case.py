"""What a benchmark module hands to the timer, from `cases(folder: Path, quick: bool) -> Iterable[Case]`."""

from collections.abc import Callable
from typing import NamedTuple


class Case(NamedTuple):
    """One job done by mws, and perhaps by a peer. Both callables block until their work is finished."""

    name: str
    ours: Callable[[], object]
    peer: Callable[[], object] | None = None
    peer_name: str | None = None
    target: float | None = None  # the least peer time / our time that we aim for
    ours_units: float = 1  # how many nets, steps or permutations one call covers
    peer_units: float = 1
    warm_up: bool = True  # call each side once untimed, so that compilation is left out
    repeats: int = 3
    note: Callable[[], str] | None = None  # evidence of equal work, such as the losses reached
    condition: tuple[str, Callable[[], bool]] | None = None  # a further target, in words and as a check
    most_bytes: float | None = None  # a target for our peak memory
