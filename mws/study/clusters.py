"""Cluster-level inference: sets of neighbouring voxels, judged by their size against permutations.

Few voxels pass the threshold in any one map. So only those are kept, as sorted integers, and the clusters of
many maps are found at once, as the connected parts of one graph.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mws.compute.workers import thread_map
from mws.data.layout import Layout
from mws.data.parts import Parts
from mws.study.permutation import p_values

_LABELLED_AT_ONCE = 1 << 18  # voxels, which bounds the memory


class Passing(NamedTuple):
    """The cells of some maps, over a block of columns, that pass the threshold."""

    columns: slice
    codes: np.ndarray  # ascending: twice (map × the block's width + column), plus one if positive


def passing_codes(images: np.ndarray, passes: np.ndarray, first_map: int, maps: int) -> np.ndarray:
    """Returns the `Passing.codes` of some (maps, columns) images, in as few bytes as all `maps` need."""
    cells = np.flatnonzero(passes)
    codes = 2 * (cells + first_map * images.shape[1]) + (images.ravel()[cells] > 0)
    return codes.astype(np.min_scalar_type(2 * maps * images.shape[1]))


@dataclasses.dataclass(frozen=True, eq=False)
class Clusters:
    """Face neighbours whose correlations with a target pass a threshold with one sign, largest first."""

    thresholds: np.ndarray  # (outputs,): the absolute correlation that forms clusters
    freedom: np.ndarray  # (outputs,): the degrees of freedom by which that follows from the p-value
    null: np.ndarray  # (permutations,): the size of the largest cluster, over both signs and all outputs
    labels: np.ndarray  # (outputs, inputs): each voxel's cluster from 1, or 0
    outputs: np.ndarray  # (clusters,)
    sizes: np.ndarray  # (clusters,), in voxels
    peaks: np.ndarray  # (clusters,): the input with the largest absolute correlation
    corrected_p: np.ndarray  # (clusters,)

    def regions(self, parts: Parts, clusters: np.ndarray) -> list[str]:
        """Returns, for some clusters, the part that holds the peak, or else the most voxels, or else ""."""
        best, names = np.zeros(len(clusters), int), np.full(len(clusters), "", object)
        for name, columns in zip(parts.names, parts.columns, strict=True):
            shared = np.bincount(self.labels[:, columns].ravel(), minlength=len(self.sizes) + 1)[clusters + 1]
            merit = shared + self.sizes[clusters] * np.isin(self.peaks[clusters], columns)
            names[merit > best], best = name, np.maximum(best, merit)
        return names.tolist()


def correlation_threshold(p_value: float, freedom: float) -> float:
    """Returns the absolute correlation whose two-sided p-value, by Student's t, is `p_value`."""
    from scipy.special import stdtrit

    t = stdtrit(freedom, p_value / 2)
    return float(abs(t) / np.sqrt(t**2 + freedom))


def largest_clusters(blocks: Sequence[Passing], maps: int, inputs: np.ndarray, layout: Layout) -> np.ndarray:
    """Returns the size (maps,) of each map's largest cluster. Column k of the maps is input `inputs[k]`."""
    grid = _Grid(layout)
    voxels, total = grid.voxels[inputs], sum(len(block.codes) for block in blocks)
    batches = np.array_split(np.arange(maps), min(maps, total // _LABELLED_AT_ONCE + 1))

    def largest(batch: np.ndarray) -> np.ndarray:
        keys = []
        for columns, codes in blocks:
            width = columns.stop - columns.start
            ends = np.array([2 * width * batch[0], 2 * width * (batch[-1] + 1)], codes.dtype)
            some = codes[slice(*codes.searchsorted(ends))].astype(np.int64)
            owners, places = np.divmod(some >> 1, width)
            keys.append(grid.keys(owners - batch[0], some & 1, voxels[columns][places]))
        ordered = np.sort(np.concatenate(keys))
        labels, sizes = grid.label(ordered), np.zeros(len(batch), int)
        np.maximum.at(sizes, ordered // (2 * grid.size), np.bincount(labels)[labels])
        return sizes

    return np.concatenate(list(thread_map(largest, batches)))


def find_clusters(
    correlation: np.ndarray, thresholds: np.ndarray, freedom: np.ndarray, null: np.ndarray, layout: Layout
) -> Clusters:
    """Returns the clusters of the true maps (outputs, inputs)."""
    grid = _Grid(layout)
    outputs, inputs = np.nonzero(np.abs(correlation) > thresholds[:, None])
    values = correlation[outputs, inputs]
    keys = grid.keys(outputs, values > 0, grid.voxels[inputs])
    found = np.empty(len(keys), int)
    found[np.argsort(keys)] = grid.label(np.sort(keys))
    strongest = np.argsort(-np.abs(values), kind="stable")
    peaks, sizes = strongest[np.unique(found[strongest], return_index=True)[1]], np.bincount(found)
    order = np.lexsort((-np.abs(values[peaks]), -sizes))
    labels = np.zeros(correlation.shape, np.int32)
    labels[outputs, inputs] = np.argsort(order)[found] + 1
    peaks, sizes = peaks[order], sizes[order]
    return Clusters(
        thresholds, freedom, null, labels, outputs[peaks], sizes, inputs[peaks], p_values(sizes, null)
    )


class _Grid:
    """Numbers the voxels of many maps, so that neighbours differ by a stride and no row touches the next."""

    def __init__(self, layout: Layout) -> None:
        padded = np.add(layout.shape or (), 1)
        self.size = int(padded.prod())
        self._strides = np.cumprod(padded[:0:-1])
        self.voxels = np.ravel_multi_index(
            np.unravel_index(layout.indices, layout.shape or ()), tuple(padded)
        )

    def keys(self, maps: np.ndarray, positive: np.ndarray, voxels: np.ndarray) -> Any:
        return (2 * maps + positive) * self.size + voxels

    def label(self, keys: np.ndarray) -> np.ndarray:
        """Returns the cluster, from 0, of each of the ascending keys."""
        from scipy.sparse import coo_array, csgraph

        if not keys.size:
            return keys
        rows = np.append(0, np.cumsum(np.diff(keys) > 1))  # unbroken stretches along the last axis
        links = []
        for stride in self._strides:
            ahead = np.searchsorted(keys[:-1], keys + stride)
            touching = keys[ahead] == keys + stride
            links.append((rows[touching], rows[ahead[touching]]))
        starts, ends = np.concatenate(links, axis=1)
        graph = coo_array((np.ones(len(starts), bool), (starts, ends)), shape=(rows[-1] + 1,) * 2)
        return csgraph.connected_components(graph, directed=False)[1][rows]
