"""Which members are trained on which views, given what each costs. No JAX."""

import dataclasses
from typing import NamedTuple

from mws.committee.member import Member
from mws.committee.members import MEMBERS, default_members, resolve_members
from mws.committee.members.signature import signature
from mws.errors import InputError
from mws.settings import Settings
from mws.views.traits import Traits
from mws.views.view import VIEWS, View, resolve_views

# Operations for one fit, counted and not timed, so that every machine fits the same model. Between these two
# the budget grows with the square of the examples, since a larger study deserves a longer wait.
BUDGETS, _PER_SQUARED_EXAMPLE = (6e10, 6e11), 5e5
_EIGH = 30  # an eigendecomposition takes as long as this many times examples³ operations of a product
_READING = 400  # and reading and scaling one value as long as this many


class Lineup(NamedTuple):
    """Every fold and the final model train these."""

    views: tuple[View, ...]
    members: tuple[Member, ...]  # each with its number of views
    single: bool  # the best net is kept alone

    @property
    def is_linear(self) -> bool:
        return all(view.is_linear for view in self.views) and all(member.is_linear for member in self.members)

    def views_read_by(self, member: Member) -> list[View]:
        """Returns the views from which a member with `learn_view` learns its own."""
        ranks = {name: rank for rank, name in enumerate(member.preferred_views)}
        return sorted(self.views, key=lambda view: ranks.get(view.name, len(ranks)))[: member.views]


class Size(NamedTuple):
    """What the cost of a fit depends on."""

    examples: int
    inputs: int
    outputs: int

    @property
    def budget(self) -> float:
        """Where reading the inputs takes long anyway, a little more training is hardly felt."""
        usual = max(BUDGETS[0], _PER_SQUARED_EXAMPLE * self.examples**2)
        return min(usual + self.operations(0, passes=0.35), BUDGETS[1])

    def operations(self, eigendecompositions: float, passes: float = 0) -> float:
        """A pass reads the inputs and forms their Gram matrix."""
        reading = self.examples * self.inputs * (self.examples + _READING)
        return eigendecompositions * _EIGH * self.examples**3 + passes * reading

    def of(self, member: Member) -> float:
        """Returns the cost of a member on one view."""
        each = member.cost + member.cost_per_output * self.outputs
        return self.operations(len(member.settings) * each, passes=0.25 * bool(member.learn_view))


def choose_lineup(settings: Settings, traits: Traits, size: Size, classes: bool, linear_only: bool) -> Lineup:
    """What the user named is trained in full. The rest fits the budget, and is linear if `linear_only`."""
    if settings.keep:
        if settings.keep > traits.inputs:
            raise InputError(
                f"--keep is {settings.keep}, but only {traits.inputs:,} inputs vary. Keep that many at most."
            )
        member = signature(settings.keep, traits.curve, linear_only or settings.method == "linear")
        return Lineup(resolve_views(["standardised"]), (member,), single=member.is_linear)
    views = resolve_views(settings.views) or _default_views(settings.method, traits, size, linear_only)
    if settings.members:
        members = resolve_members(settings.members)
    elif settings.method == "network":
        count = max(1, int(10 * size.budget / size.of(MEMBERS["free_network"]) / 2))
        members = tuple(member.on(count) for member in resolve_members(("network", "free_network")))
    elif settings.method != "committee":
        members = resolve_members([settings.method])
    else:
        members = default_members(classes, traits.curve)
        if linear_only:
            linear = (member for member in members if member.linear_settings)
            members = tuple(dataclasses.replace(member, settings=member.linear_settings) for member in linear)
        members = _affordable(members, len(views), size)
    members = tuple(member.on(min(member.views or len(views), len(views))) for member in members)
    return Lineup(views, members, settings.method != "committee")


def _default_views(method: str, traits: Traits, size: Size, linear_only: bool) -> tuple[View, ...]:
    if method == "pruned":
        return resolve_views(["raw"])
    if method in ("linear", "bottleneck"):
        return resolve_views(
            ["standardised", "raw"]
        )  # both are linear in the inputs, so the maps are the model
    views = [
        view for view in VIEWS.values() if view.is_default(traits) and (view.is_linear or not linear_only)
    ]
    return tuple(views[: max(2, int(size.budget / 2 / size.operations(3, passes=0.5)))])


def _affordable(members: tuple[Member, ...], views: int, size: Size) -> tuple[Member, ...]:
    """The first member gets all views and the second one. Then each gets a view before any gets another.

    A costly member keeps only the last of its settings.
    """
    members = tuple(
        member
        if size.of(member) < size.budget / 3
        else dataclasses.replace(member, settings=member.settings[-1:])
        for member in members
    )
    counts = [views, 1] + [0] * len(members)
    left = size.budget - size.operations(1.5 * views) - size.of(members[1])
    for count in range(1, views + 1):
        for index, member in enumerate(members):
            if counts[index] == count - 1 < (member.views or views) and size.of(member) <= left:
                counts[index], left = count, left - size.of(member)
    return tuple(member.on(count) for member, count in zip(members, counts, strict=False) if count)
