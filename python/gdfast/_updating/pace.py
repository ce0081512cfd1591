"""The coordinates and the rates of an update that was given no rate.

Everything comes from running figures over all the rows so far, so that a day of few rows, or of
rows that are all alike, gets the same steps as any other.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gdfast._backends.base import Backend, Method
from gdfast._model import Model
from gdfast._problem import Problem
from gdfast._solvers.rows import squared_norms, typical_size
from gdfast._solvers.space import Space
from gdfast._solvers.steepness import largest_eigenvalue
from gdfast._solvers.stepper import method_for
from gdfast._sources.base import InMemory
from gdfast._types import EPSILON, Array
from gdfast._updating.seen import Seen, Updates
from gdfast.losses import Hinge, Huber, Logistic, Poisson, Softmax, Squared
from gdfast.optimizers import GD

#: What a streamed row adds to the memory. Under 1, the poor early weights fade from the mean.
MEMORY_A_ROW = 1.0 / 3.0
#: The memory is at most this many updates, or this many rows for each weight if that is more.
_UPDATES_REMEMBERED, _ROWS_A_WEIGHT = 100, 300
_SAMPLED_RESIDUALS = 256
#: Fewer rows than this cannot tell a wild residual from a typical one.
_FEW_ROWS = 8
_MANY_ROWS, _LARGEST_BATCH = 2048, 32
#: A variance under this share of the squared mean is a constant column's.
_ROUNDING = 16.0 * EPSILON**2
_PLAIN_DESCENT = GD()
#: Most rows of a classifier lie far from the boundary, and a bounded slope cannot blow up.
_CROSS_ENTROPY_CURVATURE = 0.125
#: Steps that each touch every weight of a sparse model may visit this many in all.
_AFFORDABLE_WEIGHTS = 1 << 24


class Columns(NamedTuple):
    #: With the new rows blended in.
    seen: Seen
    new: Seen


class Plan(NamedTuple):
    #: The rows, standardised, with less weight on any that are too steep for the rate.
    source: InMemory
    method: Method
    #: A shift and a scale for the columns.
    reading: tuple[Array, Array]
    rates: Array
    heaviest: float
    size: Array


def bounded(memory: float, rows: int, columns: int) -> float:
    """An unbounded memory would in the end leave new rows no say."""
    return min(memory, max(_UPDATES_REMEMBERED * rows, _ROWS_A_WEIGHT * (columns + 1)))


def plan(problem: Problem, columns: Columns, updates: Updates, fast: Array, model: Model) -> Plan:
    source = problem.source
    assert isinstance(source, InMemory)
    shard, rows = source.shard, source.rows
    share = rows / (updates.memory + rows)
    size, curvature = _curvature(problem, shard, fast, updates.size, share, model)
    shift, scale, mean_length = _coordinates(problem, columns, min(curvature.tolist()))

    # No row may be longer than `reach`. It grows with the memory, so the steps get quieter.
    # Noise also biases a classifier's mean weights, so its steps are quieted sooner.
    growth = math.sqrt((updates.memory + rows) / (source.columns + 1))
    growth *= 0.5 if problem.loss.is_classifier else 0.25
    reach = (1.0 + mean_length) * max(2.0, growth)
    weight = shard.data.weight
    heaviest = updates.mean_weight * (1.0 if weight is None else float(weight.max()))
    heaviest = max(heaviest, (1.0 - share) * updates.heaviest)
    shard = shard.standardised(shift, scale)
    lengths = squared_norms(shard)
    if np.count_nonzero(lengths > reach):
        tempered = reach / np.maximum(lengths, reach)
        tempered = tempered if weight is None else np.where(weight > 0.0, tempered * weight, 0.0)
        shard = shard.on(shard.data._replace(weight=tempered))

    batch_size, steepest = _sparse_batch_size(problem, scale), reach
    steepest *= heaviest / updates.mean_weight
    if batch_size > 1:
        plain = Space(replace(problem, source=InMemory(shard), l2=0.0), shift, scale, 0.0 * shift)
        overall = largest_eigenvalue(plain, plain.problem.source.total_weight / rows, tol=0.1)
        steepest = steepest / batch_size + max(overall, 1.0)
    elif rows >= _MANY_ROWS and model._settings.shuffle and not source.is_sparse:
        # Shuffled rows that together are within reach can step at once, which is faster.
        length = np.minimum(lengths if weight is None else lengths[weight > 0.0], reach).mean()
        batch_size = int(min(_LARGEST_BATCH, reach / length)) if length <= reach else 1
        steepest /= batch_size
    peaks = (1.0 / steepest) / curvature
    method = method_for(
        problem,
        _PLAIN_DESCENT,
        peaks.repeat(problem.classes) if problem.classes > 1 else peaks,
        batch_size,
        model._settings.shuffle_seed,
    )
    if method.penalties is not None:
        method.penalties[:] *= scale, scale * scale
    steps = -(-rows // batch_size)
    rates = np.arange(steps, 0.0, -1.0) / steps
    return Plan(InMemory(shard), method, (shift, scale), rates, heaviest, size)


def _sparse_batch_size(problem: Problem, scale: Array) -> int:
    """One row, unless a penalty makes each step on sparse rows touch every weight."""
    source = problem.source
    if not source.is_sparse or not (problem.l1 or (problem.l2 and np.ptp(scale))):
        return 1
    steps = max(8, (_AFFORDABLE_WEIGHTS + 32 * source.cells) // source.columns)
    return -(-source.rows // steps)


def _curvature(
    problem: Problem, shard: Backend, fast: Array, earlier: Array, share: float, model: Model
) -> tuple[Array, Array]:
    """`Updates.size`, and the curvature of a row's loss to allow for. Both for each target."""
    loss, (_, _, weight, offset) = problem.loss, shard.data
    y: Any = shard.data.y
    if isinstance(loss, (Logistic, Softmax)):
        return earlier, np.array([_CROSS_ENTROPY_CURVATURE])
    if isinstance(loss, (Squared, Hinge)):
        return earlier, np.array([loss.steepest_curvature(y, 1.0)] * len(earlier))
    z = shard.score(fast) if offset is None else shard.score(fast) + offset
    if weight is not None:
        z, y = z[weight > 0.0], y[weight > 0.0]
    if isinstance(loss, Poisson):
        size = np.maximum(np.maximum(y, np.exp(z)).max(axis=0), (1.0 - share) * earlier)
        return size, size
    every = 1 + len(y) // _SAMPLED_RESIDUALS
    new = np.array([typical_size(residuals) for residuals in (z[::every] - y[::every]).T])
    if len(y) < _FEW_ROWS:
        known = loss.shape if isinstance(loss, Huber) else model.final_loss or np.inf
        new = np.minimum(new, 10.0 * np.where(earlier > 0.0, earlier, known))
    size = np.where(earlier > 0.0, earlier + max(share, 0.1) * (new - earlier), new)
    unit = np.maximum(size, 1e-150)
    if isinstance(loss, Huber):
        return size, np.minimum(1.0, np.asarray(loss.shape) / unit)
    return size, loss.steepest_curvature(y, 1.0) / unit


def _coordinates(
    problem: Problem, columns: Columns, curvature: float
) -> tuple[Array, Array, float]:
    """Each column's shift and scale, and the rows' mean squared length under them."""
    _, mean, variance, density = columns.seen
    is_sparse = problem.source.is_sparse
    if not problem.fit_intercept:
        shift, square = np.zeros_like(mean), variance + mean * mean
    elif is_sparse:
        shift = mean * ((density > 0.999) & (columns.new.density == 1.0))
        square = variance + (mean - shift) ** 2
    else:
        shift, square = mean, variance
    level = shift * shift
    varies = square > _ROUNDING * level
    # At unit variance, a rare column's stored cells would be huge.
    width = square / np.maximum(density, 1e-300) if is_sparse else square
    if np.count_nonzero(varies) < len(varies):
        width = np.where(varies, width, level + 1.0)
    if is_sparse and len(used := width[varies]) and used.max() <= 900.0 * used.min():
        width = np.full_like(width, np.median(used))  # which keeps l2 uniform, and so lazy
    # A column of tiny values has a huge penalty in standard units.
    inverse = 1.0 / (width + 2.0 * problem.l2 / curvature if problem.l2 else width)
    return shift, np.sqrt(inverse), float(square.dot(inverse))
