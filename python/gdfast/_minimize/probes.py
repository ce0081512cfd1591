"""What a few calls near one point tell of a function."""

import math

import numpy as np

from gdfast._minimize.function import Function
from gdfast._solvers.line_search import Position
from gdfast._solvers.products import dot
from gdfast._types import Array

_POWER_STEPS = 8


def norm(vector: Array) -> float:
    return math.sqrt(dot(vector, vector))


def reach(x: Array) -> float:
    """The length that probes and first steps are a share of."""
    return max(norm(x), 1.0)


def require_sound_start(function: Function, start: Position) -> None:
    if not math.isfinite(start.value):
        remedy = "start inside its domain" + ", and look for NaN in data" * bool(function.data)
        raise ValueError(f"function is {start.value} at x0; {remedy}")
    if not np.isfinite(start.gradient).all():
        raise ValueError("the gradient is not finite at x0; start where the function is smooth")
    require_downhill(function, start)


def require_downhill(function: Function, here: Position) -> None:
    """Raise if stepping against the gradient climbs. A true gradient costs one call."""
    size = norm(here.gradient)
    if function.gradient is None or not 0.0 < size < math.inf:
        return
    slope = _steady_slope(function, here, here.gradient / size, only_falling=True)
    if slope:
        raise ValueError(
            "the gradient sends the descent uphill: along it, the function's slope should be "
            f"{size:.3g} but is {slope:.3g}. Check its sign and its formula, or leave it out to "
            "use finite differences."
        )


@np.errstate(all="ignore")
def gradient_misleads(function: Function, x0: Array, x: Array) -> bool:
    """Whether the gradient calls x level, though the function slopes along the way from x0."""
    if function.gradient is None or not (distance := norm(x - x0)):
        return False
    here, direction = function.at(x), (x - x0) / distance
    return abs(_steady_slope(function, here, direction)) > 100.0 * norm(here.gradient)


def _steady_slope(
    function: Function, here: Position, direction: Array, only_falling: bool = False
) -> float:
    """0 unless it is about the same on both sides and over several distances.

    That rules out noise, kinks and ripples.
    """
    slopes = []
    for share in (1e-4, -1e-4, 1e-5, -1e-5, 3e-5, -3e-5):
        step = share * reach(here.theta)
        slopes.append((function.value(here.theta + step * direction) - here.value) / step)
        is_steady = abs(slopes[-1] - slopes[0]) < 0.3 * abs(slopes[0])
        if not is_steady or (only_falling and slopes[0] > 0.0):
            return 0.0
    return float(np.mean(slopes))


def largest_curvature(function: Function, here: Position) -> float:
    """In size, by power iteration on changes of the gradient. 0 if there is none to be found."""
    step, curvature = 1e-4 * reach(here.theta), 0.0
    direction = np.random.default_rng(0).standard_normal(len(here.theta))
    for _ in range(min(_POWER_STEPS, len(direction) ** 2)):
        moved = function.at(here.theta + step / norm(direction) * direction)
        direction = moved.gradient - here.gradient
        if not 0.0 < norm(direction) < math.inf:
            break
        curvature = norm(direction) / step
    return curvature
