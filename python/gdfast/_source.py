"""The data, as solvers see it: functions of a shard of rows whose results add up."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from gdfast._backends.base import Backend, Method, Records, State
from gdfast._inputs.cells import Names, require_finite
from gdfast._types import Array, Indices

T = TypeVar("T")
#: `Backend.descend`, bound to some data.
Descend: TypeAlias = Callable[[Method, int, Array, State, Records], None]


def add(left: Any, right: Any) -> Any:
    """Adds arrays, joins lists, and goes through tuples."""
    return tuple(map(add, left, right)) if isinstance(left, tuple) else left + right


def first(left: T, right: T) -> T:
    return left


def spread_rows(rows: int, count: int) -> Indices:
    """One row from each of `count` equal stretches, so that sorted data is sampled fairly."""
    if count >= rows:
        return np.arange(rows)
    edges = np.arange(count + 1) * rows // count
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


class Source(ABC):
    rows: int
    columns: int
    #: Stored cells of X.
    cells: int
    total_weight: float
    is_sparse: bool
    backend: type[Backend]
    threads: int
    _is_finite = False

    @abstractmethod
    def reduce(self, function: Callable[[Backend], T], combine: Callable[[T, T], T] = add) -> T:
        """Apply the function to each shard, and combine the results in order."""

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

    def sample(self, count: int) -> "InMemory":
        return InMemory(self.shard.on(self.shard.data.take(spread_rows(self.rows, count))))

    def descender(self, method: Method, reading: tuple[Array, Array] | None = None) -> Descend:
        shard = self.shard
        if shard.layout == "columns" and method.shuffle_seed is not None:
            # A scattered row of column-major data would cost a cache line for each cell.
            shard = shard.on(shard.data._replace(X=_by_rows(shard.data.X)))
        return (shard.standardised(*reading) if reading else shard).descend

    def _require_finite(self) -> None:
        X, y, _, _ = self.shard.data
        require_finite("X", X, self._names)
        if y is not None:
            require_finite("y", y[:, 0] if y.shape[1] == 1 else y)


def _by_rows(X: Array) -> Array:
    copy = np.empty(X.shape, X.dtype)
    size = max(64, (1 << 16) // X.shape[1])  # NumPy transposes far faster within the cache
    for start in range(0, len(X), size):
        copy[start : start + size] = X[start : start + size]
    return copy
