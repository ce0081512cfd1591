"""A first-order optimizer that sets its own rate, on standardised columns.

The rate falls in a straight line to zero over cycles of 1, 2, 4... epochs, so each cycle ends on
a quiet point that can be tested, however long the run turns out to be. Smooth problems under the
full batch and a non-adaptive rule have no noise to quiet, and keep a constant rate.
"""

from dataclasses import replace

import numpy as np

from gdfast._problem import Problem
from gdfast._solvers.descent import next_check
from gdfast._solvers.judge import Judge
from gdfast._solvers.start import better_of, null_weights
from gdfast._solvers.stepper import FirstOrder, Stepper
from gdfast._solvers.tuning import tune
from gdfast._training.run import NO_EPOCHS, Epochs, Final, Wanted
from gdfast._types import Array, Indices, Mask
from gdfast.losses import Huber
from gdfast.optimizers import Optimizer

#: An epoch's loss above this many times the start's is a blow-up.
_BLOW_UP = 100.0


class TunedDescent(FirstOrder):
    def __init__(
        self,
        problem: Problem,
        init: Array,
        rule: Optimizer,
        batch_size: int | None,
        shuffle_seed: int | None,
        last_epoch: int,
        tol: float,
    ) -> None:
        null = null_weights(problem)
        self._tuning = tune(problem, null, rule, batch_size, shuffle_seed)
        self._space, method = self._tuning.space, self._tuning.method
        stepper = Stepper(problem, method, (self._space.shift, self._space.scale))
        super().__init__(
            problem, stepper, self._tuning.state_at(better_of(self._space, null, init))
        )
        self._judge, self._last_epoch = Judge(problem, tol), last_epoch
        is_sharp = problem.loss.is_kinked or isinstance(problem.loss, Huber)
        self._decays = stepper.steps_an_epoch > 1 or rule.is_adaptive or is_sharp
        self._peaks = method.rule_settings[:, 0].copy()
        self._caution = np.ones(problem.targets)
        self._first_objective = self._objective = self._measure()
        problem.source.confirm(bool(np.isfinite(self._objective).all()))
        if not np.isfinite(self._objective).all():
            raise ValueError(
                "the loss overflows before the first step: y or offset is too large; rescale it"
            )
        self._cycle, self._cycle_start = range(0), self.state

    def advance(self, epochs: int, wanted: Wanted) -> Epochs:
        if self.epoch >= self._cycle.stop:
            self._start_cycle()
        self.outcomes = [None]
        before, stepper = self.state, self._stepper
        steps = stepper.steps_for(before, min(epochs, self._cycle.stop - self.epoch), self._decays)
        rates = self._rates(np.arange(before.step, before.step + (steps if self._decays else 1)))
        records = self._run(steps, rates, wanted)._replace(gradients=None)
        is_sound = (
            self._problem.by_target(records.loss) <= _BLOW_UP * self._first_objective + 1e-300
        )
        if not is_sound.all():
            self.state = before
            if sound_epochs := int(is_sound.all(axis=1).argmin()):
                return self.advance(sound_epochs, wanted)
            self._back_off(~is_sound[0])
            return NO_EPOCHS
        result = self._epochs(
            records, self._rates(stepper.first_steps(before, len(records.loss))), wanted
        )
        if self.epoch == self._cycle.stop:
            self._end_cycle()
        return result

    def final(self, model: int) -> Final:
        return Final(self._to_raw(self.state.current_weights()), self.state.step)

    def _to_raw(self, weights: Array) -> Array:
        return self._space.result(weights)

    def _rates(self, steps: Indices) -> Array:
        if not self._decays:
            return np.ones(len(steps))
        size = self._stepper.steps_an_epoch
        rates: Array = (self._cycle.stop * size - steps) / (len(self._cycle) * size)
        return rates

    def _start_cycle(self) -> None:
        length = (
            max(1, 2 * len(self._cycle)) if self._decays else next_check(self.epoch) - self.epoch
        )
        left = self._last_epoch - self.epoch
        self._cycle = range(self.epoch, self.epoch + (left if left < 3 * length else length))
        self._cycle_start = self.state
        self._set_peaks()

    def _set_peaks(self) -> None:
        progress = np.clip(self._objective / np.maximum(self._first_objective, 1e-300), 1e-300, 1.0)
        factors = self._caution * self._tuning.rate_factor(progress, len(self._cycle))
        self._stepper.method.rule_settings[:, 0] = self._peaks * np.repeat(
            factors, self._problem.classes
        )

    def _back_off(self, blown_targets: Mask) -> None:
        """Take the epoch again from the cycle's first weights, more gently."""
        self._caution *= np.where(blown_targets, 0.25, 1.0)
        self.state = replace(self._cycle_start, step=self.epoch * self._stepper.steps_an_epoch)
        self._set_peaks()
        if self._caution.min() < 1e-30:
            self.outcomes = ["stalled"]

    def _end_cycle(self) -> None:
        objective = self._measure()
        is_worse = ~(objective <= self._objective * (1.0 + 1e-12))
        if not (objective <= _BLOW_UP * self._first_objective + 1e-300).all():
            self._back_off(is_worse)
            return
        # Momentum overshoots for a while even at a good rate.
        if self._decays or len(self._cycle) * (1.0 - self._stepper.method.rule.settings[0]) >= 1.0:
            self._caution *= np.where(is_worse, 0.5, 1.0)
        self._objective = objective
        self.outcomes = [self._judge.verdict(objective)]
        if self.outcomes == ["separable"] and not self._judge.separates(self.final(0).weights):
            self.state = replace(self.state, weights=self._space.from_raw(self._judge.best_weights))

    def _measure(self) -> Array:
        theta = self.state.weights
        smooth = self._space.evaluate(theta, self._stepper.method.loss)[0]
        return self._problem.by_target(smooth + (np.abs(theta) * self._space.l1).sum(axis=1))
