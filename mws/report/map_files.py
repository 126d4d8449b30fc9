"""The files of a run that show where the signal lies."""

import functools
from collections.abc import Callable
from pathlib import Path

from mws.outputs import PRIVATE
from mws.study.analysis import Analysis


def map_writers(result: Analysis, folder: Path) -> list[Callable[[], object]]:
    """Returns a function for each file to write in the run's folder. They may run at the same time."""
    maps, layout = result.maps, result.data.layout
    (folder / "maps").mkdir()

    def write_map(name: str) -> None:
        images = maps[name]
        path = layout.write_map(images.values, images.names, folder / "maps" / name, images.background)
        if images.private:
            path.chmod(PRIVATE)

    return [functools.partial(write_map, name) for name in maps]
