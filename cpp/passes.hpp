// Single passes over the data. Weights are `count` rows of one number a column, then the
// intercept. Inputs and results have no padding. Null `row_weights` mean ones.
#pragma once

#include "row_sums.hpp"

namespace gdfast {

// Sums over all rows of the loss (`count` numbers) and of its gradient (shaped as the weights).
void evaluate(const Context&, const Objective&, const double* weights, Index count, double* loss,
              double* gradient);

// scores[i][c], without the offset.
void score(const Context&, Cells, const double* weights, Index count, double* scores);

// Two rows: the weighted sums of each column's cells, and of their squares.
void column_moments(const Context&, const double* row_weights, double* moments);

// packed[i] = sqrt(row_weights[i]) * (row i, 1), with a stride of padded(columns + 1).
void pack(const Context&, const Block& rows, const double* row_weights, double* packed);

// packed' packed, a square of side columns + 1.
void gram(const Context&, const Block& rows, const double* row_weights, double* gram);

}  // namespace gdfast
