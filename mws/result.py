"""What `mws.evaluate` returns."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mws.data.dataset import Dataset
from mws.model import Model
from mws.report import run, summary
from mws.settings import Settings
from mws.study.analysis import Analysis, analyse
from mws.study.plan import Plan

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(Analysis):
    """A study's held-out results, final model and maps. Print it, or show it in a notebook.

    Attributes:
        model: the `Model` that was fitted to all the examples.
        findings: sentences on what the checks of the study found.
        folds: (examples,) each example's outer fold.
        units: (examples,) codes of the examples that no split parted.
        permutation: the permutation test's `observed` statistic, its `null` values and its `scheme`, or None.
    """

    model: Model

    def summary(self) -> dict[str, Any]:
        """Collects the results.

        Returns:
            The JSON values that `save` writes to summary.json.
        """
        return summary.summarise(self)

    def figures(self) -> dict[str, "Figure"]:
        """Draws the report's figures with matplotlib.

        Returns:
            The figures by name. Each one's `get_label()` is its caption.
        """
        from mws.report.figures import draw_figures

        return draw_figures(run.page_of(self))

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Writes what `mws fit` writes: the model, the summary, held-out predictions, maps and the report.

        Args:
            folder: where to. Other files in it are left alone.
            overwrite: replace an earlier run there. A file that the study was read from is never replaced.
        """
        run.write_run(self, Path(folder), overwrite)

    def __repr__(self) -> str:
        return summary.format_result(self)

    def _repr_html_(self) -> str:
        return run.page_of(self).in_notebook()


def result_of(data: Dataset, plan: Plan, settings: Settings, progress: bool = False) -> Result:
    fields = analyse(data, plan, settings, progress)
    fields["model"] = Model.of(fields["model"])
    return Result(**fields)
