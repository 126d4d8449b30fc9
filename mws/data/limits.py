"""Sizes past which a study is refused at once, rather than killed for memory later."""

from mws.errors import InputError

MAX_EXAMPLES = 10_000
MAX_INPUTS = 50_000_000
MAX_TEXT_BYTES = 2**30  # a text table or workbook, decompressed
MAX_TABLE_CELLS = 150_000_000
MAX_TABLE_SIDE = 5_000_000  # rows or columns
MAX_LOADED_BYTES = 4 * 2**30  # an array that cannot be streamed: .npz, .mat, CIFTI, GIFTI
_STREAM = "Save the inputs as .npy, which is streamed from disk, and pass the rest with --labels."


def check_shape(examples: int, inputs: int = 1) -> None:
    if examples > MAX_EXAMPLES:
        raise InputError(
            f"There are {examples:,} examples, and the limit is {MAX_EXAMPLES:,}. Select some with --where, "
            "average repeats, or pass --transpose if the examples are a table's columns."
        )
    if inputs > MAX_INPUTS:
        raise InputError(f"There are {inputs:,} inputs, and the limit is {MAX_INPUTS:,}. Use a coarser grid.")
    if examples == 0 or inputs == 0:
        raise InputError(f"There is nothing to use: {examples:,} examples of {inputs:,} inputs.")


def check_bytes(source: object, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{source} unpacks to more than its limit of {limit / 2**30:.3g} GiB. {_STREAM}")


def check_cells(source: object, rows: int, columns: int) -> None:
    if rows * columns > MAX_TABLE_CELLS or max(rows, columns) > MAX_TABLE_SIDE:
        raise InputError(
            f"{source} has {rows:,} x {columns:,} cells, and the limit for a table is {MAX_TABLE_CELLS:,}, "
            f"with {MAX_TABLE_SIDE:,} on a side. {_STREAM}"
        )
