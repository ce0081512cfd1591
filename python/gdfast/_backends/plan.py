"""How the compiled backends cut up the rows.

Blocks and parts follow from the shape of the work alone. Parts are summed apart and added in
order, so the number of threads never changes a bit of the result.
"""

from functools import lru_cache
from typing import NamedTuple

from gdfast._backends.base import Backend, Extent, Method
from gdfast._backends.threads import allowed_cpus
from gdfast.optimizers import GD

#: Rows of weights and scores are padded to whole vectors of the widest kind.
PADDING = 8
#: Row numbers that must follow a block's own, for prefetching.
LOOKAHEAD = 64

_MOST_PARTS, _SLICE_COLUMNS = 256, 1024
#: Cells that pay for handing a part to a thread that is waiting, and for starting one.
_PART_CELLS, _THREAD_CELLS = 10_000, 250_000
#: Scattered rows of data larger than the cache cost several times as much, so fewer pay.
_CACHE_BYTES, _SCATTERED_PART_CELLS = 1 << 26, 1600
#: Ctrl-C is heard between parts.
_LONGEST_PART = 200_000_000


class Plan(NamedTuple):
    block_rows: int
    part_rows: int
    threads: int


def padded(count: int) -> int:
    return -(-count // PADDING) * PADDING


@lru_cache(maxsize=64)
def plan_pass(
    extent: Extent, model_columns: int, batch_size: int = 0, steps: int = 1, shuffled: bool = False
) -> Plan:
    """For `steps` passes over `batch_size` rows each; 0 means all rows."""
    rows, cells = batch_size or extent.rows, extent.cells_a_row
    block_rows = min(_block_rows(extent, model_columns, shuffled), padded(rows))
    a_cell = 4 if extent.layout == "sparse" else 1
    work = (cells + 4) * model_columns * a_cell
    # Each part has its own sums to clear and add, which must stay small beside its rows.
    sums = extent.columns * model_columns
    least_rows = (16 if sums <= 1 << 14 else 64) * sums // cells
    halves = max(rows // 2, 16 * extent.columns // (cells * a_cell))
    least_rows = min(least_rows, halves, _LONGEST_PART // work)
    is_scattered = shuffled and extent.rows * (cells * extent.cell_bytes + 8) > _CACHE_BYTES
    if is_scattered and extent.layout == "rows" and rows <= 256:
        least_rows = max(rows // 2, _SCATTERED_PART_CELLS // work)
    else:
        least_rows = max(least_rows, min(_PART_CELLS // work, 512 if is_scattered else rows))
    return _split(extent, rows, block_rows, least_rows, work * steps)


def sharing_columns(plan: Plan, extent: Extent, batch_size: int = 0, steps: int = 1) -> Plan:
    """The rows as one part, if C++ should share out the columns: see cpp/shared_columns.hpp."""
    rows = batch_size or extent.rows
    if extent.layout != "columns" or extent.columns < max(2 * _SLICE_COLUMNS, rows):
        return plan
    threads = _threads(extent, extent.columns // _SLICE_COLUMNS, rows * extent.columns * steps)
    return Plan(plan.block_rows, padded(rows), threads)


@lru_cache(maxsize=64)
def plan_gram(extent: Extent, rows: int) -> Plan:
    side = padded(extent.columns + 1)
    block_rows = padded(min(128, max(32, 4096 // side)))
    return _split(extent, rows, block_rows, max(256, 24 * side), side * (1 + side // 16))


def plan_pack(extent: Extent, rows: int) -> Plan:
    return _split(extent, rows, 64, 64, 2 * extent.columns)


def is_direct(backend: Backend, method: Method, plan: Plan) -> bool:
    """Whether to add a batch's rows straight into the weights, with no gradient in between."""
    size, extent = method.batch_size, backend.extent
    if size == extent.rows or not isinstance(method.rule, GD):
        return False
    if method.penalties is not None:
        l1, l2 = method.penalties
        if l1.any() or (l2 != l2[0]).any():
            return False
    if extent.layout == "sparse" and size * extent.cells_a_row <= 16 * extent.columns:
        return True
    return size <= min(plan.block_rows, plan.part_rows)


def _block_rows(extent: Extent, model_columns: int, shuffled: bool) -> int:
    row_bytes = extent.cells_a_row * extent.cell_bytes
    if shuffled:
        rows = min(LOOKAHEAD // 2, (1 << 15) // row_bytes)
    elif extent.layout == "sparse":
        rows = min(256, (1 << 14) // row_bytes)
    elif extent.columns <= 16:  # short blocks keep the streams of X and y moving together
        rows = 64 if row_bytes > 32 else 128
    elif extent.layout == "rows":  # a quarter of the second-level cache
        rows = (1 << 17) // row_bytes
    else:  # runs long enough to stream, in a block that the last-level cache holds
        rows = max(256, min(2048 if model_columns == 1 else 1024, (1 << 22) // row_bytes))
    return padded(max(1, min(rows, (1 << 15) // model_columns)))


def _split(extent: Extent, rows: int, block_rows: int, least_rows: int, work_a_row: int) -> Plan:
    parts = max(1, min(rows // max(least_rows, PADDING), _MOST_PARTS))
    parts = 1 << (parts.bit_length() - 1)  # a power of two shares out evenly
    return Plan(block_rows, padded(-(-rows // parts)), _threads(extent, parts, rows * work_a_row))


def _threads(extent: Extent, parts: int, work: int) -> int:
    wanted = min(extent.threads, parts, work // _THREAD_CELLS)
    # A thread that lost its CPU while it held a part would keep all the others waiting.
    return min(wanted, allowed_cpus()) if wanted > 1 else 1
