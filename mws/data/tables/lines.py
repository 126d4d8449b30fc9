"""Operations on a row's tab-joined cells. On a wide row, NumPy beats the str methods several times over."""

import numpy as np

_LONG = 2**13


def _codes(line: str) -> np.ndarray:
    return np.frombuffer(line.encode(), np.uint8)


def swapped(line: str, old: str, new: str) -> str:
    """Replaces one ASCII character by another."""
    if len(line) < _LONG or old == new:
        return line.replace(old, new)
    codes = _codes(line)
    return str(codes ^ ((codes == ord(old)).view(np.uint8) * np.uint8(ord(old) ^ ord(new))), "utf-8")


def cell_count(line: str) -> int:
    return 1 + (line.count("\t") if len(line) < _LONG else int(np.count_nonzero(_codes(line) == ord("\t"))))


def first_cells(line: str, count: int) -> list[str]:
    """Splits off the first cells without copying the rest of the line."""
    cells = line[:_LONG].split("\t", count)
    return (cells if len(cells) > count else line.split("\t", count))[:count]


def edge_cells(line: str, count: int = 200) -> list[str]:
    """Returns `count` cells from each end of a row, which is where a very wide table has its labels."""
    cells = first_cells(line, 2 * count + 1)
    if len(cells) <= 2 * count:
        return cells
    last = line[-_LONG:].rsplit("\t", count)
    return cells[:count] + (last if len(last) > count else line.rsplit("\t", count))[1:]
