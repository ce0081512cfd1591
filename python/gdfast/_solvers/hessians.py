"""Builds each kind of preconditioner from the data."""

from functools import partial

import numpy as np
from scipy.linalg import block_diag, qr

from gdfast._backends.base import Backend
from gdfast._solvers import rows, working_set
from gdfast._solvers.factors import RANK_CUT, Cholesky, Diagonal, Factor, Hessian, Truncated
from gdfast._solvers.rows import Point
from gdfast._solvers.space import Space
from gdfast._types import Array, Indices


def class_hessians(space: Space, point: Point, fraction: float) -> tuple[Array, Array]:
    """The Hessian and the mean curvature of each class, from about that fraction of the rows.

    A weight that cannot move gets a row of the identity, times the curvature.
    """
    function = partial(_grams, point=point, fraction=fraction)
    return _from_grams(space, space.reduce(partial(rows.in_pieces, function)), slice(None))


def _from_grams(space: Space, grams: Array, covered: Indices | slice) -> tuple[Array, Array]:
    hessians = grams / space.problem.source.total_weight
    curvatures = hessians[:, -1, -1].copy()
    if not space.problem.fit_intercept:
        hessians[:, -1, :] = hessians[:, :, -1] = 0.0
    diagonals = hessians.reshape(len(hessians), -1)[:, :: hessians.shape[1] + 1]
    if space.problem.l2:
        diagonals += 2.0 * space.l2[covered]
    if not diagonals.all():
        diagonals += (diagonals == 0.0) * curvatures[:, None]
    return hessians, curvatures


def softmax_hessian(space: Space, point: Point, fraction: float) -> tuple[Array, float]:
    """With the coupling between classes."""
    classes, side = point.theta.shape
    function = partial(_class_coupling, point=point, fraction=fraction)
    coupling = space.reduce(partial(rows.in_pieces, function))
    coupling *= block_diag(*np.ones((classes, side, side))) == 0.0
    # A class's own block is the sum of its couplings. As p(1 - p) it would lose a tiny 1 - p.
    grams = coupling.reshape(classes, side, classes, side).sum(axis=2)
    blocks, curvatures = _from_grams(space, grams, slice(None))
    active = np.tile(space.active, classes)
    hessian = coupling * np.outer(active, active) / -space.problem.source.total_weight
    hessian += block_diag(*blocks)
    # Adding the same weights to every class changes nothing. Curvature in that direction makes
    # the matrix definite and leaves the others alone; l1 does tell such coefficients apart.
    common = blocks.mean(axis=0)
    if space.problem.l1:
        common = np.diag(np.append(np.zeros(side - 1), common[-1, -1]))
    hessian += np.tile(common / classes, (classes, classes))
    return hessian, float(curvatures.mean())


def of_working_set(space: Space, point: Point, gradient: Array, previous: Factor | None) -> Hessian:
    """For l1 on many columns: the Hessian of those in use, and of those that pull hardest."""
    problem, is_in_use = space.problem, point.theta[0, :-1] != 0.0
    pull = np.where(space.active, np.abs(gradient) - space.l1, -np.inf)[:-1]
    earlier = previous.covered[:-1] if isinstance(previous, Hessian) else np.arange(0)
    size = working_set.size_for(int(is_in_use.sum()), problem.source.rows)
    columns = working_set.choose(pull, is_in_use, earlier, size)
    covered = np.append(columns, len(pull))
    function = partial(
        _gram_of_columns, columns=columns, point=point._replace(theta=point.theta[:, covered])
    )
    gram = space.reduce(partial(rows.in_pieces, function))
    (matrix,), (curvature,) = _from_grams(space, gram, covered)
    return Hessian(matrix, curvature, covered, None if problem.l2 else problem.source.rows)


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


def _grams(shard: Backend, point: Point, fraction: float) -> Array:
    curved = rows.curved_rows(shard, point, fraction)
    if curved.weights is None:
        return 2.0 * shard.gram(None, None)[None]
    return np.array([shard.gram(curved.picks, np.ascontiguousarray(w)) for w in curved.weights.T])


def _gram_of_columns(shard: Backend, columns: Indices, point: Point) -> Array:
    assert shard.shift is not None
    assert shard.scale is not None
    narrow = shard.data._replace(X=shard.data.X[:, columns])
    return _grams(
        type(shard)(narrow, shard.threads).standardised(shard.shift[columns], shard.scale[columns]),
        point,
        1.0,
    )


def _class_coupling(shard: Backend, point: Point, fraction: float) -> Array:
    picks, weights, probabilities = rows.curved_rows(shard, point, fraction)
    assert weights is not None
    assert probabilities is not None
    # Takes the curvature back out of the weights. Its floor only makes them smaller.
    spread = (probabilities * (1.0 - probabilities)).sum(axis=1)
    row_weights = weights.sum(axis=1) / np.maximum(spread, 1e-15)
    probabilities = np.maximum(probabilities, 1e-30)  # no class may lose all its curvature
    coupling, done = np.zeros((point.theta.size, point.theta.size)), 0
    for block in shard.packed_blocks(picks, row_weights):
        for part in np.array_split(block, -(-len(block) // 1024)):
            products = probabilities[done : done + len(part), :, None] * part[:, None, :]
            products = products.reshape(len(part), -1)
            coupling += products.T @ products
            done += len(part)
    return coupling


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


def _curved_moments(shard: Backend, point: Point, of_columns: bool, floor: float) -> tuple[Array, Array]:
    curved = rows.curved_rows(shard, point)
    weights = [curved.of_class(c, shard.rows) for c in range(len(point.theta))]
    if floor:
        for of_class in weights:
            of_class += floor * (1.0 if shard.data.weight is None else shard.data.weight)
    moments = [shard.column_moments(w) for w in weights if of_columns]
    return np.array([float(w.sum()) for w in weights]), np.array(moments)
