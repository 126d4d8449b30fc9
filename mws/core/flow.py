"""Follows a layer's units from its output to the next layer, through transposes, pooling and flattening."""

import collections
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from mws.core.layouts import Layout, Wiring

_REDUCTIONS = {"reduce_sum": "axes", "reduce_max": "axes", "reduce_min": "axes", "squeeze": "dimensions"}
_MIXING = {"dot_general", "conv_general_dilated", "gather", "scatter", "sort", "rev"}


class Flow(NamedTuple):
    """Entry i along `axis` of a value comes from unit (i // stride) % units of the layer at `path`."""

    path: str
    units: int
    axis: int | None  # None once a reshape has parted the units, as into attention's heads
    stride: int = 1


class Wires:
    """Collects the wiring of each layer, as a traced program runs."""

    def __init__(self) -> None:
        self.wirings: dict[str, Wiring] = collections.defaultdict(Wiring)
        self.flows: dict[int, Flow | None] = {}  # by the id of a variable of the program

    def note(self, path: str, **facts: bool) -> None:
        self.wirings[path] = self.wirings[path]._replace(**facts)

    def pass_on(self, sources: Sequence[Any], names: Sequence[Any]) -> None:
        self.flows |= {id(name): self.flows.get(id(one)) for one, name in zip(sources, names, strict=True)}

    def carry(self, equation: Any) -> None:
        flow = None
        for name in equation.invars if len(equation.outvars) == 1 else ():
            if flow is None and (before := self.flows.get(id(name))):
                flow = _carried(before, equation, name.aval.shape)
        if flow and flow.axis is None:
            self.note(flow.path, parted=True)
        self.flows |= {id(name): flow for name in equation.outvars}

    def multiplied(self, equation: Any, side: int, path: str, layout: Layout) -> None:
        """Notes how the units of an earlier layer arrive at this one, and starts to follow its own."""
        flow, is_dense = (
            self.flows.get(id(equation.invars[1 - side])),
            equation.primitive.name == "dot_general",
        )
        if flow and is_dense and (flow.axis,) == tuple(equation.params["dimension_numbers"][0][1 - side]):
            self.note(path, interleaved=flow.stride == 1)
        if len(layout.units) == 1:
            flow = Flow(path, layout.count(layout.units), _units_axis(equation, side))
            self.flows[id(equation.outvars[0])] = flow


def _carried(flow: Flow, equation: Any, shape: tuple[int, ...]) -> Flow | None:
    """Returns the flow after an equation that reads a value of this `shape`, or None if it is lost."""
    name, options, result = equation.primitive.name, equation.params, equation.outvars[0].aval.shape
    if flow.axis is None or name in _MIXING:
        return None
    if name == "transpose":
        return flow._replace(axis=options["permutation"].index(flow.axis))
    if name == "broadcast_in_dim":
        return flow._replace(axis=options["broadcast_dimensions"][flow.axis])
    if name in _REDUCTIONS:
        gone = options[_REDUCTIONS[name]]
        return None if flow.axis in gone else flow._replace(axis=flow.axis - sum(a < flow.axis for a in gone))
    if name == "reshape":
        if options["dimensions"] is not None:
            return None
        step = flow.stride * math.prod(shape[flow.axis + 1 :])
        for axis, length in enumerate(result):
            inner = math.prod(result[axis + 1 :])
            if step % inner == 0 and inner * length % (step * flow.units) == 0:
                return flow._replace(axis=axis, stride=step // inner)
        return flow._replace(axis=None)
    return flow if len(result) == len(shape) and result[flow.axis] % shape[flow.axis] == 0 else None


def _units_axis(equation: Any, side: int) -> int:
    """Returns the axis of a layer's output that runs over its units. The weights are operand `side`."""
    if equation.primitive.name == "conv_general_dilated":
        return equation.params["dimension_numbers"].out_spec[1]
    return equation.outvars[0].aval.ndim - 1 if side else len(equation.params["dimension_numbers"][1][0])
