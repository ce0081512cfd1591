"""Advances a run a slice at a time, and decides when each of its models ends.

If a rule fires inside a slice, the slice is replayed up to that epoch. So no solver or backend
knows about stopping, and the size of a slice never changes a result.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gdfast._stop import Stop
from gdfast._training.log import Log
from gdfast._training.monitor import Monitor
from gdfast._training.run import Epochs, Final, Run, Wanted
from gdfast._types import Array

T = TypeVar("T")

#: Bounds the weights that one slice records.
_SLICE_WEIGHTS = 1 << 18


class Ending(NamedTuple):
    """How one model's run ended, or for a callback, how it stands."""

    reason: str
    final: Final
    epochs: int
    #: loss and learning_rate; validation_loss and weights where they were recorded.
    log: dict[str, Array]


class Steering(NamedTuple):
    #: As `Run.epoch` counts.
    last_epoch: int
    stop: Stop
    #: When the user's call began, on `time.perf_counter`.
    started: float
    #: From weights, by epoch and model, to a loss for each.
    validate: Callable[[Array], Array] | None = None
    callback: Callable[[Ending], object] | None = None


def drive(
    run: Run,
    steering: Steering,
    finish: Callable[[Sequence[Ending]], T],
    earlier: dict[str, Array] | None = None,
) -> T:
    """`earlier` is the log of a run that is being carried on.

    After Ctrl-C, the exception's ``result`` is what `finish` makes of the run so far.
    """
    driver = _Driver(run, steering, earlier)
    try:
        while driver.live:
            driver.take_slice()
    except KeyboardInterrupt as interrupt:
        driver.abandon_slice()
        error: Any = interrupt
        error.result = finish(driver.in_order())
        raise
    return finish(driver.in_order())


class _Driver:
    def __init__(self, run: Run, steering: Steering, earlier: dict[str, Array] | None) -> None:
        self._run, self._steering = run, steering
        self.live = list(range(len(run.outcomes)))
        starts = [run.final(model).weights for model in self.live]
        self._monitors = [Monitor(steering.stop, weights, Log(earlier)) for weights in starts]
        self._endings: dict[int, Ending] = {}
        self._settled_state = run.state
        # A self-tuned run that is carried on counts its own epochs from zero.
        self._earlier_epochs = self._monitors[0].log.length - run.epoch
        stop = steering.stop
        reads_weights = bool(
            stop.weight_change or steering.validate or self._monitors[0].keeps_weights
        )
        self._wanted = Wanted(reads_weights, bool(stop.gradient_norm or stop.gradient_change))
        recorded = len(starts) * (starts[0].size if any(self._wanted) else 1)
        self._most_epochs = 1 if steering.callback else max(1, _SLICE_WEIGHTS // recorded)

    def in_order(self) -> list[Ending]:
        return [self._endings[model] for model in sorted(self._endings)]

    def take_slice(self) -> None:
        run, steering = self._run, self._steering
        with np.errstate(all="ignore"):  # overflow is reported as divergence
            epochs = run.advance(
                min(self._most_epochs, steering.last_epoch - run.epoch), self._wanted
            )
            reasons = self._review(epochs) if len(epochs.loss) else {}
        self._settled_state = run.state
        seconds = steering.stop.seconds
        is_late = seconds is not None and time.perf_counter() - steering.started >= seconds
        for model in list(self.live):
            outcome = run.outcomes[model]
            reason = (
                outcome if outcome in ("converged", "diverged") else reasons.get(model) or outcome
            )
            wants_call = steering.callback and len(epochs.loss) and reason != "diverged"
            if (
                wants_call
                and steering.callback
                and steering.callback(self._ending(model, "running"))
            ):
                reason = reason or "callback"
            if reason or is_late or run.epoch >= steering.last_epoch:
                self._end(
                    model, reason or ("epochs" if run.epoch >= steering.last_epoch else "seconds")
                )

    def abandon_slice(self) -> None:
        self._run.state = self._settled_state
        for model in list(self.live):
            log = self._monitors[model].log
            log.length = min(log.length, self._earlier_epochs + self._run.epoch)
            self._end(model, "interrupted")

    def _review(self, epochs: Epochs) -> dict[int, str]:
        """Records the epochs up to the first at which a rule fires, and rewinds the run to it."""
        validate = self._steering.validate
        validation = validate(epochs.weights) if validate and epochs.weights is not None else None

        def of_model(model: int, count: int) -> tuple[Epochs, Array | None]:
            which = (slice(count), model)
            return epochs.part(which), None if validation is None else validation[which]

        count = len(epochs.loss)
        stops = {
            model: self._monitors[model].first_stop(*of_model(model, count)) for model in self.live
        }
        kept = min((stop[0] for stop in stops.values() if stop), default=count)
        if kept < count:
            self._replay(self._run.epoch - count + kept)
        for model in self.live:
            self._monitors[model].record(*of_model(model, kept))
        return {model: stop[1] for model, stop in stops.items() if stop and stop[0] == kept}

    def _replay(self, epoch: int) -> None:
        run = self._run
        run.state = self._settled_state
        while run.epoch < epoch:
            run.advance(epoch - run.epoch, Wanted(False, False))

    def _ending(self, model: int, reason: str) -> Ending:
        log = self._monitors[model].log
        return Ending(reason, self._run.final(model), log.length, log.arrays())

    def _end(self, model: int, reason: str) -> None:
        ending, best = self._ending(model, reason), self._monitors[model].best_weights
        if best is not None and reason != "diverged":
            ending = ending._replace(final=ending.final._replace(weights=best, objective=None))
        self._endings[model] = ending
        self.live.remove(model)
