"""Takes a search to the true optimum, through the smooth objectives that lead there."""

import math

from gdfast._solvers.finish import Finish, residual_size
from gdfast._solvers.lbfgs import descend
from gdfast._solvers.line_search import Asking, Position
from gdfast._solvers.probing import probe
from gdfast._solvers.search import Search
from gdfast._types import Array
from gdfast.losses import Huber

_MOST_RESTARTS = 20


def solve(search: Search, start: Array) -> Asking[None]:
    """Sets the search's `outcome` when it is done."""
    search.position = Position(start, math.inf, start)
    if search.problem.loss.is_kinked:
        outcome = yield from _solve_kinked(search)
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
    search.width = search.width or residual_size(search.space, search.point)
    while search.width > 10.0 * delta:
        yield from _settle(search, 0.01 * delta * search.width)
        search.width *= 0.1
    search.width = 0.0
    return (yield from _settle(search))


def _solve_kinked(search: Search) -> Asking[str]:
    """Smooth the kink, until an exact finish succeeds or the smoothing is done."""
    finish = Finish(search)
    if not finish.first_size and not finish.measure(search.position.theta).value:
        return (yield from _stay(search))
    smoothing = _sharpen_kink(search, finish)
    theta, outcome = next(smoothing), "converged"
    while not (finish.is_due and (yield from finish.attempt())):
        try:
            theta = smoothing.send((yield theta))
        except StopIteration as end:
            outcome = "converged" if (yield from finish.prove()) else end.value
            break
    search.position = search.position._replace(theta=finish.best.theta, value=finish.best.value)
    search.typical_residual = finish.best.typical_residual
    return outcome


def _stay(search: Search) -> Asking[str]:
    """At a start that has no loss."""
    search.position = yield from search.visit(search.position.theta)
    return "converged"


def _sharpen_kink(search: Search, finish: Finish) -> Asking[str]:
    """The width shrinks tenfold a stage, until the duality gap is small."""
    search.width = search.width or finish.first_size or 1.0
    allowed = 0.003 * search.width
    while True:
        outcome = yield from _settle(search, allowed)
        fit = finish.measure(search.position.theta)
        search.typical_residual = fit.typical_residual
        wanted, gap = search.tol * min(fit.value, fit.typical_residual), fit.smoothing_gap
        is_close = min(fit.value, gap + 10.0 * allowed) <= max(wanted, fit.rounding)
        if is_close or search.width <= fit.rounding:
            return outcome
        allowed = max(0.02 * wanted, min(0.001 * gap, 0.1 * allowed))
        if gap > 0.7 * wanted:
            search.width *= 0.1


def _settle(search: Search, allowed_gap: float | None = None) -> Asking[str]:
    """Descend the present objective, and make sure that nothing has hidden the way on."""
    yield from search.arrive()
    outcome = yield from descend(search, allowed_gap, may_give_up=True)
    for _ in range(_MOST_RESTARTS):
        if outcome == "separable":
            break
        has_gained = yield from probe(search, allowed_gap, is_stuck=outcome != "converged")
        if not (has_gained or outcome == "slow"):
            break
        search.refresh()
        outcome = yield from descend(search, allowed_gap, may_give_up=has_gained)
    if outcome == "slow":
        outcome = yield from descend(search, allowed_gap, may_give_up=False)
    return outcome
