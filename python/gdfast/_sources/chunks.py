"""Data that a function hands over a chunk at a time, afresh for each pass."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any, TypeVar

from gdfast._backends.base import Backend, Method
from gdfast._backends.dataset import Dataset
from gdfast._inputs.labels import Labels
from gdfast._sources.base import Descend
from gdfast._sources.sharded import Place, Reading, Sharded, Visitor
from gdfast._sources.stream import stream
from gdfast._sources.survey import measure, survey
from gdfast.losses import Loss

T = TypeVar("T")

#: Nanoseconds to fetch and check a chunk, at the least.
_CHUNK_OVERHEAD = 2e5
_SAME_ROWS = "The function must return a new iterator over the same rows each time it is called."


class Chunks(Sharded):
    """A chunk is finished with before the next is asked for, so their buffers may be reused."""

    def __init__(
        self,
        chunks: Callable[[], Iterable[Any]],
        loss: Loss | None,
        classes: Labels | None,
        backend: type[Backend],
        threads: int,
    ) -> None:
        self._chunks = chunks
        extents = ((name, measure(loss, name, chunk)) for name, chunk in self._named_chunks())
        super().__init__(survey(extents, loss, classes), backend, threads)
        self.pass_overhead = _CHUNK_OVERHEAD * self.survey.chunk_count

    def datasets(self) -> Iterator[tuple[Dataset, Place]]:
        """One pass. The chunks may be cut or ordered otherwise than in the first."""
        rows, weight = 0, 0.0
        for name, chunk in self._named_chunks():
            if (data := self.survey.read(name, chunk)) is None:
                continue
            place, count = Place(name, rows, weight), data.X.shape[0]
            rows += count
            weight += count if data.weight is None else float(data.weight.sum())
            if rows > self.rows:
                raise self._changed(f"had {rows:,} by {name}")
            yield data, place
        if rows < self.rows:
            raise self._changed(f"had {rows:,}" if rows else "had none, like a used-up iterator")

    def _named_chunks(self) -> Iterator[tuple[str, Any]]:
        chunks = self._chunks()
        if not isinstance(chunks, Iterable):
            raise TypeError(
                f"X is a function, so it must return an iterator of chunks, not {chunks!r}"
            )
        return ((f"chunk {number}", chunk) for number, chunk in enumerate(chunks))

    def _changed(self, now: str) -> ValueError:
        return ValueError(
            f"the chunks had {self.rows:,} rows in the first pass, but a later pass {now}. "
            + _SAME_ROWS
        )

    def _visit(self, visitor: Visitor[T], combine: Callable[[T, T], T]) -> T:
        return reduce(
            combine,
            (visitor(self.backend(data, self.threads), place) for data, place in self.datasets()),
        )

    def _visit_heaviest(self, visitor: Visitor[T]) -> T:
        for data, place in self.datasets():
            if data.weight is None or data.weight.max() >= 1.0 / self.survey.mean_weight:
                return visitor(self.backend(data, self.threads), place)
        raise ValueError(f"sample_weight changed after the first pass. {_SAME_ROWS}")

    def _mini_batches(self, method: Method, reading: Reading) -> Descend:
        return stream(self, method, reading)
