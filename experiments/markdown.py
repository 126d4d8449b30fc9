"""Tables for the experiments' reports."""

from collections.abc import Mapping, Sequence
from typing import Any


def markdown_table(rows: Sequence[Mapping[str, Any]], number: str = ".3f") -> str:
    """Leaves out the columns in which every row has None."""

    def cell(value: Any) -> str:
        return format(value, number) if isinstance(value, float) else "" if value is None else str(value)

    names = dict.fromkeys(name for row in rows for name in row)
    header = [name for name in names if any(row.get(name) is not None for row in rows)]
    lines = [header, ["---"] * len(header), *([cell(row.get(name)) for name in header] for row in rows)]
    return "".join("| " + " | ".join(text.replace("|", "\\|") for text in line) + " |\n" for line in lines)
