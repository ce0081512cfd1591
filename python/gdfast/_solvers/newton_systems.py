"""The linear systems of an interior-point step, through whichever side of the matrix is shorter.

Each finds ``dx`` and ``du`` with ``ridge·dx + Aᵀ·du = -g`` and ``A·dx - softness·du = b``.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from gdfast._solvers.factors import Cholesky, least_squares_solver
from gdfast._solvers.products import lower_gram, times
from gdfast._types import Array, Matrix

TYPICAL_ITERATIONS, _MOST_ITERATIONS = 40, 500

#: From ``g`` and ``b``, to ``dx`` and ``du``.
NewtonSolve: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]


def by_columns(matrix: Array, softness: Array, ridge: Array) -> NewtonSolve:
    solve_normal = least_squares_solver(matrix / np.sqrt(softness)[:, None], ridge)

    def solve(gradient: Array, targets: Array) -> tuple[Array, Array]:
        move = solve_normal(times(matrix.T, targets / softness) - gradient)
        return move, (times(matrix, move) - targets) / softness

    return solve


def by_rows(matrix: Matrix, softness: Array, ridge: Array, kernel: Array) -> NewtonSolve:
    """Only the last weight, an intercept, may lack a ridge. Takes over the `kernel_of` them."""
    kernel.flat[:: len(kernel) + 1] += softness
    factor, inverse = Cholesky(kernel, 1.0, ridge=1e-13), _inverse(ridge)
    last = matrix[:, -1:].toarray()[:, 0] if sparse.issparse(matrix) else matrix[:, -1]
    of_last = factor.solve(last)
    stiffness = float(last @ of_last)

    def solve(gradient: Array, targets: Array) -> tuple[Array, Array]:
        slopes = -factor.solve(targets + times(matrix, inverse * gradient))
        intercept = (
            0.0 if ridge[-1] or not stiffness else -(gradient[-1] + last @ slopes) / stiffness
        )
        slopes += intercept * of_last
        move = -inverse * (gradient + times(matrix.T, slopes))
        move[-1] += intercept
        return move, slopes

    return solve


def kernel_of(matrix: Matrix, ridge: Array) -> Array:
    """At least the lower triangle of ``A ridge⁻¹ Aᵀ``, without the columns that have no ridge."""
    scaled = matrix * np.sqrt(_inverse(ridge))
    if not sparse.issparse(scaled):
        return lower_gram(scaled.T)
    kernel: Array = (scaled @ scaled.T).toarray()
    return kernel


def _inverse(ridge: Array) -> Array:
    inverse: Array = np.divide(1.0, ridge, out=np.zeros_like(ridge), where=ridge > 0.0)
    return inverse


class ByIteration:
    """`by_rows` under a fixed ridge with no kernel, by conjugate gradients.

    It suits sparse rows with few columns in common, and raises `LinAlgError` if they have many.
    """

    def __init__(self, matrix: Matrix, ridge: Array) -> None:
        self._matrix, self._transposed, self._inverse = matrix, matrix.T, _inverse(ridge)
        self._diagonal = matrix.power(2) @ self._inverse
        if not ridge[-1]:  # this is as good as no ridge, and takes one more iteration
            self._inverse[-1] = 100.0 * self._diagonal.mean()

    def __call__(self, softness: Array, slack: float) -> NewtonSolve:
        matrix, transposed, inverse = self._matrix, self._transposed, self._inverse
        unit = 1.0 / np.sqrt(self._diagonal + softness)
        latest = np.zeros(len(unit))
        allowed_error = slack * math.sqrt(len(unit) / self._diagonal.mean())

        def apply(scaled: Array) -> Array:
            slopes = unit * scaled
            product: Array = unit * (softness * slopes + matrix @ (inverse * (transposed @ slopes)))
            return product

        def solve(gradient: Array, targets: Array) -> tuple[Array, Array]:
            pushed = inverse * gradient
            # The intercept's part is large, and would excuse a rough answer for the rest.
            size = np.linalg.norm(unit * (targets + matrix @ np.append(pushed[:-1], 0.0)))
            latest[:], has_failed = cg(
                LinearOperator((len(unit), len(unit)), apply, dtype=np.float64),
                -unit * (targets + matrix @ pushed),
                latest,
                rtol=1e-12,
                atol=min(1e-3 * float(size), allowed_error),
                maxiter=_MOST_ITERATIONS,
            )
            if has_failed:
                raise np.linalg.LinAlgError
            return -pushed - inverse * (transposed @ (unit * latest)), unit * latest

        return solve
