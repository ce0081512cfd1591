"""The reference backend: the textbook, a block of rows at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gdfast._backends.base import Backend, LossCall, Method, Records, State
from gdfast._backends.dataset import Dataset
from gdfast._backends.shuffle import shuffled_rows
from gdfast._backends.step import update
from gdfast._types import Array, Indices, Table
from gdfast.losses import Softmax

#: Blocks bound the memory that widening and standardising take.
_BLOCK_CELLS = 1 << 19


class NumpyBackend(Backend):
    name = "numpy"
    step_overhead = 50_000.0

    def evaluate(self, loss: LossCall, weights: Array) -> tuple[Array, Array]:
        return self._sums(self.data, loss, weights)

    @np.errstate(all="ignore")
    def _sums(self, data: Dataset, loss: LossCall, weights: Array) -> tuple[Array, Array]:
        coef, intercept = weights[:, :-1], weights[:, -1]
        total, gradient = np.zeros(len(weights)), np.zeros(weights.shape)
        for _, (X, y, weight, offset) in self._blocks(data, len(weights)):
            assert y is not None
            z = X @ coef.T + intercept
            if offset is not None:
                z += _for_each_column(offset, z)
            value, derivative = _terms(loss, z, _for_each_column(y, z))
            if weight is not None:  # a weight of zero removes a row even if its loss overflowed
                value, derivative = (
                    np.where(weight[:, None] > 0.0, weight[:, None] * term, 0.0)
                    for term in (value, derivative)
                )
            total += value.sum(axis=0)
            gradient[:, :-1] += derivative.T @ X
            gradient[:, -1] += derivative.sum(axis=0)
        return total, gradient

    @np.errstate(all="ignore")
    def descend(
        self, method: Method, first_step: int, rates: Array, state: State, records: Records
    ) -> None:
        batches = self._batches(method, first_step, state.step)
        epoch_loss, epoch = state.carry[:, 0], 0
        for rate, (batch, ends_epoch) in zip(
            np.resize(rates, state.step - first_step), batches, strict=True
        ):
            rows = batch.X.shape[0]
            total, gradient = self._sums(batch, method.loss, state.weights)
            gradient /= rows
            if not method.fit_intercept:
                gradient[:, -1] = 0.0
            if records.gradients is not None:
                records.gradients[epoch] = gradient
            epoch_loss += total + rows * update(method, rate, gradient, state)
            if ends_epoch:
                records.loss[epoch] = epoch_loss / self.rows
                if records.weights is not None:
                    records.weights[epoch] = state.weights
                epoch_loss[:] = 0.0
                epoch += 1

    def _batches(self, method: Method, step: int, last: int) -> Iterator[tuple[Dataset, bool]]:
        size, seed = method.batch_size, method.shuffle_seed
        steps_an_epoch = -(-self.rows // size)
        while step < last:
            epoch, done = divmod(step, steps_an_epoch)
            steps = min(steps_an_epoch - done, last - step)
            start, stop = done * size, min((done + steps) * size, self.rows)
            order = None if seed is None else shuffled_rows(self.rows, seed, epoch, start, stop)
            for first in range(start, stop, size):
                end = min(first + size, stop)
                rows = slice(first, end) if order is None else order[first - start : end - start]
                yield self.data if size == self.rows else self.data.take(rows), end == self.rows
            step += steps

    @np.errstate(all="ignore")
    def score(self, weights: Array, squared: bool = False) -> Array:
        scores = np.empty((self.rows, len(weights)))
        for rows, (X, *_) in self._blocks(self.data, len(weights)):
            scores[rows] = (X * X if squared else X) @ weights[:, :-1].T + weights[:, -1]
        return scores

    @np.errstate(all="ignore")
    def column_moments(self, row_weights: Array | None) -> Array:
        moments = np.zeros((2, self.columns))
        for rows, (X, *_) in self._blocks(self.data, 1):
            weight = np.ones(X.shape[0]) if row_weights is None else row_weights[rows]
            moments += weight @ X, weight @ (X * X)
        return moments

    @np.errstate(all="ignore")
    def pack(self, picks: Indices, row_weights: Array | None) -> Array:
        X = self.read(self.data.X[picks])
        packed = np.ones((len(picks), self.columns + 1))
        packed[:, :-1] = X.toarray() if self.layout == "sparse" else X
        if row_weights is not None:
            packed *= np.sqrt(row_weights)[:, None]
        return packed

    def _blocks(self, data: Dataset, model_columns: int) -> Iterator[tuple[slice, Dataset]]:
        count = data.X.shape[0]
        size = max(16, _BLOCK_CELLS // (data.X.size // count + model_columns))
        for start in range(0, count, size):
            rows = slice(start, min(start + size, count))
            block = data if count <= size else data.take(rows)
            yield rows, Dataset(self.read(block.X), *block[1:])


def _for_each_column(table: Table, z: Array) -> Array:
    widened = table.astype(np.float64, copy=False)
    repeats = z.shape[1] // table.shape[1]
    return widened if 1 in (repeats, table.shape[1]) else np.tile(widened, repeats)


def _terms(call: LossCall, z: Array, y: Array) -> tuple[Any, Any]:
    if not isinstance(call.loss, Softmax):
        return call.loss.terms(z, y, call.parameters[:, 0], call.parameters[:, 1])
    value = np.zeros_like(z)  # each model's loss goes to its first class
    for first in range(0, z.shape[1], call.classes):
        value[:, first] = Softmax.coupled_terms(z.T[first:], y[:, 0], call.classes)
    return value, z
