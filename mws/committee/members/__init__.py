"""The kinds of net that a committee can hold. Importing them imports no JAX."""

from collections.abc import Sequence

from mws.committee.member import Member
from mws.committee.members.adaptive import ADAPTIVE
from mws.committee.members.bands import BANDS
from mws.committee.members.kernels import LINEAR, LOCAL, ROBUST, ROUGH, WHITENED, WIDE
from mws.committee.members.networks import FREE_NETWORK, LEADING_NETWORK, NETWORK
from mws.committee.members.recipes import BOTTLENECK, PRUNED
from mws.committee.members.sparse import REWEIGHTED, SELECTIVE
from mws.errors import InputError

MEMBERS = {
    member.name: member
    for member in (
        *(LINEAR, WIDE, LOCAL, ROUGH, ROBUST, WHITENED, ADAPTIVE, SELECTIVE, REWEIGHTED, BANDS),
        *(NETWORK, FREE_NETWORK, LEADING_NETWORK, PRUNED, BOTTLENECK),
    )
}


def default_members(classes: bool = False, curves: bool = False) -> tuple[Member, ...]:
    """Returns the default line-up, in the order of what each member adds for its cost.

    Args:
        classes: whether the targets are classes.
        curves: whether the inputs are a curve, such as a spectrum.

    Returns:
        The members, each with its number of views.
    """
    bands = (BANDS.on(2),) * curves
    if classes:
        return (
            LINEAR,
            WIDE,
            SELECTIVE.on(2),
            ROUGH.on(4),
            LOCAL.on(2),
            *bands,
            NETWORK.on(1),
            REWEIGHTED.on(2),
        )
    return (
        LINEAR,
        WIDE,
        ROUGH.on(2),
        ROBUST.on(1),
        WHITENED.on(2),
        SELECTIVE.on(2),
        *bands,
        ADAPTIVE.on(2),
        NETWORK.on(2),
    )


def resolve_members(members: Sequence[Member | str]) -> tuple[Member, ...]:
    """Returns the records of members that may be given by name."""
    members = [members] if isinstance(members, str | Member) else members
    for member in members or [""]:
        if not isinstance(member, Member) and member not in MEMBERS:
            raise InputError(f"--members cannot be {member!r}. Choose from {', '.join(MEMBERS)}.")
    return tuple(member if isinstance(member, Member) else MEMBERS[member] for member in members)
