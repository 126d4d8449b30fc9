"""How a weight array holds matrices of units × inputs, and how a layer's inputs become rows for them."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from mws.errors import InputError

Axes: TypeAlias = int | Sequence[int] | None


@dataclasses.dataclass(frozen=True)
class Layout:
    """The roles of a weight array's axes. Those that are not named here run over each unit's inputs.

    Attributes:
        shape: the array's shape.
        units: the axes that count units: one for a dense layer or a convolution, two for attention heads.
        stack: the axes that count separate layers, as under `jax.lax.scan`.
        groups: how many groups of units see separate inputs, as in a depthwise convolution.
        bias: the path of the array that is added to the layer's output, if there is one.
    """

    shape: tuple[int, ...]
    units: tuple[int, ...]
    stack: tuple[int, ...] = ()
    groups: int = 1
    bias: str | None = None

    @property
    def inputs(self) -> tuple[int, ...]:
        """The axes that run over each unit's inputs."""
        return tuple(axis for axis in range(len(self.shape)) if axis not in self.units + self.stack)

    @property
    def units_last(self) -> bool:
        """Whether the units follow their inputs, as in Flax and Haiku."""
        return len(self.shape) - 1 in self.units

    def sizes(self, axes: Sequence[int]) -> tuple[int, ...]:
        """Returns the lengths of some axes."""
        return tuple(self.shape[axis] for axis in axes)

    def count(self, axes: Sequence[int]) -> int:
        """Returns the product of the lengths of some axes."""
        return math.prod(self.sizes(axes))

    def matrices(self, array: Any) -> Any:
        """Returns the array as (layers, units, inputs). Each group of a convolution counts as a layer."""
        ordered = array.transpose(self.stack + self.units + self.inputs)
        return ordered.reshape(self.count(self.stack) * self.groups, -1, self.count(self.inputs))

    def array(self, matrices: Any) -> Any:
        """Undoes `matrices`."""
        order = self.stack + self.units + self.inputs
        return matrices.reshape(self.sizes(order)).transpose(np.argsort(order).tolist())

    def takes_bias(self, shape: Sequence[int]) -> bool:
        """Whether an array of this shape has one entry for each unit of each layer."""
        return [n for n in shape if n > 1] == [n for n in self.sizes(self.stack + self.units) if n > 1]


class Wiring(NamedTuple):
    """What the traced program shows of a layer's surroundings."""

    interleaved: bool | None = None  # whether the feeding layer's units vary fastest among the inputs
    parted: bool = False  # its own units are reshaped into sets, such as heads, whose size the model knows
    scaled: bool = False  # its product is scaled before the bias is added


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class LayerInputs:
    """What one weight array was multiplied by, as `capture_inputs` found it.

    Attributes:
        patterns: (layers, patterns, inputs). A pattern is an example, a token or a convolution's patch.
            There is one layer unless the array is a stack, or a convolution with groups.
        layout: the roles of the weight array's axes.
        wiring: how the layer is joined to its neighbours, which `remove_units` needs.
    """

    patterns: jax.Array
    layout: Layout = dataclasses.field(metadata={"static": True})
    wiring: Wiring = dataclasses.field(default=Wiring(), metadata={"static": True})


def patches(images: jax.Array, window: Sequence[int], groups: int, **geometry: Any) -> jax.Array:
    """Cuts (images, channels, *space) into what a filter sees: (groups, patches, channels, *window)."""
    cut = jax.lax.conv_general_dilated_patches(
        images, tuple(window), precision=jax.lax.Precision.HIGHEST, **geometry
    )
    rows = jnp.moveaxis(cut, 1, -1).reshape(-1, groups, images.shape[1] // groups, *window)
    return jnp.moveaxis(rows, 1, 0)


class _Reading(NamedTuple):
    """One way in which an array of inputs fits a weight array."""

    layout: Layout
    matched_axes: int  # how many of the inputs' axes have the length that this reading asks for
    convolution: bool = False


def infer_layout(
    path: str,
    shape: tuple[int, ...],
    *,
    unit_axis: Axes,
    stack_axis: Axes,
    inputs: Any = None,
    bias: tuple[str, tuple[int, ...]] | None = None,
    units_last: bool | None = None,
) -> tuple[Layout, jax.Array | None]:
    """Finds the one layout that fits all that is known of a weight array, or asks for its axes.

    Args:
        path: the array's name, for messages.
        shape: its shape.
        unit_axis: what the user said of the units.
        stack_axis: what the user said of stacked layers.
        inputs: the array that the layer received.
        bias: the path and shape of the bias beside it.
        units_last: the convention of the library that made it.

    Returns:
        The layout, and the inputs as (layers, patterns, inputs) if they were given.
    """
    readings = [_Reading(layout, 0) for layout in _layouts(path, shape, unit_axis, stack_axis)]
    if inputs is not None:
        readings = [fit for reading in readings for fit in _fits(reading.layout, np.shape(inputs))]
        if not readings:
            raise InputError(
                f"Inputs of shape {np.shape(inputs)} do not fit '{path}', of shape {shape}. Pass what the "
                "layer receives, with a batch axis, and check unit_axis. Or use capture_inputs."
            )
    biased = [
        reading._replace(layout=dataclasses.replace(reading.layout, bias=bias[0]))
        for reading in readings
        if bias and reading.layout.takes_bias(bias[1])
    ]
    readings = biased or readings
    readings = [reading for reading in readings if reading.layout.units_last == units_last] or readings
    most = max(reading.matched_axes for reading in readings)
    readings = [reading for reading in readings if reading.matched_axes == most]
    if inputs is None and not biased:  # nothing speaks for a stack, or for several axes of units
        readings = [r for r in readings if r.layout.units_last != readings[0].layout.units_last] + readings[
            :1
        ]
    if len(readings) > 1:
        options = " or ".join(f"unit_axis={r.layout.units}, stack_axis={r.layout.stack}" for r in readings)
        raise InputError(
            f"The shape {shape} of '{path}' does not show which axes are its units. Pass {options}."
        )
    return readings[0].layout, None if inputs is None else _patterns(readings[0], jnp.asarray(inputs))


def _normalised(axes: Any, path: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    try:
        return np.lib.array_utils.normalize_axis_tuple(np.atleast_1d(axes).tolist(), len(shape))
    except (TypeError, ValueError) as error:
        raise InputError(f"'{axes}' are not axes of '{path}', of shape {shape}. Name each once.") from error


def _layouts(path: str, shape: tuple[int, ...], unit_axis: Axes, stack_axis: Axes) -> list[Layout]:
    """Lists the layouts that the user's axes allow, the plainest first."""
    last = len(shape) - 1
    layouts = []
    for stack in [(), (0,)] if stack_axis is None else [_normalised(stack_axis, path, shape)]:
        heads = (last - 1, last)
        if unit_axis is None:
            choices = [(last,), heads, (len(stack),)]
        else:
            given = _normalised(unit_axis, path, shape)
            choices = [given, heads] if np.ndim(unit_axis) == 0 and given == (last,) else [given]
        layouts += [Layout(shape, units, stack) for units in choices if not set(units) & set(stack)]
    if layouts := [layout for layout in dict.fromkeys(layouts) if layout.inputs and layout.units]:
        return layouts
    raise InputError(
        f"unit_axis '{unit_axis}' and stack_axis '{stack_axis}' leave no inputs in '{path}', of shape "
        f"{shape}. Give the units, their inputs and any stack axes of their own."
    )


def _fits(layout: Layout, shape: tuple[int, ...]) -> Iterator[_Reading]:
    stacked, sizes = len(layout.stack), layout.sizes(layout.inputs)
    own = shape[stacked:]
    if shape[:stacked] != layout.sizes(layout.stack) or len(own) < 2:
        return
    if len(own) > len(sizes) and own[-len(sizes) :] == sizes:
        yield _Reading(layout, stacked + len(sizes))
    elif own[-1] == math.prod(sizes):
        yield _Reading(layout, stacked + 1)
    elif len(layout.units) == 1 and len(own) == len(sizes) + 1 > 2:
        channels, seen = (own[-1], sizes[-1]) if layout.units_last else (own[1], sizes[0])
        if channels == seen or (seen == 1 and layout.count(layout.units) % channels == 0):  # or depthwise
            yield _Reading(dataclasses.replace(layout, groups=channels // seen), stacked + 1, True)


def _patterns(reading: _Reading, inputs: jax.Array) -> jax.Array:
    layout = reading.layout
    layers, sizes = layout.count(layout.stack), layout.sizes(layout.inputs)
    if reading.convolution:
        # An array does not tell its layer's strides and padding, so take the patch at every position.
        def cut(images: jax.Array) -> jax.Array:
            geometry = {"window_strides": (1,) * (len(sizes) - 1), "padding": "SAME"}
            if not layout.units_last:
                return patches(images, sizes[1:], layout.groups, **geometry)
            found = patches(jnp.moveaxis(images, -1, 1), sizes[:-1], layout.groups, **geometry)
            return jnp.moveaxis(found, 2, -1)

        inputs = jax.vmap(cut)(inputs.reshape(layers, *inputs.shape[len(layout.stack) :]))
    return inputs.reshape(layers * layout.groups, -1, math.prod(sizes))
