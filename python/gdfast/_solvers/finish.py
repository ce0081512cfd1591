"""Ends the search on a kinked loss with an exact solve, which also proves how close a fit is.

Smoothing alone can only estimate that, and it crawls where few rows hold the weights in place.
"""

import math
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from gdfast._solvers import nearest_rows, rows
from gdfast._solvers.interior import Stepping, without_pauses
from gdfast._solvers.kinked_rows import solve_rows
from gdfast._solvers.line_search import Asking
from gdfast._solvers.products import dot
from gdfast._solvers.rows import Point
from gdfast._solvers.search import Search
from gdfast._solvers.space import Space
from gdfast._types import EPSILON, Array

T = TypeVar("T")

#: A proof may cost so many nanoseconds, or as much as the search has.
_PROOF_COST = 2e8
#: A search with a looser `tol` only wants a start, or a scale.
_LOOSEST_TO_PROVE = 5e-3
#: Smoothing finds the scale of the residuals within so many passes, and mostly ends within so many.
_FIRST_PASSES, _USUAL_PASSES = 10, 60


class Fit(NamedTuple):
    theta: Array
    #: The true objective.
    value: float
    #: Without the penalty.
    loss: float
    #: The duality gap, if the weights are the optimum of the smoothed objective.
    smoothing_gap: float
    typical_residual: float
    rounding: float


class Finish:
    def __init__(self, search: Search) -> None:
        self._search, self._space = search, search.space
        self.first_size = residual_size(search.space, search.point)
        self.best = self._latest = Fit(np.zeros(0), math.inf, math.inf, math.inf, math.inf, 0.0)
        self._latest_width = self._lower_bound = 0.0
        self._plan = plan = nearest_rows.first_plan(self._space)
        self._needs_proof = search.tol <= _LOOSEST_TO_PROVE
        # Unpenalised hinge loss has optima without bound, and an interior point drifts along them.
        self._may_drift = search.problem.loss.is_classifier and not search.problem.is_penalised
        self._due_at = max(0.5 * plan.cost, _USUAL_PASSES * search.curvature.recipes.pass_cost)
        if self._may_drift:
            self._due_at *= 4.0
        elif plan.rows == search.problem.source.rows and self._needs_proof:
            # It needs no good start, so smoothing is only worth a try in case it ends soon.
            self._due_at = 0.0 if plan.cost <= _PROOF_COST else 0.2 * plan.cost
        self._is_exhausted = False

    @property
    def is_due(self) -> bool:
        return self._search.passes >= _FIRST_PASSES and self._search.spent >= self._due_at

    def attempt(self) -> Asking[bool]:
        """Whether the best fit is now within `tol`. The next attempt waits, and takes more rows."""
        search, plan = self._search, self._plan
        here = self.measure(search.position.theta)

        def allowed_gap(value: float) -> float:
            wanted = search.tol * min(value, here.typical_residual)
            return max((0.1 if plan.iterates else 1e-3) * wanted, 0.01 * here.rounding)

        reach = here.typical_residual if search.problem.loss.scores_in_units_of_y else 1.0
        near = nearest_rows.gather(self._space, search.point, plan, reach)
        steps = solve_rows(near, search.curvature.independent_weights(), allowed_gap)
        theta, bound = yield from self._follow(steps)
        self._lower_bound = max(self._lower_bound, bound)
        is_whole = plan.rows == search.problem.source.rows
        if (is_whole and not self._may_drift) or not self._is_proven():
            self.measure(search.curvature.least_norm(theta[None])[0])
        larger = nearest_rows.plan_for(self._space, 3 * plan.rows)
        self._is_exhausted = larger == plan or larger.cost == math.inf
        if not self._is_exhausted or plan.iterates:
            self._plan = larger
        wait = 4.0 if self._is_exhausted else 0.5
        self._due_at = max(2.0 * search.spent, wait * self._plan.cost)
        return self._is_proven()

    def prove(self) -> Asking[bool]:
        """Attempt with ever more rows, while that is affordable."""
        budget, self._is_exhausted = max(_PROOF_COST, self._search.spent), False
        if self.best.loss < 0.5 * self.best.value:  # where smoothing's estimate is least sure
            budget = max(budget, self._plan.cost if self._plan.cost < math.inf else 0.0)
        while self._needs_proof and not self._is_exhausted and self._plan.cost <= budget:
            budget -= self._plan.cost
            if self._is_proven() or (yield from self.attempt()):
                return True
        return False

    def _follow(self, steps: Stepping[T]) -> Asking[T]:
        """A step of a long solve counts as an epoch, since limits and callbacks act at those."""
        while self._plan.cost > _PROOF_COST:
            try:
                next(steps)
            except StopIteration as end:
                result: T = end.value
                return result
            yield from self._search.visit(self._search.position.theta)
        return without_pauses(steps)

    def measure(self, theta: Array) -> Fit:
        """Also keeps the best fit so far."""
        search, space, source = self._search, self._space, self._space.problem.source
        if theta is self._latest.theta and search.width == self._latest_width:
            return self._latest
        self._latest_width = search.width
        point = search.point._replace(theta=theta[None])
        function = partial(rows.in_pieces, partial(nearest_rows.loss_and_gap, point=point))
        loss, gap = space.reduce(function) / source.total_weight
        value = loss + search.l1_penalty(theta) + dot(space.l2 * theta, theta)
        typical = math.inf
        if point.loss.scores_in_units_of_y:
            size = residual_size(space, point, exact_share=len(theta) / source.rows)
            typical = max(size, 1e-4 * self.first_size)
        rounding = 64.0 * EPSILON * math.sqrt(dot(theta, theta))
        self._latest = Fit(theta, value, loss, gap, typical, rounding)
        # The sum hides changes smaller than its own rounding, and the later fit is the closer one.
        if value <= (1.0 + 1e-14) * self.best.value:
            self.best = self._latest
        return self._latest

    def _is_proven(self) -> bool:
        _, value, _, _, typical_residual, rounding = self.best
        wanted = self._search.tol * min(value, typical_residual)
        return value - self._lower_bound <= max(0.9 * wanted, rounding, 1e-14 * value)


def residual_size(space: Space, point: Point, exact_share: float = 0.0) -> float:
    return rows.typical_size(space.thinned(partial(rows.residuals, point=point)), exact_share)
