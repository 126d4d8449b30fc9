"""Finds a model's layers and their inputs by following its weights through the program that JAX traces.

Every library's dense, attention and convolution layers become the same two primitives, so nothing here
knows of Flax or Equinox, and nothing depends on names.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from mws.core.flow import Wires
from mws.core.layouts import LayerInputs, Layout, patches
from mws.core.trees import Parameters, Paths, PyTree, is_parameter, leaves_by_path, match_paths
from mws.errors import InputError

_CALLS = {"jit", "closed_call", "checkpoint", "remat2", "custom_jvp_call", "custom_vjp_call"}
_COPIES = {"convert_element_type", "copy", "stop_gradient", "sharding_constraint", "device_put", "name"}
_RESHAPES = {"reshape", "squeeze", "broadcast_in_dim"}


class _Origin(NamedTuple):
    """The parameter from which a value was made by rearranging it."""

    path: str
    # For each axis of the value, the parameter's axes that it runs over; None once they are mixed up.
    # Axes of length one are left out, since reshapes add and drop them freely.
    axes: tuple[tuple[int, ...], ...] | None
    stack: tuple[int, ...] = ()  # the parameter's axes that a scan or an index has consumed
    layer: int | None = None  # that index
    product: bool = False  # the value is the layer's output, to which a bias may be added


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Use:
    """One multiplication by a weight array."""

    inputs: LayerInputs
    path: str = dataclasses.field(metadata={"static": True})
    index: int | None = dataclasses.field(metadata={"static": True})


_Value = tuple[Any, _Origin | None]


class _Follower:
    """Runs a traced program, and notes what becomes of each parameter."""

    def __init__(self, shapes: dict[str, tuple[int, ...]]) -> None:
        self.shapes = shapes
        self.biases: dict[str, str] = {}
        self.other_uses: set[str] = set()  # such as the lookup in an embedding that is also the readout
        self.wires = Wires()

    def run(self, program: Any, arguments: Sequence[_Value], uses: list[_Use]) -> list[_Value]:
        jaxpr, constants = getattr(program, "jaxpr", program), getattr(program, "consts", ())
        values: dict[Any, _Value] = dict(zip(jaxpr.invars, arguments, strict=True))
        values |= {name: (value, None) for name, value in zip(jaxpr.constvars, constants, strict=True)}

        def read(name: Any) -> _Value:
            return (name.val, None) if isinstance(name, Literal) else values[name]

        # Activations are let go after their last reader, or a large model would hold all of them at once.
        last_reader = {
            name: each for each in jaxpr.eqns for name in each.invars if not isinstance(name, Literal)
        }
        last_reader |= {name: None for name in jaxpr.outvars if not isinstance(name, Literal)}
        for equation in jaxpr.eqns:
            operands, options = [read(name) for name in equation.invars], equation.params
            if equation.primitive.name in _CALLS:
                called = options.get("jaxpr") or options["call_jaxpr"]
                self.wires.pass_on(equation.invars, getattr(called, "jaxpr", called).invars)
                results = self.run(called, operands, uses)
                self.wires.pass_on(getattr(called, "jaxpr", called).outvars, equation.outvars)
            elif equation.primitive.name == "scan":
                results = self._scan(equation, operands, uses)
            else:
                outputs = _evaluate(equation, [value for value, _ in operands])
                self.wires.carry(equation)
                origins = self._follow(equation, operands, uses)
                results = list(itertools.zip_longest(outputs, origins))
            values.update(zip(equation.outvars, results, strict=True))
            for name in equation.invars:
                if not isinstance(name, Literal) and last_reader[name] is equation:
                    values.pop(name, None)
        return [read(name) for name in jaxpr.outvars]

    def _scan(self, equation: Any, operands: list[_Value], uses: list[_Use]) -> list[_Value]:
        body = equation.params["jaxpr"]
        # What a scan carries or shares has the same rank inside and outside it.
        whole, carried = (
            sum(outer.aval.ndim == inner.ndim for outer, inner in zip(names, inside, strict=True))
            for names, inside in ((equation.invars, body.in_avals), (equation.outvars, body.out_avals))
        )
        shared, start, sliced = (
            operands[: whole - carried],
            operands[whole - carried : whole],
            operands[whole:],
        )
        self._used_otherwise(start)
        origins = [origin and _without_first_axis(origin) for _, origin in sliced]

        def step(carry: list[Any], slices: list[Any]) -> tuple[list[Any], Any]:
            found: list[_Use] = []
            arguments = [*shared, *((value, None) for value in carry), *zip(slices, origins, strict=True)]
            results = [value for value, _ in self.run(body, arguments, found)]
            return results[:carried], (results[carried:], found)

        carry, (stacked, found) = jax.lax.scan(
            step,
            [value for value, _ in start],
            [value for value, _ in sliced],
            length=equation.params["length"],
            reverse=equation.params["reverse"],
        )
        stacks = {origin.path for origin in origins if origin}
        for use in found:
            patterns = use.inputs.patterns  # (steps, layers, patterns, inputs)
            if use.path in stacks:
                patterns = patterns.reshape(-1, *patterns.shape[2:])
            else:  # a recurrent layer, which sees every step
                patterns = patterns.swapaxes(0, 1).reshape(patterns.shape[1], -1, patterns.shape[3])
            uses.append(_Use(LayerInputs(patterns, use.inputs.layout), use.path, use.index))
        return [(value, None) for value in (*carry, *stacked)]

    def _follow(self, equation: Any, operands: list[_Value], uses: list[_Use]) -> list[_Origin]:
        """Returns the origins of an equation's results, and records a multiplication by weights."""
        name, origins = equation.primitive.name, [origin for _, origin in operands]
        if not any(origins):
            return []
        if origins[0] and name in _COPIES | _RESHAPES | {"transpose"} and len(equation.outvars) == 1:
            return [origins[0]._replace(axes=self._rearranged(origins[0], equation))]
        if origins[0] and (indexed := _indexed(origins[0], equation)):
            return indexed
        sides = [side for side, origin in enumerate(origins) if origin and not origin.product]
        weights = origins[sides[0]] if len(sides) == 1 else None
        if name in ("mul", "div") and not sides and not all(np.ndim(value) for value, _ in operands):
            scaled = next(origin for origin in origins if origin)
            self.wires.note(scaled.path, scaled=True)
            return [scaled]
        if weights and name == "add" and (output := origins[1 - sides[0]]):
            self.biases[output.path] = weights.path
        elif weights and weights.axes is not None and len(self.shapes[weights.path]) > 1:
            shape, inputs = self.shapes[weights.path], None
            if name == "dot_general":
                inputs = _dot_inputs(shape, weights, sides[0], operands[1 - sides[0]][0], equation.params)
            elif (
                name == "conv_general_dilated" and sides == [1] and equation.params["batch_group_count"] == 1
            ):
                inputs = _convolution_inputs(shape, weights, operands[0][0], operands[1][0], equation.params)
            elif name in ("mul", "div") and equation.outvars[0].aval.shape == np.shape(operands[sides[0]][0]):
                if np.ndim(operands[1 - sides[0]][0]):  # scaling by one number leaves a plain layer
                    self._used_otherwise(operands)
                self.wires.note(weights.path, scaled=True)
                return [weights]
            if inputs:
                uses.append(_Use(inputs, weights.path, weights.layer))
                self.wires.multiplied(equation, sides[0], weights.path, inputs.layout)
                return [_Origin(weights.path, None, product=True)]
        self._used_otherwise(operands)
        return []

    def _used_otherwise(self, operands: list[_Value]) -> None:
        self.other_uses |= {origin.path for _, origin in operands if origin and not origin.product}

    def _rearranged(self, origin: _Origin, equation: Any) -> tuple[tuple[int, ...], ...] | None:
        if origin.axes is None or equation.primitive.name in _COPIES:
            return origin.axes
        if equation.primitive.name == "transpose":
            return tuple(origin.axes[axis] for axis in equation.params["permutation"])
        order = equation.params["dimensions"] if equation.primitive.name == "reshape" else None
        shape, waiting = self.shapes[origin.path], list(_joined(origin, order or range(len(origin.axes))))
        axes = []
        for length in equation.outvars[0].aval.shape:
            merged: list[int] = []
            while waiting and math.prod(shape[axis] for axis in merged) < length:
                merged.append(waiting.pop(0))
            if math.prod(shape[axis] for axis in merged) != length:
                return None
            axes.append(tuple(merged))
        return tuple(axes)


def _evaluate(equation: Any, values: list[Any]) -> list[Any]:
    results = equation.primitive.bind(*values, **equation.primitive.get_bind_params(equation.params))
    return results if equation.primitive.multiple_results else [results]


def _joined(origin: _Origin, positions: Sequence[int]) -> tuple[int, ...]:
    assert origin.axes is not None
    return tuple(axis for position in positions for axis in origin.axes[position])


def _without_first_axis(origin: _Origin) -> _Origin:
    if origin.axes is None:
        return origin
    return origin._replace(axes=origin.axes[1:], stack=origin.stack + origin.axes[0])


def _indexed(origin: _Origin, equation: Any) -> list[_Origin]:
    """Follows `stack[index]` and `for layer in stack`."""
    if not origin.axes or origin.stack:
        return []
    inner, shape = _without_first_axis(origin), equation.invars[0].aval.shape
    if equation.primitive.name == "unstack" and equation.params["axis"] == 0:
        return [inner._replace(layer=index) for index in range(shape[0])]
    if equation.primitive.name == "slice" and equation.outvars[0].aval.shape == (1, *shape[1:]):
        return [inner._replace(axes=((), *origin.axes[1:]), layer=equation.params["start_indices"][0])]
    return []


def _layer_inputs(layout: Layout, patterns: jax.Array, summed: tuple[int, ...]) -> LayerInputs:
    """Puts patterns (layers, patterns, ...), whose inputs run over the `summed` axes, in stored order."""
    ordered = patterns.reshape(*patterns.shape[:2], *layout.sizes(summed))
    ordered = ordered.transpose(0, 1, *(2 + np.argsort(summed)).tolist())
    return LayerInputs(ordered.reshape(*patterns.shape[:2], -1), layout)


def _dot_inputs(shape: tuple[int, ...], weights: _Origin, side: int, other: Any, options: Any) -> LayerInputs:
    (summed, other_summed), (batch, other_batch) = (
        (pair[side], pair[1 - side]) for pair in options["dimension_numbers"]
    )
    free = [axis for axis in range(len(weights.axes or ())) if axis not in (*summed, *batch)]
    other_free = [axis for axis in range(np.ndim(other)) if axis not in (*other_summed, *other_batch)]
    layout = Layout(shape, tuple(sorted(_joined(weights, free))), weights.stack + _joined(weights, batch))
    patterns = jnp.transpose(other, (*other_batch, *other_free, *other_summed))
    patterns = patterns.reshape(layout.count(_joined(weights, batch)), -1, layout.count(layout.inputs))
    return _layer_inputs(layout, patterns, _joined(weights, summed))


def _convolution_inputs(
    shape: tuple[int, ...], weights: _Origin, images: Any, filters: Any, options: Any
) -> LayerInputs:
    image_axes, (units, *summed), _ = options["dimension_numbers"]
    groups, window = options["feature_group_count"], [filters.shape[axis] for axis in summed[1:]]
    geometry = {name: options[name] for name in ("window_strides", "padding", "lhs_dilation", "rhs_dilation")}
    patterns = patches(jnp.transpose(images, image_axes), window, groups, **geometry)
    layout = Layout(shape, _joined(weights, [units]), weights.stack, groups)
    return _layer_inputs(layout, patterns, _joined(weights, summed))


def _gathered(uses: list[_Use]) -> LayerInputs | None:
    """Joins all uses of one array, unless they read it in different ways or skip some of its layers."""
    layout, by_index = uses[0].inputs.layout, dict.fromkeys(use.index for use in uses)
    if any(use.inputs.layout != layout for use in uses) or (None in by_index and len(by_index) > 1):
        return None
    layers = [
        jnp.concatenate([use.inputs.patterns for use in uses if use.index == index], axis=1)
        for index in sorted(by_index, key=lambda index: index or 0)
    ]
    complete = sum(map(len, layers)) == layout.count(layout.stack) * layout.groups
    if not complete or len({layer.shape for layer in layers}) > 1:
        return None
    return LayerInputs(jnp.concatenate(layers), layout)


def _capture(function: Callable[[PyTree], Any], params: PyTree) -> tuple[dict[str, LayerInputs], set[str]]:
    """Returns the inputs of every array that multiplies something, and the arrays that have other uses."""
    leaves = {path: leaf for path, leaf in leaves_by_path(params).items() if is_parameter(leaf)}
    arrays = {path: leaf for path, leaf in leaves.items() if not isinstance(leaf, float)}

    def traced(*values: jax.Array) -> None:
        function(Parameters(params).with_leaves((leaves | dict(zip(arrays, values, strict=True))).values()))

    follower, uses = _Follower({path: leaf.shape for path, leaf in arrays.items()}), list[_Use]()
    arguments = [
        (jnp.asarray(leaf), _Origin(path, tuple((axis,) * (n > 1) for axis, n in enumerate(leaf.shape))))
        for path, leaf in arrays.items()
    ]
    follower.run(jax.make_jaxpr(traced)(*arrays.values()), arguments, uses)
    found = {}
    for path in dict.fromkeys(use.path for use in uses):
        if inputs := _gathered([use for use in uses if use.path == path]):
            bias = follower.biases.get(path)
            bias = bias if bias is not None and inputs.layout.takes_bias(follower.shapes[bias]) else None
            layout = dataclasses.replace(inputs.layout, bias=bias)
            found[path] = LayerInputs(inputs.patterns, layout, follower.wires.wirings[path])
    return found, follower.other_uses


def find_layouts(function: Callable[[PyTree], Any], params: PyTree) -> dict[str, Layout]:
    """Returns the layout of every array that `function(params)` multiplies by. Nothing is computed."""
    found = jax.eval_shape(lambda: _capture(function, params)[0])
    return {path: inputs.layout for path, inputs in found.items()}


def capture_inputs(
    predict: Callable[..., Any], params: PyTree, *arguments: Any, layers: Paths | None = None, **options: Any
) -> dict[str, LayerInputs]:
    """Runs a model once, and returns what each of its layers received.

    It finds dense, attention and convolution layers in any library, with their own strides and padding,
    also under `jit`, `vmap`, `scan` and `remat`. It does not look inside `cond` or `while_loop`.

    Args:
        predict: the model, called as `predict(params, *arguments, **options)`.
        params: any pytree: Flax variables, an nnx state, an Equinox module or a dict of arrays.
        *arguments: a batch of examples, and whatever else `predict` takes.
        layers: a path such as "params/Dense_0/kernel", a shell pattern such as "*/kernel", a list of
            those, or a predicate on paths. The default is every layer whose weights have no other use,
            which leaves out an embedding that is also the readout.
        **options: passed on to `predict`.

    Returns:
        `LayerInputs` by the path of each weight array, in the order in which the model runs them. Pass the
        dict to `prune_model`, `remove_units`, `mws.bottleneck.factor_model` or a penalty's `layer_inputs`.

    Examples:
        >>> import jax.numpy as jnp
        >>> from mws.core import capture_inputs
        >>> params = {"first": jnp.ones((4, 8)), "second": jnp.ones((2, 8))}
        >>> def predict(params, x):
        ...     return jnp.tanh(x @ params["first"]) @ params["second"].T
        >>> inputs = capture_inputs(predict, params, jnp.ones((10, 4)))
        >>> {path: (found.patterns.shape, found.layout.units) for path, found in inputs.items()}
        {'first': ((1, 10, 4), (1,)), 'second': ((1, 10, 8), (0,))}
    """
    found, other_uses = _capture(lambda point: predict(point, *arguments, **options), params)
    chosen = set(found) - other_uses if layers is None or not found else match_paths(found, layers)
    if not chosen:
        raise InputError(
            "No array of these parameters is used only as a layer's weights. Pass a function that runs the "
            f"model from its first argument, or name some in layers=. Those that multiply are {list(found)}."
        )
    return {path: inputs for path, inputs in found.items() if path in chosen}
