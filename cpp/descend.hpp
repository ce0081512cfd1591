// The update loop. It runs the steps it is given and knows nothing of stopping.
#pragma once

#include <optional>

#include "row_sums.hpp"

namespace gdfast {

// The rule's settings for one model column.
struct RuleSettings {
    double rate_factor, first_decay, second_decay, epsilon;
};

struct Method {
    Objective objective;
    UpdateStage update;
    const RuleSettings* rule;
    const double *l1, *l2;  // for each feature; both null when unpenalised
    bool fit_intercept;
    Index batch_size;
    std::optional<std::uint64_t> shuffle_seed;
    // Plain descent with no l1 and one l2: add the rows straight into the weights.
    bool direct;
};

struct State {
    Index count;
    double* weights;  // count rows of columns + 1
    double* moments;  // first, then second, each shaped as the weights
    Carry* carry;
};

struct Slice {
    Index first_step, steps;
    const double* rates;
    Index rate_stride;  // 0 for a constant rate
};

// An entry for each epoch that ends within the slice. Weights and gradients may be null.
struct Records {
    double *loss, *weights;
    double* gradients;  // of the mean loss, without penalties; batch descent only
};

void descend(const Context&, const Method&, const Slice&, const State&, const Records&);

}  // namespace gdfast
