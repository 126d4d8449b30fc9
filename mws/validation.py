"""What `Model.validate` returns."""

import os
from pathlib import Path
from typing import Any

from mws.report import validation as report
from mws.study.validation import Checked


class Validation(Checked):
    """A model's results on an independent set. Print it, or show it in a notebook.

    It has the `score`, `interval`, `auc`, `predictions` and `by_group` of a `Result`.

    Attributes:
        findings: sentences on what the checks of the set found.
        copies: the IDs of examples that have a training example's inputs. They are in no score or array.
        screening: what `Model.screen` says of the scored examples, or None.
        known: (examples,) true where the example's group has the name of a training group.
    """

    def summary(self) -> dict[str, Any]:
        """Collects the results.

        Returns:
            The JSON values that `save` writes to summary.json.
        """
        return report.summarise(self)

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Writes what `mws validate` writes: summary.json, predictions.csv and report.html.

        Args:
            folder: where to. Other files in it are left alone.
            overwrite: replace an earlier validation there.
        """
        report.write_validation(self, Path(folder), overwrite)

    def __repr__(self) -> str:
        return report.format_validation(self)

    def _repr_html_(self) -> str:
        return report.page_of(self).in_notebook()
