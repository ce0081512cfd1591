"""The data, as solvers see it: functions of a shard of rows whose results add up."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from gdfast._backends.base import Backend, Method, Records, State
from gdfast._backends.dataset import row_major
from gdfast._inputs.cells import Names, require_finite
from gdfast._types import Array, Indices

T = TypeVar("T")
#: `Backend.descend`, bound to some data.
Descend: TypeAlias = Callable[[Method, int, Array, State, Records], None]

#: The size of `Source.thinned`'s sample.
_THINNED_ROWS = 2048
#: Where a mark lies in its stretch. No simple fraction, or rounding could move it across a row.
_MARK = 5**-0.5


def add(left: Any, right: Any) -> Any:
    """Adds arrays, joins lists, and goes through tuples."""
    return tuple(map(add, left, right)) if isinstance(left, tuple) else left + right


def first(left: T, right: T) -> T:
    """Asks `Source.reduce` for one shard's result: that of a shard with the heaviest row."""
    return left


def spread_rows(rows: int, count: int) -> Indices:
    """One row from each of `count` equal stretches, so that sorted data is sampled fairly."""
    if count >= rows:
        return np.arange(rows)
    edges = np.arange(count + 1) * rows // count
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def thin(function: Callable[[Backend], Array], rows: int, shard: Backend, start: float) -> Array:
    """One shard's part of `Source.thinned`. Of `rows` in all, a weight of `start` precedes it."""
    weight = shard.data.weight
    count = min(rows, _THINNED_ROWS) if weight is None else _THINNED_ROWS
    if weight is None and count == rows:
        return function(shard)
    marks = (np.arange(count) + _MARK) * (rows / count) - start
    if weight is None:
        picks = marks[(marks >= 0.0) & (marks < shard.rows)].astype(np.int64)
    else:
        reached = np.cumsum(weight)
        picks = np.searchsorted(reached, marks[(marks >= 0.0) & (marks < reached[-1])], "right")
    if not len(picks):
        return np.zeros(0)
    # A scattered row of column-major data costs a cache line for each cell.
    if (64 if shard.layout == "columns" else 16) * len(picks) > shard.rows:
        return function(shard)[picks]
    return function(shard.on(shard.data.take(picks)))


class Source(ABC):
    rows: int
    columns: int
    #: Stored cells of X.
    cells: int
    total_weight: float
    is_sparse: bool
    backend: type[Backend]
    threads: int
    #: Nanoseconds that a pass costs besides its arithmetic.
    pass_overhead = 0.0
    _is_finite = False

    @abstractmethod
    def reduce(self, function: Callable[[Backend], T], combine: Callable[[T, T], T] = add) -> T:
        """Apply the function to each shard, and combine the results. A cluster picks the order."""

    @abstractmethod
    def thinned(self, function: Callable[[Backend], Array]) -> Array:
        """From a function with a value for each row: a bounded, even sample of those values.

        Each row counts by its weight, and the same rows are picked however the data is split.
        """

    @abstractmethod
    def sample(self, count: int) -> "InMemory":
        """A copy of about `count` rows, spread over the data."""

    @abstractmethod
    def descender(self, method: Method, reading: tuple[Array, Array] | None = None) -> Descend:
        """The update loop over all rows. `reading` is a shift and a scale for the columns."""

    @abstractmethod
    def _require_finite(self) -> None:
        """Raise for the first NaN or infinite cell."""

    def confirm(self, sums_are_finite: bool) -> None:
        """Report on sums over all rows. A bad cell spoils them, so only then is one looked for."""
        if not (self._is_finite or sums_are_finite):
            self._require_finite()
        self._is_finite = True


class InMemory(Source):
    """Data that is one shard."""

    def __init__(self, shard: Backend, names: Names = None) -> None:
        self.shard = shard
        self._names = names
        self.rows, self.columns, self.cells = shard.rows, shard.columns, shard.data.X.size
        weight = shard.data.weight
        self.total_weight = float(self.rows if weight is None else weight.sum())
        self.is_sparse = shard.layout == "sparse"
        self.backend, self.threads = type(shard), shard.threads

    def reduce(self, function: Callable[[Backend], T], combine: Callable[[T, T], T] = add) -> T:
        return function(self.shard)

    def thinned(self, function: Callable[[Backend], Array]) -> Array:
        return thin(function, self.rows, self.shard, 0.0)

    def sample(self, count: int) -> "InMemory":
        return InMemory(self.shard.on(self.shard.data.take(spread_rows(self.rows, count))))

    def descender(self, method: Method, reading: tuple[Array, Array] | None = None) -> Descend:
        shard = self.shard
        if shard.layout == "columns" and method.shuffle_seed is not None:
            # A scattered row of column-major data would cost a cache line for each cell.
            shard = shard.on(shard.data._replace(X=row_major(shard.data.X, self.threads)))
        return (shard.standardised(*reading) if reading else shard).descend

    def _require_finite(self) -> None:
        X, y, _, _ = self.shard.data
        require_finite("X", X, self._names)
        if y is not None:
            require_finite("y", y[:, 0] if y.shape[1] == 1 else y)
