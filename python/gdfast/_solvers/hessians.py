"""Builds each kind of preconditioner from the data."""

from functools import partial

import numpy as np
from scipy.linalg import qr

from gdfast._backends.base import Backend
from gdfast._solvers import rows
from gdfast._solvers.factors import RANK_CUT, Cholesky, Diagonal, Truncated
from gdfast._solvers.rows import Point
from gdfast._solvers.space import Space
from gdfast._types import Array, Indices


def class_hessians(space: Space, point: Point, fraction: float) -> tuple[Array, Array]:
    """The Hessian and the mean curvature of each class, from about that fraction of the rows.

    A weight that cannot move gets a row of the identity, times the curvature.
    """
    function = partial(grams, point=point, fraction=fraction)
    return from_grams(space, space.reduce(partial(rows.in_pieces, function)), slice(None))


def from_grams(
    space: Space, sums: Array, covered: Indices | slice, intercepts: int = 1
) -> tuple[Array, Array]:
    hessians = sums / space.problem.source.total_weight
    curvatures = hessians[:, -1, -1].copy()
    if not space.problem.fit_intercept:
        hessians[:, -intercepts:, :] = hessians[:, :, -intercepts:] = 0.0
    diagonals = hessians.reshape(len(hessians), -1)[:, :: hessians.shape[1] + 1]
    if space.problem.l2:
        diagonals += 2.0 * space.l2[covered]
    if not diagonals.all():
        diagonals += (diagonals == 0.0) * curvatures[:, None]
    return hessians, curvatures


def factorise(
    space: Space,
    point: Point,
    fraction: float,
    c: int,
    hessian: Array,
    curvature: float,
    least_eigenvalue: float = 1e-11,
) -> Cholesky | Truncated:
    """Class `c`'s factor: by Cholesky, or by QR of the same rows if that is ill-conditioned."""
    cholesky = Cholesky(hessian, curvature)
    if cholesky.is_accurate(space.uncentred_norms, least_eigenvalue):
        return cholesky
    function = partial(_triangle, point=point, fraction=fraction, c=c)
    upper = space.reduce(partial(rows.in_pieces, function, combine=_stacked), _stacked)
    upper *= space.active / np.sqrt(space.problem.source.total_weight)
    extra = 2.0 * space.l2 + curvature * (~upper.any(axis=0) & (space.l2 == 0.0))
    return Truncated(_stacked(upper, np.diag(np.sqrt(extra))), curvature, space.uncentred_norms)


def is_null_on_all_rows(space: Space, null_space: Array) -> bool:
    """One random mixture of the directions stands for all of them."""
    mixture = null_space @ np.random.default_rng(0).standard_normal(null_space.shape[1])
    square = space.reduce(partial(rows.in_pieces, partial(_squared_scores, mixture[None])))
    limit = 10.0 * RANK_CUT * np.linalg.norm(mixture * space.uncentred_norms)
    return bool(square / space.problem.source.total_weight <= limit**2)


def diagonal(space: Space, point: Point, follow_curvature: bool) -> Diagonal:
    """Without `follow_curvature`, the columns keep the scales that `space` gave them."""
    problem = space.problem
    # A long step can leave a class with no curvature. At the optimum it balances the penalty.
    penalty = float((np.abs(point.theta) * (space.l1 + space.l2 * np.abs(point.theta))).sum())
    floor = 1e-3 * min(penalty, 1.0) / problem.classes if problem.classes > 1 else 0.0
    function = partial(_curved_moments, point=point, of_columns=follow_curvature, floor=floor)
    curvatures, moments = space.reduce(partial(rows.in_pieces, function))
    means, variances = np.tile(space.centre, (len(curvatures), 1)), 1.0
    if follow_curvature:
        means, squares = np.moveaxis(moments / curvatures[:, None, None], 1, 0)
        means *= problem.fit_intercept
        variances = np.maximum(squares - means * means, 1e-12 * squares)
    curvatures /= problem.source.total_weight
    entries = space.active[:-1] * variances * curvatures[:, None] + 2.0 * space.l2[:-1]
    return Diagonal(means, entries, curvatures, problem.fit_intercept)


def grams(shard: Backend, point: Point, fraction: float) -> Array:
    curved = rows.curved_rows(shard, point, fraction)
    if curved.weights is None:
        return 2.0 * shard.gram(None, None)[None]
    return np.array([shard.gram(curved.picks, w.ravel()) for w in curved.weights.T])


def _triangle(shard: Backend, point: Point, fraction: float, c: int) -> Array:
    curved = rows.curved_rows(shard, point, fraction)
    upper = np.zeros((0, shard.columns + 1))
    for block in shard.packed_blocks(curved.picks, curved.of_class(c, shard.rows)):
        upper = _stacked(upper, block)
    return upper


def _stacked(top: Array, bottom: Array) -> Array:
    both = np.empty((len(top) + len(bottom), top.shape[1]), order="F")
    both[: len(top)], both[len(top) :] = top, bottom
    upper: Array = qr(both, mode="raw", overwrite_a=True, check_finite=False)[1]
    return upper


def _squared_scores(theta: Array, shard: Backend) -> float:
    return float(
        np.sum(
            shard.score(theta)[:, 0] ** 2
            * (1.0 if shard.data.weight is None else shard.data.weight)
        )
    )


def _curved_moments(
    shard: Backend, point: Point, of_columns: bool, floor: float
) -> tuple[Array, Array]:
    curved = rows.curved_rows(shard, point)
    weights = [curved.of_class(c, shard.rows) for c in range(len(point.theta))]
    if floor:
        for of_class in weights:
            of_class += floor * (1.0 if shard.data.weight is None else shard.data.weight)
    moments = [shard.column_moments(w) for w in weights if of_columns]
    return np.array([float(w.sum()) for w in weights]), np.array(moments)
