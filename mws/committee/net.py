"""What every member trains: a net on products with the training examples. For NumPy or JAX arrays.

All members share this one form, so a model file holds arrays alone, and predicting needs no member's code.
"""

from typing import NamedTuple

from mws.core.arrays import Array, matmul, namespace
from mws.core.network import Network, forward
from mws.core.wide import distances_between, distances_from, wide_metric


class Products(NamedTuple):
    """Some examples in one view.

    Attributes:
        cross: (new, p) products with the training examples.
        squared_norms: (new,) products of each example with itself.
    """

    cross: Array
    squared_norms: Array


class Kernel(NamedTuple):
    """An infinitely wide layer: a kernel on the distances to the training examples.

    Attributes:
        coefficients: (p, outputs).
        sharpness: see `mws.core.wide.wide_metric`.
        rough: true for Matérn's kernel, and false for the Gaussian one.
        anchors: the training examples' squared norms (p,); or, with a projection, their points (p, k).
        projection: (p, k), from products to the points between which distances are taken.
    """

    coefficients: Array
    sharpness: Array
    rough: Array
    anchors: Array
    projection: Array | None = None


class Pruning(NamedTuple):
    """How a pruned net was reached, for the report."""

    parameters: Array  # (rounds,)
    training_error: Array
    validation_error: Array
    selected: Array  # the round that was kept
    hidden_weights: Array  # (units, components); exactly zero where pruned
    spread: Array  # (components,): the coordinates' standard deviations


class Net(NamedTuple):
    """A trained member. Its output is the sum of a bias and of the paths that it has.

    Attributes:
        bias: (outputs,).
        linear: (p, outputs) coefficients of the training examples.
        hidden: the tanh net of Lautrup et al., eq. 1, whose hidden weights (units, p) are the gammas.
        kernel: an infinitely wide layer.
        pruning: the record of a pruned net, which has no effect on the output.
    """

    bias: Array
    linear: Array | None = None
    hidden: Network | None = None
    kernel: Kernel | None = None
    pruning: Pruning | None = None


def net_outputs(net: Net, new: Products) -> Array:
    """Runs a net.

    Args:
        net: any member's net.
        new: the examples, in the view that the net was trained on.

    Returns:
        The outputs (new, outputs).
    """
    outputs = namespace(net.bias, new.cross).tile(net.bias, (new.cross.shape[0], 1))
    if net.linear is not None:
        outputs = outputs + matmul(new.cross, net.linear)
    if net.hidden:
        outputs = outputs + forward(net.hidden, new.cross)
    if kernel := net.kernel:
        if kernel.projection is None:
            distances = distances_from(*new, kernel.anchors)
        else:
            distances = distances_between(matmul(new.cross, kernel.projection), kernel.anchors)
        outputs = outputs + matmul(
            wide_metric(distances, kernel.sharpness, kernel.rough), kernel.coefficients
        )
    return outputs


def mixed(net: Net, mixing: Array) -> Net:
    """Rewrites the linear and the tanh path for other vectors: their coefficients become `mixing @` them."""
    hidden = net.hidden and net.hidden._replace(hidden_weights=net.hidden.hidden_weights @ mixing.T)
    return net._replace(linear=None if net.linear is None else mixing @ net.linear, hidden=hidden)
