"""How far to go along a direction."""

import math
from collections.abc import Callable, Generator
from typing import NamedTuple, TypeAlias, TypeVar

from gdfast._solvers.directions import Step, dot
from gdfast._types import Array

T = TypeVar("T")

#: A solver yields the weights that it wants evaluated, and is sent the value and the gradient.
#: That lets several targets share each pass over the data.
Asking: TypeAlias = Generator[Array, tuple[float, Array], T]

_MOST_TRIALS = 25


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
