"""Mini-batches over chunks: the backend's own update loop, on one window of rows after another."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gdfast._backends.base import Method, Records, State
from gdfast._backends.dataset import Dataset
from gdfast._sources import windows
from gdfast._sources.base import Descend, InMemory
from gdfast._sources.sharded import Reading
from gdfast._types import Array

if TYPE_CHECKING:
    from gdfast._sources.chunks import Chunks


def stream(source: "Chunks", method: Method, reading: Reading) -> Descend:
    size, seed = method.batch_size, method.shuffle_seed
    if source.rows <= windows.least_rows(source, size):
        return source.sample(source.rows).descender(method, reading)
    if seed is not None and windows.differ(source, size):
        count = windows.scattered_rows(source, size)
        return _Stream(source, reading, partial(windows.scattered, source, count, seed)).descend
    return _Stream(source, reading, lambda epoch: windows.consecutive(source, size)).descend


class _Window(NamedTuple):
    #: The run's steps that take their batches from it.
    steps: range
    rows: int
    shuffle_seed: int | None
    descend: Descend


class _Stream:
    """Keeps its place between slices, and starts the epoch's windows again to go back."""

    def __init__(
        self, source: "Chunks", reading: Reading, windows_of: Callable[[int], Iterator[Dataset]]
    ) -> None:
        self._source, self._reading, self._windows_of = source, reading, windows_of
        self._window: _Window | None = None
        self._to_come: Iterator[Dataset] = iter(())

    def descend(
        self, method: Method, first_step: int, rates: Array, state: State, records: Records
    ) -> None:
        steps_an_epoch = -(-self._source.rows // method.batch_size)
        epoch_loss, step, recorded = state.carry[:, 0], first_step, 0
        while step < state.step:
            steps, rows, seed, descend = self._window_at(step, steps_an_epoch, method)
            stop = min(steps.stop, state.step)
            # To the backend a window is all the data, and each visit to it is one epoch.
            shift = step // steps_an_epoch * len(steps) - steps.start
            ended = np.empty((int(stop == steps.stop), len(epoch_loss)))
            descend(
                method._replace(batch_size=min(method.batch_size, rows), shuffle_seed=seed),
                step + shift,
                rates if len(rates) == 1 else rates[step - first_step : stop - first_step],
                replace(state, step=stop + shift),
                Records(ended, None, None),
            )
            del descend  # frees the window before the next is read
            step = stop
            if len(ended):
                epoch_loss[:] = ended[0] * rows
            if step % steps_an_epoch == 0:
                self._window = None
                next(self._to_come, None)  # the end of the pass checks the number of rows
                records.loss[recorded] = epoch_loss / self._source.rows
                if records.weights is not None:
                    records.weights[recorded] = state.weights
                epoch_loss[:] = 0.0
                recorded += 1

    def _window_at(self, step: int, steps_an_epoch: int, method: Method) -> _Window:
        if self._window and step in self._window.steps:
            return self._window
        epoch, is_next = step // steps_an_epoch, self._window and step == self._window.steps.stop
        self._window, start = None, step
        if not is_next:
            self._to_come, start = self._windows_of(epoch), epoch * steps_an_epoch
        while True:
            data = next(self._to_come)
            steps = range(start, start + -(-data.X.shape[0] // method.batch_size))
            if step in steps:
                break
            start = steps.stop
        seed = method.shuffle_seed if len(steps) > 1 else None
        if seed is not None:  # windows of one length must not share an order
            seed ^= start % steps_an_epoch
        shard = self._source.backend(data, self._source.threads)
        descend = InMemory(shard).descender(method._replace(shuffle_seed=seed), self._reading)
        self._window = _Window(steps, shard.rows, seed, descend)
        return self._window
