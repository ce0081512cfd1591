"""One block of rows in memory, and ways to cut and rearrange it."""

from typing import Any, NamedTuple

import numpy as np

from gdfast._backends.threads import allowed_cpus
from gdfast._inputs.sparse import row_range
from gdfast._types import Array, Indices, Matrix, Table

#: NumPy transposes far faster within the cache.
_TILE_CELLS, _TILE_COLUMNS = 1 << 15, 128
_CELLS_A_THREAD = 1 << 20


class Dataset(NamedTuple):
    """Checked arrays. Model column ``c`` reads column ``c % columns`` of y and of the offset."""

    X: Matrix
    y: Table | None = None
    weight: Array | None = None
    offset: Table | None = None

    @property
    def layout(self) -> str:
        X = self.X
        if not isinstance(X, np.ndarray):
            return "sparse"
        return "rows" if X.strides[1] == X.itemsize or X.shape[1] == 1 else "columns"

    def take(self, rows: slice | Indices) -> "Dataset":
        """A slice shares memory; a list of rows is a copy."""
        X = self.X
        if isinstance(rows, slice):
            X = row_range(X, rows.start, rows.stop)
        elif self.layout == "columns" and X.flags.f_contiguous:
            X = row_major(X.T.take(rows, axis=1).T)  # reads each column once
        else:
            X = X[rows]
        tables: list[Any] = [None if table is None else table[rows] for table in self[1:]]
        return Dataset(X, *tables)


def row_major(X: Table, threads: int = 1) -> Table:
    """A copy of a column-major array."""
    copy, (rows, columns) = np.empty(X.shape, X.dtype), X.shape
    width = min(columns, max(_TILE_COLUMNS, _TILE_CELLS // rows))
    height = _TILE_CELLS // width
    tiles = [
        np.s_[top : top + height, left : left + width]
        for top in range(0, rows, height)
        for left in range(0, columns, width)
    ]
    threads = max(1, min(threads, allowed_cpus(), X.size // _CELLS_A_THREAD))

    def fill(share: int) -> None:
        for tile in tiles[share * len(tiles) // threads : (share + 1) * len(tiles) // threads]:
            copy[tile] = X[tile]

    if threads == 1:
        fill(0)
        return copy
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(fill, range(threads)))
    return copy
