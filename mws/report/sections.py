"""The report's figures and tables, in their order."""

from typing import TYPE_CHECKING, NamedTuple

from mws.report.chart import Panels
from mws.report.map_charts import MapCharts
from mws.report.model_charts import committee_panels, elevation_panels, variance_panels
from mws.report.score_charts import MOST_OUTPUTS, score_panels

if TYPE_CHECKING:
    from mws.result import Result


class Section(NamedTuple):
    title: str
    panels: Panels
    remark: str = ""


def report_sections(result: "Result") -> list[Section]:
    maps = MapCharts(result)
    remarks = []
    if not result.has_skill:
        remarks.append("No skill was found, so the pattern and the sensitivity may show nothing but noise.")
    if (outputs := len(result.model.output_names)) > MOST_OUTPUTS:
        remarks.append(f"These are the first {MOST_OUTPUTS} of {outputs} maps. The files in maps/ hold all.")
    if result.data.layout.kind == "surface":
        remarks.append("The inputs carry no mesh. Open the files in maps/ in a surface viewer.")
    eigen_images = maps.gallery(
        "eigen_images", "Eigen-images", "The directions in which examples differ most."
    )
    residuals = maps.gallery("residuals", "Residuals", "What the other examples cannot make of each suspect.")
    basis = maps.gallery(
        "basis", "Basis images", "The directions that the hidden layer spans, largest first."
    )
    return [
        Section("How well it predicts", score_panels(result)),
        Section("Where the signal lies", maps.panels(), " ".join(remarks)),
        Section("What varies in the data", variance_panels(result) | eigen_images),
        Section("Unusual examples", elevation_panels(result) | residuals),
        Section("The model", committee_panels(result) | basis),
    ]
