"""Chooses a preconditioner: the best one that costs no more than the work done so far.

An easy problem never pays for a costly factor, and a hard one at most doubles its time by
waiting for it.
"""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from gdfast._problem import Problem
from gdfast._solvers import costs, working_set
from gdfast._solvers.costs import LARGEST_SIDE
from gdfast._sources.base import InMemory
from gdfast.losses import Squared

#: What the first preconditioner may cost: so many passes, or so many nanoseconds.
_FIRST_PASSES, _FIRST_COST = 40, 5e6
#: The same for a working set, whose alternative is slow.
_WORKING_SET_PASSES, _WORKING_SET_COST = 400, 2e9


class Kind(IntEnum):
    DIAGONAL = 0
    #: Rows × rows, for wide data.
    WIDE = 1
    #: For l1: the columns in use, and some that may join them.
    WORKING_SET = 2
    #: Columns × columns, for each class.
    DENSE = 3
    #: One matrix over all the classes of a softmax.
    COUPLED = 4


class Recipe(NamedTuple):
    kind: Kind
    rows: int
    cost: float

    def improves_on(self, other: "Recipe") -> bool:
        return self.kind > other.kind or (self.kind == other.kind and self.rows > other.rows)


class Recipes:
    """The preconditioners that a problem allows, and their costs in nanoseconds."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._source = problem, problem.source
        self._side = problem.source.columns + 1
        weights = problem.classes * self._side
        self.pass_cost = costs.one_pass(problem.source, problem.classes) + 60.0 * weights + 6e4
        #: The costly part of `Kind.WIDE`, which is built only once.
        self.has_row_products = False

    def first(self) -> Recipe:
        def is_worth_it(recipe: Recipe) -> bool:
            # Wide data is mostly easy, and classes only couple as they separate.
            is_late = recipe.kind in (Kind.WIDE, Kind.COUPLED) and not self._problem.l1
            budget = max(_FIRST_COST, 0.0 if is_late else _FIRST_PASSES * self.pass_cost)
            return recipe.cost <= budget or recipe.kind == Kind.DIAGONAL

        return next(filter(is_worth_it, self._best_first(0.0, 0)))

    def after(self, current: Recipe, spent: float, in_use: int) -> Recipe:
        """`in_use` counts the coefficients that are not zero."""
        choices = self._best_first(spent, in_use)
        best = next(each for each in choices if each.cost <= spent or each.kind <= current.kind)
        has_grown = best.rows >= min(2 * current.rows, self._source.rows)
        is_news = best.kind != current.kind or has_grown or best.rows == current.rows
        return best if is_news else current

    def on_all_rows(self, kind: Kind) -> Recipe:
        return self._priced(kind, self._source.rows)

    def _best_first(self, spent: float, in_use: int) -> Iterator[Recipe]:
        source, side = self._source, self._side
        classes, has_l1 = self._problem.classes, self._problem.l1 > 0.0
        # Shards have no rows × rows matrix.
        is_wide = max(source.rows, 200) < side and classes == 1 and isinstance(source, InMemory)
        if classes > 1 and classes * side <= LARGEST_SIDE:
            yield self._sampled(Kind.COUPLED, spent)
        if not (is_wide or (has_l1 and classes > 1)) and classes * side**2 <= LARGEST_SIDE**2:
            yield self._sampled(Kind.DENSE, spent)
        if has_l1 and (classes == 1 or source.rows < side):
            yield from self._working_set(spent, in_use)
        if is_wide and not has_l1 and source.rows <= LARGEST_SIDE:
            yield self.on_all_rows(Kind.WIDE)
        yield self.on_all_rows(Kind.DIAGONAL)

    def _working_set(self, spent: float, in_use: int) -> Iterator[Recipe]:
        source = self._source
        size = working_set.size_for(in_use, working_set.free_scores(self._problem))
        size = min(size, self._problem.classes * self._side)
        picking = (12.0 if source.is_sparse else 3.0) * costs.one_pass(source)
        # It is built several times over as the set settles.
        cost = 4.0 * (
            picking + costs.gram_of_data(source, source.rows, size) + 10.0 * costs.cholesky(size)
        )
        budget = max(spent, _WORKING_SET_PASSES * self.pass_cost, _WORKING_SET_COST)
        if 10 * source.cells < source.rows * source.columns:  # such columns are seldom correlated
            budget = max(spent, 0.05 * budget)
        if size <= LARGEST_SIDE and cost <= budget:
            yield Recipe(Kind.WORKING_SET, source.rows, cost)

    def _sampled(self, kind: Kind, spent: float) -> Recipe:
        classes, rows = self._problem.classes, self._source.rows
        width, copies = (classes * self._side, 1) if kind == Kind.COUPLED else (self._side, classes)
        # More rows mean fewer steps, so spend a few steps' worth even at the start.
        a_row = copies * costs.gram_of_data(self._source, rows, width) / rows
        factorises = self._problem.l1 and kind == Kind.DENSE
        a_step = self.pass_cost + (2.5 * costs.cholesky(width) if factorises else 0.0)
        affordable = max(3.0 * a_step, 0.5 * spent) / a_row
        wanted = max(4 * width, 2000, int(affordable))
        return self._priced(kind, wanted if 2 * wanted < rows else rows)

    def _priced(self, kind: Kind, rows: int) -> Recipe:
        source, side, classes = self._source, self._side, self._problem.classes
        cost = 1e5
        if not isinstance(self._problem.loss, Squared):  # each row's curvature
            cost += 0.5 * self.pass_cost + costs.row_by_row(source, classes)
        if kind == Kind.DIAGONAL:
            cost += 2.0 * classes * costs.one_pass(source)
        elif kind == Kind.WIDE:
            cost += 3.0 * costs.cholesky(rows) + costs.one_pass(source)
            if not self.has_row_products:
                cost += 0.013 * rows * source.cells * (20 if source.is_sparse else 1)
        else:
            cost += classes * (costs.gram_of_data(source, rows, side) + costs.cholesky(side) + 3e4)
            cost += (rows < source.rows) * (costs.one_pass(source) + costs.row_by_row(source))
        if kind == Kind.COUPLED:
            cost += 1.5 * costs.gram_of_data(source, rows, classes * side) + 3.0 * costs.cholesky(
                classes * side
            )
        return Recipe(kind, rows, cost)
