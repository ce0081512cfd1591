"""What a model remembers of its rows, so that `Model.update` can size its steps."""

from typing import NamedTuple

import numpy as np

from gdfast._backends.base import Backend
from gdfast._backends.dataset import Dataset
from gdfast._sources.base import Source
from gdfast._types import Array

#: Wide rows are fewer, within these bounds.
_GLIMPSED_ROWS, _LEAST_GLIMPSED_ROWS, _GLIMPSED_CELLS = 256, 32, 1 << 18
_SURVEYED_ROWS = 1024


class Seen(NamedTuple):
    rows: int
    #: For each column.
    mean: Array
    variance: Array
    #: The share of cells that are stored.
    density: Array


class Updates(NamedTuple):
    """What one update hands to the next."""

    #: Of the latest update, from 1.
    number: int
    #: The number of rows that the weights stand for.
    memory: float
    #: The mean and the largest sample weight, in the user's units.
    mean_weight: float
    heaviest: float
    #: For each target: a typical residual, or under Poisson loss a large count. 0 if unknown.
    size: Array
    #: How far the fast weights are ahead of the model's, which are their running mean.
    lead: Array


@np.errstate(all="ignore")
def glimpse(source: Source) -> Seen:
    """From a few rows of each shard: only the orders of magnitude matter."""
    return source.reduce(_glimpse_shard, _join)._replace(rows=source.rows)


def from_scales(rows: int, mean: Array, scale: Array) -> Seen:
    """For dense columns that a solver has measured already. A constant one has a scale of 0."""
    variance = np.divide(1.0, scale * scale, out=np.zeros(len(scale)), where=scale > 0.0)
    return Seen(rows, mean, variance, np.ones(len(scale)))


def survey(shard: Backend, near: Array | None = None) -> Seen:
    """About one pass. Moments about a point `near` the rows lose no digits to an offset."""
    X, weight, rows = shard.data.X, shard.data.weight, shard.rows
    if shard.layout == "rows" and weight is None and rows >= 2 * _SURVEYED_ROWS:
        stride = rows // _SURVEYED_ROWS | 1  # odd, in case rows alternate
        sample = survey(shard.on(Dataset(X[::stride])))
        if sample.variance.all():  # or it may have missed a rare level
            return sample._replace(rows=rows)
    density = ones = np.ones(shard.columns)
    if shard.layout == "sparse":
        near = np.zeros(shard.columns)
        shard = shard.standardised(near, ones)  # which adds up duplicate entries
        X = shard.data.X
        density = np.bincount(X.indices, minlength=shard.columns) / shard.rows
        near[X.indices[: X.indptr[1]]] = X.data[: X.indptr[1]]
        near *= density == 1.0  # a shift reaches only the stored cells
    elif near is None:
        near = X[0 if weight is None else weight.argmax()].astype(np.float64)
    moments = shard.standardised(near, ones).column_moments(weight)
    moments /= shard.rows if weight is None else weight.sum()
    mean = moments[0]
    return Seen(rows, near + mean, np.maximum(moments[1] - mean * mean, 0.0), density)


def blend(old: Seen, new: Seen, share: float) -> Seen:
    """`share` is the new rows' part in the whole."""
    gap = new.mean - old.mean
    move = share * gap
    return Seen(
        old.rows + new.rows,
        old.mean + move,
        (1.0 - share) * (old.variance + gap * move) + share * new.variance,
        old.density + share * (new.density - old.density),
    )


def nothing_seen(columns: int) -> Seen:
    return Seen(0, *np.zeros((3, columns)))


def _glimpse_shard(shard: Backend) -> Seen:
    weight = shard.data.weight
    counted = None if weight is None else np.flatnonzero(weight)
    rows = shard.rows if counted is None else len(counted)
    if not rows:
        return nothing_seen(shard.columns)
    cells_a_row = shard.extent.cells_a_row
    count = max(_LEAST_GLIMPSED_ROWS, min(_GLIMPSED_ROWS, _GLIMPSED_CELLS // cells_a_row))
    # On few rows or cells, a pass costs less than the copy.
    if rows > (16 if shard.layout == "columns" else 2) * count and rows * cells_a_row > 50_000:
        picks = np.arange(0, count * rows, rows) // count
        shard = shard.on(shard.data.take(picks if counted is None else counted[picks]))
    return survey(shard)._replace(rows=rows)


def _join(left: Seen, right: Seen) -> Seen:
    return blend(left, right, right.rows / (left.rows + right.rows)) if left.rows else right
