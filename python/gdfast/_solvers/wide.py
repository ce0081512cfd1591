"""The preconditioner for more columns than rows: a rows × rows matrix, by Woodbury's identity."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from gdfast._backends.base import Backend
from gdfast._solvers.factors import Factor
from gdfast._solvers.rows import times_residuals
from gdfast._solvers.space import Space
from gdfast._types import Array

#: A block stays in cache if it can, but has enough columns to keep BLAS busy.
_BLOCK_CELLS, _BLOCK_COLUMNS = 1 << 16, 512


def ridge_of(space: Space) -> Array:
    """The penalty's curvature for each column, up to a factor. Uniform when there is none."""
    return np.where(space.l2[:-1] > 0.0, 2.0 * space.l2[:-1], 1.0)


def row_products(shard: Backend, ridge: Array) -> Array:
    """``Z ridge⁻¹ Zᵀ`` for the standardised X, from a block of columns at a time."""
    assert shard.shift is not None
    assert shard.scale is not None
    X, unit = shard.data.X, shard.scale / np.sqrt(ridge)
    if shard.layout == "sparse":
        scaled = shard.standardised(shard.shift, unit).read(X)
        dense: Array = (scaled @ scaled.T).toarray()
        return dense
    products = np.zeros((shard.rows, shard.rows))
    size = max(_BLOCK_COLUMNS, _BLOCK_CELLS // shard.rows)
    for start in range(0, shard.columns, size):
        columns = slice(start, start + size)
        block = X[:, columns] - shard.shift[columns]
        block *= unit[columns]
        products += block @ block.T
    return products


class Wide(Factor):
    """Each solve takes two passes over X."""

    def __init__(self, space: Space, shard: Backend, products: Array, row_weights: Array) -> None:
        self._shard = shard
        self._fit_intercept = space.problem.fit_intercept
        self.curvature = float(row_weights.sum())
        self._roots = np.sqrt(row_weights)
        self._means = self._transposed(row_weights / self.curvature) * self._fit_intercept
        if self._fit_intercept:  # centre the rows on their weighted mean
            row_means = products @ row_weights / self.curvature
            products = (
                products - row_means - row_means[:, None] + row_means @ row_weights / self.curvature
            )
        kernel = products * self._roots * self._roots[:, None]
        # The identity subtracts, so the ridge must be large enough to survive the rounding.
        strength = max(float(space.problem.l2 > 0.0), 1e-11 * float(np.trace(kernel)), 1e-300)
        self.is_complete = strength == 1.0
        kernel.flat[:: len(kernel) + 1] += strength
        self._kernel = cho_factor(kernel, overwrite_a=True, check_finite=False)
        self._inverse, self._strength = 1.0 / ridge_of(space), strength

    def solve(self, gradient: Array) -> Array:
        plain = (gradient[:-1] - self._means * gradient[-1]) * self._inverse
        scores = self._shard.score(np.append(plain, -self._means @ plain)[None])[:, 0]
        dual = self._roots * cho_solve(self._kernel, self._roots * scores, check_finite=False)
        coef = (
            plain - (self._transposed(dual) - self._means * dual.sum()) * self._inverse
        ) / self._strength
        return np.append(
            coef, self._fit_intercept * gradient[-1] / self.curvature - self._means @ coef
        )

    def _transposed(self, values: Array) -> Array:
        """``Zᵀ values``."""
        return times_residuals(self._shard, np.zeros(self._shard.columns + 1), -values)[:-1]
