"""What the formulas are written in. The Numba backend gives these names vector meanings."""

import numpy as np

from gdfast._types import Number


def where(condition: Number, yes: Number, no: Number) -> Number:
    return np.where(condition, yes, no)


def maximum(a: Number, b: Number) -> Number:
    return np.maximum(a, b)


def minimum(a: Number, b: Number) -> Number:
    return np.minimum(a, b)


def sqrt(x: Number) -> Number:
    return np.sqrt(x)


def exp(x: Number) -> Number:
    return np.exp(x)


def log(x: Number) -> Number:
    return np.log(x)


def log1p(x: Number) -> Number:
    return np.log1p(x)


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
