"""What the self-tuned solvers need to know about single rows: functions of a shard."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple, TypeVar

import numpy as np

from gdfast._backends.base import Backend, LossCall
from gdfast._backends.dataset import Dataset
from gdfast._sources.base import add, spread_rows
from gdfast._types import Array, Indices
from gdfast.losses import Loss, Softmax, Squared

T = TypeVar("T")

#: Bounds the memory of arrays that have an entry a row.
_PIECE_ROWS = 1 << 18
_WILD_SHARE = 1e-2


class Point(NamedTuple):
    """One target's weights, and its loss."""

    #: A row for each class.
    theta: Array
    target: int
    loss: Loss
    shape: float
    width: float
    #: Leave out the curvature of rows that hardly pull on the weights.
    ignores_idle_rows: bool = False


def in_pieces(
    function: Callable[[Backend], T], shard: Backend, combine: Callable[[T, T], T] = add
) -> T:
    return reduce(combine, map(function, shard.pieces(_PIECE_ROWS)))


def scores_and_targets(shard: Backend, point: Point) -> tuple[Array, Array]:
    """Rows × classes, and rows × 1."""
    _, y, _, offset = shard.data
    assert y is not None
    if point.theta[:, :-1].any():
        z = shard.score(point.theta)
    else:
        z = np.empty((shard.rows, len(point.theta)))
        z[...] = point.theta[:, -1]
    if offset is not None:
        whole = offset.shape[1] in (1, len(point.theta))
        z += offset if whole else offset[:, point.target, None]
    return z, y[:, point.target, None].astype(np.float64, copy=False)


def squared_norms(shard: Backend) -> Array:
    """Of the standardised rows, the intercept's 1 included."""
    return shard.score(np.ones((1, shard.columns + 1)), squared=True)[:, 0]


def times_residuals(shard: Backend, theta: Array, y: Array, weight: Array | None = None) -> Array:
    """The weighted sum of ``(row, 1) * (score - y)``, which is half of squared loss's gradient."""
    call = LossCall(Squared(), 1, np.zeros((1, 2)))
    gradient = shard.on(Dataset(shard.data.X, y[:, None], weight)).evaluate(call, theta[None])[1]
    half: Array = 0.5 * gradient[0]
    return half


def bulk_of_columns(shard: Backend) -> tuple[Array, Array]:
    """Each standardised column's middle cell, and the range of its cells less a few far ones.

    The range is 1 unless it is far smaller than that.
    """
    cells = np.sort(shard.pack(spread_rows(shard.rows, 128), None)[:, :-1], axis=0)
    steps = np.diff(cells, axis=0)
    is_leap = steps > _WILD_SHARE
    ranges = np.where(is_leap, 0.0, steps).sum(axis=0)
    is_wild = (ranges > 0.0) & (ranges < _WILD_SHARE) & (is_leap.sum(axis=0) <= 3)
    return cells[len(cells) // 2], np.where(is_wild, ranges, 1.0)


class Curved(NamedTuple):
    """Rows whose weighted Gram matrix estimates the Hessian."""

    #: None for every row.
    picks: Indices | None
    #: Rows × classes: the row's weight × its curvature ÷ its chance of being picked. None for
    #: squared loss on unweighted rows, where each is 2.
    weights: Array | None
    #: Softmax only.
    probabilities: Array | None = None

    def of_class(self, c: int, rows: int) -> Array:
        return np.full(rows, 2.0) if self.weights is None else self.weights[:, c].ravel()


def curved_rows(shard: Backend, point: Point, fraction: float = 1.0) -> Curved:
    weight, probabilities = shard.data.weight, None
    if isinstance(point.loss, Squared):
        if weight is None and fraction >= 1.0:
            return Curved(None, None)
        curvature = np.full((shard.rows, 1), 2.0)
    else:
        z, y = scores_and_targets(shard, point)
        if isinstance(point.loss, Softmax):
            probabilities = point.loss.mean(z)
            curvature = probabilities * (1.0 - probabilities)
        else:
            curvature = point.loss.curvature(z, y, point.shape, point.width)
        # Without a floor, rows that are fitted with certainty would look like a loss of rank.
        some = np.sort(curvature[:: 1 + len(z) // 16], axis=None)
        curvature += 1e-16 * some[len(some) // 2] + 1e-100
        if point.ignores_idle_rows:
            if probabilities is None:
                pull = np.abs(point.loss.terms(z, y, point.shape, point.width)[1])
            else:
                pull = np.abs(probabilities - (y == np.arange(z.shape[1])))
            curvature *= np.where(pull < 1e-2 * pull.mean(), 1e-24, 1.0)
    if weight is not None:
        curvature *= weight[:, None]
    if fraction >= 1.0:
        return Curved(None, curvature, probabilities)

    # A row is picked in step with its share of the Hessian's trace. A uniform sample would miss
    # the rows of a rare level, of high leverage or close to a kink.
    share = curvature.sum(axis=1) * squared_norms(shard)
    chance = np.minimum(share * (fraction * shard.rows / max(float(share.sum()), 1e-300)), 1.0)
    draws = np.random.default_rng(shard.rows).random(min(shard.rows, _PIECE_ROWS))
    picks = np.flatnonzero(np.resize(draws, shard.rows) < chance)
    if not len(picks):
        return Curved(None, curvature, probabilities)
    return Curved(
        picks,
        curvature[picks] / chance[picks, None],
        None if probabilities is None else probabilities[picks],
    )


def residuals(shard: Backend, point: Point) -> Array:
    z, y = scores_and_targets(shard, point)
    residual: Array = point.loss.residual(z, y)[:, 0]
    return residual


def typical_size(residuals: Array, exact_share: float = 0.0) -> float:
    """The mean size, with wild values clipped. A fit can make `exact_share` of them zero."""
    sizes = np.abs(residuals)
    rank = min(int((0.75 + 0.25 * exact_share) * len(sizes)), len(sizes) - 1 - (len(sizes) > 2))
    upper_quartile = np.partition(sizes, rank)[rank]
    return float(np.minimum(sizes, 4.0 * upper_quartile).mean() or sizes.mean())


def misclassified(shard: Backend, point: Point) -> int:
    z, y = scores_and_targets(shard, point)
    wrong = (z.argmax(axis=1) if z.shape[1] > 1 else z[:, 0] > 0.0) != y[:, 0]
    weight = shard.data.weight
    return int(np.count_nonzero(wrong if weight is None else wrong & (weight > 0.0)))
