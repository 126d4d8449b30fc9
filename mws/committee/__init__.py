"""A committee of small nets on Gram matrices, as pure JAX. `mws.fit` runs this code."""

from typing import TYPE_CHECKING

from mws._lazy import lazy_exports

if TYPE_CHECKING:
    from mws.committee.member import Candidate, Member
    from mws.committee.members import MEMBERS, default_members
    from mws.committee.net import Kernel, Net, Products, net_outputs
    from mws.committee.problem import Problem
    from mws.committee.stacks import trained_members
    from mws.committee.training import Fitted, fit

__all__ = [
    "MEMBERS",
    "Candidate",
    "Fitted",
    "Kernel",
    "Member",
    "Net",
    "Problem",
    "Products",
    "default_members",
    "fit",
    "net_outputs",
    "trained_members",
]
__getattr__, __dir__ = lazy_exports(__name__)
