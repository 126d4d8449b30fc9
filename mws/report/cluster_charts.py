"""What passes the corrected tests in a volume: its figure, and the table of clusters."""

from typing import TYPE_CHECKING

import numpy as np

from mws.data.messages import counted
from mws.report.chart import Panels, Table
from mws.report.labels import p_text, signed
from mws.report.painting import Shading
from mws.study.analysis import Analysis
from mws.study.permutation import SIGNIFICANCE

if TYPE_CHECKING:
    from mws.report.slices import Volume

_MOST_CUT, _FEWEST_LISTED, _MOST_LISTED = 4, 3, 20


def cluster_panels(result: Analysis, volume: "Volume", index: int, title: str, about: str) -> Panels:
    """Returns one output's panels. `about` says what the colours mean, and how many voxels pass alone."""
    test, layout = result.significance, volume.layout
    assert test and test.clusters
    clusters, panels = test.clusters, Panels()
    own = np.flatnonzero(clusters.outputs == index)
    passing = own[clusters.corrected_p[own] <= SIGNIFICANCE]
    forming = (
        f"Clusters are face neighbours of one sign at an uncorrected, two-sided p < "
        f"{result.settings.cluster_p:g} (|r| > {clusters.thresholds[index]:.3f}). Of "
        f"{counted(len(own), 'cluster')}, {len(passing):,} {'is' if len(passing) == 1 else 'are'} "
        "significant by size at a corrected 5%."
    )
    values, threshold = test.surviving(index)
    if values.any():
        # After the clusters' own peaks come any lone voxels, or the other peaks of a large cluster.
        through = list(dict.fromkeys([*clusters.peaks[passing].tolist(), *volume.peaks(values, 2)]))
        through = through[: _MOST_CUT if len(passing) > 2 else 2]
        caption = f"{about} {forming} Only significant clusters and voxels are shown, through their peaks."
        figure = volume.figure(title, caption, values, Shading.above("r", values, threshold), through)
        panels["significant"] = figure._replace(columns=6 if len(figure.pictures) > 9 else 3)

    listed = own[: np.clip(len(passing), _FEWEST_LISTED, _MOST_LISTED)]
    peaks, style = clusters.peaks[listed], ",.0f" if volume.step >= 1 else ".3g"
    columns = {
        f"Peak {volume.coordinates}": list(map(volume.name, peaks)),
        **({"Region": clusters.regions(result.parts, listed)} if result.parts else {}),
        "Size (mm³)": [signed(size * layout.voxel_mm3, style) for size in clusters.sizes[listed]],
        "Peak r": [signed(r, ".2f") for r in test.correlation[index, peaks]],
        "Corrected p": list(map(p_text, clusters.corrected_p[listed])),
    }
    caption = (
        f"{forming} A cluster's p-value says that there is an effect somewhere in it, not at each voxel. "
        "clusters.csv lists them all, and viewer.html shows any place."
    )
    rows = list(map(list, zip(*columns.values(), strict=True)))
    title = f"Largest clusters: {result.model.output_names[index]}"
    return panels | {"clusters": Table(title, caption, list(columns) if rows else [], rows, wide=True)}
