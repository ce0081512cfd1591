"""A kinked objective on rows that are held as one matrix, and its exact minimum."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gdfast._solvers import costs, interior, working_set
from gdfast._solvers.interior import Program, Solution, Stepping
from gdfast._solvers.newton_systems import (
    TYPICAL_ITERATIONS,
    ByIteration,
    NewtonSolve,
    by_columns,
    by_rows,
    kernel_of,
)
from gdfast._solvers.products import dot, times
from gdfast._types import Array, Indices, Matrix

#: Up to here a columns × columns matrix is cheap, and it stands mixed units better.
_NARROW = 200
_TYPICAL_ROUNDS, _MOST_ROUNDS = 5, 40


class KinkedRows(NamedTuple):
    """The objective about `theta`: these rows' kinks, a plane for other rows, and the penalties."""

    #: Standardised, with the intercept's column last.
    matrix: Matrix
    residuals: Array
    #: Each row's slopes, times its share of the weight.
    lower: Array
    upper: Array
    plane_value: float
    plane_gradient: Array
    theta: Array
    l1: Array
    l2: Array
    #: See `Program.reach`.
    reach: float
    #: Solve each step by conjugate gradients. For a sparse matrix, under l2 alone.
    iterates: bool


def is_wide(rows: int, side: int) -> bool:
    return side > max(rows, _NARROW)


def cost_to_iterate(rows: int, side: int, cells_a_row: float) -> float:
    an_iteration = 3e4 + 2.0 * rows * cells_a_row + 10.0 * rows + 2.0 * side
    return interior.TYPICAL_STEPS * 2 * TYPICAL_ITERATIONS * an_iteration


def cost_to_factorise(rows: int, side: int, cells_a_row: float, has_l1: bool) -> float:
    once = rounds = 1.0
    if has_l1 and side > working_set.size_for(rows, rows):
        rounds, side = _TYPICAL_ROUNDS, working_set.size_for(rows, rows)
    cells = rows * min(cells_a_row, side)
    a_step = 1.5e5 + 100.0 * (rows + has_l1 * side) + 3.0 * cells
    if not is_wide(rows, side):
        a_step += 2.0 * rows * side + costs.gram(rows, side) + costs.cholesky(side)
    else:
        once = cells * rows * min(0.013 * side / cells_a_row, 0.3) + 10.0 * rows * rows
        a_step += costs.cholesky(rows) + has_l1 * once
    return once + rounds * interior.TYPICAL_STEPS * a_step


def solve_rows(
    rows: KinkedRows, movable: Indices, allowed_gap: Callable[[float], float]
) -> Stepping[tuple[Array, float]]:
    """The best weights found, and a bound that the objective is nowhere below."""
    theta, count = rows.theta, len(rows.residuals)
    slopes, columns = np.where(rows.residuals > 0.0, rows.upper, rows.lower), movable[:0]
    pull = _pull(rows, slopes, movable)
    for _ in range(_MOST_ROUNDS):
        is_in_use = (pull > -np.inf) & ((theta != 0.0) | (rows.l1 == 0.0))
        size = max(working_set.size_for(max(count, int(is_in_use.sum())), count), _NARROW)
        columns = working_set.choose(pull, is_in_use, columns, size) if rows.l1.any() else movable
        program = _OnColumns(rows, columns)
        found = yield from interior.minimise(program, theta[columns], allowed_gap)
        if found.gap == np.inf:
            break
        theta, excess = program.spread(program.with_zeros(found)), 0.0
        if len(columns) < len(movable) and found.value > 0.0:
            # Slopes scaled down by this share would suit the other columns too.
            pull, others = (
                _pull(rows, found.slopes[:count], movable),
                np.setdiff1d(movable, columns),
            )
            excess = max(float((pull[others] / rows.l1[others]).max()), 0.0) * found.value
        if excess <= 10.0 * allowed_gap(found.value):
            theta = yield from _tidied(rows, program, found, allowed_gap)
            return theta, found.value - found.gap - excess
    return theta, 0.0


def _pull(rows: KinkedRows, slopes: Array, movable: Indices) -> Array:
    pull = np.full(len(rows.theta), -np.inf)
    pull[movable] = (np.abs(rows.plane_gradient + times(rows.matrix.T, slopes)) - rows.l1)[movable]
    return pull


def _tidied(
    rows: KinkedRows, program: "_OnColumns", found: Solution, allowed_gap: Callable[[float], float]
) -> Stepping[Array]:
    """With l1's exact zeros. Those move rows off their kinks, which other weights can undo."""
    highest = found.value + 100.0 * allowed_gap(found.value)
    weights = program.with_zeros(found)
    theta = program.spread(weights)
    if program.value(weights) <= highest:
        return theta
    in_use = program.columns[(weights != 0.0) | (rows.l1[program.columns] == 0.0)]
    if len(in_use):
        narrower = _OnColumns(rows, in_use)
        again = yield from interior.minimise(narrower, theta[in_use], allowed_gap)
        if again.value <= highest:
            return narrower.spread(again.weights)
    return program.spread(found.weights)


class _OnColumns(Program):
    """The other weights are zero."""

    floor = 0.0

    def __init__(self, rows: KinkedRows, columns: Indices) -> None:
        super().__init__(rows.lower, rows.upper, rows.l1[columns])
        self.columns, self._full_side, self.reach = columns, len(rows.theta), rows.reach
        matrix = rows.matrix if len(columns) == self._full_side else rows.matrix[:, columns]
        self._is_wide = is_wide(*matrix.shape)
        keeps_zeros = self._is_wide or rows.iterates
        self._matrix = matrix.toarray() if sparse.issparse(matrix) and not keeps_zeros else matrix
        self._origin, self._l2 = rows.theta[columns], rows.l2[columns]
        self._by_iteration = ByIteration(matrix, 2.0 * self._l2) if rows.iterates else None
        dropped = rows.theta - self.spread(self._origin)
        self._residuals = rows.residuals - times(rows.matrix, dropped)
        self._plane_value = rows.plane_value - dot(rows.plane_gradient, dropped)
        self._plane_gradient = rows.plane_gradient[columns]

    def spread(self, weights: Array) -> Array:
        theta = np.zeros(self._full_side)
        theta[self.columns] = weights
        return theta

    def row_residuals(self, weights: Array) -> Array:
        return self._residuals + times(self._matrix, weights - self._origin)

    def smooth_value(self, weights: Array) -> float:
        plane = self._plane_value + dot(self._plane_gradient, weights - self._origin)
        return plane + dot(self._l2 * weights, weights)

    def gradient_without_l1(self, weights: Array, row_slopes: Array) -> Array:
        gradient: Array = self._plane_gradient + 2.0 * self._l2 * weights
        gradient += times(self._matrix.T, row_slopes)
        return gradient

    def newton_without_l1(self, softness: Array, ridge: Array, slack: float) -> NewtonSolve:
        has_l1, ridge = ridge.any(), ridge + 2.0 * self._l2
        if self._by_iteration:
            return self._by_iteration(softness, slack)
        if not self._is_wide:
            return by_columns(self._matrix, softness, ridge)
        kernel = kernel_of(self._matrix, ridge) if has_l1 else self._l2_kernel.copy()
        return by_rows(self._matrix, softness, ridge, kernel)

    @cached_property
    def _l2_kernel(self) -> Array:
        return kernel_of(self._matrix, 2.0 * self._l2)
