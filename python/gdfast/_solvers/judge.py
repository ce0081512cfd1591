"""The `tol` test for the first-order optimizers.

It runs the default solver, only as far as it takes to tell whether a run is within `tol`. For
squared loss the first step of that is the textbook estimate ``gᵀ H⁻¹ g / 2``; unlike that
estimate, it stays honest under kinks, l1 and changing curvature.
"""

from functools import cached_property, partial

from gdfast._problem import Problem
from gdfast._solvers import rows
from gdfast._solvers.optimum import Searches, default_tol, start_searches
from gdfast._solvers.search import Search
from gdfast._solvers.start import null_weights, point_of
from gdfast._types import Array


class Judge:
    def __init__(self, problem: Problem, tol: float) -> None:
        self._problem, self._tol = problem, tol

    @cached_property
    def _searches(self) -> Searches:
        # A loose search can stop on a plateau, and its last digits take few passes.
        tol = min(0.05 * self._tol, default_tol(self._problem))
        return start_searches(self._problem, self._problem.zeros(), tol)

    @cached_property
    def _null_objectives(self) -> Array:
        return self._problem.by_target(
            self._problem.loss_of_intercepts(null_weights(self._problem)[:, -1])
        )

    @property
    def best_weights(self) -> Array:
        return self._searches.space.to_raw(self._searches.theta)

    def verdict(self, values: Array) -> str | None:
        """Given each target's objective: "converged", None, or "separable" of the data."""
        searches = self._searches
        while searches.outcome != "separable":
            if not all(map(self._may_be_close, values, self._null_objectives, searches.each)):
                return None
            if searches.outcome:
                return "converged"
            searches.take_pass()
        return "separable"

    def separates(self, weights: Array) -> bool:
        function = partial(rows.misclassified, point=point_of(self._problem, weights, 0))
        return not self._problem.source.reduce(partial(rows.in_pieces, function))

    def _may_be_close(self, value: float, null: float, search: Search) -> bool:
        # No gap is a small share of an exact fit, so there the null model is the measure.
        may_be_exact = search.outcome is None or search.position.value <= 1e-12 * null
        if may_be_exact and value <= max(self._tol**2, 1e-24) * null:
            return True
        return value - search.ceiling <= 0.95 * self._tol * search.yardstick
