"""From a checked problem to a `Model`: picks the solver, drives it and judges the result."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from gdfast._backends.base import State
from gdfast._errors import DivergenceError
from gdfast._inputs.data import Schema
from gdfast._inputs.options import Controls, Settings
from gdfast._model import Model
from gdfast._problem import Problem
from gdfast._solvers.descent import Descent
from gdfast._solvers.stepper import method_for
from gdfast._sources.base import InMemory
from gdfast._training.driver import Ending, Steering, drive
from gdfast._training.run import Final, Run
from gdfast._training.validation import objectives, read_rows
from gdfast._training.verdict import divergence_message, has_diverged, warn_if_short
from gdfast._types import Array
from gdfast._updating.seen import from_scales, glimpse, nothing_seen
from gdfast.losses import Huber
from gdfast.optimizers import LBFGS

T = TypeVar("T")

#: With no `epochs`, a run may visit about this many cells, within these numbers of epochs.
_CAP_CELLS, _LEAST_CAP, _GREATEST_CAP = 1e11, 2**11 - 1, 2**17 - 1
#: Its epochs each return to Python.
_GREATEST_LBFGS_CAP = 20_000


def train(
    problem: Problem,
    schema: Schema,
    settings: Settings,
    controls: Controls,
    start: Ending,
    started: float,
) -> Model:
    """`start` is `unstarted(weights)`, or the ending of a run to carry on."""

    def conclude(models: Sequence[Model]) -> Model:
        (model,) = models
        if model.stop_reason == "diverged" and controls.on_divergence == "raise":
            raise DivergenceError(divergence_message(problem, settings, model._ending), model)
        warn_if_short(settings, model._ending, controls.epochs is None)
        return model

    return Training(problem, schema, [settings], controls, start).run(started, conclude)


def unstarted(weights: Array) -> Ending:
    return Ending("running", Final(weights, 0), 0, {})


class Training:
    """Models that differ in their rate alone, and so share each pass."""

    def __init__(
        self,
        problem: Problem,
        schema: Schema,
        each: Sequence[Settings],
        controls: Controls,
        start: Ending,
    ) -> None:
        self._problem, self._schema, self._each = problem, schema, each
        self._controls, self._start = controls, start
        first_epoch = start.epochs if start.final.state else 0
        self._last_epoch = first_epoch + (controls.epochs or _epoch_cap(problem, each[0]))
        self._seen = nothing_seen(problem.source.columns)._replace(rows=problem.source.rows)
        self._validate = None
        if controls.validation is not None:
            rows = read_rows("validation", controls.validation, schema, problem.loss)
            source = InMemory(problem.source.backend(rows, problem.source.threads))
            self._validate = partial(objectives, Problem(source, problem.loss, problem.outputs))

    def run(self, started: float, conclude: Callable[[Sequence[Model]], T]) -> T:
        """After Ctrl-C, the exception's ``result`` is what `conclude` makes of the models."""
        steering = Steering(self._controls, self._last_epoch, started, self._validate, self._model)
        return drive(
            self._choose_run,
            steering,
            lambda endings: conclude(self._judged(endings)),
            [self._start] * len(self._each),
        )

    def _choose_run(self) -> Run:
        # The self-tuned solvers need SciPy, which is slow to import.
        problem, settings, controls = self._problem, self._each[0], self._controls
        state = self._start.final.state or State.at(
            np.concatenate([self._start.final.weights] * len(self._each))
        )
        rule, tol, init = settings.optimizer, controls.stop.tol, state.weights
        if isinstance(rule, LBFGS):
            from gdfast._solvers.optimum import Optimum

            run = Optimum(problem, init, tol, rule.memory)
            source, space = problem.source, run.space
            is_centred = problem.fit_intercept and not (source.is_sparse or space.has_wild_cells)
            self._seen = (
                from_scales(source.rows, space.shift, space.scale)
                if is_centred
                else glimpse(source)
            )
            return run
        self._seen = glimpse(problem.source)
        size, seed = settings.batch_size, settings.shuffle_seed
        has_batches = (size or problem.source.rows) < problem.source.rows
        default_tol = 1e-2 if has_batches else 1e-4 if problem.loss.is_kinked else 1e-6
        if settings.learning_rate is None:
            from gdfast._solvers.tuned import TunedDescent

            last_epoch = self._last_epoch
            return TunedDescent(problem, init, rule, size, seed, last_epoch, tol or default_tol)
        rate, factors = settings.learning_rate, np.ones(problem.outputs)
        if len(self._each) > 1:
            rates = np.array([each.learning_rate for each in self._each])
            rate, factors = 1.0, np.repeat(rates, problem.outputs)
        method = method_for(problem, rule, factors, size, seed)
        return Descent(problem, method, state, rate, controls.epochs, controls.tol(default_tol))

    def _model(self, index: int, ending: Ending, final_loss: float | None = None) -> Model:
        final, start = ending.final, self._start.final
        if final.state is None and final is not start:
            ending = ending._replace(final=final._replace(steps=start.steps + final.steps))
        return Model(
            self._schema,
            self._each[index],
            ending,
            partial(_final_loss, self._problem, final) if final_loss is None else final_loss,
            backend=self._problem.source.backend.name,
            seen=self._seen,
        )

    def _judged(self, endings: Sequence[Ending]) -> list[Model]:
        if any(ending.reason == "interrupted" for ending in endings):  # no time for another pass
            return [self._model(index, ending) for index, ending in enumerate(endings)]
        losses = _final_losses(self._problem, [ending.final for ending in endings])
        return [
            self._model(index, *self._verdict(self._each[index], ending, losses[index]))
            for index, ending in enumerate(endings)
        ]

    def _verdict(self, settings: Settings, ending: Ending, loss: float) -> tuple[Ending, float]:
        if settings.learning_rate is None:
            return ending, loss
        last = ending.at_last_epoch()  # the best epoch's weights would hide a blow-up
        last_loss = _final_loss(self._problem, last.final) if ending.last else loss
        if has_diverged(self._problem, settings, last, last_loss, self._start.final.weights):
            return last._replace(reason="diverged"), last_loss
        return ending, loss


def _epoch_cap(problem: Problem, settings: Settings) -> int:
    cells = (problem.source.cells + 10 * problem.source.rows) * problem.outputs
    greatest = _GREATEST_LBFGS_CAP if isinstance(settings.optimizer, LBFGS) else _GREATEST_CAP
    return int(min(max(_CAP_CELLS / cells, _LEAST_CAP), greatest))


def _final_losses(problem: Problem, finals: Sequence[Final]) -> list[float]:
    known = [final.objective for final in finals if final.objective is not None]
    if len(known) == len(finals):
        return known
    with np.errstate(all="ignore"):
        by_output = problem.objective(np.concatenate([final.weights for final in finals]))
        return [float(loss) for loss in by_output.reshape(len(finals), -1).sum(axis=1)]


def _final_loss(problem: Problem, final: Final) -> float:
    return _final_losses(problem, [final])[0]


def settle_loss(problem: Problem) -> Problem:
    """Fixes Huber's delta, if it was left open, from the residuals of a median fit."""
    if not isinstance(problem.loss, Huber) or problem.loss.delta is not None:
        return problem
    from gdfast._solvers.huber import choose_deltas

    with np.errstate(all="ignore"):
        deltas = choose_deltas(problem)
    return replace(problem, loss=Huber(deltas[0] if len(deltas) == 1 else deltas))
