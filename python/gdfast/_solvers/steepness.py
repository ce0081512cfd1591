"""How sharply the objective curves, which decides the learning rates that are stable."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gdfast._backends.base import Backend
from gdfast._solvers import rows
from gdfast._solvers.space import Space
from gdfast._types import Array
from gdfast.losses import Loss

_WIDEST_GRAM = 256
_SAMPLE_CELLS = 2_000_000


def largest_eigenvalue(space: Space, curvature: float, tol: float = 1e-10) -> float:
    """Of the Hessian that the objective would have if every row had this curvature."""
    source, side = space.problem.source, len(space.l2)
    moving = np.append(np.ones(side - 1), space.problem.fit_intercept)
    share = curvature / source.total_weight

    def checked(values: Array) -> Array:
        if not np.isfinite(values).all():
            source.confirm(False)
            raise ValueError("X is so large that its squares overflow; rescale its columns")
        return values

    if side <= _WIDEST_GRAM:
        hessian = (
            checked(space.reduce(partial(rows.in_pieces, _gram))) * share * np.outer(moving, moving)
        )
        return float(np.linalg.eigvalsh(hessian + np.diag(2.0 * space.l2))[-1])

    from scipy.sparse.linalg import LinearOperator, eigsh

    def multiply(vector: Array) -> Array:
        product = checked(space.reduce(partial(_gram_product, moving * vector.ravel())))
        result: Array = share * moving * product + 2.0 * space.l2 * vector.ravel()
        return result

    start = multiply(np.random.default_rng(0).standard_normal(side))
    if not start.any():
        return 0.0
    operator = LinearOperator((side, side), matvec=multiply, dtype=np.float64)
    return float(
        eigsh(operator, 1, which="LA", v0=start, ncv=10, tol=tol, return_eigenvectors=False)[0]
    )


class Steepness(NamedTuple):
    #: A typical row's curvature by its score.
    curvature: float
    #: The objective's largest curvature.
    overall: float
    #: The largest and the mean of single rows' curvatures, by the weights.
    steepest_row: float
    mean_row: float


def steepness(space: Space, target: int, unit: float) -> Steepness:
    """`unit` is the size of a residual. The eigenvalue comes from a sample of the rows."""
    problem, source = space.problem, space.problem.source
    function = partial(_row_curvatures, loss=problem.loss, target=target, unit=unit)
    sums, largest = space.reduce(partial(rows.in_pieces, function))
    # Rows count by their own curvature, as they do in the Hessian.
    curvature = sums[1] / sums[0] if sums[0] else 1.0
    if source.cells > 2 * _SAMPLE_CELLS:
        sample = source.sample(max(256, _SAMPLE_CELLS * source.rows // source.cells))
        space = (
            replace(space, problem=replace(problem, source=sample))
            if sample.total_weight
            else space
        )
    overall = largest_eigenvalue(space, curvature, tol=1e-2)
    return Steepness(curvature, overall or curvature, max(largest), sums[2] / source.rows)


def _gram(shard: Backend) -> Array:
    return shard.gram(None, shard.data.weight)


def _gram_product(vector: Array, shard: Backend) -> Array:
    zeros = np.broadcast_to(0.0, shard.rows)
    return rows.times_residuals(shard, vector, zeros, shard.data.weight)


def _row_curvatures(
    shard: Backend, loss: Loss, target: int, unit: float
) -> tuple[Array, list[float]]:
    _, y, weight, _ = shard.data
    assert y is not None
    steepest = loss.steepest_curvature(y[:, target].astype(np.float64), unit)
    curvature = np.broadcast_to(steepest, shard.rows)
    weighted = curvature if weight is None else weight * curvature
    by_weights = weighted * rows.squared_norms(shard)
    sums = [float(term.sum()) for term in (weighted, weighted * curvature, by_weights)]
    return np.array(sums), [float(by_weights.max())]
