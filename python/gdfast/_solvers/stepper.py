"""Hands update steps to a backend, a slice at a time, and reads back what it recorded."""

import time

import numpy as np

from gdfast._backends.base import Method, Records, State
from gdfast._problem import Problem
from gdfast._solvers import costs
from gdfast._training.run import Epochs, Run, Wanted
from gdfast._types import Array, Indices
from gdfast.optimizers import Optimizer

_SLICE_SECONDS = 0.05
#: Bounds the array of rates that a schedule fills.
_MOST_SCHEDULED_STEPS = 1 << 19


def method_for(
    problem: Problem,
    rule: Optimizer,
    rate_factors: Array,
    batch_size: int | None,
    shuffle_seed: int | None,
) -> Method:
    """`rate_factors` has an entry for each model column."""
    rows, columns = problem.source.rows, problem.source.columns
    settings = np.empty((len(rate_factors), 4))
    settings[:, 0], settings[:, 1:] = rate_factors, rule.settings
    penalties = (
        np.repeat([[problem.l1], [problem.l2]], columns, axis=1) if problem.is_penalised else None
    )
    size = min(batch_size or rows, rows)
    seed = shuffle_seed if size < rows else None
    return Method(
        problem.call(len(settings)), rule, settings, penalties, problem.fit_intercept, size, seed
    )


class Stepper:
    """Runs update steps, about as many at a time as fit in a slice."""

    def __init__(
        self, problem: Problem, method: Method, reading: tuple[Array, Array] | None = None
    ) -> None:
        source, model_columns = problem.source, len(method.rule_settings)
        self.method, self._descend = method, source.descender(method, reading)
        self.steps_an_epoch = -(-source.rows // method.batch_size)
        a_step = costs.one_pass(source, model_columns) * method.batch_size / source.rows
        a_step += source.backend.step_overhead + 0.5 * source.columns * model_columns
        a_step += source.pass_overhead * method.batch_size / source.rows
        self._pace = max(1, int(0.3e9 * _SLICE_SECONDS / a_step))

    def steps_for(self, state: State, epochs: int, is_scheduled: bool) -> int:
        """Whole epochs, or part of one, so that an epoch never ends before its slice does."""
        steps = min(self._pace, _MOST_SCHEDULED_STEPS) if is_scheduled else self._pace
        to_epoch_end = self.steps_an_epoch - state.step % self.steps_an_epoch
        if steps <= to_epoch_end:
            return steps
        return to_epoch_end + self.steps_an_epoch * min(
            (steps - to_epoch_end) // self.steps_an_epoch, epochs - 1
        )

    def first_steps(self, state: State, epochs: int) -> Indices:
        """Of the next epochs, the one in progress included."""
        size = self.steps_an_epoch
        start = state.step - state.step % size
        return np.arange(start, start + epochs * size, size)

    def run(self, state: State, steps: int, rates: Array, wanted: Wanted) -> tuple[State, Records]:
        epochs = (state.step % self.steps_an_epoch + steps) // self.steps_an_epoch
        shape = (epochs, *state.weights.shape)
        records = Records(
            np.empty(shape[:2]),
            np.empty(shape) if wanted.weights or wanted.gradients else None,
            np.empty(shape) if wanted.gradients and self.steps_an_epoch == 1 else None,
        )
        after, started = state.after(steps), time.perf_counter()
        self._descend(self.method, state.step, rates, after, records)
        affordable = int(steps * _SLICE_SECONDS / max(time.perf_counter() - started, 1e-6))
        if affordable < steps or affordable > self._pace:
            self._pace = max(1, min(affordable, 8 * self._pace))
        return after, records


class FirstOrder(Run):
    """What runs at a given rate and self-tuned runs share."""

    state: State

    def __init__(self, problem: Problem, stepper: Stepper, state: State) -> None:
        self._problem, self._stepper, self.state = problem, stepper, state
        self.outcomes = [None] * (len(state.weights) // problem.outputs)
        self._epoch_start = state.weights

    @property
    def epoch(self) -> int:
        return self.state.step // self._stepper.steps_an_epoch

    @property
    def position(self) -> float:
        return self.state.step / self._stepper.steps_an_epoch

    def _to_raw(self, weights: Array) -> Array:
        return weights

    def _run(self, steps: int, rates: Array, wanted: Wanted) -> Records:
        if self.state.step % self._stepper.steps_an_epoch == 0:
            self._epoch_start = self.state.weights
        self.state, records = self._stepper.run(self.state, steps, rates, wanted)
        return records

    def _epochs(self, records: Records, rates: Array, wanted: Wanted) -> Epochs:
        """The records of the slice just run, by model and in the data's units."""
        problem, (loss, weights, gradients) = self._problem, records
        count, models = len(loss), len(self.outcomes)
        weights = None if weights is None else self._to_raw(weights)
        if weights is not None and count and wanted.gradients:
            before = np.concatenate([self._to_raw(self._epoch_start)[None], weights[:-1]])
            if gradients is None:
                gradients = problem.mean_loss(before.reshape(-1, before.shape[-1]))[1].reshape(
                    before.shape
                )
            gradients = problem.add_penalty_gradient(before, gradients)
        by_model = (count, models, problem.outputs, self.state.weights.shape[1])
        return Epochs(
            loss if problem.outputs == 1 else loss.reshape(by_model[:3]).sum(axis=2),
            rates[:, None] * self._stepper.method.rule_settings[:: problem.outputs, 0],
            None if weights is None else weights.reshape(by_model),
            None if gradients is None else gradients.reshape(by_model),
        )
