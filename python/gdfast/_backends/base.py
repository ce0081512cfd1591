"""What a backend is: passes over one block of rows in memory, and the update loop."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from gdfast._backends.dataset import Dataset
from gdfast._inputs.sparse import csr_view
from gdfast._types import Array, Indices, Matrix
from gdfast.losses import Loss
from gdfast.optimizers import Optimizer

#: A block of packed rows has this many cells, and at least this many rows to keep BLAS busy.
_PACKED_CELLS, _PACKED_ROWS = 1 << 18, 1024
_MIRRORED = 64
#: Columns for each stored cell of a row, from which a sparse product beats a dense one.
SPARSER = 20


class Extent(NamedTuple):
    """All that decides how a pass is cut up."""

    layout: str
    rows: int
    columns: int
    #: Stored cells, on average.
    cells_a_row: int
    cell_bytes: int
    threads: int


class LossCall(NamedTuple):
    loss: Loss
    #: Adjacent model columns that share one softmax; otherwise 1.
    classes: int
    #: The shape and the smoothing width, for each model column.
    parameters: Array


class Method(NamedTuple):
    """Everything about an update step but its rate."""

    loss: LossCall
    rule: Optimizer
    #: For each model column: a factor on the rate, then `Optimizer.settings`.
    rule_settings: Array
    #: l1, then l2, for each feature.
    penalties: Array | None
    fit_intercept: bool
    batch_size: int
    shuffle_seed: int | None


@dataclass(frozen=True)
class State:
    """All that the update loop carries from step to step. Each array has a row a model column."""

    step: int
    weights: Array
    #: The first moments, then the second.
    moments: Array
    #: The epoch's loss so far; a pending factor on the coefficients and their sum of squares,
    #: for lazy l2; and ``1 - decay**t`` for the two moments.
    carry: Array

    @classmethod
    def at(cls, weights: Array) -> "State":
        carry = np.zeros((len(weights), 5))
        carry[:, 1] = 1.0
        return cls(0, weights, np.zeros((2, *weights.shape)), carry)

    def after(self, steps: int) -> "State":
        """A copy for `descend` to write to."""
        return State(self.step + steps, self.weights.copy(), self.moments.copy(), self.carry.copy())

    def current_weights(self) -> Array:
        weights = self.weights.copy()
        weights[:, :-1] *= self.carry[:, 1:2]
        return weights

    def columns(self, which: slice) -> "State":
        return replace(
            self,
            weights=self.weights[which],
            moments=self.moments[:, which],
            carry=self.carry[which],
        )


class Records(NamedTuple):
    """Arrays for `descend` to fill: an entry for each epoch that ends, and each model column."""

    loss: Array
    weights: Array | None
    #: Of the mean loss without penalties, for batch descent only.
    gradients: Array | None


class Backend(ABC):
    """Weights have a row for each model column: the coefficients, then the intercept."""

    name: ClassVar[str]
    #: Nanoseconds that an update step costs whatever its size.
    step_overhead: ClassVar[float]

    def __init__(self, data: Dataset, threads: int) -> None:
        self.data = data
        self.threads = threads
        self.rows: int = data.X.shape[0]
        self.columns: int = data.X.shape[1]
        self.layout = data.layout
        cells_a_row = max(1, int(data.X.size) // self.rows)
        self.extent = Extent(
            self.layout, self.rows, self.columns, cells_a_row, data.X.dtype.itemsize, threads
        )
        self.shift: Array | None = None
        self.scale: Array | None = None
        self._latest_view: Self | None = None

    @classmethod
    def describe(cls) -> str:
        return cls.name

    def on(self, data: Dataset) -> Self:
        """The same backend, shift and scale on other rows."""
        other = type(self)(data, self.threads)
        if self.shift is None or self.scale is None:
            return other
        return other._read_as(self.shift, self.scale)

    def standardised(self, shift: Array, scale: Array) -> Self:
        """A view in which each stored cell reads as ``(x - shift) * scale``. Neither may change."""
        latest = self._latest_view  # a solver asks for the same one at every pass
        if latest is None or latest.shift is not shift or latest.scale is not scale:
            canonical = self._without_duplicates if self.layout == "sparse" else None
            latest = self._latest_view = (canonical or self)._read_as(shift, scale)
        return latest

    def _read_as(self, shift: Array, scale: Array) -> Self:
        view = object.__new__(type(self))
        vars(view).update(vars(self), shift=shift, scale=scale, _latest_view=None)
        return view

    @cached_property
    def _without_duplicates(self) -> Self | None:
        # Squaring or shifting the entries of a cell one by one would be wrong.
        if self.data.X.has_canonical_format:
            return None
        X = self.data.X.copy()
        X.sum_duplicates()
        return self.on(self.data._replace(X=X))

    def pieces(self, most_rows: int) -> Iterator[Self]:
        if self.rows <= most_rows:
            yield self
            return
        for start in range(0, self.rows, most_rows):
            yield self.on(self.data.take(slice(start, min(start + most_rows, self.rows))))

    def packed_blocks(self, picks: Indices | None, row_weights: Array | None) -> Iterator[Array]:
        """`pack`, a bounded block at a time. None picks every row."""
        count = self.rows if picks is None else len(picks)
        size = max(_PACKED_ROWS, _PACKED_CELLS // (self.columns + 1))
        for start in range(0, count, size):
            block = slice(start, min(start + size, count))
            yield self.pack(
                np.arange(block.start, block.stop) if picks is None else picks[block],
                None if row_weights is None else row_weights[block],
            )

    def gram(self, picks: Indices | None, row_weights: Array | None) -> Array:
        """The weighted sum of ``(row, 1)ᵀ (row, 1)``."""
        from scipy.linalg.blas import dsyrk

        if self.has_few_pairs:
            return self._sparse_gram(picks, row_weights)
        upper = np.zeros((self.columns + 1, self.columns + 1), order="F")
        for block in self.packed_blocks(picks, row_weights):
            upper = dsyrk(1.0, block.T, beta=1.0, c=upper, overwrite_c=True)
        gram: Array = upper.T
        for start in range(0, len(gram), _MIRRORED):  # a block at a time stays in cache
            stop = start + _MIRRORED
            gram[start:stop, stop:] = gram[stop:, start:stop].T
            gram[start:stop, start:stop] += np.tril(gram[start:stop, start:stop], -1).T
        return gram

    @property
    def has_few_pairs(self) -> bool:
        return self.layout == "sparse" and self.columns >= SPARSER * self.extent.cells_a_row

    def _sparse_gram(self, picks: Indices | None, row_weights: Array | None) -> Array:
        X = self.read(self.data.X if picks is None else self.data.X[picks])
        weight = np.ones(X.shape[0]) if row_weights is None else row_weights
        by_columns = X.T.tocsr()
        by_columns.data *= weight[by_columns.indices]
        gram = np.empty((self.columns + 1, self.columns + 1))
        gram[:-1, :-1] = (by_columns @ X).toarray()
        gram[-1, :-1] = gram[:-1, -1] = by_columns.sum(axis=1)
        gram[-1, -1] = weight.sum()
        return gram

    def read(self, X: Matrix) -> Matrix:
        """Some of the rows, standardised and in float64."""
        if self.shift is None or self.scale is None:
            return X.astype(np.float64, copy=False)
        if self.layout != "sparse":
            return (X - self.shift) * self.scale
        values = (X.data - self.shift[X.indices]) * self.scale[X.indices]
        return csr_view(values, X.indices, X.indptr, self.columns)

    @abstractmethod
    def evaluate(self, loss: LossCall, weights: Array) -> tuple[Array, Array]:
        """The weighted sums of the loss and of its gradient, for each model column."""

    @abstractmethod
    def score(self, weights: Array, squared: bool = False) -> Array:
        """Rows × model columns, without the offset. `squared` squares standardised cells first."""

    @abstractmethod
    def column_moments(self, row_weights: Array | None) -> Array:
        """Two rows: the weighted sums of the standardised cells, and of their squares."""

    @abstractmethod
    def pack(self, picks: Indices, row_weights: Array | None) -> Array:
        """``sqrt(weight) * (row, 1)`` for each picked row, dense."""

    @abstractmethod
    def descend(
        self, method: Method, first_step: int, rates: Array, state: State, records: Records
    ) -> None:
        """Run steps `first_step` to `state.step`, in place. One rate serves for all of them."""
