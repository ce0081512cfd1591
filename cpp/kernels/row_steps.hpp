// Stochastic descent on one model column. Each step waits for the one before, so the three calls
// of the block stages would cost more than the arithmetic; this loop takes many steps in one call.
#pragma once

#include "../kernels.hpp"
#include "elementary.hpp"
#include "reading.hpp"

namespace gdfast {
namespace {

GDFAST_INLINE double cell_of(const Table& table, Index row) {
    const Index at = row * table.row_stride;
    return table.float32 ? static_cast<const float*>(table.values)[at]
                         : static_cast<const double*>(table.values)[at];
}

GDFAST_INLINE void prefetch_cell(const Table& table, Index row) {
    prefetch(address_of(table.values, row * table.row_stride * (table.float32 ? 4 : 8)));
}

// `Rows` gives `dot`, and `add`, which shrinks the weights, adds a row and updates the carry.
template <bool penalised, class Rows>
GDFAST_INLINE void take_row_steps(const Rows rows, const Dataset data, const Block block,
                                  const RowSteps steps) {
    constexpr Index targets_ahead = 16;
    Carry carry = *steps.carry;
    // The intercept shares a vector with the last coefficients, so it sits this loop out.
    double intercept = steps.weights[data.X.columns];
    steps.weights[data.X.columns] = 0.0;
    for (Index i = 0; i < block.count; ++i) {
        const Index row = row_number(block, i), later = row_number(block, i + targets_ahead);
        prefetch_cell(data.y, later);
        double shift = intercept, weight = 1.0;
        if (data.offset.values) {
            prefetch_cell(data.offset, later);
            shift += cell_of(data.offset, row);
        }
        if (data.weight.values) {
            prefetch_cell(data.weight, later);
            weight = cell_of(data.weight, row);
        }
        const double dot = rows.dot(block, i, steps.weights);
        const double score = (penalised ? carry.coef_scale * dot : dot) + shift;
        RowTerms terms = steps.loss(score, cell_of(data.y, row), steps.parameters);
        if (!(weight > 0.0)) terms = {0.0, 0.0};
        const double rate = steps.rates[i * steps.rate_stride] * steps.rate_factor;
        const double move = -rate * weight * terms.derivative;
        carry.epoch_loss += weight * terms.value;
        if (penalised)
            carry.epoch_loss += steps.l2 * carry.coef_scale * carry.coef_scale * carry.squares;
        rows.template add<penalised>(block, i, move, 1.0 - 2.0 * rate * steps.l2, steps.weights,
                                     carry);
        if (steps.fit_intercept) intercept += move;
    }
    steps.weights[data.X.columns] = intercept;
    *steps.carry = carry;
}

template <class Rows>
void row_steps(const Dataset& data, const Block& block, const RowSteps& steps) {
    const Rows rows(data.X);
    steps.l2 == 0.0 ? take_row_steps<false>(rows, data, block, steps)
                    : take_row_steps<true>(rows, data, block, steps);
}

}  // namespace
}  // namespace gdfast
