"""A primal-dual interior-point method (Mehrotra 1992), for a quadratic plus many kinks.

A kink costs ``max(lower·r, upper·r)``, where its residual ``r`` is linear in the weights. The
method takes some twenty steps however the kinks lie, where one that walks from kink to kink can
take thousands.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from gdfast._solvers.newton_systems import NewtonSolve
from gdfast._solvers.products import dot
from gdfast._types import Array, Mask

T = TypeVar("T")

#: It pauses after each step, so that a long solve can be watched and stopped.
Stepping: TypeAlias = Generator[None, None, T]

TYPICAL_STEPS, _MOST_STEPS = 20, 80
_SIDES = np.array([[1.0], [-1.0]])


class Program(ABC):
    """A convex quadratic, the kinks of some rows, and then those of an l1 penalty."""

    #: No value that matters is lower.
    floor = -math.inf
    #: How far each weight may have to go, which prices a gradient that is not yet zero.
    reach = 0.0

    def __init__(self, row_lower: Array, row_upper: Array, l1: Array) -> None:
        self._rows, self._with_l1, self._side = len(row_lower), np.flatnonzero(l1), len(l1)
        #: The slopes on the two sides of each kink.
        self.lower = np.concatenate([row_lower, -l1[self._with_l1]])
        self.upper = np.concatenate([row_upper, l1[self._with_l1]])

    @abstractmethod
    def row_residuals(self, weights: Array) -> Array: ...

    @abstractmethod
    def smooth_value(self, weights: Array) -> float: ...

    @abstractmethod
    def gradient_without_l1(self, weights: Array, row_slopes: Array) -> Array: ...

    @abstractmethod
    def newton_without_l1(self, softness: Array, ridge: Array, slack: float) -> NewtonSolve:
        """With the quadratic's Hessian added to the ridge."""

    def residuals(self, weights: Array) -> Array:
        return np.concatenate([self.row_residuals(weights), weights[self._with_l1]])

    def value(self, weights: Array, residuals: Array | None = None) -> float:
        r = self.residuals(weights) if residuals is None else residuals
        return self.smooth_value(weights) + _dot(np.where(r > 0.0, self.upper, self.lower), r)

    def gradient(self, weights: Array, slopes: Array) -> Array:
        """Of the whole objective, if the kinks had those slopes."""
        gradient = self.gradient_without_l1(weights, slopes[: self._rows])
        gradient[self._with_l1] += slopes[self._rows :]
        return gradient

    def newton(self, softness: Array, slack: float) -> NewtonSolve:
        """A solve may miss each residual by about `slack`."""
        of_l1, ridge = softness[self._rows :], np.zeros(self._side)
        ridge[self._with_l1] = 1.0 / of_l1
        solve_without_l1 = self.newton_without_l1(softness[: self._rows], ridge, slack)

        def solve(gradient: Array, targets: Array) -> tuple[Array, Array]:
            gradient, l1_targets = gradient.copy(), targets[self._rows :]
            gradient[self._with_l1] -= l1_targets / of_l1
            move, slopes = solve_without_l1(gradient, targets[: self._rows])
            return move, np.concatenate([slopes, (move[self._with_l1] - l1_targets) / of_l1])

        return solve

    def with_zeros(self, found: "Solution") -> Array:
        """An interior point only nears the zeros of l1."""
        weights = found.weights.copy()
        weights[self._with_l1[found.is_at_kink[self._rows :]]] = 0.0
        return weights


class Solution(NamedTuple):
    weights: Array
    slopes: Array
    value: float
    #: The lowest value, or else the program's floor, is at most this far below.
    gap: float
    #: The residuals that are on their way to zero.
    is_at_kink: Mask


def minimise(
    program: Program, start: Array, allowed_gap: Callable[[float], float]
) -> Stepping[Solution]:
    """`allowed_gap` is a function of the value."""
    weights, residuals = start, program.residuals(start)
    # Row 0 holds each residual's positive part, and how far its slope is from `upper`.
    room = np.tile(0.5 * (program.upper - program.lower), (2, 1))
    # A start too close to the kinks for the way that lies ahead would jam against them.
    ahead = program.reach * float(np.abs(program.gradient(start, program.lower + room[1])).max())
    spread = max(_dot(room[0], np.abs(residuals)), program.value(start), ahead) / len(residuals)
    parts = np.maximum(_SIDES * residuals, 0.0) + (spread or 1.0) / room
    best = Solution(start, room[0], math.inf, math.inf, np.zeros(len(residuals), bool))
    ratios, idle_steps = parts.sum(axis=0) / room[0], 0
    for step in range(_MOST_STEPS):
        slopes = np.where(room[0] < room[1], program.upper - room[0], program.lower + room[1])
        gradient, value = program.gradient(weights, slopes), program.value(weights, residuals)
        products = _dot(parts, room)
        gap = max(products, _dot(np.maximum(_SIDES * residuals, 0.0), room))
        gap += _dot(np.abs(gradient), np.abs(weights - start) + program.reach)
        if not math.isfinite(gap):
            break
        gap = min(gap, max(value - program.floor, 0.0))
        earlier, ratios = ratios, parts.sum(axis=0) / room.min(axis=0)
        if step and gap < best.gap:
            best = Solution(weights, slopes, value, gap, ratios < earlier)
        idle_steps += products < 1e-3 * best.gap < math.inf  # rounding has stopped the progress
        if best.gap <= allowed_gap(value) or idle_steps > 2:
            break
        try:
            move, parts, room = _step(program, gradient, residuals, parts, room)
        except np.linalg.LinAlgError:
            break
        weights = weights + move
        residuals = program.residuals(weights)
        yield
    return best


def without_pauses(steps: Stepping[T]) -> T:
    while True:
        try:
            next(steps)
        except StopIteration as end:
            result: T = end.value
            return result


def _step(
    program: Program, gradient: Array, residuals: Array, parts: Array, room: Array
) -> tuple[Array, Array, Array]:
    """Predict where the products ``parts·room`` would vanish, and correct towards the centre."""
    stiffness, now = parts / room, _dot(parts, room)
    solve = program.newton(stiffness[0] + stiffness[1], 0.3 * now / float(room.sum()))

    def towards(products: Array) -> tuple[Array, Array, Array, float]:
        aims = products / room
        move, slope_change = solve(gradient, aims[0] - aims[1] - residuals)
        room_change = -_SIDES * slope_change
        part_change = aims - parts - stiffness * room_change
        steepest = -min((part_change / parts).min(), (room_change / room).min())
        length = 0.995 / max(steepest, 0.995)
        return move, part_change, room_change, length

    _, part_change, room_change, length = towards(np.zeros_like(room))
    then = _dot((parts + length * part_change), (room + length * room_change))
    centre = min(then / now, 1.0) ** 3 * now / room.size
    move, part_change, room_change, length = towards(centre - length * part_change * room_change)
    return length * move, parts + length * part_change, room + length * room_change


def _dot(left: Array, right: Array) -> float:
    return dot(left.ravel(), right.ravel())
