"""One target's descent on a smooth objective: L-BFGS, under a preconditioner that improves."""

import math
from functools import partial

import numpy as np

from gdfast._solvers import costs, rows
from gdfast._solvers.curvature import Curvature
from gdfast._solvers.directions import Directions, Step, directions_for, dot
from gdfast._solvers.factors import Factor
from gdfast._solvers.line_search import Asking, Position, line_search
from gdfast._solvers.recipes import Kind, Recipe
from gdfast._solvers.rows import Point
from gdfast._solvers.start import point_of
from gdfast._types import EPSILON, Array
from gdfast.losses import Huber, Logistic, Softmax

#: A sampled Hessian can make the gap look this many times smaller than it is.
_SAFETY = 3.0
#: No objective is negative, so a slope that promises this many times its value cannot last.
_MOST_PROMISE = 100.0
_MOST_POLISHING_STEPS, _SLOW_STEPS = 10, 40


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
        self._polish, self._memory = polish, memory
        self.l1 = np.tile(self.space.l1, self.problem.classes) if self.problem.l1 else None
        self.passes, self._stepping_cost, self._building_cost = 0, 0.0, 0.0
        self.typical_residual = math.inf
        self._directions: Directions | None = None
        self.recipe = curvature.recipes.first()
        self._built_at_value, self._gaps = math.inf, list[float]()

    @property
    def point(self) -> Point:
        return point_of(self.problem, self.position.theta, self.target, self.width)

    @property
    def factor(self) -> Factor:
        assert self._directions is not None
        return self._directions.factor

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
    def _is_exact(self) -> bool:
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
            self.recipe = self._next_recipe()
        self.recipe, factor = self.curvature.build(
            self.recipe, self.point, self.position.gradient, previous.factor if previous else None
        )
        self._building_cost += self.recipe.cost
        self._directions = self.directions_under(factor)
        if (
            previous
            and self._gaps
            and type(factor) is type(previous.factor)
            and not factor.is_complete
        ):
            self._directions.pairs = previous.pairs  # they know of correlations that it does not
        self._built_at_value, self._gaps = self.position.value, []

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
        self._built_at_value, self._gaps = self.position.value, []
        if not inherited:
            self.refresh()

    def descend(self, allowed_gap: float | None = None, may_give_up: bool = False) -> Asking[str]:
        """To the optimum of a smooth objective: within `allowed_gap`, or else `tol`.

        It gives up as "slow" where Newton's method should have been done long ago.
        """
        falls: list[float] = []
        length, polished = 1.0, 0
        while not self.is_separated():
            assert self._directions is not None
            start = self.position
            if self._gaps and self._directions.is_outgrown(start.gradient):
                self.refresh()
            step = self._directions.propose(start.theta, start.gradient)
            rounding, noise = self.rounding()
            # A sum over many columns can round worse than that. An exact fit then stands still.
            if start.value <= 1e8 * rounding and len(falls) >= 5 and sum(falls[-5:]) <= start.value:
                return "converged"
            is_noise = start.value <= min(noise, 16.0 * EPSILON * self.factor.curvature)
            if is_noise and len(falls) >= _SLOW_STEPS:
                return "converged"  # zero counts, fitted ever more exactly
            gap = _SAFETY * step.gap
            if not self.factor.is_complete and gap > rounding:
                gap = max(gap, _SAFETY * _fall_to_come(falls), self._gap_along_kinks())
            gap = min(gap, start.value)
            wanted = max(allowed_gap or self._margin() * self.tol * start.value, rounding)
            if gap <= wanted:
                if not polished and self._is_too_stale(wanted):
                    self.refresh()
                    continue
                if not self._wants_polish(step, gap, rounding, polished, allowed_gap is None):
                    return "converged"
                polished += 1
            elif may_give_up and len(falls) >= _SLOW_STEPS and self.can_take_newton_steps:
                return "slow"
            elif self._refresh_pays(gap, wanted):
                self.refresh()
                continue

            self._gaps.append(gap)
            is_quadratic = self.curvature.is_constant and self.l1 is None and not self._is_exact
            if -length * step.slope > _MOST_PROMISE * max(start.value, noise) and not is_quadratic:
                length = _MOST_PROMISE * max(start.value, noise) / -step.slope
            end = yield from line_search(self.visit, start, step, noise, length, is_quadratic)
            if end is None:
                if polished or min(_SAFETY * step.gap, gap) <= max(wanted, noise):
                    return "converged"
                if self.can_take_newton_steps and step.gap <= wanted:
                    self.falls_short = True  # so that those steps confirm it
                    return "converged"
                is_fresh = len(self._gaps) == 1 and not self._directions.pairs
                if is_fresh and not self._next_recipe().improves_on(self.recipe):
                    return "stalled"
                self._gaps = []
                self.refresh()
                continue
            change = end.gradient - start.gradient
            if not self._is_exact:  # an exact Hessian could only learn rounding errors
                self._directions.learn(end.theta - start.theta, change)
            slope_left = 1.0 + dot(change, step.direction) / step.slope
            self.falls_short = slope_left > 0.25
            length = 4.0 * length if slope_left > 0.999 and self.l1 is None else 1.0
            falls.append(start.value - end.value)
            self.position = end
        return "separable"

    def _margin(self) -> float:
        """A wild cell hides part of the gap, and only Newton's steps can look for that part."""
        is_hidden = self.space.has_wild_cells and not self.can_take_newton_steps
        return 1e-3 if is_hidden else 1.0

    def _gap_along_kinks(self) -> float:
        """Along the kinks only l2 curves the objective, which a diagonal cannot know."""
        problem = self.problem
        if not (problem.loss.is_kinked and problem.l2) or problem.l1:
            return 0.0
        active = self.space.l2 > 0.0
        gradient = self.position.gradient[active]
        # A bound. Each stage is solved 50 times closer than the result needs, which this undoes.
        return dot(gradient, gradient / self.space.l2[active]) / (4.0 * 50.0)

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

    def _wants_polish(
        self, step: Step, gap: float, rounding: float, done: int, is_last: bool
    ) -> bool:
        """Whether to go on though `tol` is met."""
        if done >= _MOST_POLISHING_STEPS or not is_last:
            return False
        theta, value, _ = self.position
        if self.l1 is not None and ((theta + step.direction == 0.0) & (theta != 0.0)).any():
            return True
        if self.l1 is not None and self._is_exact:  # its step was exact
            return False
        if not (self._polish or value < 1e-9 * self.factor.curvature * dot(theta, theta)):
            return False
        gaining = done < 2 or len(self._gaps) < 2 or gap < 0.1 * self._gaps[-2]
        return gaining and gap > max(1e-26 * value, 1e-4 * rounding)

    def _is_too_stale(self, wanted: float) -> bool:
        """Whether the curvature may have moved too far for the gap's estimate to be trusted."""
        if self.curvature.is_constant or not self.factor.is_complete:
            return False
        fall = self._built_at_value - self.position.value
        is_brisk = len(self._gaps) <= 6 and fall <= 0.02 * self.position.value and not self.width
        return fall > 30.0 * wanted and not is_brisk

    def _cost_of_a_step(self) -> float:
        cost = self.curvature.recipes.pass_cost
        if self.l1 is not None and self.recipe.kind >= Kind.DENSE:  # it factors the weights in use
            cost += 5.0 * costs.cholesky(int(np.count_nonzero(self.position.theta)))
        return cost

    def _next_recipe(self) -> Recipe:
        in_use = int(np.count_nonzero(self.position.theta))
        return self.curvature.recipes.after(self.recipe, self._stepping_cost, in_use)

    def _refresh_pays(self, gap: float, wanted: float) -> bool:
        if len(self._gaps) < 2:
            return False
        recipe, pass_cost = self._next_recipe(), self._cost_of_a_step()
        if recipe.kind == self.recipe.kind:
            fall = self._built_at_value - self.position.value
            is_whole = self.factor.is_complete or recipe.kind == Kind.WIDE
            enough = 0.0 if is_whole else 0.05 * self.position.value
            is_stale = self.curvature.follows_curvature(recipe) and fall > enough
            is_due = len(self._gaps) * pass_cost >= 0.5 * recipe.cost
            if not (is_due and (is_stale or recipe.improves_on(self.recipe))):
                return False
        span = max(min(len(self._gaps), 3), len(self._gaps) // 2)
        if not (gap < self._gaps[-span] < math.inf):
            return True
        passes_left = span * math.log(gap / wanted) / math.log(self._gaps[-span] / gap)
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


def _fall_to_come(falls: list[float]) -> float:
    """Extends the recent falls of the objective as a geometric series."""
    span = max(2, len(falls) // 5)
    if len(falls) < 2 * span:
        return math.inf
    recent, earlier = sum(falls[-span:]), sum(falls[-2 * span : -span])
    ratio = min(recent / earlier, 0.9) if earlier > 0.0 else 0.9
    # A long run has not been falling steadily, whatever its last steps did.
    return recent * max(ratio / (1.0 - ratio), min(0.05 * span**2, 1.0))
