"""Chooses a preconditioner: the best one that costs no more than the work done so far.

An easy problem never pays for a costly factor, and a hard one at most doubles its time by
waiting for it.
"""

from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from gdfast._solvers import costs, hessians, wide
from gdfast._solvers.costs import LARGEST_SIDE
from gdfast._solvers.factors import ByClass, Cholesky, Factor, Hessian, Truncated
from gdfast._solvers.rows import Point, curved_rows
from gdfast._solvers.space import Space
from gdfast._source import InMemory
from gdfast._types import Array, Indices
from gdfast.losses import Squared

#: What the first preconditioner may cost: so many passes, or so many nanoseconds.
_FIRST_PASSES, _FIRST_COST = 40, 5e6
#: Up to here, weighing the choices would cost more than any of them.
_SMALL_CELLS = 50_000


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


class Curvature:
    """Shared by a problem's targets."""

    def __init__(self, space: Space) -> None:
        self.space = space
        problem = space.problem
        self.is_constant = isinstance(problem.loss, Squared)
        #: Directions that change no score, once some factor has found them.
        self.null_space: Array | None = None
        weights = problem.classes * (problem.source.columns + 1)
        self.pass_cost = costs.one_pass(problem.source, problem.classes) + 60.0 * weights + 6e4
        self._built: tuple[Recipe, Factor] | None = None

    def first_recipe(self) -> Recipe:
        def is_worth_it(recipe: Recipe) -> bool:
            # Wide data is mostly easy, and classes only couple as they separate.
            is_late = recipe.kind in (Kind.WIDE, Kind.COUPLED) and not self.space.problem.l1
            return recipe.cost <= max(_FIRST_COST, 0 if is_late else _FIRST_PASSES * self.pass_cost)

        source = self.space.problem.source
        if (
            self.space.problem.classes == 1
            and source.columns < source.rows
            and source.cells <= _SMALL_CELLS
            and not source.is_sparse
        ):
            return self._sampled(Kind.DENSE, source.rows)
        diagonal, *others = self._recipes(0.0, 0)
        return max(filter(is_worth_it, others), default=diagonal)

    def recipe(self, current: Recipe, spent: float, in_use: int) -> Recipe:
        """`in_use` counts the coefficients that are not zero."""
        best = max(
            r for r in self._recipes(spent, in_use) if r.cost <= spent or r.kind <= current.kind
        )
        has_grown = best.rows >= min(2 * current.rows, self.space.problem.source.rows)
        return (
            best if best.kind != current.kind or has_grown or best.rows == current.rows else current
        )

    def build(self, recipe: Recipe, point: Point, gradient: Array) -> tuple[Recipe, Factor]:
        """The recipe comes back with more rows if the sample proved too small."""
        if recipe.kind == Kind.WORKING_SET:
            return recipe, hessians.working_set(self.space, point, gradient)
        if self.is_constant and self._built and not recipe.improves_on(self._built[0]):
            return self._built
        factor = self._build(recipe, point)
        if factor is None:
            return self.build(
                self._sampled(recipe.kind, self.space.problem.source.rows), point, gradient
            )
        self._built = recipe, factor
        return self._built

    def follows_curvature(self, recipe: Recipe) -> bool:
        """Whether building it again at other weights would give another factor.

        Rescaling an unpenalised diagonal would choose another of several tied optima.
        """
        fixed = recipe.kind == Kind.DIAGONAL and not self.space.problem.is_penalised
        return not (self.is_constant or fixed)

    def _recipes(self, spent: float, in_use: int) -> list[Recipe]:
        problem = self.space.problem
        source, classes = problem.source, problem.classes
        side = source.columns + 1
        recipes = [self._sampled(Kind.DIAGONAL, source.rows)]
        is_wide = source.rows < side and side > 200 and classes == 1
        if (
            problem.l1
            and classes == 1
            and (size := min(hessians.working_set_size(in_use), side)) <= LARGEST_SIDE
        ):
            # It is built several times over as the set settles.
            picking = (12.0 if source.is_sparse else 3.0) * costs.one_pass(source)
            cost = 4.0 * (picking + costs.gram(source.rows, size) + 10.0 * costs.cholesky(size))
            if cost <= max(spent, 400.0 * self.pass_cost, 2e9):
                recipes.append(Recipe(Kind.WORKING_SET, source.rows, cost))
        if (
            is_wide
            and not problem.l1
            and source.rows <= LARGEST_SIDE
            and isinstance(source, InMemory)
        ):
            recipes.append(self._sampled(Kind.WIDE, source.rows))
        is_wide = is_wide and isinstance(source, InMemory)  # shards have no rows × rows matrix
        kinds = [] if is_wide or classes * side * side > LARGEST_SIDE**2 else [Kind.DENSE]
        if classes > 1:
            kinds = ([] if problem.l1 else kinds) + [Kind.COUPLED] * (
                classes * side <= LARGEST_SIDE
            )
        for kind in kinds:
            width = side * (classes if kind == Kind.COUPLED else 1)
            copies = classes if kind == Kind.DENSE else 1
            # More rows mean fewer passes, so spend a few passes' worth even at the start.
            affordable = max(3.0 * self.pass_cost, 0.5 * spent) / (copies * costs.gram(1, width))
            wanted = max(4 * width, 2000, int(affordable))
            recipes.append(self._sampled(kind, wanted if 2 * wanted < source.rows else source.rows))
        return recipes

    def _sampled(self, kind: Kind, rows: int) -> Recipe:
        source, classes = self.space.problem.source, self.space.problem.classes
        side = source.columns + 1
        cost = 1e5 + (
            0.0 if self.is_constant else 0.5 * self.pass_cost + 15.0 * source.rows * classes
        )
        if kind == Kind.DIAGONAL:
            cost += 2.0 * classes * costs.one_pass(source)
        elif kind == Kind.WIDE:
            cost += 3.0 * costs.cholesky(rows) + costs.one_pass(source)
            if "_row_products" not in vars(self):
                cost += 0.013 * rows * source.cells * (20 if source.is_sparse else 1)
        else:
            cost += classes * (costs.gram(rows, side) + costs.cholesky(side) + 3e4)
            cost += (rows < source.rows) * (costs.one_pass(source) + 15.0 * source.rows)
            if kind == Kind.COUPLED:
                cost += 1.5 * costs.gram(rows, classes * side) + 3.0 * costs.cholesky(
                    classes * side
                )
        return Recipe(kind, rows, cost)

    def _build(self, recipe: Recipe, point: Point) -> Factor | None:
        space, problem = self.space, self.space.problem
        fraction = recipe.rows / problem.source.rows
        if recipe.kind == Kind.DIAGONAL:
            moved = bool(point.theta[:, :-1].any())
            return hessians.diagonal(space, point, moved and self.follows_curvature(recipe))
        if recipe.kind == Kind.WIDE:
            shard = space.reduce(lambda shard: shard)
            row_weights = curved_rows(shard, point).of_class(0, shard.rows)
            return wide.Wide(
                space, shard, self._row_products, row_weights / problem.source.total_weight
            )
        if recipe.kind == Kind.COUPLED:
            coupled = hessians.softmax_hessian(space, point, fraction)
            return Hessian(*coupled) if problem.l1 else Cholesky(*coupled, ridge=1e-12)

        matrices, curvatures = hessians.class_hessians(space, point, fraction)
        if problem.l1:
            return Hessian(matrices[0], curvatures[0])
        factors = []
        for c, (hessian, curvature) in enumerate(zip(matrices, curvatures, strict=True)):
            if self.null_space is not None:
                hessian[:-1, :-1] += curvature * self.null_space[:-1] @ self.null_space[:-1].T
            factor = hessians.factorise(space, point, fraction, c, hessian, curvature)
            if isinstance(factor, Truncated) and factor.null_space is not None:
                if hessians.is_null_on_all_rows(space, factor.null_space):
                    self.null_space = factor.null_space
                elif fraction < 1.0:
                    return None
            factors.append(factor)
        return factors[0] if len(factors) == 1 else ByClass(factors)

    @cached_property
    def _row_products(self) -> Array:
        return self.space.reduce(lambda shard: wide.row_products(shard, wide.ridge_of(self.space)))

    def least_norm(self, theta: Array) -> Array:
        """Of all the weights that give the same scores. `theta` has a row a class."""
        if self.null_space is None:
            return theta
        projected: Array = theta - np.dot(theta[:, :-1] @ self.null_space[:-1], self.null_space.T)
        return projected

    def independent_weights(self) -> Indices:
        """Enough of them to give any scores that all of them can."""
        is_needed = self.space.active.copy()
        if self.null_space is not None:
            order = qr(self.null_space[:-1].T, mode="r", pivoting=True)[1]
            is_needed[order[: self.null_space.shape[1]]] = False
        return np.flatnonzero(is_needed)
