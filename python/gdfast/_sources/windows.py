"""Cuts an epoch over chunks into windows: rows that are in memory, and shuffled, together.

Every window but the last holds whole batches, so the batches are as long as they are in memory.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from gdfast._backends.base import Backend
from gdfast._backends.dataset import Dataset
from gdfast._backends.shuffle import shuffled_rows
from gdfast._sources.sharded import join
from gdfast._types import Array, Matrix

if TYPE_CHECKING:
    from gdfast._sources.chunks import Chunks

#: Chunks with fewer cells than this are merged.
LEAST_CELLS = 1 << 18
#: The most passes that an epoch over sorted chunks may take, and the cells that one may gather.
MOST_PASSES, MOST_CELLS = 32, 1 << 26
#: Windows differ if they explain this share of a column's variance, beyond what chance would.
_EXPLAINED, _CHANCE = 0.01, 20.0


def least_rows(source: "Chunks", batch_size: int) -> int:
    return max(batch_size, _rows_in(source, LEAST_CELLS))


def consecutive(source: "Chunks", batch_size: int) -> Iterator[Dataset]:
    """In one pass. A large chunk is used in place, but for the batches that straddle its ends."""
    least = least_rows(source, batch_size)
    held: list[Dataset] = []
    held_rows = 0
    for data, _ in source.datasets():
        start, rows = 0, data.X.shape[0]
        lacking = -held_rows % batch_size
        if held_rows + rows >= least and rows >= lacking:
            # Fill the held rows' last batch; a small chunk gives them all its whole batches.
            stop = rows - (rows - lacking) % batch_size
            start = lacking if rows >= least else stop
            if held:
                yield join([*held, data.take(slice(0, start))] if start else held)
            if stop > start:
                yield data.take(slice(start, stop))
            held, held_rows, start = [], 0, stop
        if start < rows:
            held.append(data.take(np.arange(start, rows)))  # a copy: the buffer may be reused
            held_rows += rows - start
    if held:
        yield join(held)


def scattered(source: "Chunks", window_rows: int, seed: int, epoch: int) -> Iterator[Dataset]:
    """Stretches of a permutation of all the rows. Each takes a pass to gather."""
    for start in range(0, source.rows, window_rows):
        stop = min(start + window_rows, source.rows)
        yield source.take(np.sort(shuffled_rows(source.rows, seed, epoch, start, stop)))


def scattered_rows(source: "Chunks", batch_size: int) -> int:
    rows = max(2 * source.survey.longest, least_rows(source, batch_size))
    needed = -(-source.rows // MOST_PASSES)
    if needed > max(rows, _rows_in(source, MOST_CELLS)):
        raise ValueError(
            "the chunks are sorted or drift, so mini-batches must mix rows from all of them, and "
            f"the limit for that is {MOST_PASSES * MOST_CELLS:,} cells. Leave out optimizer and "
            "batch_size to use 'lbfgs', to which order means nothing; or store the rows shuffled; "
            "or pass shuffle=False to take them as they come."
        )
    return -(-max(rows, needed) // batch_size) * batch_size


def differ(source: "Chunks", batch_size: int) -> bool:
    """Whether the windows' means of y, or of a column of X, show that the rows are in some order.

    Descent on such windows one after another would fit the last and forget the rest.
    """
    origins: list[Array] = []
    sums, between, count = np.zeros(1), np.zeros(1), 0
    for data in consecutive(source, batch_size):
        shards = [source.backend(Dataset(table), source.threads) for table in _tables(data)]
        origins = origins or list(map(_origin, shards))
        moments = np.hstack(
            [
                shard.standardised(origin, np.ones(shard.columns)).column_moments(None)
                for shard, origin in zip(shards, origins, strict=True)
            ]
        )
        sums, between, count = sums + moments, between + moments[0] ** 2 / shards[0].rows, count + 1
    common = sums[0] ** 2 / source.rows
    share = _EXPLAINED + _CHANCE * count / source.rows
    return bool((between - common > share * (sums[1] - common) + 1e-9 * sums[1]).any())


def _tables(data: Dataset) -> list[Matrix]:
    """X, y and the sample weights."""
    assert data.y is not None
    tables = [data.X, np.ascontiguousarray(data.y)]
    return tables if data.weight is None else [*tables, data.weight[:, None]]


def _origin(shard: Backend) -> Array:
    """Moments about a real row lose no digits to an offset."""
    if shard.layout == "sparse":
        return np.zeros(shard.columns)
    return np.array(shard.data.X[0], dtype=np.float64)


def _rows_in(source: "Chunks", cells: int) -> int:
    """A row's target counts as a cell."""
    return cells * source.rows // (source.cells + source.rows)
