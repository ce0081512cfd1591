// Applies an update rule and the penalties to one model column.
#pragma once

#include "../kernels.hpp"
#include "elementary.hpp"
#include "rules.hpp"

namespace gdfast {
namespace {

template <class Rule, bool penalised>
GDFAST_INLINE double update_weights(const Step step) {
    const Constants constants{step.first_decay, step.second_decay, step.epsilon,
                              1.0 / step.first_mass, 1.0 / step.second_mass};
    Vector penalty{};
    for (Index j = 0; j < step.length; j += lanes) {
        const Vector weight = load(step.weights + j);
        const Vector gradient = load(step.gradient + j) * step.inverse_rows;
        Vector first{}, second{}, l1{}, l2{};
        if constexpr (Rule::uses_first) first = load(step.first_moment + j);
        if constexpr (Rule::uses_second) second = load(step.second_moment + j);
        if constexpr (penalised) {
            l1 = load(step.l1 + j);
            l2 = load(step.l2 + j);
            penalty += penalty_on(weight, l1, l2);
        }
        store(step.weights + j, stepped<Rule, penalised>(weight, gradient, first, second, l1, l2,
                                                         step.rate, constants));
        store(step.gradient + j, Vector{});
        if constexpr (Rule::uses_first) store(step.first_moment + j, first);
        if constexpr (Rule::uses_second) store(step.second_moment + j, second);
    }
    return penalised ? sum(penalty) : 0.0;
}

template <class Rule>
__attribute__((flatten)) double update(const Step& step) {
    return step.l2 ? update_weights<Rule, true>(step) : update_weights<Rule, false>(step);
}

template <class... Rule>
UpdateStage find_update(const char* name, RuleList<Rule...>) {
    UpdateStage found = nullptr;
    ((found = __builtin_strcmp(name, Rule::name) == 0 ? update<Rule> : found), ...);
    return found;
}

double rescale(double* values, Index count, double factor) {
    constexpr int chains = 4;
    Vector squares[chains] = {};
    const auto visit = [&](Index j, Vector& total) {
        const Vector value = load(values + j);
        total += value * value;
        store(values + j, value * factor);
    };
    Index j = 0;
    for (; j + chains * lanes <= count; j += chains * lanes) {
        GDFAST_UNROLL
        for (int chain = 0; chain < chains; ++chain) visit(j + chain * lanes, squares[chain]);
    }
    for (; j + lanes <= count; j += lanes) visit(j, squares[0]);
    double total = sum((squares[0] + squares[1]) + (squares[2] + squares[3]));
    for (; j < count; ++j) {
        total += values[j] * values[j];
        values[j] *= factor;
    }
    return total;
}

}  // namespace
}  // namespace gdfast
