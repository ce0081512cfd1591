"""The coordinates, batch size and peak rate for a first-order optimizer that was given no rate."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gdfast._backends.base import Method, State
from gdfast._problem import Problem
from gdfast._solvers import rows
from gdfast._solvers.space import Space, measure, stored_cells
from gdfast._solvers.start import point_of
from gdfast._solvers.steepness import Steepness, steepness
from gdfast._solvers.stepper import method_for
from gdfast._types import Array
from gdfast.losses import Huber, Logistic, Poisson, Softmax, Squared
from gdfast.optimizers import GD, AdaGrad, Adam, Optimizer, RMSProp


class Tuning(NamedTuple):
    space: Space
    method: Method
    #: For each target, the curvature by the score that the peak rate allows for.
    curvatures: Array
    #: For each model column, the size of a row's gradient.
    gradient_units: Array

    def state_at(self, theta: Array) -> State:
        state = State.at(theta)
        if isinstance(self.method.rule, (AdaGrad, RMSProp)):
            # From an empty sum, a gradient that is only rounding error would get a whole step.
            state.moments[1] = self.gradient_units[:, None] ** 2 / min(self.method.batch_size, 4)
        return state

    def rate_factor(self, progress: Array, cycle_epochs: int) -> Array | float:
        """On the peak rate, once each target's objective is down to `progress` of its start."""
        loss, rule = self.space.problem.loss, self.method.rule
        if isinstance(loss, (Logistic, Softmax)) and not isinstance(rule, RMSProp):
            # These flatten as rows are classified, and the last gains lie where they are flattest.
            if self.method.batch_size < self.space.problem.source.rows:
                return math.sqrt(cycle_epochs) * (
                    np.sqrt(progress) if isinstance(rule, Adam) else 1.0
                )
            if not rule.is_adaptive:
                return np.clip(0.5 / progress, 1.0, 20.0)
        if isinstance(rule, AdaGrad):
            return 1.0
        # A rate that is a distance must shrink with the residuals.
        if loss.is_kinked:
            return progress if rule.is_adaptive or loss.scores_in_units_of_y else 1.0
        if rule.is_adaptive:
            return np.sqrt(progress)
        return np.maximum(progress, self.curvatures) if isinstance(loss, Huber) else 1.0


def tune(
    problem: Problem, null: Array, rule: Optimizer, batch_size: int | None, shuffle_seed: int | None
) -> Tuning:
    source = problem.source
    units = [_residual_size(problem, null, target) for target in range(problem.targets)]
    batch_size = min(batch_size or source.rows, source.rows)
    space = measure(problem, least_offset=1.0)
    if source.is_sparse and batch_size < source.rows:
        space, is_uniform = _for_sparse_batches(space)
        if problem.l1 or not isinstance(rule, GD) or (problem.l2 and not is_uniform):
            # Each step must touch every weight, so batches merge until their cells pay for that.
            batch_size = max(
                batch_size,
                min(source.rows * source.columns // (8 * source.cells + 1), source.rows // 8),
            )
    elif source.is_sparse:
        space = _rescaled(space, space.scale / np.hypot(1.0, space.centre))
    if problem.l2:
        # A column with tiny values has a huge penalty in standard units, and would set the rate.
        flattest = min(
            steepness(space, target, unit).curvature for target, unit in enumerate(units)
        )
        space = _rescaled(space, space.scale / np.sqrt(1.0 + 2.0 * space.l2[:-1] / flattest))

    measured = [steepness(space, target, unit) for target, unit in enumerate(units)]
    is_full = batch_size == source.rows
    peaks = [
        _peak_rate(problem, rule, *each, math.inf if is_full else batch_size)
        for each in zip(measured, units, strict=True)
    ]
    method = method_for(problem, rule, np.repeat(peaks, problem.classes), batch_size, shuffle_seed)
    curvatures = np.array([each.curvature for each in measured])
    # Epsilon is compared with gradients, so it takes their units.
    gradient_units = np.repeat(curvatures * units, problem.classes)
    if is_full and rule == Adam():
        # A weight that starts at its optimum has a gradient of rounding error. With a tiny
        # epsilon, Adam makes ever larger steps of that, and backends part ways.
        method.rule_settings[:, 3] = 1e-3
    method.rule_settings[:, 3] *= gradient_units
    if rule in (RMSProp(), Adam()):
        # With a memory shorter than an epoch, a rare steep row scales down its own step, and the
        # optimum moves.
        decays = method.rule_settings[:, 2]
        np.maximum(decays, 1.0 - 0.5 * batch_size / source.rows, out=decays)
    penalties = np.stack([space.l1[:-1], space.l2[:-1]]) if problem.is_penalised else None
    return Tuning(space, method._replace(penalties=penalties), curvatures, gradient_units)


def _peak_rate(
    problem: Problem, rule: Optimizer, steep: Steepness, unit: float, batch_size: float
) -> float:
    """`batch_size` is infinite for the full batch."""
    # Under a loss whose slope is bounded, a steep row costs some noise and cannot blow up.
    can_blow_up = isinstance(problem.loss, (Squared, Poisson))
    row = steep.steepest_row if can_blow_up else min(steep.steepest_row, 4.0 * steep.mean_row)
    if not rule.is_adaptive:
        if math.isinf(batch_size):
            return 1.0 / steep.overall
        return 0.5 / (steep.overall + row / (batch_size * (1.0 - rule.settings[0])))
    if isinstance(rule, AdaGrad):
        return unit
    # An adaptive rate is a distance: that of a plain step, on a gradient of typical size.
    gradient = steep.curvature * unit * max(1.0 / math.sqrt(batch_size), 0.2)
    return 0.5 * gradient / (steep.overall + min(row, 16.0 * steep.mean_row) / batch_size)


def _residual_size(problem: Problem, null: Array, target: int) -> float:
    if not problem.loss.scores_in_units_of_y:
        return 1.0
    function = partial(rows.residuals, point=point_of(problem, null[target], target))
    size = rows.typical_size(problem.source.thinned(function))
    return size or abs(null[target, -1]) or 1.0


def _for_sparse_batches(space: Space) -> tuple[Space, bool]:
    """Scales by the stored cells alone: at unit variance a rare column's cells would be huge.

    Columns of like size share one scale, which keeps l2 uniform, and so lazy.
    """
    source = space.problem.source
    density = source.reduce(stored_cells) / source.rows
    scale = space.scale / np.hypot(1.0, space.centre) * np.sqrt(density)
    used = scale[density > 0.0]
    is_uniform = bool(len(used) and used.max() <= 30.0 * used.min())
    if is_uniform:
        scale = np.full_like(scale, np.median(used))
    return _rescaled(space, scale), is_uniform


def _rescaled(space: Space, scale: Array) -> Space:
    ratio = np.divide(scale, space.scale, out=np.zeros_like(scale), where=space.scale > 0.0)
    return replace(space, scale=scale, centre=space.centre * ratio)
