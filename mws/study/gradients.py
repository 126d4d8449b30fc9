"""A fitted model as a JAX function, and its gradients by automatic differentiation."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mws.committee.net import Net, Products, mixed, net_outputs
from mws.compute.blocks import read_block
from mws.compute.devices import computing_on, devices_for
from mws.compute.lazy import some_columns, spread
from mws.compute.programs import Program
from mws.compute.projection import back_project
from mws.core.arrays import matmul, taken
from mws.data.arrays import labels_for
from mws.errors import InputError
from mws.study.cleaning import cleaning_function
from mws.study.predictor import Predictor
from mws.views.traits import sampled_columns
from mws.views.transforms import LINEAR_TRANSFORMS, transform

_CENTRED = 0.1  # a mean this much smaller than chance would leave it was subtracted on purpose


def _net_slopes(net: Net, cross: jax.Array, squared_norm: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns one example's gradient by its products (outputs, p), and by its squared norm (outputs,)."""

    def outputs(cross: jax.Array, squared_norm: jax.Array) -> jax.Array:
        return net_outputs(net, Products(cross[None], squared_norm[None]))[0]

    return jax.jacrev(outputs, (0, 1))(cross, squared_norm)


def _pull_back(example: jax.Array, gradients: jax.Array, *, name: str) -> jax.Array:
    """Turns gradients (k, columns) by the transform of `example` (1, inputs) into gradients by its inputs."""
    pull = jax.vjp(lambda x: transform(name, x)[0], example)[1]
    return jax.vmap(pull)(gradients)[0][:, 0]


net_slopes, pull_back = Program(_net_slopes), Program(_pull_back)


def sensitivity(model: Predictor) -> np.ndarray:
    """Returns the gradient (outputs, inputs) at the example that `central_example` gives.

    The training examples may not fit in memory, so the chain rule's middle step is one pass over them.
    """
    ensemble, example = model.ensemble, central_example(model)
    by_view: dict[int, np.ndarray] = {}
    whole = spread(example, ensemble.varying, model.layout.size)
    products = model.products(whole, {voter.view for voter, _ in ensemble.blended})
    with computing_on(devices_for(0)[0]), jax.enable_x64(True):
        for voter, weights in ensemble.blended:
            cross, squared_norms = products[voter.view]
            slopes = np.column_stack(net_slopes(voter.net._replace(pruning=None), cross[0], squared_norms[0]))
            by_view[voter.view] = (
                by_view.get(voter.view, 0) + (ensemble.target_scale * weights)[:, None] * slopes
            )
    gradients = {}
    for index, slopes in by_view.items():
        by_cross, by_norm = slopes[:, :-1], 2 * slopes[:, -1:]
        if model.weights:
            gradients[index] = by_cross @ model.weights.images
            continue
        # The example enters about the training mean, so that mean is taken from it here.
        by_cross = by_cross - by_cross.mean(axis=1, keepdims=True) - by_norm / by_cross.shape[1]
        view = ensemble.views[index]
        itself = view.of(transform(view.transform, example))[:, :]
        gradients[index] = back_project(by_cross, model.rows_in(index), center=False) + by_norm * itself
    return by_inputs(model, gradients, example)


def by_inputs(model: Predictor, gradients: dict[int, np.ndarray], example: np.ndarray) -> np.ndarray:
    """Sums gradients (k, columns) by the columns of some views, as gradients by the inputs at `example`."""
    by_transform: dict[str, np.ndarray] = {}
    for index, own in gradients.items():
        view = model.ensemble.views[index]
        whole = spread(own * view.scale, view.columns, transform(view.transform, example).shape[1])
        by_transform[view.transform] = by_transform.get(view.transform, 0) + whole
    with computing_on(devices_for(0)[0]), jax.enable_x64(True):
        parts = [
            own if name == "raw" else pull_back(example, own, name=name) for name, own in by_transform.items()
        ]
    return spread(np.sum(parts, axis=0), model.ensemble.varying, model.layout.size)


def central_example(model: Predictor) -> np.ndarray:
    """Returns the mean example (1, varying inputs), or an example of median size if the inputs are centred.

    A view that divides each example by its own size has no gradient at zero.
    """
    ensemble = model.ensemble
    mean = some_columns(model.mean_example[None], ensemble.varying)[:, :]
    transforms = {ensemble.views[voter.view].transform for voter, _ in ensemble.blended}
    if model.training is None or transforms <= set(LINEAR_TRANSFORMS):
        return mean
    examples = model.transformed("raw")
    sizes = sampled_columns(examples).std(axis=1)
    median = np.argsort(sizes)[len(sizes) // 2]
    if mean.std() >= _CENTRED * sizes[median] / np.sqrt(len(sizes)):
        return mean
    return back_project(np.eye(1, len(sizes), median), examples, center=False)


def as_jax(model: Predictor, groups: Any, confounds: Any) -> Callable[[Any], jax.Array]:
    """Returns the pure function from inputs to the model's outputs."""
    ensemble, known = model.ensemble, None
    if groups is not None or confounds is not None:
        columns = list(confounds.values()) if isinstance(confounds, dict) else [confounds]
        known = labels_for(
            None, len(columns[0] if groups is None else groups), groups=groups, confounds=confounds
        )
    clean = cleaning_function(
        model.cleaning, model.prediction_offset, known and known.groups, known.confounds if known else {}
    )
    layers = []
    for voter, weights in ensemble.blended:
        if model.weights:
            rows, mean = model.weights
        else:
            rows = read_block(model.rows_in(voter.view), slice(None))
            rows -= (mean := rows.mean(axis=0))
        layers.append((voter.view, mean, *_on_inputs(voter.net, rows), ensemble.target_scale * weights))

    def forward(x: Any) -> jax.Array:
        x = jnp.asarray(x, jnp.result_type(float))
        if x.shape[-1:] != (model.layout.size,):
            raise InputError(f"x has shape {x.shape}, but the model has {model.layout.size:,} inputs.")
        cleaned = taken(clean(x.reshape(-1, x.shape[-1])), ensemble.varying)
        total = jnp.asarray(ensemble.target_mean)[None]
        for index, mean, net, rows, weights in layers:
            view = ensemble.views[index]
            centred = view.of(transform(view.transform, cleaned)) - mean[None]
            norms = jnp.sum(centred**2, axis=1)
            outputs = net_outputs(net._replace(kernel=None), Products(centred, norms))
            if net.kernel:
                cross = centred if rows is None else matmul(centred, rows.T)
                outputs += net_outputs(Net(0 * net.bias, kernel=net.kernel), Products(cross, norms))
            total = total + weights[None] * outputs
        return total.reshape(*x.shape[:-1], -1)

    return forward


def _on_inputs(net: Net, rows: np.ndarray) -> tuple[Net, np.ndarray | None]:
    """Moves a net's weights from the examples to the inputs. Returns it with the rows that its kernel needs.

    Coefficients of examples are large and cancel, so they are summed here in float64 and not later in
    float32.
    """
    net, kernel = mixed(net, rows.T), net.kernel
    if kernel and kernel.projection is not None:
        return net._replace(kernel=kernel._replace(projection=rows.T @ kernel.projection)), None
    return net, rows if kernel else None
