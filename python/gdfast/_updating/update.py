"""Checks the new rows, runs the pass and makes the new model."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gdfast._backends.base import Backend, Method, Records, State
from gdfast._backends.dataset import Dataset
from gdfast._errors import DivergenceError
from gdfast._inputs.arrays import as_numbers
from gdfast._inputs.data import Schema, read_like
from gdfast._inputs.options import Settings, is_chunks
from gdfast._model import Model
from gdfast._problem import Problem
from gdfast._saving.schedules import require_schedule
from gdfast._solvers.stepper import method_for
from gdfast._sources.base import InMemory, Source
from gdfast._training.driver import Ending
from gdfast._training.run import Final
from gdfast._training.verdict import divergence_message, has_diverged
from gdfast._types import Array
from gdfast._updating import pace
from gdfast._updating.seen import Seen, Updates, blend, nothing_seen, survey
from gdfast.losses import Loss
from gdfast.schedules import rates_at

#: A schedule is held at this share of its peak, or it would stop learning.
_LEAST_SHARE_OF_PEAK = 0.01
#: The loss on fewer rows says too little to call a finite pass diverged.
_ROWS_TO_JUDGE = 16
#: An update is small if the memory holds this many of its size.
_SMALL_UPDATE, _SURVEY_EVERY = 16, 8
_CELLS_TO_KEEP = 10_000


def untrained(problem: Problem, schema: Schema, settings: Settings) -> Model:
    """A model to update from nothing. `problem` holds the first rows."""
    from gdfast._solvers.start import null_weights

    weights = problem.zeros()
    if not (_is_told(settings) or problem.loss.is_classifier):
        problem.source.confirm(False)
        weights = null_weights(problem)
    ending = Ending("epochs", Final(weights, 0), 0, {})
    backend = problem.source.backend.name
    return Model(schema, settings, ending, 0.0, backend, nothing_seen(schema.columns))


@np.errstate(all="ignore")
def update(model: Model, X: Any, y: Any, sample_weight: Any, offset: Any) -> Model:
    schema, settings, seen = model._schema, model._settings, model._seen
    if model.stop_reason == "diverged":
        raise ValueError("this run diverged, so it has nothing to build on; fit again")
    if is_chunks(X):
        raise TypeError("update takes rows in memory; for chunks, call update(X, y) on each")
    dataset = read_like(schema, settings.loss, X, y, sample_weight, offset)
    rows = dataset.X.shape[0]
    earlier = model._updates or _no_updates(model)
    memory = pace.bounded(earlier.memory, rows, schema.columns)

    # Weights count against those of earlier updates, or a lone row's would mean nothing.
    given_mean = 1.0
    if dataset.weight is not None:
        given_mean = float(as_numbers("sample_weight", sample_weight).max() / dataset.weight.max())
    mean_weight = given_mean
    if earlier.number:
        mean_weight += (earlier.mean_weight - given_mean) * memory / (memory + rows)
    shard = weighted = model._bind(dataset)
    if given_mean != mean_weight:
        weight = np.ones(rows) if dataset.weight is None else dataset.weight
        weighted = shard.on(dataset._replace(weight=weight * (given_mean / mean_weight)))
    source = InMemory(weighted, schema.feature_names)
    problem = Problem(
        source, settings.loss, schema.outputs, settings.l1, settings.l2, settings.fit_intercept
    )

    # Among many small updates, one in a few tells enough about the columns.
    every = _SURVEY_EVERY if memory >= _SMALL_UPDATE * rows and not source.is_sparse else 1
    if earlier.number % every:
        seen = new = Seen(seen.rows + rows, *seen[1:])
    else:
        new = survey(shard, seen.mean if seen.rows else None)
        if not math.isfinite(new.variance.sum()):
            source.confirm(False)
            raise ValueError("X is so large that its squares overflow; rescale its columns")
        seen = blend(seen, new, every * rows / (memory + every * rows))
    updates = Updates(earlier.number + 1, memory, mean_weight, *earlier[3:])
    if _is_told(settings):
        return _as_told(model, problem, seen, updates._replace(memory=memory + rows))
    return _self_paced(model, problem, pace.Columns(seen, new), updates)


def _is_told(settings: Settings) -> bool:
    """A rate that suits the mean of all the old rows says nothing about steps on a few new ones."""
    return settings.learning_rate is not None and settings.batch_size is not None


def _no_updates(model: Model) -> Updates:
    weights = model._ending.final.weights
    targets = 1 if model.classes is not None else len(weights)
    return Updates(0, float(model._seen.rows), 1.0, 0.0, np.zeros(targets), np.zeros_like(weights))


def _as_told(model: Model, problem: Problem, seen: Seen, updates: Updates) -> Model:
    settings, start = model._settings, model._ending.final
    method = method_for(
        problem,
        settings.optimizer,
        np.ones(problem.outputs),
        settings.batch_size,
        settings.shuffle_seed,
    )
    steps, schedule = -(-problem.source.rows // method.batch_size), settings.learning_rate
    assert schedule is not None
    require_schedule(schedule)
    if callable(schedule):
        peak = rates_at(schedule, (1 << np.arange(start.steps.bit_length() + 1)) - 1).max()
        rates = rates_at(schedule, np.arange(start.steps, start.steps + steps))
        rates = np.maximum(rates, _LEAST_SHARE_OF_PEAK * peak)
    else:
        rates = np.array([schedule])
    state = State.at(start.weights.copy())
    if start.state is not None:
        state.moments[:], state.carry[:, 3:] = start.state.moments, start.state.carry[:, 3:]
    loss = _descend(problem.source, method, start.steps // steps, rates, state)
    final = Final(
        state.weights, start.steps + steps, None, replace(state, step=start.steps + steps)
    )
    problem.source.confirm(math.isfinite(loss + state.weights.sum()))
    result = _conclude(model, problem, final, loss, rates[0], seen, updates)
    ending, final_loss = result._ending, result.final_loss
    if not math.isfinite(final_loss) or (
        problem.source.rows >= _ROWS_TO_JUDGE
        and has_diverged(problem, settings, ending, final_loss, start.weights)
    ):
        result._ending = ending._replace(reason="diverged")
        raise DivergenceError(divergence_message(problem, settings, ending), result)
    return result


def _self_paced(model: Model, problem: Problem, columns: pace.Columns, updates: Updates) -> Model:
    """Fast weights take the steps; the model's own are their running mean, which quiets them."""
    start, rows = model._ending.final, problem.source.rows
    theta = start.weights + updates.lead
    plan = pace.plan(problem, columns, updates, theta, model)
    method, (shift, scale), rates = plan.method, plan.reading, plan.rates
    coef, intercept = theta[:, :-1], theta[:, -1]
    intercept += coef.dot(shift)
    coef /= scale
    state = State.at(theta.copy())
    loss = _descend(plan.source, method, updates.number, rates, state)
    # Only the move goes back to raw units, so the weights lose no digits to a column's offset.
    moved = np.subtract(state.weights, theta, out=theta)
    coef *= scale
    intercept -= coef.dot(shift)
    # A coefficient that is not finite has spoiled its intercept too.
    if not math.isfinite(loss + sum(intercept.tolist())):
        problem.source.confirm(False)
        raise ValueError("the loss overflows on these rows: X, y or offset is too large")
    moved += updates.lead
    share = rows / (updates.memory + rows)
    final = Final(start.weights + share * moved, start.steps + -(-rows // method.batch_size))
    updates = Updates(
        updates.number,
        updates.memory + rows * (pace.MEMORY_A_ROW if updates.memory else 0.5),
        updates.mean_weight,
        plan.heaviest,
        plan.size,
        (1.0 - share) * moved,
    )
    rate = rates[0] * method.rule_settings[0, 0]
    return _conclude(model, problem, final, loss, rate, columns.seen, updates)


def _descend(source: Source, method: Method, epoch: int, rates: Array, state: State) -> float:
    """One whole epoch, in place. Its number picks the order of the rows."""
    steps = -(-source.rows // method.batch_size)
    records = Records(np.empty((1, len(state.weights))), None, None)
    end = State((epoch + 1) * steps, state.weights, state.moments, state.carry)
    source.descender(method)(method, epoch * steps, rates, end, records)
    return float(sum(records.loss[0].tolist()))


def _conclude(
    model: Model,
    problem: Problem,
    final: Final,
    loss: float,
    rate: float,
    seen: Seen,
    updates: Updates,
) -> Model:
    log = {"loss": np.array([loss]), "learning_rate": np.array([rate])}
    return Model(
        model._schema,
        model._settings,
        Ending("epochs", final, 1, log),
        _final_loss(problem, final.weights),
        problem.source.backend.name,
        seen,
        updates,
    )


def _final_loss(problem: Problem, weights: Array) -> float | Callable[[], float]:
    """A few rows cost less to copy than to evaluate, and most streams never ask."""
    source = problem.source
    if source.is_sparse or source.cells > _CELLS_TO_KEEP:
        return float(problem.objective(weights).sum())
    assert isinstance(source, InMemory)
    kept = Dataset._make(None if table is None else table.copy() for table in source.shard.data)
    # Not `problem` itself, whose rows may be a view of a large array.
    objective = problem.loss, problem.outputs, problem.l1, problem.l2
    return partial(_objective_on, source.backend, kept, objective, weights)


@np.errstate(all="ignore")
def _objective_on(
    backend: type[Backend], rows: Dataset, objective: tuple[Loss, int, float, float], weights: Array
) -> float:
    return float(Problem(InMemory(backend(rows, 1)), *objective).objective(weights).sum())
