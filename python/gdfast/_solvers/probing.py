"""Looks for a way on where the preconditioner's curvature does not last, so a gap looks tiny.

A row with a wild cell can hold nearly all of a column's curvature and lose it a little further on.
Huber loss has none at all beyond delta, where its preconditioner assumes some.
"""

from dataclasses import dataclass

import numpy as np

from gdfast._solvers.line_search import Asking, lowest_on_line
from gdfast._solvers.rows import Point
from gdfast._solvers.search import Search
from gdfast._types import Array
from gdfast.losses import Huber

_MOST_STEPS = 40
#: Behind a cell that is c spreads out, a gap of g looks like √g / c.
_HIDDEN_SHARE = 1e-18


@dataclass(frozen=True)
class _SharpHuber(Huber):
    def curvature(self, z: Array, y: Array, shape: float, width: float) -> Array:
        is_inside = np.abs(z - y) <= max(shape, width)
        curvature: Array = super().curvature(z, y, shape, width) * np.where(is_inside, 1.0, 1e-8)
        return curvature


def probe(search: Search, allowed_gap: float | None, is_stuck: bool) -> Asking[bool]:
    """Whether it moved the search, which it does only for a gain that matters."""
    start, is_wild = search.position, search.space.has_wild_cells
    wanted = max(allowed_gap or search.tol * start.value, search.rounding()[1])
    if isinstance(search.problem.loss, Huber):
        if search.factor.is_complete and (is_stuck or allowed_gap is None):
            yield from _newton_steps(search, 0.3 * wanted, wanted)
    elif search.can_take_newton_steps and (is_wild or is_stuck or search.falls_short):
        yield from _newton_steps(search, _HIDDEN_SHARE * start.value, wanted)
    if is_wild:  # such a row shows by pulling on the weights much less than other rows do
        settled = search.position
        yield from _step(search, search.point._replace(ignores_idle_rows=True), wanted)
        if settled.value - search.position.value <= wanted:
            search.position = settled
    if start.value - search.position.value > wanted:
        return True
    search.position = start
    return False


def _newton_steps(search: Search, least_gap: float, wanted: float) -> Asking[None]:
    is_wild, idle_steps = search.space.has_wild_cells, 0
    for _ in range(_MOST_STEPS):
        point, value = search.point, search.position.value
        if isinstance(point.loss, Huber):
            point = point._replace(loss=_SharpHuber(point.loss.delta))
        length = yield from _step(search, point, least_gap)
        fall = value - search.position.value
        is_idle = fall <= search.rounding()[1] and length < 2.0
        idle_steps = idle_steps + 1 if is_idle else 0
        has_held = length == 1.0 and fall <= 0.1 * wanted and not is_wild
        if not length or has_held or idle_steps == 2 or search.is_separated():
            return


def _step(search: Search, point: Point, allowed_gap: float) -> Asking[float]:
    """Under the curvature that `point` gives. Returns the step's length."""
    start = search.position
    factor = search.curvature.build(search.recipe, point, start.gradient)[1]
    step = search.directions_under(factor).propose(start.theta, start.gradient)
    rounding, noise = search.rounding()
    if not max(allowed_gap, rounding) < step.gap:
        return 0.0
    l1 = np.zeros_like(start.theta) if search.l1 is None else search.l1
    search.position, length = yield from lowest_on_line(search.visit, start, step, noise, l1)
    return length
