"""Everything that a run leaves: its page, and its folder."""

from pathlib import Path

from mws.compute.workers import thread_map
from mws.data.summary import format_summary
from mws.data.writing import write_table
from mws.outputs import PRIVATE
from mws.report.chart import Section
from mws.report.columns import scored_columns
from mws.report.folder import files_in, staging, write_summary
from mws.report.labels import listed_targets, p_text, signed
from mws.report.map_charts import MapCharts
from mws.report.map_files import map_writers
from mws.report.model_charts import committee_panels, elevation_panels, variance_panels
from mws.report.page import Page, Tile, score_tiles
from mws.report.parts import part_sections, write_tables
from mws.report.score_charts import MOST_OUTPUTS, interval_chart, score_panels
from mws.report.summary import score_rows, summarise
from mws.storage.schema import save
from mws.study.analysis import Analysis
from mws.study.verdict import METRIC_NAMES


def write_run(result: Analysis, folder: Path, overwrite: bool) -> None:
    inputs = result.data.files + (result.parts.files if result.parts else ())
    with staging(folder, overwrite, inputs) as new:
        tasks = [
            lambda: (new / "report.html").write_text(page_of(result).html(), "utf-8"),
            lambda: save(result.model.trimmed(), new / "model.npz"),
            lambda: write_tables(result, new),
            *map_writers(result, new),
        ]
        list(thread_map(lambda write: write(), tasks))
        columns = scored_columns(result, result.model, result.data) | {"fold": result.folds + 1}
        write_table(new / "held_out.csv", columns)
        (new / "held_out.csv").chmod(PRIVATE)
        rows = {name: images.names for name, images in result.maps.items()}
        write_summary(new, summarise(result) | {"maps": files_in(new / "maps"), "map_rows": rows})


def page_of(result: Analysis) -> Page:
    summary, maps = summarise(result), MapCharts(result)
    groups = f" in {summary['units']:,} groups" * result.plan.grouped
    folds = f"{summary['folds']} held-out folds"
    return Page(
        title=f"Predicting {listed_targets(summary['targets'])} from {summary['inputs']:,} {maps.noun}s",
        byline=f"{summary['examples']:,} examples{groups} · {result.task} · {folds}",
        summary=summary,
        tiles=_tiles(result),
        sections=_sections(result, maps),
        read=[line.split(maxsplit=1) for line in format_summary(summary | {"notes": []}).split("\n")],
        methods="run_methods.html",
        context={"result": result, "inputs": f"{maps.noun}s"},
    )


def _tiles(result: Analysis) -> list[Tile]:
    halves, tiles = result.split_half, score_tiles(result, result.permutation, "Held-out")
    ridge = Tile(
        f"Tuned ridge's {METRIC_NAMES[result.metric]}",
        signed(result.baselines["ridge"], ".3f"),
        f"chance gives {signed(result.baselines['chance'], '.3f')}",
    )
    judged = f"permuted labels reach {signed(halves.chance.mean(), '.2f')}"
    if len(halves.p_value) == 1:
        judged += f"; p = {p_text(halves.p_value[0])}"
    maps = Tile("Split-half map correlation", signed(halves.correlation.mean(), ".2f"), judged)
    return [*tiles[:-1], *[ridge] * (result.auc is None), tiles[-1], maps]


def _sections(result: Analysis, maps: MapCharts) -> list[Section]:
    remarks = maps.remarks()
    if not result.has_skill:
        remarks.append("No skill was found, so the pattern and the sensitivity may show nothing but noise.")
    if (outputs := len(result.model.output_names)) > MOST_OUTPUTS:
        remarks.append(f"These are the first {MOST_OUTPUTS} of {outputs} maps. The files in maps/ hold all.")
    personal = result.components.personal[: len(result.maps["eigen_images"].names)]
    caption = "The directions in which examples differ most."
    caption += (
        " Those that show mainly one example or group are left out, since this page may be shared."
        * bool(personal.any())
    )
    eigen_images = maps.gallery("eigen_images", "Eigen-images", caption, ~personal)
    basis = maps.gallery(
        "basis", "Basis images", "The directions that the hidden layer spans, largest first."
    )
    caption = "Scores on the same folds, with 95% intervals. Ridge and PLS are tuned inside each fold."
    label = f"held-out {METRIC_NAMES[result.metric]}"
    baselines = interval_chart("Against the baselines", caption, label, score_rows(result))
    scores = score_panels(result, result.model.output_names, result.permutation, {"baselines": baselines})
    return [
        Section("How well it predicts", scores),
        Section("Where the signal lies", maps.panels(), " ".join(remarks)),
        *part_sections(result, maps),
        Section("What varies in the data", variance_panels(result) | eigen_images),
        Section("Unusual examples", elevation_panels(result)),
        Section("The model", committee_panels(result) | basis),
    ]
