"""`minimize`'s function, start and rows, checked."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gdfast._inputs import frames, sparse
from gdfast._inputs.arrays import as_array, as_numbers
from gdfast._minimize.function import Function, Tables
from gdfast._types import Array


def read_function(
    function: Any, gradient: Any, x0: Any, data: Any, batch_size: int | None
) -> tuple[Function, Array]:
    if not callable(function):
        raise TypeError(f"function must be callable, not a {type(function).__name__}")
    if not (gradient is None or isinstance(gradient, bool) or callable(gradient)):
        raise TypeError(
            "gradient must be a function of x, True if function returns both, or None for finite "
            f"differences, not a {type(gradient).__name__}"
        )
    x = as_numbers("x0", x0).astype(np.float64)
    if not (x.size and np.isfinite(x).all()):
        raise ValueError(f"x0 must hold one finite number or more, not {x}")
    tables = _read_tables("data", data)
    if batch_size and not tables:
        raise ValueError(
            "batch_size and 'sgd' need rows to draw batches from; pass data=(X, y), or use 'gd'"
        )
    size = batch_size if batch_size and batch_size < tables[0].shape[0] else None
    return Function(function, gradient or None, x.shape, tables, size), x.ravel()


def read_validation(objective: Function, data: Any, validation: Any) -> Callable[[Array], Array]:
    held_out = replace(objective, data=_read_tables("validation", validation, like=data))
    ours, theirs = ([table.shape[1:] for table in each.data] for each in (objective, held_out))
    if ours != theirs:
        raise ValueError(
            "validation stands in for data, so its arrays must have rows of the same shapes: "
            f"data's are {ours}, and validation's {theirs}"
        )
    return lambda weights: np.array([[held_out.value(epoch)] for epoch in weights])


def _read_tables(name: str, given: Any, like: Any = None) -> Tables:
    """A tuple of arrays that have the same rows. A lone array is a tuple of one.

    A frame's columns are put in the order of its counterpart's in `like`.
    """
    if given is None:
        return ()
    if (
        callable(given)
        or isinstance(given, (Iterator, Mapping))
        or _is_list_of_unlike_arrays(given)
    ):
        raise TypeError(
            f"{name} must be a tuple of arrays in memory, such as {name}=(X, y), "
            f"not a {type(given).__name__}"
        )
    named = {f"{name}[{index}]": table for index, table in enumerate(_as_tuple(given))}
    for key, counterpart in zip(named, _as_tuple(like), strict=False):
        named[key] = frames.reordered(named[key], frames.column_names(counterpart))
    frames.check_same_index(**named)
    tables = tuple(
        sparse.as_csr(table) if sparse.is_sparse(table) else as_array(key, table)
        for key, table in named.items()
    )
    rows = {table.shape[0] if table.ndim else 0 for table in tables}
    if len(rows) != 1 or 0 in rows:
        raise ValueError(
            f"{name} must be a tuple of arrays with the same number of rows, at least one, but "
            f"their shapes are {[table.shape for table in tables]}. Bind any other argument "
            "with functools.partial."
        )
    return tables


def _as_tuple(given: Any) -> Tables:
    return given if isinstance(given, tuple) else (given,)


def _is_list_of_unlike_arrays(given: Any) -> bool:
    """Such as ``[X, y]``. Arrays of one shape are the rows of a lone table."""
    return (
        isinstance(given, list)
        and len({each.shape for each in given if hasattr(each, "shape")}) > 1
    )
