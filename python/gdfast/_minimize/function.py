"""The user's function, gradient and data, as values and gradients of a flat vector."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gdfast._inputs.arrays import as_array
from gdfast._solvers.line_search import Position
from gdfast._types import EPSILON, Array, Indices

Tables = tuple[Any, ...]

#: With mini-batches, the whole objective is taken over at least this many rows at a time.
_PIECE_ROWS = 4096


@dataclass
class Function:
    function: Callable[..., Any]
    #: A function; True if `function` returns both; None for finite differences.
    gradient: Callable[..., Any] | bool | None
    shape: tuple[int, ...]
    data: Tables
    #: None for the full batch.
    batch_size: int | None
    #: Of the number type that the function returns.
    epsilon: float = EPSILON

    @property
    def rows(self) -> int:
        return int(self.data[0].shape[0]) if self.data else 1

    def for_user(self, x: Array) -> Any:
        """A copy, which the user may change. A scalar is an np.float64, which is a float."""
        return x.reshape(self.shape).copy()[()]

    def take(self, rows: slice | Indices) -> Tables:
        return tuple(table[rows] for table in self.data)

    def value(self, x: Array) -> float:
        """Over all the data."""
        return sum(share * self._call(x, batch)[0] for share, batch in self._pieces())

    def at(self, x: Array) -> Position:
        """Over all the data."""
        value, gradient = 0.0, np.zeros(len(x))
        for share, batch in self._pieces():
            piece = self.on_batch(x, batch)
            value += share * piece.value
            gradient += share * piece.gradient
        return Position(x, value, gradient)

    def on_batch(self, x: Array, batch: Tables) -> Position:
        value, gradient = self._call(x, batch)
        if not math.isfinite(value):
            return Position(x, value, np.full(len(x), np.nan))
        if self.gradient is None:
            return Position(x, value, self._differences(x, batch))
        if callable(self.gradient):
            gradient = self.gradient(self.for_user(x), *batch)
        return Position(x, value, self._read_gradient(gradient))

    def _pieces(self) -> Iterator[tuple[float, Tables]]:
        rows = self.rows
        size = max(self.batch_size or rows, _PIECE_ROWS)
        if rows <= size:
            yield 1.0, self.data
            return
        for start in range(0, rows, size):
            yield min(size, rows - start) / rows, self.take(slice(start, start + size))

    def _call(self, x: Array, batch: Tables) -> tuple[float, Any]:
        try:
            returned = self.function(self.for_user(x), *batch)
        except OverflowError:  # the math module's infinity
            return math.inf, None
        gradient, is_pair = None, isinstance(returned, (tuple, list)) and len(returned) == 2
        if self.gradient is True:
            if not is_pair:
                raise TypeError(
                    "with gradient=True, function must return (value, gradient), "
                    f"but it returned a {type(returned).__name__}"
                )
            returned, gradient = returned
        elif is_pair:
            raise TypeError(
                "function must return one number. If it returns (value, gradient), "
                "pass gradient=True."
            )
        value = np.asarray(returned)
        if value.dtype.kind not in "fiu":
            raise TypeError(f"function must return a real number, not {returned!r}")
        if value.size != 1:
            raise ValueError(
                f"function must return one number, but its result has the shape {value.shape}; "
                "take the mean or the sum"
            )
        if value.dtype.kind == "f" and value.itemsize < 8:
            self.epsilon = float(np.finfo(value.dtype).eps)
        return float(value.item()), gradient

    def _read_gradient(self, returned: Any) -> Array:
        gradient = as_array("the gradient", returned)
        if gradient.dtype.kind not in "fiu":
            raise TypeError(f"the gradient must hold real numbers, not {gradient.dtype}")
        if gradient.shape != self.shape and not gradient.size == 1 == math.prod(self.shape):
            raise ValueError(
                f"the gradient has the shape {gradient.shape}, but x has the shape {self.shape}; "
                "it must hold the slope for each entry of x, in the same place"
            )
        return gradient.astype(np.float64).ravel()

    def _differences(self, x: Array, batch: Tables) -> Array:
        """Central, over a step that balances rounding against the third derivative."""
        gradient, moved = np.empty(len(x)), x.copy()
        for index, entry in enumerate(x):
            # The shorter step stays inside a domain that ends at zero, such as a logarithm's.
            for scale in (max(abs(entry), 1.0), abs(entry) or 1.0):
                step = scale * self.epsilon ** (1 / 3)
                moved[index] = above = entry + step
                rise = self._call(moved, batch)[0]
                moved[index] = below = entry - step
                gradient[index] = (rise - self._call(moved, batch)[0]) / (above - below)
                if math.isfinite(gradient[index]):
                    break
            moved[index] = entry
        return gradient
