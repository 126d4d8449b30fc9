import base64
import dataclasses
import json
import re
import shutil
import zlib

import nibabel
import numpy as np
import pandas as pd
import pytest
from nibabel import gifti
from nilearn import datasets
from scipy import ndimage

import mws
from mws.data.layout import Layout
from mws.report.figures import draw
from mws.report.map_charts import MapCharts
from mws.report.slices import _interpolated
from mws.report.viewer import viewer_page

TURNS = ["RAS", "LAS", "PIL", "oblique"]
HOSTILE = "</script><script>alert(1)</script>"


def warm(picture):
    """Returns where the warm colours are, as shares of the picture's height and width."""
    return (np.argwhere(picture[..., 0].astype(int) - picture[..., 2] > 60) + 0.5) / picture.shape[:2]


def viewer_data(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page, re.S)[1])


def unpacked(text, dtype):
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype)


def with_layout(result, layout):
    return dataclasses.replace(result, data=dataclasses.replace(result.data, layout=layout))


@pytest.mark.parametrize("turn", TURNS)
def test_a_blob_on_the_right_is_on_the_right_in_figure_table_and_map(result, blob, turn, tmp_path):
    result(turn).save(tmp_path)
    table, image = pd.read_csv(tmp_path / "clusters.csv"), nibabel.load(tmp_path / "maps/correlation.nii.gz")
    peak = np.unravel_index(image.get_fdata().argmax(), image.shape)
    for place in (table.loc[0, ["x", "y", "z"]], nibabel.affines.apply_affine(image.affine, peak)):
        np.testing.assert_allclose(np.array(place, float), blob, atol=4.1)
    assert table.corrected_p[0] == 0.005
    assert nibabel.load(tmp_path / "maps/clusters.nii.gz").get_fdata()[peak] == 1
    figure = MapCharts(result(turn)).panels()["significant"]
    assert [frame.sides for frame in figure.frames[:3]] == [("P", "A"), ("L", "R"), ("L", "R")]
    sagittal, coronal, axial = (warm(picture).mean(axis=0) for _, picture in figure.pictures[:3])
    assert coronal[1] > 0.6 and axial[1] > 0.6 and sagittal[1] < 0.5 < axial[0] and coronal[0] < 0.5
    for (_, picture), frame in zip(figure.pictures, figure.frames, strict=True):  # none is empty
        at_cross = picture[tuple((np.array(frame.cross[::-1]) / 100 * picture.shape[:2]).astype(int))]
        assert np.ptp(at_cross) > 50
    report = (tmp_path / "report.html").read_text("utf-8")
    assert "<script" not in report and "two-sided p &lt; 0.001" in report and "display threshold" in report


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("no chromium on the path")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.mark.parametrize("turn", TURNS)
def test_a_blob_on_the_right_is_on_the_right_in_the_viewer(browser, result, blob, turn, tmp_path):
    (tmp_path / "viewer.html").write_text(viewer_page(MapCharts(result(turn))), "utf-8")
    page = browser.new_page()
    page.goto((tmp_path / "viewer.html").as_uri())
    page.wait_for_selector("#readout:not(:empty)")
    np.testing.assert_allclose([float(page.input_value(f"#{axis}")) for axis in "xyz"], blob, atol=4.1)
    shown = float(page.inner_text("#readout").split()[-1])
    assert shown == pytest.approx(result(turn).significance.correlation.max(), abs=1e-3)
    axial = page.locator("canvas").nth(2)
    width, pixels = axial.evaluate(
        "c => [c.width, c.getContext('2d').getImageData(0, 0, c.width, c.height).data.join()]"
    )
    assert warm(np.array(pixels.split(","), int).reshape(-1, width, 4))[:, 1].mean() > 0.6
    assert page.locator(".frame").nth(2).locator("b").all_inner_texts() == ["L", "R"]
    axial.click(position={"x": 0.3 * axial.bounding_box()["width"], "y": 100})
    assert float(page.input_value("#x")) < 0
    page.locator("#peaks button").first.click()
    assert float(page.input_value("#x")) > 0


def test_the_viewer_holds_the_shared_maps_and_no_private_one(result):
    whole = result("LAS")
    page = viewer_page(MapCharts(whole))
    layers = [unpacked(layer["codes"], np.int16) for layer in viewer_data(page)["layers"]]
    for name, found in whole.maps.items():
        held = max(abs(np.corrcoef(layer, values)[0, 1]) for layer in layers for values in found.values)
        if name not in ("corrected_p", "pattern_significant"):
            assert (held > 0.99999) != found.private, name
    assert "://" not in re.sub(r'"[\w+/=]{50,}"', "", page)


def test_unknown_sides_are_not_claimed(result):
    unknown = with_layout(result("LAS"), dataclasses.replace(result("LAS").data.layout, space_code=0))
    panels = MapCharts(unknown).panels()
    assert {frame.sides for key in ("significant", "pattern") for frame in panels[key].frames} == {("", "")}
    assert "mirror image" in panels["pattern"].caption and "side unknown" in panels["clusters"].header[0]
    planes = viewer_data(viewer_page(MapCharts(unknown)))["volume"]["planes"]
    assert not any(side for plane in planes for side in plane["sides"])


def test_anatomy_lies_under_the_map_and_loses_its_face_in_the_viewer(result, images):
    head = np.full((70, 90, 70), 40.0)
    head[:35] = 200  # the right half, since this file runs from right to left
    anatomy = nibabel.Nifti1Image(head, nibabel.affines.from_matvec(np.diag([-2.0, 2, 2]), (69, -60, -69)))
    charts = MapCharts(with_layout(result("RAS"), mws.read(images("RAS")[0], anatomy=anatomy).layout))
    axial = charts.panels()["significant"].pictures[2][1]
    assert axial[20, 3 * axial.shape[1] // 4, 0] > 4 * axial[20, axial.shape[1] // 4, 0] > 0
    held = unpacked(viewer_data(viewer_page(charts))["volume"]["anatomy"]["values"], np.uint8).reshape(
        head.shape
    )
    assert held[35, 30, 35] and not held[:, 60:].any()


def test_interpolation_is_scipy_s():
    rng = np.random.default_rng(0)
    grid, voxels = rng.random((4, 5, 1)), rng.uniform(-1.5, 5, (3, 40, 40))
    expected = ndimage.map_coordinates(grid, voxels, order=1, mode="grid-constant")
    np.testing.assert_allclose(_interpolated(grid, list(voxels)), expected, atol=1e-12)


def test_the_template_is_drawn_in_mni_space(result, images):
    figure = MapCharts(with_layout(result("RAS"), mws.read(images("RAS")[0], space="mni").layout)).panels()[
        "pattern"
    ]
    assert "MNI152 template" in figure.caption and np.mean(figure.pictures[2][1] > 30) > 0.4


GRIDS = {
    "slice": Layout("volume", 5760, shape=(72, 1, 80), affine=np.diag([0.1, 0.5, 0.1, 1])),
    "flat": Layout("volume", 5760, shape=(72, 80), affine=np.diag([1.0, 1, 0, 1])),
    "line": Layout("volume", 5760, shape=(1, 1, 5760), affine=np.eye(4)),
    "surface": Layout("surface", 5760, shape=(5760,)),
    "genes": Layout("table", 5760, names=np.char.add("gene", np.arange(5760).astype(str))),
    "spectrum": Layout("table", 5760, names=np.arange(5760).astype(str), axis=np.arange(5760.0)),
}


@pytest.mark.parametrize("name", ["volume", *GRIDS])
def test_every_layout_has_its_figures_and_a_map_of_scores(result, name):
    charts = MapCharts(with_layout(result("RAS"), GRIDS.get(name, result("RAS").data.layout)))
    scores = np.repeat([np.nan, 0.1, np.nan, 0.7, -0.2, np.nan], 960)
    panel = charts.map_panel("Scores", "By part.", scores)
    assert draw(panel).get_label().startswith("By part.") and draw(charts.panels()["pattern"]).axes
    assert charts.map_panel("Scores", "", np.full(5760, np.nan))
    if charts.volume:
        assert panel.ends == ("−0.2", "0.7") and len(panel.pictures) == (3 if name == "volume" else 1)
        assert all((picture == (253, 231, 37)).all(axis=-1).any() for _, picture in panel.pictures)


def test_a_spot_on_the_right_cortex_shows_in_its_lateral_view_alone(tmp_path):
    rng, pial = np.random.default_rng(0), datasets.load_fsaverage()["pial"].parts["right"].coordinates[:2562]
    y, spot = rng.normal(size=24), np.linalg.norm(pial - (55, 20, 20), axis=1) < 14
    for side in "LR":
        values = rng.normal(size=(24, 2562)) + 4 * np.outer(y, spot) * (side == "R")
        arrays = list(map(gifti.GiftiDataArray, values.astype("f4")))
        gifti.GiftiImage(darrays=arrays).to_filename(tmp_path / f"hemi-{side}.func.gii")
    whole = mws.evaluate([tmp_path], y, method="linear", permutations=99)
    panels = MapCharts(whole).panels()
    views = {label: warm(picture) for label, picture in panels["significant"].pictures}
    assert not any(len(views[label]) for label in ("left, lateral", "left, medial", "right, medial"))
    assert np.median(views["right, lateral"][:, 1]) > 0.6  # it is frontal, and the front is on the right
    name, vertex = panels["peaks"].rows[0][0].split(", vertex ")
    assert name == "cortex right" and spot[int(vertex)]
    whole.save(tmp_path / "run")
    assert len(viewer_data((tmp_path / "run/viewer.html").read_text("utf-8"))["plates"]) == 6


def test_a_planted_edge_is_named_and_users_text_stays_text(tmp_path):
    rng, nodes = np.random.default_rng(0), [*"abcdefghi", HOSTILE]
    stack, y = rng.normal(size=(24, 10, 10)), rng.normal(size=24)
    stack[:, 2, 9] += 9 * y
    data = mws.read(
        pd.DataFrame({"y": y}), target="y", matrices=stack + stack.transpose(0, 2, 1), nodes=nodes
    )
    whole = mws.evaluate(data, method="linear", permutations=99)
    whole.save(tmp_path)
    panels = MapCharts(whole).panels()
    assert panels["peaks"].rows[0][0] == f"c – {HOSTILE}"
    assert {tuple(cell) for cell in (10 * warm(panels["significant"].picture)).astype(int)} == {
        (2, 9),
        (9, 2),
    }
    assert "c (1)" in [name for _, name in panels["nodes"].y.ticks[:2]]
    assert pd.read_csv(tmp_path / "edges.csv").iloc[0, 1:3].tolist() == ["c", HOSTILE]
    matrix = pd.read_csv(tmp_path / "maps/correlation.csv", index_col=0)
    assert matrix.loc[HOSTILE, "c"] == pytest.approx(np.corrcoef(stack[:, 2, 9] + stack[:, 9, 2], y)[0, 1])
    assert all(HOSTILE not in (tmp_path / name).read_text("utf-8") for name in ("report.html", "viewer.html"))
    assert draw(panels["pattern"]).axes[0].images
    np.testing.assert_allclose(
        mws.load(tmp_path / "model.npz").predict(stack + stack.transpose(0, 2, 1)),
        whole.model.predict(data.x),
    )
