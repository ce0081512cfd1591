"""L-BFGS on any function, and the `tol` test that it lends to the other optimizers."""

import math
from collections import deque

import numpy as np

from gdfast._minimize.function import Function
from gdfast._minimize.probes import (
    gradient_misleads,
    largest_curvature,
    norm,
    reach,
    require_downhill,
)
from gdfast._solvers.directions import Directions, Step
from gdfast._solvers.factors import Factor
from gdfast._solvers.line_search import Asking, Position, line_search
from gdfast._solvers.products import dot
from gdfast._training.run import Epochs, Final, Run, Wanted, one_epoch
from gdfast._types import Array
from gdfast.optimizers import LBFGS

#: With no `tol`, a search aims near rounding error, and has converged if it met the looser one.
_AIM, _DEFAULT_TOL = 1e-13, 1e-8
#: The quadratic model can make the gap look this many times smaller than it is.
_SAFETY = 3.0
_MOST_JUDGING_STEPS = 100
#: A search that gets this far is following a slope that never ends.
_FARTHEST = 1e100


class Search:
    """`origin` is where the whole run began, which gives `tol` its scale."""

    def __init__(
        self, function: Function, origin: Position, here: Position, tol: float | None, memory: int
    ) -> None:
        self._function, self._origin = function, origin
        self._aim, self._tol = tol or _AIM, tol or _DEFAULT_TOL
        self.position = here
        self.outcome: str | None = None
        self._directions = Directions(_Identity(), memory, classes=1)
        self._falls: deque[float] = deque(maxlen=3)
        self._length = 1.0

    def take_step(self) -> None:
        here, directions = self.position, self._directions
        step = directions.propose(here.theta, here.gradient)
        if not step.slope or (directions.pairs and self._is_close(step)):
            self.outcome = "converged"
            return
        end = self._along(step)
        if end is None and directions.pairs:  # they may have come from another valley
            directions.pairs.clear()
            self._length = 1.0
            end = self._along(directions.propose(here.theta, here.gradient))
        if end is None:
            self.outcome = self._outcome_when_stuck(step)
            return
        change = end.gradient - here.gradient
        directions.learn(end.theta - here.theta, change)
        # Backtracking cannot lengthen a step, which a straight or concave stretch calls for.
        is_straight = dot(change, step.direction) < -1e-3 * step.slope
        self._length = 4.0 * self._length if is_straight else 1.0
        self._falls.append(here.value - end.value)
        self.position = end
        if norm(end.theta) > _FARTHEST * reach(self._origin.theta) or not math.isfinite(
            norm(end.gradient)
        ):
            self.outcome = "diverged"

    def _along(self, step: Step) -> Position | None:
        here, length = self.position, self._length
        if not self._directions.pairs:
            length *= 0.1 * reach(here.theta) / norm(here.gradient)
        asking = line_search(_visit, here, step, _noise(self._function, here), length)
        answer = None
        while True:
            try:
                x = asking.send(answer)  # type: ignore[arg-type]
            except StopIteration as done:
                end: Position | None = done.value
                return None if end is None or np.array_equal(end.theta, here.theta) else end
            answer = self._function.at(x)[1:]

    def _is_close(self, step: Step) -> bool:
        gap = _SAFETY * max(step.gap, sum(self._falls))
        distance = norm(step.direction)
        return _is_zero(self._origin, self.position, gap, distance, self._aim) or (
            gap <= _allowed_gap(self._function, self._origin, self.position, self._aim)
            and self._is_level()
        )

    def _is_level(self) -> bool:
        """Steps also shrink at a kink, but the gradient does not."""
        return bool(norm(self.position.gradient) <= self._tol**0.25 * norm(self._origin.gradient))

    def _outcome_when_stuck(self, step: Step) -> str:
        here, function, fall = self.position, self._function, self._origin.value
        fall -= here.value
        allowed = max(self._tol * fall, 10.0 * _noise(function, here))
        if self._falls and step.gap <= allowed and self._is_level():
            return "converged"
        if _is_zero(self._origin, here, abs(here.value), norm(step.direction), self._tol):
            return "converged"
        # A run that starts at the bottom has no fall to measure by.
        nearness = max(self._tol, 100.0 * function.epsilon) * reach(here.theta)
        if norm(here.gradient) <= nearness * largest_curvature(function, here):
            return "converged"
        require_downhill(function, here)
        return "stalled"


def judge(function: Function, origin: Position, here: Position, tol: float) -> str | None:
    """Searches on from `here`, only as far as it takes to find a point too much lower."""
    if not math.isfinite(here.value + norm(here.gradient)):
        return None
    is_at_rest = norm(here.gradient) <= tol * norm(origin.gradient)
    if is_at_rest and gradient_misleads(function, origin.theta, here.theta):
        return "stalled"
    allowed = _allowed_gap(function, origin, here, tol)
    most = max(allowed, tol**2 * (origin.value - here.value))
    search = Search(function, origin, here, 0.01 * tol, LBFGS.memory)
    for _ in range(_MOST_JUDGING_STEPS):
        search.take_step()
        gap = here.value - search.position.value
        if gap > most or search.outcome in ("stalled", "diverged"):
            return None
        if search.outcome:
            break
    distance = norm(search.position.theta - here.theta)
    return "converged" if gap <= allowed or _is_zero(origin, here, gap, distance, tol) else None


def _allowed_gap(function: Function, origin: Position, here: Position, tol: float) -> float:
    # A share of the fall as well, or a large constant term would excuse any x.
    yardstick = min(abs(here.value), origin.value - here.value)
    return max(tol * yardstick, _noise(function, here))


def _is_zero(origin: Position, here: Position, gap: float, distance: float, tol: float) -> bool:
    """No gap is a small share of a lowest value of 0, so there the way so far is the measure."""
    is_near = distance <= math.sqrt(tol) * norm(here.theta - origin.theta)
    return is_near and 0.5 * abs(here.value) <= gap <= tol**2 * (origin.value - here.value)


def _noise(function: Function, here: Position) -> float:
    return 16.0 * function.epsilon * abs(here.value)


def _visit(x: Array) -> Asking[Position]:
    value, gradient = yield x
    return Position(x, value, gradient)


class _Identity(Factor):
    def solve(self, gradient: Array) -> Array:
        return gradient


class SearchRun(Run):
    """An epoch is one step, with its line search."""

    state: tuple[int, Position]

    def __init__(self, function: Function, start: Position, tol: float | None, memory: int) -> None:
        self._search = Search(function, start, start, tol, memory)
        self.state, self.outcomes = (0, start), [None]

    @property
    def epoch(self) -> int:
        return self.state[0]

    def advance(self, epochs: int, wanted: Wanted) -> Epochs:
        epoch, before = self.state
        self._search.take_step()
        after = self._search.position
        self.state, self.outcomes = (epoch + 1, after), [self._search.outcome]
        return one_epoch(before.value, math.nan, after.theta[None], before.gradient[None])

    def final(self, model: int) -> Final:
        epoch, position = self.state
        return Final(position.theta[None], epoch, position.value)
