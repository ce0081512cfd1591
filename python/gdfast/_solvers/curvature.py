"""Builds the preconditioner that a recipe names, and keeps what builds have found out."""

from functools import cached_property

import numpy as np
from scipy.linalg import qr

from gdfast._solvers import coupled, hessians, wide, working_set
from gdfast._solvers.factors import ByClass, Cholesky, Factor, Hessian, Truncated
from gdfast._solvers.recipes import Kind, Recipe, Recipes
from gdfast._solvers.rows import Point, curved_rows
from gdfast._solvers.space import Space
from gdfast._types import Array, Indices
from gdfast.losses import Squared


class Curvature:
    """Shared by a problem's targets."""

    def __init__(self, space: Space) -> None:
        self.space, self.recipes = space, Recipes(space.problem)
        self.is_constant = isinstance(space.problem.loss, Squared)
        #: Directions that change no score, once some factor has found them.
        self.null_space: Array | None = None
        self._built: tuple[Recipe, Factor] | None = None

    def build(
        self, recipe: Recipe, point: Point, gradient: Array, previous: Factor | None = None
    ) -> tuple[Recipe, Factor]:
        """The recipe comes back with more rows if the sample proved too small."""
        if recipe.kind == Kind.WORKING_SET:
            return recipe, working_set.hessian(self.space, point, gradient, previous)
        if self.is_constant and self._built and not recipe.improves_on(self._built[0]):
            return self._built
        factor = self._build(recipe, point)
        if factor is None:
            return self.build(self.recipes.on_all_rows(recipe.kind), point, gradient)
        self._built = recipe, factor
        return self._built

    def follows_curvature(self, recipe: Recipe) -> bool:
        """Whether building it again at other weights would give another factor.

        Rescaling an unpenalised diagonal would choose another of several tied optima.
        """
        fixed = recipe.kind == Kind.DIAGONAL and not self.space.problem.is_penalised
        return not (self.is_constant or fixed)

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
            whole = coupled.softmax_hessian(space, point, fraction)
            return Hessian(*whole) if problem.l1 else Cholesky(*whole, ridge=1e-12)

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
        self.recipes.has_row_products = True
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
