"""The exact minimum of a quadratic plus an l1 penalty."""

import numpy as np
from scipy.linalg import blas, lapack

from gdfast._solvers import interior
from gdfast._solvers.factors import Cholesky, Hessian
from gdfast._solvers.newton_systems import NewtonSolve, by_rows, kernel_of
from gdfast._solvers.products import dot, times
from gdfast._types import Array, Mask

#: Counted in factorisations.
_LEAPS, _QUICK_TRY, _FULL_TRY = 14, 16, 200


def solve_lasso(hessian: Hessian, gradient: Array, start: Array, l1: Array) -> Array:
    """Minimise ``gᵀs + sᵀHs/2 + l1·|start + s|``, and return ``start + s``."""
    if (weights := _leap(hessian, gradient, start, l1)) is not None:
        return weights
    # With more candidates than the matrix has rank, a round can only swap one of them.
    rank, candidates = hessian.most_rank, np.count_nonzero((start != 0.0) | (np.abs(gradient) > l1))
    is_crowded = candidates > rank > 50 and np.count_nonzero(start) > 0.8 * rank
    tries = _QUICK_TRY if rank < len(start) else 3 * _QUICK_TRY
    weights, is_done = _swap_signs(hessian, gradient, start, l1, 0 if is_crowded else tries)
    if is_done:
        return weights
    model = _Model(hessian.matrix, gradient, start, l1)
    allowed_gap = 1e-9 * float(l1 @ np.abs(weights))
    found = interior.without_pauses(interior.minimise(model, weights, lambda _: allowed_gap))
    near = model.with_zeros(found)
    near_gradient = model.gradient_without_l1(near, np.zeros(0))
    best = _swap_signs(hessian, near_gradient, near, l1, _FULL_TRY)[0]
    return best if model.value(best) <= model.value(weights) else weights


def _leap(hessian: Hessian, gradient: Array, start: Array, l1: Array) -> Array | None:
    """Block pivoting (Kim and Park 2010): each round mends all the signs that are wrong.

    It mostly ends in a few rounds, but it can cycle, or ask for more weights than the rank.
    """
    matrix, has_l1, limit = hessian.matrix, l1 > 0.0, l1 * (1.0 + 1e-10)
    weights, slope, signs = start, gradient, np.sign(start)
    for rounds in range(_LEAPS + 1):
        entering = (signs == 0.0) & (np.abs(slope) > limit)
        mended = np.where(entering, -np.sign(slope), signs * (weights * signs > 0.0)) * has_l1
        if rounds and (mended == signs).all():
            return weights
        signs, free = mended, (mended != 0.0) | ~has_l1
        if rounds == _LEAPS or np.count_nonzero(free) > hessian.most_rank:
            break
        weights = start * free
        weights -= hessian.solve(gradient + times(matrix, weights - start) + l1 * signs, free)
        slope = gradient + times(matrix, weights - start)
    return None


def _swap_signs(
    hessian: Hessian, gradient: Array, start: Array, l1: Array, solves: int
) -> tuple[Array, bool]:
    """An active-set method. Returns the weights, and whether they are the minimum.

    Each round fixes the signs, solves for the weights that are not zero, and goes as far as pays.
    The value falls every round, so stopping early still gives a descent step.
    """
    matrix, weights, is_settled = hessian.matrix, start, False
    unit = 1.0 / np.sqrt(matrix.diagonal())
    most = max(8, int(np.count_nonzero(start)))  # weights that may enter at once
    while solves > 0:
        slope = gradient + times(matrix, weights - start)
        support = (weights != 0.0) | (l1 == 0.0)
        pull = np.where(support, 0.0, (np.abs(slope) - l1 * (1.0 + 1e-10)) * unit)
        if is_settled and pull.max() <= 0.0:
            return weights, True
        entering = (pull > 0.0) & (is_settled or most > 4)
        if np.count_nonzero(entering) > most:
            entering &= pull >= np.partition(pull, -most)[-most]
        signs = np.where(support, np.sign(weights), -np.sign(slope)) * (l1 > 0.0)
        while True:
            solves -= 1
            step = -hessian.solve(slope + l1 * signs, support | entering)
            backwards = entering & (step * signs <= 0.0)
            if not backwards.any():
                break
            entering &= ~backwards
        crossing = (weights + step) * signs < 0.0
        if is_settled and not entering.any():
            return weights, True
        is_settled = not crossing.any()
        if entering.any():  # among collinear columns, many at once mostly push each other out
            most = 2 * most if is_settled else max(most // 2, 2)
        weights = (
            weights + step if is_settled else _best_stop(matrix, slope, l1, weights, step, crossing)
        )
    return weights, False


def _best_stop(
    matrix: Array, slope: Array, l1: Array, weights: Array, step: Array, crossing: Mask
) -> Array:
    """The best of several lengths of step, with each weight held at zero once it gets there."""
    reach = np.full_like(step, np.inf)
    reach[crossing] = -weights[crossing] / step[crossing]
    crossings = np.sort(reach[crossing])
    lengths = np.append(crossings[:: 1 + len(crossings) // 8], 1.0)[:, None]
    candidates = np.where(reach <= lengths, 0.0, weights + lengths * step)
    moves = candidates - weights
    bends = blas.dgemm(1.0, matrix.T, moves.T).T
    values = ((slope + 0.5 * bends) * moves + (np.abs(candidates) - np.abs(weights)) * l1).sum(1)
    best: Array = candidates[values.argmin()]
    return best


class _Model(interior.Program):
    """It has no rows with kinks."""

    def __init__(self, matrix: Array, gradient: Array, start: Array, l1: Array) -> None:
        super().__init__(np.zeros(0), np.zeros(0), l1)
        self._matrix, self._gradient, self._start = matrix, gradient, start
        self._root = _short_root(matrix) if l1[:-1].all() else None

    def row_residuals(self, weights: Array) -> Array:
        return np.zeros(0)

    def smooth_value(self, weights: Array) -> float:
        step = weights - self._start
        return dot(self._gradient + 0.5 * self._bend(step), step)

    def gradient_without_l1(self, weights: Array, row_slopes: Array) -> Array:
        return self._gradient + self._bend(weights - self._start)

    def newton_without_l1(self, softness: Array, ridge: Array, slack: float) -> NewtonSolve:
        if (root := self._root) is None:
            factor = Cholesky(self._matrix + np.diag(ridge), 1.0, ridge=1e-12)
            return lambda gradient, targets: (-factor.solve(gradient), targets)
        solve = by_rows(root, np.ones(len(root)), ridge, kernel_of(root, ridge))
        return lambda gradient, targets: (solve(gradient, np.zeros(len(root)))[0], targets)

    def _bend(self, step: Array) -> Array:
        root = self._root
        return times(self._matrix, step) if root is None else times(root.T, times(root, step))


def _short_root(matrix: Array) -> Array | None:
    """``rootᵀ root`` is the matrix. None unless its rank is far below its side."""
    unit = np.sqrt(matrix.diagonal())
    upper, order, rank, _ = lapack.dpstrf((matrix / unit / unit[:, None]).T, tol=1e-11)
    if rank > 0.6 * len(matrix):
        return None
    root = np.empty((rank, len(matrix)))
    root[:, order - 1] = np.triu(upper[:rank])
    return root * unit
