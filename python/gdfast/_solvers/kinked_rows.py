"""A kinked objective on rows that are held as one matrix, and its exact minimum."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gdfast._solvers import costs, interior
from gdfast._solvers.directions import dot
from gdfast._solvers.factors import Cholesky, least_squares_solver
from gdfast._solvers.interior import NewtonSolve, Program, Solution
from gdfast._types import Array, Indices, Matrix

#: Up to here a columns × columns matrix is cheap, and it stands mixed units better.
_NARROW = 200
_TYPICAL_ROUNDS, _MOST_ROUNDS = 5, 40


class KinkedRows(NamedTuple):
    """The objective about `theta`: these rows' kinks, a plane for other rows, and the penalties."""

    #: Standardised, with the intercept's column last. Sparse only if `is_wide`.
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


def is_wide(rows: int, side: int) -> bool:
    return side > max(rows, _NARROW)


def cost_to_solve(rows: int, side: int, cells_a_row: float, has_l1: bool) -> float:
    once = rounds = 1.0
    if has_l1 and side > _working_size(rows, rows):
        rounds, side = _TYPICAL_ROUNDS, _working_size(rows, rows)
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
) -> tuple[Array, float]:
    """The best weights found, and a bound that the objective is nowhere below."""
    theta, columns = rows.theta, movable
    slopes = np.where(rows.residuals > 0.0, rows.upper, rows.lower)
    count = _working_size(len(slopes), len(slopes)) if rows.l1.any() else len(movable)
    pull = np.abs(rows.plane_gradient + slopes @ rows.matrix)
    for _ in range(_MOST_ROUNDS):
        if count < len(movable):  # with l1, few columns are in use: find them by their pull
            is_kept = (theta != 0.0) | (rows.l1 == 0.0)
            order = np.argsort(np.where(is_kept, -np.inf, rows.l1 - pull)[movable], kind="stable")
            columns = np.sort(movable[order[: max(count, np.count_nonzero(is_kept))]])
        else:
            columns = movable
        program = _OnColumns(rows, columns)
        found = interior.minimise(program, theta[columns], allowed_gap)
        theta = program.spread(program.with_zeros(found))
        if len(columns) == len(movable) or not 0.0 < found.value < np.inf:
            break
        pull = np.abs(rows.plane_gradient + found.slopes[: len(slopes)] @ rows.matrix)
        others = np.setdiff1d(movable, columns, assume_unique=True)
        # Slopes scaled down by this share would suit every column.
        excess = max(float((pull[others] / rows.l1[others]).max()) - 1.0, 0.0) * found.value
        if excess <= 10.0 * allowed_gap(found.value):
            found = found._replace(gap=found.gap + excess)
            break
        count = max(count + count // 16, _working_size(len(slopes), int(np.count_nonzero(theta))))
    else:
        return theta, 0.0

    # Setting small weights to zero moves rows off their kinks, which the others can make up for.
    if program.value(theta[columns]) > found.value + 100.0 * allowed_gap(found.value):
        in_use = columns[(theta[columns] != 0.0) | (rows.l1[columns] == 0.0)]
        theta = program.spread(found.weights)
        if len(in_use):
            narrower = _OnColumns(rows, in_use)
            again = interior.minimise(narrower, theta[in_use], allowed_gap)
            if again.value <= found.value + 100.0 * allowed_gap(found.value):
                theta = narrower.spread(again.weights)
    return theta, found.value - found.gap if found.gap < np.inf else 0.0


def _working_size(rows: int, in_use: int) -> int:
    return in_use + max(2 * rows, in_use // 2, _NARROW)


class _OnColumns(Program):
    """The other weights are zero. The rows' kinks come first, and then those of l1."""

    def __init__(self, rows: KinkedRows, columns: Indices) -> None:
        self._columns, self._side, self._rows = columns, len(rows.theta), len(rows.residuals)
        self._matrix = rows.matrix if len(columns) == self._side else rows.matrix[:, columns]
        self._origin, self._l2 = rows.theta[columns], rows.l2[columns]
        dropped = rows.theta - self.spread(self._origin)
        self._residuals = rows.residuals - rows.matrix @ dropped
        self._plane_value = rows.plane_value - dot(rows.plane_gradient, dropped)
        self._plane_gradient = rows.plane_gradient[columns]
        l1 = rows.l1[columns]
        self._with_l1 = np.flatnonzero(l1)
        self.lower = np.concatenate([rows.lower, -l1[self._with_l1]])
        self.upper = np.concatenate([rows.upper, l1[self._with_l1]])

    def spread(self, weights: Array) -> Array:
        theta = np.zeros(self._side)
        theta[self._columns] = weights
        return theta

    def with_zeros(self, found: Solution) -> Array:
        weights = found.weights.copy()
        weights[self._with_l1[found.is_at_kink[self._rows :]]] = 0.0
        return weights

    def residuals(self, weights: Array) -> Array:
        of_rows = self._residuals + self._matrix @ (weights - self._origin)
        return np.concatenate([of_rows, weights[self._with_l1]])

    def smooth_value(self, weights: Array) -> float:
        plane = self._plane_value + dot(self._plane_gradient, weights - self._origin)
        return plane + dot(self._l2 * weights, weights)

    def gradient(self, weights: Array, slopes: Array) -> Array:
        gradient: Array = self._plane_gradient + 2.0 * self._l2 * weights
        gradient += slopes[: self._rows] @ self._matrix
        gradient[self._with_l1] += slopes[self._rows :]
        return gradient

    def newton(self, softness: Array) -> NewtonSolve:
        of_rows, of_l1 = softness[: self._rows], softness[self._rows :]
        ridge = 2.0 * self._l2
        ridge[self._with_l1] += 1.0 / of_l1
        by_shape = self._by_rows if is_wide(*self._matrix.shape) else self._by_columns
        solve_without_l1 = by_shape(of_rows, ridge)

        def solve(gradient: Array, targets: Array) -> tuple[Array, Array]:
            gradient, l1_targets = gradient.copy(), targets[self._rows :]
            gradient[self._with_l1] -= l1_targets / of_l1
            move, slopes = solve_without_l1(gradient, targets[: self._rows])
            return move, np.concatenate([slopes, (move[self._with_l1] - l1_targets) / of_l1])

        return solve

    def _by_columns(self, softness: Array, ridge: Array) -> NewtonSolve:
        matrix = self._matrix.toarray() if sparse.issparse(self._matrix) else self._matrix
        solve_normal = least_squares_solver(matrix / np.sqrt(softness)[:, None], ridge)

        def solve(gradient: Array, targets: Array) -> tuple[Array, Array]:
            move = solve_normal((targets / softness) @ matrix - gradient)
            return move, (matrix @ move - targets) / softness

        return solve

    def _by_rows(self, softness: Array, ridge: Array) -> NewtonSolve:
        """Only the intercept may lack a ridge. It is eliminated last."""
        matrix, has_intercept = self._matrix, not ridge[-1]
        kernel = self._kernel(ridge) if len(self._with_l1) else self._l2_kernel.copy()
        kernel.flat[:: len(kernel) + 1] += softness
        factor, inverse = Cholesky(kernel, 1.0, ridge=1e-13), _inverse(ridge)
        of_intercept = factor.solve(np.ones(self._rows))

        def solve(gradient: Array, targets: Array) -> tuple[Array, Array]:
            slopes = -factor.solve(targets + matrix @ (inverse * gradient))
            intercept = -has_intercept * (gradient[-1] + slopes.sum()) / of_intercept.sum()
            slopes += intercept * of_intercept
            move = -inverse * (gradient + slopes @ matrix)
            move[-1] += intercept
            return move, slopes

        return solve

    @cached_property
    def _l2_kernel(self) -> Array:
        return self._kernel(2.0 * self._l2)

    def _kernel(self, ridge: Array) -> Array:
        scaled = self._matrix * np.sqrt(_inverse(ridge))
        products = scaled @ scaled.T
        kernel: Array = products.toarray() if sparse.issparse(products) else products
        return kernel


def _inverse(ridge: Array) -> Array:
    inverse: Array = np.divide(1.0, ridge, out=np.zeros_like(ridge), where=ridge > 0.0)
    return inverse
