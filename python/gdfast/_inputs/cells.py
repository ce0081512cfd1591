"""Finds a bad cell and says where it is."""

from collections.abc import Iterable
from typing import NoReturn, TypeAlias

import numpy as np

from gdfast._types import Matrix

Names: TypeAlias = tuple[str, ...] | None

_CELLS_AT_A_TIME = 1 << 20


def place(cell: Iterable[int], names: Names = None) -> str:
    row, *rest = [int(index) for index in cell] or [0]
    if not rest:
        return f"row {row}"
    return f"row {row}, column {rest[0]}" + (f" ({names[rest[0]]!r})" if names else "")


def refuse_kind(name: str, kind: str, where: str) -> NoReturn:
    """`kind` is a NumPy dtype kind that is not a real number."""
    if kind == "c":
        what, remedy = "complex numbers", "Give the real and imaginary parts as two columns."
    elif kind in "Mm":
        what = "dates or durations"
        remedy = "Encode them as numbers, such as (dates - dates.min()) / np.timedelta64(1, 'D')."
    elif name == "y":
        what, remedy = "text or categories", "To classify labels, pass loss='cross_entropy'."
    else:
        what = "text or categories"
        remedy = "Encode them as numbers, such as with pandas.get_dummies or a OneHotEncoder."
    raise TypeError(f"{name} holds {what} at {where}. {remedy}")


def require_finite(name: str, values: Matrix, names: Names = None) -> None:
    """Raise for the first NaN or infinite cell.

    Looking costs as much as a gradient, so X is searched only after a sum has come out bad.
    """
    dense = isinstance(values, np.ndarray)
    cells = values if dense else values.data
    step = max(1, _CELLS_AT_A_TIME * len(cells) // max(cells.size, 1))
    for start in range(0, len(cells), step):
        finite = np.isfinite(cells[start : start + step])
        if finite.all():
            continue
        cell = np.argwhere(~finite)[0]
        cell[0] += start
        value = cells[tuple(cell)]
        if not dense:
            row = np.searchsorted(values.indptr, cell[0], side="right") - 1
            cell = np.array([row, values.indices[cell[0]]])
        what = "a missing value (NaN)" if np.isnan(value) else f"an infinite value ({value})"
        raise ValueError(f"{name} has {what} at {place(cell, names)}; fill it or drop that row")
