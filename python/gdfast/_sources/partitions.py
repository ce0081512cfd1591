"""Dask collections, as lazy chunks in which every argument holds the same rows."""

from itertools import accumulate, pairwise
from typing import Any

import dask
import numpy as np

from gdfast._inputs.arrays import as_array
from gdfast._inputs.data import is_dask


def pair_up(X: Any, **others: Any) -> list[Any]:
    """A delayed dict of `fit`'s data arguments for each partition of X."""
    if not hasattr(X, "ndim"):
        raise TypeError(f"X must be a Dask array or data frame, not a {type(X).__name__}")
    if others["y"] is None:
        raise TypeError("y is None; it must be a Dask array or series with a row for each of X's")
    parts, lengths = {"X": _delayed(X)}, None
    for name, values in others.items():
        if values is None or np.isscalar(values):
            parts[name] = [values] * len(parts["X"])
        elif _is_frame(X) and _is_frame(values):
            if values.npartitions != X.npartitions:
                raise ValueError(
                    f"X has {X.npartitions} partitions, but {name} has {values.npartitions}; "
                    "take both from one data frame"
                )
            parts[name] = _delayed(values)
        else:
            lengths = lengths or _lengths(X)
            parts[name] = _cut(name, values, lengths)
    rows = zip(*parts.values(), strict=True)
    return [dask.delayed(dict)(**dict(zip(parts, row, strict=True))) for row in rows]


def _is_frame(values: Any) -> bool:
    return is_dask(values) and hasattr(values, "map_partitions")


def _delayed(values: Any) -> list[Any]:
    # Optimised apart, X and y would each compute their source, perhaps in different row orders.
    if _is_frame(values):
        return list(values.to_delayed(optimize_graph=False))
    whole_rows = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
    return list(whole_rows.to_delayed(optimize_graph=False).ravel())


def _lengths(values: Any) -> tuple[int, ...]:
    if not _is_frame(values) and not np.isnan(values.shape[0]):
        return tuple(values.chunks[0])
    return tuple(shape[0] for shape in dask.compute(*(part.shape for part in _delayed(values))))


def _cut(name: str, values: Any, lengths: tuple[int, ...]) -> list[Any]:
    """Into pieces of these lengths."""
    if is_dask(values):
        if _is_frame(values):
            values = values.to_dask_array(lengths=True, optimize=False)
        elif np.isnan(values.shape[0]):
            values = values.copy().compute_chunk_sizes()
    elif not hasattr(values, "iloc"):
        values = as_array(name, values)
    if values.shape[:1] != (sum(lengths),):
        raise ValueError(
            f"{name} must have a row for each of the {sum(lengths)} rows of X, "
            f"but its shape is {values.shape}"
        )
    if is_dask(values):
        return _delayed(values.rechunk({0: lengths}))
    by_position = getattr(values, "iloc", values)
    return [by_position[start:stop] for start, stop in pairwise(accumulate(lengths, initial=0))]
