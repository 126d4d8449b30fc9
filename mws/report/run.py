"""Writes everything that a run leaves."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from mws.compute.workers import thread_map
from mws.data.writing import write_table
from mws.report.folder import files_in, staging
from mws.report.page import report_html
from mws.report.summary import held_out_columns

if TYPE_CHECKING:
    from mws.result import Result


def write_run(result: "Result", folder: Path, overwrite: bool) -> None:
    with staging(folder, overwrite) as new:
        maps, summary = result.maps, result.summary()

        def write_page() -> None:
            (new / "report.html").write_text(report_html(result), "utf-8")

        def write_data() -> None:
            (new / "maps").mkdir()
            for name, images in maps.items():
                result.data.layout.write_map(
                    images.values, images.names, new / "maps" / name, images.background
                )
            write_table(new / "held_out.csv", held_out_columns(result))
            result.model.trimmed().save(new / "model.npz")

        list(thread_map(lambda write: write(), [write_page, write_data]))
        summary |= {
            "maps": files_in(new / "maps"),
            "map_rows": {name: images.names for name, images in maps.items()},
        }
        strict = json.loads(json.dumps(summary), parse_constant=lambda _: None)  # JSON has no NaN or infinity
        (new / "summary.json").write_text(json.dumps(strict, indent=2) + "\n", "utf-8")
