"""Ends the search on a kinked loss with an exact solve, which also proves how close a fit is.

Smoothing alone can only estimate that, and it crawls where few rows hold the weights in place.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from gdfast._solvers import nearest_rows, rows
from gdfast._solvers.directions import dot
from gdfast._solvers.kinked_rows import solve_rows
from gdfast._solvers.rows import Point
from gdfast._solvers.search import Search
from gdfast._solvers.space import Space
from gdfast._types import EPSILON, Array

#: A proof may cost so many nanoseconds, or as much as the search has.
_PROOF_COST = 2e8
#: A search with a looser `tol` only wants a start, or a scale.
_LOOSEST_TO_PROVE = 5e-3
#: Smoothing gives a good start in the first few passes, and mostly ends within the second number.
_FIRST_PASSES, _USUAL_PASSES = 5, 60


class Fit(NamedTuple):
    theta: Array
    #: The true objective.
    value: float
    #: The duality gap, if the weights are the optimum of the smoothed objective.
    smoothing_gap: float
    typical_residual: float
    rounding: float


class Finish:
    def __init__(self, search: Search) -> None:
        self._search, self._space = search, search.space
        self.first_size = residual_size(search.space, search.point)
        self.best = self._latest = Fit(np.zeros(0), math.inf, math.inf, math.inf, 0.0)
        self._lower_bound = 0.0
        self._count = nearest_rows.fewest_rows(self._space)
        self._cost = nearest_rows.cost_of(self._space, self._count)
        self._needs_proof = search.tol <= _LOOSEST_TO_PROVE
        # Unpenalised hinge loss has optima without bound, and an interior point drifts along them.
        self._may_drift = search.problem.loss.is_classifier and not search.problem.is_penalised
        self._due_at = max(0.5 * self._cost, _USUAL_PASSES * search.curvature.recipes.pass_cost)
        if self._may_drift:
            self._due_at *= 4.0
        elif self._count == search.problem.source.rows:
            is_cheap = self._needs_proof and self._cost <= _PROOF_COST
            self._due_at = 0.0 if is_cheap else 0.5 * self._cost

    @property
    def is_due(self) -> bool:
        return self._search.passes >= _FIRST_PASSES and self._search.spent >= self._due_at

    def attempt(self) -> bool:
        """Whether the best fit is now within `tol`. The next attempt waits, and takes more rows."""
        search, all_rows = self._search, self._search.problem.source.rows
        here = self.measure(search.position.theta)

        def allowed_gap(value: float) -> float:
            return max(1e-3 * search.tol * min(value, here.typical_residual), 0.01 * here.rounding)

        near = nearest_rows.kinked_rows_near(self._space, search.point, self._count)
        theta, bound = solve_rows(near, search.curvature.independent_weights(), allowed_gap)
        self._lower_bound = max(self._lower_bound, bound)
        if not (self._may_drift and self._is_proven()):
            self.measure(search.curvature.least_norm(theta[None])[0])
        was_whole, self._count = self._count == all_rows, min(3 * self._count, all_rows)
        if (cost := nearest_rows.cost_of(self._space, self._count)) == math.inf:
            self._count, cost = len(near.residuals), self._cost
        self._cost = cost
        self._due_at = max(2.0 * search.spent, (4.0 if was_whole else 1.0) * cost)
        return self._is_proven()

    def prove(self) -> bool:
        """Attempt with ever more rows, while that is affordable."""
        budget, count = max(_PROOF_COST, self._search.spent), 0
        while self._needs_proof and count < self._count and self._cost <= budget:
            budget, count = budget - self._cost, self._count
            if self._is_proven() or self.attempt():
                return True
        return False

    def measure(self, theta: Array) -> Fit:
        """Also keeps the best fit so far."""
        if theta is self._latest.theta:
            return self._latest
        search, space, source = self._search, self._space, self._space.problem.source
        point = search.point._replace(theta=theta[None])
        function = partial(rows.in_pieces, partial(rows.kink_sums, point=point))
        loss, gap = space.reduce(function) / source.total_weight
        value = loss + search.l1_penalty(theta) + dot(space.l2 * theta, theta)
        typical = math.inf
        if point.loss.scores_in_units_of_y:
            size = residual_size(space, point, exact_share=len(theta) / source.rows)
            typical = max(size, 1e-4 * self.first_size)
        rounding = 64.0 * EPSILON * math.sqrt(dot(theta, theta))
        self._latest = Fit(theta, value, gap, typical, rounding)
        # The sum hides changes smaller than its own rounding, and the later fit is the closer one.
        if value <= (1.0 + 1e-14) * self.best.value:
            self.best = self._latest
        return self._latest

    def _is_proven(self) -> bool:
        _, value, _, typical_residual, rounding = self.best
        wanted = self._search.tol * min(value, typical_residual)
        return value - self._lower_bound <= max(0.9 * wanted, rounding, 1e-14 * value)


def residual_size(space: Space, point: Point, exact_share: float = 0.0) -> float:
    return rows.typical_size(space.thinned(partial(rows.residuals, point=point)), exact_share)
