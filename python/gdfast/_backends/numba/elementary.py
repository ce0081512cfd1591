"""exp and log on vectors, by the methods of cpp/kernels/elementary.hpp."""

import math
from typing import Any

from numba.extending import overload

from gdfast import _elementary
from gdfast._backends.numba.intrinsics import broadcast, shifted_bits
from gdfast._backends.numba.job import inlined
from gdfast._elementary import maximum, minimum, where
from gdfast._types import Number

_LN2_HIGH, _LN2_LOW = float.fromhex("0x1.62e42fee00000p-1"), float.fromhex("0x1.a39ef35793c76p-33")
_LOG2_E = 1.0 / math.log(2.0)
_INVERSE_FACTORIALS = tuple(1.0 / math.factorial(n) for n in range(2, 14))
_INVERSE_ODDS = tuple(1.0 / n for n in range(3, 23, 2))
_TWO_52 = 2.0**52
_TWO_52_BITS, _ONE_BITS, _ROOT_HALF_BITS = (
    0x4330000000000000,
    0x3FF0000000000000,
    0x3FE6A09E667F3BCD,
)


@inlined
def _polynomial(x: Number, coefficients: tuple[float, ...]) -> Number:
    square, even, odd = x * x, broadcast(coefficients[-2]), broadcast(coefficients[-1])
    for i in range(len(coefficients) - 4, -1, -2):
        even, odd = even * square + coefficients[i], odd * square + coefficients[i + 1]
    return odd * x + even


def _exp(x: Number) -> Number:
    bounded = minimum(maximum(x, -707.0), 710.0)
    rounded = bounded * _LOG2_E + 1.5 * _TWO_52  # leaves the nearest integer in the low bits
    power = rounded - 1.5 * _TWO_52
    rest = bounded - power * _LN2_HIGH - power * _LN2_LOW
    series = 1.0 + (rest + rest * rest * _polynomial(rest, _INVERSE_FACTORIALS))
    return where(x < -707.0, 0.0, (series + series) * shifted_bits(rounded, 1022, 0, 52))


@inlined
def _log_given_excess(x: Number, excess: Number) -> Number:
    biased = shifted_bits(x, _ONE_BITS - _ROOT_HALF_BITS, 52, 0)
    power = shifted_bits(biased, _TWO_52_BITS, 0, 0) - (_TWO_52 + 1023.0)
    mantissa = x * shifted_bits(1.5 * _TWO_52 - power, 1023, 0, 52)
    s = where(power == 0.0, excess, mantissa - 1.0) / (mantissa + 1.0)
    twice_atanh = 2.0 * (s + s * (s * s) * _polynomial(s * s, _INVERSE_ODDS))
    return power * _LN2_HIGH + (twice_atanh + power * _LN2_LOW)


def _log(x: Number) -> Number:
    return _log_given_excess(x, x - 1.0)


def _log1p(x: Number) -> Number:
    return _log_given_excess(1.0 + x, x)


def _stand_in(function: Any, on_vectors: Any) -> None:
    options = {"forceinline": True, "error_model": "numpy"}
    overload(function, jit_options=options, strict=False)(lambda x: on_vectors)


def teach_numba_the_formulas() -> None:
    _stand_in(_elementary.exp, _exp)
    _stand_in(_elementary.log, _log)
    _stand_in(_elementary.log1p, _log1p)
    for helper in (_elementary.smooth_abs, _elementary.decayed, _elementary.soft_threshold):
        inlined(helper)
