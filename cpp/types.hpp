// Plain descriptions of the data and the work. They own nothing and have no member functions,
// because code built for every instruction set shares them.
#pragma once

#include <cstdint>

#include "permutation.hpp"

namespace gdfast {

using Index = std::int64_t;

// Rows of weights and of scores are padded with zeros to whole vectors of the widest kind.
constexpr Index padding = 8;

// Rows that `Block::picks` must hold past its count, for prefetching.
constexpr Index lookahead = 64;

enum class Layout { row_major, column_major, sparse };

// X. With `shift` and `scale`, each stored cell is read as (x - shift) * scale.
struct Matrix {
    Layout layout;
    bool float32;
    const void* values;
    Index rows, columns;
    Index stride;  // dense: cells from one row, or column, to the next
    bool int64_indices;
    const void *indices, *row_starts;  // sparse: CSR
    const double *shift, *scale;       // padded, or null
};

// Values that go with each row. Model column c reads column c % columns.
struct Table {
    const void* values;  // null when absent
    bool float32;
    Index columns, row_stride, column_stride;
};

struct Dataset {
    Matrix X;
    Table y, weight, offset;
};

// `count` rows: those from `first` on, or those that `picks` lists.
struct Block {
    Index first;
    const Index* picks;
    Index count;
    // With `picks`: as many rows again, which this thread will be given next.
    const Index* upcoming;
};

// One padded row of numbers for each model column.
struct Panel {
    double* values;
    Index count, stride;
};

struct LossSettings {
    Index classes;             // adjacent model columns that share one softmax; otherwise 1
    const double* parameters;  // two for each model column
};

// What the loss stage reads and adds up, for one model column.
struct ColumnSums {
    double coef_scale, intercept;  // z = coef_scale * score + intercept + offset
    double gain;                   // multiplies the derivatives that are left in place of scores
    double loss, derivative;
};

// One step of an update rule, for one model column.
struct Step {
    double rate, first_decay, second_decay, epsilon;
    double first_mass, second_mass;  // 1 - decay^t
    double inverse_rows;             // turns the batch's gradient sum into a mean
    double *weights, *gradient, *first_moment, *second_moment;
    const double *l1, *l2;  // for each weight; null when unpenalised
    Index length;
};

// What one model column carries from step to step, besides its weights and moments.
struct Carry {
    double epoch_loss;               // sum over the epoch's rows so far
    double coef_scale, squares;      // coef = coef_scale * stored, squares = |stored|^2
    double first_mass, second_mass;  // 1 - decay^t
};

// Past these a pending scale on the coefficients is applied, well before it could overflow.
constexpr double least_coef_scale = 1e-50, greatest_coef_scale = 1e50;

struct RowTerms {
    double value, derivative;
};
using RowLoss = RowTerms (*)(double score, double y, const double* parameters);

// Steps of plain descent on one model column, a row each.
struct RowSteps {
    RowLoss loss;
    const double* parameters;
    const double* rates;
    Index rate_stride;
    double rate_factor, l2;
    bool fit_intercept;
    double* weights;
    Carry* carry;
};

}  // namespace gdfast
