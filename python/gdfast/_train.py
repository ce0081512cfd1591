"""From a checked problem to a `Model`: picks the solver, drives it and judges the result."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gdfast._backends.base import State
from gdfast._errors import DivergenceError
from gdfast._inputs.data import Schema
from gdfast._inputs.options import Controls, Settings
from gdfast._model import Model
from gdfast._problem import Problem
from gdfast._solvers.descent import Descent
from gdfast._solvers.stepper import method_for
from gdfast._training.driver import Ending, Steering, drive
from gdfast._training.run import Final, Run
from gdfast._types import Array
from gdfast._verdict import divergence_message, has_diverged, warn_if_short
from gdfast.losses import Huber
from gdfast.optimizers import LBFGS

#: With no `epochs`, a run may visit about this many cells, within these numbers of epochs.
_CAP_CELLS, _LEAST_CAP, _GREATEST_CAP = 1e11, 2**11 - 1, 2**17 - 1


def train(
    problem: Problem,
    schema: Schema,
    settings: Settings,
    controls: Controls,
    start: Ending,
    started: float,
) -> Model:
    """`start` is `unstarted(weights)`, or the ending of a run to carry on."""
    init, state = start.final.weights, start.final.state
    last_epoch = (start.epochs if state else 0) + (controls.epochs or _epoch_cap(problem))
    conclude = partial(_conclude, problem, schema, settings, controls, start)
    try:
        with np.errstate(all="ignore"):
            run = _choose_run(problem, settings, controls, state or State.at(init), last_epoch)
    except KeyboardInterrupt as interrupt:
        error: Any = interrupt
        error.result = conclude([start._replace(reason="interrupted")])
        raise
    return drive(run, Steering(last_epoch, controls.stop, started), conclude, start.log)


def unstarted(weights: Array) -> Ending:
    return Ending("running", Final(weights, 0), 0, {})


def _choose_run(
    problem: Problem, settings: Settings, controls: Controls, state: State, last_epoch: int
) -> Run:
    # The self-tuned solvers need SciPy, which is slow to import.
    rule, tol, init = settings.optimizer, controls.stop.tol, state.weights
    if isinstance(rule, LBFGS):
        from gdfast._solvers.optimum import Optimum

        return Optimum(problem, init, tol, rule.memory)
    has_batches = (settings.batch_size or problem.source.rows) < problem.source.rows
    default_tol = 1e-2 if has_batches else 1e-4 if problem.loss.is_kinked else 1e-6
    if settings.learning_rate is None:
        from gdfast._solvers.tuned import TunedDescent

        return TunedDescent(
            problem,
            init,
            rule,
            settings.batch_size,
            settings.shuffle_seed,
            last_epoch,
            tol or default_tol,
        )
    method = method_for(
        problem, rule, np.ones(problem.outputs), settings.batch_size, settings.shuffle_seed
    )
    # A rule of the user's own is not to be forestalled by the default one.
    if controls.epochs is None and not controls.stop.tests_progress:
        tol = tol or default_tol
    return Descent(problem, method, state, settings.learning_rate, controls.epochs, tol)


def _epoch_cap(problem: Problem) -> int:
    cells = (problem.source.cells + 10 * problem.source.rows) * problem.outputs
    return int(min(max(_CAP_CELLS / cells, _LEAST_CAP), _GREATEST_CAP))


def _conclude(
    problem: Problem,
    schema: Schema,
    settings: Settings,
    controls: Controls,
    start: Ending,
    endings: Sequence[Ending],
) -> Model:
    (ending,), init = endings, start.final.weights
    if ending.final.state is None and ending.final is not start.final:
        ending = ending._replace(
            final=ending.final._replace(steps=start.final.steps + ending.final.steps)
        )
    make = partial(Model, schema, settings, backend=problem.source.backend.name)
    if ending.reason == "interrupted":
        return make(ending, partial(_final_loss, problem, ending.final))
    final_loss = _final_loss(problem, ending.final)
    if settings.learning_rate is not None and has_diverged(
        problem, settings, ending, final_loss, init
    ):
        model = make(ending._replace(reason="diverged"), final_loss)
        if controls.on_divergence == "raise":
            raise DivergenceError(divergence_message(problem, settings, ending), model)
        return model
    warn_if_short(settings, ending, controls.epochs is None)
    return make(ending, final_loss)


def _final_loss(problem: Problem, final: Final) -> float:
    if final.objective is not None:
        return final.objective
    with np.errstate(all="ignore"):
        return float(problem.objective(final.weights).sum())


def settle_loss(problem: Problem) -> Problem:
    """Fixes Huber's delta, if it was left open, from the residuals of a median fit."""
    if not isinstance(problem.loss, Huber) or problem.loss.delta is not None:
        return problem
    from gdfast._solvers.huber import choose_deltas

    with np.errstate(all="ignore"):
        deltas = choose_deltas(problem)
    return replace(problem, loss=Huber(deltas[0] if len(deltas) == 1 else deltas))
