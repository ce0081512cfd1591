"""One target's descent on a smooth objective: L-BFGS, under a preconditioner that improves."""

import math

from gdfast._solvers.directions import Step
from gdfast._solvers.line_search import Asking, Position, line_search
from gdfast._solvers.products import dot
from gdfast._solvers.search import Search
from gdfast._types import EPSILON

#: A sampled Hessian can make the gap look this many times smaller than it is.
_SAFETY = 3.0
#: No objective is negative, so a slope that promises this many times its value cannot last.
_MOST_PROMISE = 100.0
_MOST_POLISHING_STEPS, _SLOW_STEPS = 10, 40


def descend(search: Search, allowed_gap: float | None, may_give_up: bool) -> Asking[str]:
    """To the optimum: within `allowed_gap`, or else `tol`.

    It gives up as "slow" where Newton's method should have been done long ago.
    """
    falls: list[float] = []
    length, polished = 1.0, 0
    while not search.is_separated():
        start = search.position
        if search.gaps and search.directions.is_outgrown(start.gradient):
            search.refresh()
        step = search.directions.propose(start.theta, start.gradient)
        rounding, noise = search.rounding()
        if _is_exact_fit(search, falls, rounding, noise):
            return "converged"
        gap = _SAFETY * step.gap
        if not search.factor.is_complete and gap > rounding:
            gap = max(gap, _SAFETY * _fall_to_come(falls))
        gap = min(max(gap, _gap_along_kinks(search)), start.value)
        wanted = max(allowed_gap or _margin(search) * search.tol * start.value, rounding)
        if gap <= wanted:
            if not polished and search.is_too_stale(wanted):
                search.refresh()
                continue
            if not _wants_polish(search, step, gap, rounding, polished, allowed_gap is None):
                return "converged"
            polished += 1
        elif may_give_up and len(falls) >= _SLOW_STEPS and search.can_take_newton_steps:
            return "slow"
        elif search.refresh_pays(gap, wanted):
            search.refresh()
            continue

        search.gaps.append(gap)
        end, length = yield from _take(search, step, length, noise)
        if end is not None:
            falls.append(start.value - end.value)
            search.position = end
        elif polished or min(_SAFETY * step.gap, gap) <= max(wanted, noise):
            return "converged"
        elif search.can_take_newton_steps and step.gap <= wanted:
            search.falls_short = True  # so that those steps confirm it
            return "converged"
        elif search.curvature.is_constant and (yield from _has_drifted(search, noise)):
            continue
        else:
            is_fresh = len(search.gaps) == 1 and not search.directions.pairs
            if is_fresh and not search.next_recipe().improves_on(search.recipe):
                return "stalled"
            search.gaps = []
            search.refresh()
    return "separable"


def _take(
    search: Search, step: Step, length: float, noise: float
) -> Asking[tuple[Position | None, float]]:
    """A better position if there is one, and the length for the next step to try."""
    start, has_l1 = search.position, search.l1 is not None
    is_quadratic = search.curvature.is_constant and not has_l1 and not search.is_exact
    most = _MOST_PROMISE * max(start.value, noise)
    if -length * step.slope > most and not is_quadratic:
        length = most / -step.slope
    end = yield from line_search(search.visit, start, step, noise, length, is_quadratic)
    if end is None:
        return None, 1.0
    change = end.gradient - start.gradient
    if not search.is_exact:  # an exact Hessian could only learn rounding errors
        search.directions.learn(end.theta - start.theta, change)
    slope_left = 1.0 + dot(change, step.direction) / step.slope
    search.falls_short = slope_left > 0.25
    return end, 4.0 * length if slope_left > 0.999 and not has_l1 else 1.0


def _has_drifted(search: Search, noise: float) -> Asking[bool]:
    """A quadratic's values are extrapolated, and keep the rounding errors of far larger ones."""
    believed = search.position.value
    search.position = yield from search.visit(search.position.theta)
    return abs(search.position.value - believed) > noise


def _is_exact_fit(search: Search, falls: list[float], rounding: float, noise: float) -> bool:
    value = search.position.value
    # A sum over many columns can round worse than `rounding`. An exact fit then stands still.
    if value <= 1e8 * rounding and len(falls) >= 5 and sum(falls[-5:]) <= value:
        return True
    # Counts of zero can be fitted ever more exactly.
    is_noise = value <= min(noise, 16.0 * EPSILON * search.factor.curvature)
    return is_noise and len(falls) >= _SLOW_STEPS


def _margin(search: Search) -> float:
    """A wild cell hides part of the gap, and only Newton's steps can look for that part."""
    is_hidden = search.space.has_wild_cells and not search.can_take_newton_steps
    return 1e-3 if is_hidden else 1.0


def _gap_along_kinks(search: Search) -> float:
    """Along the kinks only l2 curves the objective, which no diagonal knows."""
    problem = search.problem
    if not (problem.loss.is_kinked and problem.l2) or problem.l1:
        return 0.0
    theta, value, _ = search.position
    # A whole matrix is only misled where l2 is too weak to have made any row miss its target.
    if search.factor.is_complete and dot(search.space.l2 * theta, theta) < 0.5 * value:
        return 0.0
    active = search.space.l2 > 0.0
    gradient = search.position.gradient[active]
    # A bound. Each stage is solved 50 times closer than the result needs, which this undoes.
    return dot(gradient, gradient / search.space.l2[active]) / (4.0 * 50.0)


def _wants_polish(
    search: Search, step: Step, gap: float, rounding: float, done: int, is_last: bool
) -> bool:
    """Whether to go on though `tol` is met."""
    if done >= _MOST_POLISHING_STEPS or not is_last:
        return False
    theta, value, _ = search.position
    if search.l1 is not None and ((theta + step.direction == 0.0) & (theta != 0.0)).any():
        return True
    if search.l1 is not None and search.is_exact:  # its step was exact
        return False
    if not (search.polish or value < 1e-9 * search.factor.curvature * dot(theta, theta)):
        return False
    gaining = done < 2 or len(search.gaps) < 2 or gap < 0.1 * search.gaps[-2]
    return gaining and gap > max(1e-26 * value, 1e-4 * rounding)


def _fall_to_come(falls: list[float]) -> float:
    """Extends the recent falls of the objective as a geometric series."""
    span = max(2, len(falls) // 5)
    if len(falls) < 2 * span:
        return math.inf
    recent, earlier = sum(falls[-span:]), sum(falls[-2 * span : -span])
    ratio = min(recent / earlier, 0.9) if earlier > 0.0 else 0.9
    # A long run has not been falling steadily, whatever its last steps did.
    return recent * max(ratio / (1.0 - ratio), min(0.05 * span**2, 1.0))
