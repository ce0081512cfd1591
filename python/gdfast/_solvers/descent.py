"""The textbook recurrence at a given rate."""

import numpy as np

from gdfast._backends.base import Method, State
from gdfast._problem import Problem
from gdfast._solvers import costs
from gdfast._solvers.stepper import FirstOrder, Stepper
from gdfast._training.run import Epochs, Final, Wanted
from gdfast.schedules import LearningRate, rates_at


class Descent(FirstOrder):
    def __init__(
        self,
        problem: Problem,
        method: Method,
        state: State,
        learning_rate: LearningRate,
        epochs: int | None,
        tol: float | None,
    ) -> None:
        """`epochs` is how many are planned, if that is known. Without `tol` it never converges."""
        super().__init__(problem, Stepper(problem, method), state)
        self._learning_rate = learning_rate
        self._judge = None
        if tol is not None:
            from gdfast._solvers.judge import Judge

            self._judge = Judge(problem, tol)
        self._compress_at = costs.epoch_to_compress_at(problem, method, epochs)

    def advance(self, epochs: int, wanted: Wanted) -> Epochs:
        if self._compress_at is not None:
            if self.epoch >= self._compress_at:
                self._compress()
            else:
                epochs = min(epochs, self._compress_at - self.epoch)
        check_at = next_check(self.epoch) if self._judge else self.epoch + epochs
        before, stepper, schedule = self.state, self._stepper, self._learning_rate
        steps = stepper.steps_for(before, min(epochs, check_at - self.epoch), callable(schedule))
        rates = rates_at(
            schedule, np.arange(before.step, before.step + (steps if callable(schedule) else 1))
        )
        records = self._run(steps, rates, wanted)
        self.outcomes = [None] * len(self.outcomes)
        if not len(records.loss):
            self._look_for_overflow()
        elif self._judge and self.epoch == check_at:
            self._ask_judge()
        first_steps = stepper.first_steps(before, len(records.loss))
        return self._epochs(
            records, rates_at(schedule, first_steps) if len(first_steps) else rates[:0], wanted
        )

    def final(self, model: int) -> Final:
        outputs = self._problem.outputs
        state = self.state.columns(slice(model * outputs, (model + 1) * outputs))
        return Final(state.current_weights(), state.step, None, state)

    def _look_for_overflow(self) -> None:
        losses = self.state.carry[:, 0].reshape(len(self.outcomes), -1)
        self.outcomes = [None if np.isfinite(loss).all() else "diverged" for loss in losses]

    def _ask_judge(self) -> None:
        assert self._judge is not None
        objectives = self._problem.objective(self.state.weights).reshape(len(self.outcomes), -1)
        for model, objective in enumerate(objectives):
            verdict = self._judge.verdict(self._problem.by_target(objective))
            if verdict != "separable" or self._judge.separates(self.final(model).weights):
                self.outcomes[model] = verdict

    def _compress(self) -> None:
        from gdfast._solvers.compress import compress

        self._compress_at = None
        if (small := compress(self._problem)) is not None:
            method = self._stepper.method._replace(batch_size=small.source.rows)
            self._stepper = Stepper(small, method)


def next_check(epoch: int) -> int:
    """The epochs at which `tol` is tested: every one up to 8, then four in each doubling."""
    spacing = 1 << max(0, epoch.bit_length() - 3)
    return epoch - epoch % spacing + spacing
