"""Huber's delta, in the units of the data's own noise."""

from dataclasses import replace
from functools import partial

import numpy as np

from gdfast._problem import Problem
from gdfast._solvers import rows
from gdfast._solvers.optimum import start_searches
from gdfast._solvers.space import Space, raw_space
from gdfast._solvers.start import null_weights, point_of
from gdfast._types import Array
from gdfast.losses import Absolute

#: 1.345 standard deviations keep 95% of least squares' efficiency on normal noise, whose median
#: absolute value is 0.6745 of them.
_DELTA_A_MEDIAN = 1.345 / 0.6744897501960817
_PILOT_TOL, _PILOT_PASSES = 1e-2, 300


def choose_deltas(problem: Problem) -> tuple[float, ...]:
    """From the residuals of a rough median fit, which no outlier in y can pull."""
    pilot = replace(problem, loss=Absolute(), l1=0.0, l2=0.0)
    if problem.source.rows > 2 * (problem.source.columns + 1):
        searches = start_searches(pilot, pilot.zeros(), _PILOT_TOL)
        searches.finish(_PILOT_PASSES)
        space, thetas = searches.space, searches.theta
    else:  # it would fit most rows exactly, and say nothing of the noise
        space, thetas = raw_space(pilot), null_weights(pilot)
    each = (_residual_sizes(space, point_of(pilot, theta, t)) for t, theta in enumerate(thetas))
    return tuple(_DELTA_A_MEDIAN * float(np.median(sizes) or sizes.mean()) or 1.0 for sizes in each)


def _residual_sizes(space: Space, point: rows.Point) -> Array:
    return np.abs(space.thinned(partial(rows.residuals, point=point)))
