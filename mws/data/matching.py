"""Finds a fitted model's inputs among the columns of new examples."""

import numpy as np

from mws.data.layout import Layout
from mws.data.messages import counted, listing
from mws.data.names import match
from mws.errors import InputError


def columns_by_name(model: Layout, names: list[str], source: str) -> np.ndarray:
    """Returns where each of the model's inputs is among `names`."""
    assert model.names is not None
    wanted = model.names.tolist()
    columns = np.arange(len(names)) if wanted == names else match(wanted, names)
    if (missing := model.names[columns < 0]).size:
        raise InputError(
            f"{source} lacks {len(missing):,} of the model's {counted(model.size, 'input')}: "
            f"{listing(missing)}. Add them under those names; it has {listing(names, 4)}."
        )
    return columns


def columns_by_position(model: Layout, count: int, source: str) -> np.ndarray:
    """Returns the model's inputs among `count` unnamed ones, which may include those left out in training."""
    if count == model.size:
        return np.arange(count)
    if model.kept is not None and count == model.kept.size:
        return np.flatnonzero(model.kept)
    raise InputError(
        f"{source} has {counted(count, 'input')} for each example, but the model has {model.size:,}. Give "
        "the same inputs in the same order, with the examples as rows."
    )
