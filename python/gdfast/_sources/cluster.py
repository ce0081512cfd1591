"""Data that stays on the workers of a Dask cluster. A pass is one task on each of them."""

import pickle
from collections import defaultdict
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeVar
from uuid import uuid4

import dask
import numpy as np
from distributed import get_client, get_worker, wait

from gdfast._backends.base import Backend, Method
from gdfast._backends.dataset import Dataset
from gdfast._backends.threads import choose_threads
from gdfast._inputs.labels import Labels
from gdfast._inputs.sparse import csr_view, is_sparse
from gdfast._sources.base import Descend, first
from gdfast._sources.chunks import Chunks
from gdfast._sources.sharded import Place, Reading, Sharded, Visitor
from gdfast._sources.survey import measure, survey
from gdfast.losses import Loss

T = TypeVar("T")


def open_partitions(
    partitions: list[Any],
    loss: Loss | None,
    classes: Labels | None,
    backend: type[Backend],
    threads: int | None,
) -> Sharded:
    """On the current client's workers. With no client, they are computed here one at a time."""
    try:
        client = get_client()
    except ValueError:
        chunks = partial(map, lambda partition: dask.compute(partition)[0], partitions)
        return Chunks(chunks, loss, classes, backend, choose_threads(threads))
    return Cluster(client, partitions, loss, classes, backend, threads)


class Cluster(Sharded):
    """The shards are futures, so the scheduler computes again any that a lost worker held."""

    pass_overhead = 2e7

    def __init__(
        self,
        client: Any,
        partitions: list[Any],
        loss: Loss | None,
        classes: Labels | None,
        backend: type[Backend],
        threads: int | None,
    ) -> None:
        self._client, self._worker_threads = client, threads
        chunks = client.compute(partitions, optimize_graph=False)
        names = [f"partition {number}" for number in range(len(chunks))]
        extents = client.gather(self._map("measure", partial(measure, loss), names, chunks))
        found = survey(zip(names, extents, strict=True), loss, classes)
        super().__init__(found, backend, choose_threads(threads))
        shards = self._map("shard", found.read, names, chunks)
        self._shards: list[tuple[Any, Place]] = []
        rows, weight = 0, 0.0
        for name, extent, shard in zip(names, extents, shards, strict=True):
            if extent is not None:
                self._shards.append((shard, Place(name, rows, weight)))
                if extent.heaviest == found.heaviest:
                    self._heaviest = self._shards[-1]
                rows, weight = rows + extent.rows, weight + found.weight_of(extent)

    def _map(self, verb: str, function: Callable[..., Any], *arguments: list[Any]) -> list[Any]:
        return list(self._client.map(function, *arguments, key=f"gdfast-{verb}", pure=False))

    def _visit(self, visitor: Visitor[T], combine: Callable[[T, T], T]) -> T:
        return self._run(self._shards, visitor, combine)

    def _visit_heaviest(self, visitor: Visitor[T]) -> T:
        return self._run([self._heaviest], visitor, first)

    def _run(
        self, shards: list[tuple[Any, Place]], visitor: Visitor[T], combine: Callable[[T, T], T]
    ) -> T:
        tasks, job = [], _pack((visitor, combine))
        for worker, held in self._by_worker(shards).items():
            futures, places = zip(*held, strict=True)
            work = partial(_work, job, self.backend, self._worker_threads, places)
            # If that worker is lost, the task must be free to follow its shards.
            where = {"workers": [worker], "allow_other_workers": True} if worker else {}
            tasks.append(
                self._client.submit(work, *futures, key=f"gdfast-pass-{uuid4().hex}", **where)
            )
        results: list[T] = list(map(pickle.loads, self._client.gather(tasks)))
        return reduce(combine, results)

    def _by_worker(
        self, shards: list[tuple[Any, Place]]
    ) -> dict[str | None, list[tuple[Any, Place]]]:
        """None gathers the shards that were lost just now."""
        futures = [future for future, _ in shards]
        for future in wait(futures).done:
            if future.status == "error":
                future.result()
        holders = self._client.who_has(futures)
        groups: dict[str | None, list[tuple[Any, Place]]] = defaultdict(list)
        for future, place in shards:
            worker = min(holders[future.key], key=lambda w: len(groups.get(w, ())), default=None)
            groups[worker].append((future, place))
        return groups

    def _mini_batches(self, method: Method, reading: Reading) -> Descend:
        raise ValueError(
            "mini-batches cannot be distributed: each small step would wait for the network. "
            "On a Dask cluster, leave out batch_size and optimizer='sgd'; or stream the data "
            "through this machine with fit(chunks)."
        )


def _pack(value: object) -> bytes:
    """Left to Dask, arrays would arrive as unaligned views of a message, which kernels refuse."""
    return pickle.dumps(value, protocol=4)


def _work(
    job: bytes,
    backend: type[Backend],
    threads: int | None,
    places: tuple[Place, ...],
    *datasets: Dataset,
) -> bytes:
    visitor, combine = pickle.loads(job)
    count = threads or get_worker().state.nthreads
    shards = (backend(Dataset(*map(_aligned, data)), count) for data in datasets)
    with np.errstate(all="ignore"):  # the driver reads overflow from the sums
        return _pack(reduce(combine, map(visitor, shards, places)))


def _aligned(table: Any) -> Any:
    """Copies only what Dask has moved or spilled to an odd address."""
    if is_sparse(table):
        values, indices, row_starts = map(_aligned, (table.data, table.indices, table.indptr))
        return csr_view(values, indices, row_starts, table.shape[1])
    return table if table is None or table.flags.aligned else table.copy(order="K")
