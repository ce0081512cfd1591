// exp and log on vectors, good to about one unit in the last place, and the rest of what the
// formulas call.
#pragma once

#include "simd.hpp"

namespace gdfast {
namespace {

// When `a` is NaN these give NaN, so that a bad cell reaches the sums.
template <class Number>
GDFAST_INLINE Number max(Number a, Number b) {
    return b > a ? b : a;
}
template <class Number>
GDFAST_INLINE Number min(Number a, Number b) {
    return b < a ? b : a;
}

GDFAST_INLINE double abs(double x) { return __builtin_fabs(x); }
GDFAST_INLINE Vector abs(Vector x) { return Vector(Bits(x) << 1 >> 1); }

constexpr double ln2_high = 0x1.62e42fee00000p-1;  // so short that multiples of it are exact
constexpr double ln2_low = 0x1.a39ef35793c76p-33;

// Even and odd terms run as two chains, which halves the latency.
template <int count>
GDFAST_INLINE Vector polynomial(Vector x, const double (&coefficients)[count]) {
    static_assert(count % 2 == 0);
    const Vector square = x * x;
    Vector even = broadcast(coefficients[count - 2]), odd = broadcast(coefficients[count - 1]);
    GDFAST_UNROLL
    for (int i = count - 4; i >= 0; i -= 2) {
        even = even * square + coefficients[i];
        odd = odd * square + coefficients[i + 1];
    }
    return odd * x + even;
}

// Gives 0 where the result would be near the subnormals, which are slow.
GDFAST_INLINE Vector exp(Vector x) {
    constexpr double inverse_factorials[] = {1.0 / 2,        1.0 / 6,         1.0 / 24,
                                             1.0 / 120,      1.0 / 720,       1.0 / 5040,
                                             1.0 / 40320,    1.0 / 362880,    1.0 / 3628800,
                                             1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800};
    constexpr double rounder = 0x1.8p52;  // adding it leaves the nearest integer in the low bits
    constexpr double lowest = -707.0;
    const Vector bounded = min(max(x, broadcast(lowest)), broadcast(710.0));
    const Vector rounded = bounded * 0x1.71547652b82fep0 + rounder;
    const Vector power = rounded - rounder;
    const Vector rest = bounded - power * ln2_high - power * ln2_low;
    const Vector series = 1.0 + (rest + rest * rest * polynomial(rest, inverse_factorials));
    const Vector half_scale = Vector((Bits(rounded) + 1022) << 52);  // 2^1024 has no double
    return x < lowest ? Vector{} : (series + series) * half_scale;
}

// log x for positive, normal x. `excess` is x - 1, which the caller may know more exactly.
GDFAST_INLINE Vector log_given_excess(Vector x, Vector excess) {
    constexpr double inverse_odds[] = {1.0 / 3,  1.0 / 5,  1.0 / 7,  1.0 / 9,  1.0 / 11,
                                       1.0 / 13, 1.0 / 15, 1.0 / 17, 1.0 / 19, 1.0 / 21};
    constexpr std::uint64_t one = 0x3FF0000000000000, root_half = 0x3FE6A09E667F3BCD;
    // x = mantissa * 2^power, with the mantissa within a factor of sqrt 2 of 1.
    const Bits biased = (Bits(x) + (one - root_half)) >> 52;
    const Vector mantissa = Vector(Bits(x) - (biased << 52) + one);
    const Vector power = Vector(biased | 0x4330000000000000) - (0x1p52 + 1023);
    const Vector s = (power == 0.0 ? excess : mantissa - 1.0) / (mantissa + 1.0);
    const Vector twice_atanh = 2.0 * (s + s * (s * s) * polynomial(s * s, inverse_odds));
    return power * ln2_high + (twice_atanh + power * ln2_low);
}

GDFAST_INLINE Vector log(Vector x) { return log_given_excess(x, x - 1.0); }
GDFAST_INLINE Vector log1p(Vector x) { return log_given_excess(1.0 + x, x); }

GDFAST_INLINE double exp(double x) { return exp(broadcast(x))[0]; }
GDFAST_INLINE double log(double x) { return log(broadcast(x))[0]; }
GDFAST_INLINE double log1p(double x) { return log1p(broadcast(x))[0]; }

}  // namespace
}  // namespace gdfast
