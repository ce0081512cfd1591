"""Standardised coordinates, in which the self-tuned solvers work.

With ``theta`` for the weights, a score is ``((x - shift) * scale) · theta[:-1] + theta[-1]``. The
objective is the same; only its units differ. X itself is never changed.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

from gdfast._backends.base import Backend, LossCall
from gdfast._problem import Problem, evaluate
from gdfast._solvers.costs import LARGEST_SIDE
from gdfast._solvers.rows import bulk_of_columns
from gdfast._sources.base import add, first
from gdfast._types import EPSILON, Array, Mask

T = TypeVar("T")

#: On data this large, an offset of up to this many spreads is folded into the intercept, which
#: spares the kernels the shift and costs three digits of the sixteen.
_FOLDING_CELLS, _FOLDING_OFFSET = 500_000, 1e3
#: A sparse kernel must look up each cell's scale, so there it pays sooner.
_SPARSE_FOLDING_CELLS = 20_000


@dataclass
class Space:
    problem: Problem
    #: Sparse data keeps its zeros: only columns with every cell stored are shifted.
    shift: Array
    #: 0 for a constant column.
    scale: Array
    #: What remains of each column's mean after the shift, in standardised units.
    centre: Array
    #: Some column is scaled by its bulk, and has a few cells far outside it.
    has_wild_cells: bool = False

    #: The weights that can move.
    active: Mask = field(init=False)
    #: The penalties on each weight.
    l1: Array = field(init=False)
    l2: Array = field(init=False)
    #: Of the standardised columns. The rounding in a column's cells is in step with this.
    uncentred_norms: Array = field(init=False)
    _folds: bool = field(init=False)

    def __post_init__(self) -> None:
        scale, offsets = np.zeros((2, len(self.scale) + 1))
        scale[:-1], offsets[:-1] = self.scale, self.shift * self.scale
        source = self.problem.source
        loses_nothing = source.is_sparse and not self.shift.any()
        is_large = source.cells >= (_SPARSE_FOLDING_CELLS if loses_nothing else _FOLDING_CELLS)
        self._folds = is_large and bool(np.abs(offsets).max() <= _FOLDING_OFFSET)
        offsets[:-1] += self.centre
        self.uncentred_norms = np.hypot(1.0, offsets)
        self.l1, self.l2 = self.problem.l1 * scale, self.problem.l2 * scale * scale
        self.active = scale > 0.0
        self.active[-1] = self.problem.fit_intercept

    def to_raw(self, theta: Array) -> Array:
        weights = theta.copy()
        weights[..., :-1] *= self.scale
        weights[..., -1] -= (weights[..., :-1] * self.shift).sum(axis=-1)
        return weights

    def result(self, theta: Array) -> Array:
        """`to_raw`, less the part common to a softmax's classes, where that changes nothing."""
        weights = self.to_raw(theta)
        if self.problem.classes > 1:
            free = weights[..., -1:] if self.problem.is_penalised else weights
            free -= free.mean(axis=-2, keepdims=True)
        return weights

    def from_raw(self, weights: Array) -> Array:
        theta = np.zeros_like(weights)
        np.divide(weights[:, :-1], self.scale, out=theta[:, :-1], where=self.active[:-1])
        theta[:, -1] = weights[:, -1] + np.einsum("kj,j", weights[:, :-1], self.shift)
        return theta

    def reduce(self, function: Callable[[Backend], T], combine: Callable[[T, T], T] = add) -> T:
        """`Source.reduce`, on standardised shards."""
        return self.problem.source.reduce(
            partial(_standardised, function, self.shift, self.scale), combine
        )

    def thinned(self, function: Callable[[Backend], Array]) -> Array:
        """`Source.thinned`, on standardised shards."""
        return self.problem.source.thinned(partial(_standardised, function, self.shift, self.scale))

    def evaluate(self, theta: Array, call: LossCall) -> tuple[Array, Array]:
        """The objective without l1, and its gradient, for each model column."""
        source = self.problem.source
        if self._folds:
            loss, gradient = source.reduce(partial(evaluate, call=call, weights=self.to_raw(theta)))
            gradient[:, :-1] = (gradient[:, :-1] - gradient[:, -1:] * self.shift) * self.scale
        else:
            loss, gradient = self.reduce(partial(evaluate, call=call, weights=theta))
        loss /= source.total_weight
        gradient /= source.total_weight
        if not self.problem.fit_intercept:
            gradient[:, -1] = 0.0
        if self.problem.l2:
            pull = self.l2 * theta
            loss += np.einsum("kj,kj->k", pull, theta)
            gradient += 2.0 * pull
        return loss, gradient


def measure(problem: Problem, least_offset: float = 100.0) -> Space:
    """Takes one pass; two if a sparse column lies `least_offset` spreads from zero."""
    source = problem.source
    shift = np.zeros(source.columns)
    if problem.fit_intercept and not source.is_sparse:
        # Moments about a real row lose no digits to an offset, and are exactly 0 for a constant.
        shift = source.reduce(_heaviest_row, first)
    mean, variance = _moments_about(problem, shift)
    if not problem.fit_intercept:
        variance, mean = variance + mean * mean, np.zeros_like(mean)
    elif not source.is_sparse:
        shift, mean = shift + mean, 0.0 * mean
    elif (variance * least_offset**2 < mean * mean).any():
        is_full = source.reduce(stored_cells) == source.rows
        shift = np.where(is_full, source.reduce(_heaviest_row, first), 0.0)
        mean, variance = _moments_about(problem, shift)
    spread = np.sqrt(variance)
    varies = spread > 4.0 * EPSILON * np.abs(shift) + 1e-7 * np.abs(mean)
    scale = varies / np.where(varies, spread, 1.0)
    return Space(problem, np.where(varies, shift, shift + mean), scale, mean * scale)


def tame(space: Space) -> Space:
    """Scale by its bulk any column that owes its spread to a few cells, such as a code for missing.

    A classifier can put such a row far on the right side and then fit the others, whose cells
    would have lost their digits to a mean and a spread that the row had set.
    """
    problem = space.problem
    if problem.loss.scores_in_units_of_y or problem.source.columns > LARGEST_SIDE:
        return space
    sample = problem.source.sample(128).shard  # of all shards: one may be unlike the rest
    middle, spread = bulk_of_columns(sample.standardised(space.shift, space.scale))
    is_wild = spread < 1.0
    if not is_wild.any():
        return space
    moves = is_wild & (problem.fit_intercept and not problem.source.is_sparse)
    shift = space.shift + np.divide(middle, space.scale, out=np.zeros_like(middle), where=moves)
    scale = space.scale / spread
    return Space(problem, shift, scale, space.centre * ~is_wild, has_wild_cells=True)


def _moments_about(problem: Problem, shift: Array) -> tuple[Array, Array]:
    source = problem.source
    function = partial(_standardised, _moments, shift, np.ones(source.columns))
    mean, square = source.reduce(function) / source.total_weight
    is_ordinary = square.max() < 1e300 and square.min() > 1e-290
    if not (
        is_ordinary or (usable := (square < 1e300) & ((square > 1e-290) | (mean == 0.0))).all()
    ):
        source.confirm(False)
        raise ValueError(
            f"column {usable.argmin()} of X varies on a scale outside 1e-145 to 1e150, where its "
            "squares cannot be held; multiply it by a constant"
        )
    return mean, np.maximum(square - mean * mean, 0.0)


def _standardised(
    function: Callable[[Backend], T], shift: Array, scale: Array, shard: Backend
) -> T:
    return function(shard.standardised(shift, scale))


def _moments(shard: Backend) -> Array:
    return shard.column_moments(shard.data.weight)


def _heaviest_row(shard: Backend) -> Array:
    X, weight = shard.data.X, shard.data.weight
    row = 0 if weight is None else int(weight.argmax())
    cells: Array = X[row : row + 1].toarray()[0] if shard.layout == "sparse" else X[row]
    return cells.astype(np.float64)


def stored_cells(shard: Backend) -> Any:
    without_duplicates = shard.standardised(np.zeros(shard.columns), np.ones(shard.columns))
    return np.bincount(without_duplicates.data.X.indices, minlength=shard.columns)


def raw_space(problem: Problem) -> Space:
    """The data's own coordinates."""
    columns = problem.source.columns
    return Space(problem, np.zeros(columns), np.ones(columns), np.zeros(columns))
