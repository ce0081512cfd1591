"""The first-order optimizers on any function, at a given rate or at one of their own.

A slice is at most one epoch, so the driver never replays, and no call of the user's is repeated.
"""

import math
import time
from abc import abstractmethod
from dataclasses import replace

import numpy as np

from gdfast._backends.base import LossCall, Method, State
from gdfast._backends.shuffle import shuffled_rows
from gdfast._backends.step import update
from gdfast._minimize.function import Function
from gdfast._minimize.probes import largest_curvature, norm, reach
from gdfast._minimize.search import judge
from gdfast._solvers.descent import next_check
from gdfast._solvers.line_search import Position
from gdfast._training.run import NO_EPOCHS, Epochs, Final, Run, Wanted, one_epoch
from gdfast._types import Array, Indices
from gdfast.losses import Squared
from gdfast.optimizers import Optimizer
from gdfast.schedules import LearningRate, rates_at

_SLICE_SECONDS = 0.05
_MOST_SLICE_STEPS = 1024


class Steps(Run):
    state: State

    def __init__(
        self, function: Function, start: Position, rule: Optimizer, shuffle_seed: int | None
    ) -> None:
        self._function, self._origin = function, start
        size = function.batch_size or function.rows
        unused = LossCall(Squared(), 1, np.zeros((1, 2)))  # an update never reads the loss
        settings = np.array([[1.0, *rule.settings]])
        self._method = Method(unused, rule, settings, None, True, size, shuffle_seed)
        self._steps_an_epoch = -(-function.rows // size)
        self._first_rate = math.nan
        self._first_gradient: Array | None = None
        self.state, self.outcomes = State.at(start.theta[None]), [None]

    @property
    def epoch(self) -> int:
        return self.state.step // self._steps_an_epoch

    @property
    def position(self) -> float:
        return self.state.step / self._steps_an_epoch

    def final(self, model: int) -> Final:
        return Final(self.state.weights, self.state.step)

    @abstractmethod
    def _rates(self, steps: Indices) -> Array: ...

    def _descend(self, wanted: Wanted) -> Epochs:
        """To the end of the epoch or of the slice. Overflow leaves the outcome "diverged"."""
        function, state, size = self._function, self.state.after(0), self._method.batch_size
        x, step, done = state.weights[0], state.step, state.step % self._steps_an_epoch
        count = min(self._steps_an_epoch - done, _MOST_SLICE_STEPS)
        rates, order = self._rates(np.arange(step, step + count)), self._order(done, count)
        if not done:
            self._first_rate = rates[0]
            wants_pass = wanted.gradients and order is not None
            self._first_gradient = function.at(x).gradient[None] if wants_pass else None
        deadline = time.perf_counter() + _SLICE_SECONDS
        for index, rate in enumerate(rates):
            rows = None if order is None else order[index * size : (index + 1) * size]
            here = function.on_batch(x, function.data if rows is None else function.take(rows))
            if not (math.isfinite(here.value) and np.isfinite(here.gradient).all()):
                self.outcomes = ["diverged"]
                break
            if rows is None:
                self._first_gradient = here.gradient[None]
            state.carry[0, 0] += here.value * (1.0 if rows is None else len(rows) / function.rows)
            update(self._method, rate, here.gradient[None], state)
            step += 1
            if time.perf_counter() > deadline:
                break
        epochs = NO_EPOCHS
        if step // self._steps_an_epoch > self.epoch:
            loss = state.carry[0, 0]
            epochs = one_epoch(loss, self._first_rate, state.weights, self._first_gradient)
            state.carry[0, 0] = 0.0
        self.state = replace(state, step=step)
        return epochs

    def _order(self, done: int, count: int) -> Indices | None:
        """The rows of the next `count` batches. None for the full batch."""
        if self._steps_an_epoch == 1:
            return None
        rows, size, seed = self._function.rows, self._method.batch_size, self._method.shuffle_seed
        span = done * size, min((done + count) * size, rows)
        return np.arange(*span) if seed is None else shuffled_rows(rows, seed, self.epoch, *span)

    def _here(self) -> Position:
        return self._function.at(self.state.weights[0])


class GivenRate(Steps):
    def __init__(
        self,
        function: Function,
        start: Position,
        rule: Optimizer,
        shuffle_seed: int | None,
        learning_rate: LearningRate,
        tol: float | None,
    ) -> None:
        """Without `tol` it never converges."""
        super().__init__(function, start, rule, shuffle_seed)
        self._learning_rate, self._tol = learning_rate, tol

    def advance(self, epochs: int, wanted: Wanted) -> Epochs:
        check_at = next_check(self.epoch)
        ended = self._descend(wanted)
        if self._tol and self.epoch == check_at:
            self.outcomes = [judge(self._function, self._origin, self._here(), self._tol)]
        return ended

    def _rates(self, steps: Indices) -> Array:
        return rates_at(self._learning_rate, steps)


class OwnRate(Steps):
    """Trial and error over cycles, in each of which the rate falls in a straight line to zero.

    A cycle that lowered the objective doubles the next one's peak. Any other is undone, and
    quarters it. That needs no bound on the curvature, which a function may not have.
    """

    def __init__(
        self,
        function: Function,
        start: Position,
        rule: Optimizer,
        shuffle_seed: int | None,
        last_epoch: int,
        tol: float,
    ) -> None:
        super().__init__(function, start, rule, shuffle_seed)
        self._last_epoch, self._tol = last_epoch, tol
        slope = norm(start.gradient) or 1.0
        self._peak = 1.0 / max(largest_curvature(function, start), slope / reach(start.theta))
        if rule.is_adaptive:  # the rate is a distance
            self._peak *= slope / math.sqrt(len(start.theta))
        self._least_peak = 1e-30 * self._peak
        self._best, self._best_state = start, self.state
        self._cycle = range(0)

    def advance(self, epochs: int, wanted: Wanted) -> Epochs:
        if self.epoch >= self._cycle.stop:
            self._start_cycle()
        epoch, ended = self.epoch, self._descend(wanted)
        is_sound = self.outcomes == [None] and not (ended.loss > self._origin.value).any()
        is_over = self.epoch == self._cycle.stop
        if not is_sound or (is_over and not self._keep_cycle()):
            self._undo_cycle(epoch)
            ended = NO_EPOCHS
        if is_over and (outcome := judge(self._function, self._origin, self._best, self._tol)):
            self.outcomes = [outcome]
        return ended

    def _rates(self, steps: Indices) -> Array:
        size = self._steps_an_epoch
        rates: Array = self._peak * (self._cycle.stop * size - steps) / (len(self._cycle) * size)
        return rates

    def _start_cycle(self) -> None:
        # Early cycles are short, to find the rate soon. Later ones are long, to average out noise.
        length = max(1, self.epoch // 8, min(self.epoch // 2, 32 // self._steps_an_epoch))
        self._cycle = range(self.epoch, min(self.epoch + length, self._last_epoch))

    def _keep_cycle(self) -> bool:
        here = self._here()
        is_better = here.value < self._best.value and bool(np.isfinite(here.gradient).all())
        if is_better:
            self._best, self._best_state, self._peak = here, self.state, 2.0 * self._peak
        return is_better

    def _undo_cycle(self, epoch: int) -> None:
        """Takes this epoch again, from the weights that the cycle began with."""
        self.state = replace(self._best_state.after(0), step=epoch * self._steps_an_epoch)
        self.state.moments[0] = 0.0  # the momentum may be what carried it uphill
        self._cycle, self._peak = range(0), 0.25 * self._peak
        self.outcomes = ["stalled" if self._peak < self._least_peak else None]
