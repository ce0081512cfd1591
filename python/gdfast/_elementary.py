"""What the formulas are written in. The Numba backend gives these names vector meanings."""

import numpy as np

from gdfast._types import Number

where = np.where
maximum = np.maximum
minimum = np.minimum
sqrt = np.sqrt
exp = np.exp
log = np.log
log1p = np.log1p


def smooth_abs(r: Number, width: Number) -> tuple[Number, Number]:
    """|r| and its slope, with the kink replaced by a touching parabola within `width` of it."""
    sign = where(r > 0.0, 1.0, where(r < 0.0, -1.0, 0.0))
    inside = abs(r) < width
    slope = r / where(inside, width, 1.0)
    return where(inside, 0.5 * (r * slope + width), abs(r)), where(inside, slope, sign)


def decayed(moment: Number, decay: Number) -> Number:
    """The moments of a column that stays zero would decay into subnormals, which are slow."""
    return where(abs(moment) < 1e-290, 0.0, decay * moment)


def soft_threshold(weight: Number, threshold: Number) -> Number:
    return weight - minimum(maximum(weight, -threshold), threshold)
