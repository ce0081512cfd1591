// The stages that work on one block of rows. Passes call them through pointers, so storages,
// losses and rules add to the compile time instead of multiplying it.
#pragma once

#include "types.hpp"

namespace gdfast {

enum class Cells { plain, squared };

struct StorageStages {
    // scores[c][i] = row i . coef[c]
    void (*score)(const Matrix&, const Block&, const Panel& coef, const Panel& scores);
    // sums[c] += factors[c][i] * row i, for every i
    void (*accumulate)(const Matrix&, const Block&, const Panel& factors, const Panel& sums);
    // Sparse only: `accumulate`, which also keeps squares[c] equal to |sums[c]|^2.
    void (*accumulate_with_norm)(const Matrix&, const Block&, const Panel& factors,
                                 const Panel& sums, double* squares);
    // packed[i] = roots[i] * (row i, 1), dense
    void (*pack)(const Matrix&, const Block&, const double* roots, const Panel& packed);
    // Null where rows are not contiguous.
    void (*row_steps)(const Dataset&, const Block&, const RowSteps&);
    // Sparse only: adds each weighted cell, shifted but not scaled, to pairs[2 * column], and its
    // weighted square to the next. Weights and the shift may be null.
    void (*paired_moments)(const Matrix&, const Block&, const double* row_weights, double* pairs);
};

// Turns scores into derivatives in place and adds to the sums. `scratch` has three rows.
using LossStage = void (*)(const Dataset&, const LossSettings&, const Block&, const Panel& scores,
                           const Panel& scratch, ColumnSums*);

struct LossStages {
    LossStage block;
    RowLoss row;  // null for softmax
};

// Moves the weights, clears the gradient and returns the penalty before the move.
using UpdateStage = double (*)(const Step&);

// One instruction set's build of every stage. Lookups by name give null for an unknown name.
struct Kernels {
    StorageStages (*storage)(const Matrix&, Cells);
    LossStages (*loss)(const char* name);
    UpdateStage (*update)(const char* name);
    // Multiplies by `factor` and returns the sum of squares before it.
    double (*rescale)(double* values, Index count, double factor);
    // gram += packed' packed, on and above the diagonal
    void (*add_gram)(const Panel& packed, const Panel& gram);
    void (*shuffle)(const Shuffle&, Index first, Index count, Index* rows);
};

}  // namespace gdfast
