"""The interactive viewer: one offline page that holds the maps, and no single example's data."""

import base64
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from mws.data.backdrop import Anatomy
from mws.report.labels import listed_targets, p_text
from mws.report.map_charts import MapCharts
from mws.report.page import render
from mws.report.painting import Shading
from mws.study.analysis import Analysis
from mws.study.permutation import SIGNIFICANCE

if TYPE_CHECKING:
    from mws.report.slices import Volume

_MOST_VALUES = 8_000_000  # at two bytes each; the first output's maps are always held
_LARGEST_CODE = 32767  # a value is a 16-bit share of its map's largest, and one less than minus this is NaN
_LONGEST_SIDE = 240  # of the anatomy, in voxels
_SCALP = 0.04  # of the picture's size: the anatomy is cut off this far from the brain, so it shows no face
_CLUSTERS_LISTED = 30
_SIGNED = {
    "pattern": "Activation pattern",
    "correlation": "Correlation, r",
    "reproducible_z": "Split-half z",
    "sensitivity": "Sensitivity",
    "basis": "Basis image",
}


def viewer_page(charts: MapCharts) -> str:
    result, layout = charts.result, charts.layout
    data: dict[str, Any] = {"layers": [], "peaks": []}
    for layer in _layers(result):
        if len(data["layers"]) * layout.size > _MOST_VALUES and layer[0] > 0:
            break
        data["layers"].append(_encoded(*layer[1:]) | {"output": layer[0]})
    remarks = charts.remarks()
    if volume := charts.volume:
        data |= {"volume": _volume(volume), "peaks": _peaks(result, volume)}
        remarks += [f"Drawn over {volume.anatomy.name}.", volume.orientation]
    elif charts.cortex:
        data["plates"] = [
            {"label": plate.label, "shape": plate.inputs.shape, "sides": plate.sides}
            | {name: _packed(getattr(plate, name)) for name in ("inputs", "greys", "light")}
            for plate in charts.cortex.plates
        ]
        data["places"] = _packed(layout.indices.astype(np.int32))
    else:
        assert layout.nodes is not None
        inputs = layout.to_volume(np.arange(layout.size, dtype=np.int32), -1)
        data["plates"] = [{"label": "", "shape": inputs.shape, "inputs": _packed(inputs), "sides": ("", "")}]
        data |= {"nodes": layout.nodes.tolist(), "link": " → " if layout.directed else " – "}
    title = f"Maps for {listed_targets(result.model.target_names)}"
    return render(
        "viewer.html", title=title, data=data, remarks=remarks, space=volume.space if volume else ""
    )


def _layers(result: Analysis) -> Iterator[tuple[int, str, np.ndarray, Shading]]:
    """Yields each map that may be shared, after the number of its output."""
    test, whole = result.significance, result.data.layout.kind == "matrix"
    shared = {key: found for key, found in result.maps.items() if not found.private}
    for index in range(max(len(found.names) for found in shared.values())):
        if test and index < len(test.correlation) and (surviving := test.surviving(index))[0].any():
            title = f"r above the corrected threshold: {result.model.output_names[index]}"
            values = np.where(surviving[0] != 0, surviving[0], np.nan)
            yield (
                index,
                title,
                values,
                Shading.on_white("r", values) if whole else Shading.above("r", *surviving),
            )
        for key, found in shared.items():
            if index >= len(found.names) or key == "pattern_significant":
                continue
            values, title = found.values[index], _SIGNED.get(key, key.replace("_", " ").capitalize())
            if key in _SIGNED:
                shading = Shading.on_white(key, values) if whole else Shading.strongest(key, values)
            elif found.background == 1:  # p-values
                values, title = -np.log10(values), f"{title}, as −log10 p"
                shading = Shading.above(
                    key, np.append(np.nan_to_num(values), 2), -np.log10(SIGNIFICANCE) - 1e-3
                )
            else:
                shading = Shading.scores(key, values)
            yield index, f"{title}: {found.names[index]}", values, shading


def _encoded(title: str, values: np.ndarray, shading: Shading) -> dict[str, Any]:
    known = np.isfinite(values)
    unit = float(np.abs(values[known]).max(initial=0)) / _LARGEST_CODE or 1.0
    codes = np.where(known, np.rint(values / unit), -_LARGEST_CODE - 1).astype(np.int16)
    return {"title": title, "unit": unit, "codes": _packed(codes), **shading._asdict()}


def _volume(volume: "Volume") -> dict[str, Any]:
    anatomy = _without_face(volume)
    grids = {"inputs": (volume.inputs >= 0, volume.placement), "anatomy": (anatomy.greys, anatomy.affine)}
    return {
        **{
            name: {
                "shape": values.shape,
                "values": _packed(values),
                "fromDrawn": np.linalg.solve(affine, volume.frame)[:3].tolist(),
                "toDrawn": (volume.frame.T @ affine)[:3].tolist(),
            }
            for name, (values, affine) in grids.items()
        },
        "frame": volume.frame[:3].tolist(),
        "box": volume.box.tolist(),
        "window": volume.window.tolist(),
        "aspect": volume.aspect,
        "step": volume.step,
        "planes": [{"cut": cut, "sides": volume.sides(cut)} for cut in volume.cuts],
    }


def _without_face(volume: "Volume") -> Anatomy:
    """A whole head could be rendered and recognised, so a given anatomy keeps only what is near the brain."""
    from scipy import ndimage

    anatomy, backdrop = volume.anatomy, volume.layout.backdrop
    if not anatomy.personal:
        return anatomy
    stride = -(-max(anatomy.greys.shape) // (2 * _LONGEST_SIDE))
    greys, affine = anatomy.greys[::stride, ::stride, ::stride], anatomy.affine * [stride, stride, stride, 1]
    brain = backdrop.brain or Anatomy("", volume.inputs >= 0, volume.placement)
    reach = _SCALP * volume.window.max() / np.linalg.norm(brain.affine[:3, :3], axis=0)
    near = ndimage.maximum_filter(brain.greys > 0, 2 * reach.astype(int) + 1).astype(np.uint8)
    matrix = np.linalg.solve(brain.affine, affine)
    near = ndimage.affine_transform(near, matrix, output_shape=greys.shape, order=0, mode="grid-constant")
    return Anatomy(anatomy.name, greys * near, affine)


def _peaks(result: Analysis, volume: "Volume") -> list[dict[str, Any]]:
    """Returns the significant clusters, as places to jump to."""
    if not (result.significance and (clusters := result.significance.clusters)):
        return []
    names = result.model.output_names
    return [
        {
            "place": volume.layout.positions(clusters.peaks[number]).tolist(),
            "output": (output := int(clusters.outputs[number])),
            "label": f"{names[output]}: " * (len(names) > 1)
            + f"{volume.name(clusters.peaks[number])} · p = {p_text(clusters.corrected_p[number])}",
        }
        for number in np.flatnonzero(clusters.corrected_p <= SIGNIFICANCE)[:_CLUSTERS_LISTED]
    ]


def _packed(values: np.ndarray) -> str:
    from isal import isal_zlib

    return base64.b64encode(isal_zlib.compress(values.tobytes(), 1)).decode()
