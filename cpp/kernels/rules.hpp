// The update rules; the twins of those in python/gdfast/optimizers.py. No includes, so that any
// number type can use them: the includer supplies abs, min, max and sqrt.
#pragma once

namespace gdfast {
namespace {

// weight -= rate * direction. Under a steady gradient, direction = gain * gradient.
template <class Number>
struct Move {
    Number direction, gain;
};

struct Constants {
    double first_decay, second_decay, epsilon;
    double first_correction, second_correction;  // 1 / (1 - decay^t)
};

// The moments of a column that stays zero would decay into subnormals, which are slow.
template <class Number>
Number decayed(Number moment, double decay) {
    return abs(moment) < 1e-290 ? Number{} : decay * moment;
}

template <class Number>
Number soft_threshold(Number weight, Number threshold) {
    return weight - min(max(weight, -threshold), threshold);
}

struct GD {
    static constexpr const char* name = "gd";
    static constexpr bool uses_first = false, uses_second = false;
    template <class Number>
    static Move<Number> move(Number gradient, Number&, Number&, const Constants&) {
        return {gradient, Number{} + 1.0};
    }
};

struct Momentum {
    static constexpr const char* name = "momentum";
    static constexpr bool uses_first = true, uses_second = false;
    template <class Number>
    static Move<Number> move(Number gradient, Number& first, Number&, const Constants& k) {
        first = decayed(first, k.first_decay) + gradient;
        return {first, Number{} + 1.0 / (1.0 - k.first_decay)};
    }
};

struct Nesterov : Momentum {
    static constexpr const char* name = "nesterov";
    template <class Number>
    static Move<Number> move(Number gradient, Number& first, Number& second, const Constants& k) {
        const Move<Number> plain = Momentum::move(gradient, first, second, k);
        return {gradient + k.first_decay * plain.direction, plain.gain};
    }
};

struct AdaGrad {
    static constexpr const char* name = "adagrad";
    static constexpr bool uses_first = false, uses_second = true;
    template <class Number>
    static Move<Number> move(Number gradient, Number&, Number& second, const Constants& k) {
        second += gradient * gradient;
        const Number gain = 1.0 / (sqrt(second) + k.epsilon);
        return {gain * gradient, gain};
    }
};

struct RMSProp {
    static constexpr const char* name = "rmsprop";
    static constexpr bool uses_first = false, uses_second = true;
    template <class Number>
    static Move<Number> move(Number gradient, Number&, Number& second, const Constants& k) {
        second = decayed(second, k.second_decay) + (1.0 - k.second_decay) * gradient * gradient;
        const Number gain = 1.0 / (sqrt(second) + k.epsilon);
        return {gain * gradient, gain};
    }
};

struct Adam {
    static constexpr const char* name = "adam";
    static constexpr bool uses_first = true, uses_second = true;
    template <class Number>
    static Move<Number> move(Number gradient, Number& first, Number& second, const Constants& k) {
        first = decayed(first, k.first_decay) + (1.0 - k.first_decay) * gradient;
        second = decayed(second, k.second_decay) + (1.0 - k.second_decay) * gradient * gradient;
        const Number gain = 1.0 / (sqrt(second * k.second_correction) + k.epsilon);
        return {gain * first * k.first_correction, gain};
    }
};

template <class Number>
Number penalty_on(Number weight, Number l1, Number l2) {
    return l1 * abs(weight) + l2 * weight * weight;
}

// The weight after one step on the mean loss's `gradient`. l1 is a proximal step.
template <class Rule, bool penalised, class Number>
Number stepped(Number weight, Number gradient, Number& first, Number& second, Number l1, Number l2,
               double rate, const Constants& k) {
    if constexpr (penalised) gradient += 2.0 * (l2 * weight);
    const Move<Number> move = Rule::move(gradient, first, second, k);
    weight -= rate * move.direction;
    return penalised ? soft_threshold(weight, rate * l1 * move.gain) : weight;
}

template <class...>
struct RuleList {};
using Rules = RuleList<GD, Momentum, Nesterov, AdaGrad, RMSProp, Adam>;

}  // namespace
}  // namespace gdfast
