"""Where one target's search stands, and the upkeep of its preconditioner."""

import math
from functools import partial

import numpy as np

from gdfast._solvers import costs, rows
from gdfast._solvers.curvature import Curvature
from gdfast._solvers.directions import Directions, directions_for
from gdfast._solvers.factors import Factor
from gdfast._solvers.line_search import Asking, Position
from gdfast._solvers.products import dot
from gdfast._solvers.recipes import Kind, Recipe
from gdfast._solvers.rows import Point
from gdfast._solvers.start import point_of
from gdfast._types import EPSILON, Array
from gdfast.losses import Huber, Logistic, Softmax


class Search:
    """Its generators yield weights, and are sent their objective (without l1) and gradient."""

    def __init__(
        self, curvature: Curvature, target: int, tol: float, polish: bool, memory: int
    ) -> None:
        self.curvature, self.space = curvature, curvature.space
        self.problem = curvature.space.problem
        self.target, self.tol = target, tol
        #: How far the loss's kink is smoothed at present.
        self.width = 0.0
        #: The latest step left much of its slope, so the curvature is fading along the way.
        self.falls_short = False
        self.outcome: str | None = None
        self.position = Position(np.zeros(0), math.inf, np.zeros(0))
        self.polish, self._memory = polish, memory
        self.l1 = np.tile(self.space.l1, self.problem.classes) if self.problem.l1 else None
        self.passes, self._stepping_cost, self._building_cost = 0, 0.0, 0.0
        self.typical_residual = math.inf
        self._directions: Directions | None = None
        self.recipe = curvature.recipes.first()
        self._built_at_value = math.inf
        #: The estimated gap before each step under the present factor.
        self.gaps: list[float] = []

    @property
    def point(self) -> Point:
        return point_of(self.problem, self.position.theta, self.target, self.width)

    @property
    def directions(self) -> Directions:
        assert self._directions is not None
        return self._directions

    @property
    def factor(self) -> Factor:
        return self.directions.factor

    @property
    def ceiling(self) -> float:
        """The true objective at the present weights is no higher."""
        if not isinstance(self.problem.loss, Huber):
            return self.position.value
        return self.position.value + 0.5 * self.point.shape * self.width

    @property
    def yardstick(self) -> float:
        """What `tol` is a share of. One wild target must not excuse a poor fit of the rest."""
        return min(self.position.value, self.typical_residual)

    @property
    def spent(self) -> float:
        """The cost of all the work so far."""
        return self._stepping_cost + self._building_cost

    @property
    def can_take_newton_steps(self) -> bool:
        """Whether a factor built here would hold the objective's true curvature."""
        is_smooth = not (self.curvature.is_constant or self.problem.loss.is_kinked)
        return is_smooth and self._is_whole

    @property
    def is_exact(self) -> bool:
        return self.curvature.is_constant and self._is_whole

    @property
    def _is_whole(self) -> bool:
        return self.recipe.rows == self.problem.source.rows and self.factor.is_complete

    def inherit(self, pilot: "Search") -> None:
        """Take the preconditioner and the smoothing from a search on a sample of the rows."""
        self.width, self.recipe = pilot.width, pilot.recipe
        self._directions = self.directions_under(pilot.factor)

    def directions_under(self, factor: Factor) -> Directions:
        return directions_for(factor, self._memory, self.problem.classes, self.l1)

    def refresh(self) -> None:
        """Build the preconditioner again, here."""
        previous = self._directions
        if previous is not None:
            self.recipe = self.next_recipe()
        self.recipe, factor = self.curvature.build(
            self.recipe, self.point, self.position.gradient, previous.factor if previous else None
        )
        self._building_cost += self.recipe.cost
        self._directions = self.directions_under(factor)
        if (
            previous
            and self.gaps
            and type(factor) is type(previous.factor)
            and not factor.is_complete
        ):
            self._directions.pairs = previous.pairs  # they know of correlations that it does not
        self._built_at_value, self.gaps = self.position.value, []

    def visit(self, theta: Array) -> Asking[Position]:
        self.passes += 1
        self._stepping_cost += self._cost_of_a_step()
        value, gradient = yield theta
        return Position(theta, value + self.l1_penalty(theta), gradient)

    def l1_penalty(self, theta: Array) -> float:
        return 0.0 if self.l1 is None else dot(self.l1, np.abs(theta))

    def arrive(self) -> Asking[None]:
        """Evaluate the present weights under the present loss."""
        inherited = self._directions is not None and not self.passes
        self.position = yield from self.visit(self.position.theta)
        is_finite = math.isfinite(
            self.position.value + dot(self.position.gradient, self.position.gradient)
        )
        self.problem.source.confirm(is_finite)
        if not is_finite:
            raise ValueError(
                "the loss overflows before the first step: y or offset is too large; rescale it"
            )
        self._built_at_value, self.gaps = self.position.value, []
        if not inherited:
            self.refresh()

    def rounding(self) -> tuple[float, float]:
        """The gap that rounding in the scores leaves, and the error of a value."""
        theta, value, _ = self.position
        size, curvature = math.sqrt(dot(theta, theta)), self.factor.curvature
        if self.problem.loss.scores_in_units_of_y:
            cancellation = 0.0
        else:
            size += 1.0
            cancellation = 16.0 * EPSILON * curvature * size
        gap = curvature * (16.0 * EPSILON * size) ** 2
        return gap, 1e-14 * abs(value) + 2.0 * math.sqrt(abs(value) * gap) + gap + cancellation

    def is_too_stale(self, wanted: float) -> bool:
        """Whether the curvature may have moved too far for the gap's estimate to be trusted."""
        if self.curvature.is_constant or not self.factor.is_complete:
            return False
        fall = self._built_at_value - self.position.value
        is_brisk = len(self.gaps) <= 6 and fall <= 0.02 * self.position.value and not self.width
        return fall > 30.0 * wanted and not is_brisk

    def _cost_of_a_step(self) -> float:
        cost = self.curvature.recipes.pass_cost
        if self.l1 is not None and self.recipe.kind >= Kind.DENSE:  # it factors the weights in use
            cost += 5.0 * costs.cholesky(int(np.count_nonzero(self.position.theta)))
        return cost

    def next_recipe(self) -> Recipe:
        in_use = int(np.count_nonzero(self.position.theta))
        # A working set that keeps growing should give way to the whole matrix.
        spent = self.spent if self.recipe.kind == Kind.WORKING_SET else self._stepping_cost
        return self.curvature.recipes.after(self.recipe, spent, in_use)

    def refresh_pays(self, gap: float, wanted: float) -> bool:
        if len(self.gaps) < 2:
            return False
        recipe, pass_cost = self.next_recipe(), self._cost_of_a_step()
        if recipe.kind == self.recipe.kind:
            fall = self._built_at_value - self.position.value
            is_whole = self.factor.is_complete or recipe.kind == Kind.WIDE
            enough = 0.0 if is_whole else 0.05 * self.position.value
            is_stale = self.curvature.follows_curvature(recipe) and fall > enough
            is_due = len(self.gaps) * pass_cost >= 0.5 * recipe.cost
            if not (is_due and (is_stale or recipe.improves_on(self.recipe))):
                return False
        span = max(min(len(self.gaps), 3), len(self.gaps) // 2)
        if not (gap < self.gaps[-span] < math.inf):
            return True
        passes_left = span * math.log(gap / wanted) / math.log(self.gaps[-span] / gap)
        return 0.5 * passes_left * pass_cost > recipe.cost

    def is_separated(self) -> bool:
        """With every row classified, longer weights are always better, and there is no optimum."""
        problem = self.problem
        if problem.is_penalised or not isinstance(problem.loss, (Logistic, Softmax)):
            return False
        # A row on the wrong side costs at least log 2, so most problems need no look at the rows.
        if self.position.value * problem.source.rows >= math.log(2.0):
            return False
        return not self.space.reduce(
            partial(rows.in_pieces, partial(rows.misclassified, point=self.point))
        )
