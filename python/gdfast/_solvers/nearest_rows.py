"""Shrinks a kinked problem to the rows that lie closest to their kinks.

Each other row is replaced by a line that is nowhere above its loss. So the minimum of the
smaller problem is a lower bound on the true one.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gdfast._backends.base import Backend, LossCall
from gdfast._backends.dataset import Dataset
from gdfast._solvers import kinked_rows, rows
from gdfast._solvers.costs import LARGEST_SIDE
from gdfast._solvers.kinked_rows import KinkedRows
from gdfast._solvers.rows import Point
from gdfast._solvers.space import Space
from gdfast._sources.base import Source
from gdfast._types import Array, Indices, Matrix, Table

#: Of the copy of the picked rows: 512 MB.
_MOST_CELLS = 1 << 26


class _Picked(NamedTuple):
    matrix: Matrix
    #: Three rows: the residuals, and the weighted slopes below and above the kink.
    kinks: Array


class Plan(NamedTuple):
    rows: int
    #: See `KinkedRows.iterates`.
    iterates: bool
    #: Infinite if it cannot be done.
    cost: float


def first_plan(space: Space) -> Plan:
    """With enough rows to take up the gradient that a smoothed stage leaves."""
    problem, source = space.problem, space.problem.source
    count = max(8 * (source.columns + 1), source.rows // 100, 500)
    count = count if 1.5 * count < source.rows else source.rows
    factorising = plan_for(space, count)
    if source.is_sparse and problem.l2 and not problem.l1 and source.cells <= _MOST_CELLS // 2:
        cost = kinked_rows.cost_to_iterate(source.rows, source.columns + 1, _cells_a_row(source))
        if cost < factorising.cost and source.rows <= 4 * source.columns:
            return Plan(source.rows, True, cost)
    return factorising


def plan_for(space: Space, count: int) -> Plan:
    """By factorisation, with at most `count` rows."""
    problem, side = space.problem, space.problem.source.columns + 1
    count = min(count, problem.source.rows, count if side <= LARGEST_SIDE else LARGEST_SIDE)
    is_wide, cells_a_row = kinked_rows.is_wide(count, side), _cells_a_row(problem.source)
    cells = count * (cells_a_row if is_wide else side)
    # With no penalty, wide data has a tie of optima, which are mostly exact fits.
    if cells > _MOST_CELLS or (is_wide and not problem.is_penalised):
        return Plan(count, False, math.inf)
    cost = kinked_rows.cost_to_factorise(count, side, cells_a_row, problem.l1 > 0.0)
    return Plan(count, False, cost + 3.0 * cells)


def _cells_a_row(source: Source) -> float:
    return source.cells / source.rows + 1.0


def gather(space: Space, point: Point, plan: Plan, reach: float) -> KinkedRows:
    source = space.problem.source
    is_wide = kinked_rows.is_wide(plan.rows, source.columns + 1)
    keeps_zeros = source.is_sparse and (is_wide or plan.iterates)
    fraction = plan.rows / source.rows
    function = partial(_split, point=point, fraction=fraction, keeps_zeros=keeps_zeros)
    picked, plane_value, plane_gradient = space.reduce(partial(rows.in_pieces, function))
    matrices = [each.matrix for each in picked]
    stack = partial(sparse.vstack, format="csr") if keeps_zeros else np.vstack
    residuals, lower, upper = np.hstack([each.kinks for each in picked])
    return KinkedRows(
        stack(matrices),  # also drops the padding of packed rows, which BLAS would copy each time
        residuals,
        lower / source.total_weight,
        upper / source.total_weight,
        plane_value / source.total_weight,
        plane_gradient / source.total_weight,
        point.theta[0],
        space.l1,
        space.l2,
        reach,
        plan.iterates,
    )


def _split(
    shard: Backend, point: Point, fraction: float, keeps_zeros: bool
) -> tuple[list[_Picked], float, Array]:
    """The picked rows, and the value and the gradient of the others' lines."""
    z, y = rows.scores_and_targets(shard, point)
    residuals, weight = point.loss.residual(z, y)[:, 0], shard.data.weight
    weight = np.ones_like(residuals) if weight is None else weight.copy()
    picks, count = np.flatnonzero(weight), math.ceil(fraction * shard.rows)
    is_split = count < len(picks)
    if is_split:  # how far the weights must move to carry a row to its kink
        distances = (residuals * residuals / rows.squared_norms(shard))[picks]
        picks = np.sort(picks[np.argpartition(distances, count)[:count]])
    picked = []
    if len(picks):
        kinks = z[picks] - residuals[picks, None]
        sides = (kinks + side * (1.0 + np.abs(kinks)) for side in (-1.0, 1.0))
        slopes = [point.loss.terms(at, y[picks], point.shape, 0.0)[1][:, 0] for at in sides]
        table = np.stack([residuals[picks], *(slope * weight[picks] for slope in slopes)])
        matrix = _sparse_rows(shard, picks) if keeps_zeros else shard.pack(picks, None)
        picked.append(_Picked(matrix, table))
    if not is_split:
        return picked, 0.0, np.zeros(shard.columns + 1)

    # Their lines take the smoothed slopes, which already balance.
    weight[picks] = 0.0
    others = shard.on(shard.data._replace(weight=weight))
    value = _evaluate(others, point, 0.0)[0] - _smoothing_gap(z, y, weight, point)
    return picked, value, _evaluate(others, point, point.width)[1]


def loss_and_gap(shard: Backend, point: Point) -> Array:
    """The weighted sums of the true loss, and of its height above the smoothed slopes' lines."""
    gap = _smoothing_gap(*rows.scores_and_targets(shard, point), shard.data.weight, point)
    return np.array([_evaluate(shard, point, 0.0)[0], gap])


def _smoothing_gap(z: Array, y: Array, weight: Array | None, point: Point) -> float:
    residuals = point.loss.residual(z, y)[:, 0]
    near = np.flatnonzero(np.abs(residuals) < point.width)
    value = point.loss.terms(z[near, 0], y[near, 0], point.shape, 0.0)[0]
    slope = point.loss.terms(z[near, 0], y[near, 0], point.shape, point.width)[1]
    gaps = value - slope * residuals[near]
    return float((gaps if weight is None else gaps * weight[near]).sum())


def _evaluate(shard: Backend, point: Point, width: float) -> tuple[float, Array]:
    def of_target(table: Table | None) -> Table | None:
        if table is None or table.shape[1] == 1:
            return table
        return table[:, point.target, None].copy()

    X, y, weight, offset = shard.data
    call = LossCall(point.loss, 1, np.array([[point.shape, width]]))
    alone = shard.on(Dataset(X, of_target(y), weight, of_target(offset)))
    loss, gradient = alone.evaluate(call, point.theta)
    return float(loss[0]), gradient[0]


def _sparse_rows(shard: Backend, picks: Indices) -> Matrix:
    cells = shard.read(shard.data.X[picks])
    return sparse.hstack([cells, sparse.csr_array(np.ones((len(picks), 1)))], format="csr")
