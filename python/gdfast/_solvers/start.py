"""Where a self-tuned solver starts."""

import math
from functools import partial

import numpy as np

from gdfast._backends.base import Backend
from gdfast._problem import Problem
from gdfast._solvers import rows
from gdfast._solvers.rows import Point
from gdfast._solvers.space import Space
from gdfast._types import Array, Table
from gdfast.losses import Logistic, Poisson, Quantile, Softmax, Squared


def point_of(problem: Problem, theta: Array, target: int, width: float = 0.0) -> Point:
    """`theta` holds that target's weights alone."""
    shape = problem.loss.shape
    return Point(
        theta.reshape(problem.classes, -1),
        target,
        problem.loss,
        shape[target] if isinstance(shape, tuple) else shape,
        width,
    )


def null_weights(problem: Problem) -> Array:
    """No coefficients, and about the best intercepts for that. The same in any `Space`."""
    weights, loss = problem.zeros(), problem.loss
    source = problem.source
    totals, exposure = source.reduce(
        partial(_target_sums, problem.classes, isinstance(loss, Poisson))
    )
    if not math.isfinite(totals.sum()):
        source.confirm(False)
    if not problem.fit_intercept:
        return weights
    if isinstance(loss, (Squared, Poisson, Logistic, Softmax)):
        _require_finite_intercepts(problem, totals)
        if isinstance(loss, Squared):
            weights[:, -1] = (totals - exposure) / source.total_weight
        elif isinstance(loss, Poisson):
            weights[:, -1] = np.log(totals / exposure)
        elif isinstance(loss, Logistic):
            weights[:, -1] = np.log((totals + 1e-3) / (source.total_weight - totals + 1e-3))
        else:
            weights[:, -1] = np.log(totals + 1e-3) - np.log(totals + 1e-3).mean()
        return weights
    for target in range(problem.targets if loss.scores_in_units_of_y else 0):
        function = partial(rows.residuals, point=point_of(problem, weights[target], target))
        sample = source.thinned(function)
        weights[target, -1] = np.quantile(-sample, loss.q if isinstance(loss, Quantile) else 0.5)
    return weights


def better_of(space: Space, null: Array, given: Array) -> Array:
    """For each target, the given raw weights unless the null model fits better. In `space`."""
    problem = space.problem
    if not given.any():
        return null
    if problem.classes > 1 and not problem.l1:
        given = given - given.mean(axis=0)  # L-BFGS keeps the classes' sum as it finds it
    objectives = problem.objective(given), problem.loss_of_intercepts(null[:, -1])
    ours, theirs = map(problem.by_target, objectives)
    return np.where(
        np.repeat(ours <= theirs, problem.classes)[:, None], space.from_raw(given), null
    )


def _require_finite_intercepts(problem: Problem, totals: Array) -> None:
    if isinstance(problem.loss, Poisson) and not totals.all():
        raise ValueError("every count in y is 0, so Poisson loss has no finite optimum")
    everything = (1.0 - 1e-15) * problem.source.total_weight
    if problem.loss.is_classifier and not 0.0 < totals.max() < everything:
        raise ValueError("sample_weight leaves only one class; a classifier needs two")


def _target_sums(classes: int, is_poisson: bool, shard: Backend) -> tuple[Array, Array]:
    _, y, weight, offset = shard.data
    assert y is not None

    def total(table: Table) -> Array:
        sums: Array = (
            table.sum(axis=0, dtype=np.float64)
            if weight is None
            else np.einsum("i,ik", weight, table)
        )
        return sums

    if classes > 1:
        return np.bincount(y[:, 0].astype(np.intp), weight, classes).astype(np.float64), np.zeros(1)
    if offset is None:
        exposure = np.array(
            [float(shard.rows if weight is None else weight.sum()) if is_poisson else 0.0]
        )
    else:
        exposure = total(np.exp(offset, dtype=np.float64) if is_poisson else offset)
    return total(y), exposure
