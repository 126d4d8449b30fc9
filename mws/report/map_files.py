"""The files of a run that show where the signal lies."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mws.data.writing import write_table
from mws.outputs import PRIVATE
from mws.report.map_charts import MapCharts
from mws.report.viewer import viewer_page
from mws.study.analysis import Analysis
from mws.study.permutation import SIGNIFICANCE

_LISTED_EDGES = 5000  # for each output, and beyond that all significant ones


def map_writers(result: Analysis, folder: Path) -> list[Callable[[], object]]:
    """Returns a function for each file to write in the run's folder. They may run at the same time."""
    maps, layout, test = result.maps, result.data.layout, result.significance
    (folder / "maps").mkdir()

    def write_map(name: str) -> None:
        images, stem = maps[name], folder / "maps" / name
        if layout.kind == "matrix" and len(images.names) > 1 and not images.private:  # each stays square
            for number, (values, title) in enumerate(zip(images.values, images.names, strict=True), 1):
                layout.write_map(values, [title], f"{stem}_{number}", images.background)
            return
        path = layout.write_map(images.values, images.names, stem, images.background)
        if images.private:
            path.chmod(PRIVATE)

    writers: list[Callable[[], object]] = [functools.partial(write_map, name) for name in maps]
    if layout.kind in ("volume", "matrix") or layout.backdrop.meshes:
        writers.append(lambda: (folder / "viewer.html").write_text(viewer_page(MapCharts(result)), "utf-8"))
    if test and (clusters := test.clusters):
        writers.append(lambda: write_table(folder / "clusters.csv", cluster_columns(result)))
        names = result.model.output_names
        writers.append(lambda: layout.write_map(clusters.labels, names, folder / "maps" / "clusters"))
    if layout.kind == "matrix":
        writers.append(lambda: write_table(folder / "edges.csv", edge_columns(result)))
    return writers


def cluster_columns(result: Analysis) -> dict[str, Any]:
    """Returns a row for each cluster, largest first. Its place is that of its peak."""
    test, layout = result.significance, result.data.layout
    assert test and test.clusters
    clusters, numbers = test.clusters, np.arange(len(test.clusters.sizes))
    peaks = clusters.outputs, clusters.peaks
    return {
        "cluster": numbers + 1,
        "target": np.array(result.model.output_names)[clusters.outputs],
        **dict(zip("xyz", layout.positions(clusters.peaks).round(4).T + 0.0, strict=True)),
        "size_mm3": np.round(clusters.sizes * layout.voxel_mm3, 9),
        "corrected_p": clusters.corrected_p,
        **({"region": clusters.regions(result.parts, numbers)} if result.parts else {}),
        "voxels": clusters.sizes,
        "peak_r": test.correlation[peaks],
        "peak_corrected_p": test.corrected_p[peaks],
        **dict(zip("ijk", layout.cells(clusters.peaks).T, strict=False)),
        "space": np.full(
            len(numbers),
            "side unknown" if not layout.space_code else "MNI" if layout.backdrop.brain else "images",
        ),
    }


def edge_columns(result: Analysis) -> dict[str, Any]:
    """Returns a row for each of the strongest edges of each output."""
    test, layout, pattern = result.significance, result.data.layout, result.maps["pattern"].values
    assert layout.nodes is not None
    order = np.argsort(-np.abs(test.correlation if test else pattern), axis=1, kind="stable")
    most = max(_LISTED_EDGES, (test.corrected_p <= SIGNIFICANCE).sum(axis=1).max() if test else 0)
    outputs, edges = np.indices(order[:, :most].shape)[0].ravel(), order[:, :most].ravel()
    starts, ends = layout.nodes[layout.cells(edges).T]
    values = {"pattern": pattern} | ({"r": test.correlation, "corrected_p": test.corrected_p} if test else {})
    columns = {"target": np.array(result.model.output_names)[outputs], "from_node": starts, "to_node": ends}
    return columns | {name: images[outputs, edges] for name, images in values.items()}
