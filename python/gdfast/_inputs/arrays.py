"""Numbers of any container and dtype, as float32 or float64 arrays."""

from collections.abc import Sequence
from numbers import Complex, Number, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdfast._inputs import frames, sparse
from gdfast._inputs.cells import Names, place, refuse_kind
from gdfast._types import Array, Matrix, Table


def as_array(name: str, values: Any) -> NDArray[Any]:
    """An array of whatever the values are, with no masked cell."""
    if values is None:
        raise TypeError(f"{name} is None; it must be an array, a list or a data frame")
    if hasattr(type(values), "collect"):
        raise TypeError(f"{name} is a query that has not been run; pass {name}.collect()")
    if sparse.is_sparse(values):
        raise TypeError(f"{name} cannot be sparse; pass {name}.toarray()")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of equal length: {error}") from error
    if array.ndim == 0 and array.dtype.kind in "OUS" and not isinstance(values, Number):
        raise TypeError(
            f"{name} must be an array, a list or a data frame, not a {type(values).__name__}"
        )
    if array.dtype.kind in "US" and isinstance(values, Sequence):
        array = np.asarray(values, dtype=object)  # one text cell has turned the rest into text
    if hasattr(values, "filled") and np.ma.is_masked(values):
        cell = np.argwhere(np.ma.getmaskarray(values))[0]
        raise ValueError(f"{name} has a masked cell at {place(cell)}; fill it or drop that row")
    return array


def as_numbers(name: str, values: Any) -> Table:
    """float32 and float64 arrays come back as they are; the rest are converted without loss."""
    array: NDArray[Any] = values
    if type(array) is not np.ndarray:
        array = (
            frames.numbers_in(name, values) if frames.is_frame(values) else as_array(name, values)
        )
    dtype = array.dtype
    if dtype.char in "fd" and dtype.isnative and array.flags.aligned:
        return array
    if dtype.kind == "O":
        return _from_objects(name, array, frames.column_names(values))
    if dtype.kind not in "biuf":
        refuse_kind(name, dtype.kind, place([0] * array.ndim))
    exact_in_float32 = dtype.itemsize <= (4 if dtype.kind == "f" else 2)
    return array.astype(np.float32 if exact_in_float32 else np.float64)


def _from_objects(name: str, array: NDArray[Any], names: Names) -> Array:
    # astype alone would read the text "1.5" as a number.
    types = set(map(type, array.ravel()))
    foreign = {kind for kind in types if not issubclass(kind, (Real, np.bool_))}
    foreign = {
        kind for kind in foreign if issubclass(kind, Complex) or not issubclass(kind, Number)
    }
    if foreign:
        cell, value = next(item for item in np.ndenumerate(array) if type(item[1]) in foreign)
        if frames.is_missing(value):
            raise ValueError(
                f"{name} has a missing value at {place(cell, names)}; fill it or drop that row"
            )
        kind = "c" if isinstance(value, Complex) else "M" if hasattr(value, "isoformat") else "U"
        refuse_kind(name, kind, f"{place(cell, names)} ({value!r})")
    return array.astype(np.float64)


def as_matrix(X: Any) -> Matrix:
    """Rows × features, in a storage that the kernels read."""
    matrix = (
        sparse.as_csr(X)
        if type(X) is not np.ndarray and sparse.is_sparse(X)
        else as_numbers("X", X)
    )
    if matrix.ndim == 1:
        matrix = matrix[:, None]
    if matrix.ndim != 2:
        raise ValueError(f"X must be rows × features, but its shape is {matrix.shape}")
    if 0 in matrix.shape:
        missing = "rows" if matrix.shape[0] == 0 else "columns"
        raise ValueError(f"X has no {missing}: its shape is {matrix.shape}")
    if isinstance(matrix, np.ndarray) and not matrix.flags.forc:
        # A lone column that is not contiguous counts as rows of one cell.
        size = matrix.itemsize
        in_place = size in matrix.strides or matrix.shape[1] == 1
        if not in_place or any(stride % size for stride in matrix.strides):
            return np.array(matrix, order="K")
    return matrix


def check_rows(name: str, array: NDArray[Any], rows: int) -> None:
    if array.ndim not in (1, 2) or len(array) != rows or array.size == 0:
        hint = f"; did you mean {name}.T?" if array.ndim == 2 and array.shape[1] == rows else ""
        raise ValueError(
            f"{name} must have a row for each of the {rows} rows of X, "
            f"but its shape is {array.shape}{hint}"
        )


def as_table(name: str, values: Any, rows: int) -> Table:
    """One or more numbers for each row, not yet checked to be finite."""
    table = as_numbers(name, values)
    check_rows(name, table, rows)
    return table
