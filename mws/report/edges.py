"""Maps of the edges of matrices, as heat maps, and the nodes whose edges matter most."""

import numpy as np

from mws.data.layout import Layout
from mws.report.axes import bar_chart
from mws.report.chart import Axis, Chart, Slices
from mws.report.labels import clipped
from mws.report.painting import Shading

_NAMED_NODES, _BARS = 24, 12
_SIDE = 480  # pixels: a matrix of more nodes is drawn by the largest edge of each patch
_NO_EDGE = 225  # grey


def heat_map(title: str, caption: str, values: np.ndarray, shading: Shading, layout: Layout) -> Chart:
    assert layout.nodes is not None
    count = len(layout.nodes)
    numbers = list(range(1, count + 1))

    def ticks(most: int) -> list[int]:
        step = next(step * 10**k for k in range(9) for step in (1, 2, 5) if count <= most * step * 10**k)
        return numbers[step - 1 :: step]

    names = [
        str(number)
        if (name := layout.nodes[number - 1]) == f"node {number}"
        else f"{clipped(name)} ({number})"
        for number in ticks(_NAMED_NODES)
    ]
    x = Axis("to node" if layout.directed else "node", 0.5, count + 0.5, [(n, str(n)) for n in ticks(8)])
    y = Axis(
        "from node" if layout.directed else "node",
        count + 0.5,
        0.5,
        list(zip(ticks(_NAMED_NODES), names, strict=True)),
    )
    if count > _SIDE:
        caption += " Where edges share a pixel, it shows the largest."
    return Chart(title, caption, x, y, [], picture=_picture(values, shading, layout), scale=shading.scale)


def _picture(values: np.ndarray, shading: Shading, layout: Layout) -> np.ndarray:
    grid = layout.to_volume(values, np.nan)
    if len(grid) > _SIDE:
        starts = np.arange(_SIDE) * len(grid) // _SIDE
        high, low = (end.reduceat(end.reduceat(grid, starts), starts, axis=1) for end in (np.fmax, np.fmin))
        grid = np.where((high >= -low) | (shading.low != -shading.high), high, low)
    return shading.paint(grid, _NO_EDGE)


def gallery(title: str, caption: str, images: np.ndarray, names: list[str], layout: Layout) -> Slices:
    shading = Shading.on_white("share of the peak", np.ones(1))
    pictures = [
        (clipped(name), _picture(values / (np.abs(values).max() or 1), shading, layout))
        for name, values in zip(names, images, strict=True)
    ]
    return Slices(title, f"{caption} Each has its own scale.", pictures, 1.0, *shading.scale, dark=False)


def _node_sums(values: np.ndarray, layout: Layout) -> np.ndarray:
    """Returns the sum (nodes,) of the values at each node's edges."""
    return np.bincount(layout.cells(slice(None)).T.ravel(), np.tile(values, 2), (layout.shape or (0,))[0])


def strongest_nodes(
    title: str, values: np.ndarray, label: str, significant: np.ndarray, layout: Layout
) -> Chart:
    assert layout.nodes is not None
    strengths = _node_sums(np.abs(values), layout) / np.maximum(_node_sums(np.ones(layout.size), layout), 1)
    counts, order = _node_sums(significant, layout), np.argsort(-strengths, kind="stable")[:_BARS]
    names = [f"{layout.nodes[node]}" + f" ({counts[node]:.0f})" * bool(counts[node]) for node in order]
    caption = "The nodes whose edges go most with the target. This ranks them, and is not a test."
    caption += " In brackets is the number of significant edges." * bool(counts[order].any())
    return bar_chart(title, caption, f"mean |{label}| over the node's edges", names, strengths[order])
