"""What a benchmark module hands to the timer."""

from collections.abc import Callable
from typing import NamedTuple


class Case(NamedTuple):
    """One job done by mws and by a peer. Both callables block until their work is finished."""

    name: str
    ours: Callable[[], object]
    peer: Callable[[], object]
    peer_name: str
    target: float | None = None  # the least peer time / our time that we aim for
    ours_units: float = 1  # how many nets, steps or permutations one call covers
    peer_units: float = 1
    warm_up: bool = True  # call each side once untimed, so that compilation is left out
    repeats: int = 3
    note: Callable[[], str] | None = None  # evidence of equal work, such as the losses reached
