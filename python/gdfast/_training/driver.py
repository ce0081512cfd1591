"""Advances a run a slice at a time, and decides when each of its models ends.

If a rule fires inside a slice, the slice is replayed up to that epoch. So no solver or backend
knows about stopping, and the size of a slice never changes a result.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gdfast._inputs.options import Controls
from gdfast._training.log import Log
from gdfast._training.monitor import Monitor
from gdfast._training.progress import Progress
from gdfast._training.run import Epochs, Final, Run, Wanted
from gdfast._types import Array

T = TypeVar("T")

#: Bounds the weights that one slice records.
_SLICE_WEIGHTS = 1 << 18
_VALIDATION_SECONDS = 0.03


class Ending(NamedTuple):
    """How one model's run ended, or for a callback, how it stands."""

    reason: str
    final: Final
    epochs: int
    #: loss and learning_rate; validation_loss and weights where they were recorded.
    log: dict[str, Array]
    #: Where the run got to, if `final` holds the best epoch's weights instead.
    last: Final | None = None
    #: The weights before the first epoch, if the log has those after each.
    origin: Array | None = None

    def at_last_epoch(self) -> "Ending":
        return self._replace(final=self.last or self.final, last=None)


class Steering(NamedTuple):
    controls: Controls
    #: As `Run.epoch` counts.
    last_epoch: int
    #: When the user's call began, on `time.perf_counter`.
    started: float
    #: From weights, by epoch and model, to a loss for each.
    validate: Callable[[Array], Array] | None
    #: From a model's number and how it stands, to what the callback is shown.
    present: Callable[[int, Ending], object]


def drive(
    begin: Callable[[], Run],
    steering: Steering,
    finish: Callable[[Sequence[Ending]], T],
    starts: Sequence[Ending],
) -> T:
    """`starts` has an entry for each model, with the log of a run that is being carried on.

    After Ctrl-C, the exception's ``result`` is what `finish` makes of the run so far.
    """
    driver = None
    try:
        with np.errstate(all="ignore"):
            driver = _Driver(begin(), steering, starts)
        with closing(driver.progress):
            while driver.live:
                driver.take_slice()
        return finish(driver.in_order())
    except KeyboardInterrupt as interrupt:
        if driver and driver.live:
            driver.abandon_slice()
            endings = driver.in_order()
        else:  # before the first epoch, or after the last
            so_far = driver.in_order() if driver else starts
            endings = [ending._replace(reason="interrupted") for ending in so_far]
        error: Any = interrupt
        error.result = finish(endings)
        raise


class _Driver:
    def __init__(self, run: Run, steering: Steering, starts: Sequence[Ending]) -> None:
        self._run, self._steering = run, steering
        controls, stop = steering.controls, steering.controls.stop
        self.live = list(range(len(starts)))
        weights = [run.final(model).weights for model in self.live]
        self._monitors = [Monitor(stop, each, Log(starts[0].log)) for each in weights]
        for monitor, start in zip(self._monitors, starts, strict=True):
            if start.epochs and stop.patience and steering.validate:
                kept = start.final.weights[None]
                monitor.note_best(kept, steering.validate(kept))
        self._origins = [
            start.origin if start.epochs else each
            for start, each in zip(starts, weights, strict=True)
        ]
        self._endings: dict[int, Ending] = {}
        self._settled_state = run.state
        # A self-tuned run that is carried on counts its own epochs from zero.
        self._earlier_epochs = self._monitors[0].log.length - run.epoch
        reads_weights = bool(
            stop.weight_change or steering.validate or self._monitors[0].keeps_weights
        )
        self._wanted = Wanted(reads_weights, bool(stop.gradient_norm or stop.gradient_change))
        recorded = len(weights) * (weights[0].size if any(self._wanted) else 1)
        self._most_epochs = 1 if controls.callback else max(1, _SLICE_WEIGHTS // recorded)
        # Validating an epoch can cost far more than training it, so it sets a pace of its own.
        self._pace = 1 if steering.validate else self._most_epochs
        first = self._monitors[0].log.length
        planned = range(first, first + controls.epochs) if controls.epochs else None
        self.progress = Progress(controls.progress, steering.started, planned, stop.seconds)

    def in_order(self) -> list[Ending]:
        return [self._endings[model] for model in sorted(self._endings)]

    def take_slice(self) -> None:
        run, steering = self._run, self._steering
        with np.errstate(all="ignore"):  # overflow is reported as divergence
            epochs = run.advance(min(self._pace, steering.last_epoch - run.epoch), self._wanted)
            reasons = self._review(epochs) if len(epochs.loss) else {}
        self._settled_state = run.state
        seconds = steering.controls.stop.seconds
        is_late = seconds is not None and time.perf_counter() - steering.started >= seconds
        limit = "epochs" if run.epoch >= steering.last_epoch else "seconds" if is_late else None
        for model in list(self.live):
            outcome = run.outcomes[model]
            reason = (
                outcome if outcome in ("converged", "diverged") else reasons.get(model) or outcome
            )
            if len(epochs.loss) and reason != "diverged" and self._callback_stops(model):
                reason = reason or "callback"
            if reason := reason or limit:
                self._end(model, reason)
        if self.progress.is_due(is_last=not self.live):
            self._show_progress()

    def abandon_slice(self) -> None:
        self._run.state = self._settled_state
        for model in list(self.live):
            log = self._monitors[model].log
            log.length = min(log.length, self._earlier_epochs + self._run.epoch)
            self._end(model, "interrupted")

    def _review(self, epochs: Epochs) -> dict[int, str]:
        """Records the epochs up to the first at which a rule fires, and rewinds the run to it."""
        validation = self._validate(epochs.weights)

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

    def _validate(self, weights: Array | None) -> Array | None:
        if self._steering.validate is None or weights is None:
            return None
        started = time.perf_counter()
        losses = np.full(weights.shape[:2], np.nan)
        losses[:, self.live] = self._steering.validate(weights[:, self.live])
        affordable = len(weights) * _VALIDATION_SECONDS / max(time.perf_counter() - started, 1e-6)
        self._pace = max(1, min(int(affordable), 4 * self._pace, self._most_epochs))
        return losses

    def _callback_stops(self, model: int) -> bool:
        callback = self._steering.controls.callback
        if callback is None:
            return False
        answer = callback(self._steering.present(model, self._ending(model, "running")))
        # A callback such as ``lambda model: file.write(...)`` returns something by accident.
        return answer is True or answer is np.True_

    def _show_progress(self) -> None:
        """With several models, the lowest of their losses."""
        logs = [monitor.log.arrays() for monitor in self._monitors if monitor.log.length]
        losses = {
            name.replace("_", " "): np.fmin.reduce([log[name][-1] for log in logs])
            for name in ("loss", "validation_loss")
            if logs and name in logs[0]
        }
        self.progress.show(self._earlier_epochs + self._run.position, losses)

    def _replay(self, epoch: int) -> None:
        run = self._run
        run.state = self._settled_state
        while run.epoch < epoch:
            run.advance(epoch - run.epoch, Wanted(False, False))

    def _ending(self, model: int, reason: str) -> Ending:
        monitor, final = self._monitors[model], self._run.final(model)
        origin = self._origins[model] if monitor.keeps_weights else None
        return Ending(reason, final, monitor.log.length, monitor.log.arrays(), origin=origin)

    def _end(self, model: int, reason: str) -> None:
        ending, best = self._ending(model, reason), self._monitors[model].best_weights
        if best is not None and reason != "diverged":
            ending = ending._replace(
                final=ending.final._replace(weights=best, objective=None), last=ending.final
            )
        self._endings[model] = ending
        self.live.remove(model)
