"""The linear systems of an interior-point step, through whichever side of the matrix is shorter.

Each finds ``dx`` and ``du`` with ``ridge·dx + Aᵀ·du = -g`` and ``A·dx - softness·du = b``.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import sparse

from gdfast._solvers.factors import Cholesky, least_squares_solver
from gdfast._types import Array, Matrix

#: From ``g`` and ``b``, to ``dx`` and ``du``.
NewtonSolve: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]


def by_columns(matrix: Array, softness: Array, ridge: Array) -> NewtonSolve:
    solve_normal = least_squares_solver(matrix / np.sqrt(softness)[:, None], ridge)

    def solve(gradient: Array, targets: Array) -> tuple[Array, Array]:
        move = solve_normal((targets / softness) @ matrix - gradient)
        return move, (matrix @ move - targets) / softness

    return solve


def by_rows(matrix: Matrix, softness: Array, ridge: Array, kernel: Array) -> NewtonSolve:
    """Only the last weight, an intercept, may lack a ridge. Takes over the `kernel_of` them."""
    kernel.flat[:: len(kernel) + 1] += softness
    factor, inverse = Cholesky(kernel, 1.0, ridge=1e-13), _inverse(ridge)
    last = matrix[:, -1:].toarray()[:, 0] if sparse.issparse(matrix) else matrix[:, -1]
    of_last = factor.solve(last)
    stiffness = float(last @ of_last)

    def solve(gradient: Array, targets: Array) -> tuple[Array, Array]:
        slopes = -factor.solve(targets + matrix @ (inverse * gradient))
        intercept = (
            0.0 if ridge[-1] or not stiffness else -(gradient[-1] + last @ slopes) / stiffness
        )
        slopes += intercept * of_last
        move = -inverse * (gradient + slopes @ matrix)
        move[-1] += intercept
        return move, slopes

    return solve


def kernel_of(matrix: Matrix, ridge: Array) -> Array:
    """``A ridge⁻¹ Aᵀ``, without the columns that have no ridge."""
    scaled = matrix * np.sqrt(_inverse(ridge))
    products = scaled @ scaled.T
    kernel: Array = products.toarray() if sparse.issparse(products) else products
    return kernel


def _inverse(ridge: Array) -> Array:
    inverse: Array = np.divide(1.0, ridge, out=np.zeros_like(ridge), where=ridge > 0.0)
    return inverse
