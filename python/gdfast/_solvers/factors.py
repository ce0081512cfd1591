"""Preconditioners: approximate inverses of the Hessian, in standardised coordinates."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular, svd

from gdfast._solvers.products import lower_gram
from gdfast._types import Array, Indices

#: With centred columns over their uncentred norms, exact collinearity leaves singular values
#: under 5e-15, and NIST's Filip, the hardest honest case, has 6e-10.
RANK_CUT = 1e-13


class Factor(ABC):
    #: The rows' mean curvature, which sets the scale of rounding errors.
    curvature: float
    #: Holds every correlation, so that ``gᵀ H⁻¹ g / 2`` is a fair estimate of the gap.
    is_complete = True

    @abstractmethod
    def solve(self, gradient: Array) -> Array: ...


class Cholesky(Factor):
    def __init__(self, hessian: Array, curvature: float, ridge: float = 0.0) -> None:
        """`ridge` is relative to the diagonal. Takes `hessian` over."""
        self.curvature = curvature
        self._unit = 1.0 / np.sqrt(hessian.diagonal())
        hessian *= self._unit
        hessian *= self._unit[:, None]
        if ridge:
            hessian.flat[:: len(hessian) + 1] += ridge
        self._upper, self._failed_at = lapack.dpotrf(hessian.T, overwrite_a=True)

    def is_accurate(self, uncentred_norms: Array, least_eigenvalue: float = 1e-11) -> bool:
        if self._failed_at or (self._upper.diagonal() < 10.0 * RANK_CUT * uncentred_norms).any():
            return False
        # Given a norm of 1, LAPACK's estimate is 1 / |inverse|: about the least eigenvalue.
        return bool(lapack.dpocon(self._upper, 1.0)[0] > least_eigenvalue)

    def solve(self, gradient: Array) -> Array:
        return _solve_twice(self._upper, gradient * self._unit) * self._unit

    def root(self) -> Array:
        """``rootᵀ root`` is the Hessian."""
        root: Array = self._upper / self._unit
        return root


def least_squares_solver(rows: Array, ridge: Array) -> Callable[[Array], Array]:
    """Applies the inverse of ``rowsᵀ rows + diag(ridge)``, which may be singular."""
    gram = lower_gram(rows)
    diagonal = gram.diagonal() + ridge
    diagonal[diagonal == 0.0] = 1.0
    gram.flat[:: len(gram) + 1] = diagonal
    cholesky = Cholesky(gram, 1.0)
    if cholesky.is_accurate(np.ones(len(gram)), least_eigenvalue=1e-13):
        return cholesky.solve
    stacked = np.vstack([rows, np.diag(np.sqrt(ridge + 1e-20 * diagonal))])
    upper = qr(stacked, mode="raw", overwrite_a=True, check_finite=False)[1]
    return partial(_solve_twice, np.asfortranarray(upper))


def _solve_twice(upper: Array, vector: Array) -> Array:
    # Two one-column solves; dpotrs would go through the slower matrix routine.
    solution: Array = lapack.dtrtrs(upper, lapack.dtrtrs(upper, vector, trans=1)[0])[0]
    return solution


class Truncated(Factor):
    """From a QR factor, which keeps twice the digits of a Gram matrix, less its null space."""

    def __init__(self, upper: Array, curvature: float, uncentred_norms: Array) -> None:
        self.curvature = curvature
        self._upper = upper
        unit = 1.0 / (np.linalg.norm(upper, axis=0) * uncentred_norms)
        _, singular, right = svd(upper * unit, check_finite=False)
        rank = int(np.count_nonzero(singular > RANK_CUT))
        directions = right.T * unit[:, None]
        self._whitener = directions[:, :rank] / singular[:rank]
        #: Columns that change no score. Their coefficient parts are orthonormal.
        self.null_space: Array | None = None
        if rank < len(unit):
            null = directions[:, rank:]
            triangle = qr(null[:-1], mode="economic")[1]
            self.null_space = solve_triangular(triangle, null.T, trans="T").T

    def solve(self, gradient: Array) -> Array:
        solution: Array = self._whitener @ (gradient @ self._whitener)
        return solution

    def root(self) -> Array:
        return self._upper


class Diagonal(Factor):
    """Centres and scales the columns, and knows nothing of their correlations."""

    is_complete = False

    def __init__(
        self, means: Array, diagonal: Array, curvatures: Array, fit_intercept: bool
    ) -> None:
        """Each has a row, or an entry, for each class."""
        self.curvature = float(curvatures.mean())
        self._means = means
        self._inverse = np.divide(1.0, diagonal, out=np.zeros_like(diagonal), where=diagonal > 0.0)
        self._intercept_inverse = fit_intercept / curvatures

    def solve(self, gradient: Array, free: Array | None = None) -> Array:
        """With `free`, a mask of ones and zeros, the other weights are held still."""
        by_class = gradient.reshape(len(self._means), -1)
        solution = np.empty_like(by_class)
        coef = solution[:, :-1]
        np.multiply(by_class[:, :-1] - self._means * by_class[:, -1:], self._inverse, out=coef)
        if free is not None:
            coef *= free.reshape(solution.shape)[:, :-1]
        solution[:, -1] = by_class[:, -1] * self._intercept_inverse - np.einsum(
            "kj,kj->k", self._means, coef
        )
        return solution.ravel()


class ByClass(Factor):
    """A factor for each class of a softmax, without the coupling between classes."""

    is_complete = False

    def __init__(self, factors: Sequence[Factor]) -> None:
        self.curvature = float(np.mean([factor.curvature for factor in factors]))
        self._factors = factors

    def solve(self, gradient: Array) -> Array:
        parts = gradient.reshape(len(self._factors), -1)
        return np.concatenate([f.solve(part) for f, part in zip(self._factors, parts, strict=True)])


class Hessian(Factor):
    """The matrix itself. With l1 the weights in play change, so each step factors its own part."""

    def __init__(
        self,
        matrix: Array,
        curvature: float,
        covered: Indices | None = None,
        most_rank: int | None = None,
    ) -> None:
        self.curvature = curvature
        self.matrix = matrix
        #: The weights that its rows stand for.
        self.covered = np.arange(len(matrix)) if covered is None else covered
        self.most_rank = most_rank or len(matrix)

    def solve(self, gradient: Array, free: Array | None = None) -> Array:
        chosen = np.arange(len(gradient)) if free is None else free.nonzero()[0]
        solution = np.zeros(len(gradient))
        if len(chosen):
            # Under the ridge a collinear set takes a long step, until one of its weights is zero.
            part = self.matrix.take(chosen, 0).take(chosen, 1)
            part.flat[:: len(part) + 1] *= 1.0 + 1e-11
            upper = lapack.dpotrf(part.T, overwrite_a=True, clean=False)[0]
            solution[chosen] = _solve_twice(upper, gradient[chosen])
        return solution
