"""Takes a search to the true optimum, through the smooth objectives that lead there."""

import math
from functools import partial

from gdfast._solvers import rows
from gdfast._solvers.directions import dot
from gdfast._solvers.line_search import Asking, Position, line_search
from gdfast._solvers.search import Search
from gdfast._types import EPSILON, Array
from gdfast.losses import Huber

_MOST_RELEASES = 20


def solve(search: Search, start: Array) -> Asking[None]:
    """Sets the search's `outcome` when it is done."""
    search.position = Position(start, math.inf, start)
    if search.problem.loss.is_kinked:
        outcome = yield from _sharpen_kink(search)
    elif isinstance(search.problem.loss, Huber):
        outcome = yield from _sharpen_corner(search)
    else:
        outcome = yield from _settle(search)
    theta = search.curvature.least_norm(search.point.theta)
    search.position = search.position._replace(theta=theta.ravel())
    search.outcome = outcome


def _sharpen_corner(search: Search) -> Asking[str]:
    """Huber loss is as good as kinked while the residuals are far larger than delta."""
    delta = search.point.shape
    search.width = search.width or _residual_size(search)
    while search.width > 10.0 * delta:
        yield from _settle(search, 0.01 * delta * search.width)
        search.width *= 0.1
    search.width = 0.0
    return (yield from _settle(search))


def _sharpen_kink(search: Search) -> Asking[str]:
    """Smooth the kink over a width that shrinks tenfold a stage, until the duality gap is small."""
    space, source = search.space, search.problem.source
    first_size = _residual_size(search)
    search.width = search.width or first_size or 1.0
    allowed = 0.003 * search.width
    while True:
        outcome = yield from _settle(search, allowed)
        function = partial(rows.kink_sums, point=search.point)
        loss, gap = space.reduce(partial(rows.in_pieces, function)) / source.total_weight
        theta = search.position.theta
        value = loss + search.l1_penalty(theta) + dot(space.l2 * theta, theta)
        if search.problem.loss.scores_in_units_of_y:
            size = _residual_size(search, exact_share=len(theta) / source.rows)
            search.typical_residual = max(size, 1e-4 * first_size)
        wanted = search.tol * min(value, search.typical_residual)
        rounding = 64.0 * EPSILON * math.sqrt(dot(theta, theta))
        if min(value, gap + 10.0 * allowed) <= max(wanted, rounding) or search.width <= rounding:
            search.position = search.position._replace(value=value)
            return outcome
        allowed = max(0.02 * wanted, min(0.001 * gap, 0.1 * allowed))
        if gap > 0.7 * wanted:
            search.width *= 0.1


def _settle(search: Search, allowed_gap: float | None = None) -> Asking[str]:
    """Descend the present objective, and make sure that no wild cell has hidden the way on.

    A row with one can hold nearly all of a column's curvature and lose it a little further on, so
    the gap looks tiny. It shows by pulling on the weights much less than other rows do.
    """
    yield from search.arrive()
    outcome = yield from search.descend(allowed_gap)
    for _ in range(_MOST_RELEASES if search.space.has_wild_cells else 0):
        if outcome != "converged":
            break
        start, point = search.position, search.point._replace(ignores_idle_rows=True)
        factor = search.curvature.build(search.recipe, point, start.gradient)[1]
        step = search.directions_under(factor).propose(start.theta, start.gradient)
        wanted = max(allowed_gap or search.tol * start.value, search.rounding()[1])
        if step.gap <= wanted:
            break
        end = yield from line_search(search.visit, start, step, wanted)
        if end is None or start.value - end.value <= wanted:
            break
        search.position = end
        search.refresh()
        outcome = yield from search.descend(allowed_gap)
    return outcome


def _residual_size(search: Search, exact_share: float = 0.0) -> float:
    residuals = search.space.thinned(partial(rows.residuals, point=search.point))
    return rows.typical_size(residuals, exact_share)
