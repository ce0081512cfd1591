"""Quasi-Newton directions: a preconditioner, corrected by the steps taken since it was built."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from gdfast._problem import least_subgradient
from gdfast._solvers.factors import Diagonal, Factor, Hessian
from gdfast._solvers.lasso import solve_lasso
from gdfast._solvers.products import dot, times
from gdfast._types import Array


class Step(NamedTuple):
    direction: Array
    #: The objective's slope along it; with l1, a bound on that.
    slope: float
    #: How much a whole step changes the l1 penalty.
    l1_change: float
    #: The estimated distance to the lowest objective. Infinite if a weight outside the working
    #: set should move.
    gap: float


class Pair(NamedTuple):
    step: Array
    gradient_change: Array
    product: float


class Directions:
    """L-BFGS."""

    def __init__(self, factor: Factor, memory: int, classes: int) -> None:
        self.factor = factor
        self.pairs: deque[Pair] = deque(maxlen=memory)
        self._classes = classes

    def learn(self, step: Array, gradient_change: Array) -> None:
        product = dot(step, gradient_change)
        if product > 1e-12 * dot(np.abs(step), np.abs(gradient_change)):
            self.pairs.append(Pair(step, gradient_change, product))

    def propose(self, theta: Array, gradient: Array) -> Step:
        direction, stretch = self._two_loops(gradient, list(self.pairs))
        if self._classes > 1:  # a change common to all classes does nothing but raise the penalty
            by_class = direction.reshape(self._classes, -1)
            by_class -= by_class.mean(axis=0)
        slope = dot(gradient, direction)
        return Step(direction, slope, 0.0, -0.5 * slope / min(stretch, 1.0))

    def is_outgrown(self, gradient: Array) -> bool:
        """Whether a weight that the factor does not cover should move."""
        return False

    def _solve(self, gradient: Array) -> Array:
        return self.factor.solve(gradient)

    def _two_loops(self, gradient: Array, pairs: list[Pair]) -> tuple[Array, float]:
        """The direction, and the factor on the preconditioner that the last step called for."""
        stretch = 1.0
        if pairs:
            _, change, product = pairs[-1]
            curved = dot(change, self._solve(change))
            stretch = product / curved if curved > 0.0 else 1.0
        direction, shares = -gradient, []
        for step, change, product in reversed(pairs):
            shares.append(dot(step, direction) / product)
            direction -= shares[-1] * change
        direction = stretch * self._solve(direction)
        for step, change, product in pairs:
            direction += (shares.pop() - dot(change, direction) / product) * step
        return direction, stretch


class OrthantDirections(Directions):
    """L-BFGS for l1 (Andrew and Gao 2007): a step stays in one orthant, so it can end on a zero."""

    def __init__(self, factor: Diagonal, memory: int, l1: Array) -> None:
        super().__init__(factor, memory, classes=1)
        self._l1 = l1
        self._free = np.ones_like(l1)

    def _solve(self, gradient: Array) -> Array:
        assert isinstance(self.factor, Diagonal)
        return self.factor.solve(gradient, self._free)

    def propose(self, theta: Array, gradient: Array) -> Step:
        steepest = least_subgradient(theta, gradient, self._l1)
        self._free = ((theta != 0.0) | (steepest != 0.0) | (self._l1 == 0.0)).astype(np.float64)
        restricted = ((step * self._free, change * self._free) for step, change, _ in self.pairs)
        pairs = [Pair(step, change, dot(step, change)) for step, change in restricted]
        direction, stretch = self._two_loops(steepest, [p for p in pairs if p.product > 0.0])
        gap = -0.5 * dot(steepest, direction) / min(stretch, 1.0)
        orthant = np.where(theta != 0.0, np.sign(theta), -np.sign(steepest)) * (self._l1 > 0.0)
        for _ in range(30):  # stopping weights at zero can spoil a long step, but not a short one
            kept = np.where((theta + direction) * orthant < 0.0, -theta, direction)
            if dot(steepest, kept) <= 0.2 * dot(steepest, direction):
                break
            direction *= 0.5
        l1_change = dot(self._l1 * orthant, kept)
        return Step(kept, dot(gradient, kept) + l1_change, l1_change, gap)


class LassoDirections(Directions):
    """Proximal BFGS: a step minimises the quadratic model plus l1, with no pass over the data."""

    def __init__(self, factor: Hessian, l1: Array) -> None:
        super().__init__(factor, memory=1, classes=1)
        self._model = Hessian(factor.matrix.copy(), factor.curvature, most_rank=factor.most_rank)
        self._l1, self._covered = l1, factor.covered

    def learn(self, step: Array, gradient_change: Array) -> None:
        step, change = step[self._covered], gradient_change[self._covered]
        expected = times(self._model.matrix, step)
        modelled, observed = dot(step, expected), dot(step, change)
        if modelled > 0.0 and observed > 1e-4 * modelled:
            self._model.matrix += np.outer(change, change / observed)
            self._model.matrix -= np.outer(expected, expected / modelled)

    def propose(self, theta: Array, gradient: Array) -> Step:
        start, slopes, l1 = (each[self._covered] for each in (theta, gradient, self._l1))
        lowest = solve_lasso(self._model, slopes, start, l1)
        step, l1_change = lowest - start, dot(l1, np.abs(lowest) - np.abs(start))
        slope = dot(slopes, step) + l1_change
        direction = np.zeros_like(theta)
        direction[self._covered] = step
        gap = -slope - 0.5 * dot(step, times(self._model.matrix, step))
        return Step(direction, slope, l1_change, math.inf if self.is_outgrown(gradient) else gap)

    def is_outgrown(self, gradient: Array) -> bool:
        if len(self._covered) == len(gradient):
            return False
        is_pulled = np.abs(gradient) > (1.0 + 1e-7) * self._l1
        is_pulled[self._covered] = False
        return bool(is_pulled.any())


def directions_for(factor: Factor, memory: int, classes: int, l1: Array | None) -> Directions:
    if l1 is None:
        return Directions(factor, memory, classes)
    if isinstance(factor, Hessian):
        return LassoDirections(factor, l1)
    assert isinstance(factor, Diagonal)
    return OrthantDirections(factor, memory, l1)
