"""How far to go along a direction."""

import math
from collections.abc import Callable, Generator
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from gdfast._solvers.directions import Step
from gdfast._solvers.products import dot
from gdfast._types import Array

T = TypeVar("T")

#: A solver yields the weights that it wants evaluated, and is sent the value and the gradient.
#: That lets several targets share each pass over the data.
Asking: TypeAlias = Generator[Array, tuple[float, Array], T]

_MOST_TRIALS, _MOST_THOROUGH_TRIALS = 25, 40


class Position(NamedTuple):
    theta: Array
    value: float
    gradient: Array


def line_search(
    visit: Callable[[Array], Asking[Position]],
    start: Position,
    step: Step,
    noise: float,
    length: float = 1.0,
    is_quadratic: bool = False,
) -> Asking[Position | None]:
    """Backtrack from `length` to a better position. None if there is none.

    `noise` is the rounding error of a value. Within it, slopes decide (Hager and Zhang 2005).
    """
    if not step.slope < 0.0:
        return None
    for _ in range(_MOST_TRIALS):
        trial = yield from visit(start.theta + length * step.direction)
        slope = dot(trial.gradient, step.direction) + step.l1_change
        rise = trial.value - start.value
        if not math.isfinite(rise + slope):
            length *= 0.1
            continue
        if is_quadratic and slope > step.slope:
            # Along a line the gradient is linear, so the lowest point needs no further pass.
            share = step.slope / (step.slope - slope)
            fall = -0.5 * share * length * step.slope
            if 1e-3 < share < 1e3 and 1e3 * noise < fall < 0.999 * start.value:
                theta = start.theta + share * length * step.direction
                gradient = start.gradient + share * (trial.gradient - start.gradient)
                return Position(theta, start.value - fall, gradient)
        if rise <= 1e-4 * length * step.slope or (
            rise <= noise and abs(slope) <= -0.9 * step.slope
        ):
            return trial
        if -length * step.slope < 1e-3 * noise:
            break
        parabola = -0.5 * length * step.slope / (rise - length * step.slope)
        length *= min(max(parabola, 1e-12 if is_quadratic else 0.05), 0.5)
    return None


class _Trial(NamedTuple):
    length: float
    slope: float
    position: Position


def lowest_on_line(
    visit: Callable[[Array], Asking[Position]], start: Position, step: Step, noise: float, l1: Array
) -> Asking[tuple[Position, float]]:
    """Close to the lowest point of a convex objective, however near or far, and the step's length.

    It costs more passes than backtracking, but it crosses a plateau, and stops at a wall's foot.
    """
    direction = step.direction
    nears_zero = (start.theta * direction < 0.0) & (l1 > 0.0)
    reach = -start.theta[nears_zero] / direction[nears_zero]
    longest = float(reach[reach >= 1.0].min(initial=1e15))
    short, long = _Trial(0.0, step.slope, start), None
    length, overshoots = 1.0, 0
    for _ in range(_MOST_THOROUGH_TRIALS if step.slope < 0.0 else 0):
        end = yield from visit(start.theta + length * direction)
        signs = np.sign(start.theta + (1.0 - 1e-9) * length * direction)
        trial = _Trial(length, dot(end.gradient + l1 * signs, direction), end)
        is_lower = end.value <= short.position.value + 1e3 * noise  # slopes are the finer guide
        if is_lower and abs(trial.slope) <= -0.1 * step.slope:
            return end, length
        if is_lower and trial.slope < 0.0:
            short, overshoots = trial, 0
        else:
            long, overshoots = trial, overshoots + 1
        if long is None:
            if length == longest:
                break
            length = min(8.0 * length, longest)
        else:
            share = min(_share_to_turn(short, long, noise), 0.9, 0.5 ** (overshoots - 1))
            length = short.length + max(share, 1e-3) * (long.length - short.length)
            if not short.length < length < long.length:
                break
    return short.position, short.length


def _share_to_turn(short: _Trial, long: _Trial, noise: float) -> float:
    """Of the way between two trials: where their tangents meet, or else where the slope is zero."""
    span, rise = long.length - short.length, long.position.value - short.position.value
    bend = span * (long.slope - short.slope)
    if not (math.isfinite(rise + bend) and bend > 0.0):
        return 0.1
    meeting = (span * long.slope - rise) / bend
    is_parabola = bend < 100.0 * noise or abs(meeting - 0.5) < 0.1
    return -span * short.slope / bend if is_parabola else meeting
