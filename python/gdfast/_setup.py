"""From a call's data and objective arguments to a `Problem`."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from gdfast import _backends
from gdfast._backends.base import Backend
from gdfast._backends.threads import choose_threads
from gdfast._inputs.data import Schema, choose_loss, is_dask, read_training
from gdfast._inputs.labels import Labels
from gdfast._inputs.scalars import check_flag, check_number
from gdfast._problem import Problem
from gdfast._sources.base import InMemory, Source

if TYPE_CHECKING:
    from gdfast._sources.sharded import Sharded

#: Solvers hold several copies of the weights, each 2 GB at this limit.
MOST_WEIGHTS = 2**28
#: Wide data's best preconditioner needs all rows at once, so shards this small are gathered.
_MOST_GATHERED_CELLS = 4_000_000


def pose(
    X: Any,
    y: Any,
    *,
    loss: object,
    l1: object,
    l2: object,
    sample_weight: Any,
    offset: Any,
    fit_intercept: object,
    backend: object,
    threads: object,
    classes: Labels | None = None,
) -> tuple[Problem, Schema]:
    penalties = check_number("l1", l1, at_least=0.0), check_number("l2", l2, at_least=0.0)
    has_intercept = check_flag("fit_intercept", fit_intercept)
    bind, thread_count = _backends.choose(backend), choose_threads(threads)
    source: Source
    if callable(X) or is_dask(X):
        others = {"y": y, "sample_weight": sample_weight, "offset": offset}
        source = _in_shards(
            X, others, loss, classes, bind, None if threads is None else thread_count
        )
        schema, chosen = source.survey.schema, source.survey.loss
        if source.rows <= source.columns and source.cells <= _MOST_GATHERED_CELLS:
            source.confirm(False)  # while a bad cell's chunk can still be named
            source = source.sample(source.rows)
    else:
        if y is None:
            _refuse_bare_chunks(X)
        dataset, schema, chosen = read_training(X, y, sample_weight, offset, loss, classes)
        source = InMemory(bind(dataset, thread_count), schema.feature_names)
    if schema.outputs * (schema.columns + 1) > MOST_WEIGHTS:
        raise ValueError(
            f"{schema.outputs:,} outputs × {schema.columns:,} columns is over the limit of "
            f"{MOST_WEIGHTS:,} weights"
        )
    return Problem(source, chosen, schema.outputs, *penalties, has_intercept), schema


def _in_shards(
    X: Any,
    others: dict[str, Any],
    loss: object,
    classes: Labels | None,
    backend: type[Backend],
    threads: int | None,
) -> "Sharded":
    chosen = choose_loss(loss)
    if is_dask(X):
        from gdfast._sources.cluster import open_partitions
        from gdfast._sources.partitions import pair_up

        return open_partitions(pair_up(X, **others), chosen, classes, backend, threads)
    if given := [name for name, values in others.items() if values is not None]:
        raise TypeError(
            f"X is a function that returns chunks, so {given[0]} belongs in each chunk: (X, y), "
            "or a dict with the keys 'X', 'y', 'sample_weight' and 'offset'"
        )
    from gdfast._sources.chunks import Chunks

    return Chunks(X, chosen, classes, backend, choose_threads(threads))


def _refuse_bare_chunks(X: Any) -> None:
    if isinstance(X, Iterator):
        raise TypeError(
            "X is an iterator, which can be read only once, and a fit takes several passes. Pass "
            "a function that returns a new one: fit(read_chunks), not fit(read_chunks())."
        )
    if isinstance(X, list) and X and isinstance(X[0], (tuple, Mapping)):
        raise TypeError("y is missing. If X is a list of chunks, pass fit(lambda: chunks).")
