// The losses, as functions of the score z, the target y and two parameters; the twins of those in
// python/gdfast/losses.py. No includes, so that any number type can use them: the includer
// supplies abs, min, max, exp, log and log1p.
#pragma once

namespace gdfast {
namespace {

template <class Number>
struct Terms {
    Number value, derivative;
};

// |r|, with the kink replaced by a touching parabola within `width` of it.
template <class Number>
Terms<Number> smooth_abs(Number r, Number width) {
    const Number zero{}, one = zero + 1.0;
    const Number sign = r > zero ? one : (r < zero ? -one : zero);
    const auto inside = abs(r) < width;
    const Number slope = r / (inside ? width : one);
    return {inside ? 0.5 * (r * slope + width) : abs(r), inside ? slope : sign};
}

struct Squared {
    static constexpr const char* name = "squared";
    template <class Number>
    static Terms<Number> terms(Number z, Number y, Number, Number) {
        return {(z - y) * (z - y), 2.0 * (z - y)};
    }
};

struct Absolute {
    static constexpr const char* name = "absolute";
    template <class Number>
    static Terms<Number> terms(Number z, Number y, Number, Number width) {
        return smooth_abs(z - y, width);
    }
};

struct Huber {
    static constexpr const char* name = "huber";
    template <class Number>
    static Terms<Number> terms(Number z, Number y, Number delta, Number width) {
        const Number reach = max(delta, width);
        const Number clipped = min(max(z - y, -reach), reach);
        const Number derivative = delta / reach * clipped;
        return {derivative * (z - y - 0.5 * clipped), derivative};
    }
};

struct Quantile {
    static constexpr const char* name = "quantile";
    template <class Number>
    static Terms<Number> terms(Number z, Number y, Number q, Number width) {
        const Terms<Number> kink = smooth_abs(z - y, width);
        return {0.5 * kink.value + (0.5 - q) * (z - y), 0.5 * kink.derivative + (0.5 - q)};
    }
};

struct Poisson {
    static constexpr const char* name = "poisson";
    template <class Number>
    static Terms<Number> terms(Number z, Number y, Number, Number) {
        const Number excess = exp(z) - y;
        return {excess - y * (z - log(max(y, Number{} + 1e-300))), excess};
    }
};

struct Logistic {
    static constexpr const char* name = "logistic";
    template <class Number>
    static Terms<Number> terms(Number z, Number y, Number, Number) {
        const Number sign = 1.0 - 2.0 * y, wrong = sign * z, small = exp(-abs(z));
        const Number miss = (wrong < Number{} ? small : Number{} + 1.0) / (1.0 + small);
        return {max(wrong, Number{}) + log1p(small), sign * miss};
    }
};

struct Hinge {
    static constexpr const char* name = "hinge";
    template <class Number>
    static Terms<Number> terms(Number z, Number y, Number, Number width) {
        const Number sign = 1.0 - 2.0 * y, shortfall = 1.0 + sign * z;
        const Terms<Number> kink = smooth_abs(shortfall, width);
        return {0.5 * (kink.value + shortfall), 0.5 * sign * (kink.derivative + 1.0)};
    }
};

// Couples the scores of one row: replaces z[0..classes) with derivatives and returns the value.
struct Softmax {
    static constexpr const char* name = "softmax";
    template <class Number, class Scores>
    static Number terms(Scores z, Number y, long long classes) {
        Number top = z[0], own{}, total{};
        for (long long c = 1; c < classes; ++c) top = max(top, Number(z[c]));
        for (long long c = 0; c < classes; ++c) {
            const Number lowered = z[c] - top;
            own = y == static_cast<double>(c) ? lowered : own;
            total += z[c] = exp(lowered);
        }
        const Number inverse = 1.0 / total;
        for (long long c = 0; c < classes; ++c) {
            const Number probability = z[c] * inverse;
            z[c] = y == static_cast<double>(c) ? probability - 1.0 : probability;
        }
        return log(total) - own;
    }
};

template <class...>
struct LossList {};
using SingleScoreLosses = LossList<Squared, Absolute, Huber, Quantile, Poisson, Logistic, Hinge>;

}  // namespace
}  // namespace gdfast
