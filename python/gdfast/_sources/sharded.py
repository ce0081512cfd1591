"""What chunks and Dask partitions share: every question is one visit to each shard."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from operator import iadd
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from gdfast._backends.base import Backend, Method, Records, State
from gdfast._backends.dataset import Dataset
from gdfast._backends.step import update
from gdfast._errors import blaming
from gdfast._inputs.arrays import as_matrix
from gdfast._inputs.cells import Names
from gdfast._problem import evaluate
from gdfast._sources.base import Descend, InMemory, Source, add, first, spread_rows, thin
from gdfast._sources.survey import Survey
from gdfast._types import Array, Indices

T = TypeVar("T")
Reading: TypeAlias = tuple[Array, Array] | None


class Place(NamedTuple):
    """Where a shard lies in the data."""

    name: str
    rows_before: int
    weight_before: float


Visitor: TypeAlias = Callable[[Backend, Place], T]


class Sharded(Source):
    def __init__(self, survey: Survey, backend: type[Backend], threads: int) -> None:
        self.survey, self.backend, self.threads = survey, backend, threads
        self.rows, self.columns, self.cells = survey.rows, survey.schema.columns, survey.cells
        self.total_weight, self.is_sparse = float(survey.rows), survey.is_sparse

    @abstractmethod
    def _visit(self, visitor: Visitor[T], combine: Callable[[T, T], T]) -> T:
        """One pass over every shard."""

    @abstractmethod
    def _visit_heaviest(self, visitor: Visitor[T]) -> T:
        """Only a shard that holds a row of the greatest weight."""

    @abstractmethod
    def _mini_batches(self, method: Method, reading: Reading) -> Descend: ...

    def reduce(self, function: Callable[[Backend], T], combine: Callable[[T, T], T] = add) -> T:
        visitor = partial(_anywhere, function)
        return self._visit_heaviest(visitor) if combine is first else self._visit(visitor, combine)

    def thinned(self, function: Callable[[Backend], Array]) -> Array:
        return np.concatenate(self._collect(partial(_thinned, function, self.rows)))

    def sample(self, count: int) -> InMemory:
        return InMemory(self.backend(self.take(spread_rows(self.rows, count)), self.threads))

    def take(self, picks: Indices) -> Dataset:
        """A copy of these rows, whose numbers rise."""
        return join(self._collect(partial(_taken, picks)))

    def descender(self, method: Method, reading: Reading = None) -> Descend:
        if method.batch_size < self.rows:
            return self._mini_batches(method, reading)
        return partial(self._full_batches, reading)

    def _full_batches(
        self,
        reading: Reading,
        method: Method,
        first_step: int,
        rates: Array,
        state: State,
        records: Records,
    ) -> None:
        for epoch, rate in enumerate(np.resize(rates, state.step - first_step)):
            sums = partial(evaluate, call=method.loss, weights=state.weights)
            loss, gradient = self.reduce(partial(_read_as, reading, sums))
            gradient = gradient / self.rows
            if not method.fit_intercept:
                gradient[:, -1] = 0.0
            if records.gradients is not None:
                records.gradients[epoch] = gradient
            records.loss[epoch] = loss / self.rows + update(method, rate, gradient, state)
            if records.weights is not None:
                records.weights[epoch] = state.weights

    def _require_finite(self) -> None:
        self._visit(partial(_check_cells, self.survey.schema.feature_names), first)

    def _collect(self, visitor: Visitor[list[tuple[int, T]]]) -> list[T]:
        """In the order of the rows, whatever the order of the visits."""
        parts = self._visit(visitor, iadd)
        return [part for _, part in sorted(parts, key=lambda item: item[0])]


def join(parts: Sequence[Dataset]) -> Dataset:
    if len(parts) == 1:
        return parts[0]
    matrices, *tables = zip(*parts, strict=True)
    if parts[0].layout == "sparse":
        from scipy.sparse import vstack

        X = vstack(matrices, format="csr")
    else:
        X = np.concatenate(matrices)
    return Dataset(as_matrix(X), *map(_stack, tables))


def _stack(tables: Sequence[Any]) -> Any:
    if tables[0] is None:
        return None
    widest = max(table.shape[1:] for table in tables)  # an offset may be one column, or one each
    return np.concatenate([np.broadcast_to(table, (len(table), *widest)) for table in tables])


def _anywhere(function: Callable[[Backend], T], shard: Backend, place: Place) -> T:
    return function(shard)


def _read_as(reading: Reading, function: Callable[[Backend], T], shard: Backend) -> T:
    return function(shard.standardised(*reading) if reading else shard)


def _thinned(
    function: Callable[[Backend], Array], rows: int, shard: Backend, place: Place
) -> list[tuple[int, Array]]:
    values = thin(function, rows, shard, place.weight_before)
    return [(place.rows_before, values)] if len(values) else []


def _taken(picks: Indices, shard: Backend, place: Place) -> list[tuple[int, Dataset]]:
    start = place.rows_before
    low, high = np.searchsorted(picks, [start, start + shard.rows])
    return [(start, shard.data.take(picks[low:high] - start))] if high > low else []


def _check_cells(names: Names, shard: Backend, place: Place) -> None:
    with blaming(place.name):
        InMemory(shard, names).confirm(False)
